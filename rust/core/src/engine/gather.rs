//! Writes consecutive output parts of one column.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::count::Count;
use super::from_reads::Reads;
use super::from_spill::Spilled;
use super::parts::Part;
use super::pipeline::Pipeline;
use crate::codec::Encoding;
use crate::cuts::{Cuts, steps};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::order::{BATCH, Order, Router};
use crate::scan::Piece;
use crate::store::Location;
use crate::table::Table;
use crate::threads;
use crate::worker::Worker;

#[derive(Deserialize)]
pub struct Gather {
    /// Names the column in messages.
    pub column: Location,
    pub format: Format,
    /// The bytes that every row must start with.
    pub row_prefix: ByteBuf,
    pub source: Source,
    pub order: Order,
    pub first_position: u64,
    pub parts: Vec<Part>,
    /// How many finished parts may stay open, to be synced together.
    pub synced_together: usize,
    pub encoding: Option<Encoding>,
    pub digests: bool,
    pub threads: usize,
    /// The size of the buffers in which output travels.
    pub block_bytes: usize,
    /// The rows that a thread takes at once, chosen to about fill a buffer.
    pub block_rows: u64,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    /// Pieces that the worker has not kept are loaded first.
    Memory {
        pieces: Vec<Piece>,
        rows: u64,
    },
    Reads(Reads),
    Spill(Spilled),
    /// Each row is its own number, as a little-endian 64-bit integer.
    RowNumbers,
}

#[derive(Serialize)]
pub struct Written {
    pub stored_bytes: u64,
    pub digest: u64,
}

impl Gather {
    pub fn run(&self, worker: &Worker) -> Result<Vec<Written>> {
        let mut pipeline = Pipeline::new(worker, self);
        match &self.source {
            Source::Memory { pieces, rows } => {
                self.gather_kept(worker, pieces, *rows, &mut pipeline)
            }
            Source::Reads(reads) => reads.gather(worker, self, &mut pipeline),
            Source::Spill(spilled) => spilled.gather(worker, self, &mut pipeline),
            Source::RowNumbers => self.number_rows(worker, &mut pipeline),
        }?;
        pipeline.finish()
    }

    pub fn part_cuts(&self) -> Cuts {
        Cuts::from_lengths(self.first_position, self.parts.iter().map(|part| part.rows))
    }

    pub fn blocks(&self) -> impl Iterator<Item = Range<u64>> + Send + use<> {
        steps(self.part_cuts().span(), self.block_rows)
    }

    fn gather_kept(
        &self,
        worker: &Worker,
        pieces: &[Piece],
        rows: u64,
        pipeline: &mut Pipeline,
    ) -> Result<()> {
        let missing = pieces.iter().filter(|piece| worker.cache.get(piece).is_none());
        let (format, keep_within) = (self.format, Some(u64::MAX));
        Count { pieces: missing.cloned().collect(), format, keep_within, longest_allowed: 1 << 31 }
            .run(worker)?;
        let kept: Vec<_> = pieces.iter().filter_map(|piece| worker.cache.get(piece)).collect();
        let table = Table::new(&kept, self.format.width());
        if table.len() != rows {
            return Err(Error::changed(&self.column));
        }
        pipeline.measure_parts(|positions| self.measure(worker, &table, positions))?;
        let state = || Ok((self.order.router(worker)?, Vec::new()));
        pipeline.run(
            self.blocks(),
            self.block_bytes,
            state,
            |(router, found), positions, emitter| {
                in_batches(&mut **router, positions, |first_position, rows| {
                    table.find(rows, found);
                    emitter.emit(first_position, found)
                })
            },
        )
    }

    /// The bytes of the rows at `positions`.
    fn measure(&self, worker: &Worker, table: &Table, positions: Range<u64>) -> Result<u64> {
        let share =
            (positions.end - positions.start).div_ceil(self.threads as u64).max(BATCH as u64);
        let sums = threads::map(steps(positions, share).collect(), |positions| {
            let (mut bytes, mut found) = (0, Vec::new());
            in_batches(&mut *self.order.router(worker)?, positions, |_, rows| {
                table.find(rows, &mut found);
                bytes += found.iter().map(|row| row.len() as u64).sum::<u64>();
                worker.advance(0)
            })?;
            Ok(bytes)
        })?;
        Ok(sums.iter().sum())
    }

    fn number_rows(&self, worker: &Worker, pipeline: &mut Pipeline) -> Result<()> {
        let state = || self.order.router(worker);
        pipeline.run(self.blocks(), self.block_bytes, state, |router, positions, emitter| {
            in_batches(&mut **router, positions, |first_position, rows| {
                let numbers: Vec<_> = rows.iter().map(|row| row.to_le_bytes()).collect();
                emitter.emit(first_position, &numbers.iter().map(|n| &n[..]).collect::<Vec<_>>())
            })
        })
    }
}

/// Passes `visit` each batch of `positions`: where it starts, and the rows that stand there.
fn in_batches(
    router: &mut dyn Router,
    positions: Range<u64>,
    mut visit: impl FnMut(u64, &mut [u64]) -> Result<()>,
) -> Result<()> {
    let mut rows = [0; BATCH];
    steps(positions, BATCH as u64).try_for_each(|batch| {
        let rows = &mut rows[..(batch.end - batch.start) as usize];
        router.sources(batch.start, rows)?;
        visit(batch.start, rows)
    })
}
