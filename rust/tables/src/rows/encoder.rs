//! Turns record batches into rows.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, RecordBatch};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer};
use arrow_schema::DataType;
use serde_bytes::ByteBuf;

use super::{LENGTH_BYTES, NONE_NULL, SOME_NULL};
use crate::{Consume, Error, Result};

/// Stays in a core's cache until it is used.
const BLOCK_BYTES: usize = 240 << 10;

pub struct Encoder<'a> {
    block: Vec<u8>,
    consume: Consume<'a>,
}

impl<'a> Encoder<'a> {
    pub fn new(consume: Consume<'a>) -> Self {
        Self { block: Vec::new(), consume }
    }

    /// False once the consumer has had enough.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<bool> {
        let columns: Vec<_> = batch.columns().iter().map(Column::new).collect();
        for row in 0..batch.num_rows() {
            let start = self.block.len();
            self.block.extend([0; LENGTH_BYTES]);
            columns.iter().for_each(|column| column.write_one(row, &mut self.block));
            let length = u32::try_from(self.block.len() - start - LENGTH_BYTES)
                .map_err(|_| Error::Refused("it has a row above 4 GiB".into()))?;
            self.block[start..][..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
            if self.block.len() >= BLOCK_BYTES && !self.flush() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn flush(&mut self) -> bool {
        let wants_more = self.block.is_empty() || (self.consume)(&self.block);
        self.block.clear();
        wants_more
    }
}

/// Each value of each dictionary in `batch`, depth first, as `values(1)`.
pub fn dictionary_values(batch: &RecordBatch) -> Vec<Vec<ByteBuf>> {
    batch.columns().iter().flat_map(|array| Column::new(array).dictionary_values()).collect()
}

/// An array, reduced to its layout.
struct Column {
    len: usize,
    nulls: Option<NullBuffer>,
    layout: Layout,
}

enum Layout {
    Bits(BooleanBuffer),
    Fixed { width: usize, bytes: Buffer },
    Bytes { offsets: Vec<usize>, bytes: Buffer },
    Views(BinaryViewArray),
    List { offsets: Vec<usize>, items: Box<Column> },
    FixedList { size: usize, items: Box<Column> },
    Struct(Vec<Column>),
    Dictionary { keys: Vec<usize>, values: Box<Column> },
}

impl Column {
    fn new(array: &ArrayRef) -> Self {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Self { len: array.len(), nulls, layout: Layout::new(array) }
    }

    /// `write` for one item. Inlined for plain numbers, which most fields of a wide table are.
    #[inline(always)]
    fn write_one(&self, at: usize, out: &mut Vec<u8>) {
        fn tagged<const WIDTH: usize>(bytes: &[u8], at: usize, out: &mut Vec<u8>) {
            let mut value = [NONE_NULL; 9];
            value[1..=WIDTH].copy_from_slice(&bytes[at * WIDTH..][..WIDTH]);
            out.extend_from_slice(&value[..=WIDTH]);
        }
        match (&self.nulls, &self.layout) {
            (None, Layout::Fixed { width: 4, bytes }) => tagged::<4>(bytes, at, out),
            (None, Layout::Fixed { width: 8, bytes }) => tagged::<8>(bytes, at, out),
            _ => self.write(at..at + 1, out),
        }
    }

    fn write(&self, items: Range<usize>, out: &mut Vec<u8>) {
        match &self.nulls {
            Some(nulls) if items.clone().any(|item| nulls.is_null(item)) => {
                out.push(SOME_NULL);
                for item in items {
                    out.push(nulls.is_valid(item).into());
                    if nulls.is_valid(item) {
                        self.layout.write(item..item + 1, out);
                    }
                }
            }
            _ => {
                out.push(NONE_NULL);
                self.layout.write(items, out);
            }
        }
    }

    fn dictionary_values(&self) -> Vec<Vec<ByteBuf>> {
        match &self.layout {
            Layout::List { items, .. } | Layout::FixedList { items, .. } => {
                items.dictionary_values()
            }
            Layout::Struct(fields) => fields.iter().flat_map(Self::dictionary_values).collect(),
            Layout::Dictionary { values, .. } => {
                let encoded = |at| {
                    let mut bytes = Vec::new();
                    values.write(at..at + 1, &mut bytes);
                    ByteBuf::from(bytes)
                };
                vec![(0..values.len).map(encoded).collect()]
            }
            _ => Vec::new(),
        }
    }
}

impl Layout {
    /// `schema::describe` has refused the types that are not met here.
    fn new(array: &ArrayRef) -> Self {
        fn widened(offsets: &[impl ArrowNativeType]) -> Vec<usize> {
            offsets.iter().map(|offset| offset.as_usize()).collect()
        }
        let child = |array| Box::new(Column::new(array));
        let data = array.to_data();
        let fixed =
            |width| Self::Fixed { width, bytes: data.buffers()[0].slice(data.offset() * width) };
        match array.data_type() {
            DataType::Null => Self::Struct(Vec::new()),
            DataType::Boolean => Self::Bits(array.as_boolean().values().clone()),
            DataType::FixedSizeBinary(width) => fixed(*width as usize),
            DataType::Utf8 | DataType::Binary => Self::Bytes {
                offsets: widened(&data.buffer::<i32>(0)[..=data.len()]),
                bytes: data.buffers()[1].clone(),
            },
            DataType::LargeUtf8 | DataType::LargeBinary => Self::Bytes {
                offsets: widened(&data.buffer::<i64>(0)[..=data.len()]),
                bytes: data.buffers()[1].clone(),
            },
            DataType::Utf8View => Self::Views(array.as_string_view().clone().to_binary_view()),
            DataType::BinaryView => Self::Views(array.as_binary_view().clone()),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Self::List { offsets: widened(list.offsets()), items: child(list.values()) }
            }
            DataType::LargeList(_) => {
                let list = array.as_list::<i64>();
                Self::List { offsets: widened(list.offsets()), items: child(list.values()) }
            }
            DataType::Map(..) => {
                let entries: ArrayRef = std::sync::Arc::new(array.as_map().entries().clone());
                let items = Box::new(Column::new(&entries));
                Self::List { offsets: widened(array.as_map().offsets()), items }
            }
            DataType::FixedSizeList(_, size) => Self::FixedList {
                size: *size as usize,
                items: child(array.as_fixed_size_list().values()),
            },
            DataType::Struct(_) => {
                Self::Struct(array.as_struct().columns().iter().map(Column::new).collect())
            }
            DataType::Dictionary(..) => {
                let (dictionary, values) =
                    (array.as_any_dictionary(), array.as_any_dictionary().values());
                let keys =
                    if values.is_empty() { Vec::new() } else { dictionary.normalized_keys() };
                Self::Dictionary { keys, values: child(values) }
            }
            other => fixed(other.primitive_width().expect("a supported type")),
        }
    }

    /// None of `items` is null.
    fn write(&self, items: Range<usize>, out: &mut Vec<u8>) {
        let length = |length: usize| (length as u32).to_le_bytes();
        let mut string = |bytes: &[u8]| {
            out.extend_from_slice(&length(bytes.len()));
            out.extend_from_slice(bytes);
        };
        match self {
            Self::Bytes { offsets, bytes } => {
                items.for_each(|at| string(&bytes[offsets[at]..offsets[at + 1]]));
            }
            Self::Views(views) => items.for_each(|at| string(views.value(at))),
            Self::Bits(bits) => out.extend(items.map(|at| u8::from(bits.value(at)))),
            Self::Fixed { width, bytes } => {
                append(out, &bytes[items.start * width..items.end * width]);
            }
            Self::List { offsets, items: child } => items.for_each(|at| {
                out.extend_from_slice(&length(offsets[at + 1] - offsets[at]));
                child.write(offsets[at]..offsets[at + 1], out);
            }),
            Self::FixedList { size, items: child } => {
                items.for_each(|at| child.write(at * size..(at + 1) * size, out));
            }
            Self::Struct(fields) => {
                items.for_each(|at| fields.iter().for_each(|field| field.write(at..at + 1, out)));
            }
            Self::Dictionary { keys, values } => {
                items.for_each(|at| values.layout.write(keys[at]..keys[at] + 1, out));
            }
        }
    }
}

/// Spares single numbers a call to `memcpy`.
#[inline]
pub(super) fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    match bytes.len() {
        4 => out.extend_from_slice(&bytes[..4]),
        8 => out.extend_from_slice(&bytes[..8]),
        _ => out.extend_from_slice(bytes),
    }
}
