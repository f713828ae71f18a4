//! One slice of a plan with shared rows, as ordinary plans: one for each table, and one for the steps above them.

use super::SharedRows;
use crate::{Plan, Result, Structure};

/// A subtree that is computed for every value of its bits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table {
    /// The numbers of its operands in the whole network.
    pub operands: Vec<usize>,
    /// The bits that number its rows, the highest first.
    pub bits: Vec<usize>,
    /// The elements in one row.
    pub row_len: f64,
    /// Its steps. The operands and the result have an axis for each of their bits in place of the rows.
    pub plan: Plan,
    /// The modes of one row, in the whole network's numbers.
    modes: Vec<usize>,
}

/// The tables of a plan, and the steps that run row by row.
#[derive(Clone, Debug)]
pub struct Split {
    tables: Vec<Table>,
    /// The steps above the tables, which are their operands.
    pairs: Vec<[usize; 2]>,
    /// The modes of one row of the result.
    output: Vec<usize>,
    /// The extents within a slice.
    extents: Vec<usize>,
    row_mode: usize,
}

impl Split {
    /// Splits a plan whose network has these shared rows.
    pub fn new(plan: &Plan, rows: &SharedRows) -> Result<Self> {
        let structure = plan.structure();
        let num_operands = structure.num_operands();
        let mut extents = plan.sliced_extents();
        let most_rows = rows.most_rows(&extents) as f64;
        let bit_counts = rows.bit_counts(plan);
        let is_table = |id: usize| id < num_operands || bit_counts[id].exp2() <= most_rows;
        // The bits are modes too, numbered after the network's own.
        extents.resize(structure.num_modes() + rows.num_bits(), 2);

        let in_a_row = |modes: &[usize]| -> Vec<usize> {
            modes.iter().copied().filter(|&mode| mode != rows.mode() && extents[mode] > 1).collect()
        };
        let step_modes = plan.intermediate_modes();
        let table = |top: usize| {
            let modes = match top.checked_sub(num_operands) {
                Some(step) => in_a_row(&step_modes[step]),
                None => in_a_row(&structure.held_modes(top)),
            };
            Table::new(plan, rows, top, modes, &extents)
        };
        let root = num_operands + plan.pairs().len() - 1;
        let (tops, pairs) = part_of_tree(plan, root, is_table);
        let tables = tops.into_iter().map(table).collect::<Result<_>>()?;
        Ok(Self { tables, pairs, output: in_a_row(structure.output()), row_mode: rows.mode(), extents })
    }

    /// The tables, in the order in which [`above_tables`](Self::above_tables) has them as operands.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// The steps above the tables, for a chunk of `num_rows` rows. A table that is `gathered` gives each of them a
    /// row, along its first axis. Any other gives all of them the same one.
    pub fn above_tables(&self, num_rows: usize, gathered: &[bool]) -> Result<Plan> {
        let with_rows = |has_rows: bool, modes: &[usize]| -> Vec<usize> {
            has_rows.then_some(self.row_mode).into_iter().chain(modes.iter().copied()).collect()
        };
        let inputs = self.tables.iter().zip(gathered);
        let inputs: Vec<_> =
            inputs.map(|(table, &is_gathered)| with_rows(is_gathered, &table.modes)).collect();
        let mut extents = self.extents.clone();
        extents[self.row_mode] = num_rows;
        let output = with_rows(gathered.contains(&true), &self.output);
        Plan::from_pairs(&Structure::new(&inputs, &output, &extents)?, self.pairs.clone())
    }
}

impl Table {
    /// The table of the subtree under `top`, each of whose rows has these `modes`.
    fn new(plan: &Plan, rows: &SharedRows, top: usize, modes: Vec<usize>, extents: &[usize]) -> Result<Self> {
        let structure = plan.structure();
        let (operands, pairs) = part_of_tree(plan, top, |id| id < structure.num_operands());
        let mut bits: Vec<usize> = operands.iter().flat_map(|&id| rows.operand_bits(id)).copied().collect();
        bits.sort_unstable();
        bits.dedup();

        let with_bits = |bits: &[usize], modes: &[usize]| -> Vec<usize> {
            let others = modes.iter().copied().filter(|&mode| mode != rows.mode());
            bits.iter().map(|bit| structure.num_modes() + bit).chain(others).collect()
        };
        let input = |&operand: &usize| with_bits(rows.operand_bits(operand), structure.modes(operand));
        let inputs: Vec<_> = operands.iter().map(input).collect();
        let plan = Plan::from_pairs(&Structure::new(&inputs, &with_bits(&bits, &modes), extents)?, pairs)?;
        let row_len = modes.iter().map(|&mode| extents[mode] as f64).product();
        Ok(Self { operands, bits, row_len, plan, modes })
    }
}

/// The tree from `top` down to the first tensors that count as leaves: their ids, and its steps in SSA form.
fn part_of_tree(plan: &Plan, top: usize, is_leaf: impl Fn(usize) -> bool) -> (Vec<usize>, Vec<[usize; 2]>) {
    let pair = |id: usize| plan.pairs()[id - plan.structure().num_operands()];
    let mut leaves = Vec::new();
    let mut steps = Vec::new();
    let mut pending = vec![top];
    while let Some(id) = pending.pop() {
        if is_leaf(id) {
            leaves.push(id);
        } else {
            steps.push(id);
            pending.extend(pair(id));
        }
    }
    leaves.sort_unstable();
    steps.sort_unstable();
    let renumber = |id: usize| {
        leaves.binary_search(&id).unwrap_or_else(|_| leaves.len() + steps.partition_point(|&step| step < id))
    };
    let pairs = steps.iter().map(|&id| pair(id).map(renumber)).collect();
    (leaves, pairs)
}
