//! What a program may call without defining it.

use tn_circuit::GateKind;

use super::Version;

/// The names that mean the same to every tool when a file declares them `opaque`: the gates of `qelib1.inc` and
/// `hqslib1.inc`, and Qiskit's standard gates. An opaque gate with a name such as `b` is the author's own.
const WELL_KNOWN: &str = "U u u0 u1 u2 u3 p id x y z h s sdg t tdg sx sxdg rx ry rz CX cx cy cz ch cs csdg csx crx \
    cry crz cp cu cu1 cu3 swap rxx ryy rzz rzx ecr iswap dcx xx_plus_yy xx_minus_yy ccx ccz cswap rccx c3x c3sqrtx \
    rc3x c4x delay sleep Rz U1q ZZ RZZ Rxxyyzz";

/// The gates that Braket writes without defining them. They are known in OpenQASM 3 only.
pub(super) const BRAKET_GATES: &str = "
    gate i a { id a; }
    gate si a { sdg a; }
    gate ti a { tdg a; }
    gate v a { sx a; }
    gate vi a { sxdg a; }
    gate phaseshift(θ) a { p(θ) a; }
    gate prx(θ, φ) a { r(θ, φ) a; }
    gate gpi(φ) a { u(π, φ, π - φ) a; }
    gate gpi2(φ) a { r(π / 2, φ) a; }
    gate cv a, b { csx a, b; }
    gate cphaseshift(θ) a, b { cp(θ) a, b; }
    gate cphaseshift00(θ) a, b { gphase(θ); diag(-θ, -θ, -θ) a, b; }
    gate cphaseshift01(θ) a, b { diag(θ, 0, 0) a, b; }
    gate cphaseshift10(θ) a, b { diag(0, θ, 0) a, b; }
    gate pswap(θ) a, b { diag(θ, θ, 0) a, b; swap a, b; }
    gate xx(θ) a, b { rxx(θ) a, b; }
    gate yy(θ) a, b { ryy(θ) a, b; }
    gate zz(θ) a, b { rzz(θ) a, b; }
    gate xy(θ) a, b { xx_plus_yy(-θ, 0) a, b; }
    gate ms(φ0, φ1, θ) a, b { p(-φ0) a; p(-φ1) b; rxx(θ) a, b; p(φ0) a; p(φ1) b; }
    gate ccnot a, b, c { ccx a, b, c; }";

/// A gate that the library is known to have.
pub(super) fn library(name: &str) -> GateKind {
    GateKind::named(name).expect("the library has every gate that the reader names")
}

/// An operation that needs no definition.
#[derive(Clone, Copy)]
pub(super) enum Builtin {
    Gate(GateKind),
    /// A gate whose further qubits, however many, are controls.
    MultiControlled(GateKind),
    /// A wait or a hint to a scheduler, on any number of qubits.
    Idle {
        num_parameters: usize,
    },
    /// `gphase(angle)`, on any number of qubits. It is `exp(i sign angle)`.
    GlobalPhase {
        sign: f64,
    },
    Reset,
}

/// Whether `name` is `stem` followed by a number.
fn is_numbered(name: &str, stem: &str) -> bool {
    name.strip_prefix(stem).is_some_and(|number| number.parse::<u64>().is_ok())
}

/// Qiskit gives each further length of delay a name of its own, such as `delay_1403` or `delay_1403_1405`.
fn is_numbered_delay(name: &str) -> bool {
    let numbers = name.strip_prefix("delay_");
    numbers.is_some_and(|numbers| numbers.split('_').all(|number| is_numbered(number, "")))
}

impl Builtin {
    pub(super) fn named(name: &str, version: Version) -> Option<Self> {
        Some(match name {
            "reset" => Self::Reset,
            "gphase" if version == Version::Three => Self::GlobalPhase { sign: 1.0 },
            // OpenQASM 2 has no such gate, and PennyLane writes one with the opposite sign.
            "gphase" => Self::GlobalPhase { sign: -1.0 },
            "mcx" => Self::MultiControlled(library("x")),
            "mcp" | "mcphase" => Self::MultiControlled(library("p")),
            "id" => Self::Idle { num_parameters: 0 },
            "u0" | "delay" | "sleep" => Self::Idle { num_parameters: 1 },
            _ if is_numbered_delay(name) => Self::Idle { num_parameters: 1 },
            // These are barriers of `hqslib1_dev.inc`.
            _ if is_numbered(name, "order") || is_numbered(name, "group") => Self::Idle { num_parameters: 0 },
            _ => Self::Gate(GateKind::named(name)?),
        })
    }

    /// Whether an `opaque` declaration of `name` stands for the built-in operation.
    pub(super) fn is_well_known(name: &str) -> bool {
        is_numbered_delay(name) || WELL_KNOWN.split(' ').any(|known| known == name)
    }

    pub(super) fn num_parameters(self) -> usize {
        match self {
            Self::Gate(kind) | Self::MultiControlled(kind) => kind.num_parameters(),
            Self::Idle { num_parameters } => num_parameters,
            Self::GlobalPhase { .. } => 1,
            Self::Reset => 0,
        }
    }

    /// The number of qubits that a call must have, where it has `given`.
    pub(super) fn num_qubits(self, given: usize) -> usize {
        match self {
            Self::Gate(kind) => kind.num_qubits(),
            Self::MultiControlled(kind) => given.max(kind.num_qubits()),
            Self::Idle { .. } | Self::GlobalPhase { .. } => given,
            Self::Reset => 1,
        }
    }

    /// The number of gates that a call on `num_qubits` qubits adds to the circuit.
    pub(super) fn num_gates(self, num_qubits: usize) -> usize {
        match self {
            Self::Gate(_) | Self::MultiControlled(_) | Self::Reset => 1,
            Self::Idle { .. } => num_qubits,
            Self::GlobalPhase { .. } => 0,
        }
    }
}
