//! An order says which row stands at each position. A row may stand at none, one or many.

mod listed;
mod records;

use std::ops::Range;

use serde::Deserialize;

use crate::cuts::steps;
use crate::error::Result;
use crate::permutation::Permutation;
use crate::store::Location;
use crate::worker::Worker;

pub use records::Records;

/// Rows handled at once: enough to vectorise and prefetch, few enough to stay in the cache.
pub const BATCH: usize = 1024;

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Order {
    Identity,
    /// The seed's permutation, from the first of `positions` up to the second.
    Shuffle {
        rows: u64,
        seed: u64,
        positions: [u64; 2],
    },
    Unshuffle {
        rows: u64,
        seed: u64,
    },
    /// The rows in `list`. Only [`Router::route`] needs the same list `sorted`.
    Take {
        list: Location,
        sorted: Location,
    },
    /// Every row but those in `sorted`, which has no repeats.
    Drop {
        sorted: Location,
    },
    /// Every row in its place, but for those in `sorted`: the row `blank` stands in for them.
    Blank {
        sorted: Location,
        blank: u64,
    },
}

impl Order {
    pub(crate) fn router<'a>(&'a self, worker: &'a Worker) -> Result<Box<dyn Router + 'a>> {
        Ok(match self {
            Self::Identity => Box::new(Identity),
            &Self::Shuffle { rows, seed, positions: [start, end] } => {
                Box::new(Permuted::new(Permutation::new(rows, seed, 0), start..end))
            }
            &Self::Unshuffle { rows, seed } => {
                Box::new(Permuted::new(Permutation::new(rows, seed, 0).inverse(), 0..rows))
            }
            Self::Take { list, sorted } => Box::new(listed::Take::new(worker, list, sorted)?),
            Self::Drop { sorted } => Box::new(listed::AllBut::new(worker, sorted)?),
            Self::Blank { sorted, blank } => {
                Box::new(listed::Blanked::new(worker, sorted, *blank)?)
            }
        })
    }
}

#[derive(Clone, Copy)]
pub struct Move {
    pub row: u64,
    pub position: u64,
}

pub type Visit<'a> = &'a mut dyn FnMut(&[Move]) -> Result<()>;

/// One thread's reader of an order, in both directions.
pub trait Router {
    /// Fills `rows` with the rows that stand at the positions from `first_position` on.
    fn sources(&mut self, first_position: u64, rows: &mut [u64]) -> Result<()>;

    /// Passes `visit` every move of `rows`, in batches.
    fn route(&mut self, rows: Range<u64>, visit: Visit) -> Result<()>;
}

struct Identity;

impl Router for Identity {
    fn sources(&mut self, first_position: u64, rows: &mut [u64]) -> Result<()> {
        rows.iter_mut().zip(first_position..).for_each(|(row, position)| *row = position);
        Ok(())
    }

    fn route(&mut self, rows: Range<u64>, visit: Visit) -> Result<()> {
        steps(rows, BATCH as u64).try_for_each(|rows| {
            visit(&rows.map(|row| Move { row, position: row }).collect::<Vec<_>>())
        })
    }
}

struct Permuted {
    forward: Permutation,
    backward: Permutation,
    positions: Range<u64>,
}

impl Permuted {
    fn new(forward: Permutation, positions: Range<u64>) -> Self {
        Self { backward: forward.inverse(), forward, positions }
    }
}

impl Router for Permuted {
    fn sources(&mut self, first_position: u64, rows: &mut [u64]) -> Result<()> {
        self.forward.fill(first_position, rows);
        Ok(())
    }

    fn route(&mut self, rows: Range<u64>, visit: Visit) -> Result<()> {
        let (mut positions, mut moves) = ([0; BATCH], Vec::with_capacity(BATCH));
        for rows in steps(rows, BATCH as u64) {
            let positions = &mut positions[..(rows.end - rows.start) as usize];
            self.backward.fill(rows.start, positions);
            moves.clear();
            let all = rows.zip(positions).map(|(row, &mut position)| Move { row, position });
            moves.extend(all.filter(|step| self.positions.contains(&step.position)));
            visit(&moves)?;
        }
        Ok(())
    }
}
