//! Reads row groups, a page of each column at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_schema::{DataType, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowBinaryType, parquet_to_arrow_schema};
use parquet::basic::{Compression as Codec, Type as Physical};
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::SerializedFileWriter;

use super::pages::{Load, Pages};
use super::sizes::{self, batch_bytes, decoded_bytes, held_range, plain_leaves};
use super::{categorical, physical};
use crate::file::{Cursor, File};
use crate::rows::Encoder;
use crate::weight::Weight;
use crate::{
    Categories, Compression, Consume, Container, Error, Inspected, Result, Template, schema,
};

const MOST_BATCH_ROWS: u64 = 8192;
const BATCH_SHRINKAGE: usize = 16;
/// Where a read takes more, reading the header of a page costs about as much as the page.
const LARGEST_CHEAP_READ: u64 = 64 << 10;

impl Length for Cursor {
    fn len(&self) -> u64 {
        self.file.size()
    }
}

impl ChunkReader for Cursor {
    type T = Self;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self> {
        let mut cursor = self.clone();
        cursor.position = start;
        Ok(cursor)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.fetch(start..start.wrapping_add(length as u64))?)
    }
}

pub fn inspect(file: Arc<dyn File>) -> Result<Inspected> {
    let cursor = Cursor::new(file);
    let metadata = footer(&cursor)?;
    let (stored, pairs) =
        (metadata.file_metadata().schema_descr(), metadata.file_metadata().key_value_metadata());
    let schema = parquet_to_arrow_schema(stored, pairs)?;
    let mut fields = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        let leaves = physical::leaves_of(stored, index).map(|leaf| stored.column(leaf));
        let types: Vec<_> = leaves
            .map(|leaf| match leaf.physical_type() {
                Physical::FIXED_LEN_BYTE_ARRAY => format!("{} bytes", leaf.type_length()),
                other => other.to_string(),
            })
            .collect();
        let described = format!("{} (stored as {})", schema::describe(field)?, types.join(", "));
        fields.push((field.name().clone(), described));
    }
    let properties = WriterProperties::builder().set_key_value_metadata(pairs.cloned()).build();
    let empty = SerializedFileWriter::new(Vec::new(), stored.root_schema_ptr(), properties.into())?;
    let groups = sizes::groups(&metadata, cursor.file.least_read() <= LARGEST_CHEAP_READ);
    Ok(Inspected {
        fields,
        rows: Some(groups.last().map_or(0, |group| group.end)),
        compression: compression(&metadata),
        template: Template {
            container: Container::Parquet,
            empty: empty.into_inner()?.into(),
            leaves: stored.num_columns() as u64,
            weight: Weight::in_parquet(&physical::of_rows(stored)?),
            categories: categories(&cursor, &metadata, &schema)?,
            plain_leaves: metadata.row_groups().first().map_or(Vec::new(), plain_leaves),
        },
        groups,
    })
}

pub fn decode(
    file: Arc<dyn File>,
    rows: Range<usize>,
    window: u64,
    consume: Consume,
) -> Result<()> {
    let (cursor, mut encoder) = (Cursor::new(file), Encoder::new(consume));
    let mut metadata = footer(&cursor)?.into_builder();
    let (mut row_groups, mut shares, mut first) = (Vec::new(), Vec::new(), 0usize);
    for group in metadata.take_row_groups() {
        let end = first.saturating_add(group.num_rows() as usize);
        let share = rows.start.max(first)..rows.end.min(end);
        if !share.is_empty() {
            shares.push(share.start - first..share.end - first);
            row_groups.push(group);
        }
        first = end;
    }
    let about = metadata.build().file_metadata().clone();
    let bare = physical::bare(about.schema_descr())?;
    // The file's own count limits the size of batches, and some writers leave it at 0.
    let about = FileMetaData::new(about.version(), first as i64, None, None, bare, None);
    // Views point into pages and dictionaries, so a long value that repeats takes no memory.
    let options =
        ArrowReaderOptions::new().with_arrow_binary_type(Some(ArrowBinaryType::BinaryView));
    let metadata =
        ArrowReaderMetadata::try_new(ParquetMetaData::new(about, row_groups).into(), options)?;

    for (index, share) in shares.into_iter().enumerate() {
        if !decode_group(cursor.clone(), &metadata, index, share, window, &mut encoder)? {
            return Ok(());
        }
    }
    encoder.flush();
    Ok(())
}

/// False once the consumer has had enough.
fn decode_group(
    mut cursor: Cursor,
    metadata: &ArrowReaderMetadata,
    index: usize,
    share: Range<usize>,
    window: u64,
    encoder: &mut Encoder,
) -> Result<bool> {
    let group = metadata.metadata().row_group(index);
    let (rows, group_bytes) = (group.num_rows() as u64, group.total_byte_size() as u64);
    if let Some(range) = held_range(group) {
        cursor.hold(range)?;
    }
    let open = |batch_rows| {
        let load = Arc::<Load>::default();
        let pages = Pages::new(cursor.clone(), window, group_bytes, load.clone());
        let mut batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(pages, metadata.clone())
                .with_row_groups(vec![index])
                .with_batch_size(batch_rows);
        if share.len() as u64 != rows {
            batches = batches.with_offset(share.start).with_limit(share.len());
        }
        batches.build().map(|batches| (batches, load))
    };
    let row_bytes = (decoded_bytes(group) / rows).max(1);
    let mut batch_rows = (batch_bytes(group) / row_bytes).clamp(1, MOST_BATCH_ROWS) as usize;
    let (mut batches, mut load) = open(batch_rows)?;
    let (mut read, mut encoded) = (0, 0);
    while let Some(batch) = batches.next() {
        let is_too_large = load.batch_bytes.swap(0, Relaxed) > window;
        if load.has_huge_page.load(Relaxed) || (is_too_large && batch_rows == 1) {
            return Err(Error::Window);
        }
        if is_too_large {
            // Long rows lie together. A reader's batch size is fixed, so a new one starts over.
            (batch_rows, read) = (batch_rows.div_ceil(BATCH_SHRINKAGE), 0);
            (batches, load) = open(batch_rows)?;
            continue;
        }
        let batch = batch?;
        read += batch.num_rows();
        if read > encoded {
            let new = read - encoded;
            encoded = read;
            if !encoder.push(&batch.slice(batch.num_rows() - new, new))? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// The schema that readers see, and the one that rows are encoded in.
pub fn schemas(template: &Template) -> Result<(SchemaRef, SchemaRef)> {
    let metadata =
        ParquetMetaDataReader::new().parse_and_finish(&Bytes::copy_from_slice(&template.empty))?;
    let about = metadata.file_metadata();
    let seen = parquet_to_arrow_schema(about.schema_descr(), about.key_value_metadata())?;
    Ok((seen.into(), physical::of_rows(about.schema_descr())?.into()))
}

fn footer(cursor: &Cursor) -> Result<ParquetMetaData> {
    let options = ParquetMetaDataOptions::new()
        .with_encoding_stats_as_mask(false)
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let metadata = ParquetMetaDataReader::new()
        .with_metadata_options(Some(options))
        .parse_and_finish(cursor)?;
    let mut chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    if chunks.any(|chunk| chunk.file_path().is_some_and(|path| !path.is_empty())) {
        return Err(Error::Refused("it only describes other Parquet files".into()));
    }
    Ok(metadata)
}

/// The codec of the largest column.
fn compression(metadata: &ParquetMetaData) -> Compression {
    let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    match chunks.max_by_key(|chunk| chunk.compressed_size()).map(|chunk| chunk.compression()) {
        Some(Codec::SNAPPY) => Compression::Snappy,
        Some(Codec::GZIP(_)) => Compression::Gz,
        Some(Codec::BROTLI(_)) => Compression::Brotli,
        Some(Codec::LZ4) => Compression::Lz4Hadoop,
        Some(Codec::LZ4_RAW) => Compression::Lz4,
        Some(Codec::ZSTD(_)) => Compression::Zst,
        _ => Compression::None,
    }
}

/// Those of top-level strings, which are what readers turn into dictionaries again.
fn categories(
    cursor: &Cursor,
    metadata: &ParquetMetaData,
    schema: &Schema,
) -> Result<Vec<Categories>> {
    let (stored, mut found) = (metadata.file_metadata().schema_descr(), Vec::new());
    let first = metadata.row_groups().iter().find(|group| group.num_rows() > 0);
    for (index, field) in schema.fields().iter().enumerate() {
        for mut categories in schema::dictionaries(field) {
            let leaf = physical::leaves_of(stored, index).next().unwrap_or_default();
            if !matches!(field.data_type(), DataType::Dictionary(..)) {
                if categories.ordered {
                    let name = field.name();
                    let reason = format!(
                        "field {name} has ordered categories inside a list or struct, whose order would be lost"
                    );
                    return Err(Error::Refused(reason));
                }
            } else if stored.column(leaf).physical_type() == Physical::BYTE_ARRAY {
                if let Some(group) = first {
                    categories.values = categorical::read(cursor, group, leaf)?;
                }
                found.push(categories);
            }
        }
    }
    Ok(found)
}
