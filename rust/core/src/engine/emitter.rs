//! One thread's end of the pipeline: copies rows into buffers, and sends those to the writer.

use std::mem;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::gather::Gather;
use crate::buffer::{Buffer, PREFETCH_ROWS, prefetch_row};
use crate::codec::{Encoding, MemberEncoder};
use crate::cuts::Cuts;
use crate::digest::{Tally, hash_row};
use crate::error::{Error, Result};
use crate::worker::Worker;

pub enum Message {
    Bytes { part: usize, loan: Loan },
    EndOfBlock,
}

/// A buffer that goes back to its thread when dropped.
pub struct Loan {
    buffer: Option<Buffer>,
    home: Sender<Buffer>,
}

impl Loan {
    pub fn buffer(&mut self) -> &mut Buffer {
        self.buffer.as_mut().expect("present until dropped")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            let _ = self.home.send(buffer);
        }
    }
}

struct Pool {
    home: Sender<Buffer>,
    returned: Receiver<Buffer>,
    unallocated: usize,
    capacity: usize,
}

impl Pool {
    fn take(&mut self) -> Result<Buffer> {
        let mut buffer = match self.returned.try_recv() {
            Ok(buffer) => buffer,
            Err(_) if self.unallocated > 0 => {
                self.unallocated -= 1;
                Buffer::with_capacity(self.capacity)?
            }
            Err(_) => self.returned.recv().expect("the pool holds a sender"),
        };
        buffer.clear();
        Ok(buffer)
    }
}

pub struct Emitter<'a> {
    worker: &'a Worker,
    task: &'a Gather,
    parts: &'a Cuts,
    tallies: Vec<Tally>,
    gzip: Option<MemberEncoder>,
    pool: Pool,
    /// Rows of `part` that have not been sent.
    pending: Buffer,
    part: usize,
    block: Sender<Message>,
}

impl<'a> Emitter<'a> {
    pub fn new(
        worker: &'a Worker,
        task: &'a Gather,
        parts: &'a Cuts,
        buffers: usize,
    ) -> Result<Self> {
        let mut gzip = match task.encoding {
            Some(Encoding::Gz { level }) => Some(MemberEncoder::new(level)),
            _ => None,
        };
        let capacity = gzip.as_mut().map_or(task.block_bytes, |gzip| gzip.bound(task.block_bytes));
        let (home, returned) = channel();
        Ok(Self {
            worker,
            task,
            parts,
            tallies: vec![Tally::default(); parts.len()],
            gzip,
            pool: Pool { home, returned, unallocated: buffers, capacity },
            pending: Buffer::with_capacity(task.block_bytes)?,
            part: 0,
            block: channel().0,
        })
    }

    pub fn begin_block(&mut self) -> Receiver<Message> {
        let (block, messages) = channel();
        self.block = block;
        messages
    }

    pub fn end_block(&mut self) -> Result<()> {
        self.flush()?;
        self.block.send(Message::EndOfBlock).map_err(|_| Error::Cancelled)
    }

    pub fn into_tallies(self) -> Vec<Tally> {
        self.tallies
    }

    /// Adds the rows that stand at the positions from `position` on.
    pub fn emit(&mut self, mut position: u64, mut rows: &[&[u8]]) -> Result<()> {
        while !rows.is_empty() {
            let (part, _) = self.parts.locate(position);
            if part != self.part {
                self.flush()?;
                self.part = part;
            }
            let left_in_part = self.parts.range(part).end - position;
            let (within, rest) = rows.split_at((rows.len() as u64).min(left_in_part) as usize);
            self.copy(position, within)?;
            position += within.len() as u64;
            rows = rest;
        }
        Ok(())
    }

    fn copy(&mut self, first_position: u64, rows: &[&[u8]]) -> Result<()> {
        let mut tally = self.tallies[self.part];
        let prefix = &self.task.row_prefix[..];
        rows.iter().take(PREFETCH_ROWS).for_each(|row| prefetch_row(row));
        for (index, row) in rows.iter().enumerate() {
            if let Some(ahead) = rows.get(index + PREFETCH_ROWS) {
                prefetch_row(ahead);
            }
            if row.len() <= self.pending.room() {
                self.pending.extend(row);
            } else {
                self.copy_across_buffers(row)?;
            }
            if !prefix.is_empty() && !row.starts_with(prefix) {
                return Err(Error::damaged(&self.task.column, "its vectors differ in width"));
            }
            tally.count(row.len() as u64);
            if self.task.digests {
                tally.mix(first_position + index as u64, hash_row(row));
            }
        }
        self.tallies[self.part] = tally;
        Ok(())
    }

    #[cold]
    fn copy_across_buffers(&mut self, mut row: &[u8]) -> Result<()> {
        while let Some((head, rest @ [_, ..])) = row.split_at_checked(self.pending.room()) {
            self.pending.extend(head);
            self.flush()?;
            row = rest;
        }
        self.pending.extend(row);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.worker.advance(self.pending.len() as u64)?;
        let mut buffer = self.pool.take()?;
        match &mut self.gzip {
            Some(gzip) => gzip.encode(&self.pending, &mut buffer),
            None => mem::swap(&mut self.pending, &mut buffer),
        }
        self.pending.clear();
        let loan = Loan { buffer: Some(buffer), home: self.pool.home.clone() };
        self.block.send(Message::Bytes { part: self.part, loan }).map_err(|_| Error::Cancelled)
    }
}
