//! Turns rows into record batches.

use std::mem::take;

use arrow_array::{
    Array, BinaryArray, BinaryViewArray, RecordBatch, RecordBatchOptions, make_array,
};
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Schema, SchemaRef};

use super::conversion::Conversion;
use super::dictionary::Dictionary;
use super::encoder::append;
use super::{LENGTH_BYTES, NONE_NULL, whole_row};
use crate::{Categories, Error, Result};

/// A field of so many rows is read in one go, while they stay in the fastest cache.
const ROWS_AT_ONCE: usize = 64;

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

    /// Has this take rows that are encoded in the types of `stored`, which is a Parquet schema.
    pub fn convert_from(&mut self, stored: &Schema) -> Result<()> {
        for (builder, field) in self.fields.iter_mut().zip(stored.fields()) {
            if !builder.convert_from(field.data_type()) {
                let (name, seen) = (field.name(), &builder.data_type);
                return Err(Error::Refused(format!("field {name} cannot be read as {seen}")));
            }
        }
        Ok(())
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
            self.push(&mut stretch).ok_or_else(damaged)?;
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

    fn push(&mut self, rows: &mut [&[u8]]) -> Option<()> {
        // Most fields of a wide table are numbers without nulls, which move all rows on alike.
        let mut offset = 0;
        for field in &mut self.fields {
            if let Some(size) = field.push_numbers(rows, offset) {
                offset += size;
                continue;
            }
            for row in &mut *rows {
                *row = &row[offset..];
                field.push(1, row)?;
            }
            offset = 0;
        }
        rows.iter().all(|row| row.len() == offset).then_some(())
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
    Converted { width: usize, bytes: Vec<u8>, conversion: Conversion },
    Bytes { ends: Vec<usize>, bytes: Vec<u8> },
    List { ends: Vec<usize>, items: Box<Builder> },
    FixedList { size: usize, has_length: bool, items: Box<Builder> },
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
                let items = Box::new(child(item.data_type()));
                Layout::FixedList { size: *size as usize, has_length: false, items }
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

    fn convert_from(&mut self, stored: &DataType) -> bool {
        use DataType::*;
        match (&mut self.layout, stored) {
            _ if self.data_type == Null => true,
            (Layout::Bits(_), Boolean) | (Layout::Bytes { .. }, Binary) => true,
            (Layout::Dictionary(dictionary), _) => dictionary.values.convert_from(stored),
            (&mut Layout::Fixed { width, .. }, _) => {
                let Some(conversion) = Conversion::between(stored, &self.data_type) else {
                    let is_as_wide = *stored == FixedSizeBinary(width as i32);
                    return is_as_wide || stored.primitive_width() == Some(width);
                };
                self.layout = Layout::Converted { width, bytes: Vec::new(), conversion };
                true
            }
            (Layout::List { items, .. }, List(item) | Map(item, _)) => {
                items.convert_from(item.data_type())
            }
            (Layout::FixedList { has_length, items, .. }, List(item)) => {
                *has_length = true;
                items.convert_from(item.data_type())
            }
            (Layout::Struct(builders), Struct(fields)) if builders.len() == fields.len() => {
                builders.iter_mut().zip(fields).all(|(b, field)| b.convert_from(field.data_type()))
            }
            _ => false,
        }
    }

    /// If each of `rows` has a plain number at `offset`, takes those, and returns their size.
    fn push_numbers(&mut self, rows: &[&[u8]], offset: usize) -> Option<usize> {
        fn push<const WIDTH: usize>(rows: &[&[u8]], at: usize, out: &mut Vec<u8>) -> Option<usize> {
            let mut values = [[0; WIDTH]; ROWS_AT_ONCE];
            for (row, slot) in rows.iter().zip(&mut values) {
                let [NONE_NULL, value @ ..] = row.get(at..at + 1 + WIDTH)? else { return None };
                slot.copy_from_slice(value);
            }
            out.extend_from_slice(values[..rows.len()].as_flattened());
            Some(1 + WIDTH)
        }
        let size = match &mut self.layout {
            Layout::Fixed { width: 4, bytes } => push::<4>(rows, offset, bytes),
            Layout::Fixed { width: 8, bytes } => push::<8>(rows, offset, bytes),
            _ => None,
        };
        size.inspect(|_| self.nulls.append_n_non_nulls(rows.len()))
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
        self.nulls.append_n_non_nulls(count);
        match &mut self.layout {
            Layout::Bits(bits) => {
                input.split_off(..count)?.iter().for_each(|&bit| bits.append(bit != 0))
            }
            Layout::Fixed { width, bytes } => append(bytes, input.split_off(..count * *width)?),
            Layout::Converted { width, bytes, conversion } => {
                let start = bytes.len();
                bytes.resize(start + count * *width, 0);
                let mut values = bytes[start..].chunks_exact_mut(*width);
                values.try_for_each(|value| conversion.apply(input, value))?
            }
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
            Layout::FixedList { size, has_length, items } => {
                for _ in 0..count {
                    if *has_length && length(input)? != *size {
                        return None;
                    }
                    items.push(*size, input)?;
                }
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
            Layout::Fixed { width, bytes } | Layout::Converted { width, bytes, .. } => {
                bytes.resize(bytes.len() + *width, 0)
            }
            Layout::Bytes { ends, bytes } => ends.push(bytes.len()),
            Layout::List { ends, items } => ends.push(items.nulls.len()),
            Layout::FixedList { size, items, .. } => (0..*size).for_each(|_| items.push_null()),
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
            Layout::Fixed { bytes, .. } | Layout::Converted { bytes, .. } => {
                array.add_buffer(renewed(bytes))
            }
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
        };
        // SAFETY: lengths, offsets and keys fit by construction. Parquet may hold a string that is
        // not UTF-8, but no Rust code reads one as `str`, and pyarrow's own reader gives them too.
        let array = unsafe { array.skip_validation(true) }.build()?;
        if !is_view {
            return Ok(array);
        }
        let views = BinaryViewArray::from(&BinaryArray::from(array));
        Ok(if self.data_type == Utf8View {
            // SAFETY: as above.
            unsafe { views.to_string_view_unchecked() }.into_data()
        } else {
            views.into_data()
        })
    }
}

#[inline]
pub(super) fn length(input: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(input.split_off(..LENGTH_BYTES)?.try_into().ok()?) as usize)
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
