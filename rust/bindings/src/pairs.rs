//! The native half of `rowdeal.sampling.PairSampler`.

use std::num::NonZero;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rowdeal_core::pairs::{Embeddings, Kernel};

use crate::borrow;
use crate::error::to_python;

/// A partner for each anchor, or -1 where no candidate is of another class.
#[pyfunction]
pub fn partners(
    py: Python<'_>,
    table: (PyBuffer<f32>, PyBuffer<u32>),
    kernel: (bool, f64),
    anchors: PyBuffer<i64>,
    pool: Option<PyBuffer<i64>>,
    key: u64,
    threads: NonZero<usize>,
) -> PyResult<Vec<i64>> {
    let ((values, classes), (gaussian, scale)) = (table, kernel);
    let (values, classes) = (borrow::items(&values)?, borrow::items(&classes)?);
    let (anchors, pool) = (borrow::rows(&anchors)?, pool.as_ref().map(borrow::rows).transpose()?);
    let width = values.len().checked_div(classes.len()).unwrap_or(0);
    let mut rows = anchors.iter().chain(pool.unwrap_or_default());
    if width == 0 || rows.any(|&row| row >= classes.len() as u64) {
        return Err(PyValueError::new_err("a row has no embedding"));
    }
    let kernel = if gaussian { Kernel::Gaussian(scale) } else { Kernel::Inverse(scale) };
    let table = Embeddings { values, width, classes, pool, kernel };
    let mut signal = Ok(());
    let partners = py.detach(|| {
        table.partners(anchors, key, threads.get(), || {
            signal = Python::attach(|py| py.check_signals());
            signal.is_err()
        })
    });
    signal?;
    Ok(partners.map_err(to_python)?.iter().map(|row| row.map_or(-1, |row| row as i64)).collect())
}
