//! The rows that a worker keeps between tasks, and the memory that they take.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::Segment;
use crate::scan::Piece;

#[derive(Default)]
pub struct Cache {
    pieces: Mutex<HashMap<Piece, Arc<Kept>>>,
    used: Arc<AtomicU64>,
}

impl Cache {
    pub fn get(&self, piece: &Piece) -> Option<Arc<Kept>> {
        self.pieces.lock().unwrap().get(&piece.on_one_thread()).cloned()
    }

    pub fn insert(&self, piece: &Piece, kept: Kept) {
        self.pieces.lock().unwrap().insert(piece.on_one_thread().into_owned(), Arc::new(kept));
    }

    pub fn release(&self, pieces: &[Piece]) {
        let mut cached = self.pieces.lock().unwrap();
        for piece in pieces {
            cached.remove(&piece.on_one_thread());
        }
    }
}

/// The segments of one piece. Their memory counts against the cache until they are dropped.
pub struct Kept {
    pub(super) segments: Vec<Segment>,
    used: Arc<AtomicU64>,
    charged: u64,
}

impl Kept {
    pub(super) fn new(cache: &Cache) -> Self {
        Self { segments: Vec::new(), used: cache.used.clone(), charged: 0 }
    }

    /// Whether everything kept, with `bytes` more, is still within `allowance`.
    pub(super) fn charge(&mut self, bytes: u64, allowance: u64) -> bool {
        self.charged += bytes;
        self.used.fetch_add(bytes, Relaxed) + bytes <= allowance
    }

    pub(super) fn refund(&mut self, bytes: u64) {
        self.charged -= bytes;
        self.used.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.segments.clear();
        self.refund(self.charged);
    }
}
