//! Writes the rows of a piece to a plain file, and where each ends, for readers that need to seek.

use serde::Deserialize;

use crate::error::Result;
use crate::format::Format;
use crate::scan::Piece;
use crate::store::{Access, Appender, Location};
use crate::worker::Worker;

#[derive(Deserialize)]
pub struct Unpack {
    piece: Piece,
    format: Format,
    path: Option<Location>,
    /// Gets the offset just past each row, from the piece's first, as a little-endian `u64`.
    index: Option<Location>,
}

impl Unpack {
    pub fn run(&self, worker: &Worker) -> Result<()> {
        let create = |path: &Option<Location>| {
            path.as_ref().map(|path| Appender::create(&*worker.store, path, 0)).transpose()
        };
        let (mut rows, mut index, mut offset) = (create(&self.path)?, create(&self.index)?, 0);
        self.piece.scan(worker, self.format, Access::Sequential, |block, ends| {
            if let Some(rows) = &mut rows {
                rows.write(block)?;
            }
            if let Some(index) = &mut index {
                let ends = ends.iter().map(|&end| (offset + u64::from(end)).to_le_bytes());
                index.write(ends.collect::<Vec<_>>().as_flattened())?;
            }
            offset += block.len() as u64;
            Ok(true)
        })?;
        rows.into_iter().chain(index).try_for_each(|file| file.finish().map(drop))
    }
}
