//! How large rows get as arrays, where a null takes the room of a value and not a byte or two.

use arrow_schema::{DataType, Field, Fields, Schema};
use serde::{Deserialize, Serialize};

use crate::schema::children;

/// A length and a null.
const SHORTEST_ROW_BYTES: u64 = 6;
/// Covers any number. More would make tiny batches of lists of vectors, which are seldom null.
const HIGHEST_FACTOR: u64 = 16;

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Weight {
    least: u64,
    factor: u64,
    extra: u64,
}

impl Weight {
    /// Nulls are padded in the file too, and small batches do no harm, so this assumes the worst.
    pub fn in_arrow(schema: &Schema) -> Self {
        let items = schema.fields().iter().map(|field| widest_item(field));
        let factor = items.max().unwrap_or(0).clamp(1, HIGHEST_FACTOR);
        Self { least: 0, factor, extra: null_bytes_of_all(schema.fields()) }
    }

    /// Rows without nulls weigh their size, since readers like large row groups.
    pub fn in_parquet(stored: &Schema) -> Self {
        Self { least: null_bytes_of_all(stored.fields()), factor: 1, extra: 0 }
    }

    pub fn of_row(self, bytes: u64) -> u64 {
        (bytes * self.factor).saturating_add(self.extra).max(self.least)
    }

    /// The most that any rows of so many bytes weigh.
    pub fn most_of(self, bytes: u64) -> u64 {
        bytes.div_ceil(SHORTEST_ROW_BYTES).saturating_mul(self.of_row(SHORTEST_ROW_BYTES))
    }
}

fn null_bytes(field: &Field) -> u64 {
    use DataType::*;
    match field.data_type() {
        FixedSizeList(item, size) => null_bytes(item).saturating_mul(*size as u64),
        Struct(fields) => null_bytes_of_all(fields),
        FixedSizeBinary(width) => *width as u64,
        Null | Boolean => 0,
        Utf8View | BinaryView => 16,
        other => other.primitive_width().unwrap_or(size_of::<usize>()) as u64,
    }
}

fn null_bytes_of_all(fields: &Fields) -> u64 {
    fields.iter().map(|field| null_bytes(field)).fold(0, u64::saturating_add)
}

/// Of the lists in `field` whose length varies.
fn widest_item(field: &Field) -> u64 {
    use DataType::*;
    let varies = matches!(field.data_type(), List(_) | LargeList(_) | Map(..));
    let widest = |child| widest_item(child).max(if varies { null_bytes(child) } else { 0 });
    children(field).into_iter().map(widest).max().unwrap_or(0)
}
