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
use parquet::basic::{Compression as Codec, PageType, Type as Physical};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataOptions,
    ParquetMetaDataReader, ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::SerializedFileWriter;

use super::pages::{Load, Pages};
use super::{categorical, physical};
use crate::file::{Cursor, File};
use crate::rows::Encoder;
use crate::{
    Categories, Compression, Consume, Container, Error, Group, Inspected, Result, Template, schema,
};

const BATCH_BYTES: u64 = 512 << 10;
/// Fewer values may all differ by chance.
const LEAST_TELLING_VALUES: i64 = 1000;
const MOST_BATCH_ROWS: u64 = 8192;
const BATCH_SHRINKAGE: usize = 16;
/// A row group up to this size is fetched with one read.
const LARGEST_HELD_GROUP: u64 = 8 << 20;
/// An offset index spends at most about this much on a page.
const INDEX_BYTES_PER_PAGE: u64 = 16;
/// The state of a decompressor, of which each column has its own.
const ZSTD_BYTES: u64 = 64 << 10;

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
    let footer_bytes = metadata.memory_size() as u64;
    Ok(Inspected {
        fields,
        rows: Some(
            metadata
                .row_groups()
                .iter()
                .fold(0, |sum: u64, group| sum.saturating_add(group.num_rows() as u64)),
        ),
        compression: compression(&metadata),
        template: Template {
            container: Container::Parquet,
            empty: empty.into_inner()?.into(),
            leaves: stored.num_columns() as u64,
            categories: categories(&cursor, &metadata, &schema)?,
            plain_leaves: metadata.row_groups().first().map_or(Vec::new(), plain_leaves),
        },
        groups: metadata.row_groups().iter().map(|group| measure(group, footer_bytes)).collect(),
    })
}

pub fn decode(
    file: Arc<dyn File>,
    groups: Range<usize>,
    window: u64,
    consume: Consume,
) -> Result<()> {
    let (cursor, mut encoder) = (Cursor::new(file), Encoder::new(consume));
    let mut metadata = footer(&cursor)?.into_builder();
    let row_groups =
        metadata.take_row_groups().into_iter().take(groups.end).skip(groups.start).collect();
    let about = metadata.build().file_metadata().clone();
    let bare = physical::bare(about.schema_descr())?;
    let about = FileMetaData::new(about.version(), about.num_rows(), None, None, bare, None);
    // Views point into pages and dictionaries, so a long value that repeats takes no memory.
    let options =
        ArrowReaderOptions::new().with_arrow_binary_type(Some(ArrowBinaryType::BinaryView));
    let metadata =
        ArrowReaderMetadata::try_new(ParquetMetaData::new(about, row_groups).into(), options)?;

    for index in 0..metadata.metadata().num_row_groups() {
        if !decode_group(cursor.clone(), &metadata, index, window, &mut encoder)? {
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
    window: u64,
    encoder: &mut Encoder,
) -> Result<bool> {
    let group = metadata.metadata().row_group(index);
    let (rows, group_bytes) = (group.num_rows() as u64, group.total_byte_size() as u64);
    if rows == 0 {
        return Ok(true);
    }
    if let Some(range) = held_range(group) {
        cursor.hold(range)?;
    }
    let open = |batch_rows| {
        let load = Arc::<Load>::default();
        let pages = Pages { cursor: cursor.clone(), window, group_bytes, load: load.clone() };
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(pages, metadata.clone())
            .with_row_groups(vec![index])
            .with_batch_size(batch_rows);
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
    Ok((
        seen.into(),
        parquet_to_arrow_schema(&*physical::bare(about.schema_descr())?, None)?.into(),
    ))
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

fn held_range(group: &RowGroupMetaData) -> Option<Range<u64>> {
    let ranges = group.columns().iter().map(|chunk| chunk.byte_range());
    let range = ranges
        .map(|(start, size)| start..start + size)
        .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
    (range.end - range.start <= LARGEST_HELD_GROUP).then_some(range)
}

/// Wide tables get larger batches, since each costs a little for every column.
fn batch_bytes(group: &RowGroupMetaData) -> u64 {
    BATCH_BYTES.max(4096 * group.num_columns() as u64)
}

/// The bytes of a value, or of a string's length.
fn width(chunk: &ColumnChunkMetaData) -> i64 {
    match chunk.column_type() {
        Physical::BOOLEAN => 1,
        Physical::INT32 | Physical::FLOAT | Physical::BYTE_ARRAY => 4,
        Physical::INT64 | Physical::DOUBLE => 8,
        Physical::INT96 => 12,
        Physical::FIXED_LEN_BYTE_ARRAY => chunk.column_descr().type_length().into(),
    }
}

fn plain_leaves(group: &RowGroupMetaData) -> Vec<usize> {
    let is_plain = |chunk: &ColumnChunkMetaData| {
        chunk.column_type() != Physical::BYTE_ARRAY
            && chunk.num_values() >= LEAST_TELLING_VALUES
            && chunk.uncompressed_size() >= chunk.num_values().saturating_mul(width(chunk))
    };
    (0..group.num_columns()).filter(|&leaf| is_plain(group.column(leaf))).collect()
}

fn decoded_bytes(group: &RowGroupMetaData) -> u64 {
    let decoded = |chunk: &ColumnChunkMetaData| {
        let strings = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
        chunk
            .num_values()
            .saturating_mul(width(chunk))
            .saturating_add(strings)
            .max(chunk.uncompressed_size()) as u64
    };
    group.columns().iter().map(decoded).fold(0, u64::saturating_add)
}

fn measure(group: &RowGroupMetaData, footer_bytes: u64) -> Group {
    let pages = group.columns().iter().map(page_memory).fold(0, u64::saturating_add);
    let held = held_range(group).map_or(0, |range| range.end - range.start);
    let decoded_bytes = decoded_bytes(group);
    // Levels and views can take several times as much as the values of a batch.
    let batch = 4 * batch_bytes(group).min(decoded_bytes);
    Group {
        stored_bytes: group.compressed_size() as u64,
        decoded_bytes,
        memory: pages.saturating_add(held + batch + footer_bytes),
    }
}

/// What the reader of a column holds: its dictionary and two pages, one of them still compressed
/// too. A chunk counts as one page unless its metadata tells otherwise.
fn page_memory(chunk: &ColumnChunkMetaData) -> u64 {
    let (stored, decoded) = (chunk.compressed_size() as u64, chunk.uncompressed_size() as u64);
    let is_data = |page_type| page_type != PageType::DICTIONARY_PAGE;
    let pages = match chunk.page_encoding_stats() {
        Some(stats) => stats
            .iter()
            .filter(|each| is_data(each.page_type))
            .map(|each| each.count as u32 as u64)
            .sum(),
        None => {
            chunk.offset_index_length().map_or(0, |length| length as u64 / INDEX_BYTES_PER_PAGE)
        }
    };
    let dictionary =
        chunk.dictionary_page_offset().map_or(0, |start| chunk.data_page_offset().abs_diff(start));
    let dictionary = dictionary.min(stored).saturating_mul(decoded.div_ceil(stored.max(1)));
    let held = dictionary.saturating_add((decoded / pages.max(1)).saturating_mul(2));
    let codec = if matches!(chunk.compression(), Codec::ZSTD(_)) { ZSTD_BYTES } else { 0 };
    held.min(decoded).saturating_add(stored / pages.max(1)).saturating_add(codec)
}
