//! Object storage as a store. The embedding program makes the requests.

use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Access, Closed, Local, Sink, Source, Store};
use crate::buffer::Buffer;
use crate::error::{Error, Result};

/// About what a connection delivers in the time that a request takes to start.
const REQUEST_BYTES: usize = 4 << 20;

/// Errors reach the caller of a task as they are.
pub trait Objects: Send + Sync {
    fn size(&self, url: &Path) -> io::Result<u64>;

    /// Passes `take` the bytes of `range`, or fewer if the object ends before it.
    fn read(&self, url: &Path, range: Range<u64>, take: &mut dyn FnMut(&[u8])) -> io::Result<()>;

    fn upload(&self, url: &Path, expected_bytes: u64) -> io::Result<Box<dyn Upload>>;

    fn remove(&self, url: &Path) -> io::Result<()>;
}

/// One that is dropped unfinished leaves no object.
pub trait Upload: Send {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// Sends URLs to object storage, and all other paths to the local file system.
pub struct Routed(pub Arc<dyn Objects>);

/// Agrees with `rowdeal._places.is_url`.
fn is_url(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    let scheme = bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    scheme > 0 && bytes[scheme..].starts_with(b"://")
}

impl Store for Routed {
    fn open(&self, path: &Path, access: Access) -> Result<Box<dyn Source>> {
        if !is_url(path) {
            return Local.open(path, access);
        }
        Ok(Box::new(Object { objects: self.0.clone(), url: path.into() }))
    }

    fn create(&self, path: &Path, expected_bytes: u64) -> Result<Box<dyn Sink>> {
        if !is_url(path) {
            return Local.create(path, expected_bytes);
        }
        let upload = self.0.upload(path, expected_bytes).map_err(Error::System)?;
        Ok(Box::new(Uploading { upload, size: 0 }))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        if is_url(path) { self.0.remove(path).map_err(Error::System) } else { Local.remove(path) }
    }

    fn discard(&self, path: &Path, ranges: &[Range<u64>]) {
        if !is_url(path) {
            Local.discard(path, ranges);
        }
    }
}

struct Object {
    objects: Arc<dyn Objects>,
    url: PathBuf,
}

impl Source for Object {
    fn size(&self) -> Result<u64> {
        self.objects.size(&self.url).map_err(Error::System)
    }

    fn read(&self, range: Range<u64>, buffer: &mut Buffer) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let (wanted, before) = (range.clone().count(), buffer.len());
        let mut take = |bytes: &[u8]| {
            if bytes.len() == wanted {
                buffer.extend(bytes);
            }
        };
        self.objects.read(&self.url, range, &mut take).map_err(Error::System)?;
        if buffer.len() > before { Ok(()) } else { Err(Error::changed(&self.url)) }
    }

    fn least_read(&self) -> usize {
        REQUEST_BYTES
    }
}

struct Uploading {
    upload: Box<dyn Upload>,
    size: u64,
}

impl Sink for Uploading {
    fn append(&mut self, buffer: &mut Buffer) -> Result<()> {
        self.size += buffer.len() as u64;
        self.upload.write(buffer).map_err(Error::System)?;
        buffer.clear();
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<Closed> {
        self.upload.finish().map_err(Error::System)?;
        Ok(Closed::without_draft(self.size))
    }
}
