//! One pass over the candidates that keeps no distances.
//!
//! For each anchor the rows run a race: a row arrives after an exponential wait divided by its
//! weight, so it comes first in proportion to that weight. Only the few rows that could take the
//! lead, going by a bound on their distance, have it measured. Waits are keyed by anchor and row,
//! so threads can share the blocks in any way.

use std::array::from_fn;
use std::ops::Range;

use multiversion::multiversion;

use super::bounds::{Anchors, LANES, TILE};
use super::{Embeddings, Kernel, squared_distance};
use crate::error::{Error, Result};
use crate::permutation::Draws;
use crate::threads;

/// Candidates whose shortest wait is drawn first, which mostly rules them all out.
const BLOCK: usize = 32 * TILE;
/// Vector steps that pay for a thread, and that a thread takes between looks at `cancelled`.
const STEPS_PER_THREAD: Range<usize> = 1 << 20..1 << 28;
/// The work for a row and a panel beside their product, in vector steps.
const STEPS_BESIDE: usize = 32;

/// A row in an anchor's race. Its `wait` has not been divided by its weight.
#[derive(Clone, Copy)]
struct Runner {
    row: usize,
    distance: f32,
    wait: f64,
}

/// A block's bounds for one panel of anchors.
#[derive(Clone)]
struct Bounds {
    rows: [[f32; LANES]; BLOCK],
    least: [f32; LANES],
}

struct Race<'a> {
    table: &'a Embeddings<'a>,
    anchors: &'a [usize],
    rounded: Anchors<'a>,
    key: u64,
}

pub fn partners(
    table: &Embeddings,
    anchors: &[usize],
    key: u64,
    threads: usize,
    cancelled: &mut impl FnMut() -> bool,
) -> Result<Vec<Option<usize>>> {
    if anchors.is_empty() {
        return Ok(Vec::new());
    }
    let race = Race { table, anchors, rounded: Anchors::new(table, anchors), key };
    let blocks = table.candidates().div_ceil(BLOCK);
    let steps_per_block = anchors.len().div_ceil(LANES) * BLOCK * (table.width + STEPS_BESIDE);
    let rounds = (blocks * steps_per_block).div_ceil(threads.saturating_mul(STEPS_PER_THREAD.end));
    let share =
        blocks.div_ceil(threads * rounds).max(STEPS_PER_THREAD.start.div_ceil(steps_per_block));
    let shares: Vec<_> = (0..blocks).step_by(share).map(|at| at..blocks.min(at + share)).collect();
    let mut leaders = vec![None; anchors.len()];
    for shares in shares.chunks(threads) {
        let results = match shares {
            [only] => vec![run(&race, only.clone(), leaders.clone())],
            _ => threads::map(shares.to_vec(), |blocks| Ok(run(&race, blocks, leaders.clone())))?,
        };
        for (anchor, rival) in results.into_iter().flat_map(|r| r.into_iter().enumerate()) {
            if rival.is_some_and(|r| beats(table.kernel, r.distance, r.wait, leaders[anchor])) {
                leaders[anchor] = rival;
            }
        }
        if cancelled() {
            return Err(Error::Cancelled);
        }
    }
    Ok(leaders.into_iter().map(|leader| Some(leader?.row)).collect())
}

/// Each anchor's leader once `blocks` have run too.
#[multiversion(targets("x86_64+avx2"))]
fn run(race: &Race, blocks: Range<usize>, mut leaders: Vec<Option<Runner>>) -> Vec<Option<Runner>> {
    let (table, mut scratch) = (race.table, race.rounded.scratch());
    let empty = Bounds { rows: [[0.0; LANES]; BLOCK], least: [f32::INFINITY; LANES] };
    let mut panels = vec![empty; leaders.len().div_ceil(LANES)];
    for block in blocks {
        let count = BLOCK.min(table.candidates() - block * BLOCK);
        let rows: [_; BLOCK] = from_fn(|at| table.candidate(block * BLOCK + at.min(count - 1)));
        for (tile, rows) in rows[..count.next_multiple_of(TILE)].as_chunks().0.iter().enumerate() {
            race.rounded.measure(rows, &mut scratch, |panel, found| {
                let Bounds { rows, least } = &mut panels[panel];
                rows[tile * TILE..][..TILE].copy_from_slice(found);
                for bounds in found {
                    for (least, &bound) in least.iter_mut().zip(bounds) {
                        *least = if bound < *least { bound } else { *least };
                    }
                }
            });
        }
        for (anchor, leader) in leaders.iter_mut().enumerate() {
            let (bounds, lane) = (&mut panels[anchor / LANES], anchor % LANES);
            let least = std::mem::replace(&mut bounds.least[lane], f32::INFINITY);
            let bound = |at: usize| bounds.rows[at][lane];
            race.enter(leader, (anchor, block), &rows[..count], least, bound);
        }
    }
    leaders
}

impl Race<'_> {
    /// Enters one block into one anchor's race.
    #[inline(always)]
    fn enter(
        &self,
        leader: &mut Option<Runner>,
        (anchor, block): (usize, usize),
        rows: &[usize],
        least: f32,
        bound: impl Fn(usize) -> f32,
    ) {
        let (table, kernel) = (self.table, self.table.kernel);
        let mut draws = Draws::new(self.key, anchor as u64, block as u64);
        let shortest = -draws.fraction().ln() / rows.len() as f64;
        if !beats(kernel, least, shortest, *leader) {
            return;
        }
        // Any row has the shortest wait as likely as another, and the rest then wait afresh.
        let first = draws.below(rows.len() as u64) as usize;
        let mut hopeless = f32::INFINITY;
        for (at, &row) in rows.iter().enumerate() {
            let (fraction, bound) = (draws.fraction(), bound(at));
            if bound >= hopeless {
                continue;
            }
            if !beats(kernel, bound, shortest, *leader) {
                hopeless = bound;
                continue;
            }
            let wait = if at == first { shortest } else { shortest - fraction.ln() };
            if beats(kernel, bound, wait, *leader) {
                let distance = squared_distance(table.of(self.anchors[anchor]), table.of(row));
                if beats(kernel, distance, wait, *leader) {
                    *leader = Some(Runner { row, distance, wait });
                }
            }
        }
    }
}

fn beats(kernel: Kernel, distance: f32, wait: f64, leader: Option<Runner>) -> bool {
    distance < f32::INFINITY
        && leader.is_none_or(|leader| wait < leader.wait * kernel.ratio(distance, leader.distance))
}
