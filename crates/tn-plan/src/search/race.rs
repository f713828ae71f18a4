//! The race that shares a budget among the methods.
//!
//! The first round draws many starting trees and anneals each briefly, from more and more of whichever method
//! is ahead. Each later round gives the same effort to fewer of the best, down to two. Every job has its own
//! seed, and results are taken in the order of the jobs, so threads change nothing but the time.

use fastrand::Rng;

use super::anneal::{self, Schedule};
use super::budget::{Effort, Stop};
use super::goal::{Candidate, Goal};
use super::graph::WeightedGraph;
use super::greedy::Greedy;
use super::partition::Partitioner;
use super::report::Reporter;
use super::{elimination, workers};
use crate::{Method, PathFinderOptions};

/// The methods that [`Method::Auto`] starts its trees with.
const STARTERS: [Method; 3] = [Method::Elimination, Method::Partition, Method::RandomGreedy];
/// The moves for each tensor that one sample adds to the budget of all rounds.
const SAMPLE_MOVES_PER_TENSOR: f64 = 3000.0;
/// Samples in a budget of one sample; they grow as its square root, and so does the effort on each.
const BREADTH: f64 = 6.0;
/// The part of the budget that goes to the first round.
const FIRST_ROUND: f64 = 0.25;
/// About one in this many trees goes on to the next round.
const SELECTION: f64 = 3.0;
/// The range from which each job draws its first temperature, since networks differ in what they need.
const COOLEST: f64 = 0.35;
const HOTTEST: f64 = 2.5;
/// A job with fewer moves than this for each tensor starts cooler, since it could not mend what heat undoes.
const HOT_MOVES_PER_TENSOR: f64 = 300.0;
/// The most trees that a round passes on, and the most samples that are drawn before their methods are judged.
const MAX_POOL: usize = 256;
/// A round with fewer moves than this is not worth starting threads for.
const MIN_PARALLEL_MOVES: f64 = 1e5;

/// The state of a search over one graph.
pub(super) struct Race<'a> {
    pub(super) graph: &'a WeightedGraph,
    pub(super) goal: Goal,
    pub(super) method: Method,
    pub(super) finder: &'a PathFinderOptions,
    /// How many of the budget's moves one move on this graph counts for.
    pub(super) move_cost: f64,
    pub(super) threads: usize,
    pub(super) stop: Stop<'a>,
    pub(super) rng: Rng,
    /// The best trees so far, best first; never empty.
    pub(super) pool: Vec<Candidate>,
}

/// What a job starts from.
#[derive(Clone, Copy)]
enum Start {
    Fresh(Method),
    /// A place in the pool.
    Kept(usize),
}

impl Race<'_> {
    /// The budget of one sample.
    pub(super) fn sample_moves(&self) -> f64 {
        SAMPLE_MOVES_PER_TENSOR * self.graph.len() as f64
    }

    /// Runs all rounds, with this many samples or as many as suit the effort.
    pub(super) fn run(&mut self, mut effort: Effort, samples: Option<usize>, reporter: &mut Reporter<'_>) {
        if self.stop.is_due() {
            return;
        }
        let suited = effort.moves(self.threads) / self.sample_moves();
        if !matches!(self.method, Method::Auto | Method::Annealing) {
            // With no annealing a sample takes an unknown part of the time, so the clock alone ends the draw.
            let timed = matches!(effort, Effort::Until(_));
            return self.draw(
                samples.unwrap_or(if timed { usize::MAX } else { (8.0 * suited).ceil() as usize }),
                effort,
                reporter,
            );
        }
        let samples = samples.unwrap_or(((BREADTH * suited.sqrt()) as usize).max(STARTERS.len()));
        let rounds = ((samples as f64 / 2.0).log(SELECTION).round() as usize).max(1);
        self.draw(samples, effort.take(FIRST_ROUND), reporter);
        for round in 1..=rounds {
            let kept = 2.0 * (samples as f64 / 2.0).powf(1.0 - round as f64 / rounds as f64);
            self.pool.truncate(kept.round() as usize);
            let jobs = match effort {
                Effort::Moves(_) => self.pool.len(),
                Effort::Until(_) => self.pool.len().next_multiple_of(self.threads),
            };
            let starts: Vec<_> = (0..jobs).map(|job| Start::Kept(job % self.pool.len())).collect();
            self.round(&starts, effort.take(1.0 / (rounds + 1 - round) as f64), reporter);
        }
    }

    /// Rescores the pool for another bound on width.
    pub(super) fn set_max_width(&mut self, max_width: f64) {
        self.goal.max_width = max_width;
        let rescore = |old: Candidate| self.goal.score(self.graph, old.tree, old.sliced, old.method);
        self.pool = std::mem::take(&mut self.pool).into_iter().map(rescore).collect();
        self.pool.sort_by(|a, b| a.score.total_cmp(&b.score));
    }

    /// The first round, in batches.
    fn draw(&mut self, samples: usize, mut effort: Effort, reporter: &mut Reporter<'_>) {
        let mut drawn = 0;
        while drawn < samples && !self.stop.is_due() && (drawn == 0 || !effort.is_over()) {
            let count = drawn.clamp(4 * STARTERS.len(), MAX_POOL).min(samples - drawn);
            let starts: Vec<_> =
                (drawn..drawn + count).map(|sample| Start::Fresh(self.starter(sample))).collect();
            let share = if samples == usize::MAX { 1.0 } else { count as f64 / (samples - drawn) as f64 };
            self.round(&starts, effort.take(share), reporter);
            drawn += count;
        }
    }

    fn starter(&mut self, sample: usize) -> Method {
        match self.method {
            Method::Auto if sample >= 4 * STARTERS.len() && self.rng.u8(..4) > 0 => {
                let leader = self.pool[self.rng.usize(..self.pool.len().div_ceil(4))].method;
                if STARTERS.contains(&leader) { leader } else { Method::RandomGreedy }
            }
            Method::Auto => STARTERS[sample % STARTERS.len()],
            Method::Annealing => Method::RandomGreedy,
            method => method,
        }
    }

    /// Shares the effort among the jobs. A fresh tree joins the pool; a kept one gives way to a better form.
    fn round(&mut self, starts: &[Start], effort: Effort, reporter: &mut Reporter<'_>) {
        let is_fresh = matches!(starts[0], Start::Fresh(_));
        let seeds: Vec<_> = starts.iter().map(|_| self.rng.u64(..)).collect();
        let job = |number: usize| {
            let share = match effort {
                Effort::Moves(_) => 1.0 / starts.len() as f64,
                Effort::Until(_) => 1.0 / (starts.len() - number).div_ceil(self.threads) as f64,
            };
            // However late the round is, every thread does a job and every method gets a try.
            let is_first = is_fresh && self.pool.len() == 1 && number < STARTERS.len();
            let is_late = self.stop.is_due() || (!is_first && number >= self.threads && effort.is_over());
            (!is_late).then(|| {
                self.job(starts[number], is_first, effort.part(share), &mut Rng::with_seed(seeds[number]))
            })
        };
        let threads = if effort.moves(self.threads) < MIN_PARALLEL_MOVES { 0 } else { self.threads };
        let results = workers::run(starts.len(), threads, job, |found| reporter.observe(found, is_fresh));
        for (start, found) in starts.iter().zip(results) {
            match (*start, found) {
                (Start::Fresh(_), Some(found)) => self.pool.push(found),
                (Start::Kept(place), Some(found)) if found.score <= self.pool[place].score => {
                    self.pool[place] = found
                }
                _ => {}
            }
        }
        // The greedy tree only stands in until a method that was asked for by name has made one.
        if matches!(self.method, Method::Partition | Method::Elimination) && self.pool.len() > 1 {
            self.pool.retain(|found| found.method == self.method);
        }
        self.pool.sort_by(|a, b| a.score.total_cmp(&b.score));
        self.pool.truncate(MAX_POOL);
        let best = &self.pool[0];
        tracing::debug!(jobs = starts.len(), log2_cost = best.log2_cost, width = best.width, method = %best.method, "round");
    }

    fn job(&self, start: Start, is_first: bool, effort: Effort, rng: &mut Rng) -> Candidate {
        let (graph, stop) = (self.graph, self.stop);
        let (tree, sliced, method) = match start {
            Start::Kept(place) => {
                (self.pool[place].tree.clone(), &self.pool[place].sliced[..], self.pool[place].method)
            }
            Start::Fresh(method) => {
                // These methods cannot see that the bits of shared rows are free past some number, so each
                // sample gives the bits a weight of its own.
                let lighter = graph.keys.map(|_| graph.with_key_weight(rng.f64().powi(2)));
                let graph = lighter.as_ref().unwrap_or(graph);
                let tree = match method {
                    Method::Partition => {
                        Partitioner::new(self.finder, graph.len(), stop, is_first, rng).tree(graph, rng)
                    }
                    Method::Elimination => elimination::tree(graph, stop, rng),
                    _ => Greedy::random(rng).tree(graph, rng),
                };
                (tree, &[][..], method)
            }
        };
        if !matches!(self.method, Method::Auto | Method::Annealing) {
            return self.goal.score(graph, tree, Vec::new(), method);
        }

        let effort = effort.at_cost(self.move_cost);
        let haste = (effort.moves(1) / graph.len() as f64 / HOT_MOVES_PER_TENSOR).clamp(0.01, 1.0);
        let schedule =
            Schedule { temperature: haste * COOLEST * (HOTTEST / COOLEST).powf(rng.f64()), effort, stop };
        let (tree, sliced) = anneal::run(graph, &tree, sliced, &self.goal, schedule, rng);
        self.goal.score(graph, tree, sliced, method)
    }
}
