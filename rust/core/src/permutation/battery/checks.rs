//! The battery's checks. Each compares counts with their exact law under a uniform shuffle.

use super::super::{Permutation, feistel::grid};
use super::statistics::{Bins, Bits, Histogram, count_p_value};

/// Positions read from one order: few enough for their values to be all but independent.
const WINDOW: usize = 512;

#[derive(Clone, Debug)]
pub(super) struct Finding {
    #[expect(dead_code, reason = "shown when a test fails")]
    check: String,
    pub(super) p_value: f64,
}

/// The orders under test. Sample sizes are multiplied by `effort`.
#[derive(Clone, Copy)]
pub(super) struct Subject {
    pub(super) rows: u64,
    pub(super) rounds: usize,
    pub(super) effort: u64,
}

impl Subject {
    /// All `rows!` orders are equally likely, over seeds and over epochs.
    pub(super) fn whole_orders(self) -> Vec<Finding> {
        let findings = [("seeds", 1, 0), ("epochs", 0, 1)].map(|(name, seed_step, epoch_step)| {
            let mut ranks = Histogram::new((1..=self.rows).product());
            let mut values = vec![0; self.rows as usize];
            for draw in 0..200_000 * self.effort {
                self.order(draw * seed_step, draw * epoch_step).fill(0, &mut values);
                ranks.add(lexicographic_rank(&values));
            }
            self.finding(format!("whole orders over {name}"), ranks.p_value(|_| 1.0))
        });
        findings.into()
    }

    /// Each of 32 positions, the first 16 and 16 more up to the last, holds any value alike.
    pub(super) fn position_by_value(self) -> Vec<Finding> {
        let spread = (0..16).map(|step| self.rows - 1 - step * (self.rows / 16));
        let positions: Vec<u64> = (0..16).chain(spread).collect();
        let mut tallies = self.tallies(6, positions.len() as u64, self.rows);
        for seed in 0..4000 * self.effort {
            let mut values = positions.clone();
            self.order(seed, 0).apply(&mut values);
            for (_, bins, histogram) in &mut tallies {
                for (index, &value) in (0..).zip(&values) {
                    histogram.add(index * bins.count + bins.of(value));
                }
            }
        }
        self.judge("position by value", tallies)
    }

    /// Values a fixed distance apart differ by any amount, and in any low bits, alike.
    pub(super) fn lagged_pairs(self) -> Vec<Finding> {
        let (height, width) = grid(self.rows);
        let lags = [1, 2, 16, u64::from(height), u64::from(width)];
        let low_bits = Bins::new(Bits::Low, 8, self.rows);
        let mut tallies =
            lags.map(|_| (self.tallies(12, 1, self.rows - 1), Histogram::new(low_bits.count)));
        for seed in 0..2000 * self.effort {
            let order = self.order(seed, 0);
            let first = self.window_start(seed, height.into());
            let earlier = window(&order, first);
            for (lag, (differences, flips)) in lags.iter().zip(&mut tallies) {
                for (from, to) in earlier.into_iter().zip(window(&order, first + lag)) {
                    flips.add(low_bits.of(from ^ to));
                    for (_, bins, histogram) in &mut *differences {
                        histogram.add(bins.of(self.distance(from, to) - 1));
                    }
                }
            }
        }
        let pairs_that_flip = |flip: u64| {
            let partners = |bin| low_bits.weight(bin ^ flip) - f64::from(flip == 0);
            (0..low_bits.count).map(|bin| low_bits.weight(bin) * partners(bin)).sum()
        };
        let mut findings = Vec::new();
        for (lag, (differences, flips)) in lags.iter().zip(tallies) {
            findings.extend(self.judge(&format!("differences at lag {lag}"), differences));
            findings.push(
                self.finding(format!("flipped bits at lag {lag}"), flips.p_value(pairs_that_flip)),
            );
        }
        findings
    }

    /// An ascending run has length `k` with probability `k / (k + 1)!`.
    pub(super) fn ascending_runs(self) -> Vec<Finding> {
        const LONGEST: usize = 15;
        let mut lengths = Histogram::new(LONGEST as u64 + 1);
        for seed in 0..4000 * self.effort {
            let values = window(&self.order(seed, 0), self.window_start(seed, 0));
            let mut rest = &values[..];
            // A fixed number of runs, since the window's end would cut long ones more often.
            for _ in 0..WINDOW / 4 {
                let Some(run) = rest.chunk_by(|from, to| from < to).next() else {
                    break;
                };
                lengths.add(run.len().min(LONGEST) as u64);
                // Skipping the value that ends a run makes the next run independent of it.
                rest = rest.get(run.len() + 1..).unwrap_or_default();
            }
        }
        let chance = |length: u64| length as f64 / (1..=length + 1).product::<u64>() as f64;
        vec![self.finding("ascending runs".into(), lengths.p_value(chance))]
    }

    /// Orders whose (seed, epoch) are next to each other are unrelated.
    pub(super) fn neighbouring_orders(self) -> Vec<Finding> {
        let pairs = [("seeds", 0, 1), ("epochs", 0, 2), ("seed against epoch", 1, 2)];
        let mut tallies = pairs.map(|_| self.tallies(12, 1, self.rows));
        for draw in 0..1000 * self.effort {
            let (seed, epoch) = (2 * draw, draw % 4);
            let windows = [(seed, epoch), (seed + 1, epoch), (seed, epoch + 1)]
                .map(|(seed, epoch)| window(&self.order(seed, epoch), self.window_start(draw, 0)));
            for (&(_, one, other), differences) in pairs.iter().zip(&mut tallies) {
                for (from, to) in windows[one].into_iter().zip(windows[other]) {
                    for (_, bins, histogram) in &mut *differences {
                        histogram.add(bins.of(self.distance(from, to)));
                    }
                }
            }
        }
        let named = pairs.iter().zip(tallies);
        named
            .flat_map(|((name, ..), tally)| self.judge(&format!("neighbouring {name}"), tally))
            .collect()
    }

    /// The number of cycles follows the Stirling numbers, and half of all orders are odd.
    pub(super) fn cycles(self) -> Vec<Finding> {
        const MOST_CYCLES: usize = 63;
        let orders = self.affordable_whole_orders().max(64);
        let mut counts = Histogram::new(MOST_CYCLES as u64 + 1);
        let mut odd = 0;
        let mut values = vec![0; self.rows as usize];
        for seed in 0..orders {
            self.order(seed, 0).fill(0, &mut values);
            let cycles = count_cycles(&mut values);
            counts.add(cycles.min(MOST_CYCLES as u64));
            odd += (self.rows - cycles) % 2;
        }
        // Row `k` closes a cycle with probability `1 / k`, whatever the others do.
        let mut chances = [0.0; MOST_CYCLES + 1];
        chances[1] = 1.0;
        for row in 2..=self.rows {
            let closes = 1.0 / row as f64;
            for cycles in (1..=MOST_CYCLES).rev() {
                chances[cycles] += (chances[cycles - 1] - chances[cycles]) * closes;
            }
        }
        vec![
            self.finding("cycle count".into(), counts.p_value(|cycles| chances[cycles as usize])),
            self.finding(
                "parity".into(),
                count_p_value(odd, orders as f64 / 2.0, orders as f64 / 4.0),
            ),
        ]
    }

    /// Two positions in one column of the grid keep their distance once in `rows - 1` times.
    ///
    /// This aims at the network's own weakness: such a pair moves as one for as long as the
    /// hashes of its high halves collide. It sees more rounds than any other check.
    pub(super) fn kept_distances(self) -> Vec<Finding> {
        let width = grid(self.rows).1 as usize;
        let (mut pairs, mut kept) = (0, 0);
        let mut values = vec![0; self.rows as usize];
        let mut moved_by = vec![0_u16; self.rows as usize];
        let mut moves = Vec::new();
        for seed in 0..self.affordable_whole_orders() {
            self.order(seed, 0).fill(0, &mut values);
            for column in 0..width {
                let positions = (column..values.len()).step_by(width);
                moves.extend(positions.map(|at| self.distance(at as u64, values[at]) as usize));
                pairs += moves.len() * (moves.len() - 1) / 2;
                for &distance in &moves {
                    kept += u64::from(moved_by[distance]);
                    moved_by[distance] += 1;
                }
                moves.drain(..).for_each(|distance| moved_by[distance] = 0);
            }
        }
        let mean = pairs as f64 / (self.rows - 1) as f64;
        vec![self.finding("kept distances".into(), count_p_value(kept, mean, mean))]
    }

    fn order(self, seed: u64, epoch: u64) -> Permutation {
        Permutation::with_rounds(self.rows, seed, epoch, self.rounds)
    }

    fn affordable_whole_orders(self) -> u64 {
        self.effort * 10_000_000 / self.rows
    }

    /// A start that varies with `draw`, and leaves `margin` positions after the window.
    fn window_start(self, draw: u64, margin: u64) -> u64 {
        draw.wrapping_mul(0x9E37_79B9_7F4A_7C15) % (self.rows - WINDOW as u64 - margin)
    }

    /// `to - from`, modulo `rows`.
    fn distance(self, from: u64, to: u64) -> u64 {
        let difference = to.wrapping_sub(from);
        difference.min(difference.wrapping_add(self.rows))
    }

    /// Empty tallies of the high and low `width` bits of `0..size`, for `groups` groups each.
    fn tallies(self, width: u32, groups: u64, size: u64) -> Tallies {
        [Bits::High, Bits::Low].map(|bits| {
            let bins = Bins::new(bits, width, size);
            (bits, bins, Histogram::new(groups * bins.count))
        })
    }

    fn judge(self, check: &str, tallies: Tallies) -> Vec<Finding> {
        let findings = tallies.map(|(bits, bins, histogram)| {
            let p_value = histogram.p_value(|cell| bins.weight(cell % bins.count));
            self.finding(format!("{check}, {bits:?} bits"), p_value)
        });
        findings.into()
    }

    fn finding(self, check: String, p_value: f64) -> Finding {
        let check = format!("{} rows, {} rounds: {check}", self.rows, self.rounds);
        Finding { check, p_value }
    }
}

type Tallies = [(Bits, Bins, Histogram); 2];

fn window(order: &Permutation, first: u64) -> [u64; WINDOW] {
    let mut values = [0; WINDOW];
    order.fill(first, &mut values);
    values
}

fn lexicographic_rank(values: &[u64]) -> u64 {
    (0..values.len()).fold(0, |rank, at| {
        let rest = &values[at..];
        let smaller = rest.iter().filter(|&&value| value < rest[0]).count();
        rank * rest.len() as u64 + smaller as u64
    })
}

/// Overwrites `values` as it goes.
fn count_cycles(values: &mut [u64]) -> u64 {
    const VISITED: u64 = u64::MAX;
    let mut cycles = 0;
    for start in 0..values.len() {
        cycles += u64::from(values[start] != VISITED);
        let mut at = start;
        while values[at] != VISITED {
            at = std::mem::replace(&mut values[at], VISITED) as usize;
        }
    }
    cycles
}
