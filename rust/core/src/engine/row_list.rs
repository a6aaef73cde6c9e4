//! Prepares the list of rows behind a `take`: little-endian `u64`s, and the same sorted by row.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::buffer::Buffer;
use crate::cuts::steps;
use crate::error::{Error, Result};
use crate::format::Format;
use crate::order::Records;
use crate::scan::{Piece, open_row, row_in};
use crate::store::{Access, Appender, Location};
use crate::worker::Worker;

const LONGEST_LINE: usize = 64 << 10;
const LONGEST_SHOWN: usize = 64;
const RECORDS_BETWEEN_CHECKS: u64 = 4096;
/// A sort cannot be cancelled, so each stays a fraction of a second.
const MOST_SORTED_AT_ONCE: u64 = 8 << 20;

#[derive(Default, Serialize)]
pub struct Listed {
    count: u64,
    largest: u64,
}

impl Listed {
    fn note(&mut self, row: u64) {
        self.count += 1;
        self.largest = self.largest.max(row);
    }
}

/// Reads a text file with one row number a line. Blank lines are passed over.
#[derive(Deserialize)]
pub struct ParseRows {
    piece: Piece,
    list: Location,
}

impl ParseRows {
    pub fn run(&self, worker: &Worker) -> Result<Listed> {
        let mut list = Appender::create(&*worker.store, &self.list, 0)?;
        let (mut listed, mut lines, mut line) = (Listed::default(), 0u64, Vec::new());
        let refuse = |lines: u64, line: &[u8]| {
            let shown = String::from_utf8_lossy(&line[..line.len().min(LONGEST_SHOWN)]);
            let reason = format!("line {} is not a row number: {:?}", lines + 1, shown.trim());
            Error::damaged(&self.piece.path, reason)
        };
        let format = Format::Lines { terminator: b'\n' };
        self.piece.scan(worker, format, Access::Sequential, |block, ends| {
            for index in 0..ends.len() {
                line.extend_from_slice(row_in(block, ends, index));
                if let digits @ [_, ..] = line.trim_ascii() {
                    let row =
                        str::from_utf8(digits).ok().and_then(|digits| digits.parse::<u64>().ok());
                    let row = row.ok_or_else(|| refuse(lines, &line))?;
                    list.write(&row.to_le_bytes())?;
                    listed.note(row);
                }
                lines += 1;
                line.clear();
            }
            line.extend_from_slice(open_row(block, ends));
            if line.len() > LONGEST_LINE { Err(refuse(lines, &line)) } else { Ok(true) }
        })?;
        list.finish()?;
        Ok(listed)
    }
}

/// An external merge sort into `[row, position in the list]` records.
#[derive(Deserialize)]
pub struct SortRows {
    list: Location,
    sorted: Location,
    /// Keep only the first record of each row.
    distinct: bool,
    memory: u64,
}

impl SortRows {
    pub fn run(&self, worker: &Worker) -> Result<Listed> {
        let runs_path = self.sorted.with_extension("runs");
        let run_len = (self.memory / 16).clamp(1, MOST_SORTED_AT_ONCE);
        let len = self.sort_runs(worker, &runs_path, run_len)?;

        let file = worker.open(&runs_path, Access::Sequential)?.into();
        let mut heads = BinaryHeap::new();
        let mut runs = Vec::new();
        for mut unread in steps(0..len, run_len) {
            let mut records = Records::<2>::over(Clone::clone(&file))?;
            if let Some(first) = unread.next() {
                heads.push(Reverse((records.get(first)?, runs.len())));
            }
            runs.push((records, unread));
        }
        let mut sorted = Appender::create(&*worker.store, &self.sorted, 16 * len)?;
        let mut listed = Listed::default();
        while let Some(Reverse((record @ [row, _], run))) = heads.pop() {
            if !(self.distinct && listed.count > 0 && row == listed.largest) {
                sorted.write(record.map(u64::to_le_bytes).as_flattened())?;
                listed.note(row);
            }
            let (records, unread) = &mut runs[run];
            if let Some(next) = unread.next() {
                heads.push(Reverse((records.get(next)?, run)));
                if next % RECORDS_BETWEEN_CHECKS == 0 {
                    worker.advance(0)?;
                }
            }
        }
        sorted.finish()?;
        worker.store.remove(&runs_path)?;
        Ok(listed)
    }

    /// Returns the length of the list.
    fn sort_runs(&self, worker: &Worker, path: &Path, run_len: u64) -> Result<u64> {
        let mut list = Records::<1>::open(worker, &self.list)?;
        let mut runs = Appender::create(&*worker.store, path, 16 * list.len())?;
        let mut memory = Buffer::with_capacity(16 * run_len.min(list.len()) as usize)?;
        for positions in steps(0..list.len(), run_len) {
            memory.set_len(16 * positions.clone().count());
            let keys: &mut [u128] = bytemuck::cast_slice_mut(&mut memory);
            for (key, position) in keys.iter_mut().zip(positions) {
                *key = u128::from(list.get(position)?[0]) << 64 | u128::from(position);
            }
            keys.sort_unstable();
            keys.iter().try_for_each(|key| runs.write(&key.rotate_left(64).to_le_bytes()))?;
            worker.advance(0)?;
        }
        runs.finish()?;
        Ok(list.len())
    }
}
