//! tn's errors with XLA's codes.

use super::abi::Code;

pub(super) type Result<T> = std::result::Result<T, Failure>;

/// Why a handler failed. JAX raises it as a `JaxRuntimeError`.
pub(super) struct Failure {
    pub code: Code,
    pub message: String,
}

impl Failure {
    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self { code: Code::InvalidArgument, message: message.into() }
    }
}

impl From<tn::Error> for Failure {
    fn from(error: tn::Error) -> Self {
        let is_memory = matches!(error, tn::Error::Backend(tn::backend::Error::OutOfMemory { .. }));
        let code = if is_memory { Code::ResourceExhausted } else { Code::InvalidArgument };
        Self { code, message: error.to_string() }
    }
}

impl From<tn_circuit::Error> for Failure {
    fn from(error: tn_circuit::Error) -> Self {
        Self::invalid(error.to_string())
    }
}
