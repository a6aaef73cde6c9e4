//! CSV records, whose quoted fields may hold line breaks.
//!
//! A line without a quote is a record, so only lines with one go through the parser.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};
use memchr::{memchr, memrchr};

use super::{Splitter, push_line_ends};

pub struct Records {
    parser: Reader,
    /// The parser has seen the start of a record, and not its end.
    in_record: bool,
    crlf: bool,
    /// The parser must put the fields somewhere.
    fields: [u8; 4096],
    field_ends: [usize; 256],
}

impl Records {
    pub fn new(separator: u8, crlf: bool) -> Self {
        let parser =
            ReaderBuilder::new().delimiter(separator).terminator(Terminator::Any(b'\n')).build();
        let mut records =
            Self { parser, in_record: false, crlf, fields: [0; _], field_ends: [0; _] };
        // The parser drops a byte order mark from its first input; here that would be row bytes.
        records.parse(b"\n");
        records.in_record = false;
        records
    }

    /// Returns how many bytes belong to the current record.
    fn parse(&mut self, bytes: &[u8]) -> usize {
        let (result, consumed, ..) =
            self.parser.read_record(bytes, &mut self.fields, &mut self.field_ends);
        self.in_record = result != ReadRecordResult::Record;
        consumed
    }
}

impl Splitter for Records {
    fn split(&mut self, block: &[u8], ends: &mut Vec<u32>) {
        let mut at = 0;
        while at < block.len() {
            if !self.in_record {
                let rest = &block[at..];
                let unquoted = &rest[..memchr(b'"', rest).unwrap_or(rest.len())];
                if let Some(last) = memrchr(b'\n', unquoted) {
                    push_line_ends(b'\n', &unquoted[..=last], at, ends);
                    at += last + 1;
                    if at == block.len() {
                        return;
                    }
                }
            }
            at += self.parse(&block[at..]);
            if !self.in_record {
                ends.push(at as u32);
            }
        }
    }

    fn ending(&mut self) -> Result<&[u8], String> {
        self.parse(b"\n");
        if self.in_record {
            return Err("a quoted field is never closed".into());
        }
        // Strict readers refuse a file that mixes line ends.
        Ok(if self.crlf { b"\r\n" } else { b"\n" })
    }
}

#[cfg(test)]
mod tests {
    use crate::format::{Format, assert_splits_in_any_blocks};

    #[test]
    fn records_do_not_depend_on_where_blocks_end() {
        let records: [&[u8]; 7] = [
            b"a;b\n",
            b"\n",
            b"\"two\nlines\";\"say \"\"hi\"\"\n\"\r\n",
            b"a 5\" nail;x\n",
            b"\xef\xbb\xbf\"open\n",
            b"x,\"comma is no separator\n",
            b";\"\"\n",
        ];
        assert_splits_in_any_blocks(Format::Csv { separator: b';', crlf: false }, &records);
    }
}
