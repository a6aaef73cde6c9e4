//! Encodes record batches side by side, and joins them into a stream or a file.
//!
//! Each encoder writes a stream of its own, whose messages are taken over. A file is such a stream
//! with a footer that lists them.

use std::mem::{swap, take};

use arrow_ipc::convert::IpcSchemaEncoder;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{
    DictionaryHandling, DictionaryTracker, FileWriter, IpcWriteOptions, StreamWriter,
};
use arrow_ipc::{Block, CompressionType, Footer, FooterArgs, MetadataVersion};
use arrow_schema::SchemaRef;
use flatbuffers::FlatBufferBuilder;

use super::{END_OF_STREAM, parsed};
use crate::lanes::Lanes;
use crate::rows::BatchBuilder;
use crate::writer::{GroupWriter, Settings};
use crate::{Categories, Compression, Container, Result};

const MAGIC: &[u8] = b"ARROW1";
/// A marker, and the length of the header.
const PREFIX_BYTES: usize = 8;

pub struct Writer {
    schema: SchemaRef,
    options: IpcWriteOptions,
    categories: Vec<Categories>,
    lanes: Lanes<Encoder>,
    output: Vec<u8>,
    /// For a file.
    listing: Option<Listing>,
}

struct Encoder {
    batches: BatchBuilder,
    stream: StreamWriter<Vec<u8>>,
}

pub fn schema_of(stream: &[u8]) -> Result<SchemaRef> {
    Ok(StreamReader::try_new(stream, None)?.schema())
}

impl Writer {
    pub fn new(settings: &Settings) -> Result<Self> {
        let (schema, options) = (schema_of(&settings.template.empty)?, options(settings)?);
        let (output, listing) = if settings.container() == Container::ArrowFile {
            let mut file = FileWriter::try_new_with_options(Vec::new(), &schema, options.clone())?;
            let listing = Listing { end: file.get_ref().len(), ..Listing::default() };
            (take(file.get_mut()), Some(listing))
        } else {
            let stream = StreamWriter::try_new_with_options(Vec::new(), &schema, options.clone());
            (take(stream?.get_mut()), None)
        };
        let (categories, lanes) = (settings.template.categories.clone(), settings.encoders());
        Ok(Self { schema, options, categories, lanes: Lanes::new(lanes), output, listing })
    }

    fn new_encoder(&self) -> Result<Encoder> {
        let mut stream =
            StreamWriter::try_new_with_options(Vec::new(), &self.schema, self.options.clone())?;
        stream.get_mut().clear();
        Ok(Encoder { batches: BatchBuilder::new(self.schema.clone(), &self.categories), stream })
    }

    fn take_over(&mut self, mut encoder: Encoder) -> Result<Encoder> {
        let messages = encoder.stream.get_mut();
        self.listing.iter_mut().try_for_each(|listing| listing.add(messages))?;
        if self.output.is_empty() {
            swap(&mut self.output, messages);
        } else {
            self.output.append(messages);
        }
        Ok(encoder)
    }
}

impl GroupWriter for Writer {
    fn write(&mut self, rows: Vec<u8>) -> Result<Vec<u8>> {
        let (mut encoder, spare) = match self.lanes.make_room() {
            Some((encoder, spare)) => (self.take_over(encoder?)?, spare),
            None => (self.new_encoder()?, Vec::new()),
        };
        self.lanes.start(rows, move |mut rows| {
            while !rows.is_empty() {
                encoder.stream.write(&encoder.batches.take(&mut rows, i32::MAX as usize)?)?;
            }
            Ok(encoder)
        })?;
        Ok(spare)
    }

    fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    fn finish(&mut self) -> Result<()> {
        while let Some((encoder, _)) = self.lanes.oldest() {
            self.take_over(encoder?)?;
        }
        self.output.extend(END_OF_STREAM);
        self.output.extend(self.listing.iter().flat_map(|listing| listing.footer(&self.schema)));
        Ok(())
    }
}

/// Where the messages of a file lie.
#[derive(Default)]
struct Listing {
    dictionaries: Vec<Block>,
    batches: Vec<Block>,
    end: usize,
}

impl Listing {
    fn add(&mut self, mut messages: &[u8]) -> Result<()> {
        while let Some(([.., a, b, c, d], rest)) = messages.split_first_chunk::<PREFIX_BYTES>() {
            let header_bytes = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
            let message = parsed(&rest[..header_bytes])?;
            let (head, body) = (PREFIX_BYTES + header_bytes, message.bodyLength());
            let is_batch = message.header_as_record_batch().is_some();
            let blocks = if is_batch { &mut self.batches } else { &mut self.dictionaries };
            blocks.push(Block::new(self.end as i64, head as i32, body));
            self.end += head + body as usize;
            messages = &messages[head + body as usize..];
        }
        Ok(())
    }

    fn footer(&self, schema: &SchemaRef) -> Vec<u8> {
        let (mut builder, mut ids) = (FlatBufferBuilder::new(), DictionaryTracker::new(true));
        let mut schemas = IpcSchemaEncoder::new().with_dictionary_tracker(&mut ids);
        let fields = FooterArgs {
            version: MetadataVersion::V5,
            schema: Some(schemas.schema_to_fb_offset(&mut builder, schema)),
            dictionaries: Some(builder.create_vector(&self.dictionaries)),
            recordBatches: Some(builder.create_vector(&self.batches)),
            custom_metadata: None,
        };
        let footer = Footer::create(&mut builder, &fields);
        builder.finish(footer, None);
        let footer = builder.finished_data();
        [footer, &(footer.len() as u32).to_le_bytes(), MAGIC].concat()
    }
}

fn options(settings: &Settings) -> Result<IpcWriteOptions> {
    let mut options = IpcWriteOptions::default();
    if settings.container() == Container::ArrowFile {
        // A file may add to a dictionary, but not replace it.
        options = options.with_dictionary_handling(DictionaryHandling::Delta);
    }
    Ok(match settings.compression {
        Compression::Zst => options
            .try_with_compression(Some(CompressionType::ZSTD))?
            .try_with_compression_level(Some(settings.level as i32))?,
        Compression::Lz4 => options.try_with_compression(Some(CompressionType::LZ4_FRAME))?,
        _ => options,
    })
}
