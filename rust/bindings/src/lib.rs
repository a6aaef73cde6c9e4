//! `rowdeal._core`: each function converts its arguments, releases the GIL and calls the core.

use pyo3::prelude::*;

mod borrow;
mod deal;
mod digest;
mod error;
mod objects;
mod pairs;
mod permutation;
mod reader;
mod sum_tree;
mod transforms;
mod worker;

#[pymodule]
mod _core {
    #[pymodule_export]
    use crate::deal::{count_codes, deal};
    #[pymodule_export]
    use crate::digest::digest_rows;
    #[pymodule_export]
    use crate::pairs::partners;
    #[pymodule_export]
    use crate::permutation::Permutation;
    #[pymodule_export]
    use crate::reader::{Reader, TableExporter, copy_rows};
    #[pymodule_export]
    use crate::sum_tree::SumTree;
    #[pymodule_export]
    use crate::transforms::{guarded, hash_bytes, take};
    #[pymodule_export]
    use crate::worker::{Worker, blank_table_row, encoder_memory, row_ends};

    #[pymodule_export]
    const DECODER_THREAD_BYTES: u64 = rowdeal_core::DECODER_THREAD_BYTES;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
