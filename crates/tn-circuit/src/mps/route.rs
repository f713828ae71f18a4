//! Brings the qubits of each gate together by swaps, and leaves them where they land.
//!
//! Every gate that is free to run and whose qubits are neighbours runs at once. When there is none, the closest pair
//! moves one site nearer. Each qubit is pulled towards the partners of its next few gates, and that decides which of
//! the two moves. It also decides whether a gate exchanges its qubits as it runs, which costs no further split.

use std::ops::Range;

use super::chain::Order;
use super::pair;
use super::schedule::{Layer, Schedule};
use super::wires::Wires;
use crate::gate::Gate;
use crate::matrix::Matrix;

/// So many steps are planned at a time. More give the layers a little more width, but take memory and delay a cancel.
const STEPS_AT_A_TIME: usize = 1 << 13;
/// A qubit is pulled by at most this many of its next gates. More take longer to weigh.
const MAX_PULLING_GATES: usize = 32;
/// Each group of commuting gates pulls this share as hard as the one before it. With more, later gates count for more,
/// although their qubits will have moved by then.
const PULL_DECAY: f64 = 0.5;

/// Turns gates on qubits into layers of steps on sites.
pub(super) struct Router<'a> {
    gates: &'a [Gate],
    wires: Wires<'a>,
    /// The order after the steps so far.
    order: Order,
    /// The gates on several qubits that are free to run.
    ready: Vec<usize>,
}

impl<'a> Router<'a> {
    pub(super) fn new(gates: &'a [Gate], order: Order) -> Self {
        Self { gates, wires: Wires::new(order.qubits().len(), gates), order, ready: Vec::new() }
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
        while schedule.num_steps() < STEPS_AT_A_TIME {
            self.admit_freed(&mut schedule);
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
        let mut ready = std::mem::take(&mut self.ready);
        ready.sort_by_cached_key(|&number| self.span(number).start);
        let mut first_free_site = 0;
        for number in ready {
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
        let gain = self.gain(first);
        if gain > 0.0 || (gain == 0.0 && pair::as_product(&swapped).is_some()) {
            schedule.add_pair(sites, &swapped);
            self.order.exchange(first, first + 1);
        } else {
            schedule.add_pair(sites, &matrix);
        }
    }

    fn run_wide(&self, gate: &Gate, targets: Range<usize>, schedule: &mut Schedule) {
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
        schedule.add_wide(matrix, targets, controls);
    }

    /// Narrows one of the ready gates that have this `gap`, by the swap that gains most.
    fn approach(&mut self, gap: usize, schedule: &mut Schedule) {
        let closest = self.ready.iter().copied().filter(|&number| self.gap(number) == gap);
        if let Some(number) = closest.clone().find(|&number| self.gathered(number).len() > 2) {
            return self.gather(number, schedule);
        }
        let swaps = closest.map(|number| self.span(number)).flat_map(|span| [span.start, span.end - 2]);
        let best = swaps.map(|first| (first, self.gain(first))).max_by(|a, b| a.1.total_cmp(&b.1));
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
        self.order.exchange(first, first + 1);
    }

    /// How much nearer the coming gates get, if the site `first` swaps with the next.
    fn gain(&self, first: usize) -> f64 {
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
                strength *= PULL_DECAY;
            }
            num_left -= seen.len();
            if num_left == 0 {
                break;
            }
        }
        pull
    }
}
