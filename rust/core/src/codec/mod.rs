//! Codecs turn bytes into bytes.

mod allocator;
pub mod bzip2_blocks;
mod gzip;
pub mod gzip_chunks;
pub mod tables;
mod xz;
mod zstandard;
mod zstd_context;

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

pub use gzip::MemberEncoder;
pub use zstandard::FrameSink;

/// The most that each thread takes where several decode one file.
pub const THREAD_BYTES: u64 = 96 << 20;

/// Is given decoded bytes, for as long as it returns true.
pub type Consume<'a> = &'a mut dyn FnMut(&[u8]) -> Result<bool>;

/// How far a decoder on several threads got.
#[derive(PartialEq)]
pub enum Reach {
    /// To the end, or as far as was wanted.
    Whole,
    /// The rest is left to the decoder of streams, which also says what is wrong with a file.
    Short,
}

/// How an input is compressed.
#[derive(Clone, Copy, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    Gz,
    Zst,
    Xz,
    Bz2,
}

impl Codec {
    pub fn by_magic(first_bytes: &[u8]) -> Option<Self> {
        match first_bytes {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zst),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [b'B', b'Z', b'h', _, block @ ..] => {
                let is_marked = block.starts_with(b"1AY&SY") || block.starts_with(b"\x17rE8P\x90");
                is_marked.then_some(Self::Bz2)
            }
            _ => None,
        }
    }

    /// Reads every member or frame of `input`. One that needs more than `window` bytes is an error.
    /// Only xz has a use for `threads`.
    pub fn decoder<'a>(
        self,
        input: impl BufRead + 'a,
        window: u64,
        threads: usize,
        block_bytes: usize,
    ) -> io::Result<Box<dyn BufRead + 'a>> {
        let decoder: Box<dyn Read> = match self {
            Self::Gz => Box::new(gzip::Members::new(input)),
            Self::Zst => Box::new(zstandard::Frames::new(input, window)?),
            Self::Xz => Box::new(xz::Streams::new(input, window, threads)?),
            Self::Bz2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        };
        Ok(Box::new(BufReader::with_capacity(block_bytes, decoder)))
    }

    /// Says what a decoder's own complaint means for the file.
    pub fn explain(self, error: &io::Error, path: &Path) -> Error {
        if error.kind() == io::ErrorKind::OutOfMemory {
            return Error::Window { path: path.into() };
        }
        let name = match self {
            Self::Gz => "gzip",
            Self::Zst => "zstd",
            Self::Xz => "xz",
            Self::Bz2 => "bzip2",
        };
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::damaged(path, format!("truncated {name} data")),
            _ => Error::damaged(path, format!("corrupt {name} data ({error})")),
        }
    }
}

/// How an output is compressed.
#[derive(Deserialize)]
#[serde(tag = "codec", rename_all = "lowercase")]
pub enum Encoding {
    /// One member a block, so that each thread compresses what it gathered.
    Gz { level: i32 },
    /// One frame a part, from libzstd's own threads, since many readers stop after a frame.
    Zst { level: i32, threads: u32 },
    /// A Parquet or Arrow file.
    Table(rowdeal_tables::Settings),
}

impl Encoding {
    /// The memory that compressing takes: for gzip on each thread, for others on all together.
    pub fn memory(&self, part_bytes: u64) -> u64 {
        match *self {
            Self::Table(ref settings) => settings.memory(part_bytes),
            Self::Gz { level } => gzip::encoder_memory(level),
            Self::Zst { level, threads } => zstandard::encoder_memory(level, threads, part_bytes),
        }
    }
}

/// Skips the zeros with which tapes and some archivers pad a file; true if it ends there.
fn only_padding_follows(input: &mut impl BufRead) -> io::Result<bool> {
    let mut padded = false;
    loop {
        let bytes = input.fill_buf()?;
        let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
        match (bytes.len(), zeros) {
            (0, _) => return Ok(true),
            (_, 0) if padded => return Err(junk()),
            (_, 0) => return Ok(false),
            _ => input.consume(zeros),
        }
        padded = true;
    }
}

fn junk() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "junk after the end")
}
