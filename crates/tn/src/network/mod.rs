//! Networks: planned once, run often.

mod accumulator;
mod batches;
mod churn;
mod devices;
mod einsum;
mod einsum_cache;
mod planned;
mod planning;

use std::fmt;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use tn_backend::{DType, Scalar, Semiring};
use tn_plan::schedule::Phase;
use tn_plan::{Expression, OptimizerInfo, OptimizerOptions, Structure};

pub use self::accumulator::{Accumulator, PartialSum};
pub use self::einsum::{Einsum, einsum, einsum_into, einsum_over};
pub use self::einsum_cache::clear_einsum_cache;
use self::planned::Planned;
pub(crate) use self::planning::Search;
pub use self::planning::contract_path;
use crate::exec::{Call, Setting, Settings, check_count, checked_range, slice_count, value_modulo};
use crate::{
    Device, Error, ErrorKind, Executable, NetworkOptions, Operand, Result, Scaled, StepReport, Task, Tensor,
    TensorViewMut, Workspace,
};

/// Operands and the expression that contracts them, with a plan and its memory.
///
/// The first run plans, unless [`contract_path`](Self::contract_path) has, and allocates one
/// workspace. Later runs allocate only their result.
///
/// ```
/// use tn::{Network, Operand, Tensor};
///
/// let a = Tensor::from_vec(vec![1.0, 2.0, 3.0, 4.0], &[2, 2])?;
/// let x = Tensor::from_vec(vec![1.0, 0.0], &[2])?;
/// let operands = [Operand::from(&a).constant(), Operand::from(&a).constant(), Operand::from(&x)];
/// let mut network = Network::new("ij,jk,k->i", operands)?;
/// assert_eq!(network.contract()?.to_vec::<f64>()?, [7.0, 15.0]);
///
/// network.reset_operand(2, Tensor::from_vec(vec![0.0, 1.0], &[2])?)?;
/// assert_eq!(network.contract()?.to_vec::<f64>()?, [10.0, 22.0]);
/// # Ok::<(), tn::Error>(())
/// ```
pub struct Network<'a> {
    operands: Vec<Operand<'a>>,
    state: State,
}

/// A network without its operands.
struct State {
    structure: Structure,
    options: NetworkOptions,
    /// The setting and the workspace of each device.
    settings: Settings,
    workspaces: Vec<Workspace>,
    planned: Option<Planned>,
}

impl State {
    /// Finds a plan for a call, and follows it from now on. If the search fails, the old plan stays.
    fn plan(
        &mut self,
        call: &Call<'_>,
        and_gradients: bool,
        options: &OptimizerOptions,
    ) -> Result<OptimizerInfo> {
        let search = Search { structure: &self.structure, settings: &self.settings, watch: &self.options };
        let planned = search.for_call(call, and_gradients, options)?;
        Ok(self.planned.insert(planned).info.clone())
    }

    /// Checks a call, and plans for it if there is no plan yet.
    fn planned_for(&mut self, call: &Call<'_>) -> Result<(&mut Planned, &Settings)> {
        self.settings[0].check_call(&self.structure, call)?;
        if self.planned.is_none() {
            self.plan(call, true, &OptimizerOptions::new())?;
        }
        Ok((self.planned.as_mut().expect("it was just made"), &self.settings))
    }

    /// The executable for a call on the device of this number.
    fn executable(&mut self, call: &Call<'_>, device: usize) -> Result<Arc<Executable>> {
        let _logging = self.options.logging();
        let (planned, settings) = self.planned_for(call)?;
        planned.executable(&settings[device], call, None)
    }

    /// Logs a warning if these slices are expected to take over a day, since the call would look as if it hung.
    fn warn_if_long(&self, slices: &impl RangeBounds<u64>) {
        const DAY: f64 = 86_400.0;
        let Some(Planned { info, .. }) = &self.planned else { return };
        let bounds = (slices.start_bound().cloned(), slices.end_bound().cloned());
        let Ok(slices) = checked_range(bounds, info.num_slices as u64) else { return };
        let share = (slices.end - slices.start) as f64 / info.num_slices / self.settings.len() as f64;
        let seconds = info.estimated_seconds * share;
        if seconds > DAY {
            let _logging = self.options.logging();
            let days = (seconds / DAY).ceil();
            let advice = "a higher memory limit or a longer search may give a faster one";
            tracing::warn!(target: "tn", "this plan may run for {days} days; {advice}");
        }
    }
}

impl<'a> Network<'a> {
    /// The network of an einsum expression. Operands of different types are promoted as in NumPy.
    pub fn new(expression: &str, operands: impl IntoIterator<Item: Into<Operand<'a>>>) -> Result<Self> {
        Self::with_options(expression, operands, NetworkOptions::new())
    }

    /// [`new`](Self::new), with options.
    pub fn with_options(
        expression: &str,
        operands: impl IntoIterator<Item: Into<Operand<'a>>>,
        options: NetworkOptions,
    ) -> Result<Self> {
        let operands: Vec<Operand<'a>> = operands.into_iter().map(Into::into).collect();
        let shapes: Vec<&[usize]> = operands.iter().map(Operand::shape).collect();
        Self::from_structure(Expression::parse(expression)?.bind(&shapes)?, operands, options)
    }

    /// The network of a structure, which may come from integer labels or from a file.
    pub fn from_structure(
        structure: Structure,
        operands: impl IntoIterator<Item: Into<Operand<'a>>>,
        options: NetworkOptions,
    ) -> Result<Self> {
        let operands: Vec<Operand<'a>> = operands.into_iter().map(Into::into).collect();
        let settings = Setting::of(&structure, &operands, &options)?;
        let workspaces = settings.iter().map(|_| Workspace::with_options(&options)).collect();
        Ok(Self { operands, state: State { structure, options, settings, workspaces, planned: None } })
    }

    /// The modes and extents.
    pub fn structure(&self) -> &Structure {
        &self.state.structure
    }

    /// The operands, with their marks.
    pub fn operands(&self) -> &[Operand<'a>] {
        &self.operands
    }

    /// The type of the result and of the gradients.
    pub fn dtype(&self) -> DType {
        self.state.settings[0].dtype
    }

    /// The type of the arithmetic, which a [`compute_type`](NetworkOptions::compute_type) can make another.
    pub fn compute_dtype(&self) -> DType {
        self.state.settings[0].compute
    }

    /// What it means by a sum and by a product.
    pub fn semiring(&self) -> Semiring {
        self.state.settings[0].semiring
    }

    /// The device that computes, or the first of several.
    pub fn device(&self) -> &Device {
        &self.state.settings[0].device
    }

    /// The plan and its figures, once there is one.
    pub fn info(&self) -> Option<&OptimizerInfo> {
        self.state.planned.as_ref().map(|planned| &planned.info)
    }

    /// Finds the plan that later runs follow, or checks a ready one. It leaves room in the memory limit
    /// for the result, and for the gradients if any operand requires one.
    pub fn contract_path(&mut self, options: &OptimizerOptions) -> Result<OptimizerInfo> {
        self.state.plan(&Call::value(&self.operands), true, options)
    }

    /// [`contract_path`](Self::contract_path), leaving room for just this task. A scaled one needs
    /// more than a plain one.
    pub fn contract_path_for(
        &mut self,
        task: &Task<'_>,
        options: &OptimizerOptions,
    ) -> Result<OptimizerInfo> {
        self.state.plan(&task.call(&self.operands), false, options)
    }

    /// The numbers of the slices within `bounds`, which must not pass the plan's last; `..` gives all.
    pub fn slice_range(&mut self, bounds: impl RangeBounds<u64>) -> Result<Range<u64>> {
        let (planned, _) = self.state.planned_for(&Call::value(&self.operands))?;
        checked_range(bounds, slice_count(&planned.info.plan)?)
    }

    /// What the network runs for this task on its first device. Other threads can run it too, on
    /// operands like the network's.
    pub fn executable(&mut self, task: &Task<'_>) -> Result<Arc<Executable>> {
        self.state.executable(&task.call(&self.operands), 0)
    }

    /// The result, as a new packed tensor on the operands' device.
    pub fn contract(&mut self) -> Result<Tensor> {
        self.contract_slices(..)
    }

    /// The sum of some slices, with the shape of the whole result.
    pub fn contract_slices(&mut self, slices: impl RangeBounds<u64>) -> Result<Tensor> {
        if self.state.settings.len() > 1 {
            return Ok(self.run_slices(&Task::value(), slices)?.remove(0).mantissa);
        }
        let call = Call::value(&self.operands);
        let executable = self.state.executable(&call, 0)?;
        self.state.warn_if_long(&slices);
        executable.value(&call, slices, &mut self.state.workspaces[0])
    }

    /// `out = alpha * result + beta * out`. With a `beta` of 0, `out` is not read.
    pub fn contract_into(
        &mut self,
        out: TensorViewMut<'_>,
        alpha: impl Into<Scalar>,
        beta: impl Into<Scalar>,
    ) -> Result<()> {
        self.contract_slices_into(.., out, alpha, beta)
    }

    /// [`contract_into`](Self::contract_into), over some slices.
    pub fn contract_slices_into(
        &mut self,
        slices: impl RangeBounds<u64>,
        out: TensorViewMut<'_>,
        alpha: impl Into<Scalar>,
        beta: impl Into<Scalar>,
    ) -> Result<()> {
        let factors = [alpha.into(), beta.into()];
        self.state.settings[0].check_destination(&self.state.structure, &out, factors)?;
        let call = Call::value(&self.operands);
        let (planned, settings) = self.state.planned_for(&call)?;
        match planned.writer_of(&out, &settings[0], &call)? {
            Some(executable) => {
                self.state.warn_if_long(&slices);
                executable.value_into(&call, slices, out, factors, &mut self.state.workspaces[0])
            }
            None => settings[0].clone().copy_into(|| self.contract_slices(slices), out, factors),
        }
    }

    /// The result as a mantissa and an exponent, for when it or an intermediate lies beyond the floating range.
    pub fn contract_scaled(&mut self) -> Result<Scaled> {
        Ok(self.run(&Task::value().scaled())?.remove(0))
    }

    /// The result of integer operands modulo `modulus`, as `uint64`. No step wraps around, so it is exact
    /// however large the true result is. It runs on one host thread, without vectors.
    ///
    /// ```
    /// let x = tn::Tensor::from(vec![1_i64 << 62, 1]);
    /// let residue = tn::Network::new("i,i->", [&x, &x])?.contract_modulo(1000)?;
    /// assert_eq!(u128::from(residue.item::<u64>()?), ((1 << 124) + 1) % 1000);
    /// # Ok::<(), tn::Error>(())
    /// ```
    pub fn contract_modulo(&mut self, modulus: u64) -> Result<Tensor> {
        let plan = self.state.planned_for(&Call::value(&self.operands))?.0.info.plan.clone();
        self.release_workspace();
        value_modulo(&plan, &self.state.settings[0], &self.operands, modulus, &self.state.options)
    }

    /// For each operand that [requires one](Operand::requiring_gradient), the gradient of a real loss,
    /// given the loss's gradient with respect to the result. All come from one reverse pass over the
    /// plan's tree.
    ///
    /// For complex data, the gradient with respect to `z = x + iy` is `dL/dx + i dL/dy`, as in
    /// PyTorch: the cotangent contracted with the conjugates of the other operands.
    pub fn gradients<'c>(&mut self, cotangent: impl Into<Operand<'c>>) -> Result<Vec<Option<Tensor>>> {
        let mut gradients =
            self.run(&Task::gradients(cotangent))?.into_iter().map(|gradient| gradient.mantissa);
        Ok(self
            .operands
            .iter()
            .map(|operand| operand.requires_gradient.then(|| gradients.next()).flatten())
            .collect())
    }

    /// The outputs of any task, over all slices.
    pub fn run(&mut self, task: &Task<'_>) -> Result<Vec<Scaled>> {
        self.run_slices(task, ..)
    }

    fn run_slices(&mut self, task: &Task<'_>, slices: impl RangeBounds<u64>) -> Result<Vec<Scaled>> {
        self.state.executable(&task.call(&self.operands), 0)?;
        self.state.warn_if_long(&slices);
        let mut accumulator = self.accumulator(task)?;
        let mut sum = PartialSum::default();
        accumulator.add_without_waiting(slices, &mut sum)?;
        accumulator.finish(sum)
    }

    /// Starts to run a task in instalments.
    pub fn accumulator<'n>(&'n mut self, task: &Task<'n>) -> Result<Accumulator<'n>> {
        Accumulator::new(&mut self.state, &self.operands, task.clone())
    }

    /// Replaces the data of all operands, and keeps their marks and the plan. Shapes, types and the
    /// device must stay; strides may change. Work on constants is done again.
    pub fn reset_operands(&mut self, operands: impl IntoIterator<Item: Into<Operand<'a>>>) -> Result<()> {
        let operands: Vec<Operand<'a>> = operands.into_iter().map(Into::into).collect();
        check_count(self.operands.len(), operands.len())?;
        operands
            .iter()
            .enumerate()
            .try_for_each(|(index, operand)| self.check_replacement(index, operand))?;
        operands.into_iter().enumerate().for_each(|(index, operand)| self.replace(index, operand));
        Ok(())
    }

    /// [`reset_operands`](Self::reset_operands) for one operand. Work on constants is kept unless it is one.
    pub fn reset_operand(&mut self, index: usize, operand: impl Into<Operand<'a>>) -> Result<()> {
        let operand = operand.into();
        self.check_replacement(index, &operand)?;
        self.replace(index, operand);
        Ok(())
    }

    fn check_replacement(&self, index: usize, new: &Operand<'_>) -> Result<()> {
        let count = self.operands.len();
        let old = self.operands.get(index).ok_or_else(|| {
            Error::network(ErrorKind::OutOfRange, format!("there is no operand {index} among {count}"))
        })?;
        if new.dtype() != old.dtype() {
            return Err(Error::network(
                ErrorKind::Type,
                format!("operand {index} has type {}, but had {}", new.dtype(), old.dtype()),
            ));
        }
        if !old.has_marks_of(new) {
            return Err(Error::network(
                ErrorKind::InvalidArgument,
                format!("operand {index} has a mark that it did not have; marks cannot change"),
            ));
        }
        self.state.settings[0].check_operand(&self.state.structure, index, new)
    }

    fn replace(&mut self, index: usize, new: Operand<'a>) {
        if self.operands[index].constant {
            self.state.workspaces.iter_mut().for_each(|workspace| workspace.forget(Phase::Constant));
        }
        self.operands[index].take_data(new);
    }

    /// Times the candidate axis orders and each step's candidate kernels `iterations` times on one slice,
    /// and keeps the fastest for [`contract`](Self::contract) on operands with these strides.
    pub fn autotune(&mut self, iterations: usize) -> Result<()> {
        if iterations == 0 {
            return Err(Error::network(
                ErrorKind::InvalidArgument,
                "autotuning needs at least one iteration",
            ));
        }
        let call = Call::value(&self.operands);
        for device in 0..self.state.settings.len() {
            let executable = self.state.executable(&call, device)?;
            if let Some(faster) =
                executable.autotuned(&call, iterations, &mut self.state.workspaces[device])?
            {
                self.state.planned_for(&call)?.0.replace(&executable, faster);
            }
        }
        Ok(())
    }

    /// Runs one slice, and reports on each step in the order of execution.
    pub fn profile(&mut self) -> Result<Vec<StepReport>> {
        let call = Call::value(&self.operands);
        self.state.executable(&call, 0)?.profile(&call, &mut self.state.workspaces[0])
    }

    /// Frees the workspace, and with it the work on constants. The next run allocates it again.
    pub fn release_workspace(&mut self) {
        self.state.workspaces.iter_mut().for_each(Workspace::release);
    }
}

impl fmt::Debug for Network<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network")
            .field("operands", &self.operands.len())
            .field("dtype", &self.dtype())
            .field("planned", &self.info().is_some())
            .finish_non_exhaustive()
    }
}
