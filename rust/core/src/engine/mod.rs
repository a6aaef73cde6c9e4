//! The tasks that a job is made of.
//!
//! [`Count`] learns the size of pieces and may keep their rows. [`Gather`] writes output parts:
//! from memory, from positioned reads, or from what [`Scatter`] spilled. The rest serve those three.
//! A task is plain data, and a file that it writes appears whole, so repeating it does no harm.

mod count;
mod digest;
mod emitter;
mod from_reads;
mod from_spill;
mod gather;
mod parts;
mod pipeline;
mod row_list;
mod scatter;
mod spool;
mod unpack;

use serde::{Deserialize, Serialize};

use crate::codec::tables::Inspect;
use crate::digest::Tally;
use crate::error::Result;
use crate::worker::Worker;
use count::{Count, Counted};
use digest::Digest;
use from_spill::Free;
use gather::{Gather, Written};
use row_list::{Listed, ParseRows, SortRows};
use scatter::{Scatter, Scattered};
use spool::{Spool, Spooled};
use unpack::{Unpack, Unpacked};

#[derive(Deserialize)]
#[serde(tag = "task", rename_all = "snake_case")]
pub enum Task {
    Spool(Spool),
    Inspect(Inspect),
    Unpack(Unpack),
    Count(Count),
    ParseRows(ParseRows),
    SortRows(SortRows),
    Scatter(Scatter),
    Gather(Gather),
    Free(Free),
    Digest(Digest),
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Spooled(Spooled),
    Inspected(rowdeal_tables::Inspected),
    Unpacked(Vec<Unpacked>),
    Counted(Vec<Counted>),
    Listed(Listed),
    Scattered(Scattered),
    Written(Vec<Written>),
    Done(()),
    Digested(Vec<Tally>),
}

impl Task {
    pub fn run(&self, worker: &Worker) -> Result<Outcome> {
        match self {
            Self::Spool(task) => task.run(worker).map(Outcome::Spooled),
            Self::Inspect(task) => task.run(worker).map(Outcome::Inspected),
            Self::Unpack(task) => task.run(worker).map(Outcome::Unpacked),
            Self::Count(task) => task.run(worker).map(Outcome::Counted),
            Self::ParseRows(task) => task.run(worker).map(Outcome::Listed),
            Self::SortRows(task) => task.run(worker).map(Outcome::Listed),
            Self::Scatter(task) => task.run(worker).map(Outcome::Scattered),
            Self::Gather(task) => task.run(worker).map(Outcome::Written),
            Self::Free(task) => task.run(worker).map(Outcome::Done),
            Self::Digest(task) => task.run(worker).map(Outcome::Digested),
        }
    }
}
