//! Columns that readers turn into dictionaries, such as pandas' categoricals.
//!
//! Their categories are those of a chunk's dictionary page, in its order. A column writer numbers
//! values as it first meets them, so it is primed with pages of the categories, which are dropped.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{Array, BinaryArray};
use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{CompressedPage, Page, PageReader, PageWriteSpec, PageWriter};
use parquet::column::writer::{ColumnCloseResult, get_column_writer, get_typed_column_writer};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use serde_bytes::ByteBuf;

use crate::file::Cursor;
use crate::rows::{LENGTH_BYTES, whole_row};
use crate::{Categories, Result};

const MOST_PAGE_ROWS: usize = 16 << 10;

/// The dictionary of a chunk, or nothing if it has none.
pub fn read(cursor: &Cursor, group: &RowGroupMetaData, leaf: usize) -> Result<Vec<ByteBuf>> {
    let (cursor, rows) = (Arc::new(cursor.clone()), group.num_rows() as usize);
    let mut pages = SerializedPageReader::new(cursor, group.column(leaf), rows, None)?;
    let Some(Page::DictionaryPage { buf, .. }) = pages.get_next_page()? else {
        return Ok(Vec::new());
    };
    // Plain strings are framed as rows are.
    let mut rest = &buf[..];
    let values = std::iter::from_fn(|| rest.split_off(..whole_row(rest)?));
    Ok(values.map(|value| ByteBuf::from(&value[LENGTH_BYTES..])).collect())
}

/// A chunk of the values in `arrays`, whose dictionary starts with `categories`.
pub fn write(
    column: ColumnDescPtr,
    compression: Compression,
    categories: &Categories,
    arrays: &[BinaryArray],
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut distinct: HashSet<&[u8]> = categories.values.iter().map(|value| &value[..]).collect();
    distinct.extend(arrays.iter().flatten().flatten());
    categories.admit(distinct.len())?;

    let rows: usize = arrays.iter().map(Array::len).sum();
    let page_rows = rows.min(MOST_PAGE_ROWS);
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows)
        .set_data_page_size_limit(i32::MAX as usize)
        .set_dictionary_page_size_limit(i32::MAX as usize)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true);
    let primer: Vec<_> =
        categories.values.iter().map(|value| ByteArray::from(&value[..])).collect();
    let primer: Vec<_> =
        primer.iter().cycle().take(primer.len().next_multiple_of(page_rows)).cloned().collect();

    let (mut chunk, is_optional) = (TrackedWrite::new(Vec::new()), column.max_def_level() > 0);
    let pages = AfterPrimer { chunk: &mut chunk, primer_values: primer.len() };
    let writer = get_column_writer(column, properties.build().into(), Box::new(pages));
    let mut writer = get_typed_column_writer::<ByteArrayType>(writer);
    writer.write_batch(&primer, is_optional.then_some(&vec![1; primer.len()]), None)?;
    for array in arrays {
        let bytes = Bytes::from(array.values().clone());
        let values: Vec<_> =
            array.iter().flatten().map(|value| bytes.slice_ref(value).into()).collect();
        let levels: Vec<_> = array.iter().map(|value| i16::from(value.is_some())).collect();
        writer.write_batch(&values, is_optional.then_some(&levels), None)?;
    }
    let closed = ColumnCloseResult { rows_written: rows as u64, ..writer.close()? };
    Ok((chunk.into_inner()?.into(), closed))
}

struct AfterPrimer<'a> {
    chunk: &'a mut TrackedWrite<Vec<u8>>,
    /// Those whose pages have yet to be dropped.
    primer_values: usize,
}

impl PageWriter for AfterPrimer<'_> {
    fn write_page(&mut self, page: CompressedPage) -> parquet::errors::Result<PageWriteSpec> {
        if self.primer_values == 0 || !page.compressed_page().is_data_page() {
            return SerializedPageWriter::new(self.chunk).write_page(page);
        }
        let left = self.primer_values.checked_sub(page.num_values() as usize);
        self.primer_values =
            left.ok_or_else(|| ParquetError::General("a page mixes categories with rows".into()))?;
        let offset = self.chunk.bytes_written() as u64;
        Ok(PageWriteSpec { page_type: page.page_type(), offset, ..PageWriteSpec::new() })
    }

    fn close(&mut self) -> parquet::errors::Result<()> {
        Ok(())
    }
}
