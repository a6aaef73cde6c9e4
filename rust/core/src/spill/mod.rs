//! Rows on their way from scatter to gather.
//!
//! Positions are cut into *buckets*. A spill file is a series of *runs*, each one memory-load of
//! records grouped by bucket and followed by its index: the file offset at which each bucket
//! starts and the last one ends, as little-endian `u64`.
//!
//! A record is its position within the bucket (`u32`), its length unless all rows have one width
//! (one byte, or 255 and a `u32`), and the row.

mod reader;
mod writer;

use serde::Deserialize;

use crate::store::Location;

pub use reader::{Bucket, Extents};
pub use writer::SpillWriter;

const LONG_ROW: u8 = u8::MAX;
pub const LONGEST_HEADER: usize = 9;

#[derive(Deserialize)]
pub struct SpillFile {
    pub path: Location,
    /// The offset of each run's index.
    pub indexes: Vec<u64>,
}

/// The bytes before a row, of which the second value says how many count.
#[inline]
fn header(slot: u32, row_bytes: usize, width: Option<usize>) -> ([u8; LONGEST_HEADER], usize) {
    let mut header = [0; LONGEST_HEADER];
    header[..4].copy_from_slice(&slot.to_le_bytes());
    header[4] = row_bytes.min(LONG_ROW.into()) as u8;
    header[5..].copy_from_slice(&(row_bytes as u32).to_le_bytes());
    match width {
        Some(_) => (header, 4),
        None if row_bytes < LONG_ROW.into() => (header, 5),
        None => (header, LONGEST_HEADER),
    }
}

/// Takes the first record off `bytes`, if it is whole: its slot in the bucket, and its row.
#[inline]
fn take_record<'a>(bytes: &mut &'a [u8], width: Option<usize>) -> Option<(u32, &'a [u8])> {
    let (slot, rest) = bytes.split_first_chunk()?;
    let (len, rest) = match (width, rest) {
        (Some(width), _) => (width, rest),
        (None, [LONG_ROW, rest @ ..]) => {
            let (len, rest) = rest.split_first_chunk()?;
            (u32::from_le_bytes(*len) as usize, rest)
        }
        (None, [len, rest @ ..]) => (usize::from(*len), rest),
        (None, []) => return None,
    };
    let (row, rest) = rest.split_at_checked(len)?;
    *bytes = rest;
    Some((u32::from_le_bytes(*slot), row))
}
