//! Formats say where rows end.

mod csv;
mod framed;

use serde::Deserialize;

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, Hash)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Format {
    Lines { terminator: u8 },
    Csv { separator: u8, crlf: bool },
    Fixed { width: u64 },
    Framed,
}

impl Format {
    pub(crate) fn width(self) -> Option<usize> {
        match self {
            Self::Fixed { width } => Some(width as usize),
            _ => None,
        }
    }

    pub(crate) fn splitter(self) -> Box<dyn Splitter> {
        match self {
            Self::Lines { terminator } => Box::new(Lines([terminator])),
            Self::Csv { separator, crlf } => Box::new(csv::Records::new(separator, crlf)),
            Self::Fixed { width } => Box::new(Fixed { width, missing: width }),
            Self::Framed => Box::new(framed::Framed::default()),
        }
    }

    /// Where each whole row in `bytes` ends.
    pub fn row_ends(self, bytes: &[u8]) -> Vec<u32> {
        let mut ends = Vec::new();
        self.splitter().split(bytes, &mut ends);
        ends
    }
}

/// Finds the ends of rows in a stream that arrives in blocks of any size.
pub trait Splitter {
    /// Pushes the offset just past each row that ends in `block`.
    fn split(&mut self, block: &[u8], ends: &mut Vec<u32>);

    /// The bytes that complete a last row which the stream left open, or why none can.
    fn ending(&mut self) -> Result<&[u8], String>;
}

struct Lines([u8; 1]);

impl Splitter for Lines {
    fn split(&mut self, block: &[u8], ends: &mut Vec<u32>) {
        push_line_ends(self.0[0], block, 0, ends);
    }

    fn ending(&mut self) -> Result<&[u8], String> {
        Ok(&self.0)
    }
}

fn push_line_ends(terminator: u8, bytes: &[u8], offset: usize, ends: &mut Vec<u32>) {
    ends.extend(memchr::memchr_iter(terminator, bytes).map(|at| (offset + at + 1) as u32));
}

struct Fixed {
    width: u64,
    /// The bytes that the current row still lacks.
    missing: u64,
}

impl Splitter for Fixed {
    fn split(&mut self, block: &[u8], ends: &mut Vec<u32>) {
        let len = block.len() as u64;
        while self.missing <= len {
            ends.push(self.missing as u32);
            self.missing += self.width;
        }
        self.missing -= len;
    }

    fn ending(&mut self) -> Result<&[u8], String> {
        let (width, held) = (self.width, self.width - self.missing);
        Err(format!("the data ends {held} bytes into a row of {width} bytes"))
    }
}

#[cfg(test)]
fn assert_splits_in_any_blocks(format: Format, rows: &[&[u8]]) {
    let text = rows.concat();
    let expected: Vec<usize> = (1..=rows.len()).map(|n| rows[..n].concat().len()).collect();
    for block_bytes in 1..=text.len() {
        let (mut splitter, mut found) = (format.splitter(), Vec::new());
        for (index, block) in text.chunks(block_bytes).enumerate() {
            let mut ends = Vec::new();
            splitter.split(block, &mut ends);
            found.extend(ends.iter().map(|&end| index * block_bytes + end as usize));
        }
        assert_eq!(found, expected, "blocks of {block_bytes}");
    }
}
