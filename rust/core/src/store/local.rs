//! The local file system as a store.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use memmap2::MmapOptions;
use tempfile::TempPath;

use super::direct::{self, DirectWriter};
use super::{Access, Closed, Sink, Source, Store};
use crate::buffer::{Buffer, Bytes};
use crate::error::{At, Error, Result};

/// Smaller files are not worth the threads and buffers of direct I/O.
const SMALLEST_DIRECT_FILE: u64 = 4 << 20;

pub struct Local;

impl Store for Local {
    fn open(&self, path: &Path, access: Access) -> Result<Box<dyn Source>> {
        let file = File::open(path).at(path)?;
        let direct = access == Access::Once && direct::enable(&file);
        #[cfg(target_os = "linux")]
        if !direct {
            use rustix::fs::{Advice, fadvise};
            let sequential = access == Access::Sequential;
            let _ = fadvise(
                &file,
                0,
                None,
                if sequential { Advice::Sequential } else { Advice::Random },
            );
        }
        Ok(Box::new(LocalSource { file, path: path.into(), direct }))
    }

    fn create(&self, path: &Path, expected_bytes: u64) -> Result<Box<dyn Sink>> {
        // A name of its own keeps a repeated task away from the file of its first attempt.
        let (file, name) = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .make_in(path.parent().unwrap_or(path), |draft| File::create_new(draft))
            .at(path)?
            .into_parts();
        let direct = if expected_bytes >= SMALLEST_DIRECT_FILE {
            Some(DirectWriter::new(&file, expected_bytes).at(path)?)
        } else {
            None
        };
        Ok(Box::new(LocalSink { direct, draft: Draft { file, name, path: path.into() }, size: 0 }))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        std::fs::remove_file(path).at(path)
    }

    #[cfg(target_os = "linux")]
    fn discard(&self, path: &Path, ranges: &[Range<u64>]) {
        use rustix::fs::{FallocateFlags, fallocate};
        let Ok(file) = File::options().write(true).open(path) else { return };
        for range in ranges {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(&file, hole, range.start, range.end - range.start);
        }
    }
}

struct LocalSource {
    file: File,
    path: PathBuf,
    direct: bool,
}

impl Source for LocalSource {
    fn size(&self) -> Result<u64> {
        Ok(self.file.metadata().at(&self.path)?.len())
    }

    fn read(&self, range: Range<u64>, buffer: &mut Buffer) -> Result<()> {
        let len = (range.end - range.start) as usize;
        let read = if self.direct {
            direct::read(&self.file, range, buffer)
        } else {
            let read = |room: &mut [u8]| self.file.read_exact_at(&mut room[..len], range.start);
            buffer.fill(|room| read(room).map(|()| len)).map(drop)
        };
        match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(Error::changed(&self.path))
            }
            read => read.at(&self.path),
        }
    }

    #[cfg(target_os = "linux")]
    fn read_ahead(&self, range: Range<u64>) {
        let len = std::num::NonZero::new(range.end - range.start);
        let _ = rustix::fs::fadvise(&self.file, range.start, len, rustix::fs::Advice::WillNeed);
    }

    fn direct_file(&self) -> Option<&File> {
        self.direct.then_some(&self.file)
    }

    fn can_map(&self) -> bool {
        true
    }

    fn load(&self, range: Range<u64>) -> Result<Bytes> {
        let mut options = MmapOptions::new();
        options.offset(range.start).len((range.end - range.start) as usize).populate();
        // SAFETY: row bytes are only copied and hashed, never trusted as lengths or offsets, and
        // a job whose input changed is not published. A file that shrinks ends the process.
        Ok(Box::new(unsafe { options.map(&self.file) }.at(&self.path)?))
    }
}

/// A file under a hidden name, which is to become `path`.
pub struct Draft {
    file: File,
    name: TempPath,
    path: PathBuf,
}

impl Draft {
    pub fn sync(&self) -> Result<()> {
        self.file.sync_all().at(&self.path)
    }

    pub fn rename(self) -> Result<()> {
        self.name.persist(&self.path).at(&self.path)
    }
}

struct LocalSink {
    direct: Option<DirectWriter>,
    draft: Draft,
    size: u64,
}

impl Sink for LocalSink {
    fn append(&mut self, buffer: &mut Buffer) -> Result<()> {
        self.size += buffer.len() as u64;
        match &mut self.direct {
            Some(direct) => direct.append(buffer),
            None => self.draft.file.write_all(buffer),
        }
        .at(&self.draft.path)?;
        buffer.clear();
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<Closed> {
        if let Some(direct) = self.direct {
            direct.finish().at(&self.draft.path)?;
        }
        #[cfg(target_os = "linux")]
        // SAFETY: the file is open. This only starts the writing, and the sync reports its errors.
        unsafe {
            let file = std::os::fd::AsRawFd::as_raw_fd(&self.draft.file);
            libc::sync_file_range(file, 0, 0, libc::SYNC_FILE_RANGE_WRITE);
        }
        Ok(Closed { size: self.size, draft: Some(self.draft) })
    }
}
