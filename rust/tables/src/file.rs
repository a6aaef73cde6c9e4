//! What the readers need of a file.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

/// Bounds the second copy of a large read.
const LARGEST_READ: u64 = 4 << 20;

pub trait File: Send + Sync {
    fn size(&self) -> u64;

    /// A smaller read would not be much faster.
    fn least_read(&self) -> u64;

    /// `range` lies within the file.
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>>;
}

/// A position in a file, and the bytes around it that are at hand.
#[derive(Clone)]
pub struct Cursor {
    pub file: Arc<dyn File>,
    pub position: u64,
    held_from: u64,
    held: Bytes,
}

impl Cursor {
    pub fn new(file: Arc<dyn File>) -> Self {
        Self { file, position: 0, held_from: 0, held: Bytes::new() }
    }

    /// Reads `range` now, so that reads within it cost nothing.
    pub fn hold(&mut self, range: Range<u64>) -> io::Result<()> {
        self.held = self.fetch(range.clone())?;
        self.held_from = range.start;
        Ok(())
    }

    /// The ranges come from the file itself, so they may lead anywhere.
    pub fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.file.size() {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it ends too early"));
        }
        if range.start < self.held_from || range.end > self.held_end() {
            return self.file.read(range).map(Bytes::from);
        }
        let [start, end] = [range.start, range.end].map(|at| (at - self.held_from) as usize);
        Ok(self.held.slice(start..end))
    }

    /// The last `count` bytes.
    pub fn tail(&self, count: u64) -> io::Result<Bytes> {
        self.fetch(self.file.size().wrapping_sub(count)..self.file.size())
    }

    fn held_end(&self) -> u64 {
        self.held_from + self.held.len() as u64
    }
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.file.size() {
            return Ok(0);
        }
        if !(self.held_from..self.held_end()).contains(&self.position) {
            let wanted = (out.len() as u64).min(LARGEST_READ).max(self.file.least_read());
            self.hold(self.position..self.file.size().min(self.position + wanted))?;
        }
        let read = (&self.held[(self.position - self.held_from) as usize..]).read(out)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.file.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.position)
    }
}
