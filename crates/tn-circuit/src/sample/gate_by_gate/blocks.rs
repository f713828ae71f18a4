//! Contracts a batch for all its rows, in blocks that fit the cache, side by side on the threads.

use std::sync::Arc;

use tn::{
    Complex64, DType, Executable, JobOptions, Network, NetworkOptions, Operand, Resources, Task, Tensor,
    Workspace,
};

use super::batch::{Batch, Input};
use super::network::Piece;
use super::paths;
use super::run::Chunk;
use super::table::Rows;
use crate::Result;
use crate::options::allows_width;
use crate::sample::meter::Meter;

/// A block's largest tensor has about this many elements. More spread the cost of starting each step over more
/// rows, but overflow the second-level cache.
const BLOCK_ELEMENTS: f64 = (1 << 15) as f64;
/// The most rows of a block. More gain nothing, and leave fewer blocks to share among the threads.
const MAX_BLOCK_ROWS: usize = 512;
/// On a GPU, both bounds are this many times higher. Each block waits for the device, and a small one leaves most of
/// it idle. A higher factor takes more memory.
const DEVICE_FACTOR: usize = 128;
/// A block takes about this many times the memory of its largest tensor.
const PEAK_RATIO: u64 = 8;
/// The threads meet for a report on progress after about this many multiply-adds each. A block with more is shared
/// among all threads instead. More leave the threads less idle, but answer a cancel later.
const ROUND_MULTIPLY_ADDS: f64 = 1e8;
/// The most blocks of one thread between two reports, since even the smallest takes some time.
const MAX_ROUND_BLOCKS: usize = 64;
/// A batch that fixes more qubits is computed in double precision. Each halves the square of a typical amplitude, so
/// with more, most rows would leave the range of single precision.
const MAX_SINGLE_PRECISION_QUBITS: usize = 100;

/// One batch, and the shots that it is to be contracted for.
pub(super) struct Blocks<'a> {
    pub batch: &'a Batch,
    pub chunk: &'a Chunk,
    pub rows: &'a Rows,
    pub options: &'a JobOptions,
    pub resources: &'a Resources,
}

/// One thread's part of the work.
struct Worker<T> {
    workspace: Workspace,
    operands: Vec<Operand<'static>>,
    found: Vec<T>,
    /// What runs a row whose result is out of range, once there has been one.
    scaled: Option<Arc<Executable>>,
}

impl Blocks<'_> {
    /// Calls `consume` with each row's number and result, and returns all that the calls push, in the rows' order.
    ///
    /// Each result is scaled so that the sizes of its entries add up to about 1.
    pub(super) fn contract<T: Send>(
        &self,
        consume: impl Fn(usize, &[Complex64], &mut Vec<T>) + Sync,
        meter: &Meter,
    ) -> Result<Vec<T>> {
        let block_len = self.block_len()?;
        let num_blocks = self.rows.len().div_ceil(block_len);
        let mut operands = self.operands(&self.shots(0, block_len))?;
        for (operand, input) in operands.iter_mut().zip(&self.batch.inputs) {
            if num_blocks > 1 && !input.has_rows {
                // Work on these alone is then done once, not for each block.
                *operand = operand.clone().constant();
            }
        }
        let watch = meter.paused().options().memory_limit(self.resources.memory_limit());
        let executable = self.compile(&operands, block_len, &Task::value(), watch)?;

        let round_len = (ROUND_MULTIPLY_ADDS / executable.plan().cost().multiply_adds) as usize;
        let num_fitting = (self.resources.memory_limit() / executable.peak_bytes().max(1)) as usize;
        let num_workers = if round_len == 0 { 1 } else { self.resources.device().threads() };
        let num_workers = num_workers.min(num_fitting).clamp(1, num_blocks);
        let round_len = round_len.clamp(1, MAX_ROUND_BLOCKS).min(num_blocks.div_ceil(num_workers));
        // Only a lone worker runs on the calling thread, where it may report from within a block.
        let watch = match (num_workers, num_blocks) {
            (1, 1) => meter.options(),
            (1, _) => meter.paused().options(),
            _ => meter.quiet_options(),
        };
        let new_worker = |_| Worker {
            workspace: Workspace::with_options(&watch),
            operands: operands.clone(),
            found: Vec::new(),
            scaled: None,
        };
        let mut workers: Vec<_> = (0..num_workers).map(new_worker).collect();

        let mut found = Vec::new();
        for first_block in (0..num_blocks).step_by(round_len * num_workers) {
            meter.report(first_block as f64 / num_blocks as f64)?;
            self.resources.for_each(&mut workers, |index, worker| -> Result<()> {
                let mut blocks = (first_block + index * round_len..num_blocks).take(round_len);
                blocks.try_for_each(|block| {
                    self.run(&executable, block * block_len, block_len, worker, &consume)
                })
            })?;
            workers.iter_mut().for_each(|worker| found.append(&mut worker.found));
        }
        Ok(found)
    }

    /// The rows of each block. It does not depend on the threads, so neither does the order of any sum.
    fn block_len(&self) -> Result<usize> {
        let row_elements = self.batch.plan(1)?.cost().largest_intermediate;
        let fitting = self.resources.memory_limit() / (PEAK_RATIO * size_of::<Complex64>() as u64);
        let factor = if self.resources.device().is_host() { 1 } else { DEVICE_FACTOR };
        let elements = f64::min(BLOCK_ELEMENTS * factor as f64, fitting as f64);
        let max_len = ((elements / row_elements) as usize).clamp(1, MAX_BLOCK_ROWS * factor);
        Ok(self.rows.len().div_ceil(self.rows.len().div_ceil(max_len)))
    }

    /// One shot of each row of a block. Past the last row, that one is repeated.
    fn shots(&self, first_row: usize, block_len: usize) -> Vec<usize> {
        let shot = |row: usize| self.rows.shots(row.min(self.rows.len() - 1))[0] as usize;
        (first_row..first_row + block_len).map(shot).collect()
    }

    fn dtype(&self) -> DType {
        let may_be_single = self.batch.fixed_qubits.len() <= MAX_SINGLE_PRECISION_QUBITS;
        self.options.chosen_dtype().filter(|_| may_be_single).unwrap_or(DType::C128)
    }

    fn operands(&self, shots: &[usize]) -> Result<Vec<Operand<'static>>> {
        self.batch.inputs.iter().map(|input| self.operand(input, shots)).collect()
    }

    /// The input's entries, with a last axis for these shots if it has one.
    fn operand(&self, input: &Input, shots: &[usize]) -> Result<Operand<'static>> {
        let shots = if input.has_rows { shots } else { &shots[..1] };
        let mut entries = Vec::with_capacity(shots.len() << input.modes.len());
        match &*input.piece {
            Piece::Shared(node) => {
                let step =
                    |shot, &(qubit, stride): &(usize, usize)| stride * self.chunk.table.bit(qubit, shot);
                let start = |&shot: &usize| input.fixed.iter().map(|fixed| step(shot, fixed)).sum();
                let starts: Vec<usize> = shots.iter().map(start).collect();
                for offset in node.offsets(&input.modes) {
                    entries.extend(starts.iter().map(|start| node.data[start + offset]));
                }
            }
            Piece::Stored { key, .. } => {
                let stored = &self.chunk.stored[key];
                let tensors: Vec<_> =
                    shots.iter().map(|&shot| &stored.tensors[stored.rows.row_of(shot)]).collect();
                for offset in 0..1 << input.modes.len() {
                    entries.extend(tensors.iter().map(|tensor| tensor[offset]));
                }
            }
        }
        let mut shape = vec![2; input.modes.len()];
        shape.extend(input.has_rows.then_some(shots.len()));
        Ok(Tensor::from_vec(entries, &shape)?.cast(self.dtype())?.into())
    }

    /// Compiles the batch's order, or searches for a sliced one if that is above the memory limit or too wide.
    fn compile(
        &self,
        operands: &[Operand<'static>],
        block_len: usize,
        task: &Task<'static>,
        options: NetworkOptions,
    ) -> Result<Arc<Executable>> {
        let plan = self.batch.plan(block_len)?;
        let cost = plan.cost();
        if cost.largest_intermediate <= self.resources.memory_limit() as f64
            && allows_width(self.options, cost.width)
        {
            match Executable::new(&plan, operands, task, &options) {
                Err(tn::Error::PlanTooLarge { .. }) => {}
                compiled => return Ok(Arc::new(compiled?)),
            }
        }
        let mut network = Network::from_structure(plan.structure().clone(), operands.to_vec(), options)?;
        network.contract_path_for(task, &paths::full_search(self.batch, self.options)?)?;
        Ok(network.executable(task)?)
    }

    /// Contracts one block, and hands its rows to `consume`.
    fn run<T>(
        &self,
        executable: &Executable,
        first_row: usize,
        block_len: usize,
        worker: &mut Worker<T>,
        consume: &impl Fn(usize, &[Complex64], &mut Vec<T>),
    ) -> Result<()> {
        let shots = self.shots(first_row, block_len);
        // A worker starts with the operands of the first block, and never returns to it.
        if first_row > 0 {
            for (operand, input) in worker.operands.iter_mut().zip(&self.batch.inputs) {
                if input.has_rows {
                    *operand = self.operand(input, &shots)?;
                }
            }
        }
        let result = executable.contract(&worker.operands, &mut worker.workspace)?.cast(DType::C128)?;
        let result: &[Complex64] = result.as_slice()?;
        let mut entries = Vec::new();
        for (index, row) in (first_row..self.rows.len()).take(block_len).enumerate() {
            entries.clear();
            entries.extend(result[index..].iter().step_by(block_len));
            if !normalise(&mut entries, self.dtype()) {
                worker.workspace.release();
                entries = self.scaled_row(shots[index], &mut worker.scaled)?;
            }
            consume(row, &entries, &mut worker.found);
        }
        Ok(())
    }

    /// The result for one shot, from a run that keeps its exponents apart, and so cannot leave the floating range.
    fn scaled_row(&self, shot: usize, executable: &mut Option<Arc<Executable>>) -> Result<Vec<Complex64>> {
        let task = Task::value().scaled();
        let options = self.resources.quiet_options();
        let operands = self.operands(&[shot])?;
        let executable = match executable {
            Some(executable) => executable,
            None => executable.insert(self.compile(&operands, 1, &task, options.clone())?),
        };
        let mut workspace = Workspace::with_options(&options);
        let results = executable.run(&operands, &task, .., &mut workspace)?;
        let mut entries = results[0].mantissa.cast(DType::C128)?.to_vec()?;
        normalise(&mut entries, DType::C128);
        Ok(entries)
    }
}

/// Scales the entries so that their sizes add up to about 1, unless they are too near an end of the range of the type in
/// which they were computed. Says whether it did.
fn normalise(entries: &mut [Complex64], dtype: DType) -> bool {
    // Terms below the least normal number have lost digits, which must not matter beside the result's own rounding.
    let least = match dtype {
        DType::C64 => f64::from(f32::MIN_POSITIVE / f32::EPSILON / f32::EPSILON),
        _ => f64::MIN_POSITIVE / f64::EPSILON / f64::EPSILON,
    };
    let size: f64 = entries.iter().map(Complex64::l1_norm).sum();
    let is_in_range = (least..least.recip()).contains(&size);
    if is_in_range {
        let scale = size.recip();
        entries.iter_mut().for_each(|entry| *entry *= scale);
    }
    is_in_range
}
