//! Reads and writes in whole pages, past the page cache where the file system allows it.
//!
//! That saves a copy, leaves the input cached, and makes the final sync nearly free.

use std::fs::File;
use std::io;
use std::mem;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{Builder, JoinHandle};

use rustix::fs::{OFlags, fcntl_setfl};

use crate::buffer::{Buffer, PAGE};

/// Writes in flight for one file. Each holds a buffer.
const WRITERS: usize = 3;
const RESERVATION_STEP: Range<u64> = 4 << 20..1 << 30;

#[cfg(target_os = "linux")]
pub fn enable(file: &File) -> bool {
    fcntl_setfl(file, OFlags::DIRECT).is_ok()
}

#[cfg(not(target_os = "linux"))]
pub fn enable(_file: &File) -> bool {
    false
}

/// Some file systems take the flag and then refuse the transfer.
fn or_buffered<T>(file: &File, mut transfer: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match transfer() {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            fcntl_setfl(file, OFlags::empty())?;
            transfer()
        }
        done => done,
    }
}

/// Appends `range` to `buffer`, by reading the pages around it and closing the gap.
pub fn read(file: &File, range: Range<u64>, buffer: &mut Buffer) -> io::Result<()> {
    let (kept, len) = (buffer.len(), (range.end - range.start) as usize);
    let lead = range.start as usize % PAGE;
    let landing = kept.next_multiple_of(PAGE);
    buffer.set_len(landing + (lead + len).next_multiple_of(PAGE));
    let mut done = 0;
    while done < lead + len {
        let offset = range.start - lead as u64 + done as u64;
        match or_buffered(file, || file.read_at(&mut buffer[landing + done..], offset)) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(read) => done += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    if landing + lead != kept {
        buffer.copy_within(landing + lead..landing + lead + len, kept);
    }
    buffer.set_len(kept + len);
    Ok(())
}

/// The whole pages of `lead` followed by `buffer`, to be written at `offset`.
struct Write {
    lead: Vec<u8>,
    buffer: Buffer,
    offset: u64,
}

impl Write {
    fn perform(self, file: &File) -> io::Result<Buffer> {
        let Self { lead, mut buffer, offset } = self;
        let len = (lead.len() + buffer.len()) / PAGE * PAGE;
        buffer.set_len(len);
        if !lead.is_empty() {
            buffer.copy_within(..len - lead.len(), lead.len());
            buffer[..lead.len()].copy_from_slice(&lead);
        }
        or_buffered(file, || file.write_all_at(&buffer, offset))?;
        buffer.clear();
        Ok(buffer)
    }
}

/// A thread that performs one write at a time.
struct Lane {
    writes: Sender<Write>,
    results: Receiver<io::Result<Buffer>>,
    thread: JoinHandle<()>,
}

impl Lane {
    fn spawn(file: Arc<File>) -> io::Result<Self> {
        let (writes, queue) = channel::<Write>();
        let (report, results) = channel();
        let thread = Builder::new().spawn(move || {
            for write in queue {
                let _ = report.send(write.perform(&file));
            }
        })?;
        Ok(Self { writes, results, thread })
    }

    fn wait(&self) -> io::Result<Buffer> {
        self.results.recv().map_err(io::Error::other)?
    }
}

pub struct DirectWriter {
    file: Arc<File>,
    /// Each lane has one write in flight; they take turns.
    lanes: Vec<Lane>,
    writes: usize,
    /// The bytes past the last whole page.
    tail: Vec<u8>,
    offset: u64,
    reserved: u64,
    expected_bytes: u64,
}

impl DirectWriter {
    pub fn new(file: &File, expected_bytes: u64) -> io::Result<Self> {
        enable(file);
        Ok(Self {
            file: Arc::new(file.try_clone()?),
            lanes: Vec::new(),
            writes: 0,
            tail: Vec::new(),
            offset: 0,
            reserved: 0,
            expected_bytes,
        })
    }

    pub fn append(&mut self, buffer: &mut Buffer) -> io::Result<()> {
        let total = self.tail.len() + buffer.len();
        if total < PAGE {
            self.tail.extend_from_slice(buffer);
            return Ok(());
        }
        let lead = mem::replace(&mut self.tail, buffer[buffer.len() - total % PAGE..].to_vec());
        let offset = self.offset;
        self.offset += (total - total % PAGE) as u64;
        self.reserve();

        let lane = self.writes % WRITERS;
        self.writes += 1;
        let spare = match self.lanes.get(lane) {
            Some(lane) => Some(lane.wait()?).filter(|spare| spare.capacity() >= buffer.capacity()),
            None => {
                self.lanes.push(Lane::spawn(self.file.clone())?);
                None
            }
        };
        let spare = spare.map_or_else(|| Buffer::with_capacity(buffer.capacity()), Ok);
        let buffer = mem::replace(buffer, spare.map_err(|_| rustix::io::Errno::NOMEM)?);
        self.lanes[lane].writes.send(Write { lead, buffer, offset }).map_err(io::Error::other)
    }

    /// Writes that extend a file run one at a time, so its space is claimed ahead of them.
    fn reserve(&mut self) {
        if self.offset > self.reserved {
            let ahead = self.expected_bytes.saturating_sub(self.offset);
            let end = self.offset + ahead.clamp(RESERVATION_STEP.start, RESERVATION_STEP.end);
            // If this fails, the writes themselves will tell whether it matters.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fallocate(
                &*self.file,
                rustix::fs::FallocateFlags::empty(),
                self.reserved,
                end - self.reserved,
            );
            self.reserved = end;
        }
    }

    pub fn finish(self) -> io::Result<()> {
        for lane in &self.lanes {
            lane.wait()?;
        }
        fcntl_setfl(&*self.file, OFlags::empty())?;
        self.file.write_all_at(&self.tail, self.offset)?;
        self.file.set_len(self.offset + self.tail.len() as u64)
    }
}

impl Drop for DirectWriter {
    fn drop(&mut self) {
        for Lane { writes, thread, .. } in self.lanes.drain(..) {
            drop(writes);
            let _ = thread.join();
        }
    }
}
