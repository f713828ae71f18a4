//! Everything about a call, short of its data, that prepared steps depend on.

use std::sync::Arc;

use smallvec::SmallVec;
use tn_backend::{DType, Layout};
use tn_plan::{Plan, Structure};

use super::call::Role;
use super::differentiable::Tape;
use super::graph::{Axes, Input, Tree};
use super::{Call, Setting};
use crate::Result;

/// Every tensor in a shared buffer starts on a cache line.
pub(super) const ALIGN_BYTES: usize = 64;

type Strides = SmallVec<[isize; 6]>;

/// An operand, or the cotangent.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct InputSpec {
    /// The strides with which steps read it in place, or `None` if they read a packed copy.
    pub strides: Option<Strides>,
    pub conj: bool,
    pub constant: bool,
}

/// The result, or a gradient.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OutputSpec {
    pub role: Role,
    /// The shape, packed.
    pub packed: Layout,
}

/// The strides and marks of a call's inputs, and the outputs that it asks for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CallSpec {
    /// The operands, then the cotangent if there are gradients.
    pub(super) inputs: Vec<InputSpec>,
    /// The result if it is wanted, then the gradients.
    pub(super) outputs: Vec<OutputSpec>,
    /// The strides of the result, if it goes into a tensor of the caller's that is not packed.
    pub(super) destination: Option<Strides>,
    pub(super) scaled: bool,
    /// The intermediates that a call for gradients reads, and that any other call writes.
    pub(super) tape: Option<Arc<Tape>>,
}

/// How each input of a call is read, as the fields of an [`InputSpec`].
fn readings<'c>(
    setting: &Setting,
    call: &Call<'c>,
) -> impl Iterator<Item = (Option<&'c [isize]>, bool, bool)> {
    let call = *call;
    call.inputs().enumerate().map(move |(number, input)| {
        let is_in_reach = setting.device.shares_memory(input.device());
        let is_in_place = is_in_reach && !call.scaled && input.dtype() == setting.compute;
        let is_flipped = call.cotangent.is_some() && number < call.operands.len();
        let conj = setting.compute.is_complex() && input.conjugated != is_flipped;
        (is_in_place.then(|| input.layout().strides()), conj, input.constant)
    })
}

fn unless_packed(destination: Option<&Layout>) -> Option<&[isize]> {
    destination.filter(|layout| !layout.is_packed()).map(Layout::strides)
}

impl InputSpec {
    /// A packed tensor with no marks.
    fn packed(shape: &[usize], is_in_place: bool) -> Result<Self> {
        let strides = Layout::new(shape)?.strides().into();
        Ok(Self { strides: is_in_place.then_some(strides), conj: false, constant: false })
    }
}

impl OutputSpec {
    fn new(structure: &Structure, role: Role) -> Result<Self> {
        Ok(Self { role, packed: Layout::new(&role.shape(structure))? })
    }
}

impl CallSpec {
    /// That of a call. With a `destination`, the result goes into a tensor with that layout.
    pub(crate) fn new(
        structure: &Structure,
        setting: &Setting,
        call: &Call<'_>,
        destination: Option<&Layout>,
    ) -> Result<Self> {
        let input = |(strides, conj, constant): (Option<&[isize]>, _, _)| InputSpec {
            strides: strides.map(Into::into),
            conj,
            constant,
        };
        Ok(Self {
            inputs: readings(setting, call).map(input).collect(),
            outputs: call.roles().map(|role| OutputSpec::new(structure, role)).collect::<Result<_>>()?,
            destination: unless_packed(destination).map(Into::into),
            scaled: call.scaled,
            tape: None,
        })
    }

    /// That of a call for the result of packed operands, which need not exist yet.
    pub(crate) fn without_data(structure: &Structure, setting: &Setting) -> Result<Self> {
        let input = |operand| InputSpec::packed(structure.shape(operand), setting.compute == setting.dtype);
        Ok(Self {
            inputs: (0..structure.num_operands()).map(input).collect::<Result<_>>()?,
            outputs: vec![OutputSpec::new(structure, Role::Result)?],
            destination: None,
            scaled: false,
            tape: None,
        })
    }

    /// That of a call for the gradients of the `wanted` among packed operands, which need not exist yet.
    pub(super) fn of_gradients_without_data(
        structure: &Structure,
        setting: &Setting,
        wanted: &[usize],
    ) -> Result<Self> {
        let mut spec = Self::without_data(structure, setting)?;
        spec.inputs.iter_mut().for_each(|input| input.conj = setting.compute.is_complex());
        spec.inputs.push(InputSpec::packed(&structure.output_shape(), setting.compute == setting.dtype)?);
        let gradients = wanted.iter().map(|&operand| OutputSpec::new(structure, Role::Operand(operand)));
        Ok(Self { outputs: gradients.collect::<Result<_>>()?, ..spec })
    }

    /// Whether its steps write a tape.
    pub(super) fn records(&self) -> bool {
        self.tape.is_some() && self.outputs.iter().all(|output| output.role == Role::Result)
    }

    /// That of the call for gradients that may follow `call`. Its cotangent is taken to be packed, and
    /// of the result's type.
    pub(crate) fn of_gradients_after(
        structure: &Structure,
        setting: &Setting,
        call: &Call<'_>,
    ) -> Result<Self> {
        let stand_in = call.operands.first();
        let mut spec =
            Self::new(structure, setting, &Call { cotangent: stand_in, value: false, ..*call }, None)?;
        let is_in_reach = setting.device.shares_memory(&setting.home);
        let is_in_place = is_in_reach && !call.scaled && setting.dtype == setting.compute;
        spec.inputs[call.operands.len()] = InputSpec::packed(&structure.output_shape(), is_in_place)?;
        Ok(spec)
    }

    /// Whether [`new`](Self::new) would make this one again. It allocates nothing.
    pub(super) fn describes(&self, setting: &Setting, call: &Call<'_>, destination: Option<&Layout>) -> bool {
        self.scaled == call.scaled
            && self.destination.as_deref() == unless_packed(destination)
            && self.outputs.iter().map(|output| output.role).eq(call.roles())
            && self.inputs.len() == call.operands.len() + usize::from(call.cotangent.is_some())
            && self.first_other_input(setting, call).is_none()
    }

    /// The number of the first input of a call that is not read as this spec says.
    pub(super) fn first_other_input(&self, setting: &Setting, call: &Call<'_>) -> Option<usize> {
        let own = self.inputs.iter().map(|input| (input.strides.as_deref(), input.conj, input.constant));
        own.zip(readings(setting, call)).position(|(own, given)| own != given)
    }

    /// The elements in all outputs.
    pub(super) fn output_elements(&self) -> u64 {
        self.outputs.iter().fold(0, |all, output| all.saturating_add(output.packed.len() as u64))
    }

    /// Room for the inputs that are not read in place.
    pub(super) fn staging(&self, structure: &Structure, dtype: DType) -> Result<Packing> {
        let mut packing = Packing::default();
        for (number, _) in self.inputs.iter().enumerate().filter(|(_, input)| input.strides.is_none()) {
            packing.push(number, &Role::of_input(structure, number).shape(structure), dtype)?;
        }
        Ok(packing)
    }

    /// Room for the part of each output that lies within these extents of the modes.
    pub(super) fn output_room(
        &self,
        structure: &Structure,
        extents: &[usize],
        dtype: DType,
    ) -> Result<Packing> {
        let mut packing = Packing::default();
        for (number, output) in self.outputs.iter().enumerate() {
            let mut shape = output.role.shape(structure);
            for (axis, mode) in output.role.modes(structure) {
                shape[axis] = extents[mode];
            }
            packing.push(number, &shape, dtype)?;
        }
        Ok(packing)
    }

    /// The contractions of one slice with these extents. An input that has a place in `staging` is
    /// read there, and an output that has one in `written` is written there.
    pub(super) fn tree<'a>(
        &self,
        plan: &'a Plan,
        extents: &'a [usize],
        staging: &Packing,
        written: &Packing,
    ) -> Tree<'a> {
        let structure = plan.structure();
        let axes = |role: Role, strides: &[isize]| -> Axes {
            role.modes(structure).map(|(axis, mode)| (mode, strides[axis])).collect()
        };
        let input = |(number, input): (usize, &InputSpec)| {
            let strides = staging.get(number).map(Layout::strides).or(input.strides.as_deref());
            let axes = axes(Role::of_input(structure, number), strides.unwrap_or_default());
            Input { axes, conj: input.conj, constant: input.constant }
        };
        let inputs: Vec<Input> = self.inputs.iter().enumerate().map(input).collect();
        let mut tree = Tree::new(plan, extents, &inputs, self.tape.as_deref());
        let mut gradients = Vec::new();
        for (number, output) in self.outputs.iter().enumerate() {
            let strides = written.get(number).map(Layout::strides).or(self.destination.as_deref());
            let axes = axes(output.role, strides.unwrap_or(output.packed.strides()));
            match output.role {
                Role::Result => tree.result(axes),
                Role::Operand(operand) => gradients.push((operand, axes)),
            }
        }
        tree.reverse(gradients);
        tree
    }
}

/// The tensors that the executor keeps for some inputs or outputs, packed into one buffer.
#[derive(Debug, Default)]
pub(super) struct Packing {
    /// By input or output; empty if there are none at all.
    pub layouts: Vec<Option<Layout>>,
    pub bytes: usize,
}

impl Packing {
    fn push(&mut self, number: usize, shape: &[usize], dtype: DType) -> Result<()> {
        let layout = Layout::new(shape)?.with_offset(self.bytes / dtype.size())?;
        self.bytes = dtype.bytes(layout.offset() + layout.len())?.next_multiple_of(ALIGN_BYTES);
        self.layouts.resize(number, None);
        self.layouts.push(Some(layout));
        Ok(())
    }

    pub(super) fn get(&self, number: usize) -> Option<&Layout> {
        self.layouts.get(number)?.as_ref()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.layouts.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Layout> {
        self.layouts.iter().flatten()
    }
}
