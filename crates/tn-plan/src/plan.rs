//! A contraction order and its slices, checked against a network.

use rustc_hash::FxHashMap;

use crate::cost::LazyCounts;
use crate::{Error, Label, Result, Structure, path};

/// A mode that is run in pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slice {
    /// The mode's number in the [`Structure`].
    pub mode: usize,
    /// The extent of each piece; the last is shorter where this does not divide the mode's extent.
    pub extent: usize,
}

/// The order in which a network's tensors are contracted, two at a time, and the modes that are sliced.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    structure: Structure,
    pairs: Vec<[usize; 2]>,
    slices: Vec<Slice>,
    pub(crate) counts: LazyCounts,
}

impl Plan {
    /// A plan from a path in `numpy.einsum_path`'s format, without slices.
    ///
    /// A step of one operand only moves it to the end. A step of three or more is split into pairs.
    pub fn from_path<S: AsRef<[usize]>>(structure: &Structure, path: &[S]) -> Result<Self> {
        let groups = path::to_groups(structure.num_operands(), path)?;
        Self::from_pairs(structure, crate::search::split_groups(structure, &groups))
    }

    /// A plan from SSA pairs, without slices: operands have ids `0..n`, and step `i` makes id `n + i`.
    pub fn from_pairs(structure: &Structure, pairs: Vec<[usize; 2]>) -> Result<Self> {
        path::check_pairs(structure.num_operands(), &pairs)?;
        Ok(Self { structure: structure.clone(), pairs, slices: Vec::new(), counts: LazyCounts::default() })
    }

    /// The same order with these slices in place of its own.
    pub fn with_slices(mut self, slices: impl IntoIterator<Item = Slice>) -> Result<Self> {
        self.slices = slices.into_iter().collect();
        self.counts = LazyCounts::default();
        check_slices(&self.structure, &self.slices)?;
        Ok(self)
    }

    /// The same order with these (label, sliced extent) pairs in place of its own slices.
    pub fn with_labelled_slices(self, slices: &[(Label, usize)]) -> Result<Self> {
        let slices = resolve_slices(&self.structure, slices)?;
        self.with_slices(slices)
    }

    /// The network that the plan is for.
    pub fn structure(&self) -> &Structure {
        &self.structure
    }

    /// The steps as SSA pairs: operands have ids `0..n`, and step `i` makes id `n + i`.
    pub fn pairs(&self) -> &[[usize; 2]] {
        &self.pairs
    }

    /// The steps in `numpy.einsum_path`'s format. One operand alone has none.
    pub fn path(&self) -> Vec<[usize; 2]> {
        path::to_linear(self.structure.num_operands(), &self.pairs)
    }

    /// The sliced modes.
    pub fn slices(&self) -> &[Slice] {
        &self.slices
    }

    /// The slices as (label, sliced extent) pairs.
    pub fn labelled_slices(&self) -> Vec<(Label, usize)> {
        self.slices.iter().map(|slice| (self.structure.labels()[slice.mode].clone(), slice.extent)).collect()
    }

    /// The extent of each mode within one slice.
    pub fn sliced_extents(&self) -> Vec<usize> {
        sliced_extents(&self.structure, &self.slices)
    }

    /// The number of slices, 1 if nothing is sliced, or `None` past `u64`; [`Cost`](crate::Cost) has it as a
    /// float.
    pub fn num_slices(&self) -> Option<u64> {
        self.pieces().try_fold(1_u64, |count, pieces| count.checked_mul(pieces as u64))
    }

    /// The number of pieces of each sliced mode.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = usize> + Clone {
        self.slices.iter().map(|slice| self.structure.extents()[slice.mode].div_ceil(slice.extent))
    }

    /// The modes of each step's result, ascending.
    pub fn intermediate_modes(&self) -> Vec<Vec<usize>> {
        let mut modes = Vec::with_capacity(self.pairs.len());
        self.walk(|step| modes.push(step.result.to_vec()));
        modes
    }
}

pub(crate) fn sliced_extents(structure: &Structure, slices: &[Slice]) -> Vec<usize> {
    let mut extents = structure.extents().to_vec();
    slices.iter().for_each(|slice| extents[slice.mode] = slice.extent);
    extents
}

/// Looks up and checks slices that are given by label.
pub(crate) fn resolve_slices(structure: &Structure, slices: &[(Label, usize)]) -> Result<Vec<Slice>> {
    let modes: FxHashMap<_, _> = structure.labels().iter().zip(0..).collect();
    let resolve = |(label, extent): &(Label, usize)| match modes.get(label) {
        Some(&mode) => Ok(Slice { mode, extent: *extent }),
        None => Err(Error::Slices(format!("the network has no label '{label}'"))),
    };
    let slices = slices.iter().map(resolve).collect::<Result<Vec<_>>>()?;
    check_slices(structure, &slices)?;
    Ok(slices)
}

fn check_slices(structure: &Structure, slices: &[Slice]) -> Result<()> {
    let mut sliced = vec![false; structure.num_modes()];
    for &Slice { mode, extent } in slices {
        let Some(label) = structure.labels().get(mode) else {
            return Err(Error::Slices(format!("the network has no mode {mode}")));
        };
        let whole = structure.extents()[mode];
        if !(1..=whole).contains(&extent) {
            let reason =
                format!("label '{label}' has extent {whole}, so its sliced extent cannot be {extent}");
            return Err(Error::Slices(reason));
        }
        if std::mem::replace(&mut sliced[mode], true) {
            return Err(Error::Slices(format!("label '{label}' is sliced twice")));
        }
    }
    Ok(())
}
