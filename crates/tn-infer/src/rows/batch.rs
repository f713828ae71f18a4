//! Runs a network on blocks of rows, with a block to each thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tn::plan::Plan;
use tn::{ComputeType, DType, Executable, Network, Operand, Resources, Scaled, Task, Tensor, Workspace};

use super::RowMarginals;
use super::network::{Constant, Indicator, RowNetwork};
use crate::Result;
use crate::tables::structure;

/// The bytes that the intermediates of a block should take. More spread the cost of starting each step over more
/// rows, but leave the cache.
const BLOCK_BYTES: f64 = 2e6;
/// The most rows in a block. More would save little, and leave threads without work on a short table.
const MAX_BLOCK: usize = 128;
/// On a GPU, both bounds are this many times higher. Each block waits for the device, and a small one leaves most of
/// it idle. A higher factor takes more memory.
const DEVICE_FACTOR: usize = 128;
/// The fewest rows in a block where memory allows it. They fill the vectors of the kernels.
const MIN_BLOCK: usize = 16;
/// A row with more multiply-adds than 2 to this power runs alone, on all threads. With a larger bound, more rows share
/// their steps, but blocks take more memory and longer between reports.
const LONG_ROW_LOG2_COST: f64 = 24.0;
/// The threads start no block after this time, so that progress is reported. Each round ends with a wait.
const ROUND_TIME: Duration = Duration::from_millis(100);
/// The most numbers that a thread collects in a round. More make fewer rounds, and take more memory.
const ROUND_NUMBERS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Single,
    Double,
    /// Double precision with exponents, for one row at a time. It loses nothing to underflow.
    Scaled,
}

impl Precision {
    fn dtype(self) -> DType {
        if self == Self::Single { DType::F32 } else { DType::F64 }
    }

    /// The least value of a row that is trusted. No gradient is above 1, so an operation that underflows changes the
    /// value by less than the least number of the type. That is far below the last digit of this.
    fn least_value(self) -> f64 {
        match self {
            Self::Single => 1e-22,
            Self::Double => 1e-200,
            Self::Scaled => 0.0,
        }
    }

    /// A scaled run needs no bounds, and dividing by them could push its least weights out of range.
    fn divisor(self, constant: &Constant) -> f64 {
        if self == Self::Scaled { 1.0 } else { constant.bound }
    }

    fn task(self, cotangent: &Tensor, has_gradients: bool) -> Task<'_> {
        let task = if has_gradients { Task::value_and_gradients(cotangent) } else { Task::value() };
        if self == Self::Scaled { task.scaled() } else { task }
    }
}

/// A network, compiled for blocks of one size.
pub(super) struct Batch<'n> {
    network: &'n RowNetwork<'n>,
    precision: Precision,
    block: usize,
    workers: usize,
    /// Those of a block in which nothing is observed.
    operands: Vec<Operand<'static>>,
    cotangent: Tensor,
    /// For each variable that has a gradient, its place among the results.
    gradients: Vec<Option<usize>>,
    log10_scale: f64,
    executable: Arc<Executable>,
}

/// What one thread holds.
struct Worker<'r> {
    operands: Vec<Operand<'static>>,
    workspace: Workspace,
    /// The rows and the results of each block that it ran in this round.
    finished: Vec<(&'r [usize], Vec<Scaled>)>,
}

impl<'n> Batch<'n> {
    pub(super) fn new(
        network: &'n RowNetwork<'n>,
        precision: Precision,
        num_rows: usize,
        limit: u64,
        resources: &Resources,
    ) -> Result<Self> {
        let dtype = precision.dtype();
        let (block, workers) = divide(&network.plan, precision, num_rows, resources.device(), limit);
        let mut extents: Vec<_> = network.domains.iter().map(Vec::len).collect();
        let row_mode = extents.len();
        extents.push(block);

        let mut scopes = Vec::new();
        let mut operands = Vec::new();
        let mut gradients = vec![None; row_mode];
        let mut num_results = 1;
        for own in &network.indicators {
            scopes.push(vec![own.variable, row_mode]);
            operands.push(indicator(network, own, &[], block, dtype)?);
            if own.is_wanted {
                gradients[own.variable] = Some(num_results);
                num_results += 1;
            }
        }
        let mut log10_scale = network.log10_scale;
        for constant in &network.constants {
            log10_scale += precision.divisor(constant).log10();
            scopes.push(constant.free.iter().copied().chain(constant.has_rows.then_some(row_mode)).collect());
            operands.push(table(network, constant, &[], block, precision)?);
        }

        let cotangent = Tensor::from_vec(vec![1.0; block], &[block])?.cast(dtype)?;
        let task = precision.task(&cotangent, num_results > 1);
        let mut options = resources.quiet_options().memory_limit(limit / workers as u64);
        if dtype == DType::F64 {
            // Rows that were too small for a lower `compute_type` run again here.
            options = options.compute_type(ComputeType::Float64);
        }
        let mut compiled =
            Network::from_structure(structure(&scopes, &[row_mode], &extents)?, operands.clone(), options)?;
        // The path is given, so this only adds the slices that the memory limit may need.
        compiled.contract_path_for(
            &task,
            &network.options.optimizer_options().clone().path(network.plan.path()),
        )?;
        let executable = compiled.executable(&task)?;
        Ok(Self {
            network,
            precision,
            block,
            workers,
            operands,
            cotangent,
            gradients,
            log10_scale,
            executable,
        })
    }

    /// Writes the answers of `rows`, and returns those whose value was too small to trust.
    pub(super) fn run(
        &self,
        rows: &[usize],
        answer: &mut RowMarginals,
        resources: &mut Resources,
    ) -> Result<Vec<usize>> {
        // A lone worker stays on the calling thread, so it can report from within a block.
        let is_watched = is_long(&self.network.plan);
        let options = if is_watched {
            self.network.options.network_options().clone()
        } else {
            resources.quiet_options()
        };
        let worker = || Worker {
            operands: self.operands.clone(),
            workspace: Workspace::with_options(&options),
            finished: Vec::new(),
        };
        let mut workers: Vec<_> = std::iter::repeat_with(worker).take(self.workers).collect();
        let blocks: Vec<_> = rows.chunks(self.block).collect();
        let next = AtomicUsize::new(0);
        let total = answer.log10_z.len();
        let numbers = self.block * (1 + answer.marginals.iter().map(Vec::len).sum::<usize>() / total);
        let mut waiting = rows.len();
        let mut failed = Vec::new();
        while waiting > 0 {
            resources.report(1.0 - (waiting + failed.len()) as f64 / total as f64)?;
            let start = Instant::now();
            resources.for_each(&mut workers, |_, worker| -> Result<()> {
                while let Some(rows) = blocks.get(next.fetch_add(1, Ordering::Relaxed)) {
                    self.run_block(rows, worker)?;
                    if start.elapsed() > ROUND_TIME || worker.finished.len() * numbers > ROUND_NUMBERS {
                        break;
                    }
                }
                Ok(())
            })?;
            for (rows, results) in workers.iter_mut().flat_map(|worker| worker.finished.drain(..)) {
                self.write(rows, &results, answer, &mut failed)?;
                waiting -= rows.len();
            }
        }
        failed.sort_unstable();
        Ok(failed)
    }

    fn run_block<'r>(&self, rows: &'r [usize], worker: &mut Worker<'r>) -> Result<()> {
        for (own, operand) in self.network.indicators.iter().zip(&mut worker.operands) {
            if own.is_observed {
                *operand = indicator(self.network, own, rows, self.block, self.precision.dtype())?;
            }
        }
        let tables = &mut worker.operands[self.network.indicators.len()..];
        for (constant, operand) in self.network.constants.iter().zip(tables) {
            if constant.has_rows {
                *operand = table(self.network, constant, rows, self.block, self.precision)?;
            }
        }
        let task = self.precision.task(&self.cotangent, self.gradients.iter().any(Option::is_some));
        let results = self.executable.run(&worker.operands, &task, .., &mut worker.workspace)?;
        worker.finished.push((rows, results));
        Ok(())
    }

    fn write(
        &self,
        rows: &[usize],
        results: &[Scaled],
        answer: &mut RowMarginals,
        failed: &mut Vec<usize>,
    ) -> Result<()> {
        let numbers = |result: usize| results[result].mantissa.cast(DType::F64)?.to_vec::<f64>();
        // The place in the block and the number of each row that has marginals.
        let mut answered = Vec::new();
        for (lane, (&row, value)) in rows.iter().zip(numbers(0)?).enumerate() {
            if value < self.precision.least_value() {
                failed.push(row);
            } else if value > 0.0 {
                answer.log10_z[row] = value.log10() + results[0].log10_scale() + self.log10_scale;
                answered.push((lane, row));
            }
        }
        for (&variable, marginals) in self.network.wanted.iter().zip(&mut answer.marginals) {
            let domain = &self.network.domains[variable];
            let extent = marginals.len() / answer.log10_z.len();
            let gradient = self.gradients[variable].map(numbers).transpose()?;
            for &(lane, row) in &answered {
                let marginal = &mut marginals[row * extent..][..extent];
                marginal.fill(0.0);
                match (self.network.rows.value(row, variable), &gradient) {
                    (None, Some(gradient)) => {
                        let weights = || gradient[lane..].iter().step_by(self.block);
                        let total: f64 = weights().sum();
                        domain
                            .iter()
                            .zip(weights())
                            .for_each(|(&value, weight)| marginal[value] = weight / total);
                    }
                    (value, _) => marginal[value.unwrap_or(domain[0])] = 1.0,
                }
            }
        }
        Ok(())
    }
}

fn is_long(plan: &Plan) -> bool {
    plan.cost().log2_cost > LONG_ROW_LOG2_COST
}

/// The rows in a block, and the blocks that run at once.
fn divide(
    plan: &Plan,
    precision: Precision,
    num_rows: usize,
    device: &tn::Device,
    limit: u64,
) -> (usize, usize) {
    if is_long(plan) {
        return (1, 1);
    }
    let extents = plan.structure().extents();
    let size = |modes: &Vec<usize>| modes.iter().map(|&mode| extents[mode] as f64).product::<f64>();
    let elements =
        plan.intermediate_modes().iter().map(size).sum::<f64>() + plan.structure().num_operands() as f64;
    // The reverse pass needs at most as much again as the forward pass keeps.
    let row_bytes = 2.0 * elements * precision.dtype().size() as f64;
    let fitting = ((limit as f64 / row_bytes) as usize).max(1);
    let (threads, factor) = if device.is_host() { (device.threads(), 1) } else { (1, DEVICE_FACTOR) };
    let cached = ((BLOCK_BYTES * factor as f64 / row_bytes) as usize).clamp(MIN_BLOCK, MAX_BLOCK * factor);
    let block = cached.min(num_rows.next_power_of_two()).min((fitting / threads).max(1));
    let block = if precision == Precision::Scaled { 1 } else { 1 << block.ilog2() };
    (block, threads.min(num_rows.div_ceil(block)).min((fitting / block).max(1)))
}

/// The indicator's operand for a block that starts with `rows`. Nothing is observed in the rest of the block.
fn indicator(
    network: &RowNetwork<'_>,
    own: &Indicator,
    rows: &[usize],
    block: usize,
    dtype: DType,
) -> Result<Operand<'static>> {
    let domain = &network.domains[own.variable];
    let mut weights = vec![1.0; domain.len() * block];
    for (lanes, &value) in weights.chunks_mut(block).zip(domain) {
        for (weight, &row) in lanes.iter_mut().zip(rows) {
            *weight = f64::from(network.rows.value(row, own.variable).is_none_or(|seen| seen == value));
        }
    }
    let operand = Operand::from(Tensor::from_vec(weights, &[domain.len(), block])?.cast(dtype)?);
    Ok(if own.is_wanted { operand.requiring_gradient() } else { operand })
}

/// The constant's operand for a block that starts with `rows`.
fn table(
    network: &RowNetwork<'_>,
    constant: &Constant,
    rows: &[usize],
    block: usize,
    precision: Precision,
) -> Result<Operand<'static>> {
    let extents = constant.free.iter().map(|&variable| network.domains[variable].len());
    let shape: Vec<_> = extents.chain(constant.has_rows.then_some(block)).collect();
    let weights = constant.gather(network, rows, block, precision.divisor(constant));
    Ok(Tensor::from_vec(weights, &shape)?.cast(precision.dtype())?.into())
}
