//! The one interface through which the core reads and writes.
//!
//! A [`Store`] opens [`Source`]s and creates [`Sink`]s. It needs only ranged reads and files that
//! are written once, front to back. Mapping, read-ahead and freeing ranges are optional fast paths.

mod direct;
mod held;
mod local;
mod objects;
pub mod ring;
mod stream;

use std::ffi::OsString;
use std::ops::{Deref, Range};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::buffer::{Buffer, Bytes};
use crate::error::Result;

pub use held::Held;
use local::Draft;
pub use local::Local;
pub use objects::{Objects, Routed, Upload};
pub use stream::Stream;

/// A path in a task. It travels as bytes, since file names need not be UTF-8.
#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
#[serde(from = "serde_bytes::ByteBuf")]
pub struct Location(pub PathBuf);

impl From<serde_bytes::ByteBuf> for Location {
    fn from(bytes: serde_bytes::ByteBuf) -> Self {
        Self(OsString::from_vec(bytes.into_vec()).into())
    }
}

impl Deref for Location {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Sequential,
    Random,
    /// Read once, and so not worth caching.
    Once,
}

pub trait Store: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> Result<Box<dyn Source>>;

    /// The file appears, whole, when its sink is closed and that is published.
    /// `expected_bytes` is only a hint.
    fn create(&self, path: &Path, expected_bytes: u64) -> Result<Box<dyn Sink>>;

    fn remove(&self, path: &Path) -> Result<()>;

    /// Frees the space under ranges that will never be read again.
    fn discard(&self, _path: &Path, _ranges: &[Range<u64>]) {}
}

pub trait Source: Send + Sync {
    fn size(&self) -> Result<u64>;

    /// Appends exactly `range` to `buffer`, which has room for it.
    fn read(&self, range: Range<u64>, buffer: &mut Buffer) -> Result<()>;

    /// A smaller read would take about as long.
    fn least_read(&self) -> usize {
        0
    }

    /// Starts fetching a range that is about to be read.
    fn read_ahead(&self, _range: Range<u64>) {}

    /// The local file behind this, if it is open for direct reads.
    fn direct_file(&self) -> Option<&std::fs::File> {
        None
    }

    fn can_map(&self) -> bool {
        false
    }

    /// The bytes of `range`, in memory.
    fn load(&self, range: Range<u64>) -> Result<Bytes> {
        let mut buffer = Buffer::with_capacity((range.end - range.start) as usize)?;
        self.read(range, &mut buffer)?;
        Ok(buffer.freeze())
    }
}

pub trait Sink: Send {
    /// Takes the contents of `buffer`, and leaves an empty buffer that is no smaller.
    fn append(&mut self, buffer: &mut Buffer) -> Result<()>;

    fn close(self: Box<Self>) -> Result<Closed>;
}

/// A file that has all its bytes. It may still be an open draft, which is removed if dropped.
pub struct Closed {
    pub size: u64,
    draft: Option<Draft>,
}

impl Closed {
    fn without_draft(size: u64) -> Self {
        Self { size, draft: None }
    }
}

/// Makes files durable and gives them their names. Many at once share their waits for the disk.
pub fn publish(files: Vec<Closed>) -> Result<()> {
    let drafts: Vec<_> = files.into_iter().filter_map(|file| file.draft).collect();
    drafts.iter().try_for_each(Draft::sync)?;
    drafts.into_iter().try_for_each(Draft::rename)
}

/// Collects small writes into the blocks that a sink takes.
pub struct Appender<'a> {
    sink: Box<dyn Sink + 'a>,
    block: Buffer,
    written: u64,
}

impl<'a> Appender<'a> {
    /// A whole number of pages, which direct writes take without realigning.
    pub const BLOCK_BYTES: usize = 1 << 20;

    pub fn create(store: &dyn Store, path: &Path, expected_bytes: u64) -> Result<Self> {
        Self::new(store.create(path, expected_bytes)?)
    }

    pub fn new(sink: Box<dyn Sink + 'a>) -> Result<Self> {
        Ok(Self { sink, block: Buffer::with_capacity(Self::BLOCK_BYTES)?, written: 0 })
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    #[inline]
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        while let Some((head, rest @ [_, ..])) = bytes.split_at_checked(self.block.room()) {
            self.block.extend(head);
            self.sink.append(&mut self.block)?;
            bytes = rest;
        }
        self.block.extend(bytes);
        Ok(())
    }

    pub fn close(mut self) -> Result<Closed> {
        self.sink.append(&mut self.block)?;
        self.sink.close()
    }

    /// Publishes the file, and returns its size.
    pub fn finish(self) -> Result<u64> {
        let size = self.written;
        publish(vec![self.close()?]).map(|()| size)
    }
}
