//! Streams a piece of a file through its codec and format.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, channel};

use serde::Deserialize;

use crate::buffer::{Buffer, PAGE};
use crate::codec::tables::Groups;
use crate::codec::{Codec, Consume, Reach, bzip2_blocks, gzip_chunks};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::store::{Access, Location, Source};
use crate::threads;
use crate::worker::Worker;

/// Small enough to stay in a core's cache from decoding to use.
const BLOCK_BYTES: usize = 256 << 10;
/// Uncached reads get no read-ahead, so they are larger.
const UNCACHED_READ_BYTES: usize = 2_000 << 10;

const SMALLEST_DECODED_AHEAD: u64 = 1 << 20;
const BUFFERS_AHEAD: usize = 4;

fn read_bytes(access: Access) -> usize {
    if access == Access::Once { UNCACHED_READ_BYTES } else { BLOCK_BYTES }
}

/// A run of whole rows in one file.
#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
pub struct Piece {
    pub(crate) path: Location,
    codec: Option<Codec>,
    /// For a Parquet or Arrow file. Then `stop` is only their size.
    groups: Option<Groups>,
    /// The most memory that the decoder's window may take.
    window: u64,
    /// For the decoder. With more than one, each may take `THREAD_BYTES` beside the window.
    threads: usize,
    /// The offset of the first row in the decoded bytes.
    pub(crate) start: u64,
    /// The offset in the stored bytes where reading stops.
    pub(crate) stop: u64,
}

impl Piece {
    /// Whether the stored bytes are the rows.
    pub(crate) fn is_plain(&self) -> bool {
        self.codec.is_none() && self.groups.is_none()
    }

    /// The same rows.
    pub(crate) fn on_one_thread(&self) -> Cow<'_, Self> {
        if self.threads == 1 {
            Cow::Borrowed(self)
        } else {
            Cow::Owned(Self { threads: 1, ..self.clone() })
        }
    }

    /// Passes `visit` each block of bytes, with the offsets at which rows end in it, for as long
    /// as it returns true. Rows run on across blocks, and the last block ends the last row.
    pub(crate) fn scan(
        &self,
        worker: &Worker,
        format: Format,
        access: Access,
        mut visit: impl FnMut(&[u8], &[u32]) -> Result<bool>,
    ) -> Result<()> {
        let mut splitter = format.splitter();
        let (mut ends, mut row_is_open) = (Vec::new(), false);
        let mut split = |bytes: &[u8]| {
            for block in bytes.chunks(BLOCK_BYTES) {
                worker.advance(0)?;
                ends.clear();
                splitter.split(block, &mut ends);
                row_is_open = ends.last() != Some(&(block.len() as u32));
                if !visit(block, &ends)? {
                    row_is_open = false;
                    return Ok(false);
                }
            }
            Ok(true)
        };
        // Text is one long piece, and an uncached read gets no read-ahead.
        let waits = self.codec.is_some() || (access == Access::Once && format.width().is_none());
        if let Some(groups) = self.groups {
            groups.decode(worker, &self.path, self.window, &mut split)?;
        } else if self.threads > 1 {
            self.decode_in_parallel(worker, access, &mut split)?;
        } else if waits && self.stop >= SMALLEST_DECODED_AHEAD {
            self.decode_ahead(worker, access, &mut split)?;
        } else {
            self.decode(worker, access, &mut split)?;
        }
        if row_is_open {
            let ending = splitter.ending().map_err(|reason| Error::damaged(&self.path, reason))?;
            visit(ending, &[ending.len() as u32])?;
        }
        Ok(())
    }

    /// Passes `consume` the decoded bytes, for as long as it returns true.
    fn decode(&self, worker: &Worker, access: Access, consume: Consume) -> Result<()> {
        let mut input = self.open(worker, access, read_bytes(access))?;
        loop {
            let bytes = input.fill_buf().map_err(|error| self.explain(error))?;
            let len = bytes.len();
            if len == 0 || !consume(bytes)? {
                return Ok(());
            }
            input.consume(len);
        }
    }

    fn decode_in_parallel(&self, worker: &Worker, access: Access, consume: Consume) -> Result<()> {
        let mut decoded = 0;
        let mut from_start = |bytes: &[u8]| {
            let skipped = self.start.saturating_sub(decoded).min(bytes.len() as u64);
            decoded += bytes.len() as u64;
            consume(&bytes[skipped as usize..])
        };
        let reach = match self.codec {
            Some(Codec::Gz) => {
                let (source, file) = (worker.open(&self.path, access)?, (&*self.path, self.stop));
                gzip_chunks::decode(worker, &*source, file, self.threads, &mut from_start)?
            }
            Some(Codec::Bz2) => {
                let stored = self.stored(worker, access, read_bytes(access))?;
                bzip2_blocks::decode(stored, self.threads, &mut from_start)?
            }
            _ => Reach::Short,
        };
        if reach == Reach::Whole {
            return Ok(());
        }
        Self { start: self.start.max(decoded), ..self.clone() }
            .decode_ahead(worker, access, consume)
    }

    /// Like `decode`, with reading and decoding on a thread of their own.
    fn decode_ahead(&self, worker: &Worker, access: Access, consume: Consume) -> Result<()> {
        let ((filled, decoded), (emptied, free)) = (channel::<Buffer>(), channel());
        for _ in 0..BUFFERS_AHEAD {
            let _ = emptied.send(Buffer::with_capacity(BLOCK_BYTES * 2)?);
        }
        let decode = |(free, filled): (Receiver<Buffer>, Sender<Buffer>)| {
            let mut input = self.open(worker, access, read_bytes(access))?;
            for mut buffer in free {
                buffer.clear();
                let mut read =
                    |room: &mut [u8]| input.read(room).map_err(|error| self.explain(error));
                while buffer.room() > 0 && buffer.fill(&mut read)? > 0 {}
                if buffer.is_empty() || filled.send(buffer).is_err() {
                    break;
                }
            }
            Ok(())
        };
        let lead = move || {
            for buffer in decoded {
                if !consume(&buffer)? {
                    break;
                }
                let _ = emptied.send(buffer);
            }
            Ok(())
        };
        threads::alongside(vec![(free, filled)], decode, lead).map(drop)
    }

    /// The first `limit` decoded bytes, or all if there are fewer.
    pub fn head(&self, worker: &Worker, limit: usize) -> Result<Vec<u8>> {
        let piece = self.on_one_thread();
        let input = piece.open(worker, Access::Random, limit.clamp(1, BLOCK_BYTES))?;
        let mut head = Vec::new();
        input.take(limit as u64).read_to_end(&mut head).map_err(|error| self.explain(error))?;
        Ok(head)
    }

    fn open<'a>(
        &self,
        worker: &'a Worker,
        access: Access,
        read_bytes: usize,
    ) -> Result<Box<dyn BufRead + 'a>> {
        let stored = self.stored(worker, access, read_bytes)?;
        let Some(codec) = self.codec else { return Ok(Box::new(stored)) };
        let decode = || {
            // The block is cleared first, which would take longer than decoding a small file.
            let block_bytes = read_bytes.min(BLOCK_BYTES).min(PAGE + 4 * self.stop as usize);
            let mut decoded = codec.decoder(stored, self.window, self.threads, block_bytes)?;
            io::copy(&mut decoded.by_ref().take(self.start), &mut io::sink())?;
            Ok(decoded)
        };
        decode().map_err(|error| self.explain(error))
    }

    fn stored<'a>(&self, worker: &'a Worker, access: Access, least: usize) -> Result<Stored<'a>> {
        let unread = if self.codec.is_some() { 0 } else { self.start }..self.stop;
        let source = worker.open(&self.path, access)?;
        let is_head = access == Access::Random;
        let read_bytes = if is_head { least } else { least.max(source.least_read()) };
        let buffer = Buffer::with_capacity(read_bytes.min(unread.clone().count()))?;
        Ok(Stored { worker, source, buffer, consumed: 0, unread })
    }

    fn explain(&self, error: io::Error) -> Error {
        match (error.downcast::<Error>(), self.codec) {
            (Ok(ours), _) => ours,
            (Err(error), Some(codec)) => codec.explain(&error, &self.path),
            (Err(error), None) => Error::System(error),
        }
    }
}

/// A range of a source, as the stream that decoders expect.
struct Stored<'a> {
    worker: &'a Worker,
    source: Box<dyn Source>,
    unread: Range<u64>,
    buffer: Buffer,
    consumed: usize,
}

impl Stored<'_> {
    fn refill(&mut self) -> Result<()> {
        let start = self.unread.start;
        self.unread.start = self.unread.end.min(start + self.buffer.capacity() as u64);
        self.buffer.clear();
        self.consumed = 0;
        self.source.read(start..self.unread.start, &mut self.buffer)?;
        self.worker.advance(self.buffer.len() as u64)
    }
}

impl BufRead for Stored<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.buffer.len() && !self.unread.is_empty() {
            self.refill().map_err(io::Error::other)?;
        }
        Ok(&self.buffer[self.consumed..])
    }

    fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
    }
}

impl Read for Stored<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(out)?;
        self.consume(read);
        Ok(read)
    }
}

/// The bytes of the `index`th row that ends in `block`. For the first, these may be its last.
#[inline]
pub fn row_in<'a>(block: &'a [u8], ends: &[u32], index: usize) -> &'a [u8] {
    let start = if index == 0 { 0 } else { ends[index - 1] };
    &block[start as usize..ends[index] as usize]
}

/// The bytes of `block` that begin a row which a later block ends.
pub fn open_row<'a>(block: &'a [u8], ends: &[u32]) -> &'a [u8] {
    &block[ends.last().map_or(0, |&end| end as usize)..]
}
