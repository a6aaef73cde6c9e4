//! Orders given by a list of rows, which may itself be larger than memory.
//!
//! A sorted list holds `[row, position in the list]` records.

use std::ops::Range;
use std::path::Path;

use super::{BATCH, Move, Records, Router, Visit};
use crate::cuts::steps;
use crate::error::Result;
use crate::worker::Worker;

pub struct Take<'a> {
    worker: &'a Worker,
    list: Records<1>,
    sorted_path: &'a Path,
    sorted: Option<Records<2>>,
    cursor: u64,
}

impl<'a> Take<'a> {
    pub fn new(worker: &'a Worker, list: &Path, sorted_path: &'a Path) -> Result<Self> {
        Ok(Self {
            worker,
            list: Records::open(worker, list)?,
            sorted_path,
            sorted: None,
            cursor: 0,
        })
    }
}

impl Router for Take<'_> {
    fn sources(&mut self, first_position: u64, rows: &mut [u64]) -> Result<()> {
        for (row, position) in rows.iter_mut().zip(first_position..) {
            [*row] = self.list.get(position)?;
        }
        Ok(())
    }

    fn route(&mut self, rows: Range<u64>, visit: Visit) -> Result<()> {
        let sorted = match &mut self.sorted {
            Some(sorted) => sorted,
            unopened => unopened.insert(Records::open(self.worker, self.sorted_path)?),
        };
        self.cursor = sorted.partition_point(self.cursor, |_, [row, _]| row < rows.start)?;
        let mut moves = Vec::with_capacity(BATCH);
        while self.cursor < sorted.len() {
            let [row, position] = sorted.get(self.cursor)?;
            if row >= rows.end {
                break;
            }
            self.cursor += 1;
            moves.push(Move { row, position });
            if moves.len() == BATCH {
                visit(&moves)?;
                moves.clear();
                self.worker.advance(0)?;
            }
        }
        visit(&moves)
    }
}

pub struct AllBut {
    dropped: Records<2>,
    /// How many dropped rows lie before the row last handled.
    passed: u64,
}

impl AllBut {
    pub fn new(worker: &Worker, sorted: &Path) -> Result<Self> {
        Ok(Self { dropped: Records::open(worker, sorted)?, passed: 0 })
    }

    fn seek(&mut self, first_row: u64) -> Result<()> {
        self.passed = self.dropped.partition_point(self.passed, |_, [row, _]| row < first_row)?;
        Ok(())
    }

    /// Steps past `row` if it is the next one dropped.
    fn skips(&mut self, row: u64) -> Result<bool> {
        let skips = self.passed < self.dropped.len() && self.dropped.get(self.passed)?[0] == row;
        self.passed += u64::from(skips);
        Ok(skips)
    }
}

impl Router for AllBut {
    fn sources(&mut self, first_position: u64, rows: &mut [u64]) -> Result<()> {
        // A dropped row, less the dropped rows before it, is the position that it would have had.
        let is_before = |index, [row, _]: [u64; 2]| row - index < first_position;
        self.passed = self.dropped.partition_point(self.passed, is_before)?;
        for (row, position) in rows.iter_mut().zip(first_position..) {
            while self.skips(position + self.passed)? {}
            *row = position + self.passed;
        }
        Ok(())
    }

    fn route(&mut self, rows: Range<u64>, visit: Visit) -> Result<()> {
        self.seek(rows.start)?;
        let mut moves = Vec::with_capacity(BATCH);
        for rows in steps(rows, BATCH as u64) {
            moves.clear();
            for row in rows {
                if !self.skips(row)? {
                    moves.push(Move { row, position: row - self.passed });
                }
            }
            visit(&moves)?;
        }
        Ok(())
    }
}

/// The row `blank` is the last, and has no position of its own.
pub struct Blanked {
    listed: AllBut,
    blank: u64,
}

impl Blanked {
    pub fn new(worker: &Worker, sorted: &Path, blank: u64) -> Result<Self> {
        Ok(Self { listed: AllBut::new(worker, sorted)?, blank })
    }
}

impl Router for Blanked {
    fn sources(&mut self, first_position: u64, rows: &mut [u64]) -> Result<()> {
        self.listed.seek(first_position)?;
        for (row, position) in rows.iter_mut().zip(first_position..) {
            *row = if self.listed.skips(position)? { self.blank } else { position };
        }
        Ok(())
    }

    fn route(&mut self, rows: Range<u64>, visit: Visit) -> Result<()> {
        self.listed.route(rows.start..rows.end.min(self.blank), &mut |moves| {
            visit(
                &moves
                    .iter()
                    .map(|&Move { row, .. }| Move { row, position: row })
                    .collect::<Vec<_>>(),
            )
        })?;
        if rows.contains(&self.blank) {
            for index in 0..self.listed.dropped.len() {
                let [position, _] = self.listed.dropped.get(index)?;
                visit(&[Move { row: self.blank, position }])?;
            }
        }
        Ok(())
    }
}
