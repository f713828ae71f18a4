//! Chooses the draws of a circuit, and what is stored between them.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tn::{JobOptions, Resources};

use super::batch::Batch;
use super::defer::Deferred;
use super::network::{Piece, StateNetwork};
use super::order::{self, DrawGroup};
use super::{Program, Task, paths};
use crate::Result;
use crate::gate::{self, Gate};
use crate::node::Modes;
use crate::sample::meter::Meter;
use crate::sample::script::Script;
use crate::sample::search::HOPELESS_SECONDS;

/// A draw may have about this many amplitudes for all shots together. More make fewer draws to plan, but larger
/// tables to compute.
const DRAW_AMPLITUDES: usize = 1 << 17;
/// A draw may always have this many qubits, since each draw is also a pass over the shots.
const MIN_DRAWN: usize = 3;
/// A draw never has more qubits, unless one gate has.
const MAX_DRAWN: usize = 12;
/// The memory limit must have this many bytes for each amplitude of a draw, which leaves room to compute them.
const DRAWN_AMPLITUDE_BYTES: u64 = 256;
/// Smaller draws are tried in the place of one that takes this many times as long as its search. A lower ratio
/// finds more savings, but triples the search more often.
const SPLIT_RATIO: f64 = 8.0;
/// Finished tensors are contracted once and stored if there are this many for each mode of the result. Fewer make
/// the later networks smaller, but hold later searches to more of today's order.
const PIECES_PER_STORED_MODE: usize = 10;
/// A stored tensor takes the place of at least this many. Fewer are not worth a contraction of their own.
const MIN_STORED_PIECES: usize = 24;
/// The most modes of a stored tensor. Each further one halves the shots that can run together.
const MAX_STORED_RANK: usize = 16;
/// The modelled time to bring one gate into its order and its network.
const GATE_SECONDS: f64 = 10e-6;
/// The least modelled time of any planning.
const START_SECONDS: f64 = 200e-6;
/// Planning is given up once it has taken this share of the time of a state vector. More finds the better method
/// more often, but wastes more where that is the state vector.
const PLANNING_SHARE: f64 = 0.2;
/// Once the draws so far take this long, a much later one is priced, to see whether the rest is hopeless. A shorter
/// time refuses such a circuit sooner, but adds a large search to more of the others.
const LOOK_AHEAD_SECONDS: f64 = 10.0;
/// That draw is at most this many gates ahead. More see further, but make its search longer and worse.
const LOOK_AHEAD_GATES: usize = 10_000;
/// Its price may be this many times too high, since the search is short.
const LOOK_AHEAD_MARGIN: f64 = 1e3;

impl Program {
    /// The program of a script, unless it is hopeless, or no faster than a `rival` method that takes so many seconds.
    pub(in crate::sample) fn plan(
        script: &Script,
        shots: usize,
        rival: Option<f64>,
        options: &JobOptions,
        meter: &Meter,
    ) -> Result<Option<Self>> {
        let max_seconds = rival.unwrap_or(HOPELESS_SECONDS);
        let spent = START_SECONDS + GATE_SECONDS * script.gates().count() as f64;
        if spent > PLANNING_SHARE * max_seconds {
            return Ok(None);
        }
        let Deferred { num_qubits, gates, columns, .. } = Deferred::new(script);
        let (gates, tail) = order::arrange(num_qubits, gate::fuse(num_qubits, &gates));
        let mut planner = Planner { shots, options, meter, spent, num_keys: 0 };
        let Some(mut tasks) = planner.all_tasks(num_qubits, &gates, max_seconds)? else { return Ok(None) };
        tasks.extend(tail.iter().filter_map(permutation));
        drop_unused_stores(&mut tasks);

        let total = seconds(&tasks);
        for task in &mut tasks {
            if let Task::Draw(batch, _) | Task::Store(batch, _) = task {
                paths::improve(batch, shots, batch.seconds / total, options, meter)?;
            }
        }
        Ok(Some(Self { num_qubits, tasks, columns }))
    }
}

fn seconds(tasks: &[Task]) -> f64 {
    tasks.iter().map(Task::seconds).sum()
}

/// The task of a gate that permutes bit strings. A diagonal one has none.
fn permutation(gate: &Gate) -> Option<Task> {
    order::flipped(gate).next().map(|_| Task::Permute(gate.clone()))
}

fn drop_unused_stores(tasks: &mut Vec<Task>) {
    let mut used = FxHashSet::default();
    tasks.reverse();
    tasks.retain(|task| {
        let is_needed = !matches!(task, Task::Store(_, key) if !used.contains(key));
        used.extend(task.batch().filter(|_| is_needed).into_iter().flat_map(Batch::keys));
        is_needed
    });
    tasks.reverse();
}

struct Planner<'a> {
    shots: usize,
    options: &'a JobOptions,
    meter: &'a Meter,
    /// The modelled time of the planning so far.
    spent: f64,
    num_keys: usize,
}

impl Planner<'_> {
    /// The tasks of all gates, unless they would take more than `max_seconds`.
    fn all_tasks(
        &mut self,
        num_qubits: usize,
        mut gates: &[Gate],
        max_seconds: f64,
    ) -> Result<Option<Vec<Task>>> {
        let max_drawn = self.max_drawn()?;
        let mut network = StateNetwork::new(num_qubits, gates);
        let mut tasks = Vec::new();
        let num_gates = gates.len();
        let mut num_groups = 0.0;
        let mut total = 0.0;
        while let Some(group) = DrawGroup::first_of(gates, max_drawn) {
            let spent_before = self.spent;
            let own;
            (own, gates) = gates.split_at(group.len);
            let new_tasks = self.cheapest_tasks(&mut network, own, group.drawn.len())?;
            let was_short = total < LOOK_AHEAD_SECONDS;
            let own_seconds = seconds(&new_tasks);
            total += own_seconds;
            // Networks seldom get easier as they grow, so the later groups are taken to cost as much as this one.
            num_groups += 1.0;
            let groups_left = num_groups * gates.len() as f64 / (num_gates - gates.len()) as f64;
            let rest = groups_left * (own_seconds + self.spent - spent_before);
            if self.spent > PLANNING_SHARE * max_seconds || self.spent + total + rest > max_seconds {
                return Ok(None);
            }
            let looks_ahead = was_short && total >= LOOK_AHEAD_SECONDS;
            if looks_ahead && self.later_draw_seconds(&network, gates)? > LOOK_AHEAD_MARGIN * max_seconds {
                return Ok(None);
            }
            tasks.extend(new_tasks);
        }
        tasks.extend(gates.iter().filter_map(permutation));
        Ok(Some(tasks))
    }

    /// The modelled time of one draw far ahead among the gates that are yet to be added.
    fn later_draw_seconds(&mut self, network: &StateNetwork, gates: &[Gate]) -> Result<f64> {
        let mut ahead = gates.iter().take(LOOK_AHEAD_GATES);
        let Some(last) = ahead.rposition(|gate| !order::is_permutation(gate)) else { return Ok(0.0) };
        let mut network = network.clone();
        network.add(&gates[..=last]);
        let wires: Vec<_> = order::flipped(&gates[last]).map(|qubit| network.wire(qubit)).collect();
        Ok(self.batch(&network, network.around(&wires), &wires)?.seconds)
    }

    /// The most qubits of a draw that has more than one gate.
    fn max_drawn(&self) -> Result<usize> {
        let qubits_in = |num_amplitudes: u64| num_amplitudes.max(2).ilog2() as usize;
        let memory_limit = Resources::new(self.options.network_options())?.memory_limit();
        let wanted = qubits_in((DRAW_AMPLITUDES / self.shots) as u64).clamp(MIN_DRAWN, MAX_DRAWN);
        Ok(wanted.min(qubits_in(memory_limit / DRAWN_AMPLITUDE_BYTES)))
    }

    /// The tasks of one group of gates: one draw of `num_drawn` qubits, or smaller ones if they are faster.
    fn cheapest_tasks(
        &mut self,
        network: &mut StateNetwork,
        gates: &[Gate],
        mut num_drawn: usize,
    ) -> Result<Vec<Task>> {
        let before = network.clone();
        let spent_before = self.spent;
        let mut best = self.tasks(network, gates, num_drawn)?;
        let search_seconds = self.spent - spent_before;
        while num_drawn > 1 && (SPLIT_RATIO * search_seconds..HOPELESS_SECONDS).contains(&seconds(&best)) {
            num_drawn = num_drawn.div_ceil(2);
            let mut other_network = before.clone();
            let other = self.tasks(&mut other_network, gates, num_drawn)?;
            if seconds(&other) >= seconds(&best) {
                break;
            }
            best = other;
            *network = other_network;
        }
        Ok(best)
    }

    /// Adds to the network some gates of which the last is not a permutation, and returns their tasks.
    fn tasks(
        &mut self,
        network: &mut StateNetwork,
        mut gates: &[Gate],
        max_drawn: usize,
    ) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        while let Some(DrawGroup { len, permutations, drawn }) = DrawGroup::first_of(gates, max_drawn) {
            self.meter.report(0.0)?;
            tasks.extend(permutations.into_iter().filter_map(|index| permutation(&gates[index])));
            network.add(&gates[..len]);
            gates = &gates[len..];

            let wires: Vec<_> = drawn.iter().map(|&qubit| network.wire(qubit)).collect();
            let batch = self.batch(network, network.around(&wires), &wires)?;
            let finished = finished_subtrees(network, &batch);
            tasks.push(Task::Draw(batch, drawn));
            for (pieces, modes) in finished {
                let key = self.num_keys;
                self.num_keys += 1;
                tasks.push(Task::Store(self.batch(network, pieces.clone(), &modes)?, key));
                network.replace(&pieces, Piece::Stored { modes, key });
            }
            network.prune();
        }
        Ok(tasks)
    }

    fn batch(&mut self, network: &StateNetwork, pieces: Vec<Arc<Piece>>, open: &[usize]) -> Result<Batch> {
        let mut batch = Batch::new(network, pieces, open);
        self.spent += paths::order_quickly(&mut batch, self.shots, self.options, self.meter)?;
        Ok(batch)
    }
}

/// A tensor in the tree of a batch's contraction.
struct Subtree {
    num_pieces: usize,
    /// Whether no later gate changes its pieces, or the bits that are fixed in them.
    is_finished: bool,
    /// The summed modes that it shares with the rest, each with the number of its own pieces that have it.
    border: Vec<(usize, usize)>,
}

/// The largest subtrees of a draw that are worth storing, each as its pieces and the modes of its result.
fn finished_subtrees(network: &StateNetwork, batch: &Batch) -> Vec<(Vec<Arc<Piece>>, Modes)> {
    let subtrees = subtrees(network, batch);
    let children = |id: usize| id.checked_sub(batch.inputs.len()).map(|step| batch.pairs[step]);
    let mut found = Vec::new();
    let mut waiting = vec![subtrees.len() - 1];
    while let Some(id) = waiting.pop() {
        let Subtree { num_pieces, is_finished, ref border } = subtrees[id];
        let is_thin = border.len() <= MAX_STORED_RANK.min(num_pieces / PIECES_PER_STORED_MODE);
        if !(is_finished && is_thin && num_pieces >= MIN_STORED_PIECES) {
            waiting.extend(children(id).into_iter().flatten());
        } else if !border.is_empty() {
            let mut pieces = Vec::new();
            let mut inner = vec![id];
            while let Some(id) = inner.pop() {
                inner.extend(children(id).into_iter().flatten());
                pieces.extend(batch.inputs.get(id).map(|input| input.piece.clone()));
            }
            found.push((pieces, border.iter().map(|&(mode, _)| mode).collect()));
        }
    }
    found
}

/// The batch's operands, and then the result of each of its steps.
fn subtrees(network: &StateNetwork, batch: &Batch) -> Vec<Subtree> {
    let mut num_holders: FxHashMap<usize, usize> = FxHashMap::default();
    let mut subtrees = Vec::new();
    for input in &batch.inputs {
        let summed = input.modes.iter().filter(|&&mode| network.qubit(mode).is_none());
        summed.clone().for_each(|&mode| *num_holders.entry(mode).or_default() += 1);
        let is_finished = !input.piece.modes().iter().any(|&mode| network.is_unfinished_wire(mode));
        subtrees.push(Subtree {
            num_pieces: 1,
            is_finished,
            border: summed.map(|&mode| (mode, 1)).collect(),
        });
    }
    for &[a, b] in &batch.pairs {
        let [a, b] = [&subtrees[a], &subtrees[b]];
        let mut both = [&a.border[..], &b.border].concat();
        both.sort_unstable();
        let merged =
            both.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|own| own.1).sum()));
        subtrees.push(Subtree {
            num_pieces: a.num_pieces + b.num_pieces,
            is_finished: a.is_finished && b.is_finished,
            border: merged.filter(|(mode, count)| *count < num_holders[mode]).collect(),
        });
    }
    subtrees
}
