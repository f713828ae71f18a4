//! Running a prepared program.

use std::ops::Range;
use std::sync::Arc;

use super::walks::Walks;
use super::{Place, Program};
use crate::error::check_type;
use crate::{Buffer, DType, Error, Layout, Result, Scalar, Semiring, View, ViewMut};

/// A backend's workspace starts on such a boundary of the arena.
const WORKSPACE_ALIGN: usize = 256;

/// A [`Program`], ready to run.
pub trait Prepared: Send + Sync {
    /// What a run must supply.
    fn signature(&self) -> &Signature;

    /// Runs every stage.
    fn run(&self, run: Run<'_, '_>) -> Result<()>;

    /// Runs every stage, and reports on each of [`Program::steps`].
    fn profile(&self, _run: Run<'_, '_>) -> Result<Vec<StepProfile>> {
        Err(Error::Declined { method: "profile" })
    }

    /// The most variants that any step has. Variant 0 is the backend's own guess at the fastest.
    fn variants(&self) -> usize {
        1
    }
}

/// How one step ran.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepProfile {
    /// A few words on the kernel.
    pub kernel: String,
    /// Its share of the wall time.
    pub seconds: f64,
    /// The parts into which it is split, each of which one host thread can take.
    pub tasks: usize,
}

impl StepProfile {
    /// A step that `kernel` ran in `seconds`, as one task.
    pub fn new(kernel: impl Into<String>, seconds: f64) -> Self {
        Self { kernel: kernel.into(), seconds, tasks: 1 }
    }
}

#[derive(Debug, PartialEq, Eq)]
struct Needs {
    dtype: DType,
    semiring: Semiring,
    operands: Vec<(Place, Range<isize>)>,
    walks: Walks,
    workspace: Range<usize>,
}

/// The operands and the memory that a prepared program needs. Clones compare equal at no cost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature(Arc<Needs>);

impl Signature {
    /// That of `program`, on a backend that needs `workspace` bytes beyond the intermediates.
    pub fn new(program: &Program, workspace: usize) -> Result<Self> {
        let used = program.dtype().bytes(program.arena_len())?;
        let start = if workspace == 0 { used } else { used.next_multiple_of(WORKSPACE_ALIGN) };
        Ok(Self(Arc::new(Needs {
            dtype: program.dtype(),
            semiring: program.semiring(),
            operands: program.operands().to_vec(),
            walks: Walks::of(program),
            workspace: start..start.saturating_add(workspace),
        })))
    }

    /// The bytes that the arena must have: the intermediates, then the workspace.
    pub fn arena_bytes(&self) -> usize {
        self.0.workspace.end
    }

    /// The bytes of the arena that are the backend's own during a run.
    pub fn workspace(&self) -> Range<usize> {
        self.0.workspace.clone()
    }
}

/// The operands of one run. Each output becomes `alpha * result + beta * output`.
///
/// An input or output counts from its view's element with all indices 0, and the program's own
/// strides apply from there; they stay within the view's span. In [foreign memory](View::from_raw_parts),
/// whose gaps are not borrowed, they stay on the view's elements.
#[derive(Debug)]
pub struct Run<'r, 'a> {
    signature: &'r Signature,
    inputs: &'r [View<'r>],
    arena: &'r mut Buffer,
    outputs: &'r mut [ViewMut<'a>],
    factors: [Scalar; 2],
}

impl<'r, 'a> Run<'r, 'a> {
    /// A run that overwrites its outputs.
    pub fn new(
        signature: &'r Signature,
        inputs: &'r [View<'r>],
        arena: &'r mut Buffer,
        outputs: &'r mut [ViewMut<'a>],
    ) -> Result<Self> {
        let needs = &*signature.0;
        if arena.bytes() < signature.arena_bytes() {
            return Err(Error::invalid(
                "contraction",
                format!("the arena must have {} bytes", signature.arena_bytes()),
            ));
        }
        for (place, reach) in &needs.operands {
            let given = match *place {
                Place::Input(number) => inputs.get(number),
                Place::Output(number) => outputs.get(number).map(ViewMut::as_view),
                Place::Arena(_) | Place::Scratch(_) => None,
            };
            let view = given.ok_or_else(|| Error::invalid("contraction", format!("{place:?} is missing")))?;
            check_type(needs.dtype, view.dtype())?;
            let span = view.layout().span();
            let origin = view.layout().offset() as isize;
            if origin + reach.start < span.start as isize || origin + reach.end > span.end as isize {
                return Err(Error::invalid("contraction", format!("the program reaches outside {place:?}")));
            }
            if !view.owns_gaps() && !needs.walks.stay_within(*place, view.layout()) {
                let reason = format!("the program reaches between the elements of {place:?}");
                return Err(Error::invalid("contraction", reason));
            }
        }
        // A view of the arena proves that it is aligned for the type.
        arena.view(needs.dtype, Layout::new(&[0])?)?;
        Ok(Self { signature, inputs, arena, outputs, factors: [Scalar::ONE, Scalar::ZERO] })
    }

    /// Sets `alpha` and `beta`, which must be values that the element type can take. A `beta` of 0
    /// never reads the outputs.
    ///
    /// In any semiring but sum-product, `alpha` is 1 and `beta` is a switch: with 1, each output becomes the
    /// semiring's sum of the result and what it held.
    pub fn scaled(self, alpha: impl Into<Scalar>, beta: impl Into<Scalar>) -> Result<Self> {
        let (dtype, factors) = (self.signature.0.dtype, [alpha.into(), beta.into()]);
        let semiring = self.signature.0.semiring;
        let is_switch = factors[0].is_one() && (factors[1].is_zero() || factors[1].is_one());
        if semiring != Semiring::SumProduct && !is_switch {
            return Err(Error::invalid(semiring.name(), "alpha must be 1, and beta 0 or 1"));
        }
        match factors.iter().find(|factor| factor.widen(dtype).kind() != dtype.kind()) {
            Some(factor) => {
                Err(Error::invalid("contraction", format!("the factor {factor} is not a value of {dtype}")))
            }
            None => Ok(Self { factors, ..self }),
        }
    }

    /// What the operands were checked against. A backend that works through raw pointers compares
    /// it with its own.
    pub fn signature(&self) -> &Signature {
        self.signature
    }

    /// `alpha` and `beta`.
    pub fn factors(&self) -> [Scalar; 2] {
        self.factors
    }

    /// The inputs, the arena and the outputs.
    pub fn into_parts(self) -> (&'r [View<'r>], &'r mut Buffer, &'r mut [ViewMut<'a>]) {
        (self.inputs, self.arena, self.outputs)
    }
}
