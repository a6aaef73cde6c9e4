//! Gzip: zlib-rs reads streams, and libdeflate writes blocks.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;
use libdeflater::{CompressionLvl, Compressor};

use super::{junk, only_padding_follows};
use crate::buffer::Buffer;

const FIRST_MAGIC_BYTE: u8 = 0x1f;

/// Like flate2's `MultiGzDecoder`, which however rejects zero padding.
pub struct Members<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Members<R> {
    pub fn new(input: R) -> Self {
        Self(Some(GzDecoder::new(input)))
    }
}

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.0.take() {
            let read = member.read(out)?;
            if read > 0 {
                self.0 = Some(member);
                return Ok(read);
            }
            let mut input = member.into_inner();
            if !only_padding_follows(&mut input)? {
                if input.fill_buf()?[0] != FIRST_MAGIC_BYTE {
                    return Err(junk());
                }
                self.0 = Some(GzDecoder::new(input));
            }
        }
        Ok(0)
    }
}

pub struct MemberEncoder(Compressor);

impl MemberEncoder {
    pub fn new(level: i32) -> Self {
        Self(Compressor::new(CompressionLvl::new(level).unwrap_or_default()))
    }

    pub fn bound(&mut self, bytes: usize) -> usize {
        self.0.gzip_compress_bound(bytes)
    }

    /// Appends `bytes` as one member. `out` has room for their [`bound`](Self::bound).
    pub fn encode(&mut self, bytes: &[u8], out: &mut Buffer) {
        out.fill(|room| self.0.gzip_compress(bytes, room)).expect("the bound is enough");
    }
}

/// Above level 9, libdeflate parses near-optimally and needs far more.
pub fn encoder_memory(level: i32) -> u64 {
    if level > 9 { 9 << 20 } else { 1 << 20 }
}
