//! The digest of a part: a sum over its rows, so that they can be met in any order.

use serde::Serialize;
use twox_hash::XxHash3_64;

#[inline]
pub fn hash_row(row: &[u8]) -> u64 {
    XxHash3_64::oneshot(row)
}

/// What is known of the rows that went to one part.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub rows: u64,
    pub bytes: u64,
    pub digest: u64,
}

impl Tally {
    #[inline]
    pub fn count(&mut self, row_bytes: u64) {
        self.rows += 1;
        self.bytes += row_bytes;
    }

    /// The position is hashed, not used as the seed: XXH3 folds a seed into a very short input by
    /// XOR alone, so swapping two such rows could leave the sum as it was.
    #[inline]
    pub fn mix(&mut self, position: u64, row_hash: u64) {
        let pair = [position.to_le_bytes(), row_hash.to_le_bytes()];
        self.digest = self.digest.wrapping_add(XxHash3_64::oneshot(pair.as_flattened()));
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.bytes += other.bytes;
        self.digest = self.digest.wrapping_add(other.digest);
    }
}

/// The digest of the rows of `data` that stop at `ends`, or none if those are not rising offsets.
pub fn digest_rows(first_position: u64, data: &[u8], ends: &[u64]) -> Option<u64> {
    let (mut tally, mut start) = (Tally::default(), 0);
    for (index, &end) in ends.iter().enumerate() {
        let row = data.get(start..end as usize)?;
        tally.mix(first_position.wrapping_add(index as u64), hash_row(row));
        start = end as usize;
    }
    Some(tally.digest)
}
