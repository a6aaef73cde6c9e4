//! Builds blocks of output on many threads, and writes them in order on one.
//!
//! A thread that claims a block queues a channel for it, and the writer drains the channels in
//! turn. Each thread has a fixed number of buffers, so none can run far ahead.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};

use super::emitter::{Emitter, Message};
use super::gather::{Gather, Written};
use super::parts::PartWriter;
use crate::cuts::Cuts;
use crate::digest::Tally;
use crate::error::{Error, Result};
use crate::threads;
use crate::worker::Worker;

pub struct Pipeline<'a> {
    worker: &'a Worker,
    task: &'a Gather,
    parts: Cuts,
    writer: PartWriter<'a>,
    tallies: Vec<Tally>,
}

impl<'a> Pipeline<'a> {
    pub fn new(worker: &'a Worker, task: &'a Gather) -> Self {
        let tallies = vec![Tally::default(); task.parts.len()];
        Self {
            worker,
            task,
            parts: task.part_cuts(),
            writer: PartWriter::new(worker, task),
            tallies,
        }
    }

    /// Calls `measure` on the positions of each part whose size the writer needs and lacks.
    pub fn measure_parts(&mut self, measure: impl Fn(Range<u64>) -> Result<u64>) -> Result<()> {
        self.writer.measure(|part| measure(self.parts.range(part)))
    }

    /// Calls `build` for each of `blocks`, which cover consecutive positions. Threads overlap
    /// fully while the rows of a block take at most `block_bytes`.
    pub fn run<B, S>(
        &mut self,
        blocks: impl Iterator<Item = B> + Send,
        block_bytes: usize,
        new_state: impl Fn() -> Result<S> + Sync,
        build: impl Fn(&mut S, B, &mut Emitter) -> Result<()> + Sync,
    ) -> Result<()> {
        let buffers = block_bytes.div_ceil(self.task.block_bytes) + 1;
        let threads = blocks.size_hint().1.unwrap_or(usize::MAX).min(self.task.threads);
        let blocks = Mutex::new(blocks);
        let (queue, claimed) = channel();
        let queues = vec![queue; threads];
        let build_blocks = |queue: std::sync::mpsc::Sender<_>| {
            let mut state = new_state()?;
            let mut emitter = Emitter::new(self.worker, self.task, &self.parts, buffers)?;
            loop {
                let mut unclaimed = blocks.lock().unwrap();
                let Some(block) = unclaimed.next() else { return Ok(emitter.into_tallies()) };
                queue.send(emitter.begin_block()).map_err(|_| Error::Cancelled)?;
                drop(unclaimed);
                build(&mut state, block, &mut emitter)?;
                emitter.end_block()?;
            }
        };
        let write = || claimed.into_iter().try_for_each(|block| drain(&block, &mut self.writer));
        for tallies in threads::alongside(queues, build_blocks, write)? {
            self.tallies.iter_mut().zip(&tallies).for_each(|(sum, tally)| sum.merge(tally));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<Written>> {
        if self.tallies.iter().zip(&self.task.parts).any(|(tally, part)| tally.rows != part.rows) {
            return Err(Error::changed(&self.task.column));
        }
        let written =
            |(stored_bytes, tally): (u64, Tally)| Written { stored_bytes, digest: tally.digest };
        Ok(self.writer.finish()?.into_iter().zip(self.tallies).map(written).collect())
    }
}

fn drain(block: &Receiver<Message>, writer: &mut PartWriter) -> Result<()> {
    // A block that breaks off has a failed thread behind it, which reports the cause.
    while let Message::Bytes { part, mut loan } = block.recv().map_err(|_| Error::Cancelled)? {
        writer.write(part, loan.buffer())?;
    }
    Ok(())
}
