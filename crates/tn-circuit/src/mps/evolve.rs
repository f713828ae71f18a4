//! Runs layers of steps on a chain, side by side on the device's threads.
//!
//! Steps that run together do not see each other's truncations. Each of those removes a known share of the state, so
//! while the shares add up to little, every split is nearly the best possible. Once they add up to more, the canonical
//! form is restored before the next step. Under heavy truncation that comes down to one step at a time, with the
//! centre of orthogonality at the gate. The shares alone decide this, so the number of threads changes nothing.

use super::MpsOptions;
use super::budget::Budget;
use super::chain::{Chain, Order};
use super::route::{Router, Style};
use super::split::Update;
use super::step::{Operator, Step};
use super::{arrange, pair};
use crate::Result;
use crate::gate::Gate;

/// The canonical form is restored once the dropped shares add up to this much for each site. More saves sweeps of QR,
/// and loses fidelity: on random circuits of 16 qubits, three times as much cost 0.6% of a fidelity of 0.37.
const DRIFT_PER_SITE: f64 = 0.001;
/// It is also restored at this sum, however long the chain. Twice this must stay well below the quarter of the state
/// that a split keeps at the least, or splits that each keep a different part might leave nothing.
const MAX_DRIFT: f64 = 0.05;
/// Past this many times the sum that is allowed, the rest of a batch is run again. With less, more work is wasted.
const MAX_OVERSHOOT: f64 = 2.0;
/// At most this many steps run on one canonical form. More keep more threads busy, and waste more if they run again.
const MAX_BATCH: usize = 256;
/// Each thread gets about this much work between reports, as the cube of the order of its matrices. That is a tenth of
/// a second. More balances the threads better, but delays a cancel.
const WORK_PER_REPORT: f64 = 512.0 * 512.0 * 512.0;

/// Applies steps to a chain. After an error, the chain is in no defined state.
pub(super) struct Evolution<'a, 'b> {
    chain: &'a mut Chain,
    options: MpsOptions,
    budget: &'a mut Budget<'b>,
    /// What an error about memory suggests.
    advice: &'static str,
    /// The mean share that the steps of the last batch dropped.
    mean_loss: f64,
    /// The share of the work that is done, and the share that each step adds.
    done: f64,
    share_of_step: f64,
}

/// Applies fused gates. If the state is a product, its qubits are first put in an order that suits them, which is free.
pub(super) fn apply_in_best_order(
    chain: &mut Chain,
    gates: &[Gate],
    options: &MpsOptions,
    budget: &mut Budget<'_>,
) -> Result<()> {
    if chain.max_extent() > 1 {
        return apply(chain, gates, Style::default(), options, budget);
    }
    let (order, style) = arrange::start(chain.sites().len(), gates, budget)?;
    chain.rearrange(order, budget)?;
    apply(chain, gates, style, options, budget)
}

/// Applies fused gates, and truncates as the options say.
pub(super) fn apply(
    chain: &mut Chain,
    gates: &[Gate],
    style: Style,
    options: &MpsOptions,
    budget: &mut Budget<'_>,
) -> Result<()> {
    let mut router = Router::new(gates, chain.order.clone(), style);
    let mut evolution = Evolution::new(chain, *options, budget, "lower max_extent, or raise the limit");
    while let Some(layers) = router.next_layers() {
        let num_steps: usize = layers.iter().map(Vec::len).sum();
        evolution.share_of_step = (router.share_done() - evolution.done) / num_steps as f64;
        layers.iter().try_for_each(|layer| evolution.run_layer(layer))?;
    }
    chain.order = router.order().clone();
    Ok(())
}

/// Brings the qubits into another order with no truncation, by an odd-even transposition sort.
pub(super) fn reorder(chain: &mut Chain, order: &Order, budget: &mut Budget<'_>) -> Result<()> {
    let len = order.qubits().len();
    let advice = "the qubits are being put in another order without truncation, so raise the limit";
    let mut evolution = Evolution::new(chain, MpsOptions::new(), budget, advice);
    for round in 0..len {
        let own = &mut evolution.chain.order;
        if own == order {
            break;
        }
        let mut layer = Vec::new();
        for first in (round % 2..len - 1).step_by(2).rev() {
            if order.site_of(own.qubits()[first]) > order.site_of(own.qubits()[first + 1]) {
                own.exchange(first, first + 1);
                layer.push(Step { sites: first..first + 2, operator: Operator::Pair(pair::swap()) });
            }
        }
        evolution.done = round as f64 / len as f64;
        evolution.run_layer(&layer)?;
    }
    Ok(())
}

impl<'a, 'b> Evolution<'a, 'b> {
    fn new(
        chain: &'a mut Chain,
        options: MpsOptions,
        budget: &'a mut Budget<'b>,
        advice: &'static str,
    ) -> Self {
        Self { chain, options, budget, advice, mean_loss: 0.0, done: 0.0, share_of_step: 0.0 }
    }

    fn allowed_drift(&self) -> f64 {
        MAX_DRIFT.min(DRIFT_PER_SITE * self.chain.sites().len() as f64)
    }

    /// Runs a layer in batches, each about as long as the canonical form is expected to last.
    fn run_layer(&mut self, mut steps: &[Step]) -> Result<()> {
        while !steps.is_empty() {
            if self.chain.drift() >= self.allowed_drift() {
                self.chain.distrust();
            }
            let drift = self.chain.drift();
            let expected = ((self.allowed_drift() - drift) / self.mean_loss).ceil() as usize;
            let batch = &steps[..expected.clamp(1, MAX_BATCH).min(steps.len())];
            let num_run = self.run_batch(batch)?;
            self.mean_loss = (self.chain.drift() - drift) / num_run as f64;
            steps = &steps[num_run..];
        }
        Ok(())
    }

    /// Runs steps on one canonical form until it has drifted too far, and returns how many that were.
    fn run_batch(&mut self, batch: &[Step]) -> Result<usize> {
        let splitting = || batch.iter().map(|step| &step.sites).filter(|sites| sites.len() > 1);
        if let (Some(rightmost), Some(leftmost)) = (splitting().next(), splitting().next_back()) {
            self.chain.orthogonalise(leftmost.end, self.budget)?;
            self.chain.weigh(rightmost.start, self.budget)?;
        }
        let mut num_run = 0;
        while num_run < batch.len() {
            self.budget.advance(self.done.min(1.0))?;
            let group = self.next_group(&batch[num_run..])?;
            for (step, update) in group.iter().zip(self.updates(group)?) {
                self.chain.commit(step.sites.start, update);
                self.done += self.share_of_step;
                num_run += 1;
                if self.chain.drift() > MAX_OVERSHOOT * self.allowed_drift() {
                    return Ok(num_run);
                }
            }
        }
        Ok(num_run)
    }

    /// The first few `steps`: as many as fit in memory together, and run between two reports.
    fn next_group<'s>(&self, steps: &'s [Step]) -> Result<&'s [Step]> {
        let threads = self.budget.resources().device().threads().max(1);
        let mut bytes = self.chain.bytes();
        let mut work = 0.0;
        for (index, step) in steps.iter().enumerate() {
            let demand = step.demand(self.chain);
            bytes += self.chain.bytes_of(demand.elements);
            if index == 0 {
                self.budget.check(bytes, || format!("a bond of up to {}", demand.extent), self.advice)?;
            }
            let has_enough = index % threads == 0 && work >= threads as f64 * WORK_PER_REPORT;
            if has_enough || bytes > self.budget.room() {
                return Ok(&steps[..index]);
            }
            work += demand.matrix_elements.powf(1.5) * (step.sites.len() - 1) as f64;
        }
        Ok(steps)
    }

    fn updates(&mut self, group: &[Step]) -> Result<Vec<Update>> {
        let (chain, options) = (&*self.chain, &self.options);
        if let [step] = group {
            return Ok(vec![step.update(chain, options, Some(self.budget))?]);
        }
        let mut updates: Vec<Option<Update>> = group.iter().map(|_| None).collect();
        self.budget.resources().for_each(&mut updates, |index, update| -> Result<()> {
            *update = Some(group[index].update(chain, options, None)?);
            Ok(())
        })?;
        Ok(updates.into_iter().flatten().collect())
    }
}
