//! Turns rows into record batches.

use std::mem::take;

use arrow_array::{
    Array, BinaryArray, BinaryViewArray, RecordBatch, RecordBatchOptions, make_array,
};
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::{DataType, SchemaRef};

use super::dictionary::Dictionary;
use super::encoder::append;
use super::{LENGTH_BYTES, NONE_NULL, whole_row};
use crate::{Categories, Error, Result};

/// A field of so many rows is read in one go, while they stay in the fastest cache.
const ROWS_AT_ONCE: usize = 256;

pub struct BatchBuilder {
    schema: SchemaRef,
    fields: Vec<Builder>,
}

impl BatchBuilder {
    /// `categories` are those of the schema's dictionaries, depth first.
    pub fn new(schema: SchemaRef, categories: &[Categories]) -> Self {
        let mut categories = categories.iter();
        let fields = schema.fields().iter().map(|f| Builder::new(f.data_type(), &mut categories));
        Self { fields: fields.collect(), schema }
    }

    /// Takes a batch of about `batch_bytes` off `rows`, which are whole.
    pub fn take(&mut self, rows: &mut &[u8], batch_bytes: usize) -> Result<RecordBatch> {
        let damaged = || Error::Invalid("a row does not fit the schema".into());
        let mut bytes = 0;
        let mut batch = std::iter::from_fn(|| {
            let size = whole_row(rows).filter(|size| bytes == 0 || bytes + size <= batch_bytes)?;
            bytes += size;
            Some(&rows.split_off(..size)?[LENGTH_BYTES..])
        });
        let (mut count, mut stretch) = (0, Vec::new());
        loop {
            stretch.clear();
            stretch.extend(batch.by_ref().take(ROWS_AT_ONCE));
            if stretch.is_empty() {
                break;
            }
            let pushed = self.fields.iter_mut().try_for_each(|field| field.push_each(&mut stretch));
            pushed.filter(|()| stretch.iter().all(|row| row.is_empty())).ok_or_else(damaged)?;
            count += stretch.len();
        }
        if count == 0 {
            return Err(damaged());
        }
        let arrays = self.fields.iter_mut().map(|field| field.finish().map(make_array));
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays.collect::<Result<_>>()?,
            &options,
        )?)
    }
}

/// Builds one array after another.
pub(super) struct Builder {
    data_type: DataType,
    nulls: NullBufferBuilder,
    layout: Layout,
}

enum Layout {
    Bits(BooleanBufferBuilder),
    Fixed { width: usize, bytes: Vec<u8> },
    Bytes { ends: Vec<usize>, bytes: Vec<u8> },
    List { ends: Vec<usize>, items: Box<Builder> },
    FixedList { size: usize, items: Box<Builder> },
    Struct(Vec<Builder>),
    Dictionary(Box<Dictionary>),
}

impl Builder {
    pub fn new(data_type: &DataType, categories: &mut std::slice::Iter<Categories>) -> Self {
        use DataType::*;
        let mut child = |data_type| Self::new(data_type, categories);
        let fixed = |width| Layout::Fixed { width, bytes: Vec::new() };
        let layout = match data_type {
            Null => Layout::Struct(Vec::new()),
            Boolean => Layout::Bits(BooleanBufferBuilder::new(0)),
            FixedSizeBinary(width) => fixed(*width as usize),
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => {
                Layout::Bytes { ends: Vec::new(), bytes: Vec::new() }
            }
            List(item) | LargeList(item) | Map(item, _) => {
                Layout::List { ends: Vec::new(), items: Box::new(child(item.data_type())) }
            }
            FixedSizeList(item, size) => {
                Layout::FixedList { size: *size as usize, items: Box::new(child(item.data_type())) }
            }
            Struct(fields) => Layout::Struct(fields.iter().map(|f| child(f.data_type())).collect()),
            Dictionary(index, values) => {
                let categories = categories.next().expect("listed by `schema::dictionaries`");
                Layout::Dictionary(Box::new(super::dictionary::Dictionary::new(
                    index, values, categories,
                )))
            }
            other => fixed(other.primitive_width().expect("a supported type")),
        };
        Self { data_type: data_type.clone(), nulls: NullBufferBuilder::new(0), layout }
    }

    /// Takes `values(1)` off each of `rows`.
    fn push_each(&mut self, rows: &mut [&[u8]]) -> Option<()> {
        fn numbers<const WIDTH: usize>(rows: &mut [&[u8]], bytes: &mut Vec<u8>) -> usize {
            let start = bytes.len();
            bytes.resize(start + rows.len() * WIDTH, 0);
            let mut count = 0;
            for (row, slot) in rows.iter_mut().zip(bytes[start..].as_chunks_mut::<WIDTH>().0) {
                let [NONE_NULL, value @ ..] = *row else { break };
                let Some((value, rest)) = value.split_first_chunk() else { break };
                (*slot, *row, count) = (*value, rest, count + 1);
            }
            bytes.truncate(start + count * WIDTH);
            count
        }
        // Numbers up to the first null, which in most fields of a wide table is all of them.
        let present = match &mut self.layout {
            Layout::Fixed { width: 4, bytes } => numbers::<4>(rows, bytes),
            Layout::Fixed { width: 8, bytes } => numbers::<8>(rows, bytes),
            _ => 0,
        };
        self.nulls.append_n_non_nulls(present);
        rows[present..].iter_mut().try_for_each(|row| self.push(1, row))
    }

    /// Takes `values(count)` off `input`. `None` if that is cut short.
    #[inline]
    pub fn push(&mut self, count: usize, input: &mut &[u8]) -> Option<()> {
        if *input.split_off_first()? == NONE_NULL {
            return self.push_present(count, input);
        }
        for _ in 0..count {
            match input.split_off_first()? {
                0 => self.push_null(),
                _ => self.push_present(1, input)?,
            }
        }
        Some(())
    }

    pub fn push_present(&mut self, count: usize, input: &mut &[u8]) -> Option<()> {
        fn length(input: &mut &[u8]) -> Option<usize> {
            Some(u32::from_le_bytes(input.split_off(..LENGTH_BYTES)?.try_into().ok()?) as usize)
        }
        self.nulls.append_n_non_nulls(count);
        match &mut self.layout {
            Layout::Bits(bits) => {
                input.split_off(..count)?.iter().for_each(|&bit| bits.append(bit != 0))
            }
            Layout::Fixed { width, bytes } => append(bytes, input.split_off(..count * *width)?),
            Layout::Bytes { ends, bytes } => {
                for _ in 0..count {
                    let length = length(input)?;
                    bytes.extend_from_slice(input.split_off(..length)?);
                    ends.push(bytes.len());
                }
            }
            Layout::List { ends, items } => {
                for _ in 0..count {
                    items.push(length(input)?, input)?;
                    ends.push(items.nulls.len());
                }
            }
            Layout::FixedList { size, items } => {
                (0..count).try_for_each(|_| items.push(*size, input))?
            }
            Layout::Struct(fields) => {
                for _ in 0..count {
                    fields.iter_mut().try_for_each(|field| field.push(1, input))?;
                }
            }
            Layout::Dictionary(dictionary) => {
                (0..count).try_for_each(|_| dictionary.push(input))?
            }
        }
        Some(())
    }

    fn push_null(&mut self) {
        self.nulls.append_null();
        match &mut self.layout {
            Layout::Bits(bits) => bits.append(false),
            Layout::Fixed { width, bytes } => bytes.resize(bytes.len() + *width, 0),
            Layout::Bytes { ends, bytes } => ends.push(bytes.len()),
            Layout::List { ends, items } => ends.push(items.nulls.len()),
            Layout::FixedList { size, items } => (0..*size).for_each(|_| items.push_null()),
            Layout::Struct(fields) => fields.iter_mut().for_each(Self::push_null),
            Layout::Dictionary(dictionary) => dictionary.push_null(),
        }
    }

    /// The array of all that was pushed since the last call.
    pub fn finish(&mut self) -> Result<ArrayData> {
        use DataType::*;
        let is_view = matches!(self.data_type, Utf8View | BinaryView);
        let is_large = matches!(self.data_type, LargeUtf8 | LargeBinary | LargeList(_));
        let array = ArrayData::builder(if is_view { Binary } else { self.data_type.clone() })
            .len(self.nulls.len())
            .nulls(self.nulls.finish().filter(|_| self.data_type != Null))
            .align_buffers(true);
        let array = match &mut self.layout {
            Layout::Bits(bits) => array.add_buffer(bits.finish().into_inner()),
            Layout::Fixed { bytes, .. } => array.add_buffer(renewed(bytes)),
            Layout::Bytes { ends, bytes } => {
                array.add_buffer(offsets(ends, is_large)?).add_buffer(renewed(bytes))
            }
            Layout::List { ends, items } => {
                array.add_buffer(offsets(ends, is_large)?).add_child_data(items.finish()?)
            }
            Layout::FixedList { items, .. } => array.add_child_data(items.finish()?),
            Layout::Struct(fields) => {
                array.child_data(fields.iter_mut().map(Self::finish).collect::<Result<_>>()?)
            }
            Layout::Dictionary(dictionary) => {
                let (keys, values) = dictionary.finish()?;
                array.add_buffer(keys).add_child_data(values)
            }
        }
        .build()?;
        if !is_view {
            return Ok(array);
        }
        let views = BinaryViewArray::from(&BinaryArray::from(array));
        Ok(if self.data_type == Utf8View {
            views.to_string_view()?.into_data()
        } else {
            views.into_data()
        })
    }
}

/// Takes `bytes`, and leaves room for as many again.
fn renewed(bytes: &mut Vec<u8>) -> Buffer {
    let next = Vec::with_capacity(bytes.len() + bytes.len() / 8);
    Buffer::from_vec(std::mem::replace(bytes, next))
}

fn offsets(ends: &mut Vec<usize>, is_large: bool) -> Result<Buffer> {
    let last = ends.last().copied().unwrap_or(0);
    let all = std::iter::once(0).chain(take(ends));
    if is_large {
        return Ok(all.map(|end| end as i64).collect());
    }
    i32::try_from(last)?;
    Ok(all.map(|end| end as i32).collect())
}
