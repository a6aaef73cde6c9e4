//! The digest of rows that Python holds, equal to that of the same rows in a file.

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::borrow;

#[pyfunction]
pub fn digest_rows(
    py: Python<'_>,
    first_position: u64,
    data: PyBuffer<u8>,
    ends: PyBuffer<i64>,
) -> PyResult<u64> {
    let (data, ends) = (borrow::items(&data)?, borrow::rows(&ends)?);
    py.detach(|| rowdeal_core::digest_rows(first_position, data, ends))
        .ok_or_else(|| PyValueError::new_err("the ends of rows must rise within the data"))
}
