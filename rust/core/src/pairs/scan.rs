//! One pass over the candidates, blocked like a matrix product, that keeps no distances.
//!
//! For each anchor the blocks run a race: a block arrives after an exponential wait divided by
//! its total weight, so it comes first in proportion to that weight, and then draws one of its
//! rows. Waits are keyed by anchor and block, so threads can share the blocks in any way.

use std::array::from_fn;
use std::ops::Range;

use multiversion::multiversion;
use multiversion::target::target_cfg_f;

use super::{Embeddings, Kernel};
use crate::buffer::prefetch;
use crate::error::{Error, Result};
use crate::permutation::Draws;
use crate::threads;

/// The most candidates that are measured together.
const TILE: usize = 8;
/// Candidates that race as one.
const BLOCK: usize = 16 * TILE;
/// Vector steps that pay for a thread, and that a thread takes between looks at `cancelled`.
const STEPS_PER_THREAD: Range<usize> = 1 << 20..1 << 27;

/// A value for each of the anchors that are measured together.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Lanes<const LANES: usize>([f32; LANES]);

/// The block that leads an anchor's race. Its `wait` is in units of the weight at `nearest`.
#[derive(Clone, Copy)]
struct Leader {
    nearest: f32,
    wait: f64,
    row: usize,
}

struct Race<'a, const LANES: usize> {
    table: &'a Embeddings<'a>,
    anchors: &'a [usize],
    /// The embeddings of each `LANES` anchors, transposed.
    panels: Vec<Vec<Lanes<LANES>>>,
    key: u64,
}

pub fn partners(
    table: &Embeddings,
    anchors: &[usize],
    key: u64,
    threads: usize,
    cancelled: &mut impl FnMut() -> bool,
) -> Result<Vec<Option<usize>>> {
    match anchors.len() {
        0 => Ok(Vec::new()),
        1..=16 => winners(&Race::<16>::new(table, anchors, key), threads, cancelled),
        _ => winners(&Race::<32>::new(table, anchors, key), threads, cancelled),
    }
}

fn winners<const LANES: usize>(
    race: &Race<LANES>,
    threads: usize,
    cancelled: &mut impl FnMut() -> bool,
) -> Result<Vec<Option<usize>>> {
    let (table, anchors) = (race.table, race.anchors);
    let blocks = table.candidates().div_ceil(BLOCK);
    let steps_per_block = race.panels.len() * BLOCK * table.width;
    let share = blocks.div_ceil(threads).clamp(
        STEPS_PER_THREAD.start.div_ceil(steps_per_block),
        STEPS_PER_THREAD.end.div_ceil(steps_per_block),
    );
    let shares: Vec<_> = (0..blocks).step_by(share).map(|at| at..blocks.min(at + share)).collect();
    let mut leaders = vec![None; anchors.len()];
    for shares in shares.chunks(threads) {
        let results = match shares {
            [only] => vec![race.run(only.clone())],
            _ => threads::map(shares.to_vec(), |blocks| Ok(race.run(blocks)))?,
        };
        for (anchor, rival) in results.into_iter().flat_map(|r| r.into_iter().enumerate()) {
            if rival.is_some_and(|r| beats(table.kernel, r.nearest, r.wait, leaders[anchor])) {
                leaders[anchor] = rival;
            }
        }
        if cancelled() {
            return Err(Error::Cancelled);
        }
    }
    Ok(leaders.into_iter().map(|leader| Some(leader?.row)).collect())
}

impl<'a, const LANES: usize> Race<'a, LANES> {
    fn new(table: &'a Embeddings, anchors: &'a [usize], key: u64) -> Self {
        let transpose = |anchors| {
            let column = |at| Lanes(in_lanes(anchors, |anchor| table.of(anchor)[at]));
            (0..table.width).map(column).collect()
        };
        Self { table, anchors, panels: anchors.chunks(LANES).map(transpose).collect(), key }
    }

    fn run(&self, blocks: Range<usize>) -> Vec<Option<Leader>> {
        let table = self.table;
        let mut leaders = vec![None; self.anchors.len()];
        let mut distances = [Lanes([0.0; LANES]); BLOCK];
        for block in blocks {
            let count = BLOCK.min(table.candidates() - block * BLOCK);
            let rows: [_; BLOCK] = from_fn(|at| table.candidate(block * BLOCK + at.min(count - 1)));
            let embeddings = from_fn(|at| table.of(rows[at]));
            let classes: [_; BLOCK] = from_fn(|at| table.classes[rows[at]]);
            let (rows, classes) = (&rows[..count], &classes[..count]);
            for (index, anchors) in self.anchors.chunks(LANES).enumerate() {
                measure(&self.panels[index], &embeddings, table.pool.is_none(), &mut distances);
                let own_classes = in_lanes(anchors, |anchor| table.classes[anchor]);
                let nearest = exclude(&own_classes, classes, &mut distances);
                for lane in (0..anchors.len()).filter(|&lane| nearest[lane].is_finite()) {
                    let anchor = index * LANES + lane;
                    let draws = Draws::new(self.key, anchor as u64, block as u64);
                    let distances = distances.iter().map(|lanes| lanes.0[lane]);
                    self.enter(&mut leaders[anchor], draws, rows, distances, nearest[lane]);
                }
            }
        }
        leaders
    }

    /// Enters one block into one anchor's race.
    fn enter(
        &self,
        leader: &mut Option<Leader>,
        mut draws: Draws,
        rows: &[usize],
        distances: impl Iterator<Item = f32>,
        nearest: f32,
    ) {
        let kernel = self.table.kernel;
        let exponential = -draws.fraction().ln();
        // Most blocks would lose even if all their rows were as near as the nearest.
        if !beats(kernel, nearest, exponential / rows.len() as f64, *leader) {
            return;
        }
        let (mut ends, mut total) = ([0.0; BLOCK], 0.0);
        for (end, distance) in ends[..rows.len()].iter_mut().zip(distances) {
            total += kernel.ratio(distance, nearest);
            *end = total;
        }
        let wait = exponential / total;
        if beats(kernel, nearest, wait, *leader) {
            let point = (draws.fraction() * total).min(total.next_down());
            let row = rows[ends[..rows.len()].partition_point(|&end| end <= point)];
            *leader = Some(Leader { nearest, wait, row });
        }
    }
}

fn beats(kernel: Kernel, nearest: f32, wait: f64, leader: Option<Leader>) -> bool {
    leader.is_none_or(|leader| wait < leader.wait * kernel.ratio(nearest, leader.nearest))
}

/// A value for each anchor. Spare lanes repeat the last.
fn in_lanes<T, const LANES: usize>(anchors: &[usize], value: impl Fn(usize) -> T) -> [T; LANES] {
    from_fn(|lane| value(anchors[lane.min(anchors.len() - 1)]))
}

/// Writes the squared distances from each of `embeddings` to the panel's anchors.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
#[expect(clippy::needless_range_loop, reason = "with iterators, the sums leave the registers")]
fn measure<const LANES: usize>(
    panel: &[Lanes<LANES>],
    embeddings: &[&[f32]; BLOCK],
    adjacent: bool,
    distances: &mut [Lanes<LANES>; BLOCK],
) {
    // As many rows as keep their sums in registers.
    let height = if target_cfg_f!(target_feature = "avx512f") { TILE } else { 64 / LANES };
    let ahead = if adjacent { height } else { 0 };
    for first in (0..BLOCK).step_by(height) {
        let mut tile: [&[f32]; TILE] = [&[]; TILE];
        for row in 0..height {
            tile[row] = &embeddings[first + row][..panel.len()];
        }
        let mut sums = [Lanes([0.0; LANES]); TILE];
        for at in 0..panel.len() {
            // The next tile arrives in the order of memory while this one is worked on.
            prefetch(tile[0].as_ptr().wrapping_add(ahead * (panel.len() + at)));
            let anchors = panel[at].0;
            for row in 0..height {
                let value = tile[row][at];
                for lane in 0..LANES {
                    let difference = anchors[lane] - value;
                    sums[row].0[lane] = difference.mul_add(difference, sums[row].0[lane]);
                }
            }
        }
        distances[first..first + height].copy_from_slice(&sums[..height]);
    }
}

/// Makes distances within a class infinite, NaN too, and returns each anchor's least.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn exclude<const LANES: usize>(
    anchors: &[u32; LANES],
    classes: &[u32],
    distances: &mut [Lanes<LANES>],
) -> [f32; LANES] {
    let mut nearest = [f32::INFINITY; LANES];
    for (&class, Lanes(distances)) in classes.iter().zip(distances) {
        for lane in 0..LANES {
            let allowed = (anchors[lane] != class) & (distances[lane] < f32::INFINITY);
            let distance = if allowed { distances[lane] } else { f32::INFINITY };
            distances[lane] = distance;
            nearest[lane] = if distance < nearest[lane] { distance } else { nearest[lane] };
        }
    }
    nearest
}
