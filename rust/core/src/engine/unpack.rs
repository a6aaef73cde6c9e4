//! Writes the rows of a piece to a plain file, for readers that need to seek.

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
    path: Location,
}

impl Unpack {
    pub fn run(&self, worker: &Worker) -> Result<()> {
        let mut file = Appender::create(&*worker.store, &self.path, 0)?;
        self.piece.scan(worker, self.format, Access::Sequential, |block, _| {
            file.write(block).map(|()| true)
        })?;
        file.finish().map(drop)
    }
}
