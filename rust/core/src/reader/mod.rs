//! Any rows of a column, on demand and on the caller's thread.
//!
//! A [`Reader`] finds rows in `mapped` files, by their width or through an index that the unpack
//! task wrote. `fetch` brings them in from the page cache or the disk, and `guard` survives a file
//! that shrinks meanwhile. Rows count as read only once their files are seen to be unchanged.

mod fetch;
pub mod guard;
mod mapped;
mod texts;

use std::os::unix::fs::MetadataExt;

use rowdeal_tables::ExportedBatch;
use serde::Deserialize;

use crate::buffer::copy_row;
use crate::codec::tables::TableExporter;
use crate::cuts::Cuts;
use crate::error::{Error, Result};
use crate::store::Location;
use fetch::fetch;
use guard::Watched;
use mapped::Mapped;
pub use texts::Texts;

/// Rows are located this many at a time, which also bounds the reads in flight.
const BLOCK_ROWS: usize = 2048;
const END_BYTES: usize = size_of::<u64>();

/// Consecutive rows in one plain file.
#[derive(Deserialize)]
pub struct Run {
    path: Location,
    start: u64,
    stop: u64,
    rows: u64,
    /// For text, the file that says where each row ends, and how many others it lists before these.
    index: Option<(Location, u64)>,
    /// The user's file, of which `path` may be a decoded copy.
    source: Location,
    /// The source's inode, size, mtime and ctime, in nanoseconds.
    stamp: (u64, u64, i128, i128),
}

impl Run {
    fn check(&self) -> Result<()> {
        let nanos = |seconds, rest| i128::from(seconds) * 1_000_000_000 + i128::from(rest);
        let now = self.source.metadata().map(|now| {
            let changed = nanos(now.ctime(), now.ctime_nsec());
            (now.ino(), now.size(), nanos(now.mtime(), now.mtime_nsec()), changed)
        });
        if now.is_ok_and(|now| now == self.stamp) { Ok(()) } else { Err(self.changed()) }
    }

    fn changed(&self) -> Error {
        Error::changed(&self.source)
    }
}

pub struct Reader {
    runs: Vec<Run>,
    cuts: Cuts,
    /// The rows of each run, and then the index of each, if it is text.
    maps: Vec<Mapped>,
    watched: Vec<Watched>,
}

impl Reader {
    pub fn open(runs: Vec<Run>) -> Result<Self> {
        let rows = runs.iter().map(|run| Mapped::new(&run.path, run.start..run.stop));
        let indexes = runs.iter().filter_map(|run| {
            let (path, first) = run.index.as_ref()?;
            Some(Mapped::new(path, first * END_BYTES as u64..(first + run.rows) * END_BYTES as u64))
        });
        let maps = rows.chain(indexes).collect::<Result<Vec<_>>>();
        runs.iter().try_for_each(Run::check)?;
        let (maps, cuts) = (maps?, Cuts::from_lengths(0, runs.iter().map(|run| run.rows)));
        // SAFETY: the two are kept, and dropped, together.
        let watched = maps.iter().map(|map| unsafe { map.watch() }).collect();
        Ok(Self { runs, cuts, maps, watched })
    }

    pub fn rows(&self) -> u64 {
        self.cuts.span().end
    }

    /// Fills `outs`, one after the other, with the `width` bytes that follow `prefix` in each row.
    ///
    /// # Panics
    /// If a row is out of range.
    pub fn copy(
        &self,
        rows: &[u64],
        prefix: &[u8],
        width: usize,
        outs: Vec<&mut [u8]>,
    ) -> Result<()> {
        let stride = prefix.len() + width;
        let mut slots = outs.into_iter().flat_map(|out| out.chunks_exact_mut(width));
        self.read(rows, |places| {
            let find = |&(run, at): &(usize, usize)| &self.maps[run][at * stride..][..stride];
            let found: Vec<_> = places.iter().map(find).collect();
            fetch(&found, |row| {
                if let Some(slot) = slots.next() {
                    copy_row(slot, &row[prefix.len()..]);
                }
            });
            let is_odd = |row: &&[u8]| !prefix.is_empty() && !row.starts_with(prefix);
            found.iter().position(is_odd).map_or(Ok(()), |at| {
                Err(Error::damaged(&self.runs[places[at].0].source, "its vectors differ in width"))
            })
        })
    }

    /// Arrow arrays of `rows`, which were decoded from a table.
    ///
    /// # Panics
    /// As [`Self::texts`].
    pub fn table(&self, rows: &[u64], exporter: &TableExporter) -> Result<Vec<ExportedBatch>> {
        exporter.export(&self.texts(rows, 0)?.bytes)
    }

    /// Each row less its last `trimmed` bytes.
    ///
    /// # Panics
    /// If a row is out of range, or the runs have no index.
    pub fn texts(&self, rows: &[u64], trimmed: usize) -> Result<Texts> {
        let mut texts = Texts::default();
        let (data, indexes) = self.maps.split_at(self.runs.len());
        self.read(rows, |places| {
            // The end of the row before, if there is one, and the row's own.
            let find = |&(run, at): &(usize, usize)| {
                &indexes[run][at.saturating_sub(1) * END_BYTES..(at + 1) * END_BYTES]
            };
            let mut bounds = Vec::with_capacity(places.len());
            fetch(&places.iter().map(find).collect::<Vec<_>>(), |ends| {
                let offset = |end: &[u8; END_BYTES]| u64::from_le_bytes(*end) as usize;
                let (before, own) = ends.split_at(ends.len() - END_BYTES);
                let [start, end] = [before, own].map(|end| end.first_chunk().map_or(0, offset));
                bounds.push(start..end.saturating_sub(trimmed));
            });
            let mut found = Vec::with_capacity(places.len());
            for (&(run, _), bounds) in places.iter().zip(bounds) {
                // An open last record of a CRLF file ends as it does in a shuffled copy.
                let lacks_cr = bounds.end == data[run].len() + 1;
                let row = data[run].get(bounds.start..bounds.end - usize::from(lacks_cr));
                found.push(row.ok_or_else(|| self.runs[run].changed())?);
                found.extend(lacks_cr.then_some(&b"\r"[..]));
                texts.lengths.push(bounds.len());
            }
            let bytes = found.iter().map(|row| row.len()).sum();
            let no_memory = |_| Error::System(std::io::ErrorKind::OutOfMemory.into());
            texts.bytes.try_reserve(bytes).map_err(no_memory)?;
            fetch(&found, |row| texts.bytes.extend_from_slice(row));
            Ok(())
        })?;
        Ok(texts)
    }

    /// Passes `visit` the run of each row and its number within it, a block at a time.
    fn read(
        &self,
        rows: &[u64],
        mut visit: impl FnMut(&[(usize, usize)]) -> Result<()>,
    ) -> Result<()> {
        let mut touched = vec![false; self.runs.len()];
        let mut places = Vec::with_capacity(rows.len().min(BLOCK_ROWS));
        let visited = guard::protect(&self.watched, || {
            rows.chunks(BLOCK_ROWS).try_for_each(|rows| {
                places.clear();
                places.extend(rows.iter().map(|&row| {
                    let (run, at) = self.cuts.locate(row);
                    touched[run] = true;
                    (run, at as usize)
                }));
                visit(&places)
            })
        });
        let mut checked = None;
        for (index, run) in self.runs.iter().enumerate().filter(|&(index, _)| touched[index]) {
            if checked.replace(&run.source) != Some(&run.source) {
                run.check()?;
            }
            let mut own = (index..self.maps.len()).step_by(self.runs.len());
            if let Some(lost) = own.find(|&map| self.watched[map].is_lost()) {
                return self.maps[lost].unreadable();
            }
        }
        visited
    }
}

/// Like [`Reader::copy`], from a matrix that the caller holds in memory or has mapped.
///
/// # Panics
/// If a row is out of range.
pub fn copy_rows(matrix: &[u8], rows: &[u64], width: usize, outs: Vec<&mut [u8]>) {
    let mut slots = outs.into_iter().flat_map(|out| out.chunks_exact_mut(width));
    for rows in rows.chunks(BLOCK_ROWS) {
        let found: Vec<_> =
            rows.iter().map(|&row| &matrix[row as usize * width..][..width]).collect();
        fetch(&found, |row| {
            if let Some(slot) = slots.next() {
                copy_row(slot, row);
            }
        });
    }
}
