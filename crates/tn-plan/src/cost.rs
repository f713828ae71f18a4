//! The exact cost of a plan.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::profile::Profile;
use crate::rows::log2_reads;
use crate::{Plan, SharedRows};

/// A plan with a step of 2^this multiply-adds is counted in logarithms alone.
const VAST_BITS: f64 = 256.0;

/// What a plan costs. The figures pass 2^128, so they are floats; past 2^1024 only the logarithms are finite.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// The sum over steps of the product of the pair's extents, times the number of slices.
    pub multiply_adds: f64,
    /// log2 of the multiply-adds, counting at least one per slice.
    pub log2_cost: f64,
    /// The elements of the largest intermediate in one slice, at least 1.
    pub largest_intermediate: f64,
    /// log2 of the largest intermediate.
    pub width: f64,
    /// The number of slices, 1 if nothing is sliced.
    pub num_slices: f64,
}

/// The modes of one step, each list ascending.
pub(crate) struct Step<'a> {
    pub(crate) ids: [usize; 2],
    pub(crate) inputs: [&'a [usize]; 2],
    pub(crate) all: &'a [usize],
    pub(crate) result: &'a [usize],
}

/// A product of extents: exact while it is small, and with a finite logarithm however large.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub(crate) value: f64,
    pub(crate) log2: f64,
}

impl Count {
    pub(crate) fn product(factors: impl Iterator<Item = usize> + Clone) -> Self {
        let value: f64 = factors.clone().map(|factor| factor as f64).product();
        if value.is_finite() {
            return Self { value, log2: value.log2() };
        }
        // A zero after an overflow made NaN; the sum of logarithms is then minus infinity.
        Self::from_log2(factors.map(|factor| (factor as f64).log2()).sum())
    }

    fn from_log2(log2: f64) -> Self {
        Self { value: log2.exp2(), log2 }
    }

    fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, log2: self.log2 + factor.log2() }
    }

    pub(crate) fn of(modes: &[usize], extents: &[usize]) -> Self {
        Self::product(modes.iter().map(|&mode| extents[mode]))
    }
}

/// The multiply-adds of each step, and the elements of each tensor by SSA id.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) works: Vec<Count>,
    pub(crate) sizes: Vec<Count>,
    /// With shared rows, how often each tensor is made: once if it is a table, and otherwise once for each row.
    /// Its size is then that of one row.
    repeats: Vec<f64>,
    /// With shared rows, how many times over each tensor is read.
    reads: Vec<f64>,
}

/// A plan's counts, once they have been asked for. They follow from the plan, so they never tell two plans apart.
#[derive(Clone, Default)]
pub(crate) struct LazyCounts(OnceLock<Arc<Counts>>);

impl PartialEq for LazyCounts {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for LazyCounts {}

impl Hash for LazyCounts {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl std::fmt::Debug for LazyCounts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// The modes of a tensor, which are seldom so many that they need the heap.
type Modes = SmallVec<[usize; 8]>;

impl Counts {
    /// The elements of a tensor over all the times that it is made.
    pub(crate) fn written(&self, id: usize) -> f64 {
        self.sizes[id].value * self.repeats.get(id).unwrap_or(&1.0)
    }

    /// The elements that the step which takes a tensor reads of it.
    pub(crate) fn read(&self, id: usize) -> f64 {
        self.written(id) * self.reads.get(id).unwrap_or(&1.0)
    }

    /// The elements of each step's result.
    pub(crate) fn results(&self) -> &[Count] {
        &self.sizes[self.sizes.len() - self.works.len()..]
    }
}

/// log2 of the sum of the numbers whose logarithms are given.
pub(crate) fn log2_sum(logs: &[f64]) -> f64 {
    let most = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if most.is_finite() {
        most + logs.iter().map(|log| (log - most).exp2()).sum::<f64>().log2()
    } else {
        most
    }
}

impl Plan {
    /// The plan's cost. A mode that one operand alone holds is summed first, free of charge.
    pub fn cost(&self) -> Cost {
        let counts = self.counts();
        let total = counts.works.iter().fold(0.0, |total, work| total + work.value);
        let results = counts.results().iter();
        let largest = results
            .fold(Count::from_log2(0.0), |most, &size| if size.log2 > most.log2 { size } else { most });
        let logs: Vec<_> = counts.works.iter().map(|work| work.log2).collect();
        let slices = Count::product(self.pieces());
        let log2_total = if total.is_finite() { total.max(1.0).log2() } else { log2_sum(&logs) };
        Cost {
            multiply_adds: if total == 0.0 { 0.0 } else { total * slices.value },
            log2_cost: log2_total + slices.log2,
            largest_intermediate: largest.value,
            width: largest.log2,
            num_slices: slices.value,
        }
    }

    /// The elements alive during each step: intermediates of one slice, and the whole result once it exists.
    pub(crate) fn live_elements(&self) -> Vec<f64> {
        let (structure, Counts { sizes, .. }) = (self.structure(), self.counts());
        let (operands, steps) = (structure.num_operands(), self.pairs().len());
        // Slices accumulate into the result, so it is there from the start.
        let accumulates = !self.slices().is_empty();
        let base = if accumulates { Count::of(structure.output(), structure.extents()).value } else { 0.0 };
        let held = |id: usize| {
            if id < operands || (accumulates && id + 1 == operands + steps) { 0.0 } else { sizes[id].value }
        };
        let mut live = 0.0;
        let during = |(step, &[a, b]): (usize, &[usize; 2])| {
            let during: f64 = live + held(operands + step);
            live = if during.is_finite() {
                (during - held(a) - held(b)).max(held(operands + step))
            } else {
                during
            };
            base + during
        };
        self.pairs().iter().enumerate().map(during).collect()
    }

    /// The multiply-adds of each step and the elements of each tensor, in one slice.
    pub(crate) fn counts(&self) -> &Counts {
        self.counts.0.get_or_init(|| Arc::new(self.count()))
    }

    fn count(&self) -> Counts {
        match self.structure().shared_rows() {
            Some(rows) => self.count_shared(rows),
            None => self.count_within(&self.sliced_extents()),
        }
    }

    /// The counts where each tensor has its distinct rows only.
    fn count_shared(&self, rows: &SharedRows) -> Counts {
        let mut extents = self.sliced_extents();
        let most_rows = rows.most_rows(&extents) as f64;
        extents[rows.mode()] = 1;
        let mut counts = self.count_within(&extents);
        let bit_counts = rows.bit_counts(self);
        counts.reads = vec![1.0; bit_counts.len()];
        for (id, &num_bits) in bit_counts.iter().enumerate() {
            let num_values = num_bits.exp2();
            if let Some(step) = id.checked_sub(self.structure().num_operands()) {
                counts.works[step] = counts.works[step].times(num_values.min(most_rows));
                for operand in self.pairs()[step] {
                    counts.reads[operand] =
                        log2_reads(most_rows.log2(), num_bits, bit_counts[operand]).exp2();
                }
            }
            let is_table = num_values <= most_rows;
            counts.sizes[id] = counts.sizes[id].times(if is_table { num_values } else { 1.0 });
            counts.repeats.push(if is_table { 1.0 } else { most_rows });
        }
        counts
    }

    fn count_within(&self, extents: &[usize]) -> Counts {
        if let Some(Profile { works, sizes }) = self.profile_if_vast(extents) {
            let [works, sizes] = [works, sizes].map(|logs| logs.into_iter().map(Count::from_log2).collect());
            return Counts { works, sizes, ..Counts::default() };
        }
        let mut sizes = Vec::with_capacity(self.structure().num_operands() + self.pairs().len());
        sizes.resize(self.structure().num_operands(), Count { value: 1.0, log2: 0.0 });
        let mut counts = Counts { works: Vec::with_capacity(self.pairs().len()), sizes, ..Counts::default() };
        self.walk(|step| {
            for (id, modes) in
                step.ids.into_iter().zip(step.inputs).filter(|&(id, _)| id <= self.pairs().len())
            {
                counts.sizes[id] = Count::of(modes, extents);
            }
            counts.works.push(Count::of(step.all, extents));
            counts.sizes.push(Count::of(step.result, extents));
        });
        counts
    }

    /// The plan's profile if some step is so large that exact products would be slow and of no use.
    fn profile_if_vast(&self, extents: &[usize]) -> Option<Profile> {
        if Count::product(extents.iter().copied()).log2 < VAST_BITS {
            return None;
        }
        let narrow = |modes: &[usize]| modes.iter().map(|&mode| mode as u32).collect::<Vec<_>>();
        let tensors: Vec<_> = self.operand_modes().0.iter().map(|modes| narrow(modes)).collect();
        let weights: Vec<_> = extents.iter().map(|&extent| (extent as f64).log2()).collect();
        let profile = Profile::new(&tensors, &narrow(self.structure().output()), &weights, self.pairs());
        profile.works.iter().any(|&work| work >= VAST_BITS).then_some(profile)
    }

    /// The most elements alive at once, without the caller's operands.
    pub(crate) fn peak_elements(&self) -> f64 {
        let result = Count::of(self.structure().output(), self.structure().extents()).value;
        self.live_elements().into_iter().fold(result, f64::max)
    }

    /// Each operand's modes that are not its alone, and each mode's holders, the output counting as one.
    fn operand_modes(&self) -> (Vec<Modes>, Vec<usize>) {
        let structure = self.structure();
        let mut tensors = Vec::with_capacity(structure.num_operands() + self.pairs().len());
        tensors.extend((0..structure.num_operands()).map(|operand| structure.held(operand)));
        let mut uses = vec![0_usize; structure.num_modes()];
        tensors.iter().flatten().chain(structure.output()).for_each(|&mode| uses[mode] += 1);
        tensors.iter_mut().for_each(|modes| modes.retain(|&mut mode| uses[mode] > 1));
        (tensors, uses)
    }

    /// Visits the steps in order, keeping only the live tensors' modes.
    pub(crate) fn walk(&self, mut visit: impl FnMut(&Step<'_>)) {
        let (mut tensors, mut uses) = self.operand_modes();
        let mut all = Modes::new();
        for &ids in self.pairs() {
            let [left, right] = ids.map(|id| std::mem::take(&mut tensors[id]));
            all.clear();
            merge(&left, &right, |mode, shared| {
                all.push(mode);
                uses[mode] -= usize::from(shared);
            });
            let result: Modes = all.iter().copied().filter(|&mode| uses[mode] > 1).collect();
            visit(&Step { ids, inputs: [&left, &right], all: &all, result: &result });
            tensors.push(result);
        }
    }
}

/// Visits the union of two ascending lists in order, saying whether each item is in both.
#[inline]
pub(crate) fn merge<T: Copy + Ord>(left: &[T], right: &[T], mut visit: impl FnMut(T, bool)) {
    let (mut i, mut j) = (0, 0);
    while let (Some(&a), Some(&b)) = (left.get(i), right.get(j)) {
        visit(a.min(b), a == b);
        i += usize::from(a <= b);
        j += usize::from(b <= a);
    }
    left[i..].iter().chain(&right[j..]).for_each(|&item| visit(item, false));
}
