//! Writes the rows of pieces to a plain file, and where each ends, for readers that need to seek.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::format::Format;
use crate::scan::Piece;
use crate::store::{Access, Appender, Location};
use crate::worker::Worker;

#[derive(Deserialize)]
pub struct Unpack {
    pieces: Vec<Piece>,
    format: Format,
    path: Option<Location>,
    /// Gets the offset just past each row, from its piece's first, as a little-endian `u64`.
    index: Option<Location>,
}

#[derive(Default, Serialize)]
pub struct Unpacked {
    rows: u64,
    bytes: u64,
}

impl Unpack {
    pub fn run(&self, worker: &Worker) -> Result<Vec<Unpacked>> {
        let create = |path: &Option<Location>| {
            path.as_ref().map(|path| Appender::create(&*worker.store, path, 0)).transpose()
        };
        let (mut rows, mut index) = (create(&self.path)?, create(&self.index)?);
        let unpack = |piece: &Piece| {
            let mut done = Unpacked::default();
            piece.scan(worker, self.format, Access::Sequential, |block, ends| {
                if let Some(rows) = &mut rows {
                    rows.write(block)?;
                }
                if let Some(index) = &mut index {
                    let ends = ends.iter().map(|&end| (done.bytes + u64::from(end)).to_le_bytes());
                    index.write(ends.collect::<Vec<_>>().as_flattened())?;
                }
                done.rows += ends.len() as u64;
                done.bytes += block.len() as u64;
                Ok(true)
            })?;
            Ok(done)
        };
        let unpacked = self.pieces.iter().map(unpack).collect::<Result<_>>()?;
        rows.into_iter().chain(index).try_for_each(|file| file.finish().map(drop))?;
        Ok(unpacked)
    }
}
