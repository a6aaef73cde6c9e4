//! `rowdeal._core`: each function converts its arguments, releases the GIL and calls the core.

use pyo3::prelude::*;

mod permutation;

#[pymodule]
mod _core {
    #[pymodule_export]
    use crate::permutation::Permutation;
}
