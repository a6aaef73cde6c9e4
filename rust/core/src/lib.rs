//! The core of rowdeal: every per-row and per-byte loop, and nothing that knows Python.
//!
//! A job reaches the core as [`Task`]s, which are plain data and safe to repeat, and a [`Worker`]
//! runs them. Four roles meet in a task, and none knows of the others:
//!
//! - a *store* reads and writes bytes,
//! - a *codec* turns bytes into bytes,
//! - a *format* says where rows end,
//! - an *order* says which row stands at each position.

mod buffer;
mod codec;
mod cuts;
pub mod deal;
mod digest;
mod engine;
mod error;
mod format;
mod glance;
mod heap;
pub mod kernels;
mod order;
pub mod pairs;
pub mod permutation;
pub mod reader;
mod scan;
mod spill;
mod store;
pub mod sum_tree;
mod table;
mod threads;
mod worker;

pub use codec::tables::{TableExporter, blank_table_row};
pub use codec::{Encoding, THREAD_BYTES as DECODER_THREAD_BYTES};
pub use digest::digest_rows;
pub use engine::{Outcome, Task};
pub use error::{Error, Result};
pub use format::Format;
pub use glance::Glance;
pub use permutation::Permutation;
pub use scan::Piece;
pub use store::{Objects, Upload};
pub use worker::Worker;
