//! Reads rows of a column into buffers that Python owns, a list of bytes, or Arrow arrays.

use std::num::NonZero;
use std::path::PathBuf;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyList};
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

    /// Capsules of Arrow's C data interface.
    fn table<'py>(
        &self,
        py: Python<'py>,
        rows: PyBuffer<i64>,
        exporter: &TableExporter,
    ) -> PyResult<Vec<Bound<'py, PyCapsule>>> {
        let rows = rows_below(self.0.rows(), &rows)?;
        let batches = py.detach(|| self.0.table(rows, &exporter.0)).map_err(to_python)?;
        batches
            .into_iter()
            .map(|batch| PyCapsule::new_with_value(py, batch, c"arrow_array"))
            .collect()
    }
}

#[pyclass(frozen, module = "rowdeal._core")]
pub struct TableExporter(rowdeal_core::TableExporter);

#[pymethods]
impl TableExporter {
    #[new]
    fn new(template: &Bound<'_, PyAny>, seen: &[u8], column: PathBuf) -> PyResult<Self> {
        let template = depythonize(template)?;
        rowdeal_core::TableExporter::new(&template, seen, column).map(Self).map_err(to_python)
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
