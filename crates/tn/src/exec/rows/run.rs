//! Filling the tables of a slice, and running the steps above them chunk by chunk.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use tn_backend::{Buffer, Layout, Scalar, ViewMut};
use tn_plan::SharedRows;
use tn_plan::schedule::Phase;

use super::order::Order;
use super::{RowCode, TableCode, input_shape};
use crate::exec::compile::Source;
use crate::exec::in_place::accumulate;
use crate::exec::parallel::on_threads;
use crate::exec::run::{OVERWRITE, Outputs};
use crate::exec::{Call, Executable, Monitor, Operand, StepReport, Workspace};
use crate::{Result, Select, Tensor, TensorView};

/// The threads meet after about this time, for a report on progress. Shorter rounds answer sooner, but each ends
/// with threads that wait.
const ROUND_SECONDS: f64 = 0.1;
/// A round is dealt out in this many parts for each thread. More even out the threads, but take longer to deal.
const PARTS_PER_WORKER: usize = 16;

/// What runs on shared rows write, and keep from one slice to the next.
pub(crate) struct RowMemory {
    /// The executable that it was made for.
    executable: u64,
    /// The operands on the device, in the shapes in which tables read them.
    inputs: Vec<Tensor>,
    tables: Vec<Tensor>,
    /// The ranges of the cuts for which the tables are filled, if they are.
    filled_for: Option<Vec<Range<usize>>>,
    filling: Workspace,
    order: Order,
    /// A row of the result for each slot of the order.
    results: Buffer,
    workers: Vec<Workspace>,
    pub bytes: u64,
}

/// One call's way through its slices.
struct RowPass<'p> {
    source: &'p Source,
    code: &'p RowCode,
    shared: &'p SharedRows,
}

impl Executable {
    /// Adds `alpha` times these slices to `output`.
    pub(in crate::exec) fn update_rows(
        &self,
        call: &Call<'_>,
        slices: Range<u64>,
        (output, alpha): (&mut ViewMut<'_>, Scalar),
        workspace: &mut Workspace,
        monitor: &mut Monitor,
    ) -> Result<()> {
        let (pass, mut memory) = self.begin_rows(call, workspace)?;
        for slice in slices {
            let ranges = self.source.grid.locate(slice).ranges;
            let table_share = pass.table_share();
            pass.fill_tables(&ranges, &mut memory, |done| (slice, done * table_share), monitor)?;
            pass.sort_rows(&ranges, &mut memory);
            pass.run_chunks(&mut memory, |done| (slice, table_share + done * (1.0 - table_share)), monitor)?;
            pass.add_results(&ranges, &memory, output, alpha)?;
            tracing::trace!(target: "tn", slice, "finished a slice");
        }
        workspace.rows = Some(memory);
        workspace.loaded = Some((self.id, Phase::Run));
        Ok(())
    }

    /// Fills the first slice's tables and runs its first chunk, and reports on every step.
    pub(in crate::exec) fn profile_rows(
        &self,
        call: &Call<'_>,
        workspace: &mut Workspace,
    ) -> Result<Vec<StepReport>> {
        self.begin(call, workspace)?;
        self.reserve(self.source.output_bytes(), workspace)?;
        let mut monitor = Monitor::new(&workspace.options, 0..0, 0);
        let (pass, mut memory) = self.begin_rows(call, workspace)?;
        let ranges = self.source.grid.locate(0).ranges;
        pass.sort_rows(&ranges, &mut memory);
        let mut gather_seconds = 0.0;
        // The first time pays for fresh pages, which no later one does.
        for profile in [None, Some(Vec::new())] {
            monitor.profile = profile;
            memory.filled_for = None;
            pass.fill_tables(&ranges, &mut memory, |_| (0, 0.0), &mut monitor)?;
            let RowMemory { tables, order, results, workers, .. } = &mut *memory;
            let mut operands = whole_tables(tables);
            let start = Instant::now();
            pass.pick(tables, &order.slots[..pass.code.chunking.num_rows], &mut operands)?;
            gather_seconds = start.elapsed().as_secs_f64();
            let result = results.view_mut(self.source.setting.compute, pass.slots_layout(0..1)?)?;
            run_part(&pass.code.above, &operands, result, &mut workers[0], &mut monitor)?;
        }
        let num_chunks = (memory.order.slots.len() / pass.code.chunking.num_rows) as u64;
        Ok(pass.reports(&mut monitor, num_chunks, gather_seconds))
    }

    /// Takes the memory out of the workspace, so that a run that fails leaves nothing that a later one could use.
    fn begin_rows(
        &self,
        call: &Call<'_>,
        workspace: &mut Workspace,
    ) -> Result<(RowPass<'_>, Box<RowMemory>)> {
        let code = self.rows.as_deref().expect("the caller has seen that rows are shared");
        let shared = self.plan().structure().shared_rows().expect("only such a network has code for them");
        let pass = RowPass { source: &self.source, code, shared };
        let mut memory = match workspace.rows.take().filter(|memory| memory.executable == self.id) {
            Some(memory) => memory,
            None => Box::new(pass.allocate(self.id, workspace)?),
        };
        if workspace.loaded.take() != Some((self.id, Phase::Run)) {
            memory.filled_for = None;
            memory.inputs.clear();
            for (number, operand) in call.operands.iter().enumerate() {
                memory.inputs.push(pass.input(number, operand.view())?);
            }
        }
        Ok((pass, memory))
    }
}

impl RowPass<'_> {
    fn allocate(&self, executable: u64, workspace: &Workspace) -> Result<RowMemory> {
        let RowCode { tables, chunking, result_len, bytes, .. } = self.code;
        let device = &self.source.setting.device;
        let dtype = self.source.setting.compute;
        let table = |code: &TableCode| {
            let buffer = workspace.buffer(device, dtype.bytes(code.matrix.len())?)?;
            Tensor::from_buffer(buffer, dtype, code.matrix.clone(), device)
        };
        let new_workspace = || Workspace::with_options(&workspace.options.for_other_threads());
        Ok(RowMemory {
            executable,
            inputs: Vec::new(),
            tables: tables.iter().map(table).collect::<Result<_>>()?,
            filled_for: None,
            filling: new_workspace(),
            order: Order::default(),
            results: workspace.buffer(device, dtype.bytes(chunking.most_slots * result_len)?)?,
            workers: std::iter::repeat_with(new_workspace).take(chunking.workers).collect(),
            bytes: *bytes,
        })
    }

    /// An operand as tables read it. A value of its bits that no key has gets row 0, and nothing picks what that gives.
    fn input(&self, number: usize, operand: TensorView<'_>) -> Result<Tensor> {
        let bits = self.shared.operand_bits(number);
        let distinct = if bits.is_empty() {
            operand.to_tensor()?
        } else {
            let mut row_of = vec![0; 1 << bits.len()];
            for row in 0..operand.shape()[0] {
                row_of[self.shared.value(row, bits)] = row as isize;
            }
            operand.select(&[Select::List(row_of)])?
        };
        let setting = &self.source.setting;
        let cast =
            if distinct.dtype() == setting.compute { distinct } else { distinct.cast(setting.compute)? };
        cast.to_device(&setting.device)?.reshape(&input_shape(
            self.source.plan.structure(),
            self.shared,
            number,
        ))
    }

    /// The part of a slice's multiply-adds that fills its tables.
    fn table_share(&self) -> f64 {
        let tables: f64 = self.code.tables.iter().map(TableCode::work).sum();
        let cost = self.source.plan.cost();
        (tables * cost.num_slices / cost.multiply_adds.max(1.0)).min(1.0)
    }

    /// Fills the tables that differ from the last slice's. `place` turns their progress into a slice and a part of it.
    fn fill_tables(
        &self,
        ranges: &[Range<usize>],
        memory: &mut RowMemory,
        place: impl Fn(f64) -> (u64, f64),
        monitor: &mut Monitor,
    ) -> Result<()> {
        let before = memory.filled_for.take();
        let total = self.code.tables.iter().map(TableCode::work).sum::<f64>().max(1.0);
        let mut done = 0.0;
        for (code, table) in self.code.tables.iter().zip(&mut memory.tables) {
            let (slice, start) = place(done / total);
            done += code.work();
            if before.as_ref().is_some_and(|before| code.cuts.iter().all(|&cut| before[cut] == ranges[cut])) {
                continue;
            }
            let operand = |&number: &usize| self.in_slice(number, &memory.inputs[number], ranges);
            let operands = code.table.operands.iter().map(operand).collect::<Result<Vec<_>>>()?;
            let result = table.view_mut()?.into_raw();
            monitor.as_part(slice, start..place(done / total).1, |monitor| {
                run_part(&code.executable, &operands, result, &mut memory.filling, monitor)
            })?;
        }
        memory.filled_for = Some(ranges.to_vec());
        Ok(())
    }

    /// The part of an input that lies within these ranges of the cuts.
    fn in_slice<'i>(&self, number: usize, input: &'i Tensor, ranges: &[Range<usize>]) -> Result<Operand<'i>> {
        let mut view = input.view();
        // The axes of the bits come first, so the others are counted from the end.
        for (&mode, axis) in
            self.source.plan.structure().modes(number).iter().rev().zip((0..input.rank()).rev())
        {
            if let Some(range) = self.range_of(mode, ranges).filter(|_| mode != self.shared.mode()) {
                view = view.narrow(axis, range)?;
            }
        }
        Ok(view.into())
    }

    fn range_of(&self, mode: usize, ranges: &[Range<usize>]) -> Option<Range<usize>> {
        self.source.grid.cuts().iter().position(|cut| cut.mode == mode).map(|cut| ranges[cut].clone())
    }

    fn sort_rows(&self, ranges: &[Range<usize>], memory: &mut RowMemory) {
        let mode = self.shared.mode();
        let rows = self.range_of(mode, ranges).unwrap_or(0..self.source.plan.structure().extents()[mode]);
        if memory.order.rows != rows {
            memory.order = Order::new(self.shared, rows, &self.code.chunking);
        }
    }

    /// Computes the row of every slot. `place` turns their progress into a slice and a part of it.
    fn run_chunks(
        &self,
        memory: &mut RowMemory,
        place: impl Fn(f64) -> (u64, f64),
        monitor: &mut Monitor,
    ) -> Result<()> {
        let RowMemory { tables, order, results, workers, .. } = memory;
        let chunking = &self.code.chunking;
        let dtype = self.source.setting.compute;
        let num_chunks = order.slots.len() / chunking.num_rows;
        let round_len = ((ROUND_SECONDS / chunking.seconds) as usize).max(1) * workers.len();
        let part_len = round_len.min(num_chunks).div_ceil(PARTS_PER_WORKER * workers.len());
        for round in pieces(0..num_chunks, round_len) {
            let (slice, start) = place(round.start as f64 / num_chunks as f64);
            monitor.check(Some(slice), start)?;
            if let [only] = &mut workers[..] {
                let result = results.view_mut(dtype, self.slots_layout(round.clone())?)?;
                monitor.as_part(slice, start..start, |monitor| {
                    self.run_each(round, result, (tables, order), only, monitor)
                })?;
                continue;
            }
            let parts = pieces(round, part_len);
            let layouts = parts.clone().map(|part| Ok((dtype, self.slots_layout(part)?)));
            let queue = Mutex::new(parts.zip(results.split_mut(layouts.collect::<Result<Vec<_>>>()?)?));
            let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
            on_threads(self.source.backend(), workers, |_, workspace| {
                let mut monitor = monitor.cancel_only();
                std::iter::from_fn(next).try_for_each(|(part, result)| {
                    self.run_each(part, result, (tables, order), workspace, &mut monitor)
                })
            })?;
        }
        Ok(())
    }

    /// Runs these chunks one after another. `result` has a row for each of their slots.
    fn run_each(
        &self,
        chunks: Range<usize>,
        mut result: ViewMut<'_>,
        (tables, order): (&[Tensor], &Order),
        workspace: &mut Workspace,
        monitor: &mut Monitor,
    ) -> Result<()> {
        let num_rows = self.code.chunking.num_rows;
        let mut operands = whole_tables(tables);
        for chunk in chunks {
            self.pick(tables, &order.slots[chunk * num_rows..][..num_rows], &mut operands)?;
            let own = result.reborrow().with_layout(self.slots_layout(chunk..chunk + 1)?)?;
            run_part(&self.code.above, &operands, own, workspace, monitor)?;
        }
        Ok(())
    }

    /// Where the results of these chunks are, as a matrix with a row for each slot.
    fn slots_layout(&self, chunks: Range<usize>) -> Result<Layout> {
        let RowCode { chunking, result_len, .. } = self.code;
        let matrix = Layout::new(&[chunks.len() * chunking.num_rows, *result_len])?;
        Ok(matrix.with_offset(chunks.start * chunking.num_rows * result_len)?)
    }

    /// Makes each operand what a chunk of these rows picks from its table. That of a table with no bits stays.
    fn pick<'t>(&self, tables: &'t [Tensor], rows: &[usize], operands: &mut [Operand<'t>]) -> Result<()> {
        for (number, code) in
            self.code.tables.iter().enumerate().filter(|(_, code)| !code.table.bits.is_empty())
        {
            let table = tables[number].view();
            let index = |&row: &usize| self.shared.value(row, &code.table.bits);
            operands[number] = if self.code.chunking.gathered[number] {
                // The last chunk's copy goes first, so that only one is held.
                operands[number] = table.clone().into();
                table.select(&[Select::List(rows.iter().map(|row| index(row) as isize).collect())])?.into()
            } else {
                let first = index(&rows[0]);
                table.narrow(0, first..first + 1)?.into()
            };
        }
        Ok(())
    }

    /// Adds `alpha` times a slice's rows to its part of the output.
    fn add_results(
        &self,
        ranges: &[Range<usize>],
        memory: &RowMemory,
        output: &mut ViewMut<'_>,
        alpha: Scalar,
    ) -> Result<()> {
        let mut window = output.layout().clone();
        for (axis, &mode) in self.source.plan.structure().output().iter().enumerate() {
            if let Some(range) = self.range_of(mode, ranges) {
                window = window.narrow(axis, range)?;
            }
        }
        let setting = &self.source.setting;
        let slots = Layout::new(&[memory.order.slots.len(), self.code.result_len])?;
        let slots = TensorView::from_raw(memory.results.view(setting.compute, slots)?, &setting.device);
        let rows = slots.select(&[Select::List(memory.order.slot_of.clone())])?.reshape(window.shape())?;
        let part = output.reborrow().with_layout(window)?;
        accumulate(self.source.backend(), part, rows.view().into_raw(), false, [alpha, Scalar::ONE])
    }

    /// The reports on the steps whose profiles the monitor has collected.
    fn reports(&self, monitor: &mut Monitor, num_chunks: u64, gather_seconds: f64) -> Vec<StepReport> {
        let RowCode { tables, chunking, above, .. } = self.code;
        let mut profiles = monitor.profile.take().unwrap_or_default().into_iter();
        let num_slices = self.source.grid.count();
        let mut reports = Vec::new();
        for code in tables {
            let executions = if code.cuts.is_empty() { 1 } else { num_slices };
            let own = code.executable.reports(&mut profiles);
            reports.extend(own.into_iter().map(|report| StepReport { executions, ..report }));
        }
        let bytes = 2.0 * chunking.gathered_len * self.source.setting.compute.size() as f64;
        let gathering = StepReport {
            kernel: "pick rows from tables".into(),
            extents: [1.0, chunking.gathered_len, 1.0, 1.0],
            seconds: gather_seconds,
            executions: 1,
            flops: 0.0,
            bytes,
            floor_seconds: bytes / self.source.setting.rates().bytes_per_second,
            tasks: 1,
        };
        let executions = num_chunks.saturating_mul(num_slices);
        for report in std::iter::once(gathering).chain(above.reports(&mut profiles)) {
            let tasks = if chunking.workers > 1 { num_chunks } else { report.tasks };
            reports.push(StepReport { executions, tasks, ..report });
        }
        reports
    }
}

impl TableCode {
    /// The multiply-adds that fill it.
    fn work(&self) -> f64 {
        self.table.plan.cost().multiply_adds
    }
}

/// Runs an unsliced executable into `result`. Steps go by the strides that they were compiled for, so the shapes of
/// the operands and the result need only cover the same elements.
fn run_part(
    executable: &Executable,
    operands: &[Operand<'_>],
    result: ViewMut<'_>,
    workspace: &mut Workspace,
    monitor: &mut Monitor,
) -> Result<()> {
    workspace.forget(Phase::Run);
    executable.reserve(0, workspace)?;
    let outputs = Outputs { views: &mut [result], exponents: &mut [0], factors: OVERWRITE };
    executable.update(&Call::value(operands), 0..1, outputs, workspace, monitor).map(drop)
}

fn whole_tables(tables: &[Tensor]) -> Vec<Operand<'_>> {
    tables.iter().map(|table| table.view().into()).collect()
}

/// Cuts a range into pieces of `len`, and a shorter last one.
fn pieces(whole: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    whole.clone().step_by(len).map(move |start| start..whole.end.min(start + len))
}
