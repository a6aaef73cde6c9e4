//! A range of a file, mapped for random reads. It keeps no descriptor open.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

use memmap2::{Advice, Mmap, MmapOptions};

use super::guard::Watched;
use crate::error::{At, Result};

pub struct Mapped {
    /// From the start of the file, so that it begins on a page.
    map: Mmap,
    start: usize,
    path: PathBuf,
}

impl Mapped {
    pub fn new(path: &Path, range: Range<u64>) -> Result<Self> {
        let file = File::open(path).at(path)?;
        // SAFETY: the bytes are only copied, or used as offsets that are checked. They are read
        // under the guard, which survives a file that shrinks.
        let map = unsafe { MmapOptions::new().len(range.end as usize).map(&file) }.at(path)?;
        map.advise(Advice::Random).at(path)?;
        Ok(Self { map, start: range.start as usize, path: path.into() })
    }

    /// # Safety
    /// The result must be used only while `self` lives.
    pub unsafe fn watch(&self) -> Watched {
        // SAFETY: `self` owns the mapping, whose bytes are only copied or used as checked offsets.
        unsafe { Watched::new(&self.map) }
    }

    pub fn unreadable(&self) -> Result<()> {
        Err(io::Error::from_raw_os_error(libc::EIO)).at(&self.path)
    }
}

impl Deref for Mapped {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.map[self.start..]
    }
}
