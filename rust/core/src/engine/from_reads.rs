//! Gathers rows of one width straight from their files, with a whole block of reads in flight.

use serde::Deserialize;

use super::gather::Gather;
use super::pipeline::Pipeline;
use crate::buffer::Buffer;
use crate::cuts::Cuts;
use crate::error::Result;
use crate::scan::Piece;
use crate::store::Access;
use crate::worker::Worker;

#[derive(Deserialize)]
pub struct Reads {
    /// Uncompressed.
    pieces: Vec<Piece>,
    width: u64,
}

struct Fetch {
    piece: usize,
    offset: u64,
    /// The row's place in its block.
    slot: usize,
}

impl Reads {
    pub fn gather(&self, worker: &Worker, task: &Gather, pipeline: &mut Pipeline) -> Result<()> {
        let width = self.width as usize;
        let cuts =
            Cuts::from_lengths(0, self.pieces.iter().map(|p| (p.stop - p.start) / self.width));
        let state = || {
            Ok((
                task.order.router(worker)?,
                Buffer::with_capacity(task.block_rows as usize * width)?,
            ))
        };
        pipeline.run(
            task.blocks(),
            task.block_bytes,
            state,
            |(router, fetched), positions, emitter| {
                let mut rows = vec![0; (positions.end - positions.start) as usize];
                router.sources(positions.start, &mut rows)?;
                let locate = |(slot, &row)| {
                    let (piece, index) = cuts.locate(row);
                    Fetch { piece, offset: self.pieces[piece].start + index * self.width, slot }
                };
                let mut fetches: Vec<_> = rows.iter().enumerate().map(locate).collect();
                fetches.sort_unstable_by_key(|fetch| (fetch.piece, fetch.offset));
                self.fetch(worker, &fetches, fetched)?;

                let mut found = vec![&[][..]; fetches.len()];
                for (fetch, row) in fetches.iter().zip(fetched.chunks(width)) {
                    found[fetch.slot] = row;
                }
                emitter.emit(positions.start, &found)
            },
        )
    }

    /// Holds one file open at a time, since there may be more of them than descriptors.
    fn fetch(&self, worker: &Worker, fetches: &[Fetch], fetched: &mut Buffer) -> Result<()> {
        let by_file = || {
            fetches.chunk_by(|a, b| a.piece == b.piece).map(|fetches| {
                let ranges = fetches.iter().map(|fetch| fetch.offset..fetch.offset + self.width);
                (worker.open(&self.pieces[fetches[0].piece].path, Access::Random), ranges)
            })
        };
        for (file, ranges) in by_file() {
            let file = file?;
            ranges.for_each(|range| file.read_ahead(range));
        }
        fetched.clear();
        for (file, ranges) in by_file() {
            let file = file?;
            for range in ranges {
                file.read(range, fetched)?;
            }
            worker.advance(0)?;
        }
        Ok(())
    }
}
