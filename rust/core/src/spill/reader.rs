//! Finds the records of a bucket in the runs, and reads them back.

use std::ops::Range;
use std::path::Path;

use super::{SpillFile, take_record};
use crate::buffer::Buffer;
use crate::cuts::steps;
use crate::error::{Error, Result};
use crate::store::Access;
use crate::worker::Worker;

/// Bounds the wait for a cancelled task.
const LARGEST_READ: u64 = 16 << 20;

/// Where some consecutive buckets lie in each run of some spill files.
pub struct Extents<'a> {
    files: &'a [SpillFile],
    /// For each file and each of its runs, the offsets that bound the buckets.
    offsets: Vec<Vec<u64>>,
    buckets: Range<usize>,
}

impl<'a> Extents<'a> {
    pub fn read(worker: &Worker, files: &'a [SpillFile], buckets: Range<usize>) -> Result<Self> {
        let wanted = 8 * buckets.start as u64..8 * (buckets.end as u64 + 1);
        let mut buffer = Buffer::with_capacity(8 * (buckets.len() + 1))?;
        let mut offsets = Vec::new();
        for file in files {
            let source = worker.open(&file.path, Access::Once)?;
            let mut of_file = Vec::with_capacity(file.indexes.len() * (buckets.len() + 1));
            for index in &file.indexes {
                buffer.clear();
                source.read(index + wanted.start..index + wanted.end, &mut buffer)?;
                of_file.extend(buffer.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)));
                worker.advance(0)?;
            }
            if !of_file.is_sorted() {
                return Err(damaged(&file.path));
            }
            offsets.push(of_file);
        }
        Ok(Self { files, offsets, buckets })
    }

    /// The ranges of each file that hold `buckets`.
    pub fn of(&self, buckets: Range<usize>) -> impl Iterator<Item = (&'a Path, Vec<Range<u64>>)> {
        let (first, last) = (buckets.start - self.buckets.start, buckets.end - self.buckets.start);
        self.files.iter().zip(&self.offsets).filter_map(move |(file, offsets)| {
            let runs = offsets.chunks(self.buckets.len() + 1);
            let ranges: Vec<_> =
                runs.map(|run| run[first]..run[last]).filter(|r| !r.is_empty()).collect();
            (!ranges.is_empty()).then_some((&*file.path, ranges))
        })
    }

    pub fn bytes(&self, bucket: usize) -> u64 {
        let ranges = self.of(bucket..bucket + 1).flat_map(|(_, ranges)| ranges);
        ranges.map(|range| range.end - range.start).sum()
    }

    /// Passes `visit` the slot and row of each record in the `share`th of every `shares` runs of
    /// a bucket. `window` has room for the longest record.
    pub fn stream(
        &self,
        worker: &Worker,
        bucket: usize,
        (share, shares): (usize, usize),
        width: Option<usize>,
        window: &mut Buffer,
        mut visit: impl FnMut(u32, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut turns = (0..shares).cycle();
        for (path, ranges) in self.of(bucket..bucket + 1) {
            let source = worker.open(path, Access::Once)?;
            for mut unread in ranges.into_iter().filter(|_| turns.next() == Some(share)) {
                while !unread.is_empty() && window.room() > 0 {
                    let end = unread.end.min(unread.start + window.room() as u64);
                    source.read(unread.start..end, window)?;
                    unread.start = end;
                    let mut rest = &window[..];
                    while let Some((slot, row)) = take_record(&mut rest, width) {
                        visit(slot, row)?;
                    }
                    let (len, left) = (window.len(), rest.len());
                    window.copy_within(len - left.., 0);
                    window.set_len(left);
                    worker.advance(0)?;
                }
                if !window.is_empty() {
                    return Err(damaged(path));
                }
            }
        }
        Ok(())
    }
}

/// A bucket in memory: its records, followed by the offset of the record in each slot.
pub struct Bucket {
    memory: Buffer,
    index_start: usize,
    width: Option<usize>,
}

impl Bucket {
    /// The memory that a bucket of this size takes.
    pub fn footprint(bytes: u64, rows: u64) -> u64 {
        bytes.next_multiple_of(4) + 4 * rows
    }

    pub fn with_capacity(footprint: u64, width: Option<usize>) -> Result<Self> {
        Ok(Self { memory: Buffer::with_capacity(footprint as usize)?, index_start: 0, width })
    }

    pub fn load(
        &mut self,
        worker: &Worker,
        extents: &Extents,
        bucket: usize,
        rows: usize,
    ) -> Result<()> {
        self.memory.clear();
        let mut last_path = Path::new("spill");
        for (path, ranges) in extents.of(bucket..bucket + 1) {
            let source = worker.open(path, Access::Once)?;
            for range in ranges.into_iter().flat_map(|range| steps(range, LARGEST_READ)) {
                source.read(range, &mut self.memory)?;
                worker.advance(0)?;
            }
            last_path = path;
        }
        let bytes = self.memory.len();
        self.index_start = bytes.next_multiple_of(4);
        self.memory.set_len(self.index_start + 4 * rows);
        let (records, index) = self.memory.split_at_mut(self.index_start);
        let index: &mut [u32] = bytemuck::cast_slice_mut(index);
        index.fill(u32::MAX);
        let (mut rest, mut offset) = (&records[..bytes], 0);
        while let Some((slot, _)) = take_record(&mut rest, self.width) {
            *index.get_mut(slot as usize).ok_or_else(|| damaged(last_path))? = offset;
            offset = (bytes - rest.len()) as u32;
        }
        if rest.is_empty() && !index.contains(&u32::MAX) { Ok(()) } else { Err(damaged(last_path)) }
    }

    /// Replaces `found` with the rows in `slots`.
    pub fn find<'a>(&'a self, slots: Range<usize>, found: &mut Vec<&'a [u8]>) {
        let (records, index) = self.memory.split_at(self.index_start);
        let index: &[u32] = bytemuck::cast_slice(index);
        found.clear();
        found.extend(index[slots].iter().map(|&offset| {
            take_record(&mut &records[offset as usize..], self.width).expect("checked on loading").1
        }));
    }
}

fn damaged(path: &Path) -> Error {
    Error::damaged(path, "the spill is damaged")
}
