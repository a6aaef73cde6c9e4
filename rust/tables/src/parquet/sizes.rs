//! What the footer tells of the size of a row group, and of the memory that reading it takes.

use std::ops::Range;

use parquet::basic::{Compression as Codec, PageType, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

use crate::Group;

const BATCH_BYTES: u64 = 512 << 10;
/// Fewer values may all differ by chance.
const LEAST_TELLING_VALUES: i64 = 1000;
/// A row group up to this size is fetched with one read.
const LARGEST_HELD_GROUP: u64 = 8 << 20;
/// An offset index spends at most about this much on a page.
const INDEX_BYTES_PER_PAGE: u64 = 16;
/// The state of a decompressor, of which each column has its own.
const ZSTD_BYTES: u64 = 64 << 10;
/// Each share of a row group reads the dictionaries, and the headers of all pages before its own.
const SMALLEST_SHARE: u64 = 64 << 20;
const MOST_SHARES: u64 = 64;
const SHARE_PER_PAGE_MEMORY: u64 = 8;

pub fn held_range(group: &RowGroupMetaData) -> Option<Range<u64>> {
    let ranges = group.columns().iter().map(|chunk| chunk.byte_range());
    let range = ranges
        .map(|(start, size)| start..start + size)
        .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
    (range.end - range.start <= LARGEST_HELD_GROUP).then_some(range)
}

/// Wide tables get larger batches, since each costs a little for every column.
pub fn batch_bytes(group: &RowGroupMetaData) -> u64 {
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

pub fn plain_leaves(group: &RowGroupMetaData) -> Vec<usize> {
    let is_plain = |chunk: &ColumnChunkMetaData| {
        chunk.column_type() != Physical::BYTE_ARRAY
            && chunk.num_values() >= LEAST_TELLING_VALUES
            && chunk.uncompressed_size() >= chunk.num_values().saturating_mul(width(chunk))
    };
    (0..group.num_columns()).filter(|&leaf| is_plain(group.column(leaf))).collect()
}

pub fn decoded_bytes(group: &RowGroupMetaData) -> u64 {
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

/// Large row groups come in shares, if it `can_skip` pages cheaply.
pub fn groups(metadata: &ParquetMetaData, can_skip: bool) -> Vec<Group> {
    let (footer_bytes, mut first, mut groups) = (metadata.memory_size() as u64, 0u64, Vec::new());
    for group in metadata.row_groups() {
        let pages = group.columns().iter().map(page_memory).fold(0, u64::saturating_add);
        let held = held_range(group).map_or(0, |range| range.end - range.start);
        let (rows, decoded_bytes) = (group.num_rows() as u64, decoded_bytes(group));
        // Levels and views can take several times as much as the values of a batch.
        let batch = 4 * batch_bytes(group).min(decoded_bytes);
        // The header of a page of lists need not say how many rows it holds.
        let is_flat = group.columns().iter().all(|chunk| chunk.column_descr().max_rep_level() == 0);
        let least = pages.saturating_mul(SHARE_PER_PAGE_MEMORY).max(SMALLEST_SHARE);
        let shares =
            if can_skip && is_flat { (decoded_bytes / least).clamp(1, MOST_SHARES) } else { 1 };
        groups.extend((0..shares).rev().map(|later| Group {
            end: first.saturating_add(rows - later * (rows / shares)),
            stored_bytes: group.compressed_size() as u64 / shares,
            decoded_bytes: decoded_bytes / shares,
            memory: pages.saturating_add(held + batch + footer_bytes),
        }));
        first = first.saturating_add(rows);
    }
    groups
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
