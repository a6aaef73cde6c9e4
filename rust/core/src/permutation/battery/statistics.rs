//! P-values for the battery's counts.

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal};

/// Counts in cells, to be held against the cells' relative weights.
pub(super) struct Histogram {
    counts: Vec<u64>,
}

impl Histogram {
    pub(super) fn new(cells: u64) -> Self {
        Self { counts: vec![0; cells as usize] }
    }

    pub(super) fn add(&mut self, cell: u64) {
        self.counts[cell as usize] += 1;
    }

    /// Pearson's test. Rare cells are pooled with those after them, and the tail with the last.
    pub(super) fn p_value(&self, weight: impl Fn(u64) -> f64) -> f64 {
        const SMALLEST_EXPECTED_COUNT: f64 = 20.0;
        let weights: Vec<f64> = (0..self.counts.len() as u64).map(weight).collect();
        let scale = self.counts.iter().sum::<u64>() as f64 / weights.iter().sum::<f64>();
        let mut pools = Vec::new();
        let (mut seen, mut expected) = (0.0, 0.0);
        for (&count, weight) in self.counts.iter().zip(weights) {
            seen += count as f64;
            expected += weight * scale;
            if expected >= SMALLEST_EXPECTED_COUNT {
                pools.push((seen, expected));
                (seen, expected) = (0.0, 0.0);
            }
        }
        let last = pools.last_mut().unwrap();
        *last = (last.0 + seen, last.1 + expected);
        let statistic =
            pools.iter().map(|(seen, expected)| (seen - expected).powi(2) / expected).sum();
        ChiSquared::new((pools.len() - 1) as f64).unwrap().sf(statistic)
    }
}

/// The chance that a near-normal count exceeds `seen`.
pub(super) fn count_p_value(seen: u64, mean: f64, variance: f64) -> f64 {
    Normal::new(mean, variance.sqrt()).unwrap().sf(seen as f64)
}

/// A way to sort `0..size` into at most a given number of bins.
#[derive(Clone, Copy, Debug)]
pub(super) enum Bits {
    High,
    Low,
}

#[derive(Clone, Copy)]
pub(super) struct Bins {
    bits: Bits,
    size: u64,
    shift: u32,
    pub(super) count: u64,
}

impl Bins {
    /// Bins numbered by `width` bits of the value.
    pub(super) fn new(bits: Bits, width: u32, size: u64) -> Self {
        let shift = match bits {
            Bits::High => ((size - 1).ilog2() + 1).saturating_sub(width),
            Bits::Low => 0,
        };
        Self { bits, size, shift, count: 1 << width }
    }

    pub(super) fn of(&self, value: u64) -> u64 {
        (value >> self.shift) & (self.count - 1)
    }

    /// How many values fall in `bin`.
    pub(super) fn weight(&self, bin: u64) -> f64 {
        let values = match self.bits {
            Bits::High => self.size.saturating_sub(bin << self.shift).min(1 << self.shift),
            Bits::Low => self.size.saturating_sub(bin).div_ceil(self.count),
        };
        values as f64
    }
}
