//! Connects stores and tasks to `rowdeal_tables`, the codec of Parquet and Arrow files.

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once};

use rowdeal_tables::{self as tables, Container, Inspected, Settings, Writer};
use serde::Deserialize;

use super::Consume;
use crate::buffer::Buffer;
use crate::cuts::steps;
use crate::error::{Error, Result};
use crate::heap::return_freed_memory;
use crate::store::{Access, Appender, Closed, Location, Sink, Source};
use crate::worker::Worker;

const LEAST_READ: u64 = 8 << 10;
const READ_BUFFER_BYTES: usize = 512 << 10;
/// What a decoder within this frees is not worth giving back.
const SMALL_WINDOW: u64 = 1 << 20;

/// Reads the footer of a file.
#[derive(Deserialize)]
pub struct Inspect {
    path: Location,
    container: Container,
}

impl Inspect {
    pub fn run(&self, worker: &Worker) -> Result<Inspected> {
        let file = TableFile::open(worker, &self.path, Access::Random)?;
        file.guarded(self.container, || tables::inspect(self.container, file.clone()))
    }
}

/// Consecutive row groups or record batches of a file.
#[derive(Clone, Copy, Deserialize, PartialEq, Eq, Hash)]
pub struct Groups {
    container: Container,
    span: (usize, usize),
}

impl Groups {
    /// Passes `consume` blocks of rows, for as long as it returns true.
    pub fn decode(self, worker: &Worker, path: &Path, window: u64, consume: Consume) -> Result<()> {
        let file = TableFile::open(worker, path, Access::Sequential)?;
        let mut consumed = Ok(true);
        let decoded = file.guarded(self.container, || {
            let span = self.span.0..self.span.1;
            tables::decode(self.container, file.clone(), span, window, &mut |rows| {
                let progress = file.unreported.swap(0, Relaxed);
                consumed = worker.advance(progress).and_then(|()| consume(rows));
                matches!(consumed, Ok(true))
            })
        });
        if window > SMALL_WINDOW {
            return_freed_memory();
        }
        decoded.and(consumed.map(drop))
    }
}

struct TableFile {
    source: Box<dyn Source>,
    path: PathBuf,
    size: u64,
    buffer: Mutex<Buffer>,
    /// The libraries would reduce a failed read to a string.
    failure: Mutex<Option<Error>>,
    unreported: AtomicU64,
}

impl TableFile {
    fn open(worker: &Worker, path: &Path, access: Access) -> Result<Arc<Self>> {
        let source = worker.open(path, access)?;
        let (size, read_bytes) = (source.size()?, READ_BUFFER_BYTES.max(source.least_read()));
        Ok(Arc::new(Self {
            size,
            buffer: Buffer::with_capacity(size.clamp(1, read_bytes as u64) as usize)?.into(),
            source,
            path: path.into(),
            failure: Mutex::default(),
            unreported: AtomicU64::default(),
        }))
    }

    /// Runs a reader of this file. Some of their checks on damaged data are assertions.
    fn guarded<T>(
        &self,
        container: Container,
        read: impl FnOnce() -> tables::Result<T>,
    ) -> Result<T> {
        let result = without_panic(read)
            .unwrap_or_else(|| Err(tables::Error::Invalid("it contradicts itself".into())));
        match self.failure.lock().unwrap().take() {
            Some(failure) => Err(failure),
            None => result.map_err(|error| explain(error, container, &self.path)),
        }
    }
}

impl tables::File for TableFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn least_read(&self) -> u64 {
        LEAST_READ.max(self.source.least_read() as u64 / 16)
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut buffer = self.buffer.lock().unwrap();
        let mut bytes = Vec::with_capacity(range.clone().count());
        for range in steps(range, buffer.capacity() as u64) {
            buffer.clear();
            if let Err(failure) = self.source.read(range, &mut buffer) {
                *self.failure.lock().unwrap() = Some(failure);
                return Err(io::ErrorKind::Other.into());
            }
            bytes.extend_from_slice(&buffer);
        }
        self.unreported.fetch_add(bytes.len() as u64, Relaxed);
        Ok(bytes)
    }
}

/// `None` if `work` panics, which then prints nothing.
fn without_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_QUIET: Cell<bool> = const { Cell::new(false) });
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_QUIET.get() {
                print(panic);
            }
        }));
    });
    IS_QUIET.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_QUIET.set(false);
    result.ok()
}

fn explain(error: tables::Error, container: Container, path: &Path) -> Error {
    let name = if container == Container::Parquet { "Parquet" } else { "Arrow" };
    match error {
        tables::Error::Invalid(reason) => {
            Error::damaged(path, format!("not valid {name} data ({reason})"))
        }
        tables::Error::Refused(reason) => Error::damaged(path, reason),
        tables::Error::Window => Error::Window { path: path.into() },
    }
}

/// Encodes all the rows that it is given into one file.
pub struct TableSink<'a> {
    writer: Writer,
    container: Container,
    is_wide: bool,
    has_room: bool,
    column: &'a Path,
    file: Appender<'a>,
}

impl<'a> TableSink<'a> {
    pub fn new(sink: Box<dyn Sink + 'a>, settings: &Settings, column: &'a Path) -> Result<Self> {
        let container = settings.container();
        let writer = Writer::new(settings).map_err(|error| explain(error, container, column))?;
        Ok(Self {
            writer,
            container,
            is_wide: settings.is_wide(),
            has_room: settings.has_room,
            column,
            file: Appender::new(sink)?,
        })
    }

    fn drain(&mut self, step: tables::Result<()>) -> Result<()> {
        step.map_err(|error| explain(error, self.container, self.column))?;
        if self.is_wide && !self.has_room && !self.writer.output().is_empty() {
            return_freed_memory();
        }
        self.file.write(self.writer.output())?;
        self.writer.output().clear();
        Ok(())
    }
}

impl Sink for TableSink<'_> {
    fn append(&mut self, buffer: &mut Buffer) -> Result<()> {
        let step = self.writer.push(buffer);
        buffer.clear();
        self.drain(step)
    }

    fn close(mut self: Box<Self>) -> Result<Closed> {
        let step = self.writer.finish();
        self.drain(step)?;
        drop(self.writer);
        if self.is_wide {
            return_freed_memory();
        }
        self.file.close()
    }
}

/// Gives the rows of one column to another Arrow library.
pub struct TableExporter {
    exporter: tables::Exporter,
    container: Container,
    column: PathBuf,
}

impl TableExporter {
    pub fn new(template: &tables::Template, seen: &[u8], column: PathBuf) -> Result<Self> {
        let (exporter, container) = (tables::Exporter::new(template, seen), template.container);
        let exporter = exporter.map_err(|error| explain(error, container, &column))?;
        Ok(Self { exporter, container, column })
    }

    pub(crate) fn export(&self, rows: &[u8]) -> Result<Vec<tables::ExportedBatch>> {
        self.exporter.export(rows).map_err(|error| explain(error, self.container, &self.column))
    }
}

pub fn blank_table_row(template: &tables::Template, column: &Path) -> Result<Vec<u8>> {
    tables::blank_row(template).map_err(|error| explain(error, template.container, column))
}
