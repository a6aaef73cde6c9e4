//! Many direct reads in flight from one thread, through io_uring.
//!
//! This is only a fast path. Containers often forbid io_uring, and on any failure the caller
//! repeats the reads in the ordinary way, which also reports the cause.

use std::fs::File;
use std::ops::Range;

use crate::buffer::{Buffer, PAGE};

/// A range of a file that is open for direct reads, and the page of the buffer to read it to.
pub struct Read<'a> {
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub file: &'a File,
    pub range: Range<u64>,
    pub to: usize,
}

impl Read<'_> {
    /// The buffer space that reading `bytes` takes, wherever they lie within their pages.
    pub fn space(bytes: usize) -> usize {
        (bytes + PAGE - 1).next_multiple_of(PAGE)
    }

    /// Where in the buffer the range will be.
    pub fn landing(&self) -> Range<usize> {
        let start = self.to + self.range.start as usize % PAGE;
        start..start + (self.range.end - self.range.start) as usize
    }
}

#[cfg(target_os = "linux")]
pub struct Ring {
    queue: io_uring::IoUring,
    /// Never touched, unless it must replace a buffer that reads may still be writing to.
    spare: Buffer,
}

#[cfg(target_os = "linux")]
impl Ring {
    const DEPTH: usize = 256;

    /// `capacity` is that of the buffers to be read into.
    pub fn new(capacity: usize) -> Option<Self> {
        let queue = io_uring::IoUring::new(Self::DEPTH as u32).ok()?;
        Some(Self { queue, spare: Buffer::with_capacity(capacity).ok()? })
    }

    /// Gives the ring back only if every read succeeded in full.
    pub fn read(mut self, reads: &[Read], buffer: &mut Buffer) -> Option<Self> {
        use std::io::ErrorKind::Interrupted;
        use std::os::fd::AsRawFd;

        for batch in reads.chunks(Self::DEPTH) {
            let entries: Vec<_> = batch
                .iter()
                .map(|read| {
                    let needed = read.landing().end - read.to;
                    let pages = &mut buffer[read.to..][..needed.next_multiple_of(PAGE)];
                    let file = io_uring::types::Fd(read.file.as_raw_fd());
                    io_uring::opcode::Read::new(file, pages.as_mut_ptr(), pages.len() as u32)
                        .offset(read.range.start - read.range.start % PAGE as u64)
                        .build()
                        .user_data(needed as u64)
                })
                .collect();
            // SAFETY: the entries point into `buffer`, which is neither touched nor freed until
            // all of them have completed. If that cannot be awaited, it is leaked.
            unsafe { self.queue.submission().push_multiple(&entries) }.ok()?;
            while self.queue.completion().len() < batch.len() {
                if self.queue.submit_and_wait(batch.len()).is_err_and(|e| e.kind() != Interrupted) {
                    std::mem::forget(std::mem::replace(buffer, self.spare));
                    return None;
                }
            }
            if self
                .queue
                .completion()
                .any(|done| i64::from(done.result()) < done.user_data() as i64)
            {
                return None;
            }
        }
        Some(self)
    }
}

#[cfg(not(target_os = "linux"))]
pub struct Ring;

#[cfg(not(target_os = "linux"))]
impl Ring {
    pub fn new(_capacity: usize) -> Option<Self> {
        None
    }

    pub fn read(self, _reads: &[Read], _buffer: &mut Buffer) -> Option<Self> {
        None
    }
}
