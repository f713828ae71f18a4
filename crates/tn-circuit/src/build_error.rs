//! Why a step cannot be added to a circuit.

use std::fmt;

use tn::wording::counted;

use crate::ErrorKind;
use crate::{Angle, CircuitBuilder};

/// Why a [`CircuitBuilder`] refuses a step.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum BuildError {
    /// The circuit would have more than [`CircuitBuilder::MAX_QUBITS`] qubits.
    TooManyQubits,
    /// The circuit would have more than [`CircuitBuilder::MAX_GATES`] gates.
    TooManyGates,
    /// A circuit needs at least one qubit.
    NoQubits,
    /// The circuit does not have this qubit.
    UnknownQubit(usize),
    /// A gate is given another number of qubits than it takes.
    QubitCount {
        /// The number that it takes.
        wanted: usize,
        /// The number that it is given.
        given: usize,
    },
    /// A gate is given another number of parameters than it takes.
    ParameterCount {
        /// The number that it takes.
        wanted: usize,
        /// The number that it is given.
        given: usize,
    },
    /// An angle is not finite, or so large that a gate's matrix is not.
    NotFinite,
    /// A gate is given this qubit twice.
    Repeated(usize),
    /// The circuit would have more than [`CircuitBuilder::MAX_BITS`] classical bits.
    TooManyBits,
    /// The circuit does not have this classical bit.
    UnknownBit(usize),
    /// An angle has a parameter that this builder did not give out.
    UnknownParameter,
    /// An angle has more than [`Angle::MAX_STEPS`] numbers, parameters and operations.
    AngleTooLong,
    /// A matrix has this number of entries, which is not that of a gate on 1 to
    /// [`CircuitBuilder::MAX_MATRIX_QUBITS`] qubits.
    MatrixSize(usize),
    /// A matrix times its adjoint differs from the identity by this much.
    NotUnitary(f64),
    /// A branch is ended without having begun, has two `else` parts, or is never ended.
    UnmatchedBranch,
}

impl BuildError {
    /// The cause, for a program to match on.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::TooManyQubits | Self::TooManyGates | Self::TooManyBits | Self::AngleTooLong => {
                ErrorKind::Limit
            }
            Self::UnknownQubit(_) | Self::UnknownBit(_) => ErrorKind::OutOfRange,
            Self::QubitCount { .. } | Self::ParameterCount { .. } => ErrorKind::OperandCount,
            Self::UnknownParameter => ErrorKind::UnknownName,
            Self::MatrixSize(_) => ErrorKind::Shape,
            Self::NotFinite => ErrorKind::Numerical,
            Self::NoQubits | Self::Repeated(_) | Self::NotUnitary(_) | Self::UnmatchedBranch => {
                ErrorKind::InvalidArgument
            }
        }
    }

    /// The message, in which `name` spells each qubit.
    pub fn describe(&self, name: impl Fn(usize) -> String) -> String {
        match *self {
            Self::TooManyQubits => {
                format!("the circuit has more than the limit of {} qubits", CircuitBuilder::MAX_QUBITS)
            }
            Self::TooManyGates => {
                format!("the circuit expands to more than the limit of {} gates", CircuitBuilder::MAX_GATES)
            }
            Self::NoQubits => "the circuit has no qubits".into(),
            Self::UnknownQubit(qubit) => format!("the circuit has no {}", name(qubit)),
            Self::QubitCount { wanted, given } => {
                format!("a gate takes {}, not {given}", counted(wanted, "qubit"))
            }
            Self::ParameterCount { wanted, given } => {
                format!("a gate takes {}, not {given}", counted(wanted, "parameter"))
            }
            Self::NotFinite => "an angle is not finite, or too large to compute with".into(),
            Self::Repeated(qubit) => format!("a gate acts on {} twice", name(qubit)),
            Self::TooManyBits => {
                format!("the circuit has more than the limit of {} classical bits", CircuitBuilder::MAX_BITS)
            }
            Self::UnknownBit(bit) => format!("the circuit has no classical bit {bit}"),
            Self::UnknownParameter => "an angle has a parameter of another circuit".into(),
            Self::AngleTooLong => {
                format!("an angle's formula has more than the limit of {} parts", Angle::MAX_STEPS)
            }
            Self::MatrixSize(len) => format!(
                "a gate's matrix must be square, with 2^n rows for n qubits from 1 to {}, but this one has {len} \
                 entries",
                CircuitBuilder::MAX_MATRIX_QUBITS
            ),
            Self::NotUnitary(error) => {
                format!(
                    "a gate's matrix is not unitary: times its adjoint, it is {error:.1e} from the identity"
                )
            }
            Self::UnmatchedBranch => {
                "a conditional block ('if', or 'when' in Python) may have one 'else' or 'otherwise', \
                 and must end before the circuit is used"
                    .into()
            }
        }
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.describe(|qubit| format!("qubit {qubit}")))
    }
}

impl std::error::Error for BuildError {}
