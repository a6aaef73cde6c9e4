//! Counts the rows of pieces, and keeps them in memory while they fit.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::format::Format;
use crate::scan::Piece;
use crate::store::Access;
use crate::table::Keeper;
use crate::worker::Worker;

/// Offsets within a segment or bucket are 32 bits wide.
const LONGEST_POSSIBLE_ROW: u64 = 1 << 31;

#[derive(Deserialize)]
pub struct Count {
    pub pieces: Vec<Piece>,
    pub format: Format,
    /// Keep the rows, while all that the worker keeps is within this many bytes.
    pub keep_within: Option<u64>,
    /// A piece is given up once the length of a longer row is known.
    pub longest_allowed: u64,
}

#[derive(Default, Serialize)]
pub struct Counted {
    rows: u64,
    bytes: u64,
    longest: u64,
    kept: bool,
}

impl Count {
    pub fn run(&self, worker: &Worker) -> Result<Vec<Counted>> {
        let mut keep_within = self.keep_within;
        let count = |piece| {
            let counted = self.count(worker, piece, keep_within)?;
            keep_within = keep_within.filter(|_| counted.kept);
            Ok(counted)
        };
        self.pieces.iter().map(count).collect()
    }

    fn count(&self, worker: &Worker, piece: &Piece, keep_within: Option<u64>) -> Result<Counted> {
        let keep = |allowance| Keeper::new(worker, piece, self.format, allowance);
        let mut keeper = keep_within.map(keep).transpose()?;
        let (mut counted, kept) = match keeper.as_ref().and_then(Keeper::mappable_width) {
            Some(width) => {
                let bytes = piece.stop - piece.start;
                let kept = keeper.map(|keeper| keeper.map_all(worker, width)).transpose()?;
                (
                    Counted { rows: bytes / width, bytes, longest: width, kept: false },
                    kept.flatten(),
                )
            }
            None => {
                (self.scan(worker, piece, &mut keeper)?, keeper.map(Keeper::finish).transpose()?)
            }
        };
        if let Some(kept) = kept {
            worker.cache.insert(piece, kept);
            counted.kept = true;
        }
        Ok(counted)
    }

    /// Drops `keeper` if the rows do not fit.
    fn scan(&self, worker: &Worker, piece: &Piece, keeper: &mut Option<Keeper>) -> Result<Counted> {
        let mut counted = Counted::default();
        let mut open_row = 0;
        piece.scan(worker, self.format, Access::Sequential, |block, ends| {
            if let (Some(&first), Some(&last)) = (ends.first(), ends.last()) {
                let inner = ends.iter().zip(&ends[1..]).fold(0, |most, (a, b)| most.max(b - a));
                counted.longest =
                    counted.longest.max(open_row + u64::from(first)).max(inner.into());
                open_row = block.len() as u64 - u64::from(last);
            } else {
                open_row += block.len() as u64;
            }
            if open_row > LONGEST_POSSIBLE_ROW {
                counted.longest = open_row;
            }
            counted.rows += ends.len() as u64;
            counted.bytes += block.len() as u64;
            let too_long = counted.longest.max(open_row) > self.longest_allowed;
            if let Some(keeping) = keeper
                && (too_long || !keeping.push(block, ends)?)
            {
                *keeper = None;
            }
            Ok(counted.longest <= self.longest_allowed)
        })?;
        Ok(counted)
    }
}
