//! Loops over arrays that are already in memory.

pub mod hash;
pub mod take;
