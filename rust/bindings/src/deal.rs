//! The native half of `rowdeal.splits`, and of encoding labels.

use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rowdeal_core::deal::{Deal, count};

use crate::borrow;
use crate::error::to_python;

/// Fills `out` with the rows of each class.
#[pyfunction]
pub fn count_codes(codes: &Bound<'_, PyAny>, mut out: PyBuffer<i64>) -> PyResult<()> {
    let out = borrow::rows_mut(&mut out)?;
    let classes = out.len();
    let counts = match codes.getattr("itemsize")?.extract()? {
        1 => counted::<u8>(codes, classes),
        2 => counted::<u16>(codes, classes),
        _ => counted::<u32>(codes, classes),
    }?;
    out.iter_mut().zip(counts).for_each(|(out, count)| *out = count as u64);
    Ok(())
}

fn counted<C>(codes: &Bound<'_, PyAny>, classes: usize) -> PyResult<Vec<usize>>
where
    C: Element + Into<u64> + Sync,
{
    let buffer = PyBuffer::<C>::get(codes)?;
    let items = borrow::items(&buffer)?;
    Ok(codes.py().detach(|| count([items], classes)))
}

#[pyfunction]
pub fn deal(
    codes: &Bound<'_, PyAny>,
    shares: PyBuffer<i64>,
    classes: u32,
    parts: u32,
    seed: u64,
    threads: usize,
    mut out: PyBuffer<i64>,
) -> PyResult<Vec<usize>> {
    let (shares, _) = borrow::rows(&shares)?.as_chunks();
    let deal = Deal { shares, classes: classes as usize, parts: parts as usize, seed, threads };
    let out = borrow::rows_mut(&mut out)?;
    match codes.getattr("itemsize")?.extract()? {
        1 => run::<u8>(&deal, codes, out),
        2 => run::<u16>(&deal, codes, out),
        _ => run::<u32>(&deal, codes, out),
    }
}

fn run<C>(deal: &Deal<'_>, codes: &Bound<'_, PyAny>, out: &mut [u64]) -> PyResult<Vec<usize>>
where
    C: Element + Into<u64> + Sync,
{
    let buffer = PyBuffer::<C>::get(codes)?;
    let items = borrow::items(&buffer)?;
    let bounds = codes.py().detach(|| deal.run(items, out)).map_err(to_python)?;
    bounds.ok_or_else(|| PyValueError::new_err("the shares do not match the labels"))
}
