//! The native half of `rowdeal.Permutation`. It writes into int64 buffers that Python owns.

use std::num::NonZero;
use std::thread;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use rowdeal_core::permutation::MAX_ROWS;

use crate::borrow::rows_mut;

/// Fewer rows than this do not pay for starting a thread.
const MIN_ROWS_PER_THREAD: usize = 1 << 18;

#[pyclass(frozen, module = "rowdeal._core")]
pub struct Permutation(rowdeal_core::Permutation);

#[pymethods]
impl Permutation {
    #[new]
    fn new(rows: u64, seed: u64, epoch: u64) -> PyResult<Self> {
        if rows > MAX_ROWS {
            return Err(PyValueError::new_err("rows must be below 2**63"));
        }
        Ok(Self(rowdeal_core::Permutation::new(rows, seed, epoch)))
    }

    fn inverse(&self) -> Self {
        Self(self.0.inverse())
    }

    fn at(&self, position: u64) -> PyResult<u64> {
        if position >= self.0.rows() {
            return Err(out_of_range());
        }
        let mut values = [position];
        self.0.apply(&mut values);
        Ok(values[0])
    }

    fn apply(&self, py: Python<'_>, mut values: PyBuffer<i64>) -> PyResult<()> {
        let values = rows_mut(&mut values)?;
        py.detach(|| {
            if values.iter().any(|&value| value >= self.0.rows()) {
                return Err(out_of_range());
            }
            share_among_threads(values, |_, share| self.0.apply(share))
        })
    }

    fn fill(&self, py: Python<'_>, first: u64, mut out: PyBuffer<i64>) -> PyResult<()> {
        let out = rows_mut(&mut out)?;
        if first.saturating_add(out.len() as u64) > self.0.rows() {
            return Err(out_of_range());
        }
        py.detach(|| {
            share_among_threads(out, |offset, share| self.0.fill(first + offset as u64, share))
        })
    }
}

fn out_of_range() -> PyErr {
    PyIndexError::new_err("position out of range")
}

/// Calls `work(offset, share)` on consecutive shares of `values`, one for each CPU worth using.
fn share_among_threads(
    values: &mut [u64],
    work: impl Fn(usize, &mut [u64]) + Sync,
) -> PyResult<()> {
    let useful_threads = values.len() / MIN_ROWS_PER_THREAD;
    if useful_threads < 2 {
        work(0, values);
        return Ok(());
    }
    let cpus = thread::available_parallelism().map_or(1, NonZero::get);
    let share_len = values.len().div_ceil(cpus.min(useful_threads));
    let (own_share, others) = values.split_at_mut(share_len);
    let work = &work;
    thread::scope(|scope| {
        for (index, share) in others.chunks_mut(share_len).enumerate() {
            let offset = (index + 1) * share_len;
            thread::Builder::new().spawn_scoped(scope, move || work(offset, share))?;
        }
        work(0, own_share);
        Ok(())
    })
}
