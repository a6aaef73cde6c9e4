//! Views of a schema in which Arrow's readers and writers leave values as they are.

use std::sync::Arc;

use arrow_schema::Schema;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as Physical;
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

const INT96_BYTES: i32 = 12;

/// `schema` with no logical type on any leaf.
pub fn bare(schema: &SchemaDescriptor) -> Result<SchemaDescPtr> {
    Ok(Arc::new(SchemaDescriptor::new(stripped(&schema.root_schema_ptr(), &|_| true)?)))
}

/// The types that rows are encoded in.
pub fn of_rows(schema: &SchemaDescriptor) -> Result<Schema> {
    parquet_to_arrow_schema(&*bare(schema)?, None)
}

/// `schema` with plain bytes for INT96, which Arrow cannot write. Their pages are the same.
pub fn writable(schema: &SchemaDescriptor) -> Result<TypePtr> {
    stripped(&schema.root_schema_ptr(), &|leaf| leaf == Physical::INT96)
}

fn stripped(node: &TypePtr, strips: &dyn Fn(Physical) -> bool) -> Result<TypePtr> {
    Ok(Arc::new(match &**node {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(|field| stripped(field, strips)).collect::<Result<_>>()?,
        },
        Type::PrimitiveType { basic_info, physical_type, type_length, .. }
            if strips(*physical_type) =>
        {
            let (physical_type, length) = match physical_type {
                Physical::INT96 => (Physical::FIXED_LEN_BYTE_ARRAY, INT96_BYTES),
                other => (*other, *type_length),
            };
            Type::primitive_type_builder(basic_info.name(), physical_type)
                .with_repetition(basic_info.repetition())
                .with_length(length)
                .build()?
        }
        Type::PrimitiveType { .. } => return Ok(node.clone()),
    }))
}

/// The leaves of the top-level field at `index`.
pub fn leaves_of(schema: &SchemaDescriptor, index: usize) -> impl Iterator<Item = usize> {
    (0..schema.num_columns()).filter(move |&leaf| schema.get_column_root_idx(leaf) == index)
}
