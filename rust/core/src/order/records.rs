//! A stored array of little-endian numbers, read through a small window.

use std::path::Path;
use std::sync::Arc;

use crate::buffer::Buffer;
use crate::error::Result;
use crate::store::{Access, Source};
use crate::worker::Worker;

const LEAST_WINDOW_RECORDS: u64 = 512;

/// Records of `N` numbers each.
pub struct Records<const N: usize> {
    source: Arc<dyn Source>,
    len: u64,
    window: Buffer,
    window_records: u64,
    window_start: u64,
}

impl<const N: usize> Records<N> {
    const BYTES: u64 = 8 * N as u64;

    pub fn open(worker: &Worker, path: &Path) -> Result<Self> {
        Self::over(worker.open(path, Access::Sequential)?.into())
    }

    pub fn over(source: Arc<dyn Source>) -> Result<Self> {
        let window_records = LEAST_WINDOW_RECORDS.max(source.least_read() as u64 / 256);
        Ok(Self {
            window_records,
            len: source.size()? / Self::BYTES,
            source,
            window: Buffer::with_capacity((window_records * Self::BYTES) as usize)?,
            window_start: 0,
        })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    #[inline]
    pub fn get(&mut self, index: u64) -> Result<[u64; N]> {
        if index.wrapping_sub(self.window_start) >= self.window.len() as u64 / Self::BYTES {
            self.window_start = index - index % self.window_records;
            let end = self.len.min(self.window_start + self.window_records);
            self.window.clear();
            self.source
                .read(self.window_start * Self::BYTES..end * Self::BYTES, &mut self.window)?;
        }
        let (numbers, _) =
            self.window[((index - self.window_start) * Self::BYTES) as usize..].as_chunks();
        Ok(std::array::from_fn(|i| u64::from_le_bytes(numbers[i])))
    }

    /// The first index at which `is_before` is false. A right `guess` saves the search.
    pub fn partition_point(
        &mut self,
        guess: u64,
        is_before: impl Fn(u64, [u64; N]) -> bool,
    ) -> Result<u64> {
        let (mut low, mut high) = (0, self.len);
        let mut guesses = [guess.wrapping_sub(1), guess].into_iter();
        while low < high {
            let probe =
                guesses.find(|guess| (low..high).contains(guess)).unwrap_or(low.midpoint(high));
            if is_before(probe, self.get(probe)?) {
                low = probe + 1;
            } else {
                high = probe;
            }
        }
        Ok(low)
    }
}
