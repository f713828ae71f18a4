//! What can be wrong with a file.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal, with a message that names the file, the place and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read or written, or is not what it should be.
    #[error("{}: {reason}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The place in it, and the cause.
        reason: String,
    },
    /// A text is not a circuit, a model or evidence that can be used.
    #[error("line {line}: {cause}")]
    Syntax {
        /// The line, counted from 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// A question does not fit its circuit or model.
    #[error("{0}")]
    Query(String),
    /// No assignment that agrees with the evidence has any weight.
    #[error("the evidence has probability zero, so there are no marginals")]
    ZeroProbability,
    /// The library refused.
    #[error(transparent)]
    Tn(#[from] tn::Error),
}

impl Error {
    pub(crate) fn file(path: &Path, reason: impl Display) -> Self {
        Self::File { path: path.to_owned(), reason: reason.to_string() }
    }
}

impl From<tn_circuit::Error> for Error {
    fn from(error: tn_circuit::Error) -> Self {
        match error {
            tn_circuit::Error::Tn(error) => Self::Tn(error),
            other => Self::Query(other.to_string()),
        }
    }
}

impl From<tn_infer::Error> for Error {
    fn from(error: tn_infer::Error) -> Self {
        match error {
            tn_infer::Error::Tn(error) => Self::Tn(error),
            tn_infer::Error::ZeroProbability => Self::ZeroProbability,
            other => Self::Query(other.to_string()),
        }
    }
}
