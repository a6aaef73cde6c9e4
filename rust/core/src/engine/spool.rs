//! Drains a pipe, so that it can be read twice: into memory, and to a file if it outgrows that.

use serde::{Deserialize, Serialize};

use crate::buffer::Buffer;
use crate::error::Result;
use crate::store::{Appender, Location, Stream};
use crate::worker::Worker;

#[derive(Deserialize)]
pub struct Spool {
    descriptor: i32,
    /// The path under which the worker holds the bytes.
    name: Location,
    memory: usize,
    /// Given once `memory` has proved too little: the file for what is held and all that follows.
    overflow: Option<Location>,
}

#[derive(Serialize)]
pub struct Spooled {
    bytes: u64,
    ended: bool,
}

impl Spool {
    pub fn run(&self, worker: &Worker) -> Result<Spooled> {
        let pipe = Stream::new(worker, self.descriptor, &self.name)?;
        // True if the pipe ended first.
        let fill = |buffer: &mut Buffer| -> Result<bool> {
            while buffer.room() > 0 {
                match pipe.read(buffer)? {
                    Some(0) => return Ok(true),
                    read => worker.advance(read.unwrap_or(0) as u64)?,
                }
            }
            Ok(false)
        };
        let Some(path) = &self.overflow else {
            let mut buffer = Buffer::with_capacity(self.memory)?;
            let spooled = Spooled { ended: fill(&mut buffer)?, bytes: buffer.len() as u64 };
            worker.hold(&self.name, buffer.freeze());
            return Ok(spooled);
        };
        let mut file = Appender::create(&*worker.store, path, 2 * self.memory as u64)?;
        if let Some(held) = worker.take_held(&self.name) {
            for block in held.0.chunks(Appender::BLOCK_BYTES) {
                worker.advance(0)?;
                file.write(block)?;
            }
        }
        let (mut buffer, mut ended) = (Buffer::with_capacity(Appender::BLOCK_BYTES)?, false);
        while !ended {
            buffer.clear();
            ended = fill(&mut buffer)?;
            file.write(&buffer)?;
        }
        Ok(Spooled { bytes: file.finish()?, ended })
    }
}
