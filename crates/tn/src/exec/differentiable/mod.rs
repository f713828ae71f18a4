//! A contraction as automatic differentiation wants it: a forward pass, a tape and a reverse pass.

mod estimate;
mod pool;
mod strategy;
mod tape;

use std::fmt;
use std::sync::Arc;

use tn_backend::{DType, Error as BackendError, Layout};
use tn_plan::{OptimizerOptions, Plan, Structure};

use self::pool::Pool;
use self::strategy::{Chooser, Strategy};
pub(super) use self::tape::Tape;
use super::run::{OVERWRITE, Outputs};
use super::semiring::check_ordinary;
use super::{Call, CallSpec, Executable, Monitor, NetworkOptions, Operand, Setting};
use crate::{Device, Error, Result, Tensor, TensorView, TensorViewMut};

/// What a reverse pass means by the gradient of complex data. For real data the two agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// The cotangent times the conjugates of the other operands, as in PyTorch and
    /// [`Network::gradients`](crate::Network::gradients).
    Adjoint,
    /// The cotangent times the other operands, as in JAX.
    Transpose,
}

/// A planned contraction whose forward pass keeps, on a tape, what its reverse pass needs.
///
/// Operands are on the host, with any strides. The caller holds the tape, so any number of threads can use
/// one `Differentiable`, or clones of it, at once.
///
/// ```
/// use tn::{Convention, DType, Differentiable, NetworkOptions, OptimizerOptions, Tensor};
///
/// let structure = tn::plan::Expression::parse("i,i,i->")?.bind(&[[2], [2], [2]])?;
/// let (network, optimizer) = (NetworkOptions::new(), OptimizerOptions::new());
/// let product = Differentiable::new(&structure, DType::F64, &[true, false, false], &network, &optimizer)?;
///
/// let tensors = [vec![1.0, 2.0], vec![3.0, 4.0], vec![5.0, 6.0]].map(Tensor::from);
/// let operands = tensors.each_ref().map(Tensor::view);
/// let (result, tape) = product.forward(&operands)?;
/// assert_eq!(result.item::<f64>()?, 63.0);
/// let gradients = product.backward(&operands, tape.view(), Tensor::scalar(1.0).view(), Convention::Adjoint)?;
/// assert_eq!(gradients[0].to_vec::<f64>()?, [15.0, 24.0]);
/// # Ok::<(), tn::Error>(())
/// ```
#[derive(Clone)]
pub struct Differentiable {
    shared: Arc<Shared>,
    options: NetworkOptions,
    setting: Setting,
}

struct Shared {
    strategy: Strategy,
    /// The operands that get a gradient, ascending.
    wanted: Vec<usize>,
    result: Layout,
    gradients: Vec<Layout>,
    pool: Pool,
}

fn setting_of(dtype: DType, options: &NetworkOptions) -> Result<Setting> {
    match &Setting::all(dtype, &Device::default(), options)?[..] {
        [setting] => Ok(setting.clone()),
        _ => Err(Error::Network("a differentiable contraction runs on one device".into())),
    }
}

impl Differentiable {
    /// Plans both passes for operands of type `dtype`. `wanted` says of each whether it gets a gradient.
    ///
    /// The memory limit holds for each pass together with the tape.
    pub fn new(
        structure: &Structure,
        dtype: DType,
        wanted: &[bool],
        network: &NetworkOptions,
        optimizer: &OptimizerOptions,
    ) -> Result<Self> {
        let operands = structure.num_operands();
        if wanted.len() != operands {
            let marks = wanted.len();
            return Err(Error::Network(format!(
                "the network has {operands} operands, but wanted has {marks} marks"
            )));
        }
        let wanted: Vec<usize> = (0..operands).filter(|&operand| wanted[operand]).collect();
        let setting = setting_of(dtype, network)?;
        if !wanted.is_empty() {
            check_ordinary(setting.semiring, "gradients")?;
            if dtype.is_integer() {
                return Err(BackendError::Undefined { operation: "a gradient", dtype }.into());
            }
        }
        let structure = &structure.clone().without_shared_rows();
        let result = Layout::new(&structure.output_shape())?;
        let gradients = wanted.iter().map(|&operand| Layout::new(structure.shape(operand)));
        let gradients = gradients.collect::<tn_dims::Result<_>>()?;

        let _logging = network.logging();
        let (strategy, executables) =
            Chooser::new(structure, &setting, &wanted)?.choose(network, optimizer)?;
        let reverse_slices = strategy.reverse.num_slices();
        tracing::info!(target: "tn", tape_len = strategy.tape_len(), reverse_slices, "planned both passes");
        let setting = strategy.beside_tape(setting);
        let shared = Shared { strategy, wanted, result, gradients, pool: Pool::new(executables) };
        Ok(Self { shared: Arc::new(shared), options: network.clone(), setting })
    }

    /// The same passes on a device that shares this one's memory, such as one with other threads. Each reads
    /// the other's tapes.
    pub fn on(&self, device: &Device) -> Result<Self> {
        self.device().check_reaches(device)?;
        let options = self.options.clone().handle(device);
        let setting = self.shared.strategy.beside_tape(setting_of(self.dtype(), &options)?);
        Ok(Self { shared: Arc::clone(&self.shared), options, setting })
    }

    /// Takes the logger, the progress callback and the cancel flag of these options, and nothing else.
    pub fn watch(&mut self, options: &NetworkOptions) {
        self.options.watch_as(options);
    }

    /// The plan of the forward pass.
    pub fn plan(&self) -> &Plan {
        &self.shared.strategy.forward
    }

    /// The device that computes.
    pub fn device(&self) -> &Device {
        &self.setting.device
    }

    /// The type of the operands, the result, the tape and the gradients.
    pub fn dtype(&self) -> DType {
        self.setting.dtype
    }

    /// The numbers of the operands that get a gradient, ascending.
    pub fn wanted(&self) -> &[usize] {
        &self.shared.wanted
    }

    /// The elements of a tape. It is 0 where the reverse pass needs no intermediate, or computes them again.
    pub fn tape_len(&self) -> usize {
        self.shared.strategy.tape_len()
    }

    /// The modelled time of both passes together.
    pub fn estimated_seconds(&self) -> f64 {
        self.shared.strategy.seconds
    }

    /// The result and the tape, as new packed tensors.
    pub fn forward(&self, operands: &[TensorView<'_>]) -> Result<(Tensor, Tensor)> {
        let mut result = self.allocate(&self.shared.result)?;
        let mut tape = self.allocate(&Layout::new(&[self.tape_len()])?)?;
        self.forward_into(operands, result.view_mut()?, tape.view_mut()?)?;
        Ok((result, tape))
    }

    /// Writes the result, and a tape: a packed vector of [`tape_len`](Self::tape_len) elements.
    pub fn forward_into(
        &self,
        operands: &[TensorView<'_>],
        result: TensorViewMut<'_>,
        tape: TensorViewMut<'_>,
    ) -> Result<()> {
        let operands = self.operands(operands)?;
        self.check(format_args!("the result"), &result.view(), self.shared.result.shape())?;
        self.check_tape(&tape.view())?;
        let call = Call::value(&operands);
        self.setting.check_call(self.plan().structure(), &call)?;
        let executable = self.executable(self.plan(), &call)?;
        if self.tape_len() == 0 {
            return self.run(&executable, &call, vec![result]);
        }
        let record = |result: TensorViewMut<'_>| {
            self.shared.pool.with_workspace(&self.options, |workspace| {
                executable.record(&call, result.into_raw(), tape.into_raw(), workspace)
            })
        };
        if result.layout().is_packed() {
            return record(result);
        }
        let mut packed = self.allocate(&self.shared.result)?;
        record(packed.view_mut()?)?;
        self.setting.copy_into(|| Ok(packed), result, OVERWRITE)
    }

    /// The gradients of the wanted operands, as new packed tensors.
    ///
    /// The tape must be that of a forward pass on the same values, though their strides may differ.
    pub fn backward(
        &self,
        operands: &[TensorView<'_>],
        tape: TensorView<'_>,
        cotangent: TensorView<'_>,
        convention: Convention,
    ) -> Result<Vec<Tensor>> {
        let gradients = self.shared.gradients.iter().map(|layout| self.allocate(layout));
        let mut gradients = gradients.collect::<Result<Vec<_>>>()?;
        let views = gradients.iter_mut().map(Tensor::view_mut).collect::<Result<_>>()?;
        self.backward_into(operands, tape, cotangent, convention, views)?;
        Ok(gradients)
    }

    /// [`backward`](Self::backward), into one view for each wanted operand.
    pub fn backward_into(
        &self,
        operands: &[TensorView<'_>],
        tape: TensorView<'_>,
        cotangent: TensorView<'_>,
        convention: Convention,
        gradients: Vec<TensorViewMut<'_>>,
    ) -> Result<()> {
        let Shared { strategy, wanted, result, .. } = &*self.shared;
        let mut operands = self.operands(operands)?;
        self.check_tape(&tape)?;
        self.check(format_args!("the cotangent"), &cotangent, result.shape())?;
        if gradients.len() != wanted.len() {
            let (wanted, given) = (wanted.len(), gradients.len());
            return Err(Error::Network(format!(
                "{wanted} gradients are wanted, but {given} views were given"
            )));
        }
        for (&operand, gradient) in wanted.iter().zip(&gradients) {
            let name = format_args!("the gradient of operand {operand}");
            self.check(name, &gradient.view(), operands[operand].shape())?;
            operands[operand].requires_gradient = true;
        }
        if wanted.is_empty() {
            return Ok(());
        }
        // A reverse pass conjugates the operands, and this undoes it.
        operands.iter_mut().for_each(|operand| operand.conjugated = convention == Convention::Transpose);
        let entries = strategy.tape.as_ref().map(|entries| entries.read(tape.raw())).transpose()?;
        let call = Call {
            operands: &operands,
            cotangent: Some(&cotangent.view().into()),
            value: false,
            scaled: false,
            tape: entries.as_deref().unwrap_or_default(),
        };
        self.run(&*self.executable(&strategy.reverse, &call)?, &call, gradients)
    }

    fn allocate(&self, layout: &Layout) -> Result<Tensor> {
        Tensor::allocate(layout.clone(), self.dtype(), &self.setting.home)
    }

    fn operands<'v>(&self, views: &'v [TensorView<'_>]) -> Result<Vec<Operand<'v>>> {
        let structure = self.plan().structure();
        super::check_count(structure.num_operands(), views.len())?;
        for (index, view) in views.iter().enumerate() {
            self.check(format_args!("operand {index}"), view, structure.shape(index))?;
        }
        Ok(views.iter().map(|view| view.view().into()).collect())
    }

    fn check(&self, name: fmt::Arguments<'_>, view: &TensorView<'_>, shape: &[usize]) -> Result<()> {
        let fault = if view.shape() != shape {
            format!("has shape {:?}, but must have {shape:?}", view.shape())
        } else if view.dtype() != self.dtype() {
            format!("has type {}, but must have {}", view.dtype(), self.dtype())
        } else if !view.raw().is_host() {
            format!("is on {}, but must be on the host", view.device())
        } else {
            return Ok(());
        };
        Err(Error::Network(format!("{name} {fault}")))
    }

    fn check_tape(&self, tape: &TensorView<'_>) -> Result<()> {
        self.check(format_args!("the tape"), tape, &[self.tape_len()])?;
        if tape.layout().is_packed() { Ok(()) } else { Err(Error::Network("the tape must be packed".into())) }
    }

    fn executable(&self, plan: &Plan, call: &Call<'_>) -> Result<Arc<Executable>> {
        let compile = || {
            let _logging = self.options.logging();
            let spec = CallSpec::new(plan.structure(), &self.setting, call, None)?;
            Executable::compile(
                plan,
                &self.setting,
                CallSpec { tape: self.shared.strategy.tape.clone(), ..spec },
            )
        };
        self.shared.pool.executable(|known| known.fits(&self.setting, call, None), compile)
    }

    /// Runs a pass that writes no tape: straight into the views if its steps can write them.
    fn run(&self, executable: &Executable, call: &Call<'_>, views: Vec<TensorViewMut<'_>>) -> Result<()> {
        let has_one_type = self.setting.compute == self.dtype() && executable.sum_dtype() == self.dtype();
        let is_direct =
            has_one_type && self.device().is_host() && views.iter().all(|view| view.layout().is_packed());
        let slices = 0..executable.num_slices();
        let _logging = self.options.logging();
        let mut monitor = Monitor::new(&self.options, slices.clone(), slices.end);
        self.shared.pool.with_workspace(&self.options, |workspace| {
            executable.begin(call, workspace)?;
            if !is_direct {
                let mut sums = Vec::new();
                executable.add(call, slices, &mut sums, workspace, &mut monitor)?;
                let mut pairs = sums.into_iter().zip(views);
                return pairs.try_for_each(|(sum, view)| {
                    self.setting.copy_into(|| Ok(sum.mantissa), view, OVERWRITE)
                });
            }
            executable.reserve(0, workspace)?;
            let mut views: Vec<_> = views.into_iter().map(TensorViewMut::into_raw).collect();
            let exponents = &mut vec![0; views.len()];
            let outputs = Outputs { views: &mut views, exponents, factors: OVERWRITE };
            executable.update(call, slices, outputs, workspace, &mut monitor)?;
            self.setting.wait()
        })
    }
}

impl fmt::Debug for Differentiable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Differentiable")
            .field("device", self.device())
            .field("dtype", &self.dtype())
            .field("wanted", &self.wanted())
            .field("tape_len", &self.tape_len())
            .finish_non_exhaustive()
    }
}
