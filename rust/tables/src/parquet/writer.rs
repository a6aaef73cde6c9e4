//! Encodes row groups side by side, and joins them into a file.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::{BrotliLevel, Compression as Codec, GzipLevel, Type as Physical, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, SchemaDescPtr};

use super::{categorical, physical};
use crate::lanes::{Encoded, Lanes};
use crate::rows::BatchBuilder;
use crate::writer::{GroupWriter, Settings};
use crate::{Categories, Compression, Result};

const BATCH_BYTES: usize = 256 << 10;
/// A column that is being written has a dictionary and a compressor, which take megabytes. So the
/// fields of a wider table are written one after another.
pub const MOST_WRITTEN_AT_ONCE: usize = 4;

enum Chunk {
    Plain(ArrowColumnChunk),
    Categorical(Bytes, ColumnCloseResult),
}

pub struct Writer {
    file: SerializedFileWriter<Vec<u8>>,
    encoder: Arc<GroupEncoder>,
    lanes: Lanes<Vec<Chunk>>,
}

impl Writer {
    pub fn new(settings: &Settings) -> Result<Self> {
        let empty = Bytes::copy_from_slice(&settings.template.empty);
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&empty)?;
        let (about, codec) = (metadata.file_metadata(), codec(settings)?);
        let stored = about.schema_descr_ptr();
        // In a random order, every page has about the same least and greatest value.
        let properties = WriterProperties::builder()
            .set_key_value_metadata(about.key_value_metadata().cloned())
            .set_compression(codec)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let plain =
            settings.template.plain_leaves.iter().filter_map(|&leaf| stored.columns().get(leaf));
        let properties = plain.fold(properties, |properties, leaf| {
            properties.set_column_dictionary_enabled(leaf.path().clone(), false)
        });
        let properties = Arc::new(properties.build());
        let schema = Arc::new(physical::of_rows(&stored)?);
        let stand_in = SerializedFileWriter::new(
            std::io::sink(),
            physical::writable(&stored)?,
            properties.clone(),
        )?;
        let categories = schema.fields().iter().map(|field| {
            let named = settings.template.categories.iter().find(|c| c.field == *field.name());
            // Fields may share a name.
            named.filter(|_| *field.data_type() == DataType::Binary).cloned()
        });
        Ok(Self {
            file: SerializedFileWriter::new(Vec::new(), stored.root_schema_ptr(), properties)?,
            encoder: Arc::new(GroupEncoder {
                writers: ArrowRowGroupWriterFactory::try_new(&stand_in, schema.clone())?,
                categories: categories.collect(),
                schema,
                stored,
                codec,
            }),
            lanes: Lanes::new(settings.encoders()),
        })
    }

    fn append(&mut self, (chunks, buffer): Encoded<Vec<Chunk>>) -> Result<Vec<u8>> {
        let mut group = self.file.next_row_group()?;
        for chunk in chunks? {
            match chunk {
                Chunk::Plain(chunk) => chunk.append_to_row_group(&mut group),
                Chunk::Categorical(bytes, closed) => group.append_column(&bytes, closed),
            }?;
        }
        group.close()?;
        Ok(buffer)
    }
}

impl GroupWriter for Writer {
    fn write(&mut self, rows: Vec<u8>) -> Result<Vec<u8>> {
        let (encoder, finished) = (self.encoder.clone(), self.lanes.make_room());
        self.lanes.start(rows, move |rows| encoder.encode(rows))?;
        finished.map_or(Ok(Vec::new()), |encoded| self.append(encoded))
    }

    fn output(&mut self) -> &mut Vec<u8> {
        self.file.inner_mut()
    }

    fn finish(&mut self) -> Result<()> {
        while let Some(encoded) = self.lanes.oldest() {
            self.append(encoded)?;
        }
        self.file.finish()?;
        Ok(())
    }
}

struct GroupEncoder {
    schema: SchemaRef,
    stored: SchemaDescPtr,
    codec: Codec,
    writers: ArrowRowGroupWriterFactory,
    /// For each top-level field.
    categories: Vec<Option<Categories>>,
}

impl GroupEncoder {
    fn encode(&self, mut rows: &[u8]) -> Result<Vec<Chunk>> {
        let (fields, leaves) = (self.schema.fields(), self.stored.num_columns());
        let mut writers: Vec<Vec<_>> = fields.iter().map(|_| Vec::new()).collect();
        for (leaf, writer) in self.writers.create_column_writers(0)?.into_iter().enumerate() {
            writers[self.stored.get_column_root_idx(leaf)].push(writer);
        }
        let mut waiting = vec![Vec::new(); fields.len()];
        let mut batches = BatchBuilder::new(self.schema.clone(), &[]);
        while !rows.is_empty() {
            let batch = batches.take(&mut rows, BATCH_BYTES.max(8192 * leaves))?;
            for (index, array) in batch.columns().iter().enumerate() {
                if leaves <= MOST_WRITTEN_AT_ONCE && self.categories[index].is_none() {
                    write(&fields[index], array, &mut writers[index])?;
                } else {
                    waiting[index].push(array.clone());
                }
            }
        }
        let mut chunks = Vec::new();
        for (index, (mut writers, arrays)) in writers.into_iter().zip(waiting).enumerate() {
            if let Some(categories) = &self.categories[index] {
                let column = self.stored.column(chunks.len());
                let arrays: Vec<_> = arrays.iter().map(|array| array.as_binary().clone()).collect();
                let (bytes, closed) = categorical::write(column, self.codec, categories, &arrays)?;
                chunks.push(Chunk::Categorical(bytes, closed));
                continue;
            }
            for array in arrays {
                write(&fields[index], &array, &mut writers)?;
            }
            for writer in writers {
                let (mut chunk, column) = (writer.close()?, self.stored.column(chunks.len()));
                if column.physical_type() == Physical::INT96 {
                    chunk.close_mut().metadata = relabelled(&chunk.close().metadata, column)?;
                }
                chunks.push(Chunk::Plain(chunk));
            }
        }
        Ok(chunks)
    }
}

fn write(field: &Field, array: &ArrayRef, writers: &mut [ArrowColumnWriter]) -> Result<()> {
    for (leaf, writer) in compute_leaves(field, array)?.iter().zip(writers) {
        writer.write(leaf)?;
    }
    Ok(())
}

/// The same chunk as one of `column`, without the statistics of its former type.
fn relabelled(chunk: &ColumnChunkMetaData, column: ColumnDescPtr) -> Result<ColumnChunkMetaData> {
    Ok(ColumnChunkMetaData::builder(column)
        .set_compression(chunk.compression())
        .set_encodings_mask(*chunk.encodings_mask())
        .set_num_values(chunk.num_values())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_dictionary_page_offset(chunk.dictionary_page_offset())
        .set_data_page_offset(chunk.data_page_offset())
        .build()?)
}

fn codec(settings: &Settings) -> Result<Codec> {
    Ok(match settings.compression {
        Compression::None => Codec::UNCOMPRESSED,
        Compression::Snappy => Codec::SNAPPY,
        Compression::Gz => Codec::GZIP(GzipLevel::try_new(settings.level)?),
        Compression::Brotli => Codec::BROTLI(BrotliLevel::try_new(settings.level)?),
        Compression::Lz4 => Codec::LZ4_RAW,
        Compression::Lz4Hadoop => Codec::LZ4,
        Compression::Zst => Codec::ZSTD(ZstdLevel::try_new(settings.level as i32)?),
    })
}
