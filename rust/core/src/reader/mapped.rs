//! A range of a file, mapped for random reads. It keeps no descriptor open.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use memmap2::{Advice, Mmap, MmapOptions};

use crate::error::{At, Result};

pub struct Mapped {
    /// From the start of the file, so that it begins on a page.
    map: Mmap,
    start: usize,
    path: PathBuf,
    is_lost: AtomicBool,
}

impl Mapped {
    pub fn new(path: &Path, range: Range<u64>) -> Result<Self> {
        let file = File::open(path).at(path)?;
        // SAFETY: the bytes are only copied, or used as offsets that are checked. They are read
        // under the guard, which survives a file that shrinks.
        let map = unsafe { MmapOptions::new().len(range.end as usize).map(&file) }.at(path)?;
        map.advise(Advice::Random).at(path)?;
        Ok(Self { map, start: range.start as usize, path: path.into(), is_lost: false.into() })
    }

    /// Puts zeros in place of the file, if `address` lies in it. A signal handler may call this.
    pub fn give_up(&self, address: *const u8) -> bool {
        if !self.map.as_ptr_range().contains(&address) {
            return false;
        }
        self.is_lost.store(true, SeqCst);
        let (start, len) = (self.map.as_ptr() as _, self.map.len());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED;
        // SAFETY: this replaces exactly the mapping that `self` owns, and it stays readable.
        unsafe { libc::mmap(start, len, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
    }

    /// Fails if what was read may have been those zeros.
    pub fn check(&self) -> Result<()> {
        if self.is_lost.load(SeqCst) {
            return Err(io::Error::from_raw_os_error(libc::EIO)).at(&self.path);
        }
        Ok(())
    }
}

impl Deref for Mapped {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.map[self.start..]
    }
}
