//! Running a plan on [shared rows](tn_plan::rows).
//!
//! Each slice first fills its tables, which are ordinary contractions. The steps above them are one more, which runs
//! once for each chunk of the distinct rows. No tensor with all rows is ever made, apart from the result.

mod chunking;
mod order;
mod run;

use tn_backend::Layout;
use tn_plan::rows::{Split, Table};
use tn_plan::{Plan, SharedRows, Structure};

use self::chunking::Chunking;
pub(super) use self::run::RowMemory;
use super::call::Role;
use super::compile::Source;
use super::{CallSpec, Executable, Setting};
use crate::Result;

/// Rows are not shared where that saves less than this part of the multiply-adds, since one schedule of all steps
/// runs a little faster than tables do.
const MIN_SAVING: f64 = 0.15;
/// The multiply-adds that take as long as filling a small table and picking its rows.
const TABLE_OVERHEAD: f64 = 2e4;
/// Rows are always shared if that spares an intermediate with more elements than this. A higher bound takes more
/// memory, and overflows the cache.
const MAX_UNSHARED_ELEMENTS: f64 = (1 << 18) as f64;
/// The copies of the operands may take this part of the memory limit. Tables hold many of them once more, and no
/// slicing makes either smaller.
const MAX_INPUT_SHARE: f64 = 0.125;

/// The prepared parts of a plan with shared rows.
pub(super) struct RowCode {
    tables: Vec<TableCode>,
    chunking: Chunking,
    /// The steps above the tables, for one chunk.
    above: Executable,
    /// The elements in one row of one slice's result.
    result_len: usize,
    /// The bytes of workspace that a run takes.
    pub bytes: u64,
}

struct TableCode {
    table: Table,
    executable: Executable,
    /// The cuts along which its operands are sliced. It is filled again only when one of them moves.
    cuts: Vec<usize>,
    /// The table as a matrix with a row for each value of its bits.
    matrix: Layout,
}

impl RowCode {
    /// Returns `None` if the call is better run on all rows, or has to be.
    pub(super) fn new(source: &Source) -> Result<Option<Self>> {
        let Some(rows) = source.plan.structure().shared_rows().filter(|rows| can_share(source, rows)) else {
            return Ok(None);
        };
        let split = Split::new(&source.plan, rows)?;
        if !is_worth_sharing(&source.plan, split.tables().len())? {
            return Ok(None);
        }
        let tables = split.tables().iter().map(|table| TableCode::new(table, source, rows));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let extents = source.plan.sliced_extents();
        let result_len = source.plan.structure().output()[1..].iter().map(|&mode| extents[mode]).product();
        let num_rows = extents[rows.mode()];

        // Beside the tables and what they are made from, there are the rows of the result in their final order.
        let element_bytes = source.setting.compute.size() as f64;
        let table_len: f64 = tables.iter().map(|code| code.matrix.len() as f64).sum();
        let filling = tables.iter().map(|code| code.executable.workspace_bytes()).max().unwrap_or(0);
        let fixed_bytes =
            (input_len(source.plan.structure(), rows) + table_len + num_rows as f64 * result_len as f64)
                * element_bytes
                + filling as f64;

        let compile = |chunking: &Chunking| {
            let plan = split.above_tables(chunking.num_rows, &chunking.gathered)?;
            let setting = source.setting.for_part(chunking.workers > 1);
            let above =
                Executable::compile(&plan, &setting, CallSpec::without_data(plan.structure(), &setting)?)?;
            let each_worker = above.workspace_bytes() as f64 + chunking.gathered_len * element_bytes;
            let results = chunking.most_slots as f64 * result_len as f64 * element_bytes;
            Ok::<_, crate::Error>((above, fixed_bytes + results + chunking.workers as f64 * each_worker))
        };
        let room = source.setting.limit as f64 - source.output_bytes() as f64;
        let num_distinct = rows.num_distinct().min(num_rows);
        let mut chunking = Chunking::fastest(&split, num_distinct, room - fixed_bytes, &source.setting)?;
        let (mut above, mut bytes) = compile(&chunking)?;
        if bytes > room {
            chunking = Chunking::smallest(&split, num_distinct);
            (above, bytes) = compile(&chunking)?;
        }
        Ok(Some(Self { tables, chunking, above, result_len, bytes: bytes as u64 }))
    }
}

/// Whether plans for this call are to be priced on the structure's shared rows. They are not if the call cannot
/// share them, or if the copies of the operands that tables are made from would crowd the limit.
pub(crate) fn may_share_rows(structure: &Structure, spec: &CallSpec, setting: &Setting) -> bool {
    let room = MAX_INPUT_SHARE * setting.limit as f64 / setting.compute.size() as f64;
    is_plain(spec, setting) && structure.shared_rows().is_some_and(|rows| input_len(structure, rows) <= room)
}

/// Whether the call asks for the plain result of operands as they are, in ordinary arithmetic.
fn is_plain(spec: &CallSpec, setting: &Setting) -> bool {
    let is_result = spec.outputs.iter().map(|output| output.role).eq([Role::Result]);
    let is_ordinary = setting.semiring == crate::Semiring::SumProduct;
    is_result && is_ordinary && !spec.scaled && spec.inputs.iter().all(|input| !input.conj)
}

/// Whether the call is plain, and its slices differ in nothing but their number of rows.
fn can_share(source: &Source, rows: &SharedRows) -> bool {
    is_plain(&source.spec, &source.setting)
        && source.grid.cuts().iter().all(|cut| cut.mode == rows.mode() || !cut.is_uneven())
}

/// The elements of all operands as tables read them.
fn input_len(structure: &Structure, rows: &SharedRows) -> f64 {
    let shapes = (0..structure.num_operands()).map(|operand| input_shape(structure, rows, operand));
    shapes.map(|shape| shape.iter().map(|&extent| extent as f64).product::<f64>()).sum()
}

fn is_worth_sharing(plan: &Plan, num_tables: usize) -> Result<bool> {
    let all_rows = Plan::from_pairs(&plan.structure().clone().without_shared_rows(), plan.pairs().to_vec())?;
    let unshared = all_rows.with_slices(plan.slices().iter().copied())?.cost();
    let shared = plan.cost();
    let overhead = TABLE_OVERHEAD * num_tables as f64 * shared.num_slices;
    Ok(shared.multiply_adds + overhead < (1.0 - MIN_SAVING) * unshared.multiply_adds
        || unshared.largest_intermediate > shared.largest_intermediate.max(MAX_UNSHARED_ELEMENTS))
}

/// The shape of an operand as tables read it, with an axis for each of its bits in place of its rows.
fn input_shape(structure: &Structure, rows: &SharedRows, operand: usize) -> Vec<usize> {
    let shape = structure.shape(operand);
    match rows.operand_bits(operand) {
        [] => shape.to_vec(),
        bits => bits.iter().map(|_| 2).chain(shape[1..].iter().copied()).collect(),
    }
}

impl TableCode {
    fn new(table: &Table, source: &Source, rows: &SharedRows) -> Result<Self> {
        let setting: Setting = source.setting.for_part(false);
        let mut spec = CallSpec::without_data(table.plan.structure(), &setting)?;
        // A slice reads its part of each operand in place.
        for (input, &operand) in spec.inputs.iter_mut().zip(&table.operands) {
            input.strides =
                Some(Layout::new(&input_shape(source.plan.structure(), rows, operand))?.strides().into());
        }
        let num_rows = 1 << table.bits.len();
        let matrix = Layout::new(&[num_rows, spec.outputs[0].packed.len() / num_rows])?;
        let is_held = |mode| {
            table.operands.iter().any(|&operand| source.plan.structure().modes(operand).contains(&mode))
        };
        let cuts = source.grid.cuts().iter().enumerate();
        let cuts = cuts.filter(|(_, cut)| cut.mode != rows.mode() && is_held(cut.mode));
        Ok(Self {
            executable: Executable::compile(&table.plan, &setting, spec)?,
            table: table.clone(),
            cuts: cuts.map(|(number, _)| number).collect(),
            matrix,
        })
    }
}
