//! A state-vector simulator that shares nothing with the library. It knows the Pauli operators, turns about
//! their products, and controls; every gate is spelled in those terms.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use tn::Complex64;

/// Amplitudes with qubit 0 as the highest bit.
#[derive(Clone)]
pub(crate) struct State(pub Vec<Complex64>);

/// `exp(i angle P)` for the product P of these letters on a gate's qubits.
type Turn = (f64, &'static str);

impl State {
    pub(crate) fn zeros(num_qubits: usize) -> Self {
        Self((0..1 << num_qubits).map(|index| f64::from(index == 0).into()).collect())
    }

    fn bit(&self, qubit: usize) -> usize {
        self.0.len() >> (qubit + 1)
    }

    fn pauli(&self, letters: &str, qubits: &[usize]) -> Self {
        letters.chars().zip(qubits).fold(self.clone(), |state, (letter, &qubit)| {
            let bit = state.bit(qubit);
            let entry = |index: usize| {
                let sign = if index & bit == 0 { 1.0 } else { -1.0 };
                match letter {
                    'X' => state.0[index ^ bit],
                    'Y' => state.0[index ^ bit] * Complex64::new(0.0, -sign),
                    'Z' => state.0[index] * sign,
                    _ => state.0[index],
                }
            };
            Self((0..state.0.len()).map(entry).collect())
        })
    }

    pub(crate) fn expectation(&self, letters: &str) -> f64 {
        let turned = self.pauli(letters, &(0..letters.len()).collect::<Vec<_>>());
        self.0.iter().zip(turned.0).map(|(bra, ket)| (bra.conj() * ket).re).sum()
    }

    /// Applies a gate whose last `targets` qubits get the turns where all the others are 1.
    pub(crate) fn apply(&mut self, gate: &Spelling, qubits: &[usize]) {
        let (controls, targets) = qubits.split_at(qubits.len() - gate.targets);
        let mask: usize = controls.iter().map(|&qubit| self.bit(qubit)).sum();
        for &(angle, letters) in &gate.turns {
            let turned = self.pauli(letters, targets);
            for index in (0..turned.0.len()).filter(|index| index & mask == mask) {
                self.0[index] =
                    self.0[index] * angle.cos() + turned.0[index] * Complex64::new(0.0, angle.sin());
            }
        }
    }
}

pub(crate) struct Spelling {
    targets: usize,
    turns: Vec<Turn>,
}

fn phase(angle: f64) -> Vec<Turn> {
    vec![(angle / 2.0, ""), (-angle / 2.0, "Z")]
}

/// The power of a Pauli operator that leaves its +1 eigenspace alone.
fn power(letter: &'static str, exponent: f64) -> Vec<Turn> {
    vec![(FRAC_PI_2 * exponent, ""), (-FRAC_PI_2 * exponent, letter)]
}

fn euler(theta: f64, phi: f64, lambda: f64) -> Vec<Turn> {
    [phase(lambda), vec![(-theta / 2.0, "Y")], phase(phi)].concat()
}

/// A phase where both qubits are 1.
fn both(angle: f64) -> Vec<Turn> {
    vec![(angle / 4.0, ""), (-angle / 4.0, "ZI"), (-angle / 4.0, "IZ"), (angle / 4.0, "ZZ")]
}

/// `turns` in a frame that is turned by `angle` about Z.
fn about(angle: f64, turns: Vec<Turn>) -> Vec<Turn> {
    [vec![(angle / 2.0, "Z")], turns, vec![(-angle / 2.0, "Z")]].concat()
}

/// Z on the second qubit where the first is 0, and Y where it is 1.
fn z_or_y() -> Vec<Turn> {
    vec![(FRAC_PI_2, ""), (-FRAC_PI_4, "IZ"), (-FRAC_PI_4, "ZZ"), (-FRAC_PI_4, "IY"), (FRAC_PI_4, "ZY")]
}

/// Names with their numbers of qubits and of parameters.
pub(crate) type Table = &'static [(&'static str, usize, usize)];

#[rustfmt::skip]
pub(crate) const QASM: Table = &[
    ("U", 1, 3), ("u", 1, 3), ("u3", 1, 3), ("u2", 1, 2), ("u1", 1, 1), ("p", 1, 1), ("u0", 1, 1), ("delay", 1, 1),
    ("id", 1, 0), ("x", 1, 0), ("y", 1, 0), ("z", 1, 0), ("h", 1, 0), ("s", 1, 0), ("sdg", 1, 0), ("t", 1, 0),
    ("tdg", 1, 0), ("sx", 1, 0), ("sxdg", 1, 0), ("rx", 1, 1), ("ry", 1, 1), ("rz", 1, 1),
    ("CX", 2, 0), ("cx", 2, 0), ("cy", 2, 0), ("cz", 2, 0), ("ch", 2, 0), ("cs", 2, 0), ("csdg", 2, 0), ("csx", 2, 0),
    ("crx", 2, 1), ("cry", 2, 1), ("crz", 2, 1), ("cp", 2, 1), ("cu1", 2, 1), ("cu3", 2, 3), ("cu", 2, 4),
    ("swap", 2, 0), ("rxx", 2, 1), ("rzz", 2, 1), ("ccx", 3, 0), ("cswap", 3, 0), ("rccx", 3, 0),
    ("c3x", 4, 0), ("c3sqrtx", 4, 0), ("rc3x", 4, 0), ("c4x", 5, 0),
    ("st", 1, 0), ("Rz", 1, 1), ("r", 1, 2), ("U1q", 1, 2), ("pxz", 1, 3), ("ryy", 2, 1), ("rzx", 2, 1), ("RZZ", 2, 1),
    ("ZZ", 2, 0), ("Rxxyyzz", 2, 3), ("b", 2, 0), ("iswap", 2, 0), ("sqisw", 2, 0), ("syc", 2, 0), ("fsim", 2, 2),
    ("xx_plus_yy", 2, 2), ("xx_minus_yy", 2, 2), ("ecr", 2, 0), ("dcx", 2, 0), ("diag", 2, 3), ("ct", 2, 0),
    ("csxdg", 2, 0), ("cu2", 2, 2), ("ccz", 3, 0), ("ccp", 3, 1), ("iccx", 3, 0), ("mcx", 4, 0), ("mcphase", 3, 1),
];

#[rustfmt::skip]
pub(crate) const QSIM: Table = &[
    ("h", 1, 0), ("t", 1, 0), ("x", 1, 0), ("y", 1, 0), ("z", 1, 0), ("s", 1, 0), ("id1", 1, 0), ("x_1_2", 1, 0),
    ("y_1_2", 1, 0), ("hz_1_2", 1, 0), ("rx", 1, 1), ("ry", 1, 1), ("rz", 1, 1), ("rxy", 1, 2), ("id2", 2, 0),
    ("cz", 2, 0), ("cnot", 2, 0), ("cx", 2, 0), ("sw", 2, 0), ("is", 2, 0), ("fs", 2, 2), ("cp", 2, 1),
];

pub(crate) fn spell(qsim: bool, name: &str, p: &[f64]) -> Spelling {
    let (targets, turns) = match name {
        "U" | "u" | "u3" | "cu3" => (1, euler(p[0], p[1], p[2])),
        "cu" => (1, [euler(p[0], p[1], p[2]), vec![(p[3], "")]].concat()),
        "u2" | "cu2" => (1, euler(FRAC_PI_2, p[0], p[1])),
        "cp" if qsim => (2, both(-p[0])),
        "u1" | "p" | "cp" | "cu1" | "ccp" | "mcphase" => (1, phase(p[0])),
        "u0" | "delay" | "id" | "id1" | "id2" => (1, vec![]),
        "x" | "CX" | "cx" | "cnot" | "ccx" | "c3x" | "c4x" | "mcx" => (1, power("X", 1.0)),
        "y" | "cy" => (1, power("Y", 1.0)),
        "z" | "cz" | "ccz" => (1, power("Z", 1.0)),
        "h" | "ch" => (1, euler(FRAC_PI_2, 0.0, PI)),
        "s" | "cs" => (1, power("Z", 0.5)),
        "sdg" | "csdg" => (1, power("Z", -0.5)),
        "t" | "ct" => (1, power("Z", 0.25)),
        "tdg" => (1, power("Z", -0.25)),
        "sx" | "csx" | "c3sqrtx" | "x_1_2" => (1, power("X", 0.5)),
        "sxdg" | "csxdg" => (1, power("X", -0.5)),
        "y_1_2" => (1, power("Y", 0.5)),
        "hz_1_2" => (1, about(FRAC_PI_4, power("X", 0.5))),
        "rx" | "crx" => (1, vec![(-p[0] / 2.0, "X")]),
        "ry" | "cry" => (1, vec![(-p[0] / 2.0, "Y")]),
        "rz" | "crz" | "Rz" => (1, vec![(-p[0] / 2.0, "Z")]),
        "rxy" => (1, about(p[0], vec![(-p[1] / 2.0, "X")])),
        "rxx" => (2, vec![(-p[0] / 2.0, "XX")]),
        "rzz" | "RZZ" => (2, vec![(-p[0] / 2.0, "ZZ")]),
        "swap" | "sw" | "cswap" => {
            (2, vec![(-FRAC_PI_4, ""), (FRAC_PI_4, "XX"), (FRAC_PI_4, "YY"), (FRAC_PI_4, "ZZ")])
        }
        "is" | "iswap" => (2, vec![(FRAC_PI_4, "XX"), (FRAC_PI_4, "YY")]),
        "fs" | "fsim" => (2, [vec![(-p[0] / 2.0, "XX"), (-p[0] / 2.0, "YY")], both(-p[1])].concat()),
        "rccx" => (2, z_or_y()),
        "rc3x" => (2, [z_or_y(), vec![(FRAC_PI_2, "")]].concat()),
        "st" => (1, power("Z", 0.125)),
        "r" | "U1q" => (1, about(p[1], vec![(-p[0] / 2.0, "X")])),
        "pxz" => (1, [about(PI * p[2], power("X", p[0])), power("Z", p[1])].concat()),
        "iccx" => (1, vec![(FRAC_PI_2, "X")]),
        "ryy" => (2, vec![(-p[0] / 2.0, "YY")]),
        "rzx" => (2, vec![(-p[0] / 2.0, "ZX")]),
        "ZZ" => (2, vec![(-FRAC_PI_4, "ZZ")]),
        "Rxxyyzz" => (2, vec![(-p[0] / 2.0, "XX"), (-p[1] / 2.0, "YY"), (-p[2] / 2.0, "ZZ")]),
        "b" => (2, vec![(FRAC_PI_4, "XX"), (PI / 8.0, "YY")]),
        "sqisw" => (2, vec![(PI / 8.0, "XX"), (PI / 8.0, "YY")]),
        "syc" => return spell(qsim, "fs", &[FRAC_PI_2, PI / 6.0]),
        "xx_plus_yy" => (2, about(-p[1], vec![(-p[0] / 4.0, "XX"), (-p[0] / 4.0, "YY")])),
        "xx_minus_yy" => (2, about(p[1], vec![(-p[0] / 4.0, "XX"), (p[0] / 4.0, "YY")])),
        "ecr" => (2, [vec![(-PI / 8.0, "ZX")], power("X", 1.0), vec![(PI / 8.0, "ZX")]].concat()),
        "dcx" => {
            let flip = |words: [_; 3]| [(1.0, ""), (-1.0, words[0]), (-1.0, words[1]), (1.0, words[2])];
            let both_ways = [flip(["ZI", "IX", "ZX"]), flip(["IZ", "XI", "XZ"])].concat();
            (2, both_ways.into_iter().map(|(sign, word)| (sign * FRAC_PI_4, word)).collect())
        }
        "diag" => {
            let second = vec![(p[0] / 2.0, ""), (-p[0] / 2.0, "IZ")];
            (2, [second, phase(p[1]), both(p[2] - p[1] - p[0])].concat())
        }
        _ => panic!("no spelling for {name}"),
    };
    Spelling { targets, turns }
}

/// A circuit's text and its state, grown together.
pub(crate) struct Twin {
    qsim: bool,
    pub text: String,
    pub state: State,
}

impl Twin {
    pub(crate) fn new(qsim: bool, num_qubits: usize) -> Self {
        let text = match qsim {
            true => format!("{num_qubits}\n"),
            false => format!("OPENQASM 2.0;\ninclude \"qelib1.inc\";\nqreg q[{num_qubits}];\n"),
        };
        Self { qsim, text, state: State::zeros(num_qubits) }
    }

    /// In qsim's format, the first `controls` of the qubits are added with `c`.
    pub(crate) fn add(&mut self, name: &str, controls: usize, qubits: &[usize], parameters: &[f64]) {
        let list = |words: Vec<String>| words.join(if self.qsim { " " } else { "," });
        let spelled = |qubit: &usize| if self.qsim { qubit.to_string() } else { format!("q[{qubit}]") };
        let [added, own] =
            [&qubits[..controls], &qubits[controls..]].map(|part| list(part.iter().map(spelled).collect()));
        let values = list(parameters.iter().map(|value| format!("{value:?}")).collect());
        self.text += &match (self.qsim, controls) {
            (false, _) => format!("{name}({values}) {own};\n"),
            (true, 0) => format!("0 {name} {own} {values}\n"),
            (true, _) => format!("0 c {added} {name} {own} {values}\n"),
        };
        self.state.apply(&spell(self.qsim, name, parameters), qubits);
    }
}
