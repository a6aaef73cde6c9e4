//! Reads the first bytes of many files, from which their formats are told.

use std::io::Read;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::buffer::Buffer;
use crate::codec::Codec;
use crate::error::Result;
use crate::store::{Access, Location};
use crate::threads;
use crate::worker::Worker;

const FILES_PER_THREAD: usize = 32;

#[derive(Deserialize)]
pub struct Glance {
    /// Each with its size.
    files: Vec<(Location, u64)>,
    bytes: usize,
    window: u64,
    threads: usize,
}

/// The first bytes as stored, the codec that they look like, and as many decoded bytes. Those are
/// missing if the first bytes do not give them, as with a large block, a wide window or damage.
#[derive(Serialize)]
pub struct Glanced(ByteBuf, Option<Codec>, Option<ByteBuf>);

impl Glance {
    pub fn run(&self, worker: &Worker) -> Result<Vec<Glanced>> {
        let glance = |files: &[(Location, u64)]| -> Result<Vec<_>> {
            files.iter().map(|(path, size)| self.glance(worker, path, *size)).collect()
        };
        let share = self.files.len().div_ceil(self.threads).max(FILES_PER_THREAD);
        if self.files.len() <= share {
            return glance(&self.files);
        }
        Ok(threads::map(self.files.chunks(share).collect(), glance)?
            .into_iter()
            .flatten()
            .collect())
    }

    fn glance(&self, worker: &Worker, path: &Location, size: u64) -> Result<Glanced> {
        // Bytes that do not compress take a little more room than before.
        let len = size.min(2 * self.bytes as u64);
        let mut stored = Buffer::with_capacity(len as usize)?;
        worker.open(path, Access::Random)?.read(0..len, &mut stored)?;
        let codec = Codec::by_magic(&stored);
        let decoded = codec.and_then(|codec| {
            let mut decoded = Vec::with_capacity(self.bytes);
            let decoder = codec.decoder(&stored[..], self.window, 1, self.bytes).ok()?;
            decoder.take(self.bytes as u64).read_to_end(&mut decoded).ok()?;
            (decoded.len() == self.bytes || len == size).then(|| decoded.into())
        });
        Ok(Glanced(stored[..self.bytes.min(stored.len())].to_vec().into(), codec, decoded))
    }
}
