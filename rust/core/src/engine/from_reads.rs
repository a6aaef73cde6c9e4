//! Gathers rows of one width straight from their files, with a whole block of reads in flight.

use std::ops::Range;

use serde::Deserialize;

use super::gather::Gather;
use super::pipeline::Pipeline;
use crate::buffer::Buffer;
use crate::cuts::Cuts;
use crate::error::Result;
use crate::scan::Piece;
use crate::store::Access;
use crate::store::ring::{Read, Ring};
use crate::worker::Worker;

#[derive(Deserialize)]
pub struct Reads {
    /// Uncompressed.
    pieces: Vec<Piece>,
    width: u64,
    /// If given, rows bypass the page cache, and a thread may have this many files open.
    direct_files: Option<usize>,
}

struct Fetch {
    piece: usize,
    range: Range<u64>,
    /// The row's place in its block.
    slot: usize,
}

/// One thread's means of reading, and the rows that it last read.
struct Fetched {
    ring: Option<Ring>,
    buffer: Buffer,
    /// Where each row of the block lies in `buffer`.
    places: Vec<Range<usize>>,
}

impl Reads {
    pub fn gather(&self, worker: &Worker, task: &Gather, pipeline: &mut Pipeline) -> Result<()> {
        let rows_of = |piece: &Piece| (piece.stop - piece.start) / self.width;
        let cuts = Cuts::from_lengths(0, self.pieces.iter().map(rows_of));
        let locate = |(slot, row)| {
            let (piece, index) = cuts.locate(row);
            let start = self.pieces[piece].start + index * self.width;
            Fetch { piece, range: start..start + self.width, slot }
        };
        let new_state = || {
            let width = self.width as usize;
            let capacity =
                task.block_rows as usize * self.direct_files.map_or(width, |_| Read::space(width));
            let ring = self.direct_files.and_then(|_| Ring::new(capacity));
            let buffer = Buffer::with_capacity(capacity)?;
            Ok((task.order.router(worker)?, Fetched { ring, buffer, places: Vec::new() }))
        };
        pipeline.run(task.blocks(), task.block_bytes, new_state, |state, positions, emitter| {
            let (router, fetched) = state;
            let mut rows = vec![0; positions.clone().count()];
            router.sources(positions.start, &mut rows)?;
            let mut fetches: Vec<_> = rows.into_iter().enumerate().map(locate).collect();
            fetches.sort_unstable_by_key(|fetch| (fetch.piece, fetch.range.start));
            fetched.places.resize(fetches.len(), 0..0);
            if !self.fetch_direct(worker, &fetches, fetched)? {
                self.fetch_cached(worker, &fetches, fetched)?;
            }
            let found = fetched.places.iter().map(|place| &fetched.buffer[place.clone()]);
            emitter.emit(positions.start, &found.collect::<Vec<_>>())
        })
    }

    /// Holds one file open at a time, since there may be more of them than descriptors.
    fn fetch_cached(&self, worker: &Worker, fetches: &[Fetch], into: &mut Fetched) -> Result<()> {
        let open =
            |fetches: &[Fetch]| worker.open(&self.pieces[fetches[0].piece].path, Access::Random);
        for fetches in by_piece(fetches) {
            let file = open(fetches)?;
            fetches.iter().for_each(|fetch| file.read_ahead(fetch.range.clone()));
        }
        into.buffer.clear();
        for fetches in by_piece(fetches) {
            let file = open(fetches)?;
            for fetch in fetches {
                let start = into.buffer.len();
                file.read(fetch.range.clone(), &mut into.buffer)?;
                into.places[fetch.slot] = start..into.buffer.len();
            }
            worker.advance(0)?;
        }
        Ok(())
    }

    /// False if that is not asked for, or turns out not to work here.
    fn fetch_direct(&self, worker: &Worker, fetches: &[Fetch], into: &mut Fetched) -> Result<bool> {
        let (Some(files), Some(mut ring)) = (self.direct_files, into.ring.take()) else {
            return Ok(false);
        };
        let space = Read::space(self.width as usize);
        into.buffer.set_len(fetches.len() * space);
        for group in by_piece(fetches).collect::<Vec<_>>().chunks(files) {
            let open = |of: &&[Fetch]| worker.open(&self.pieces[of[0].piece].path, Access::Once);
            let sources = group.iter().map(open).collect::<Result<Vec<_>>>()?;
            let mut reads = Vec::new();
            for (source, fetches) in sources.iter().zip(group) {
                let Some(file) = source.direct_file() else { return Ok(false) };
                for fetch in *fetches {
                    let read = Read { file, range: fetch.range.clone(), to: fetch.slot * space };
                    into.places[fetch.slot] = read.landing();
                    reads.push(read);
                }
            }
            let Some(again) = ring.read(&reads, &mut into.buffer) else { return Ok(false) };
            ring = again;
        }
        into.ring = Some(ring);
        Ok(true)
    }
}

fn by_piece(fetches: &[Fetch]) -> impl Iterator<Item = &[Fetch]> {
    fetches.chunk_by(|a, b| a.piece == b.piece)
}
