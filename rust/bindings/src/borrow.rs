//! Python's buffers as slices, which stay valid while the GIL is released.
//!
//! Python could still write to a buffer from another thread. So the Python half passes as output
//! only memory that nothing else uses, and the core checks every number that it reads from an input.

use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The items of a contiguous buffer, such as `u8` for bytes.
pub fn items<T: Element>(buffer: &PyBuffer<T>) -> PyResult<&[T]> {
    if !buffer.is_c_contiguous() {
        return Err(PyValueError::new_err("the buffer must be contiguous"));
    }
    if buffer.item_count() == 0 {
        return Ok(&[]);
    }
    // SAFETY: `PyBuffer` checked the items' size and alignment, and keeps the memory in place
    // while it is borrowed. The memory is contiguous.
    Ok(unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.item_count()) })
}

pub fn items_mut<T: Element>(buffer: &mut PyBuffer<T>) -> PyResult<&mut [T]> {
    if buffer.readonly() {
        return Err(PyValueError::new_err("the buffer must be writable"));
    }
    if items(buffer)?.is_empty() {
        return Ok(&mut []);
    }
    // SAFETY: as in `items`. The memory is writable, and nothing else reads or writes an output.
    Ok(unsafe { std::slice::from_raw_parts_mut(buffer.buf_ptr().cast(), buffer.item_count()) })
}

/// An int64 buffer as row numbers: a negative one reads as 2^63 or more, which no dataset holds.
pub fn rows(buffer: &PyBuffer<i64>) -> PyResult<&[u64]> {
    items(buffer).map(bytemuck::cast_slice)
}

pub fn rows_mut(buffer: &mut PyBuffer<i64>) -> PyResult<&mut [u64]> {
    items_mut(buffer).map(bytemuck::cast_slice_mut)
}
