//! Streams consecutive pieces once, and spills each row towards its positions.

use serde::{Deserialize, Serialize};

use crate::buffer::Buffer;
use crate::cuts::Cuts;
use crate::digest::{Tally, hash_row};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::order::{Move, Order};
use crate::scan::{Piece, open_row, row_in};
use crate::spill::SpillWriter;
use crate::store::{Access, Location};
use crate::worker::Worker;

#[derive(Deserialize)]
pub struct Scatter {
    pieces: Vec<Piece>,
    /// The number of each piece's first row, and of the row after the last.
    row_bounds: Vec<u64>,
    format: Format,
    longest: usize,
    order: Order,
    bucket_bounds: Vec<u64>,
    part_bounds: Vec<u64>,
    digests: bool,
    spill: Location,
    run_bytes: usize,
    expected_bytes: u64,
}

#[derive(Serialize)]
pub struct Scattered {
    indexes: Vec<u64>,
    tallies: Vec<Tally>,
}

impl Scatter {
    pub fn run(&self, worker: &Worker) -> Result<Scattered> {
        let buckets = Cuts::new(self.bucket_bounds.clone());
        let parts = Cuts::new(self.part_bounds.clone());
        let width = self.format.width();
        let mut spill = SpillWriter::new(
            worker,
            &self.spill,
            &buckets,
            width,
            self.run_bytes,
            self.expected_bytes,
        )?;
        let mut router = self.order.router(worker)?;
        let mut tallies = vec![Tally::default(); parts.len()];
        // A row that runs across blocks is put together here.
        let mut joined = Buffer::with_capacity(self.longest)?;

        for (piece, bounds) in self.pieces.iter().zip(self.row_bounds.windows(2)) {
            let changed = || Error::changed(&piece.path);
            let join = |joined: &mut Buffer, bytes: &[u8]| {
                (bytes.len() <= joined.room()).then(|| joined.extend(bytes)).ok_or_else(changed)
            };
            let mut first_row = bounds[0];
            piece.scan(worker, self.format, Access::Sequential, |block, ends| {
                let rows = first_row..first_row + ends.len() as u64;
                if rows.end > bounds[1] {
                    return Err(changed());
                }
                if !ends.is_empty() {
                    join(&mut joined, row_in(block, ends, 0))?;
                    router.route(rows.clone(), &mut |moves| {
                        for &Move { row, position } in moves {
                            let index = (row - first_row) as usize;
                            let row = if index == 0 { &joined } else { row_in(block, ends, index) };
                            if row.len() > self.longest {
                                return Err(changed());
                            }
                            let tally = &mut tallies[parts.locate(position).0];
                            tally.count(row.len() as u64);
                            if self.digests {
                                tally.mix(position, hash_row(row));
                            }
                            spill.push(position, row)?;
                        }
                        Ok(())
                    })?;
                    joined.clear();
                }
                first_row = rows.end;
                join(&mut joined, open_row(block, ends))?;
                Ok(true)
            })?;
            if first_row != bounds[1] {
                return Err(changed());
            }
        }
        Ok(Scattered { indexes: spill.finish()?, tallies })
    }
}
