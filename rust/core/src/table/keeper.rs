//! Builds the segments of a piece from the blocks of a scan.

use super::{Kept, Segment};
use crate::buffer::Buffer;
use crate::cuts::steps;
use crate::error::Result;
use crate::format::Format;
use crate::scan::Piece;
use crate::store::{Access, Source};
use crate::worker::Worker;

const SEGMENT_BYTES: u64 = 64 << 20;
/// The pages that a segment's bytes and offsets fill only in part.
const SEGMENT_OVERHEAD: u64 = 16 << 10;
/// Smaller pieces are copied, as that is faster.
const SMALLEST_MAPPED_PIECE: u64 = 256 << 10;
/// Well below the number of mappings that a process may have.
const MOST_MAPPED_PIECES: u64 = 16 << 10;
const USUAL_COMPRESSION: u64 = 4;

pub struct Keeper<'a> {
    piece: &'a Piece,
    width: Option<usize>,
    allowance: u64,
    /// The file, if its bytes are the rows and can be mapped.
    mappable: Option<Box<dyn Source>>,
    kept: Kept,
    sealed_bytes: u64,
    open: Option<OpenSegment>,
}

struct OpenSegment {
    /// `None` for bytes that will be mapped.
    copy: Option<Buffer>,
    offsets: Option<Buffer>,
    capacity: u64,
    len: u64,
    /// Where the last whole row ends.
    whole: u64,
    rows: u64,
}

impl<'a> Keeper<'a> {
    pub fn new(worker: &Worker, piece: &'a Piece, format: Format, allowance: u64) -> Result<Self> {
        let mut mappable = None;
        let smallest =
            (allowance / MOST_MAPPED_PIECES).clamp(SMALLEST_MAPPED_PIECE, SEGMENT_BYTES / 4);
        if piece.is_plain() && piece.stop - piece.start >= smallest {
            mappable =
                Some(worker.open(&piece.path, Access::Sequential)?).filter(|file| file.can_map());
        }
        let kept = Kept::new(&worker.cache);
        Ok(Self {
            piece,
            width: format.width(),
            allowance,
            mappable,
            kept,
            sealed_bytes: 0,
            open: None,
        })
    }

    /// The width of the rows, if they can be mapped without a scan.
    pub fn mappable_width(&self) -> Option<u64> {
        self.mappable.as_ref().and(self.width).map(|width| width as u64)
    }

    /// Maps rows of one width. `None` if they exceed the allowance.
    pub fn map_all(mut self, worker: &Worker, width: u64) -> Result<Option<Kept>> {
        let Some(file) = self.mappable else { return Ok(None) };
        for range in steps(self.piece.start..self.piece.stop, SEGMENT_BYTES.next_multiple_of(width))
        {
            let len = range.end - range.start;
            if !self.kept.charge(len + SEGMENT_OVERHEAD, self.allowance) {
                return Ok(None);
            }
            self.kept.segments.push(Segment {
                bytes: file.load(range)?,
                rows: len / width,
                offsets: None,
            });
            worker.advance(len)?;
        }
        Ok(Some(self.kept))
    }

    /// Adds a block of the scan. False if that would exceed the allowance.
    pub fn push(&mut self, block: &[u8], ends: &[u32]) -> Result<bool> {
        let len = block.len() as u64;
        let offset_bytes = if self.width.is_some() { 0 } else { size_of_val(ends) };
        if !self.kept.charge(len + offset_bytes as u64, self.allowance) {
            return Ok(false);
        }
        let fits = |open: &&mut OpenSegment| {
            open.len + len <= open.capacity
                && open.offsets.as_ref().is_none_or(|offsets| offsets.room() >= offset_bytes)
        };
        if self.open.as_mut().filter(fits).is_none() && !self.start_segment(len, offset_bytes)? {
            return Ok(false);
        }
        let open = self.open.as_mut().expect("a segment was started");
        if let Some(copy) = &mut open.copy {
            copy.extend(block);
        }
        if let Some(offsets) = &mut open.offsets {
            let from = offsets.len();
            offsets.set_len(from + offset_bytes);
            let slots: &mut [u32] = bytemuck::cast_slice_mut(&mut offsets[from..]);
            slots.iter_mut().zip(ends).for_each(|(slot, end)| *slot = open.len as u32 + end);
        }
        if let Some(&end) = ends.last() {
            open.whole = open.len + u64::from(end);
        }
        open.len += len;
        open.rows += ends.len() as u64;
        Ok(true)
    }

    /// Seals the open segment, and moves its unfinished row to a new one with room for a block.
    fn start_segment(&mut self, block_bytes: u64, offset_bytes: usize) -> Result<bool> {
        let previous = self.open.take();
        let (whole, carried) =
            previous.as_ref().map_or((0, 0), |old| (old.whole, old.len - old.whole));
        if !self.kept.charge(carried + SEGMENT_OVERHEAD, self.allowance) {
            return Ok(false);
        }
        let start = self.piece.start + self.sealed_bytes + whole;
        let unread = self.piece.stop.saturating_sub(start);
        // The line end that a file lacked cannot be mapped.
        let mapped = self.mappable.is_some() && carried + block_bytes <= unread;
        let expected = if self.piece.is_plain() {
            unread
        } else {
            (USUAL_COMPRESSION * self.piece.stop).max(self.sealed_bytes + whole)
        };
        let mut capacity = expected.min(SEGMENT_BYTES).max(2 * carried + block_bytes);
        let mut copy = None;
        if mapped {
            capacity = capacity.min(unread);
        } else {
            let copy = copy.insert(Buffer::with_capacity(capacity as usize)?);
            match (previous.as_ref().and_then(|old| old.copy.as_ref()), &self.mappable) {
                (Some(old), _) => copy.extend(&old[whole as usize..]),
                (None, Some(file)) => file.read(start..start + carried, copy)?,
                (None, None) => {}
            }
        }
        let mut offsets = None;
        if self.width.is_none() {
            let blocks = capacity.min(SEGMENT_BYTES).div_ceil(block_bytes) as usize;
            let likely = (offset_bytes + 1024) * (blocks + blocks / 4 + 1);
            offsets.insert(Buffer::with_capacity(likely)?).extend(&0u32.to_ne_bytes());
        }
        self.seal(previous)?;
        self.kept.refund(carried);
        self.open = Some(OpenSegment { copy, offsets, capacity, len: carried, whole: 0, rows: 0 });
        Ok(true)
    }

    fn seal(&mut self, open: Option<OpenSegment>) -> Result<()> {
        let Some(open) = open.filter(|open| open.rows > 0) else { return Ok(()) };
        let start = self.piece.start + self.sealed_bytes;
        let bytes = match (open.copy, &self.mappable) {
            (Some(mut copy), _) => {
                copy.set_len(open.whole as usize);
                copy.freeze()
            }
            (None, Some(file)) => file.load(start..start + open.whole)?,
            (None, None) => unreachable!("bytes that cannot be mapped are copied"),
        };
        self.sealed_bytes += open.whole;
        let offsets = open.offsets.map(Buffer::freeze);
        self.kept.segments.push(Segment { bytes, rows: open.rows, offsets });
        Ok(())
    }

    pub fn finish(mut self) -> Result<Kept> {
        let open = self.open.take();
        self.seal(open)?;
        Ok(self.kept)
    }
}
