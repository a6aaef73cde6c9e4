//! The native half of `rowdeal.sampling.AdaptiveSampler`.

use std::sync::{Mutex, PoisonError};

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use rowdeal_core::sum_tree::{self, Refusal, Rule};

use crate::borrow;
use crate::error::to_python;

/// Locked, since one thread may draw while another updates.
#[pyclass(frozen, module = "rowdeal._core")]
pub struct SumTree(Mutex<sum_tree::SumTree>);

#[pymethods]
impl SumTree {
    #[new]
    fn new(rows: usize) -> PyResult<Self> {
        Ok(Self(Mutex::new(sum_tree::SumTree::new(rows).map_err(to_python)?)))
    }

    fn drawable(&self, py: Python<'_>) -> usize {
        self.with(py, |tree| tree.drawable())
    }

    fn limit(&self, py: Python<'_>) -> f64 {
        self.with(py, |tree| tree.limit())
    }

    /// Copies the weights of `rows`, or of all rows, and returns the total and the least above 0.
    fn read(
        &self,
        py: Python<'_>,
        rows: Option<PyBuffer<i64>>,
        mut out: PyBuffer<f64>,
    ) -> PyResult<(f64, f64)> {
        let rows = rows.as_ref().map(borrow::rows).transpose()?;
        let out = borrow::items_mut(&mut out)?;
        self.with(py, |tree| {
            let weights = tree.weights();
            for (index, weight) in out.iter_mut().enumerate() {
                let row = rows.map_or(Some(index), |rows| Some(*rows.get(index)? as usize));
                *weight = *row.and_then(|row| weights.get(row)).ok_or_else(out_of_range)?;
            }
            Ok((tree.total(), tree.least()))
        })
    }

    /// Returns the index of a weight that was refused, as `blend` does.
    fn reset(&self, py: Python<'_>, pattern: PyBuffer<f64>) -> PyResult<Option<usize>> {
        let pattern = borrow::items(&pattern)?;
        refused_weight(self.with(py, |tree| tree.reset(pattern)))
    }

    fn blend(
        &self,
        py: Python<'_>,
        rows: PyBuffer<i64>,
        targets: PyBuffer<f64>,
        rate: f64,
    ) -> PyResult<Option<usize>> {
        let (rows, targets) = (borrow::rows(&rows)?, borrow::items(&targets)?);
        refused_weight(self.with(py, |tree| tree.blend(rows, targets, rate)))
    }

    /// Blends in the weights of `losses`: by priority if there is an `(alpha, epsilon)`.
    fn update(
        &self,
        py: Python<'_>,
        rows: PyBuffer<i64>,
        losses: PyBuffer<f64>,
        exponential: (f64, f64),
        priority: Option<(f64, f64)>,
    ) -> PyResult<Option<usize>> {
        let (rows, losses) = (borrow::rows(&rows)?, borrow::items(&losses)?);
        let (decay, scaling) = exponential;
        let (rule, rate) = match priority {
            Some((alpha, epsilon)) => (Rule::Priority { alpha, epsilon }, 1.0),
            None => (Rule::Exponential { scaling }, decay),
        };
        refused_weight(self.with(py, |tree| {
            let targets: Vec<_> = losses.iter().map(|&loss| rule.weight(loss)).collect();
            tree.blend(rows, &targets, rate)
        }))
    }

    fn draw(
        &self,
        py: Python<'_>,
        key: u64,
        replace: bool,
        mut out: PyBuffer<i64>,
    ) -> PyResult<()> {
        let out = borrow::rows_mut(&mut out)?;
        let drawn =
            self.with(
                py,
                |tree| if replace { tree.draw(key, out) } else { tree.draw_distinct(key, out) },
            );
        refused_weight(drawn).map(drop)
    }
}

impl SumTree {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut sum_tree::SumTree) -> T + Send,
    ) -> T {
        py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

fn refused_weight(outcome: Result<(), Refusal>) -> PyResult<Option<usize>> {
    match outcome {
        Ok(()) => Ok(None),
        Err(Refusal::Weight { index }) => Ok(Some(index)),
        Err(Refusal::Row { .. }) => Err(out_of_range()),
        Err(Refusal::TooFewRows) => Err(PyValueError::new_err("too few rows have any weight")),
    }
}

fn out_of_range() -> PyErr {
    PyIndexError::new_err("row out of range")
}
