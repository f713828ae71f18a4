//! Expands a call, through its modifiers and the program's definitions, into library gates.

use smallvec::SmallVec;
use tn_circuit::{Angle, GateKind};

use super::builtin::{Builtin, library};
use super::definitions::{Call, Callee, Definitions, Size};
use super::output::{Added, Output};
use super::power;

type Qubits = SmallVec<[usize; 4]>;

/// What the modifiers around a gate do to it.
#[derive(Clone, Copy, Default)]
pub(super) struct Context<'c> {
    /// The gate acts only where all of these are 1.
    controls: &'c [usize],
    is_inverted: bool,
}

/// A gate with the values of its parameters, apart from its modifiers and qubits.
struct Bound<'b> {
    definitions: &'b Definitions<'b>,
    callee: Callee,
    angles: &'b [Angle],
    size: Size,
}

/// Appends the gates of `call` on `qubits`, where `locals` has the values of its caller's parameters.
///
/// The caller has paid for the call's [`Size`]. What that leaves out is paid for here.
pub(super) fn expand<Q>(
    definitions: &Definitions,
    call: &Call<Q>,
    locals: &[Angle],
    qubits: &[usize],
    context: Context,
    out: &mut Output,
) -> Added {
    let angles = call.parameters.iter().map(|formula| formula.evaluate(locals, out.budget));
    let angles = angles.collect::<Added<SmallVec<[Angle; 4]>>>()?;
    let mut exponents = SmallVec::<[f64; 2]>::new();
    for formula in &call.modifiers.exponents {
        let exponent = formula.evaluate(locals, out.budget)?.constant();
        exponents
            .push(exponent.ok_or_else(|| String::from("the exponent of 'pow' cannot depend on an input"))?);
    }
    let (own_controls, targets) = qubits.split_at(call.modifiers.num_controls());
    out.budget.spend(context.controls.len())?;
    let controls: Qubits = context.controls.iter().chain(own_controls).copied().collect();
    // A negative control is a plain one between two flips. Where the gate is switched off, those cancel.
    let flip_negative_controls = |out: &mut Output| {
        let negative = own_controls.iter().zip(call.modifiers.control_values()).filter(|(_, value)| !value);
        negative.into_iter().try_for_each(|(&qubit, _)| out.circuit.gate(library("x"), &[], &[qubit]))
    };
    flip_negative_controls(out)?;
    let gate = Bound { definitions, callee: call.callee, angles: &angles, size: definitions.size(call) };
    gate.power(&exponents, targets, Context { controls: &controls, ..context }, out)?;
    Ok(flip_negative_controls(out)?)
}

impl Bound<'_> {
    /// Appends the gate to the power of each exponent in turn, the last one first.
    fn power(&self, exponents: &[f64], targets: &[usize], context: Context, out: &mut Output) -> Added {
        let Some((&exponent, inner)) = exponents.split_first() else {
            return self.once(targets, context, out);
        };
        if exponent.fract() != 0.0 {
            let base =
                |qubits: &[usize], out: &mut Output| self.power(inner, qubits, Context::default(), out);
            let exponent = if context.is_inverted { -exponent } else { exponent };
            return power::append(base, exponent, context.controls, targets, out);
        }
        let repeats = exponent.abs() as usize;
        out.reserve(self.size.gates, self.size.steps + context.controls.len(), repeats.saturating_sub(1))?;
        let context = Context { is_inverted: context.is_inverted != (exponent < 0.0), ..context };
        (0..repeats).try_for_each(|_| self.power(inner, targets, context, out))
    }

    fn once(&self, targets: &[usize], context: Context, out: &mut Output) -> Added {
        let calls = match self.callee {
            Callee::Builtin(builtin) => return self.builtin(builtin, targets, context, out),
            Callee::Defined(index) => self.definitions.calls_of(index),
        };
        for step in 0..calls.len() {
            let call = &calls[if context.is_inverted { calls.len() - 1 - step } else { step }];
            let qubits: Qubits = call.qubits.iter().map(|&position| targets[position]).collect();
            expand(self.definitions, call, self.angles, &qubits, context, out)?;
        }
        Ok(())
    }

    fn builtin(&self, builtin: Builtin, targets: &[usize], context: Context, out: &mut Output) -> Added {
        // A gate keeps its own copy of each formula.
        out.budget.spend(self.angles.iter().map(|angle| angle.num_steps() - 1).sum())?;
        match builtin {
            Builtin::Gate(kind) | Builtin::MultiControlled(kind) => {
                gate(kind, self.angles, targets, context, out)
            }
            Builtin::Idle { .. } => {
                Ok(targets.iter().try_for_each(|&qubit| out.circuit.gate(library("id"), &[], &[qubit]))?)
            }
            Builtin::GlobalPhase { sign } => {
                let sign = if context.is_inverted { -sign } else { sign };
                phase(self.angles[0].clone() * sign, context.controls, out)
            }
            Builtin::Reset if context.is_inverted || !context.controls.is_empty() => {
                Err(String::from("a 'reset' cannot be controlled or inverted").into())
            }
            Builtin::Reset => Ok(out.circuit.reset(targets[0])?),
        }
    }
}

/// Appends a library gate. Any of `qubits` that it does not take are further controls.
fn gate(kind: GateKind, angles: &[Angle], qubits: &[usize], context: Context, out: &mut Output) -> Added {
    let qubits: Qubits = context.controls.iter().chain(qubits).copied().collect();
    let kind = kind.controlled(qubits.len() - kind.num_qubits());
    let kind = if context.is_inverted { kind.inverse() } else { kind };
    Ok(out.circuit.parametric_gate(kind, angles, &qubits)?)
}

/// Appends `exp(i angle)`. With controls, that is a phase gate on the last of them.
pub(super) fn phase(angle: Angle, controls: &[usize], out: &mut Output) -> Added {
    if controls.is_empty() {
        return Ok(out.circuit.global_phase(angle)?);
    }
    gate(library("p"), &[angle], controls, Context::default(), out)
}
