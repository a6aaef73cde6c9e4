//! Turns rows into arrays that another Arrow library takes over without a copy.

use arrow_array::{Array, StructArray};
pub use arrow_data::ffi::FFI_ArrowArray as ExportedBatch;
use arrow_schema::{DataType, SchemaRef};

use crate::rows::{BatchBuilder, string_value};
use crate::{Categories, Container, Result, Template, ipc, parquet, schema};

/// Leaves room below the 2 GiB that the offsets of an array can span.
const BATCH_BYTES: usize = 1 << 30;

pub struct Exporter {
    seen: SchemaRef,
    /// For Parquet, the types that rows are encoded in.
    stored: Option<SchemaRef>,
    categories: Vec<Categories>,
}

impl Exporter {
    /// `seen` is the schema that the other library gives the template's file, as an IPC message.
    pub fn new(template: &Template, seen: &[u8]) -> Result<Self> {
        let seen = ipc::schema_of(seen)?;
        if template.container != Container::Parquet {
            return Ok(Self { seen, stored: None, categories: template.categories.clone() });
        }
        let mut categories = Vec::new();
        for field in seen.fields() {
            let mut own = schema::dictionaries(field);
            let named = template.categories.iter().find(|each| each.field == *field.name());
            if let (DataType::Dictionary(..), Some(named)) = (field.data_type(), named) {
                own[0].values = named.values.iter().map(|value| string_value(value)).collect();
            }
            categories.extend(own);
        }
        Ok(Self { seen, stored: Some(parquet::schemas(template)?.1), categories })
    }

    pub fn export(&self, mut rows: &[u8]) -> Result<Vec<ExportedBatch>> {
        let mut builder = BatchBuilder::new(self.seen.clone(), &self.categories);
        self.stored.iter().try_for_each(|stored| builder.convert_from(stored))?;
        let mut batches = Vec::new();
        while !rows.is_empty() {
            let batch = StructArray::from(builder.take(&mut rows, BATCH_BYTES)?);
            batches.push(ExportedBatch::new(&batch.into_data()));
        }
        Ok(batches)
    }
}
