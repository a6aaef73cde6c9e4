//! Lower bounds on squared distances, from a blocked matrix product in 16-bit integers.
//!
//! Integers multiply twice as fast as floats. A row is moved by the anchors' mean, scaled to a
//! fixed length and rounded. In `|a|² + |b|² - 2ab` that errs by a known share of `|a|² + |b|²`,
//! which is taken off.

use std::array::from_fn;

use bytemuck::cast;
use multiversion::multiversion;

use super::{Embeddings, squared_distance};
use crate::buffer::prefetch;

/// Anchors that are measured together.
pub const LANES: usize = 16;
/// Candidates that are measured together: as many as keep their sums in registers.
pub const TILE: usize = 6;
/// The length of a rounded row. Its values fit an `i16`, and its products an `i32`.
const LENGTH: f32 = 32_000.0;
/// Rows count as at least this long, squared, since their squares may have underflowed.
const LEAST_SQUARE: f32 = 1e-30;
/// Adding this leaves a small number, rounded, in the low bits of an `f32`.
const ROUNDER: f32 = 12_582_912.0;

/// Two `i16` values of a row, which one instruction multiplies and adds.
type Pair = u32;
type Products = [[i32; LANES]; TILE];

/// One pair of each of `LANES` anchors.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Column([Pair; LANES]);

/// What a rounded row leaves out.
#[derive(Clone, Copy, Default)]
struct Size {
    /// The value that a rounded 1 stands for.
    unit: f32,
    /// The squared length, less this row's part of the error.
    square: f32,
}

struct Panel {
    columns: Vec<Column>,
    units: [f32; LANES],
    squares: [f32; LANES],
    classes: [u32; LANES],
}

pub struct Anchors<'a> {
    table: &'a Embeddings<'a>,
    centre: Vec<f32>,
    panels: Vec<Panel>,
}

impl<'a> Anchors<'a> {
    pub fn new(table: &'a Embeddings, anchors: &[usize]) -> Self {
        let mut centre = vec![0.0; table.width];
        for &anchor in anchors {
            for (mean, &value) in centre.iter_mut().zip(table.of(anchor)) {
                *mean += if value.is_finite() { value / anchors.len() as f32 } else { 0.0 };
            }
        }
        let mut pairs = vec![0; table.width.div_ceil(2)];
        let panel = |anchors: &[usize]| {
            // Spare lanes repeat the last anchor.
            let anchors: [_; LANES] = from_fn(|lane| anchors[lane.min(anchors.len() - 1)]);
            let mut columns = vec![Column([0; LANES]); pairs.len()];
            let sizes: [_; LANES] = from_fn(|lane| {
                let size = round(table.of(anchors[lane]), &centre, &mut pairs);
                columns.iter_mut().zip(&pairs).for_each(|(column, &pair)| column.0[lane] = pair);
                size
            });
            let (units, squares) = (sizes.map(|size| size.unit), sizes.map(|size| size.square));
            Panel { columns, units, squares, classes: anchors.map(|row| table.classes[row]) }
        };
        let panels = anchors.chunks(LANES).map(panel).collect();
        Self { table, centre, panels }
    }

    /// Room for the rounded rows of one tile.
    pub fn scratch(&self) -> Vec<Pair> {
        vec![0; TILE * self.table.width.div_ceil(2)]
    }

    /// Gives `found` each panel's number and its anchors' bounds for `rows`. A bound is infinite
    /// within a class, and where a value is not finite.
    #[inline(always)]
    pub fn measure(
        &self,
        rows: &[usize; TILE],
        scratch: &mut [Pair],
        mut found: impl FnMut(usize, &[[f32; LANES]; TILE]),
    ) {
        let (table, mut sizes) = (self.table, [Size::default(); TILE]);
        for (at, pairs) in scratch.chunks_exact_mut(table.width.div_ceil(2)).enumerate() {
            sizes[at] = round(table.of(rows[at]), &self.centre, pairs);
        }
        // The next tile arrives from memory, at an even pace, while this one is multiplied.
        let mut ahead = table.of(rows[TILE - 1]).as_ptr_range().end.cast::<u8>();
        let bytes = if table.pool.is_none() { TILE * size_of::<[f32; 2]>() } else { 0 };
        let stride = bytes.div_ceil(self.panels.len());
        for (index, panel) in self.panels.iter().enumerate() {
            let products = multiply(&panel.columns, scratch, ahead, stride);
            ahead = ahead.wrapping_add(stride * panel.columns.len());
            let mut bounds = [[0.0; LANES]; TILE];
            for at in 0..TILE {
                let (size, class) = (sizes[at], table.classes[rows[at]]);
                for lane in 0..LANES {
                    let product = products[at][lane] as f32 * size.unit * panel.units[lane];
                    let bound = size.square + panel.squares[lane] - 2.0 * product;
                    let allowed = (panel.classes[lane] != class) & (bound < f32::INFINITY);
                    let bound = if bound > 0.0 { bound } else { 0.0 };
                    bounds[at][lane] = if allowed { bound } else { f32::INFINITY };
                }
            }
            found(index, &bounds);
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn round(values: &[f32], centre: &[f32], pairs: &mut [Pair]) -> Size {
    let square = squared_distance(values, centre);
    let square = if square < LEAST_SQUARE { LEAST_SQUARE } else { square };
    let scale = LENGTH / square.sqrt();
    let rounded = |(value, mean): (&f32, &f32)| ((value - mean) * scale + ROUNDER).to_bits();
    // Any pairing gives the same products, and one from the two halves needs no shuffles.
    let half = values.len() / 2;
    let highs = values[half..].iter().zip(&centre[half..]).map(rounded);
    let lows = values[..half].iter().zip(centre).map(rounded);
    for ((pair, low), high) in pairs.iter_mut().zip(lows).zip(highs) {
        *pair = (low & 0xFFFF) | (high << 16);
    }
    if let Some(odd) = pairs.get_mut(half) {
        *odd = rounded((&values[2 * half], &centre[2 * half])) << 16;
    }
    // Rounding moves a row by this share of its length at most. The product errs by twice that,
    // and a third covers the floating-point sums.
    let error = 0.5 * (values.len() as f32).sqrt() / LENGTH;
    Size { unit: 1.0 / scale, square: square * (1.0 - 3.0 * error) - LEAST_SQUARE }
}

/// Each row of `tile` times each anchor. Prefetches `stride` bytes a column, from `ahead` on.
#[inline(always)]
fn multiply(columns: &[Column], tile: &[Pair], ahead: *const u8, stride: usize) -> Products {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { multiply_avx2(columns, tile, ahead, stride) };
    }
    multiply_anywhere(columns, tile, ahead, stride)
}

fn multiply_anywhere(
    columns: &[Column],
    tile: &[Pair],
    ahead: *const u8,
    stride: usize,
) -> Products {
    let unpack = |pair| cast::<Pair, [i16; 2]>(pair).map(i32::from);
    let mut sums: Products = [[0; LANES]; TILE];
    for (at, column) in columns.iter().enumerate() {
        prefetch(ahead.wrapping_add(at * stride));
        for (row, sums) in sums.iter_mut().enumerate() {
            let [c, d] = unpack(tile[row * columns.len() + at]);
            for (sum, [a, b]) in sums.iter_mut().zip(column.0.map(unpack)) {
                // Only a row that is not finite wraps, and its bounds are dropped.
                *sum = sum.wrapping_add(a * c).wrapping_add(b * d);
            }
        }
    }
    sums
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn multiply_avx2(columns: &[Column], tile: &[Pair], ahead: *const u8, stride: usize) -> Products {
    use std::arch::x86_64::{
        __m256i, _mm256_add_epi32, _mm256_madd_epi16, _mm256_set1_epi32, _mm256_setzero_si256,
    };

    assert_eq!(tile.len(), TILE * columns.len());
    let mut sums = [[_mm256_setzero_si256(); 2]; TILE];
    for (at, column) in columns.iter().enumerate() {
        prefetch(ahead.wrapping_add(at * stride));
        let halves: [__m256i; 2] = cast(column.0);
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: `row` and `at` are below the two factors of the tile's length.
            let pair = unsafe { *tile.get_unchecked(row * columns.len() + at) };
            let pair = _mm256_set1_epi32(cast(pair));
            for (sum, half) in sums.iter_mut().zip(halves) {
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(half, pair));
            }
        }
    }
    cast(sums)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pairs::Kernel;
    use crate::permutation::Draws;

    /// Checks 18 anchors against one tile, of values from `offset` to `offset + spread`.
    fn check(width: usize, spread: f64, offset: f64) {
        let mut draws = Draws::new(0, 0, 0);
        let (classes, anchors): (Vec<_>, Vec<_>) = ((0..24).collect(), (0..18).collect());
        let value = |_| (offset + spread * draws.fraction().powi(3)) as f32;
        let values: Vec<_> = (0..classes.len() * width).map(value).collect();
        let kernel = Kernel::Inverse(1.0);
        let table = Embeddings { values: &values, width, classes: &classes, pool: None, kernel };
        let (rounded, rows) = (Anchors::new(&table, &anchors), from_fn(|at| anchors.len() + at));
        let (mut tile, mut panels) = (rounded.scratch(), Vec::new());
        rounded.measure(&rows, &mut tile, |_, bounds| panels.push(*bounds));
        for anchor in anchors {
            for (row, bounds) in rows.into_iter().zip(panels[anchor / LANES]) {
                let slack =
                    squared_distance(table.of(anchor), table.of(row)) - bounds[anchor % LANES];
                let most = 1e-3 * width as f64 * spread * spread + 1e-29;
                assert!((0.0..=most).contains(&slack.into()), "{slack}: {width} {spread} {offset}");
            }
        }
        let (columns, nowhere) = (&rounded.panels[0].columns, std::ptr::null());
        let products = multiply_anywhere(columns, &tile, nowhere, 0);
        assert_eq!(multiply(columns, &tile, nowhere, 0), products);
    }

    #[test]
    fn bounds_hold_and_are_close_at_any_scale() {
        for width in [1, 2, 7, 64, 1001] {
            for (spread, offset) in [(1.0, 0.0), (1.0, 1e4), (1e13, 0.0), (1e-20, 0.0), (0.0, 1.0)]
            {
                check(width, spread, offset);
            }
        }
    }
}
