//! Why a model is refused, or a question to it has no answer.

use tn::Resources;

use crate::ErrorKind;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal, with a message that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The variables and factors do not make a model.
    #[error("{0}")]
    Model(String),
    /// An observation does not fit the model, or contradicts an earlier one.
    #[error("{cause}")]
    Evidence {
        /// The observation's place in the evidence, counted from 0.
        position: usize,
        /// What is wrong with it.
        cause: String,
    },
    /// The model is past one of the fixed limits.
    #[error("{0}")]
    Limit(String),
    /// A question does not fit the model, or cannot be answered in the element type or from the results given.
    #[error("{1}")]
    Query(ErrorKind, String),
    /// No assignment that agrees with the evidence has any weight.
    #[error("the evidence has probability zero, so there is no distribution to ask about")]
    ZeroProbability,
    /// No evidence was given, and no assignment has any weight.
    #[error("the model gives every assignment weight zero, so there is no distribution to ask about")]
    ZeroModel,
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
            Self::Model(_) => ErrorKind::InvalidArgument,
            Self::Evidence { .. } => ErrorKind::InvalidEvidence,
            Self::Limit(_) => ErrorKind::Limit,
            Self::Query(kind, _) => *kind,
            Self::ZeroProbability | Self::ZeroModel => ErrorKind::ZeroProbability,
            Self::TooLarge(_) => ErrorKind::MemoryLimit,
            Self::Tn(error) => error.kind(),
        }
    }

    /// The refusal of a question whose Z is 0. It blames the evidence only if there is some.
    pub(crate) fn zero(has_evidence: bool) -> Self {
        if has_evidence { Self::ZeroProbability } else { Self::ZeroModel }
    }

    /// See [`Resources::restate`].
    pub(crate) fn restated(self, resources: &Resources) -> Self {
        match self {
            Self::Tn(error) => Self::Tn(resources.restate(error)),
            other => other,
        }
    }

    pub(crate) fn out_of_range(message: String) -> Self {
        Self::Query(ErrorKind::OutOfRange, message)
    }
}
