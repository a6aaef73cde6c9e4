//! Parquet and Arrow files as a codec: [`decode`] turns one into byte rows, and a [`Writer`] turns
//! byte rows into one. In between, the engine moves them like any other rows.
//!
//! `rows` defines those bytes. They depend on a row's values alone, so they are also what digests
//! are taken of. `parquet` and `ipc` drive the Arrow libraries, and never touch a file themselves.

mod export;
mod file;
mod ipc;
mod lanes;
mod parquet;
mod rows;
mod schema;
mod weight;
mod writer;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use export::{ExportedBatch, Exporter};
pub use file::File;
pub use rows::LENGTH_BYTES;
pub use writer::{Settings, Writer};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub enum Error {
    /// The libraries' own complaint, about a damaged file or a failed read.
    Invalid(String),
    /// The data is sound, but could not be moved faithfully.
    Refused(String),
    /// Decoding takes more memory than it was given.
    Window,
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Invalid(error.to_string())
    }
}

#[derive(Clone, Copy, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "snake_case")]
pub enum Container {
    Parquet,
    ArrowFile,
    ArrowStream,
}

#[derive(Clone, Copy, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Snappy,
    Gz,
    Brotli,
    Lz4,
    Lz4Hadoop,
    Zst,
}

/// All that it takes to write another file like the one that this was read from.
#[derive(Clone, Deserialize, Serialize)]
pub struct Template {
    pub container: Container,
    /// A Parquet file or an Arrow stream with no rows.
    empty: ByteBuf,
    /// Those that have a Parquet writer each. Arrow needs none.
    leaves: u64,
    weight: weight::Weight,
    categories: Vec<Categories>,
    /// The Parquet leaves of numbers for which a dictionary has saved nothing, or was not tried.
    plain_leaves: Vec<usize>,
}

/// The dictionary of a field. Its order gives each value its code, so the output keeps it.
#[derive(Clone, Deserialize, Serialize)]
struct Categories {
    field: String,
    ordered: bool,
    /// How many values the index type can number.
    capacity: u64,
    values: Vec<ByteBuf>,
}

/// A record batch, a row group or a share of a large one: the least that is decoded by itself.
#[derive(Serialize)]
pub struct Group {
    /// Where it ends: in rows for Parquet, and in batches for Arrow.
    end: u64,
    stored_bytes: u64,
    /// These two are estimates.
    decoded_bytes: u64,
    memory: u64,
}

#[derive(Serialize)]
pub struct Inspected {
    /// The name and type of each field. Rows of files that agree in these can be mixed.
    fields: Vec<(String, String)>,
    rows: Option<u64>,
    compression: Compression,
    template: Template,
    groups: Vec<Group>,
}

/// Is given blocks of whole rows, for as long as it returns true.
pub type Consume<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

pub fn inspect(container: Container, file: Arc<dyn File>) -> Result<Inspected> {
    match container {
        Container::Parquet => parquet::inspect(file),
        _ => ipc::inspect(container, file),
    }
}

/// Passes `consume` the rows of the groups within `span`, which counts as their ends do.
pub fn decode(
    container: Container,
    file: Arc<dyn File>,
    span: Range<usize>,
    window: u64,
    consume: Consume,
) -> Result<()> {
    match container {
        Container::Parquet => parquet::decode(file, span, window, consume),
        _ => ipc::decode(container, file, span, window, consume),
    }
}

/// The row that stands in for an erased one.
pub fn blank_row(template: &Template) -> Result<Vec<u8>> {
    let (schema, stored) = match template.container {
        Container::Parquet => parquet::schemas(template)?,
        _ => ipc::schema_of(&template.empty).map(|schema| (schema.clone(), schema))?,
    };
    Ok(rows::blank_row(&schema, &stored))
}
