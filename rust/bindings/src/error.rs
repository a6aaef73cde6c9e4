//! The one place where the core's errors become Python's.

use std::io;

use pyo3::exceptions::{PyMemoryError, PyOSError};
use pyo3::import_exception;
use pyo3::prelude::*;
use rowdeal_core::Error;

import_exception!(rowdeal._errors, FormatError);
import_exception!(rowdeal._errors, InputChangedError);
import_exception!(rowdeal._errors, WindowError);

pub fn to_python(error: Error) -> PyErr {
    match error {
        Error::Io { path, source } => {
            PyOSError::new_err((source.raw_os_error(), reason(&source), path.into_os_string()))
        }
        // Raised by object storage, and unwrapped by this.
        Error::System(source) if source.get_ref().is_some_and(|inner| inner.is::<PyErr>()) => {
            source.into()
        }
        Error::System(source) if source.kind() == io::ErrorKind::OutOfMemory => {
            PyMemoryError::new_err(reason(&source))
        }
        Error::System(source) => PyOSError::new_err((source.raw_os_error(), reason(&source))),
        Error::Damaged { .. } => FormatError::new_err(error.to_string()),
        Error::Changed { .. } => InputChangedError::new_err(error.to_string()),
        Error::Window { path } => WindowError::new_err((path.into_os_string(),)),
        Error::Cancelled => io::Error::from(io::ErrorKind::Interrupted).into(),
    }
}

/// The system's own words, without the number that Python shows by itself.
fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).into()
}
