//! A pipe, terminal or device that the caller has opened.

use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::{Closed, Sink};
use crate::buffer::Buffer;
use crate::error::{At, Result};
use crate::worker::Worker;

const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

pub struct Stream<'a> {
    worker: &'a Worker,
    descriptor: OwnedFd,
    name: PathBuf,
    written: u64,
}

impl<'a> Stream<'a> {
    pub fn new(worker: &'a Worker, descriptor: RawFd, name: &Path) -> Result<Self> {
        // SAFETY: the caller keeps the descriptor open while its task starts, and it is borrowed
        // only to be duplicated.
        let descriptor =
            unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().at(name)?;
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&descriptor, 1 << 20);
        Ok(Self { worker, descriptor, name: name.into(), written: 0 })
    }

    fn is_ready(&self, event: PollFlags) -> bool {
        poll(&mut [PollFd::new(&self.descriptor, event)], Some(&PATIENCE)).is_ok_and(|n| n > 0)
    }

    /// Reads some bytes, or none at the end. `None` says that the writer is silent, which gives
    /// the caller a chance to stop.
    pub fn read(&self, buffer: &mut Buffer) -> Result<Option<usize>> {
        if !self.is_ready(PollFlags::IN) {
            return Ok(None);
        }
        match buffer.fill(|room| rustix::io::read(&self.descriptor, room)) {
            Err(Errno::INTR | Errno::AGAIN) => Ok(None),
            read => read.map(Some).at(&self.name),
        }
    }
}

impl Sink for Stream<'_> {
    fn append(&mut self, buffer: &mut Buffer) -> Result<()> {
        let mut rest = &buffer[..];
        while !rest.is_empty() {
            self.worker.advance(0)?;
            match rustix::io::write(&self.descriptor, rest) {
                Err(Errno::INTR | Errno::AGAIN) => drop(self.is_ready(PollFlags::OUT)),
                written => rest = &rest[written.at(&self.name)?..],
            }
        }
        self.written += buffer.len() as u64;
        buffer.clear();
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<Closed> {
        Ok(Closed::without_draft(self.written))
    }
}
