//! The gates that have a name. Their global phases are those of the tools that named them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, FRAC_PI_6, FRAC_PI_8, PI};

use smallvec::SmallVec;
use tn::Complex64;

use crate::matrix::{I, Matrix, ONE, ZERO, turn};

/// Angles that are no simple fraction of a turn, or of each other. At these a gate has only the zeros of its kind.
pub(crate) const GENERIC_ANGLES: [f64; 4] = [0.734_512_9, 1.183_746_1, 0.412_983_7, 1.907_251_3];

/// A gate with a name, such as `h` or `crz`, apart from its parameters and qubits.
///
/// Its first qubits are controls, which switch a matrix on the last one or two.
#[derive(Clone, Copy, Debug)]
pub struct GateKind {
    num_parameters: usize,
    num_controls: usize,
    num_targets: usize,
    matrix: fn(&[f64]) -> Matrix,
    /// The radians in one unit of its angles.
    unit: f64,
    is_inverted: bool,
}

impl PartialEq for GateKind {
    fn eq(&self, other: &Self) -> bool {
        let shape = |kind: &Self| (kind.num_parameters, kind.num_controls, kind.num_targets);
        let generic_matrix = |kind: &Self| kind.matrix(&GENERIC_ANGLES);
        shape(self) == shape(other) && generic_matrix(self) == generic_matrix(other)
    }
}

impl GateKind {
    /// The gate that OpenQASM files know by this name, such as `h`, `rz` or `ccx`. Its matrix is Qiskit's.
    pub fn named(name: &str) -> Option<Self> {
        one_qubit(name).or_else(|| two_qubits(name)).or_else(|| with_controls(name))
    }

    /// The same gate with `count` more controls before its own qubits.
    #[must_use]
    pub fn controlled(self, count: usize) -> Self {
        Self { num_controls: self.num_controls.saturating_add(count), ..self }
    }

    /// The gate that undoes this one, at the same angles.
    #[must_use]
    pub fn inverse(self) -> Self {
        Self { is_inverted: !self.is_inverted, ..self }
    }

    /// The number of qubits, controls included.
    pub fn num_qubits(&self) -> usize {
        self.num_controls.saturating_add(self.num_targets)
    }

    /// The number of angles.
    pub fn num_parameters(&self) -> usize {
        self.num_parameters
    }

    /// The matrix on the targets.
    pub(crate) fn matrix(&self, parameters: &[f64]) -> Matrix {
        let matrix = (self.matrix)(parameters);
        if self.is_inverted { matrix.adjoint() } else { matrix }
    }

    /// The derivative of the matrix on the targets by the angle number `position`.
    ///
    /// In each angle, every entry is a sum of waves with periods of one and two turns. Two differences, each with
    /// its own weight, give the derivative of such a sum exactly.
    pub(crate) fn derivative(&self, parameters: &[f64], position: usize) -> Matrix {
        let shifted = |radians: f64, weight: f64| {
            let mut angles = SmallVec::<[f64; 4]>::from(parameters);
            angles[position] += radians / self.unit;
            self.matrix(&angles).scaled((weight * self.unit).into())
        };
        let difference =
            |radians: f64, weight: f64| shifted(radians, weight).plus(&shifted(-radians, -weight));
        let near = difference(FRAC_PI_2, (FRAC_1_SQRT_2 + 1.0) / 4.0);
        let far = difference(3.0 * FRAC_PI_2, (FRAC_1_SQRT_2 - 1.0) / 4.0);
        near.plus(&far)
    }

    fn one(num_parameters: usize, matrix: fn(&[f64]) -> Matrix) -> Self {
        Self { num_parameters, num_controls: 0, num_targets: 1, matrix, unit: 1.0, is_inverted: false }
    }

    fn two(num_parameters: usize, matrix: fn(&[f64]) -> Matrix) -> Self {
        Self { num_targets: 2, ..Self::one(num_parameters, matrix) }
    }
}

fn one_qubit(name: &str) -> Option<GateKind> {
    let gate = GateKind::one;
    Some(match name {
        "id" => gate(0, |_| Matrix::identity()),
        "x" => gate(0, |_| x()),
        "y" => gate(0, |_| y()),
        "z" => gate(0, |_| z()),
        "h" => gate(0, |_| Matrix::new([[ONE, ONE], [ONE, -ONE]]).scaled(FRAC_1_SQRT_2.into())),
        "s" => gate(0, |_| phase(FRAC_PI_2)),
        "sdg" => gate(0, |_| phase(-FRAC_PI_2)),
        "t" => gate(0, |_| phase(FRAC_PI_4)),
        "tdg" => gate(0, |_| phase(-FRAC_PI_4)),
        "st" => gate(0, |_| phase(FRAC_PI_8)),
        "sx" => gate(0, |_| root_x(HALF)),
        "sxdg" => gate(0, |_| root_x(HALF.conj())),
        "y_1_2" => gate(0, |_| Matrix::new([[HALF, -HALF], [HALF, HALF]])),
        "hz_1_2" => gate(0, |_| Matrix::new([[HALF, -I * FRAC_1_SQRT_2], [ONE * FRAC_1_SQRT_2, HALF]])),
        "rx" => gate(1, |p| rotation(p[0], 0.0)),
        "ry" => gate(1, |p| rotation(p[0], FRAC_PI_2)),
        "rz" | "Rz" => gate(1, |p| Matrix::diagonal([turn(-p[0] / 2.0), turn(p[0] / 2.0)])),
        "r" | "U1q" | "u1q" => gate(2, |p| rotation(p[0], p[1])),
        "u1" | "p" | "phase" => gate(1, |p| phase(p[0])),
        "u2" => gate(2, |p| euler(FRAC_PI_2, p[0], p[1])),
        "U" | "u" | "u3" => gate(3, |p| euler(p[0], p[1], p[2])),
        "pxz" => GateKind { unit: PI, ..gate(3, |p| phased_xz(PI * p[0], PI * p[1], PI * p[2])) },
        _ => return None,
    })
}

fn two_qubits(name: &str) -> Option<GateKind> {
    let gate = GateKind::two;
    Some(match name {
        "swap" => gate(0, |_| exchange(ZERO, ONE, ONE)),
        "iswap" => gate(0, |_| exchange(ZERO, I, ONE)),
        "sqisw" => gate(0, |_| fermionic(-FRAC_PI_4, 0.0)),
        "syc" => gate(0, |_| fermionic(FRAC_PI_2, FRAC_PI_6)),
        "fsim" => gate(2, |p| fermionic(p[0], p[1])),
        "rxx" => gate(1, |p| pauli_rotation(p[0], x(), x())),
        "ryy" => gate(1, |p| pauli_rotation(p[0], y(), y())),
        "rzz" | "RZZ" => gate(1, |p| pauli_rotation(p[0], z(), z())),
        "rzx" => gate(1, |p| pauli_rotation(p[0], z(), x())),
        "ZZ" => gate(0, |_| pauli_rotation(FRAC_PI_2, z(), z())),
        "Rxxyyzz" => gate(3, |p| canonical(p[0], p[1], p[2])),
        "b" => gate(0, |_| canonical(-FRAC_PI_2, -FRAC_PI_4, 0.0)),
        "xx_plus_yy" => gate(2, |p| turned_frame(p[1], canonical(p[0] / 2.0, p[0] / 2.0, 0.0))),
        "xx_minus_yy" => gate(2, |p| turned_frame(-p[1], canonical(p[0] / 2.0, -p[0] / 2.0, 0.0))),
        "ecr" => gate(0, |_| x().beside(&Matrix::identity()).after(&pauli_rotation(FRAC_PI_2, z(), x()))),
        "dcx" => gate(0, |_| controlled_x().exchanged().after(&controlled_x())),
        "diag" => gate(3, |p| Matrix::diagonal([ONE, turn(p[0]), turn(p[1]), turn(p[2])])),
        _ => return None,
    })
}

fn with_controls(name: &str) -> Option<GateKind> {
    let (target, num_controls) = match name {
        "cx" | "cy" | "cz" | "ch" | "cs" | "csdg" | "ct" | "csx" | "csxdg" | "crx" | "cry" | "crz" | "cp"
        | "cphase" | "cu1" | "cu2" | "cu3" => (one_qubit(&name[1..])?, 1),
        "ccx" | "ccz" | "ccp" => (one_qubit(&name[2..])?, 2),
        "CX" | "cnot" => (one_qubit("x")?, 1),
        "c3x" => (one_qubit("x")?, 3),
        "c4x" => (one_qubit("x")?, 4),
        "c3sqrtx" | "c3sx" => (one_qubit("sx")?, 3),
        "cswap" => (two_qubits("swap")?, 1),
        "cu" => (GateKind::one(4, |p| euler(p[0], p[1], p[2]).scaled(turn(p[3]))), 1),
        "iccx" => (GateKind::one(0, |_| x().scaled(I)), 2),
        // These are Toffoli gates up to relative phases: where the last control is 0, the target gets a Z.
        "rccx" => (GateKind::two(0, |_| Matrix::select([&z(), &y()])), 1),
        "rc3x" | "rcccx" => (GateKind::two(0, |_| Matrix::select([&z(), &y()]).scaled(I)), 2),
        _ => return None,
    };
    Some(target.controlled(num_controls))
}

/// The diagonal entries of the square roots of X and Y.
const HALF: Complex64 = Complex64::new(0.5, 0.5);

pub(crate) fn x() -> Matrix {
    Matrix::new([[ZERO, ONE], [ONE, ZERO]])
}

pub(crate) fn y() -> Matrix {
    Matrix::new([[ZERO, -I], [I, ZERO]])
}

pub(crate) fn z() -> Matrix {
    Matrix::diagonal([ONE, -ONE])
}

fn phase(angle: f64) -> Matrix {
    Matrix::diagonal([ONE, turn(angle)])
}

fn root_x(diagonal: Complex64) -> Matrix {
    Matrix::new([[diagonal, diagonal.conj()], [diagonal.conj(), diagonal]])
}

/// A turn by `angle` about `cos(axis) X + sin(axis) Y`.
fn rotation(angle: f64, axis: f64) -> Matrix {
    let half = turn(angle / 2.0);
    let (stay, flip) = (ONE * half.re, -I * half.im);
    Matrix::new([[stay, flip * turn(-axis)], [flip * turn(axis), stay]])
}

fn euler(theta: f64, phi: f64, lambda: f64) -> Matrix {
    phase(phi).after(&rotation(theta, FRAC_PI_2)).after(&phase(lambda))
}

/// A power of the Pauli operator along `axis`, then a phase: Cirq's `PhasedXZGate`, in radians.
fn phased_xz(x_angle: f64, z_angle: f64, axis: f64) -> Matrix {
    phase(z_angle).after(&rotation(x_angle, axis)).scaled(turn(x_angle / 2.0))
}

fn controlled_x() -> Matrix {
    Matrix::select([&Matrix::identity(), &x()])
}

/// `exp(-i angle P/2)`, where P is the product of two Pauli operators.
fn pauli_rotation(angle: f64, first: Matrix, second: Matrix) -> Matrix {
    let half = turn(angle / 2.0);
    let stay = Matrix::diagonal([ONE * half.re; 4]);
    stay.plus(&first.beside(&second).scaled(-I * half.im))
}

/// `exp(-i (xx XX + yy YY + zz ZZ)/2)`.
fn canonical(xx: f64, yy: f64, zz: f64) -> Matrix {
    pauli_rotation(xx, x(), x()).after(&pauli_rotation(yy, y(), y())).after(&pauli_rotation(zz, z(), z()))
}

/// `gate` between a phase of `angle` on its first qubit and the inverse of that phase.
fn turned_frame(angle: f64, gate: Matrix) -> Matrix {
    let on_first = |angle| phase(angle).beside(&Matrix::identity());
    on_first(-angle).after(&gate).after(&on_first(angle))
}

/// The fermionic simulation gate: `exp(-i theta (XX + YY)/2)`, and `exp(-i phi)` on 11.
fn fermionic(theta: f64, phi: f64) -> Matrix {
    let mix = turn(theta);
    exchange(mix.re.into(), -I * mix.im, turn(-phi))
}

/// A gate that leaves 00 alone, mixes 01 with 10, and multiplies 11 by `both`.
fn exchange(stay: Complex64, hop: Complex64, both: Complex64) -> Matrix {
    Matrix::new([
        [ONE, ZERO, ZERO, ZERO],
        [ZERO, stay, hop, ZERO],
        [ZERO, hop, stay, ZERO],
        [ZERO, ZERO, ZERO, both],
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derivatives_match_differences() {
        let names = "rx ry rz r p u2 u pxz cu fsim rxx ryy rzz rzx Rxxyyzz xx_plus_yy xx_minus_yy diag";
        let kinds = names.split(' ').map(|name| GateKind::named(name).unwrap());
        for kind in kinds.flat_map(|kind| [kind, kind.inverse()]) {
            for position in 0..kind.num_parameters() {
                let moved = |step: f64| {
                    let mut angles = GENERIC_ANGLES;
                    angles[position] += step;
                    kind.matrix(&angles).scaled((0.5 / step).into())
                };
                let slope = moved(1e-5).plus(&moved(-1e-5));
                let derivative = kind.derivative(&GENERIC_ANGLES, position);
                for (exact, rough) in derivative.entries().iter().zip(slope.entries()) {
                    assert!((exact - rough).norm() < 1e-8, "{kind:?}, angle {position}");
                }
            }
        }
    }
}
