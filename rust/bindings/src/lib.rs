//! `rowdeal._core`: each function converts its arguments, releases the GIL and calls the core.

use pyo3::prelude::*;

#[pymodule]
mod _core {}
