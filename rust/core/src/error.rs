//! Every way in which a task can fail.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    /// The system gave no memory or no thread.
    #[error(transparent)]
    System(io::Error),
    #[error("{path}: {reason}")]
    Damaged { path: PathBuf, reason: String },
    #[error("{path} changed while it was being read")]
    Changed { path: PathBuf },
    #[error("{path} needs a larger decoding window")]
    Window { path: PathBuf },
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    pub(crate) fn damaged(path: &Path, reason: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), reason: reason.into() }
    }

    pub(crate) fn changed(path: &Path) -> Self {
        Self::Changed { path: path.into() }
    }
}

/// Names the file in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.into(), source: source.into() })
    }
}
