//! What the tasks of one job share within one process.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::buffer::Bytes;
use crate::error::{Error, Result};
use crate::heap;
use crate::scan::Piece;
use crate::store::{Access, Held, Objects, Routed, Source, Store};
use crate::table::Cache;

pub struct Worker {
    pub(crate) store: Box<dyn Store>,
    pub(crate) cache: Cache,
    /// Pipes that fit in memory, each under the path of its pipe.
    held: Mutex<HashMap<PathBuf, Held>>,
    cancelled: AtomicBool,
    progress: AtomicU64,
}

impl Worker {
    pub fn new(objects: Arc<dyn Objects>) -> Self {
        Self {
            store: Box::new(Routed(objects)),
            cache: Cache::default(),
            held: Mutex::default(),
            cancelled: AtomicBool::default(),
            progress: AtomicU64::default(),
        }
    }

    /// While this is set, every task stops with [`Error::Cancelled`].
    pub fn set_cancelled(&self, cancelled: bool) {
        self.cancelled.store(cancelled, Relaxed);
    }

    /// Bytes handled so far.
    pub fn progress(&self) -> u64 {
        self.progress.load(Relaxed)
    }

    /// Frees the rows that counting kept of these pieces.
    pub fn release(&self, pieces: &[Piece]) {
        self.cache.release(pieces);
        heap::return_freed_memory();
    }

    /// Reports progress. Every loop calls this often, since it is also where a task stops.
    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        self.progress.fetch_add(bytes, Relaxed);
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn hold(&self, path: &Path, bytes: Bytes) {
        self.held.lock().unwrap().insert(path.into(), Held(Arc::new(bytes)));
    }

    pub(crate) fn take_held(&self, path: &Path) -> Option<Held> {
        self.held.lock().unwrap().remove(path)
    }

    pub(crate) fn open(&self, path: &Path, access: Access) -> Result<Box<dyn Source>> {
        let held = self.held.lock().unwrap().get(path).cloned();
        match held {
            Some(held) => Ok(Box::new(held)),
            None => self.store.open(path, access),
        }
    }
}
