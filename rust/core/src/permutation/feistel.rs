//! Large orders: a Feistel network on a grid of `height × width` cells, just over `rows`.
//!
//! A value is a cell, `high * width + low`. Rounds take turns to shift one half by a keyed hash
//! of the other. A result beyond `rows` goes through again until it is a row (cycle walking).
//! Both halves fit 32 bits, and each round sweeps an array of them, so the rounds vectorise.

use multiversion::multiversion;

use super::Direction;
use super::draws::Draws;

/// Values that go through the rounds together: enough to hide the latency of a multiply.
const LANES: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Feistel {
    rows: u64,
    height: u32,
    width: u32,
    width_reciprocal: f64,
    keys: Box<[u64]>,
}

/// The grid's `(height, width)`. It has fewer than `height` spare cells, so walks are rare.
pub(super) fn grid(rows: u64) -> (u32, u32) {
    // Rotating an odd number of cells is an even permutation: with two odd sides, every
    // order would be even.
    let height = ((rows - 1).isqrt() + 1).next_multiple_of(2);
    (height as u32, rows.div_ceil(height) as u32)
}

impl Feistel {
    pub(super) fn new(rows: u64, rounds: usize, mut draws: Draws) -> Self {
        let (height, width) = grid(rows);
        Self {
            rows,
            height,
            width,
            width_reciprocal: 1.0 / f64::from(width),
            keys: (0..rounds).map(|_| draws.word()).collect(),
        }
    }

    pub(super) fn apply(&self, direction: Direction, values: &mut [u64]) {
        apply_vectorised(self, direction, values);
    }

    #[inline(always)]
    fn any_outside(&self, values: &[u64]) -> bool {
        // `any` would stop early, which keeps it from vectorising.
        values.iter().fold(false, |found, &value| found | (value >= self.rows))
    }

    #[cold]
    fn walk_into_range(&self, direction: Direction, values: &mut [u64]) {
        for value in values {
            while *value >= self.rows {
                self.permute_cells(direction, std::slice::from_mut(value), &mut [0], &mut [0]);
            }
        }
    }

    /// One pass through the network. `highs` and `lows` are scratch, as long as `cells`.
    #[inline(always)]
    fn permute_cells(
        &self,
        direction: Direction,
        cells: &mut [u64],
        highs: &mut [u32],
        lows: &mut [u32],
    ) {
        for ((&cell, high), low) in cells.iter().zip(&mut *highs).zip(&mut *lows) {
            (*high, *low) = self.split(cell);
        }
        let rounds = self.keys.iter().copied().enumerate();
        match direction {
            Direction::Forward => {
                for (round, key) in rounds {
                    self.run_round(Direction::Forward, round, key, highs, lows);
                }
            }
            Direction::Backward => {
                for (round, key) in rounds.rev() {
                    self.run_round(Direction::Backward, round, key, highs, lows);
                }
            }
        }
        for ((cell, &high), &low) in cells.iter_mut().zip(&*highs).zip(&*lows) {
            *cell = u64::from(high) * u64::from(self.width) + u64::from(low);
        }
    }

    #[inline(always)]
    fn run_round(
        &self,
        direction: Direction,
        round: usize,
        key: u64,
        highs: &mut [u32],
        lows: &mut [u32],
    ) {
        if round.is_multiple_of(2) {
            shift_half(direction, key, self.height, highs, lows);
        } else {
            shift_half(direction, key, self.width, lows, highs);
        }
    }

    /// `(cell / width, cell % width)`, in operations that vectorise.
    #[inline(always)]
    fn split(&self, cell: u64) -> (u32, u32) {
        // Adding 2^52 rounds to an integer, and leaves that integer in the low bits.
        const ROUNDER: f64 = (1_u64 << 52) as f64;
        // The product is within 2^-19 of the true ratio, so this is the quotient or one more.
        let nearest = (cell as f64 * self.width_reciprocal + ROUNDER).to_bits() as u32;
        let rest = cell.wrapping_sub(u64::from(nearest) * u64::from(self.width));
        let over = (rest as i64) < 0;
        let wrap = if over { self.width } else { 0 };
        (nearest - u32::from(over), (rest as u32).wrapping_add(wrap))
    }
}

#[multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+bmi2",
    "x86_64+avx2+bmi2",
    "x86_64+sse4.2"
))]
fn apply_vectorised(feistel: &Feistel, direction: Direction, values: &mut [u64]) {
    let (mut highs, mut lows) = ([0; LANES], [0; LANES]);
    for batch in values.chunks_mut(LANES) {
        // A walk that starts outside the order might never end.
        assert!(!feistel.any_outside(batch), "a value is outside the order");
        let lanes = batch.len();
        feistel.permute_cells(direction, batch, &mut highs[..lanes], &mut lows[..lanes]);
        if feistel.any_outside(batch) {
            feistel.walk_into_range(direction, batch);
        }
    }
}

/// One round: adds a hash of `others` to `halves` modulo `side`, or takes it away again.
#[inline(always)]
fn shift_half(direction: Direction, key: u64, side: u32, halves: &mut [u32], others: &[u32]) {
    for (half, &other) in halves.iter_mut().zip(others) {
        let shift = hash_below(other, key, side);
        // A sum could overflow 32 bits, so adding is done by subtracting the complement.
        let subtrahend = match direction {
            Direction::Forward => side - shift,
            Direction::Backward => shift,
        };
        let wrap = if *half < subtrahend { side } else { 0 };
        *half = half.wrapping_sub(subtrahend).wrapping_add(wrap);
    }
}

#[inline(always)]
fn hash_below(half: u32, key: u64, side: u32) -> u32 {
    let mut hash = (half ^ key as u32).wrapping_mul(0x85EB_CA6B);
    hash ^= hash >> 16;
    hash = hash.wrapping_add((key >> 32) as u32).wrapping_mul(0xC2B2_AE35);
    ((u64::from(hash) * u64::from(side)) >> 32) as u32
}

#[cfg(test)]
mod tests {
    use super::super::MAX_ROWS;
    use super::*;

    #[test]
    fn splitting_is_exact_around_multiples_of_the_width() {
        for rows in (13..63).map(|bits| (1 << bits) + 1).chain([MAX_ROWS]) {
            let mut draws = Draws::new(rows, 0, 0);
            let feistel = Feistel::new(rows, 0, Draws::new(rows, 0, 0));
            let (height, width) = (feistel.height, feistel.width);
            let random_highs = (0..1000).map(|_| draws.below(height.into()) as u32);
            for high in random_highs.chain([0, height - 1]) {
                for low in [0, 1, width / 2, width / 2 + 1, width - 1] {
                    let cell = u64::from(high) * u64::from(width) + u64::from(low);
                    assert_eq!(feistel.split(cell), (high, low), "{rows} rows");
                }
            }
        }
    }
}
