//! Decodes the blocks of a bzip2 file side by side.
//!
//! A block starts at any bit, with a mark that data may also hold by chance. Each is decoded as a
//! stream of its own, so its checksum tells whether it was cut right.

use std::io::{BufRead, Read};
use std::sync::LazyLock;

use bzip2::bufread::BzDecoder;
use memchr::memmem::Finder;

use super::{Consume, Reach};
use crate::error::Result;
use crate::threads;

const BLOCK_MARK: u64 = 0x3141_5926_5359;
const END_MARK: u64 = 0x1772_4538_5090;
const MARK_BITS: usize = 48;
const CHECKSUM_BITS: usize = 32;
const HEADER_BYTES: usize = 4;
/// 900,000 symbols of the longest code.
const LARGEST_BLOCK_BYTES: usize = 3 << 20;
const SEARCH_BYTES: usize = 32 << 10;

/// Stops short at all that is irregular, having passed on only blocks that their checksums confirm.
pub fn decode(input: impl BufRead + Send, threads: usize, consume: Consume) -> Result<Reach> {
    let mut blocks = Blocks { input, held: Vec::new(), at: 0, stream: None };
    let mut is_sound = true;
    // What is irregular comes last, as a `None`.
    let streams = std::iter::from_fn(|| {
        let next = is_sound.then(|| blocks.next_as_stream())?;
        is_sound = next.is_some();
        next.map_or(Some(None), |stream| stream.map(Some))
    });
    let decode = |stream: Option<Vec<u8>>| {
        let mut bytes = Vec::new();
        BzDecoder::new(&stream?[..]).read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    let mut reach = Reach::Whole;
    threads::in_order(streams, threads, decode, |bytes| match bytes {
        Some(bytes) => consume(&bytes),
        None => {
            reach = Reach::Short;
            Ok(false)
        }
    })?;
    Ok(reach)
}

struct Blocks<R> {
    input: R,
    held: Vec<u8>,
    /// The bit of `held` at which the next mark starts.
    at: usize,
    /// The header of the open stream, and the checksum of its blocks so far.
    stream: Option<([u8; HEADER_BYTES], u32)>,
}

impl<R: BufRead> Blocks<R> {
    /// `None` if the file is irregular here, and `Some(None)` at its end.
    fn next_as_stream(&mut self) -> Option<Option<Vec<u8>>> {
        loop {
            self.held.drain(..self.at / 8);
            self.at %= 8;
            self.hold(SEARCH_BYTES)?;
            let Some((header, combined)) = self.stream else {
                match self.held[..] {
                    [] => return Some(None),
                    [b'B', b'Z', b'h', level @ b'1'..=b'9', ..] => {
                        self.stream = Some(([b'B', b'Z', b'h', level], 0));
                    }
                    _ => return None,
                }
                self.at = 8 * HEADER_BYTES;
                continue;
            };
            let (start, mark) = (self.at, self.bits(self.at, MARK_BITS)?);
            let checksum = self.bits(start + MARK_BITS, CHECKSUM_BITS)? as u32;
            self.at += MARK_BITS + CHECKSUM_BITS;
            match mark {
                END_MARK if checksum == combined => {
                    (self.stream, self.at) = (None, self.at.next_multiple_of(8));
                }
                BLOCK_MARK => {
                    self.stream = Some((header, combined.rotate_left(1) ^ checksum));
                    self.at = self.next_mark()?;
                    return self.as_stream(header, start, checksum).map(Some);
                }
                _ => return None,
            }
        }
    }

    /// Reads on until `bytes` are held, or the file ends.
    fn hold(&mut self, bytes: usize) -> Option<usize> {
        let missing = bytes.saturating_sub(self.held.len()) as u64;
        self.input.by_ref().take(missing).read_to_end(&mut self.held).ok()
    }

    fn bits(&self, at: usize, count: usize) -> Option<u64> {
        let bytes = self.held.get(at / 8..(at + count).div_ceil(8))?;
        let word = bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        Some((word >> (8 * bytes.len() - at % 8 - count)) & ((1 << count) - 1))
    }

    fn next_mark(&mut self) -> Option<usize> {
        // A mark that starts `shift` bits into a byte fills the five bytes after it.
        static FINDERS: LazyLock<Vec<(u64, usize, Finder)>> = LazyLock::new(|| {
            let finder = |mark: u64, shift: usize| {
                (mark, shift, Finder::new(&(mark >> shift).to_be_bytes()[3..]).into_owned())
            };
            (0..8).flat_map(|shift| [finder(BLOCK_MARK, shift), finder(END_MARK, shift)]).collect()
        });
        for from in (self.at / 8..LARGEST_BLOCK_BYTES).step_by(SEARCH_BYTES) {
            self.hold(from + SEARCH_BYTES + 8)?;
            let searched = self.held.get(from + 1..self.held.len().min(from + SEARCH_BYTES + 6))?;
            let found = FINDERS.iter().filter_map(|(mark, shift, finder)| {
                let mut starts = finder.find_iter(searched).map(|byte| 8 * (from + byte) + shift);
                starts.find(|&at| at >= self.at && self.bits(at, MARK_BITS) == Some(*mark))
            });
            if let Some(first) = found.min() {
                return Some(first);
            }
        }
        None
    }

    /// A whole stream of the one block from `start` up to the next mark.
    fn as_stream(
        &self,
        header: [u8; HEADER_BYTES],
        start: usize,
        checksum: u32,
    ) -> Option<Vec<u8>> {
        let (bytes, odd_bits) = ((self.at - start) / 8, (self.at - start) % 8);
        let shifted = self.held[start / 8..][..=bytes]
            .windows(2)
            .map(|pair| (u16::from_be_bytes([pair[0], pair[1]]) >> (8 - start % 8)) as u8);
        let odd = u128::from(self.bits(self.at - odd_bits, odd_bits)?);
        let tail =
            (odd << MARK_BITS | u128::from(END_MARK)) << CHECKSUM_BITS | u128::from(checksum);
        let tail_bits = odd_bits + MARK_BITS + CHECKSUM_BITS;
        let tail =
            (tail << (128 - tail_bits)).to_be_bytes().into_iter().take(tail_bits.div_ceil(8));
        Some(header.into_iter().chain(shifted).chain(tail).collect())
    }
}
