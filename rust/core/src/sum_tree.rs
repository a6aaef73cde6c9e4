//! Draws rows in proportion to weights that keep changing.
//!
//! A node is one cache line: eight weights in the lowest level, and above it the sums of eight
//! nodes. A sum is always recomputed from its node and never adjusted by a difference, so the
//! tree depends on today's weights alone and cannot drift. A batch moves through the tree level
//! by level, which lets its cache misses overlap.

use std::io::ErrorKind;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::buffer::{Buffer, prefetch};
use crate::error::Error;
use crate::permutation::Draws;

const FAN_OUT: usize = 8;
/// Draws that descend together.
const BATCH: usize = 256;
/// How many rows ahead of an update its nodes are fetched.
const LOOKAHEAD: usize = 32;
/// No order has this many rows, so none shares its random words with a tree.
const STREAM: u64 = u64::MAX;

type Node = [f64; FAN_OUT];

/// Why the tree was left as it was. Indexes count in the arguments.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    Row { index: usize },
    Weight { index: usize },
    TooFewRows,
}

/// The weight that a loss leads to.
#[derive(Clone, Copy)]
pub enum Rule {
    Exponential { scaling: f64 },
    Priority { alpha: f64, epsilon: f64 },
}

impl Rule {
    /// NaN for a loss that the rule does not take.
    pub fn weight(self, loss: f64) -> f64 {
        match self {
            _ if !loss.is_finite() => f64::NAN,
            Self::Exponential { scaling } => (loss / scaling).exp(),
            Self::Priority { .. } if loss < 0.0 => f64::NAN,
            Self::Priority { alpha, epsilon } => (loss + epsilon).powf(alpha),
        }
    }
}

pub struct SumTree {
    rows: usize,
    drawable: usize,
    /// The nodes of each level, from the weights up to the root.
    levels: Vec<Range<usize>>,
    sums: Buffer,
    /// The least positive weight below each sum. The lowest level needs no copy here.
    minima: Buffer,
}

impl SumTree {
    /// A tree whose weights are all zero.
    pub fn new(rows: usize) -> Result<Self, Error> {
        if rows > isize::MAX as usize / size_of::<Node>() {
            return Err(Error::System(ErrorKind::OutOfMemory.into()));
        }
        let mut level = 0..rows.div_ceil(FAN_OUT).max(1);
        let mut levels = vec![level.clone()];
        while level.len() > 1 {
            level = level.end..level.end + level.len().div_ceil(FAN_OUT);
            levels.push(level.clone());
        }
        let (sums, minima) = (zeroed(level.end)?, zeroed(level.end - levels[0].end)?);
        Ok(Self { rows, drawable: 0, levels, sums, minima })
    }

    pub fn weights(&self) -> &[f64] {
        &cast_slice(&self.sums)[..self.rows]
    }

    /// The number of rows whose weight is above zero.
    pub fn drawable(&self) -> usize {
        self.drawable
    }

    /// The largest weight that every row could have without the total overflowing.
    pub fn limit(&self) -> f64 {
        f64::MAX / 2.0 / self.rows.max(1) as f64
    }

    pub fn total(&self) -> f64 {
        sum(&self.nodes()[self.nodes().len() - 1])
    }

    /// The least weight above zero, or infinity.
    pub fn least(&self) -> f64 {
        least(cast_slice(&self.minima).last().unwrap_or(&self.nodes()[0]))
    }

    /// Replaces all weights with `pattern`, repeated as often as it takes.
    pub fn reset(&mut self, pattern: &[f64]) -> Result<(), Refusal> {
        self.check(pattern)?;
        let weights = &mut cast_slice_mut::<_, f64>(&mut self.sums)[..self.rows];
        weights.iter_mut().zip(pattern.iter().cycle()).for_each(|(weight, &new)| *weight = new);
        self.drawable = weights.iter().filter(|&&weight| weight > 0.0).count();
        for level in 1..self.levels.len() {
            self.refresh(level, 0..self.levels[level - 1].len());
        }
        Ok(())
    }

    /// Moves the weight of each row, in turn, the part `rate` of the way to its target.
    pub fn blend(&mut self, rows: &[u64], targets: &[f64], rate: f64) -> Result<(), Refusal> {
        if let Some(index) = rows.iter().position(|&row| row >= self.rows as u64) {
            return Err(Refusal::Row { index });
        }
        self.check(targets)?;
        let limit = self.limit();
        for (index, (&row, &target)) in rows.iter().zip(targets).enumerate() {
            if let Some(&coming) = rows.get(index + LOOKAHEAD) {
                prefetch(&self.weights()[coming as usize]);
            }
            // Rounding may pass the limit, and a saved weight must be accepted again.
            let weight = (1.0 - rate) * self.weights()[row as usize] + rate * target;
            self.put(row, weight.min(limit));
        }
        self.refresh_above(rows);
        Ok(())
    }

    /// Fills `rows` with independent draws. Each `key` gives other draws.
    pub fn draw(&self, key: u64, rows: &mut [u64]) -> Result<(), Refusal> {
        if self.drawable < rows.len().min(1) {
            return Err(Refusal::TooFewRows);
        }
        let mut draws = Draws::new(STREAM, key, 0);
        rows.chunks_mut(BATCH).for_each(|batch| self.descend(&mut draws, batch));
        Ok(())
    }

    /// Fills `rows` with draws that are each made among the rows not yet drawn.
    pub fn draw_distinct(&mut self, key: u64, rows: &mut [u64]) -> Result<(), Refusal> {
        if self.drawable < rows.len() {
            return Err(Refusal::TooFewRows);
        }
        let mut draws = Draws::new(STREAM, key, 0);
        let mut removed = Vec::with_capacity(rows.len());
        // Passing over a batch's repeats is the same as drawing among the rows that are left.
        while removed.len() < rows.len() {
            let batch = removed.len()..rows.len().min(removed.len() + BATCH);
            self.descend(&mut draws, &mut rows[batch.clone()]);
            for index in batch.clone() {
                let weight = self.put(rows[index], 0.0);
                if weight > 0.0 {
                    rows[removed.len()] = rows[index];
                    removed.push(weight);
                }
            }
            self.refresh_above(&rows[batch.start..removed.len()]);
        }
        for (&row, weight) in rows.iter().zip(removed) {
            self.put(row, weight);
        }
        self.refresh_above(rows);
        Ok(())
    }

    fn nodes(&self) -> &[Node] {
        cast_slice(&self.sums)
    }

    fn check(&self, weights: &[f64]) -> Result<(), Refusal> {
        let allowed = 0.0..=self.limit();
        let refused = weights.iter().position(|weight| !allowed.contains(weight));
        refused.map_or(Ok(()), |index| Err(Refusal::Weight { index }))
    }

    /// Sets a weight but not the sums above it, and returns the old one.
    fn put(&mut self, row: u64, weight: f64) -> f64 {
        let old = std::mem::replace(&mut cast_slice_mut(&mut self.sums)[row as usize], weight);
        self.drawable = self.drawable + usize::from(weight > 0.0) - usize::from(old > 0.0);
        old
    }

    fn refresh_above(&mut self, rows: &[u64]) {
        for level in 1..self.levels.len() {
            let below = self.levels[level - 1].len();
            if below <= rows.len() {
                self.refresh(level, 0..below);
            } else {
                let shift = FAN_OUT.ilog2() as usize * level;
                self.refresh(level, rows.iter().map(|&row| row as usize >> shift));
            }
        }
    }

    /// Recomputes what `level` holds about the given nodes of the level below.
    fn refresh(&mut self, level: usize, children: impl Iterator<Item = usize>) {
        let (below, above) = (self.levels[level - 1].start, self.levels[level].start);
        let leaves = self.levels[0].end;
        let sums: &mut [Node] = cast_slice_mut(&mut self.sums);
        let minima: &mut [Node] = cast_slice_mut(&mut self.minima);
        for child in children {
            let (node, parent, slot) = (below + child, above + child / FAN_OUT, child % FAN_OUT);
            sums[parent][slot] = sum(&sums[node]);
            let bounds = if level == 1 { &sums[node] } else { &minima[node - leaves] };
            minima[parent - leaves][slot] = least(bounds);
        }
    }

    /// Draws up to `BATCH` rows. The total must be above zero.
    fn descend(&self, draws: &mut Draws, rows: &mut [u64]) {
        let total = self.total();
        let points = &mut [0.0; BATCH][..rows.len()];
        points.fill_with(|| draws.fraction() * total);
        rows.fill(0);
        for level in self.levels.iter().rev() {
            let nodes = &self.nodes()[level.clone()];
            rows.iter().for_each(|&node| prefetch(&nodes[node as usize]));
            for (node, point) in rows.iter_mut().zip(&mut *points) {
                *node = *node * FAN_OUT as u64 + choose(&nodes[*node as usize], point) as u64;
            }
        }
    }
}

/// The slot that holds `point` when the node's sums are laid end to end; `point` becomes an
/// offset in that slot. An empty slot holds no point, and rounding cannot pass the last full one.
#[inline(always)]
fn choose(node: &Node, point: &mut f64) -> usize {
    let mut starts = [0.0; FAN_OUT + 1];
    for slot in 0..FAN_OUT {
        starts[slot + 1] = starts[slot] + node[slot];
    }
    let last_point = f64::from_bits(starts[FAN_OUT].to_bits() - 1);
    let inside = lesser(*point, last_point);
    let slot = starts[1..FAN_OUT].iter().filter(|&&start| start <= inside).count();
    *point = inside - starts[slot];
    slot
}

#[inline(always)]
fn sum(node: &Node) -> f64 {
    fold_pairs(*node, |left, right| left + right)
}

#[inline(always)]
fn least(node: &Node) -> f64 {
    fold_pairs(node.map(|weight| if weight > 0.0 { weight } else { f64::INFINITY }), lesser)
}

/// One instruction, where `f64::min` spends more on NaN.
#[inline(always)]
fn lesser(left: f64, right: f64) -> f64 {
    if left < right { left } else { right }
}

#[inline(always)]
fn fold_pairs([a, b, c, d, e, f, g, h]: Node, join: impl Fn(f64, f64) -> f64) -> f64 {
    join(join(join(a, c), join(e, g)), join(join(b, d), join(f, h)))
}

fn zeroed(nodes: usize) -> Result<Buffer, Error> {
    let mut buffer = Buffer::with_capacity(nodes * size_of::<Node>())?;
    buffer.set_len(buffer.capacity());
    Ok(buffer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_point_lands_in_an_empty_slot() {
        let node = [0.0, 0.1, 0.0, 0.0, 0.2, 0.0, 0.0, 0.0];
        for (mut point, slot) in [(0.0, 1), (0.1, 4), (0.1 + 0.2, 4), (1.0, 4)] {
            assert_eq!(choose(&node, &mut point), slot);
        }
        assert_eq!(choose(&[0.0, 0.0, 5e-324, 0.0, 0.0, 0.0, 0.0, 0.0], &mut 1.0), 2);
    }

    #[test]
    fn a_hundred_million_updates_leave_the_tree_that_a_fresh_start_gives() {
        const ROWS: u64 = 3000;
        let mut draws = Draws::new(0, 0, 0);
        // Weights that span 600 binary orders would wreck any sum that is kept by differences.
        let targets: Vec<_> = (0..4099).map(|_| (600.0 * draws.fraction()).exp2()).collect();
        let rows: Vec<_> = (0..10_007).map(|_| draws.below(ROWS)).collect();
        let mut tree = SumTree::new(ROWS as usize).unwrap();
        for step in 0..400_000 {
            let (rows, targets) = (&rows[step * 251 % 9757..], &targets[step * 7 % 3849..]);
            tree.blend(&rows[..250], &targets[..250], 0.9).unwrap();
        }
        for row in 0..ROWS {
            tree.blend(&[row], &[0.25], 1.0).unwrap();
        }
        let mut fresh = SumTree::new(ROWS as usize).unwrap();
        fresh.reset(&[0.25]).unwrap();
        assert_eq!((tree.total(), tree.least(), tree.drawable()), (750.0, 0.25, 3000));
        assert!(tree.nodes() == fresh.nodes());
    }

    #[test]
    fn a_refusal_changes_nothing() {
        let mut tree = SumTree::new(20).unwrap();
        tree.reset(&[1.0]).unwrap();
        assert_eq!(tree.blend(&[0, 20], &[2.0, 2.0], 1.0), Err(Refusal::Row { index: 1 }));
        assert_eq!(tree.blend(&[0, 1], &[2.0, f64::MAX], 1.0), Err(Refusal::Weight { index: 1 }));
        assert_eq!(tree.draw_distinct(0, &mut [0; 21]), Err(Refusal::TooFewRows));
        assert_eq!(tree.weights(), [1.0; 20]);
    }
}
