//! Writes record batches, on the caller's thread, since all of a file's share its dictionaries.

use arrow_ipc::CompressionType;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{DictionaryHandling, FileWriter, IpcWriteOptions, StreamWriter};
use arrow_schema::SchemaRef;

use crate::rows::BatchBuilder;
use crate::writer::{GroupWriter, Settings};
use crate::{Compression, Container, Result, Template};

struct Writer {
    batches: BatchBuilder,
    framing: Framing,
}

enum Framing {
    File(FileWriter<Vec<u8>>),
    Stream(StreamWriter<Vec<u8>>),
}

pub fn schema_of(template: &Template) -> Result<SchemaRef> {
    Ok(StreamReader::try_new(&template.empty[..], None)?.schema())
}

pub fn writer(settings: &Settings) -> Result<Box<dyn GroupWriter>> {
    let template = &settings.template;
    let schema = schema_of(template)?;
    let options = IpcWriteOptions::default();
    let options = match settings.compression {
        Compression::Zst => options
            .try_with_compression(Some(CompressionType::ZSTD))?
            .try_with_compression_level(Some(settings.level as i32))?,
        Compression::Lz4 => options.try_with_compression(Some(CompressionType::LZ4_FRAME))?,
        _ => options,
    };
    let framing = if template.container == Container::ArrowFile {
        // A file may add to a dictionary, but not replace it.
        let options = options.with_dictionary_handling(DictionaryHandling::Delta);
        Framing::File(FileWriter::try_new_with_options(Vec::new(), &schema, options)?)
    } else {
        Framing::Stream(StreamWriter::try_new_with_options(Vec::new(), &schema, options)?)
    };
    Ok(Box::new(Writer { batches: BatchBuilder::new(schema, &template.categories), framing }))
}

impl GroupWriter for Writer {
    fn write(&mut self, rows: Vec<u8>) -> Result<Vec<u8>> {
        let mut rest = &rows[..];
        while !rest.is_empty() {
            let batch = self.batches.take(&mut rest, i32::MAX as usize)?;
            match &mut self.framing {
                Framing::File(file) => file.write(&batch),
                Framing::Stream(stream) => stream.write(&batch),
            }?;
        }
        Ok(rows)
    }

    fn output(&mut self) -> &mut Vec<u8> {
        match &mut self.framing {
            Framing::File(file) => file.get_mut(),
            Framing::Stream(stream) => stream.get_mut(),
        }
    }

    fn finish(&mut self) -> Result<()> {
        Ok(match &mut self.framing {
            Framing::File(file) => file.finish(),
            Framing::Stream(stream) => stream.finish(),
        }?)
    }
}
