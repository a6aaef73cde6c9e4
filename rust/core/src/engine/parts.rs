//! Opens, heads and finishes the output parts of a task, one after another.

use std::mem::take;

use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::gather::Gather;
use crate::buffer::Buffer;
use crate::codec::tables::TableSink;
use crate::codec::{Encoding, FrameSink, MemberEncoder};
use crate::error::Result;
use crate::store::{self, Closed, Location, Sink, Stream};
use crate::worker::Worker;

#[derive(Deserialize)]
pub struct Part {
    path: Location,
    /// An open pipe or device to write to, which `path` then only names.
    descriptor: Option<i32>,
    header: ByteBuf,
    pub rows: u64,
    /// The bytes of the rows. Only rows in memory may leave it unknown.
    bytes: Option<u64>,
    /// An estimate of the file's size.
    expected_bytes: u64,
}

pub struct PartWriter<'a> {
    worker: &'a Worker,
    task: &'a Gather,
    row_bytes: Vec<Option<u64>>,
    /// The size of each finished part; `open` is the one after them.
    stored_bytes: Vec<u64>,
    open: Option<Box<dyn Sink + 'a>>,
    unpublished: Vec<Closed>,
}

impl<'a> PartWriter<'a> {
    pub fn new(worker: &'a Worker, task: &'a Gather) -> Self {
        let row_bytes = task.parts.iter().map(|part| part.bytes).collect();
        Self {
            worker,
            task,
            row_bytes,
            stored_bytes: Vec::new(),
            open: None,
            unpublished: Vec::new(),
        }
    }

    /// Learns the sizes that a zstd frame must state up front.
    pub fn measure(&mut self, measure: impl Fn(usize) -> Result<u64>) -> Result<()> {
        if let Some(Encoding::Zst { .. }) = self.task.encoding {
            for (part, bytes) in self.row_bytes.iter_mut().enumerate() {
                *bytes = Some(bytes.map_or_else(|| measure(part), Ok)?);
            }
        }
        Ok(())
    }

    pub fn write(&mut self, part: usize, buffer: &mut Buffer) -> Result<()> {
        self.finish_parts_before(part)?;
        let sink = self.take_open()?;
        self.open.insert(sink).append(buffer)
    }

    /// Returns the size of each part's file.
    pub fn finish(mut self) -> Result<Vec<u64>> {
        self.finish_parts_before(self.task.parts.len())?;
        store::publish(self.unpublished)?;
        Ok(self.stored_bytes)
    }

    fn finish_parts_before(&mut self, part: usize) -> Result<()> {
        while self.stored_bytes.len() < part {
            self.worker.advance(0)?;
            let closed = self.take_open()?.close()?;
            self.stored_bytes.push(closed.size);
            self.unpublished.push(closed);
            if self.unpublished.len() >= self.task.synced_together {
                store::publish(take(&mut self.unpublished))?;
            }
        }
        Ok(())
    }

    fn take_open(&mut self) -> Result<Box<dyn Sink + 'a>> {
        self.open.take().map_or_else(|| self.create(self.stored_bytes.len()), Ok)
    }

    fn create(&self, index: usize) -> Result<Box<dyn Sink + 'a>> {
        let part = &self.task.parts[index];
        let mut sink: Box<dyn Sink + 'a> = match part.descriptor {
            Some(descriptor) => Box::new(Stream::new(self.worker, descriptor, &part.path)?),
            None => self.worker.store.create(&part.path, part.expected_bytes)?,
        };
        if let Some(Encoding::Zst { level, threads }) = self.task.encoding {
            let row_bytes = self.row_bytes[index].expect("zstd parts are measured");
            sink = Box::new(FrameSink::new(
                self.worker,
                sink,
                level,
                threads,
                part.header.len() as u64 + row_bytes,
            )?);
        }
        if let Some(Encoding::Table(settings)) = &self.task.encoding {
            sink = Box::new(TableSink::new(sink, settings, &self.task.column)?);
        }
        // An empty gzip file still needs a member.
        if !part.header.is_empty() || part.rows == 0 {
            sink.append(&mut self.encoded_header(&part.header)?)?;
        }
        Ok(sink)
    }

    fn encoded_header(&self, header: &[u8]) -> Result<Buffer> {
        let mut buffer;
        if let Some(Encoding::Gz { level }) = self.task.encoding {
            let mut gzip = MemberEncoder::new(level);
            buffer = Buffer::with_capacity(gzip.bound(header.len()))?;
            gzip.encode(header, &mut buffer);
        } else {
            buffer = Buffer::with_capacity(header.len())?;
            buffer.extend(header);
        }
        Ok(buffer)
    }
}
