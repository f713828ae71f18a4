//! What one run is asked for.

use smallvec::SmallVec;
use tn_backend::View;
use tn_plan::Structure;

use super::Operand;

/// What a run computes: the result, the gradients of the marked operands, or both.
#[derive(Clone, Debug)]
#[must_use]
pub struct Task<'a> {
    value: bool,
    cotangent: Option<Operand<'a>>,
    scaled: bool,
}

impl<'a> Task<'a> {
    /// The result.
    pub fn value() -> Self {
        Self { value: true, cotangent: None, scaled: false }
    }

    /// The gradient of each marked operand, in order. See [`Network::gradients`](crate::Network::gradients).
    pub fn gradients(cotangent: impl Into<Operand<'a>>) -> Self {
        Self { value: false, cotangent: Some(cotangent.into()), scaled: false }
    }

    /// The result, and after it the gradients, from one pass.
    pub fn value_and_gradients(cotangent: impl Into<Operand<'a>>) -> Self {
        Self { value: true, ..Self::gradients(cotangent) }
    }

    /// Keeps every tensor within the floating range by giving it an exponent. Without this, all exponents are 0.
    pub fn scaled(self) -> Self {
        Self { scaled: true, ..self }
    }

    /// Whether it computes the result.
    pub fn has_value(&self) -> bool {
        self.value
    }

    /// The cotangent, if it computes gradients.
    pub fn cotangent(&self) -> Option<&Operand<'a>> {
        self.cotangent.as_ref()
    }

    /// Whether it is scaled.
    pub fn is_scaled(&self) -> bool {
        self.scaled
    }

    pub(crate) fn call<'c>(&'c self, operands: &'c [Operand<'c>]) -> Call<'c> {
        Call {
            operands,
            cotangent: self.cotangent.as_ref(),
            value: self.value,
            scaled: self.scaled,
            tape: &[],
        }
    }
}

/// A task together with its operands.
#[derive(Clone, Copy)]
pub(crate) struct Call<'c> {
    pub operands: &'c [Operand<'c>],
    /// Present if the gradients of the marked operands are wanted.
    pub cotangent: Option<&'c Operand<'c>>,
    /// Whether the result is wanted.
    pub value: bool,
    pub scaled: bool,
    /// The entries of a tape, if the executable reads one.
    pub tape: &'c [View<'c>],
}

impl<'c> Call<'c> {
    /// The call for the plain result.
    pub(crate) fn value(operands: &'c [Operand<'c>]) -> Self {
        Self { operands, cotangent: None, value: true, scaled: false, tape: &[] }
    }

    /// The operands, and then the cotangent.
    pub(super) fn inputs(&self) -> impl Iterator<Item = &'c Operand<'c>> + use<'c> {
        self.operands.iter().chain(self.cotangent)
    }

    /// The input of this number among [`inputs`](Self::inputs).
    pub(super) fn input(&self, number: usize) -> &'c Operand<'c> {
        self.operands.get(number).or(self.cotangent).expect("the executable was made for this call")
    }

    /// What each output is.
    pub(super) fn roles(&self) -> impl Iterator<Item = Role> + use<'c> {
        let candidates = if self.cotangent.is_some() { self.operands } else { &[] };
        let marked = candidates.iter().enumerate().filter(|(_, operand)| operand.requires_gradient);
        let result = self.value.then_some(Role::Result);
        result.into_iter().chain(marked.map(|(operand, _)| Role::Operand(operand)))
    }

    /// Whether an output comes out as the conjugate of what is wanted.
    ///
    /// A gradient is the cotangent times the conjugates of the other operands. Steps can conjugate
    /// inputs only, so a reverse pass runs on conjugated operands throughout.
    pub(super) fn is_conjugated(&self, role: Role) -> bool {
        match role {
            Role::Result => self.cotangent.is_some(),
            Role::Operand(operand) => self.operands[operand].conjugated,
        }
    }
}

/// Which tensor of the network an input or output has the shape of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// An operand, or its gradient.
    Operand(usize),
    /// The result, or its cotangent.
    Result,
}

impl Role {
    /// That of a call's input of this number.
    pub(super) fn of_input(structure: &Structure, number: usize) -> Self {
        if number < structure.num_operands() { Self::Operand(number) } else { Self::Result }
    }

    pub(crate) fn shape(self, structure: &Structure) -> SmallVec<[usize; 6]> {
        match self {
            Self::Operand(operand) => structure.shape(operand).into(),
            Self::Result => structure.output().iter().map(|&mode| structure.extents()[mode]).collect(),
        }
    }

    /// The (axis, mode) pairs of the axes that are not broadcast.
    pub(super) fn modes(self, structure: &Structure) -> impl Iterator<Item = (usize, usize)> {
        let (modes, operand) = match self {
            Self::Operand(operand) => (structure.modes(operand), Some(operand)),
            Self::Result => (structure.output(), None),
        };
        let is_held = move |axis| operand.is_none_or(|operand| !structure.is_broadcast(operand, axis));
        modes.iter().copied().enumerate().filter(move |&(axis, _)| is_held(axis))
    }

    /// Whether a mode repeats, so that steps reach the diagonal only.
    pub(super) fn has_diagonal(self, structure: &Structure) -> bool {
        matches!(self, Self::Operand(operand) if structure.held_modes(operand).len() < self.modes(structure).count())
    }
}
