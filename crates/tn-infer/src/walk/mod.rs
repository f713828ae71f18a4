//! A contraction that keeps its intermediates, so that a walk back down its tree can fix the variables.
//!
//! On the way down, the variables of a step's result are already fixed. Its two operands then give the weight of each
//! choice for the variables that it sums: the largest is part of a best assignment, and a random one of a draw.

mod node;
mod step;

use std::ops::Range;

use tn::plan::{Slicing, Structure};
use tn::{Device, OptimizerInfo, OptimizerOptions, Resources, Tensor};

pub(crate) use self::node::Node;
pub(crate) use self::step::{Step, Sum};
use crate::planning::{search, too_large};
use crate::tables::{Table, shape, structure};
use crate::{Error, ErrorKind, Result};

/// The time of the way up, in passes of the planner's model. It decides how long the search is.
const PASSES: f64 = 1.0;

/// The plan of a walk. Nodes are numbered as in a [`tn::plan::Plan`]: the tables first, then each step's result.
pub(crate) struct Tree {
    leaves: Vec<Tensor>,
    pairs: Vec<[usize; 2]>,
    /// The variables of each node, in the order of its axes.
    scopes: Vec<Vec<usize>>,
    extents: Vec<usize>,
    /// Each sliced variable, and the number of its values in one slice.
    sliced: Vec<(usize, usize)>,
    pub num_slices: u64,
    /// The multiply-adds of one slice.
    cost: f64,
}

/// The nodes of one slice of a tree.
pub(crate) struct Pass {
    pub nodes: Vec<Node>,
    /// In the order of the way up.
    pub steps: Vec<Step>,
    /// The first value of each variable in this slice.
    pub starts: Vec<usize>,
}

impl Tree {
    /// Plans for `tables`, and slices until all nodes of a slice fit into `limit` bytes together.
    pub(crate) fn new(
        tables: Vec<Table>,
        extents: Vec<usize>,
        options: &OptimizerOptions,
        limit: u64,
        resources: &mut Resources,
    ) -> Result<Self> {
        let mut scopes: Vec<_> = tables.iter().map(|table| table.scope.clone()).collect();
        let structure = structure(&scopes, &[], &extents)?;
        let info = fitted_plan(&structure, options, limit, resources)?;
        let mut variables = vec![0; structure.num_modes()];
        for (operand, scope) in scopes.iter().enumerate() {
            structure
                .modes(operand)
                .iter()
                .zip(scope)
                .for_each(|(&mode, &variable)| variables[mode] = variable);
        }

        // In every result, the variables that are summed last are the fastest. Neighbouring steps then agree on them.
        let results = info.plan.intermediate_modes();
        let mut last_step = vec![0; variables.len()];
        for (step, modes) in results.iter().enumerate() {
            modes.iter().for_each(|&mode| last_step[mode] = step);
        }
        for mut modes in results {
            modes.sort_by_key(|&mode| last_step[mode]);
            scopes.push(modes.into_iter().map(|mode| variables[mode]).collect());
        }
        let leaf = |table: Table| {
            let logs = table.logs.into_iter().map(|log| log * std::f64::consts::LN_10).collect();
            Tensor::from_vec(logs, &shape(&table.scope, &extents))
        };
        let too_many =
            || Error::Query(ErrorKind::Limit, "the plan has more slices than can be counted".into());
        Ok(Self {
            leaves: tables.into_iter().map(leaf).collect::<tn::Result<_>>()?,
            pairs: info.plan.pairs().to_vec(),
            scopes,
            sliced: info.plan.slices().iter().map(|slice| (variables[slice.mode], slice.extent)).collect(),
            num_slices: info.plan.num_slices().ok_or_else(too_many)?,
            cost: info.log2_cost.exp2() / info.num_slices,
            extents,
        })
    }

    /// Contracts one slice. Its progress is reported within `share` of the whole job.
    pub(crate) fn ascend(
        &self,
        slice: u64,
        sum: Sum,
        share: Range<f64>,
        resources: &mut Resources,
    ) -> Result<Pass> {
        let (starts, extents) = self.bounds(slice);
        let mut nodes = Vec::with_capacity(self.scopes.len());
        for (leaf, scope) in self.leaves.iter().zip(&self.scopes) {
            let mut logs = leaf.clone();
            for (axis, &variable) in scope.iter().enumerate() {
                if extents[variable] < self.extents[variable] {
                    logs = logs.narrow(axis, starts[variable]..starts[variable] + extents[variable])?;
                }
            }
            nodes.push(Node::from_logs(logs.packed()?, sum)?);
        }
        let mut steps = Vec::with_capacity(self.pairs.len());
        let mut done = 0.0;
        for &pair in &self.pairs {
            resources.report(share.start + (share.end - share.start) * f64::min(done / self.cost, 1.0))?;
            let step = Step::new(pair, &self.scopes, &self.scopes[nodes.len()], &extents);
            let operands = nodes.get_disjoint_mut(pair).expect("a step has two earlier nodes");
            let node = Node::of_step(&step, operands, sum, resources)?;
            done += step.cost();
            nodes.push(node);
            steps.push(step);
        }
        nodes.last_mut().expect("there is a table").move_to(&Device::default())?;
        Ok(Pass { nodes, steps, starts })
    }

    /// The share of the progress within `whole` that belongs to one slice.
    pub(crate) fn share(&self, slice: u64, whole: Range<f64>) -> Range<f64> {
        let at = |slice: u64| whole.start + (whole.end - whole.start) * slice as f64 / self.num_slices as f64;
        at(slice)..at(slice + 1)
    }

    /// The first value of each variable in a slice, and its number of values there.
    fn bounds(&self, mut slice: u64) -> (Vec<usize>, Vec<usize>) {
        let mut starts = vec![0; self.extents.len()];
        let mut extents = self.extents.clone();
        for &(variable, piece) in &self.sliced {
            let pieces = extents[variable].div_ceil(piece) as u64;
            starts[variable] = (slice % pieces) as usize * piece;
            extents[variable] = piece.min(extents[variable] - starts[variable]);
            slice /= pieces;
        }
        (starts, extents)
    }
}

impl Pass {
    /// The same pass with all its nodes on the host, for walks that read much of each.
    pub(crate) fn on_host(mut self) -> Result<Self> {
        self.nodes.iter_mut().try_for_each(|node| node.move_to(&Device::default()))?;
        Ok(self)
    }

    /// The natural logarithm of the slice's value.
    pub(crate) fn log_value(&self) -> f64 {
        self.nodes.last().expect("there is a table").log_item()
    }
}

/// A plan whose intermediates of one slice fit into `limit` bytes together.
fn fitted_plan(
    structure: &Structure,
    options: &OptimizerOptions,
    limit: u64,
    resources: &mut Resources,
) -> Result<OptimizerInfo> {
    let mut info = search(structure, options, PASSES, resources)?;
    loop {
        let extents = info.plan.sliced_extents();
        let size = |modes: &Vec<usize>| modes.iter().map(|&mode| extents[mode] as f64).product::<f64>();
        let elements: f64 = info.plan.intermediate_modes().iter().map(size).sum();
        // A step may need a packed copy of an operand beside the nodes.
        let bytes = 8.0 * (elements + info.largest_intermediate);
        if bytes <= limit as f64 {
            return Ok(info);
        }
        let slicer = match &options.slicing {
            Slicing::Search(slicer) if !slicer.disable_slicing && info.width > 0.0 => slicer.clone(),
            _ => return Err(too_large("the intermediates of the plan", bytes, limit, resources)),
        };
        let width = (info.width - (bytes / limit as f64).log2().max(1.0)).max(0.0);
        let narrower = options.clone().path(info.path()).slicing(slicer.max_width(width));
        info = search(structure, &narrower, PASSES, resources)?;
    }
}
