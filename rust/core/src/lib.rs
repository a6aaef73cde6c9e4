//! The core of rowdeal.

pub mod permutation;

pub use permutation::Permutation;
