//! Rejection sampling: propose a candidate uniformly, with a random reach that it must lie within.
//!
//! Most reaches are short, so most proposals fail on their first cache line. Whether this gives
//! up says nothing about the partner that it would have found, so a scan may take over.

use std::ops::Range;

use super::Embeddings;
use crate::buffer::prefetch;
use crate::permutation::Draws;

/// The values in a cache line.
const LINE: usize = 16;
/// Proposals whose cache misses overlap.
const BATCH: usize = 32;
/// A scan handles about this many lines for an anchor in the time that one is fetched at random.
const RANDOM_READ_COST: usize = 512;
/// A scan has a cost on the smallest table, and random reads of one on disk must be few.
const LINES_PER_ANCHOR: Range<usize> = 1 << 10..1 << 16;

/// Partners for the first anchors, for as long as they have come sooner than a scan's would.
pub fn partners(table: &Embeddings, anchors: &[u64], draws: &mut Draws) -> Vec<usize> {
    let scanned_lines = table.candidates() * (table.width / LINE + 8);
    let allowance =
        (scanned_lines / RANDOM_READ_COST).clamp(LINES_PER_ANCHOR.start, LINES_PER_ANCHOR.end);
    let mut lines = 0;
    let next = |(&anchor, turn)| find(table, anchor as usize, &mut lines, turn * allowance, draws);
    anchors.iter().zip(1..).map_while(next).collect()
}

fn find(
    table: &Embeddings,
    anchor: usize,
    lines: &mut usize,
    budget: usize,
    draws: &mut Draws,
) -> Option<usize> {
    while *lines < budget {
        let proposals: [usize; BATCH] = std::array::from_fn(|_| {
            let row = table.candidate(draws.below(table.candidates() as u64) as usize);
            prefetch(table.of(row).as_ptr());
            prefetch(&table.classes[row]);
            row
        });
        *lines += BATCH;
        for row in proposals {
            if table.classes[row] != table.classes[anchor] {
                let reach = table.kernel.reach(draws.fraction());
                if within(reach, table.of(anchor), table.of(row), lines) {
                    return Some(row);
                }
            }
        }
    }
    None
}

/// Whether the squared distance is at most `reach`. Counts the lines read after the first.
fn within(reach: f64, anchor: &[f32], candidate: &[f32], lines: &mut usize) -> bool {
    let mut distance = 0.0;
    for (ours, theirs) in anchor.chunks(LINE).zip(candidate.chunks(LINE)) {
        let part: f32 = ours.iter().zip(theirs).map(|(a, b)| (a - b) * (a - b)).sum();
        distance += f64::from(part);
        if distance > reach {
            break;
        }
        *lines += 1;
    }
    distance <= reach
}
