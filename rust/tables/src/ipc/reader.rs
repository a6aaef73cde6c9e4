//! Reads record batches, each of which is in memory as a whole.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader, read_footer_length};
use arrow_ipc::writer::StreamWriter;
use arrow_ipc::{CompressionType, Message, root_as_footer};
use bytes::Bytes;

use super::{END_OF_STREAM, parsed};
use crate::file::{Cursor, File};
use crate::rows::{Encoder, dictionary_values};
use crate::weight::Weight;
use crate::{Compression, Consume, Container, Error, Group, Inspected, Result, Template, schema};

const USUAL_COMPRESSION: u64 = 3;
/// The footer's length and the magic number.
const TRAILER_BYTES: u64 = 10;
const CONTINUATION: [u8; 4] = [0xff; 4];

pub fn inspect(container: Container, file: Arc<dyn File>) -> Result<Inspected> {
    let mut cursor = Cursor::new(file);
    let batches = match container {
        Container::ArrowFile => listed_batches(&cursor)?,
        _ => Vec::from_iter(first_streamed_batch(&cursor)?),
    };
    let first = batches.first().map(|batch| message_at(&cursor, batch.start)).transpose()?;
    let compression = match first {
        Some((_, header)) => compression(parsed(&header)?),
        None => Compression::None,
    };
    let ratio = if compression == Compression::None { 1 } else { USUAL_COMPRESSION };
    let group = |(batch, end): (&Range<u64>, u64)| {
        let size = batch.end - batch.start;
        let stored_bytes =
            if container == Container::ArrowFile { size } else { cursor.file.size() };
        let memory = size + size * ratio * u64::from(ratio > 1);
        Group { end, stored_bytes, decoded_bytes: stored_bytes * ratio, memory }
    };
    let groups = batches.iter().zip(1..).map(group).collect();

    let mut reader = open(container, &mut cursor, 0)?;
    let schema = reader.schema();
    let fields = schema.fields().iter().map(|f| Ok((f.name().clone(), schema::describe(f)?)));
    let fields = fields.collect::<Result<_>>()?;
    let mut categories: Vec<_> =
        schema.fields().iter().flat_map(|f| schema::dictionaries(f)).collect();
    if !categories.is_empty()
        && let Some(batch) = reader.next()
    {
        for (each, values) in categories.iter_mut().zip(dictionary_values(&batch?)) {
            each.values = values;
        }
    }
    let empty = StreamWriter::try_new(Vec::new(), &schema)?.into_inner()?.into();
    let template = Template {
        container,
        empty,
        leaves: 0,
        weight: Weight::in_arrow(&schema),
        categories,
        plain_leaves: Vec::new(),
    };
    Ok(Inspected { fields, rows: None, compression, template, groups })
}

pub fn decode(
    container: Container,
    file: Arc<dyn File>,
    groups: Range<usize>,
    window: u64,
    consume: Consume,
) -> Result<()> {
    let (mut cursor, mut encoder) = (Cursor::new(file), Encoder::new(consume));
    let is_stream = container == Container::ArrowStream;
    let count = if is_stream { usize::MAX } else { groups.len() };
    for batch in open(container, &mut cursor, groups.start)?.take(count) {
        let batch = batch?;
        let sizes = batch.columns().iter().map(|array| array.to_data().get_slice_memory_size());
        if sizes.sum::<std::result::Result<usize, _>>()? as u64 > window {
            return Err(Error::Window);
        }
        if !encoder.push(&batch)? {
            return Ok(());
        }
    }
    if is_stream && cursor.position < cursor.file.size() {
        return Err(Error::Invalid("junk after the end".into()));
    }
    encoder.flush();
    Ok(())
}

fn open(
    container: Container,
    cursor: &mut Cursor,
    first: usize,
) -> Result<Box<dyn RecordBatchReader + '_>> {
    if container == Container::ArrowStream {
        return Ok(Box::new(StreamReader::try_new(cursor, None)?));
    }
    let mut reader = FileReader::try_new(cursor, None)?;
    if first > 0 {
        reader.set_index(first)?;
    }
    Ok(Box::new(reader))
}

/// Where each batch of a file lies.
fn listed_batches(cursor: &Cursor) -> Result<Vec<Range<u64>>> {
    let length = read_footer_length(cursor.tail(TRAILER_BYTES)?[..].try_into()?)?;
    let tail = cursor.tail(TRAILER_BYTES + length as u64)?;
    let footer =
        root_as_footer(&tail[..length]).map_err(|error| Error::Invalid(error.to_string()))?;
    let within = |block: &arrow_ipc::Block| {
        let size = (block.metaDataLength() as u64).saturating_add(block.bodyLength() as u64);
        extent(cursor, block.offset() as u64, size)
    };
    footer.dictionaries().iter().flatten().try_for_each(|block| within(block).map(drop))?;
    footer.recordBatches().iter().flatten().map(within).collect()
}

fn first_streamed_batch(cursor: &Cursor) -> Result<Option<Range<u64>>> {
    // Without this marker, a stream that was cut between two batches would look whole.
    if cursor.tail(8)? != END_OF_STREAM[..] {
        return Err(Error::Invalid("it ends too early".into()));
    }
    let mut start = 0;
    loop {
        let (body, header) = message_at(cursor, start)?;
        if header.is_empty() {
            return Ok(None);
        }
        let message = parsed(&header)?;
        let end = extent(cursor, body, message.bodyLength() as u64)?.end;
        if message.header_as_record_batch().is_some() {
            return Ok(Some(start..end));
        }
        start = end;
    }
}

/// Where the body of a message starts, and its header.
fn message_at(cursor: &Cursor, mut start: u64) -> Result<(u64, Bytes)> {
    let mut word = || -> Result<[u8; 4]> {
        start += 4;
        Ok(cursor.fetch(start - 4..start)?[..].try_into()?)
    };
    let first = word()?;
    let length = u32::from_le_bytes(if first == CONTINUATION { word()? } else { first });
    let header = extent(cursor, start, length.into())?;
    Ok((header.end, cursor.fetch(header)?))
}

fn extent(cursor: &Cursor, start: u64, size: u64) -> Result<Range<u64>> {
    let end = start.checked_add(size).filter(|&end| end <= cursor.file.size());
    Ok(start..end.ok_or_else(|| Error::Invalid("it ends too early".into()))?)
}

fn compression(message: Message) -> Compression {
    match message.header_as_record_batch().and_then(|batch| batch.compression()) {
        None => Compression::None,
        Some(body) if body.codec() == CompressionType::ZSTD => Compression::Zst,
        Some(_) => Compression::Lz4,
    }
}
