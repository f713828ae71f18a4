//! Why a model is refused, or a question to it has no answer.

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
    /// A question cannot be answered in the element type or from the results given.
    #[error("{0}")]
    Query(String),
    /// No assignment that agrees with the evidence has any weight.
    #[error("the evidence has probability zero, so there are no marginals")]
    ZeroProbability,
    /// A job does not fit the memory limit.
    #[error("{0}")]
    TooLarge(String),
    /// The library refused.
    #[error(transparent)]
    Tn(#[from] tn::Error),
}

/// A count with its noun, as in "1 value" and "2 values".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
