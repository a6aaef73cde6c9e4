//! Runs tasks, which arrive as dictionaries.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};
use rowdeal_core::{Encoding, Format, Glance, Piece, Task};

use crate::error::to_python;
use crate::objects::Fsspec;

#[pyclass(frozen, module = "rowdeal._core")]
pub struct Worker(rowdeal_core::Worker);

#[pymethods]
impl Worker {
    #[new]
    fn new() -> Self {
        Self(rowdeal_core::Worker::new(Arc::new(Fsspec)))
    }

    fn run<'py>(&self, py: Python<'py>, task: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let task: Task = depythonize(task)?;
        let outcome = py.detach(|| task.run(&self.0)).map_err(to_python)?;
        Ok(pythonize(py, &outcome)?)
    }

    fn glance<'py>(&self, py: Python<'py>, at: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let glance: Glance = depythonize(at)?;
        Ok(pythonize(py, &py.detach(|| glance.run(&self.0)).map_err(to_python)?)?)
    }

    fn head(&self, py: Python<'_>, piece: &Bound<'_, PyAny>, limit: usize) -> PyResult<Vec<u8>> {
        let piece: Piece = depythonize(piece)?;
        py.detach(|| piece.head(&self.0, limit)).map_err(to_python)
    }

    fn release(&self, py: Python<'_>, pieces: &Bound<'_, PyAny>) -> PyResult<()> {
        let pieces: Vec<Piece> = depythonize(pieces)?;
        py.detach(|| self.0.release(&pieces));
        Ok(())
    }

    fn set_cancelled(&self, cancelled: bool) {
        self.0.set_cancelled(cancelled);
    }

    fn progress(&self) -> u64 {
        self.0.progress()
    }
}

#[pyfunction]
pub fn row_ends(format: &Bound<'_, PyAny>, data: &[u8]) -> PyResult<Vec<u32>> {
    Ok(depythonize::<Format>(format)?.row_ends(data))
}

#[pyfunction]
pub fn encoder_memory(encoding: &Bound<'_, PyAny>, part_bytes: u64) -> PyResult<u64> {
    Ok(depythonize::<Encoding>(encoding)?.memory(part_bytes))
}

#[pyfunction]
pub fn blank_table_row(template: &Bound<'_, PyAny>, column: PathBuf) -> PyResult<Vec<u8>> {
    rowdeal_core::blank_table_row(&depythonize(template)?, &column).map_err(to_python)
}
