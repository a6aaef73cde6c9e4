//! Computes the digests that the rows of pieces would have under an order, in constant memory.

use std::hash::Hasher;

use serde::Deserialize;
use twox_hash::xxhash3_64::{RawHasher, SecretBuffer};

use crate::cuts::Cuts;
use crate::digest::{Tally, hash_row};
use crate::error::Result;
use crate::format::Format;
use crate::order::{Move, Order};
use crate::scan::{Piece, open_row, row_in};
use crate::store::Access;
use crate::worker::Worker;

#[derive(Deserialize)]
pub struct Digest {
    pieces: Vec<Piece>,
    first_row: u64,
    format: Format,
    order: Order,
    /// Positions past the last bound count towards the last part, so that surplus rows show.
    part_bounds: Vec<u64>,
    /// Read what the disk holds, not the page cache.
    uncached: bool,
}

impl Digest {
    /// The tallies count rows but not bytes.
    pub fn run(&self, worker: &Worker) -> Result<Vec<Tally>> {
        let parts = Cuts::new(self.part_bounds.clone());
        let (end, last_part) = (parts.span().end, parts.len() - 1);
        let access = if self.uncached { Access::Once } else { Access::Sequential };
        let mut router = self.order.router(worker)?;
        let mut tallies = vec![Tally::default(); parts.len()];
        let (mut first_row, mut hashes) = (self.first_row, Vec::new());
        let new_hasher = || RawHasher::new(SecretBuffer::default());
        let mut open_hasher = new_hasher();
        for piece in &self.pieces {
            piece.scan(worker, self.format, access, |block, ends| {
                hashes.clear();
                if !ends.is_empty() {
                    open_hasher.write(row_in(block, ends, 0));
                    hashes.push(std::mem::replace(&mut open_hasher, new_hasher()).finish());
                    hashes
                        .extend((1..ends.len()).map(|index| hash_row(row_in(block, ends, index))));
                }
                open_hasher.write(open_row(block, ends));
                let rows = first_row..first_row + ends.len() as u64;
                router.route(rows.clone(), &mut |moves| {
                    for &Move { row, position } in moves {
                        let part =
                            if position < end { parts.locate(position).0 } else { last_part };
                        tallies[part].count(0);
                        tallies[part].mix(position, hashes[(row - first_row) as usize]);
                    }
                    Ok(())
                })?;
                first_row = rows.end;
                Ok(true)
            })?;
        }
        Ok(tallies)
    }
}
