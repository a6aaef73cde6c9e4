//! Xz input. The `liblzma` crate's decoder takes no allocator, so this calls the library itself.

use std::ffi::c_void;
use std::io::{self, BufRead, ErrorKind, Read};

use liblzma_sys::*;

use super::THREAD_BYTES;
use super::allocator::{allocate, free};

/// What a decoder needs besides its dictionary.
const STATE_BYTES: u64 = 1 << 20;

const ALLOCATOR: &lzma_allocator =
    &lzma_allocator { alloc: Some(allocate_items), free: Some(free), opaque: std::ptr::null_mut() };

extern "C" fn allocate_items(opaque: *mut c_void, count: usize, size: usize) -> *mut c_void {
    allocate(opaque, count.saturating_mul(size))
}

pub struct Streams<R> {
    input: R,
    stream: Box<lzma_stream>,
}

impl<R: BufRead> Streams<R> {
    /// Threads share the blocks that state their sizes, as those of `xz -T` do.
    pub fn new(input: R, window: u64, threads: usize) -> io::Result<Self> {
        // SAFETY: all zeros is how liblzma wants a new stream.
        let mut streams = Self { input, stream: Box::new(unsafe { std::mem::zeroed() }) };
        streams.stream.allocator = ALLOCATOR;
        let limit = window + STATE_BYTES;
        // SAFETY: the stream is new, and its allocator is static. Zeros are the default options.
        checked(unsafe {
            if threads == 1 {
                lzma_stream_decoder(&mut *streams.stream, limit, LZMA_CONCATENATED)
            } else {
                let mut options: lzma_mt = std::mem::zeroed();
                (options.flags, options.threads) = (LZMA_CONCATENATED, threads as u32);
                options.memlimit_threading = limit + threads as u64 * THREAD_BYTES;
                options.memlimit_stop = options.memlimit_threading;
                lzma_stream_decoder_mt(&mut *streams.stream, &options)
            }
        })?;
        Ok(streams)
    }
}

impl<R: BufRead> Read for Streams<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let (input, stream) = (self.input.fill_buf()?, &mut *self.stream);
            (stream.next_in, stream.avail_in) = (input.as_ptr(), input.len());
            (stream.next_out, stream.avail_out) = (out.as_mut_ptr(), out.len());
            let action = if input.is_empty() { LZMA_FINISH } else { LZMA_RUN };
            // SAFETY: the stream is set up, and both buffers outlast the call.
            let status = unsafe { lzma_code(stream, action) };
            let (read, written) = (input.len() - stream.avail_in, out.len() - stream.avail_out);
            self.input.consume(read);
            checked(status)?;
            if written > 0 || status == LZMA_STREAM_END {
                return Ok(written);
            }
        }
    }
}

impl<R> Drop for Streams<R> {
    fn drop(&mut self) {
        // SAFETY: the stream is not used again. One that failed to start may be ended too.
        unsafe { lzma_end(&mut *self.stream) };
    }
}

fn checked(status: lzma_ret) -> io::Result<()> {
    match status {
        LZMA_OK | LZMA_STREAM_END => Ok(()),
        LZMA_MEMLIMIT_ERROR => Err(ErrorKind::OutOfMemory.into()),
        LZMA_BUF_ERROR => Err(ErrorKind::UnexpectedEof.into()),
        LZMA_MEM_ERROR => Err(io::Error::other("no memory for its dictionary")),
        LZMA_OPTIONS_ERROR => Err(io::Error::other("unsupported options")),
        _ => Err(io::Error::other("invalid data")),
    }
}
