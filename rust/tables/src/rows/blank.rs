//! A row that says nothing.

use arrow_schema::{DataType, Field, Schema};

use super::{NONE_NULL, SOME_NULL};
use crate::schema::children;

/// Nulls where `schema` allows them, and else zeros and empty values. `stored` is the same schema
/// with the types that rows are encoded in.
pub fn blank_row(schema: &Schema, stored: &Schema) -> Vec<u8> {
    let pairs = schema.fields().iter().zip(stored.fields());
    let values: Vec<_> = pairs.flat_map(|(field, stored)| values(field, stored, 1)).collect();
    [&(values.len() as u32).to_le_bytes()[..], &values].concat()
}

fn values(field: &Field, stored: &Field, count: usize) -> Vec<u8> {
    let is_null = count > 0 && field.is_nullable() && !has_fixed_list(field);
    let (tag, each) = if is_null {
        (SOME_NULL, vec![0])
    } else {
        (NONE_NULL, value(field, stored, stored.data_type()))
    };
    [vec![tag], each.repeat(count)].concat()
}

fn value(field: &Field, stored: &Field, data_type: &DataType) -> Vec<u8> {
    use DataType::*;
    let inner = |count| {
        let pairs = children(field).into_iter().zip(children(stored));
        pairs.flat_map(move |(field, stored)| values(field, stored, count))
    };
    let size = if let FixedSizeList(_, size) = field.data_type() { *size as u32 } else { 0 };
    match data_type {
        Dictionary(_, values) => value(field, stored, values),
        List(_) | LargeList(_) | Map(..) => {
            size.to_le_bytes().into_iter().chain(inner(size as usize)).collect()
        }
        FixedSizeList(..) => inner(size as usize).collect(),
        Struct(_) => inner(1).collect(),
        Null => Vec::new(),
        Boolean => vec![0],
        FixedSizeBinary(width) => vec![0; *width as usize],
        other => vec![0; other.primitive_width().unwrap_or(super::LENGTH_BYTES)],
    }
}

/// pyarrow cannot read a null one from Parquet.
fn has_fixed_list(field: &Field) -> bool {
    match field.data_type() {
        DataType::FixedSizeList(..) => true,
        DataType::Struct(fields) => fields.iter().any(|field| has_fixed_list(field)),
        _ => false,
    }
}
