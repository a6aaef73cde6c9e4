//! The bytes of a row. Digests rest on them, so they never change; docs/tables.md specifies them.
//!
//! ```text
//! row       = length, then values(1) of each field
//! values(n) = 0, then n × value                       if none is null
//!           | 1, then n × (0 for a null | 1, value)
//! value     = the bytes of a number, or 0 or 1 for a boolean
//!           | length, then the bytes of a string
//!           | length, then values(length) of a list's items
//!           | values(size) of a fixed-size list's items
//!           | values(1) of each field of a struct
//! ```
//!
//! Arrow's own row format may change between its releases, and takes a tag for each item of an
//! embedding, which this copies in one piece.

mod blank;
mod builder;
mod conversion;
mod dictionary;
mod encoder;

pub use blank::blank_row;
pub use builder::BatchBuilder;
pub use encoder::{Encoder, dictionary_values};

/// A length is a little-endian `u32`.
pub const LENGTH_BYTES: usize = 4;

const NONE_NULL: u8 = 0;
const SOME_NULL: u8 = 1;

/// The size of the row that `bytes` start with, if they hold all of it.
#[inline]
pub fn whole_row(bytes: &[u8]) -> Option<usize> {
    let size = LENGTH_BYTES + u32::from_le_bytes(*bytes.first_chunk()?) as usize;
    (size <= bytes.len()).then_some(size)
}

/// `values(1)` of a string.
pub fn string_value(bytes: &[u8]) -> serde_bytes::ByteBuf {
    [&[NONE_NULL][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat().into()
}
