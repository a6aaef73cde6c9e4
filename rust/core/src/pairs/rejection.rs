//! Rejection sampling: propose a candidate uniformly, with a random reach that it must lie within.
//!
//! Most reaches are short, so most proposals fail on their first cache line. Whether this gives
//! up says nothing about the partner that it would have found, so a scan may take over.

use super::Embeddings;
use crate::buffer::prefetch;
use crate::permutation::Draws;

/// The values in a cache line.
const LINE: usize = 16;
/// Proposals whose cache misses overlap.
const BATCH: usize = 32;
/// A scan handles about this many lines in the time that one is fetched at random.
const RANDOM_READ_COST: usize = 128;
/// Bounds the time lost on a table that has to come from disk.
const MOST_LINES: usize = 1 << 16;

/// Partners for those anchors that find one sooner than a scan would.
pub fn partners(table: &Embeddings, anchors: &[u64], draws: &mut Draws) -> Vec<Option<usize>> {
    let scanned_lines = table.candidates() * (table.width / LINE + 8);
    let budget = (scanned_lines / RANDOM_READ_COST).min(MOST_LINES);
    let mut partners = vec![None; anchors.len()];
    let mut successes_over_failures = 0;
    for (&anchor, partner) in anchors.iter().zip(&mut partners) {
        *partner = find(table, anchor as usize, budget, draws);
        successes_over_failures += if partner.is_some() { 1 } else { -1 };
        if successes_over_failures < -1 {
            break;
        }
    }
    partners
}

fn find(table: &Embeddings, anchor: usize, budget: usize, draws: &mut Draws) -> Option<usize> {
    let mut lines = 0;
    while lines < budget {
        let proposals: [usize; BATCH] = std::array::from_fn(|_| {
            let row = table.candidate(draws.below(table.candidates() as u64) as usize);
            prefetch(table.of(row).as_ptr());
            prefetch(&table.classes[row]);
            row
        });
        lines += BATCH;
        for row in proposals {
            if table.classes[row] != table.classes[anchor] {
                let reach = table.kernel.reach(draws.fraction());
                if within(reach, table.of(anchor), table.of(row), &mut lines) {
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
