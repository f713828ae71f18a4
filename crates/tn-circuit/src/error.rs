//! Why a question to a circuit has no answer.

use tn::Resources;

use crate::ErrorKind;

/// The result of a question to a circuit.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal, with a message that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A question does not fit its circuit.
    #[error("{1}")]
    Query(ErrorKind, String),
    /// A job does not fit the memory limit.
    #[error("{0}")]
    TooLarge(String),
    /// The library refused.
    #[error(transparent)]
    Tn(#[from] tn::Error),
}

impl Error {
    /// The cause, for a program to match on.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Query(kind, _) => *kind,
            Self::TooLarge(_) => ErrorKind::MemoryLimit,
            Self::Tn(error) => error.kind(),
        }
    }

    /// See [`Resources::restate`].
    pub(crate) fn restated(self, resources: &Resources) -> Self {
        match self {
            Self::Tn(error) => Self::Tn(resources.restate(error)),
            other => other,
        }
    }
}
