//! The order: a keyed bijection on `0..rows` that runs in both directions.
//!
//! `draws` turns (seed, epoch, rows) into random words. They shuffle a `table` when the rows
//! are few, and key a `feistel` network otherwise. `battery` tests the result statistically.
//!
//! Shuffled data depends on every constant here, so none may change. docs/order.md is the
//! specification.

#[cfg(test)]
mod battery;
mod draws;
mod feistel;
mod table;

pub(crate) use draws::Draws;
use feistel::Feistel;
use table::Table;

/// Row numbers must fit an `i64`.
pub const MAX_ROWS: u64 = i64::MAX as u64;

/// A Feistel network's bias grows as its halves shrink, so small orders are tabulated.
const MAX_TABLE_ROWS: u64 = 4096;

const ROUNDS: usize = 12;

/// A pseudo-random order `p` of `0..rows`: row `p[j]` stands at position `j`.
#[derive(Clone, Debug)]
pub struct Permutation {
    rows: u64,
    method: Method,
    direction: Direction,
}

#[derive(Clone, Debug)]
enum Method {
    Table(Table),
    Feistel(Feistel),
}

#[derive(Clone, Copy, Debug)]
enum Direction {
    Forward,
    Backward,
}

impl Permutation {
    /// # Panics
    /// If `rows` exceeds [`MAX_ROWS`].
    pub fn new(rows: u64, seed: u64, epoch: u64) -> Self {
        Self::with_rounds(rows, seed, epoch, ROUNDS)
    }

    fn with_rounds(rows: u64, seed: u64, epoch: u64, rounds: usize) -> Self {
        assert!(rows <= MAX_ROWS, "too many rows for an order");
        let draws = Draws::new(rows, seed, epoch);
        let method = if rows <= MAX_TABLE_ROWS {
            Method::Table(Table::new(rows as u16, draws))
        } else {
            Method::Feistel(Feistel::new(rows, rounds, draws))
        };
        Self { rows, method, direction: Direction::Forward }
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The order that undoes this one: it gives each row's position.
    #[must_use]
    pub fn inverse(&self) -> Self {
        let direction = match self.direction {
            Direction::Forward => Direction::Backward,
            Direction::Backward => Direction::Forward,
        };
        Self { direction, ..self.clone() }
    }

    /// Replaces each value `v` with `p[v]`. Batches of 256 or more run at full speed.
    ///
    /// # Panics
    /// If a value is not below `rows`.
    pub fn apply(&self, values: &mut [u64]) {
        match &self.method {
            Method::Table(table) => table.apply(self.direction, values),
            Method::Feistel(feistel) => feistel.apply(self.direction, values),
        }
    }

    /// Sets `out[i]` to `p[first + i]`.
    ///
    /// # Panics
    /// If the positions run past `rows`.
    pub fn fill(&self, first: u64, out: &mut [u64]) {
        // Positions are still in the first-level cache when they are read back.
        const BATCH: usize = 1024;
        for (index, batch) in out.chunks_mut(BATCH).enumerate() {
            let start = first + (index * BATCH) as u64;
            for (offset, slot) in batch.iter_mut().enumerate() {
                *slot = start + offset as u64;
            }
            self.apply(batch);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_appears_once_and_the_inverse_finds_it() {
        for rows in (0..70).chain(4090..4400).chain([65_535, 65_537, 1_000_003]) {
            let order = Permutation::new(rows, rows, 1);
            let mut values = vec![0; rows as usize];
            order.fill(0, &mut values);
            order.inverse().apply(&mut values);
            assert!(values.into_iter().eq(0..rows), "{rows} rows");
        }
    }

    #[test]
    fn the_ends_of_huge_orders_come_back() {
        for rows in [(1 << 32) + 1, (1 << 62) - 1, (1 << 62) + 1, MAX_ROWS] {
            let order = Permutation::new(rows, 5, 0);
            for first in [0, rows - 3000] {
                let mut values = vec![0; 3000];
                order.fill(first, &mut values);
                order.inverse().apply(&mut values);
                assert!(values.into_iter().eq(first..first + 3000), "{rows} rows");
            }
        }
    }

    #[test]
    fn batch_length_does_not_change_the_order() {
        let order = Permutation::new(4097, 9, 0);
        let mut whole = vec![0; 4097];
        order.fill(0, &mut whole);
        for length in [1, 7, 64, 255, 257, 1025] {
            let mut values: Vec<u64> = (0..4097).collect();
            values.chunks_mut(length).for_each(|batch| order.apply(batch));
            assert_eq!(values, whole);
        }
    }

    #[test]
    #[should_panic(expected = "outside the order")]
    fn a_value_past_the_end_is_refused() {
        Permutation::new(5000, 0, 0).apply(&mut [5000]);
    }
}
