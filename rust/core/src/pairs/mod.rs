//! Draws, for each anchor row, a partner of another class, the more likely the nearer it is.
//!
//! Two methods give the same distribution. [`rejection`] reads a few values of a few rows, but
//! may give up; [`scan`] reads every candidate once for all the anchors that are left.
//! Distances are sums of squared differences. `|a|² + |b|² - 2ab` cancels between neighbours,
//! which are the rows that matter most, so it serves only for the scan's [`bounds`].

mod bounds;
mod rejection;
mod scan;

use crate::error::{Error, Result};
use crate::permutation::Draws;

/// Anchors that share one scan.
const GROUP: usize = 1024;
/// No order has this many rows, so none shares its random words with the pairs.
const STREAM: u64 = u64::MAX - 1;

/// A partner's weight as a function of its squared distance `d²`. The scale `s` is above zero.
#[derive(Clone, Copy)]
pub enum Kernel {
    /// `1 / (d² + s)`
    Inverse(f64),
    /// `exp(-s d²)`
    Gaussian(f64),
}

impl Kernel {
    /// The weight at `distance` over that at `reference`, either of which alone may underflow.
    fn ratio(self, distance: f32, reference: f32) -> f64 {
        let (distance, reference) = (f64::from(distance), f64::from(reference));
        match self {
            Self::Inverse(scale) => (reference + scale) / (distance + scale),
            Self::Gaussian(scale) => (scale * (reference - distance)).exp(),
        }
    }

    /// The squared distance at which the weight has fallen to `fraction` of its peak.
    fn reach(self, fraction: f64) -> f64 {
        match self {
            Self::Inverse(scale) => scale * (1.0 / fraction - 1.0),
            Self::Gaussian(scale) => -fraction.ln() / scale,
        }
    }
}

/// An embedding of `width` values, at least one, and a class for each row.
pub struct Embeddings<'a> {
    pub values: &'a [f32],
    pub width: usize,
    pub classes: &'a [u32],
    /// The rows that may be partners, if not all.
    pub pool: Option<&'a [u64]>,
    pub kernel: Kernel,
}

impl Embeddings<'_> {
    /// A partner for each anchor that has one. Each `key` gives other draws, and
    /// `threads` has no effect on them. `cancelled` is asked several times a second.
    pub fn partners(
        &self,
        anchors: &[u64],
        key: u64,
        threads: usize,
        mut cancelled: impl FnMut() -> bool,
    ) -> Result<Vec<Option<usize>>> {
        let mut draws = Draws::new(STREAM, key, 0);
        let mut partners = Vec::with_capacity(anchors.len());
        for group in anchors.chunks(GROUP) {
            if cancelled() {
                return Err(Error::Cancelled);
            }
            let quick = rejection::partners(self, group, &mut draws);
            let left: Vec<_> = group[quick.len()..].iter().map(|&row| row as usize).collect();
            partners.extend(quick.into_iter().map(Some));
            partners.extend(scan::partners(self, &left, draws.word(), threads, &mut cancelled)?);
        }
        Ok(partners)
    }

    fn candidates(&self) -> usize {
        self.pool.map_or(self.classes.len(), <[_]>::len)
    }

    #[inline(always)]
    fn candidate(&self, index: usize) -> usize {
        self.pool.map_or(index, |pool| pool[index] as usize)
    }

    #[inline(always)]
    fn of(&self, row: usize) -> &[f32] {
        &self.values[row * self.width..][..self.width]
    }
}

/// Summed in a fixed order, so that every processor gives the same bits.
#[inline(always)]
fn squared_distance(ours: &[f32], theirs: &[f32]) -> f32 {
    const SUMS: usize = 32;
    let square = |(a, b): (&f32, &f32)| (a - b) * (a - b);
    let ((ours, our_rest), (theirs, their_rest)) =
        (ours.as_chunks::<SUMS>(), theirs.as_chunks::<SUMS>());
    let mut sums = [0.0; SUMS];
    for (ours, theirs) in ours.iter().zip(theirs) {
        for (sum, pair) in sums.iter_mut().zip(ours.iter().zip(theirs)) {
            *sum += square(pair);
        }
    }
    sums.into_iter().chain(our_rest.iter().zip(their_rest).map(square)).sum()
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{ChiSquared, ContinuousCDF};

    use super::*;

    const ROWS: usize = 700;
    const WIDTH: usize = 37;
    const DRAWS: usize = 40_000;

    /// Checks the partners that `method` gives to row 0 against their definition.
    fn assert_exact(method: impl Fn(&Embeddings) -> Vec<Option<usize>>) {
        let mut draws = Draws::new(0, 0, 0);
        let spreads = (0..ROWS * WIDTH).map(|index| (index / WIDTH) as f64 / ROWS as f64);
        let values: Vec<_> = spreads.map(|spread| (spread * draws.fraction()) as f32).collect();
        let classes: Vec<_> = (0..ROWS).map(|_| draws.below(3) as u32).collect();
        for kernel in [Kernel::Inverse(0.5), Kernel::Gaussian(0.2)] {
            let table =
                Embeddings { values: &values, width: WIDTH, classes: &classes, pool: None, kernel };
            let weight = |row| {
                // Row 0 lies at the origin.
                let distance: f64 = table.of(row).iter().map(|&x| f64::from(x).powi(2)).sum();
                match kernel {
                    Kernel::Inverse(scale) => 1.0 / (distance + scale),
                    Kernel::Gaussian(scale) => (-scale * distance).exp(),
                }
            };
            let mut counts = [0.0; ROWS];
            method(&table).into_iter().flatten().for_each(|row| counts[row] += 1.0);
            let others = || (0..ROWS).filter(|&row| classes[row] != classes[0]);
            let drawn: f64 = counts.iter().sum();
            assert!(drawn > DRAWS as f64 / 2.0);
            assert_eq!(others().map(|row| counts[row]).sum::<f64>(), drawn);
            let per_weight = drawn / others().map(weight).sum::<f64>();
            let deviations = others().map(|row| (counts[row], per_weight * weight(row)));
            let statistic = deviations.map(|(seen, due)| (seen - due).powi(2) / due).sum();
            let p = ChiSquared::new(others().count() as f64 - 1.0).unwrap().sf(statistic);
            assert!(p > 1e-4, "p = {p}");
        }
    }

    #[test]
    fn rejection_alone_is_exact() {
        let anchors = vec![0; DRAWS];
        assert_exact(|table| {
            let partners = rejection::partners(table, &anchors, &mut Draws::new(1, 2, 3));
            partners.into_iter().map(Some).collect()
        });
    }

    #[test]
    fn a_scan_alone_is_exact_and_the_same_on_any_threads() {
        assert_exact(|table| {
            let scan = |threads| scan::partners(table, &[0; DRAWS], 5, threads, &mut || false);
            let partners = scan(1).unwrap();
            assert!(partners == scan(3).unwrap());
            partners
        });
    }
}
