//! Groups rows by bucket in a fixed amount of memory, and writes a run whenever that is full.

use std::path::Path;

use super::{LONGEST_HEADER, header};
use crate::buffer::{Buffer, prefetch};
use crate::cuts::Cuts;
use crate::error::Result;
use crate::store::Appender;
use crate::worker::Worker;

/// Each bucket leaves half a page unused on average, so pages are small beside its share.
const PAGES_PER_BUCKET: usize = 8;
const SMALLEST_PAGE: usize = 256;

/// Where a bucket's next byte goes, and where its page ends.
#[derive(Clone, Copy, Default)]
struct Cursor {
    at: usize,
    end: usize,
}

pub struct SpillWriter<'a> {
    worker: &'a Worker,
    buckets: &'a Cuts,
    width: Option<usize>,
    /// Handed out to buckets a page at a time, so that any skew fills it.
    arena: Buffer,
    page_bytes: usize,
    handed_out: usize,
    cursors: Vec<Cursor>,
    pages: Vec<Vec<usize>>,
    file: Appender<'a>,
    indexes: Vec<u64>,
}

impl<'a> SpillWriter<'a> {
    /// `run_bytes` is at least the longest row.
    pub fn new(
        worker: &'a Worker,
        path: &Path,
        buckets: &'a Cuts,
        width: Option<usize>,
        run_bytes: usize,
        expected_bytes: u64,
    ) -> Result<Self> {
        let page_bytes = (run_bytes / buckets.len() / PAGES_PER_BUCKET).max(SMALLEST_PAGE);
        let arena_bytes = run_bytes + LONGEST_HEADER + page_bytes;
        let mut arena = Buffer::with_capacity(arena_bytes)?;
        arena.set_len(arena_bytes);
        Ok(Self {
            worker,
            buckets,
            width,
            arena,
            page_bytes,
            handed_out: 0,
            cursors: vec![Cursor::default(); buckets.len()],
            pages: vec![Vec::new(); buckets.len()],
            file: Appender::create(&*worker.store, path, expected_bytes)?,
            indexes: Vec::new(),
        })
    }

    #[inline]
    pub fn push(&mut self, position: u64, row: &[u8]) -> Result<()> {
        let (bucket, slot) = self.buckets.locate(position);
        let (header, header_bytes) = header(slot as u32, row.len(), self.width);
        let cursor = &mut self.cursors[bucket];
        if cursor.at + LONGEST_HEADER + row.len() > cursor.end {
            return self.push_across_pages(bucket, [&header[..header_bytes], row]);
        }
        self.arena[cursor.at..][..LONGEST_HEADER].copy_from_slice(&header);
        self.arena[cursor.at + header_bytes..][..row.len()].copy_from_slice(row);
        cursor.at += header_bytes + row.len();
        // There are too many buckets for the hardware to follow.
        prefetch(self.arena.as_ptr().wrapping_add(cursor.at + 64));
        prefetch(self.arena.as_ptr().wrapping_add(cursor.at + 128));
        Ok(())
    }

    #[cold]
    fn push_across_pages(&mut self, bucket: usize, record: [&[u8]; 2]) -> Result<()> {
        let most = (record[0].len() + record[1].len()).next_multiple_of(self.page_bytes);
        if self.handed_out + most > self.arena.len() {
            self.write_run()?;
        }
        let cursor = &mut self.cursors[bucket];
        for mut bytes in record {
            while !bytes.is_empty() {
                if cursor.at == cursor.end {
                    *cursor =
                        Cursor { at: self.handed_out, end: self.handed_out + self.page_bytes };
                    self.pages[bucket].push(self.handed_out);
                    self.handed_out += self.page_bytes;
                }
                let (head, rest) = bytes.split_at(bytes.len().min(cursor.end - cursor.at));
                self.arena[cursor.at..][..head.len()].copy_from_slice(head);
                cursor.at += head.len();
                bytes = rest;
            }
        }
        Ok(())
    }

    fn write_run(&mut self) -> Result<()> {
        let mut index = vec![self.file.written().to_le_bytes()];
        for (pages, cursor) in self.pages.iter_mut().zip(&mut self.cursors) {
            for start in pages.drain(..) {
                let end = start + self.page_bytes;
                self.file
                    .write(&self.arena[start..if end == cursor.end { cursor.at } else { end }])?;
                self.worker.advance(0)?;
            }
            *cursor = Cursor::default();
            index.push(self.file.written().to_le_bytes());
        }
        self.handed_out = 0;
        self.indexes.push(self.file.written());
        self.file.write(index.as_flattened())
    }

    /// Returns the offset of each run's index.
    pub fn finish(mut self) -> Result<Vec<u64>> {
        if self.handed_out > 0 {
            self.write_run()?;
        }
        self.file.finish()?;
        Ok(self.indexes)
    }
}
