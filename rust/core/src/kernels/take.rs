//! Takes rows along any axis of a C-order array, seen as slabs of equally wide rows.

use crate::buffer::{CACHE_LINE, PREFETCH_ROWS, copy_row, prefetch, prefetch_row};

/// Two slabs of this size stay in the cache.
const SMALL_SLAB: usize = 256 << 10;
/// A narrow row takes so little time to copy that the look-ahead must be longer.
const PREFETCH_NARROW_ROWS: usize = 64;
/// The rows that are copied between two requests for the next slab.
const STEP: usize = 64;

/// Fills `out` with the `rows` of each slab of `source`. A slab is `slab_rows` rows of `width` bytes.
///
/// Gives `None` if a row is out of range, or if the sizes do not fit together.
pub fn take(
    source: &[u8],
    slab_rows: usize,
    width: usize,
    rows: &[u64],
    out: &mut [u8],
) -> Option<()> {
    if out.is_empty() {
        return Some(());
    }
    let (slab, taken) = (slab_rows.checked_mul(width)?, rows.len().checked_mul(width)?);
    if source.len().checked_div(slab)?.checked_mul(taken)? != out.len() {
        return None;
    }
    let slabs = source.chunks_exact(slab).zip(out.chunks_exact_mut(taken));
    macro_rules! by_width {
        ($($narrow:literal)*) => {
            match width {
                $($narrow => take_narrow::<$narrow>(slabs, rows),)*
                _ => take_wide(slabs, width, rows),
            }
        };
    }
    by_width!(1 2 3 4 6 8 12 16 24 32)
}

/// With the width known, a row is a move or two and no call.
fn take_narrow<'a, const WIDTH: usize>(
    slabs: impl Iterator<Item = (&'a [u8], &'a mut [u8])>,
    rows: &[u64],
) -> Option<()> {
    for (slab, out) in slabs {
        let (items, out) = (slab.as_chunks::<WIDTH>().0, out.as_chunks_mut::<WIDTH>().0);
        let copy = |rows: &[u64], out: &mut [[u8; WIDTH]]| {
            rows.iter().zip(out).try_for_each(|(&row, to)| {
                *to = *items.get(row as usize)?;
                Some(())
            })
        };
        if slab.len() <= SMALL_SLAB && rows.len() * CACHE_LINE >= slab.len() {
            // Most of the next slab will be wanted: ask for it in order, a share at each step.
            let lines = slab.len().div_ceil(CACHE_LINE).div_ceil(rows.len().div_ceil(STEP));
            let mut next = slab.as_ptr_range().end;
            for (rows, out) in rows.chunks(STEP).zip(out.chunks_mut(STEP)) {
                for _ in 0..lines {
                    prefetch(next);
                    next = next.wrapping_add(CACHE_LINE);
                }
                copy(rows, out)?;
            }
        } else {
            let ahead = rows.get(PREFETCH_NARROW_ROWS..).unwrap_or_default();
            for ((&row, &ahead), to) in rows.iter().zip(ahead).zip(&mut *out) {
                prefetch(items.as_ptr().wrapping_add(ahead as usize));
                *to = *items.get(row as usize)?;
            }
            copy(&rows[ahead.len()..], &mut out[ahead.len()..])?;
        }
    }
    Some(())
}

fn take_wide<'a>(
    slabs: impl Iterator<Item = (&'a [u8], &'a mut [u8])>,
    width: usize,
    rows: &[u64],
) -> Option<()> {
    for (slab, out) in slabs {
        let bytes_of = |row: u64| slab.get((row as usize).checked_mul(width)?..)?.get(..width);
        for (index, to) in out.chunks_exact_mut(width).enumerate() {
            if let Some(&ahead) = rows.get(index + PREFETCH_ROWS) {
                prefetch_row(bytes_of(ahead)?);
            }
            copy_row(to, bytes_of(rows[index])?);
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::take;

    #[test]
    fn every_width_takes_from_every_slab() {
        for width in (1..=40).chain(2040..2200) {
            let row = |row: usize| (0..width).map(move |at| ((at + row) % 251) as u8);
            let source: Vec<u8> = (0..6).flat_map(row).collect();
            let mut out = vec![9; 4 * width];
            assert_eq!(take(&source, 3, width, &[2, 0], &mut out), Some(()));
            assert!(out.into_iter().eq([2, 0, 5, 3].into_iter().flat_map(row)));
        }
    }

    #[test]
    fn bad_rows_and_sizes_are_refused() {
        for width in [4, 5] {
            let (source, mut out) = (vec![0; 3 * width], vec![0; width]);
            assert_eq!(take(&source, 3, width, &[3], &mut out), None);
            assert_eq!(take(&source, 3, width, &[u64::MAX], &mut out), None);
            assert_eq!(take(&source, 3, width, &[0, 1], &mut out), None);
            assert_eq!(take(&source, 0, width, &[0], &mut out), None);
            assert_eq!(take(&source, 3, width, &[], &mut out), None);
        }
    }
}
