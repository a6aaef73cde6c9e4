//! Rows in memory, found by number.
//!
//! A [`Keeper`] turns a piece into segments while it is counted, the [`Cache`] holds those between
//! tasks, and a [`Table`] joins the segments of a column.

mod cache;
mod keeper;

use std::sync::Arc;

use crate::buffer::{Bytes, prefetch};
use crate::cuts::Cuts;

pub use cache::{Cache, Kept};
pub use keeper::Keeper;

/// Consecutive rows, mapped or decoded.
struct Segment {
    bytes: Bytes,
    rows: u64,
    /// Where each row starts and the last one ends, as `u32`. Empty for rows of one width.
    offsets: Option<Bytes>,
}

pub struct Table<'a> {
    cuts: Cuts,
    segments: Vec<(&'a [u8], &'a [[u8; 4]])>,
    width: Option<usize>,
}

impl<'a> Table<'a> {
    pub fn new(pieces: &'a [Arc<Kept>], width: Option<usize>) -> Self {
        let segments = || pieces.iter().flat_map(|piece| &piece.segments);
        Self {
            cuts: Cuts::from_lengths(0, segments().map(|segment| segment.rows)),
            segments: segments()
                .map(|segment| {
                    let offsets = segment.offsets.as_ref().map(|bytes| bytes.as_chunks().0);
                    (&segment.bytes[..], offsets.unwrap_or_default())
                })
                .collect(),
            width,
        }
    }

    pub fn len(&self) -> u64 {
        self.cuts.span().end
    }

    /// Replaces `found` with the bytes of `rows`, which this uses up as scratch space.
    pub fn find(&self, rows: &mut [u64], found: &mut Vec<&'a [u8]>) {
        found.clear();
        if let Some(width) = self.width {
            found.extend(rows.iter().map(|&row| {
                let (segment, index) = self.cuts.locate(row);
                &self.segments[segment].0[index as usize * width..][..width]
            }));
            return;
        }
        // Two passes, so that the offsets of the whole batch are fetched at once.
        for row in rows.iter_mut() {
            let (segment, index) = self.cuts.locate(*row);
            prefetch(self.segments[segment].1.as_ptr().wrapping_add(index as usize));
            *row = (segment as u64) << 32 | index;
        }
        found.extend(rows.iter().map(|&place| {
            let (bytes, offsets) = self.segments[(place >> 32) as usize];
            let offset = |index: usize| u32::from_ne_bytes(offsets[index]) as usize;
            let index = place as u32 as usize;
            &bytes[offset(index)..offset(index + 1)]
        }));
    }
}
