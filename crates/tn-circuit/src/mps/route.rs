//! Brings the qubits of each gate together by swaps, and leaves them where they land.
//!
//! Every gate that is free to run and whose qubits are neighbours runs at once. When there is none, the closest pair
//! moves one site nearer. Each qubit is pulled towards the partners of its next few gates, and that decides which of
//! the two moves. It also decides whether a gate exchanges its qubits as it runs, which costs no further split.

use std::ops::Range;

use super::chain::Order;
use super::pair;
use super::schedule::{Layer, Schedule};
use super::strain::{self, Strain};
use super::wires::Wires;
use crate::gate::Gate;
use crate::matrix::Matrix;

/// So many steps are planned at a time. More give the layers a little more width, but take memory and delay a cancel.
const STEPS_AT_A_TIME: usize = 1 << 13;
/// Planning also pauses after so many looks at ready gates, for a circuit in which thousands are ready at once.
const LOOKS_AT_A_TIME: usize = 1 << 20;
/// A qubit is pulled by at most this many of its next gates. More take longer to weigh.
const MAX_PULLING_GATES: usize = 32;
/// The gates that have run pull at most as hard as this many, since one qubit holds only so much entanglement. With
/// no bound, a qubit that has met hundreds of others would never move again, and all its partners would have to
/// come to it.
const MAX_PAST_PULL: f64 = 4.0;

/// What pulls a qubit, beside its very next gates. No one style is best, so a circuit tries them all.
#[derive(Clone, Copy)]
pub(super) struct Style {
    /// Each group of commuting gates pulls this share as hard as the one before it.
    future: f64,
    /// A gate that has run pulls this hard. That costs swaps, but keeps entangled qubits close.
    past: f64,
}

impl Style {
    pub(super) const ALL: [Self; 4] = [
        Self { future: 0.5, past: 0.1 },
        Self { future: 0.2, past: 0.0 },
        Self { future: 1.0, past: 1.0 },
        Self { future: 0.8, past: 0.3 },
    ];
}

impl Default for Style {
    fn default() -> Self {
        Self::ALL[0]
    }
}

/// Turns gates on qubits into layers of steps on sites.
pub(super) struct Router<'a> {
    gates: &'a [Gate],
    wires: Wires<'a>,
    /// The order after the steps so far.
    order: Order,
    /// The gates on several qubits that are free to run.
    ready: Vec<usize>,
    style: Style,
    strain: Strain,
}

impl<'a> Router<'a> {
    pub(super) fn new(gates: &'a [Gate], order: Order, style: Style) -> Self {
        let len = order.qubits().len();
        Self {
            gates,
            wires: Wires::new(len, gates),
            order,
            ready: Vec::new(),
            style,
            strain: Strain::new(len),
        }
    }

    /// The modelled cost of routing gates from a product state. For a long circuit it is extrapolated from the start.
    pub(super) fn trial(gates: &'a [Gate], order: Order, style: Style) -> f64 {
        let mut router = Self::new(gates, order, style);
        router.next_layers();
        router.strain.cost() / router.share_done().powi(1 + strain::POWER)
    }

    /// The order after the layers that have been handed out.
    pub(super) fn order(&self) -> &Order {
        &self.order
    }

    /// The share of the gates that those layers hold.
    pub(super) fn share_done(&self) -> f64 {
        self.wires.num_finished() as f64 / self.gates.len().max(1) as f64
    }

    /// The next layers, unless all gates have been handed out.
    pub(super) fn next_layers(&mut self) -> Option<Vec<Layer>> {
        if self.wires.num_finished() == self.gates.len() {
            return None;
        }
        let mut schedule = Schedule::new(self.order.qubits().len());
        let mut num_looks = 0;
        while schedule.num_steps() < STEPS_AT_A_TIME && num_looks < LOOKS_AT_A_TIME {
            self.admit_freed(&mut schedule);
            num_looks += self.ready.len();
            match self.ready.iter().map(|&number| self.gap(number)).min() {
                None => break,
                Some(0) => self.run_neighbours(&mut schedule),
                Some(gap) => self.approach(gap, &mut schedule),
            }
        }
        Some(schedule.finish())
    }

    /// Runs the gates that have become free and need no split, and makes the others ready.
    fn admit_freed(&mut self, schedule: &mut Schedule) {
        while let Some(number) = self.wires.pop_freed() {
            if self.run_without_split(&self.gates[number], schedule) {
                self.wires.finish(number);
            } else {
                self.ready.push(number);
            }
        }
    }

    /// Runs a gate that entangles nothing, and says whether it was one. Distant qubits swap by trading their names.
    fn run_without_split(&mut self, gate: &Gate, schedule: &mut Schedule) -> bool {
        let sites = match gate.qubits[..] {
            [qubit] => {
                schedule.add_single(self.order.site_of(qubit), &gate.matrix);
                return true;
            }
            [a, b] => [a, b].map(|qubit| self.order.site_of(qubit)),
            _ => return false,
        };
        let matrix = pair::whole_matrix(gate);
        if pair::as_product(&matrix).is_some() {
            schedule.add_pair(sites, &matrix);
            return true;
        }
        let swapped = pair::then_swap(&matrix);
        let is_distant_swap = sites[0].abs_diff(sites[1]) > 1 && pair::as_product(&swapped).is_some();
        if is_distant_swap {
            schedule.add_pair(sites, &swapped);
            self.order.exchange(sites[0], sites[1]);
        }
        is_distant_swap
    }

    /// The qubits that must be neighbours when a gate runs. The controls of a wide gate may be anywhere.
    fn gathered(&self, number: usize) -> &'a [usize] {
        let gate = &self.gates[number];
        if gate.qubits.len() == 2 { &gate.qubits } else { gate.targets() }
    }

    /// The sites from the first to the last of a gate's [`gathered`](Self::gathered) qubits.
    fn span(&self, number: usize) -> Range<usize> {
        let sites = self.gathered(number).iter().map(|&qubit| self.order.site_of(qubit));
        sites.clone().min().unwrap_or(0)..sites.max().unwrap_or(0) + 1
    }

    /// The number of other qubits in that span.
    fn gap(&self, number: usize) -> usize {
        self.span(number).len() - self.gathered(number).len()
    }

    /// Runs ready gates whose qubits are neighbours: from left to right, each that shares no site with the one before.
    fn run_neighbours(&mut self, schedule: &mut Schedule) {
        let (mut neighbours, distant): (Vec<usize>, _) =
            self.ready.iter().partition(|&&number| self.gap(number) == 0);
        self.ready = distant;
        neighbours.sort_by_cached_key(|&number| self.span(number).start);
        let mut first_free_site = 0;
        for number in neighbours {
            let span = self.span(number);
            if span.start < first_free_site || self.gap(number) > 0 {
                self.ready.push(number);
                continue;
            }
            first_free_site = span.end;
            self.wires.finish(number);
            match &self.gates[number] {
                gate if gate.qubits.len() == 2 => self.run_pair(gate, span.start, schedule),
                gate => self.run_wide(gate, span, schedule),
            }
        }
    }

    fn run_pair(&mut self, gate: &Gate, first: usize, schedule: &mut Schedule) {
        let sites = [0, 1].map(|position| self.order.site_of(gate.qubits[position]));
        let matrix = pair::whole_matrix(gate);
        let swapped = pair::then_swap(&matrix);
        let [strength, swapped_strength] = [&matrix, &swapped].map(pair::strength);
        let is_like_swap = swapped_strength < strength;
        // After a gate that is like a swap, another swap parts no entangled qubits. A true swap needs no split.
        let gain = self.future_gain(first) + if is_like_swap { 0.0 } else { self.past_gain(first) };
        let swaps = gain > 0.0 || (gain == 0.0 && pair::as_product(&swapped).is_some());
        schedule.add_pair(sites, if swaps { &swapped } else { &matrix });
        if swaps {
            self.order.exchange(first, first + 1);
        }
        // What the sites hold changes places if the gate is like a swap or is followed by one, but not if both hold.
        if swaps != is_like_swap {
            self.strain.swap(first);
        }
        self.strain.link(first..first + 2, strength.min(swapped_strength));
        self.strain.split(first..first + 2);
    }

    fn run_wide(&mut self, gate: &Gate, targets: Range<usize>, schedule: &mut Schedule) {
        // The gate's index for each index whose bits are in the order of the sites.
        let own_index = |index: usize| {
            let bit = |qubit: usize| index >> (targets.end - 1 - self.order.site_of(qubit)) & 1;
            gate.targets().iter().fold(0, |own, &qubit| 2 * own + bit(qubit))
        };
        let own: Vec<usize> = (0..gate.matrix.order()).map(own_index).collect();
        let matrix = Matrix::from_fn(own.len(), |row, column| gate.matrix.at(own[row], own[column]));
        let mut controls: Vec<usize> =
            gate.controls().iter().map(|&qubit| self.order.site_of(qubit)).collect();
        controls.sort_unstable();
        let span = schedule.add_wide(matrix, targets, controls);
        self.strain.link(span.clone(), 1.0);
        self.strain.split(span);
    }

    /// Narrows one of the ready gates that have this `gap`, by the swap that gains most.
    fn approach(&mut self, gap: usize, schedule: &mut Schedule) {
        let closest = self.ready.iter().copied().filter(|&number| self.gap(number) == gap);
        if let Some(number) = closest.clone().find(|&number| self.gathered(number).len() > 2) {
            return self.gather(number, schedule);
        }
        let swaps = closest.map(|number| self.span(number)).flat_map(|span| [span.start, span.end - 2]);
        let best = swaps
            .map(|first| (first, self.future_gain(first) + self.past_gain(first)))
            .max_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((first, _)) = best {
            self.swap(first, schedule);
        }
    }

    /// Moves all targets of a gate up to the middle one.
    fn gather(&mut self, number: usize, schedule: &mut Schedule) {
        let mut sites: Vec<usize> =
            self.gathered(number).iter().map(|&qubit| self.order.site_of(qubit)).collect();
        sites.sort_unstable();
        let middle = sites.len() / 2;
        let start = sites[middle] - middle;
        for index in (0..middle).rev() {
            (sites[index]..start + index).for_each(|first| self.swap(first, schedule));
        }
        for (index, &site) in sites.iter().enumerate().skip(middle + 1) {
            (start + index..site).rev().for_each(|first| self.swap(first, schedule));
        }
    }

    /// Swaps the site `first` with the next.
    fn swap(&mut self, first: usize, schedule: &mut Schedule) {
        schedule.add_pair([first, first + 1], &pair::swap());
        self.strain.swap(first);
        self.strain.split(first..first + 2);
        self.order.exchange(first, first + 1);
    }

    /// The same as [`future_gain`](Self::future_gain), for the gates that have run.
    fn past_gain(&self, first: usize) -> f64 {
        -self.style.past * self.strain.growth(first).clamp(-MAX_PAST_PULL, MAX_PAST_PULL)
    }

    /// How much nearer the coming gates get, if the site `first` swaps with the next.
    fn future_gain(&self, first: usize) -> f64 {
        self.pull(first, first + 1) - self.pull(first + 1, first)
    }

    /// How hard its next gates pull the qubit of a `site` to the right. Partners at the site `ignored` do not count.
    fn pull(&self, site: usize, ignored: usize) -> f64 {
        let mut pull = 0.0;
        let mut strength = 1.0;
        let mut num_left = MAX_PULLING_GATES;
        for group in self.wires.upcoming(self.order.qubits()[site]) {
            let seen = &group[..group.len().min(num_left)];
            let mut has_partners = false;
            for qubits in seen.iter().map(|&number| self.gathered(number)).filter(|qubits| qubits.len() > 1) {
                let partners =
                    qubits.iter().map(|&qubit| self.order.site_of(qubit)).filter(|&other| other != ignored);
                let sides: f64 = partners.map(|other| f64::from(other.cmp(&site) as i8)).sum();
                pull += strength * sides / (qubits.len() - 1) as f64;
                has_partners = true;
            }
            if has_partners {
                strength *= self.style.future;
            }
            num_left -= seen.len();
            if num_left == 0 {
                break;
            }
        }
        pull
    }
}
