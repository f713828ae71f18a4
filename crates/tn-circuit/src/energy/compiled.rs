//! One shape of cone, ready to run.

use tn::{Complex32, Complex64, DType, Executable, Layout, NetworkOptions, Operand, Task, Tensor, Workspace};

use super::search::{Draft, Search};
use super::shape::Shape;
use crate::Result;
use crate::matrix::ZERO;

/// The operands of a shape, as parts of one vector.
pub(super) struct Operands {
    /// Each operand's place in the vector, and whether its gradient is wanted.
    parts: Vec<(Layout, bool)>,
    len: usize,
    dtype: DType,
    /// The task of the value with its gradients, if any are wanted.
    gradient_task: Option<Task<'static>>,
}

/// The executables of a shape.
pub(super) struct Compiled {
    operands: Operands,
    value: Executable,
    gradients: Option<Executable>,
    /// The modelled time of the arithmetic for the value, on one core.
    pub seconds: f64,
}

impl Operands {
    pub(super) fn new(shape: &Shape, dtype: DType) -> Result<Self> {
        let mut parts = Vec::new();
        let mut len = 0;
        for (operand, &mark) in shape.marks.iter().enumerate() {
            let layout =
                Layout::new(shape.structure.shape(operand)).and_then(|layout| layout.with_offset(len));
            let layout = layout.map_err(tn::Error::from)?;
            len += layout.len();
            parts.push((layout, mark));
        }
        // The bra depends on the parameters as the ket does, so the ket's gradients count twice.
        let cotangent = Tensor::scalar(2.0).cast(dtype)?;
        let gradient_task = shape.marks.contains(&true).then(|| Task::value_and_gradients(cotangent));
        Ok(Self { parts, len, dtype, gradient_task })
    }

    /// Calls `work` with the operands that have these entries.
    fn with<T>(&self, entries: Vec<Complex64>, work: impl FnOnce(&[Operand<'_>]) -> Result<T>) -> Result<T> {
        let mut vector = Tensor::from(entries);
        if vector.dtype() != self.dtype {
            vector = vector.cast(self.dtype)?;
        }
        let whole = vector.view();
        let mut operands = Vec::with_capacity(self.parts.len());
        for (layout, mark) in &self.parts {
            let operand = Operand::from(whole.with_layout(layout.clone())?);
            operands.push(if *mark { operand.requiring_gradient() } else { operand });
        }
        work(&operands)
    }

    /// The result of [`Search::full`] for the largest task on these operands.
    pub(super) fn search_fully(&self, search: &Search, draft: &Draft, share: f64) -> Result<Draft> {
        let task = self.gradient_task.clone().unwrap_or_else(Task::value);
        self.with(vec![ZERO; self.len], |operands| search.full(draft, operands, &task, share))
    }
}

impl Compiled {
    pub(super) fn new(operands: Operands, draft: &Draft, options: &NetworkOptions) -> Result<Self> {
        let (value, gradients) = operands.with(vec![ZERO; operands.len], |views| {
            let compile = |task: &Task<'_>| Executable::new(&draft.plan, views, task, options);
            Ok((compile(&Task::value())?, operands.gradient_task.as_ref().map(compile).transpose()?))
        })?;
        Ok(Self { operands, value, gradients, seconds: draft.seconds })
    }

    /// Whether the value depends on no parameter.
    pub(super) fn is_fixed(&self) -> bool {
        self.gradients.is_none()
    }

    /// The most bytes that a run takes.
    pub(super) fn peak_bytes(&self) -> u64 {
        self.gradients.iter().map(Executable::peak_bytes).fold(self.value.peak_bytes(), u64::max)
    }

    /// The value of the network whose operands have these entries.
    pub(super) fn value(&self, entries: Vec<Complex64>, workspace: &mut Workspace) -> Result<f64> {
        self.operands.with(entries, |operands| real_part(&self.value.contract(operands, workspace)?))
    }

    /// The same value. `cotangents` gets its derivative by each entry of the ket, and 0 for the other operands.
    pub(super) fn value_and_gradients(
        &self,
        entries: Vec<Complex64>,
        cotangents: &mut Vec<Complex64>,
        workspace: &mut Workspace,
    ) -> Result<f64> {
        let Some((executable, task)) = self.gradients.as_ref().zip(self.operands.gradient_task.as_ref())
        else {
            return self.value(entries, workspace);
        };
        let outputs =
            self.operands.with(entries, |operands| Ok(executable.run(operands, task, .., workspace)?))?;
        let marked = self.operands.parts.iter().filter(|(_, mark)| *mark);
        cotangents.reserve(self.operands.len);
        for ((layout, _), output) in marked.zip(&outputs[1..]) {
            cotangents.resize(layout.offset(), ZERO);
            let gradient = &output.mantissa;
            if gradient.dtype() == DType::C128 {
                cotangents.extend(gradient.as_slice::<Complex64>()?);
            } else {
                let widen = |entry: &Complex32| Complex64::new(entry.re.into(), entry.im.into());
                cotangents.extend(gradient.as_slice::<Complex32>()?.iter().map(widen));
            }
        }
        real_part(&outputs[0].mantissa)
    }
}

fn real_part(scalar: &Tensor) -> Result<f64> {
    Ok(match scalar.dtype() {
        DType::C128 => scalar.item::<Complex64>()?.re,
        _ => scalar.item::<Complex32>()?.re.into(),
    })
}
