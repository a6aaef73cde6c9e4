//! Decodes one gzip file on several threads, with rapidgzip.
//!
//! Its threads start in mid-stream, and fill in the bytes that they could not know once those come.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rapidgzip_core::{DecodeError, Decoder, DeflateErrorKind, GzipErrorKind, ReadAt};

use super::{Codec, Consume, Reach, junk};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::store::Source;
use crate::worker::Worker;

const READ_BYTES: usize = 256 << 10;
/// Data that shrank more decodes at gigabytes a second on one thread, and no faster on several.
const HIGHEST_RATIO: u64 = 10;

/// Stops short at the start, or after a whole member, or at a cut which any decoder must refuse.
/// So it leaves no bytes unconfirmed that a second decoder could skip without failing.
pub fn decode(
    worker: &Worker,
    source: &dyn Source,
    (path, size): (&Path, u64),
    threads: usize,
    consume: Consume,
) -> Result<Reach> {
    let input = Input { worker, source, size, reported: 0.into(), failure: None.into() };
    if input.starts_highly_compressed()? {
        return Ok(Reach::Short);
    }
    let decoder = Decoder::builder().decoder_threads(threads).build().expect("there is a thread");
    let mut output = Output { consume, wants_more: Ok(true) };
    let decoded = decoder.decode(&input, &mut output);
    if let Some(failure) = input.failure.lock().unwrap().take() {
        return Err(failure);
    }
    let error = match decoded {
        Err(error) if output.wants_more? => error,
        _ => return Ok(Reach::Whole),
    };
    use GzipErrorKind::{TrailingGarbage, Truncated};
    let error = match error {
        // It refuses padding, and takes one byte of junk for a member that was cut off.
        DecodeError::InvalidGzip { offset, reason: TrailingGarbage | Truncated }
            if input.is_zero(offset) || offset + 1 == size =>
        {
            return Ok(Reach::Short);
        }
        DecodeError::InvalidGzip { reason: TrailingGarbage, .. } => junk(),
        DecodeError::InvalidGzip { reason: Truncated, .. }
        | DecodeError::InvalidDeflate { reason: DeflateErrorKind::Truncated, .. } => {
            io::ErrorKind::UnexpectedEof.into()
        }
        other => io::Error::other(other),
    };
    Err(Codec::Gz.explain(&error, path))
}

struct Input<'a> {
    worker: &'a Worker,
    source: &'a dyn Source,
    size: u64,
    reported: AtomicU64,
    /// The library would share a failed read, and never give it back.
    failure: Mutex<Option<Error>>,
}

impl Input<'_> {
    fn starts_highly_compressed(&self) -> Result<bool> {
        let mut start = Buffer::with_capacity(READ_BYTES)?;
        self.source.read(0..self.size.min(READ_BYTES as u64), &mut start)?;
        let most = HIGHEST_RATIO * start.len() as u64;
        let mut decoded = io::Read::take(super::gzip::Members::new(&start[..]), most);
        Ok(io::copy(&mut decoded, &mut io::sink()).is_ok_and(|bytes| bytes == most))
    }

    fn is_zero(&self, offset: u64) -> bool {
        let mut byte = [1];
        self.read_at(offset, &mut byte).is_ok() && byte == [0]
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        thread_local!(static BUFFER: RefCell<Option<Buffer>> = const { RefCell::new(None) });
        let mut buffer = BUFFER.take().map_or_else(|| Buffer::with_capacity(READ_BYTES), Ok)?;
        let len = out.len() as u64;
        buffer.clear();
        self.source.read(offset..offset + len, &mut buffer)?;
        out.copy_from_slice(&buffer);
        BUFFER.set(Some(buffer));
        // Some bytes are read twice.
        self.worker
            .advance(len.min(self.size.saturating_sub(self.reported.fetch_add(len, Relaxed))))
    }
}

impl ReadAt for Input<'_> {
    fn len(&self) -> io::Result<u64> {
        Ok(self.size)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let len = self.size.saturating_sub(offset).min(out.len().min(READ_BYTES) as u64) as usize;
        match self.read(offset, &mut out[..len]) {
            Ok(()) => Ok(len),
            Err(failure) => {
                *self.failure.lock().unwrap() = Some(failure);
                Err(io::ErrorKind::Other.into())
            }
        }
    }
}

struct Output<'a> {
    consume: Consume<'a>,
    wants_more: Result<bool>,
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Ok(true) = self.wants_more {
            self.wants_more = (self.consume)(bytes);
        }
        match self.wants_more {
            Ok(true) => Ok(bytes.len()),
            _ => Err(io::ErrorKind::Other.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
