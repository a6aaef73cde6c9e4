//! The per-byte loops of `rowdeal.transforms`. Python shares the work among threads.

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use rowdeal_core::kernels;
use rowdeal_core::reader::guard::{self, Watched};

use crate::borrow;

#[pyfunction]
pub fn take(
    py: Python<'_>,
    source: PyBuffer<u8>,
    slab_rows: usize,
    width: usize,
    rows: PyBuffer<i64>,
    mut out: PyBuffer<u8>,
) -> PyResult<()> {
    let (source, rows) = (borrow::items(&source)?, borrow::rows(&rows)?);
    let out = borrow::items_mut(&mut out)?;
    py.detach(|| kernels::take::take(source, slab_rows, width, rows, out))
        .ok_or_else(|| PyIndexError::new_err("an index is out of range"))
}

#[pyfunction]
pub fn hash_bytes(py: Python<'_>, bytes: PyBuffer<u8>) -> PyResult<u128> {
    let bytes = borrow::items(&bytes)?;
    Ok(py.detach(|| kernels::hash::hash_bytes(bytes)))
}

/// Calls `read`, and tells whether `mapping` lasted. If not, it holds zeros from then on.
#[pyfunction]
pub fn guarded(mapping: PyBuffer<u8>, read: &Bound<'_, PyAny>) -> PyResult<bool> {
    // SAFETY: the Python half passes only a whole `mmap` of its own, which the buffer keeps open.
    let watched = [unsafe { Watched::new(borrow::items(&mapping)?) }];
    guard::protect(&watched, || read.call0())?;
    Ok(!watched[0].is_lost())
}
