//! Reads rows of a column into buffers that Python owns, or into a list of bytes.

use std::num::NonZero;
use std::path::PathBuf;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};
use pythonize::depythonize;
use rowdeal_core::reader;

use crate::borrow;
use crate::error::to_python;

#[pyclass(frozen, module = "rowdeal._core")]
pub struct Reader(reader::Reader);

#[pymethods]
impl Reader {
    #[new]
    fn new(py: Python<'_>, runs: &Bound<'_, PyAny>) -> PyResult<Self> {
        let runs = depythonize(runs)?;
        py.detach(|| reader::Reader::open(runs)).map(Self).map_err(to_python)
    }

    fn copy(
        &self,
        py: Python<'_>,
        rows: PyBuffer<i64>,
        prefix: &[u8],
        width: NonZero<usize>,
        mut outs: Vec<PyBuffer<u8>>,
    ) -> PyResult<()> {
        let rows = rows_below(self.0.rows(), &rows)?;
        let outs = outs.iter_mut().map(borrow::items_mut).collect::<PyResult<_>>()?;
        py.detach(|| self.0.copy(rows, prefix, width.get(), outs)).map_err(to_python)
    }

    fn texts<'py>(
        &self,
        py: Python<'py>,
        rows: PyBuffer<i64>,
        trimmed: usize,
    ) -> PyResult<Bound<'py, PyList>> {
        let rows = rows_below(self.0.rows(), &rows)?;
        let texts = py.detach(|| self.0.texts(rows, trimmed)).map_err(to_python)?;
        PyList::new(py, texts.iter().map(|row| PyBytes::new(py, row)))
    }

    fn table(
        &self,
        py: Python<'_>,
        rows: PyBuffer<i64>,
        settings: &Bound<'_, PyAny>,
        column: PathBuf,
    ) -> PyResult<Vec<u8>> {
        let (rows, settings) = (rows_below(self.0.rows(), &rows)?, depythonize(settings)?);
        py.detach(|| self.0.table(rows, &settings, &column)).map_err(to_python)
    }
}

#[pyfunction]
pub fn copy_rows(
    py: Python<'_>,
    matrix: PyBuffer<u8>,
    rows: PyBuffer<i64>,
    width: NonZero<usize>,
    mut outs: Vec<PyBuffer<u8>>,
) -> PyResult<()> {
    let matrix = borrow::items(&matrix)?;
    let rows = rows_below((matrix.len() / width) as u64, &rows)?;
    let outs = outs.iter_mut().map(borrow::items_mut).collect::<PyResult<_>>()?;
    py.detach(|| reader::copy_rows(matrix, rows, width.get(), outs));
    Ok(())
}

fn rows_below(count: u64, rows: &PyBuffer<i64>) -> PyResult<&[u64]> {
    let rows = borrow::rows(rows)?;
    if rows.iter().any(|&row| row >= count) {
        return Err(PyIndexError::new_err("row out of range"));
    }
    Ok(rows)
}
