//! Lets the core reach object storage through `rowdeal._storage`, which is imported on first use.

use std::io;
use std::ops::Range;
use std::path::Path;

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rowdeal_core::{Objects, Upload};

pub struct Fsspec;

fn call<'py>(
    py: Python<'py>,
    name: &str,
    arguments: impl PyCallArgs<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    py.import("rowdeal._storage")?.call_method1(name, arguments)
}

fn attached<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> io::Result<T> {
    // A task that was left behind by Ctrl-C may outlive the interpreter.
    Python::try_attach(work).ok_or(io::ErrorKind::Interrupted)?.map_err(io::Error::other)
}

impl Objects for Fsspec {
    fn size(&self, url: &Path) -> io::Result<u64> {
        attached(|py| call(py, "size", (url.as_os_str(),))?.extract())
    }

    fn read(&self, url: &Path, range: Range<u64>, take: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        attached(|py| {
            take(call(py, "read", (url.as_os_str(), range.start, range.end))?.extract()?);
            Ok(())
        })
    }

    fn upload(&self, url: &Path, expected_bytes: u64) -> io::Result<Box<dyn Upload>> {
        let upload =
            attached(|py| Ok(call(py, "Upload", (url.as_os_str(), expected_bytes))?.unbind()))?;
        Ok(Box::new(FsspecUpload(upload)))
    }

    fn remove(&self, url: &Path) -> io::Result<()> {
        attached(|py| call(py, "remove", ([url.as_os_str()],)).map(drop))
    }
}

struct FsspecUpload(Py<PyAny>);

impl Upload for FsspecUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        attached(|py| self.0.call_method1(py, "write", (PyBytes::new(py, bytes),)).map(drop))
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        attached(|py| self.0.call_method0(py, "finish").map(drop))
    }
}

impl Drop for FsspecUpload {
    fn drop(&mut self) {
        let _ = attached(|py| self.0.call_method0(py, "abandon").map(drop));
    }
}
