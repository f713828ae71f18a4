//! Exact draws from the posterior.

use fastrand::Rng;
use tn::plan::{Method, Path, ReconfigOptions, Slicing};
use tn::{JobOptions, OptimizerOptions, Resources};

use crate::barren::Barren;
use crate::domains::Domains;
use crate::evidence::Given;
use crate::planning::{reserve, search};
use crate::tables::{Tables, structure};
use crate::walk::{Pass, Step, Sum, Tree};
use crate::weights::arithmetic;
use crate::{Error, Evidence, Model, Result};

/// The draws that walk down the tree together. More share the work on a large step, but leave the cache.
const BLOCK: usize = 1024;
/// The blocks between two reports of progress. More keep many threads busy, but a cancel takes longer.
const BLOCKS_PER_REPORT: usize = 32;
/// In a step with more choices than this, draws that reach it alike share one pass over them, which takes a sort.
const MAX_UNSHARED_CHOICES: usize = 64;
/// The multiply-adds of a greedy plan, for each table, that make a sample of the search worth its time.
const COST_PER_SAMPLE: f64 = 2e5;
/// The most samples of the search. More find a cheaper plan for a hard model, and take longer.
const MAX_SAMPLES: f64 = 32.0;

impl Model {
    /// `n` independent draws from the distribution given the evidence, one after another, each with a value for
    /// every variable.
    ///
    /// The arithmetic is in `float64`, whichever real type the options name.
    ///
    /// The same seed gives the same draws on any number of threads. They depend on the plan, so a search with a
    /// `time` or a memory limit that forces slices changes them. Evidence of probability zero gives
    /// [`ZeroProbability`](crate::ErrorKind::ZeroProbability).
    pub fn sample(
        &self,
        n: usize,
        evidence: &Evidence,
        seed: u64,
        options: &JobOptions,
    ) -> Result<Vec<usize>> {
        arithmetic(options)?;
        let width = self.extents.len();
        let mut resources = Resources::new(options.network_options())?;
        let limit = reserve("the draws", n.saturating_mul(width), resources.memory_limit(), &resources)?;
        let mut given = Given::new(self, evidence)?;
        let barren = given.prune(&[])?;
        let tables = Tables::new(&given.model, &given.observed).ok_or_else(|| given.zero())?;
        let options = options.clone().or_cache(self.plan_cache());
        let optimizer = repeatable(options.optimizer_options(), &tables, &mut resources)?;
        let extents = tables.extents();
        let tree = Tree::new(tables.tables, extents, &optimizer, limit, &mut resources)?;

        let mut random = Rng::with_seed(seed);
        let is_sliced = tree.num_slices > 1;
        let counts =
            if is_sliced { deal(&tree, &given, n, &mut random, &mut resources)? } else { vec![(0, n)] };
        let children: Vec<_> = barren.iter().rev().map(|barren| Child::new(barren, &self.extents)).collect();
        let mut draws = vec![0; n * width];
        let mut rest = &mut draws[..];
        for (slice, count) in counts {
            let share = tree.share(slice, if is_sliced { 0.5..1.0 } else { 0.0..1.0 });
            let middle = share.start.midpoint(share.end);
            let pass = tree.ascend(slice, Sum::Add, share.start..middle, &mut resources)?.on_host()?;
            if pass.log_value() == f64::NEG_INFINITY {
                return Err(given.zero());
            }
            let rows = rest.split_off_mut(..count * width).expect("the counts add up to n");
            let mut blocks: Vec<_> =
                rows.chunks_mut(BLOCK * width.max(1)).map(|rows| (rows, random.fork())).collect();
            let rounds = blocks.len().div_ceil(BLOCKS_PER_REPORT);
            for (round, blocks) in blocks.chunks_mut(BLOCKS_PER_REPORT).enumerate() {
                resources.report(middle + (share.end - middle) * round as f64 / rounds as f64)?;
                resources.for_each(blocks, |_, (rows, random)| {
                    draw_block(&pass, &tables.domains, &children, rows, random);
                    Ok::<(), Error>(())
                })?;
            }
        }
        if is_sliced {
            shuffle_rows(&mut draws, width, &mut random);
        }
        Ok(draws)
    }
}

/// The options with a fixed amount of search, unless they have a budget. The default search looks at the clock.
fn repeatable(
    options: &OptimizerOptions,
    tables: &Tables,
    resources: &mut Resources,
) -> Result<OptimizerOptions> {
    let has_budget = options.time.is_some() || options.samples.is_some() || !options.smart;
    if has_budget || !matches!((&options.path, &options.slicing), (Path::Search(_), Slicing::Search(_))) {
        return Ok(options.clone());
    }
    let scopes: Vec<_> = tables.tables.iter().map(|table| &table.scope).collect();
    let greedy =
        options.clone().method(Method::Greedy).reconfiguration(ReconfigOptions::new().num_iterations(0));
    let cost =
        search(&structure(&scopes, &[], &tables.extents())?, &greedy, 1.0, resources)?.log2_cost.exp2();
    let samples = (cost / COST_PER_SAMPLE / scopes.len() as f64).sqrt().min(MAX_SAMPLES) as usize;
    Ok(if samples == 0 && options.method == Method::Auto {
        greedy
    } else {
        options.clone().samples(samples.max(1))
    })
}

/// Deals `n` draws to the slices in proportion to their weights, and returns each slice that got any with its count.
fn deal(
    tree: &Tree,
    given: &Given,
    n: usize,
    random: &mut Rng,
    resources: &mut Resources,
) -> Result<Vec<(u64, usize)>> {
    let mut logs = Vec::new();
    for slice in 0..tree.num_slices {
        logs.push(tree.ascend(slice, Sum::Add, tree.share(slice, 0.0..0.5), resources)?.log_value());
    }
    if logs.iter().all(|&log| log == f64::NEG_INFINITY) {
        return Err(given.zero());
    }
    let shares = cumulative_shares(&logs, f64::exp);
    let mut counts = vec![0; logs.len()];
    (0..n).for_each(|_| counts[pick(&shares, random)] += 1);
    Ok((0..).zip(counts).filter(|&(_, count)| count > 0).collect())
}

/// The running sums of the weights with these logarithms, over their total. The last is exactly 1.
fn cumulative_shares(logs: &[f64], power: impl Fn(f64) -> f64) -> Vec<f64> {
    let largest = logs.iter().copied().fold(f64::MIN, f64::max);
    let mut total = 0.0;
    let running = |log: &f64| {
        total += power(log - largest);
        total
    };
    let sums: Vec<_> = logs.iter().map(running).collect();
    sums.into_iter().map(|sum| sum / total).collect()
}

fn pick(cumulative_shares: &[f64], random: &mut Rng) -> usize {
    let level = random.f64();
    cumulative_shares.partition_point(|&share| share <= level)
}

/// A barren variable. It is drawn after the others of its table, from that table alone.
struct Child {
    variable: usize,
    extent: usize,
    /// The other variables of the table, each with its extent.
    parents: Vec<(usize, usize)>,
    /// For each assignment to the parents, the cumulative shares of the child's values.
    shares: Vec<f64>,
}

impl Child {
    fn new(&Barren { variable, ref factor }: &Barren, extents: &[usize]) -> Self {
        let stride = factor.stride(variable, extents);
        let mut shares = Vec::with_capacity(factor.logs.len());
        for run in factor.logs.chunks(stride * extents[variable]) {
            for start in 0..stride {
                let logs: Vec<_> = run[start..].iter().step_by(stride).copied().collect();
                shares.extend(cumulative_shares(&logs, |log| 10_f64.powf(log)));
            }
        }
        let parents = factor.scope.iter().filter(|&&other| other != variable);
        let parents = parents.map(|&parent| (parent, extents[parent])).collect();
        Self { variable, extent: extents[variable], parents, shares }
    }

    fn draw(&self, values: &mut [usize], random: &mut Rng) {
        let row = self.parents.iter().fold(0, |row, &(parent, extent)| row * extent + values[parent]);
        values[self.variable] = pick(&self.shares[row * self.extent..][..self.extent], random);
    }
}

fn draw_block(pass: &Pass, domains: &Domains, children: &[Child], rows: &mut [usize], random: &mut Rng) {
    let width = domains.len();
    for step in pass.steps.iter().rev().filter(|step| step.num_choices() > 1) {
        let entries = step.pair.map(|node| pass.nodes[node].entries());
        let choices = Choices { step, entries, is_linear: pass.nodes[step.pair[0]].is_linear() };
        if choices.is_linear && step.num_choices() <= MAX_UNSHARED_CHOICES {
            choices.draw_singly(rows, width, random);
        } else {
            choices.draw_together(rows, width, random);
        }
    }
    for values in rows.chunks_mut(width) {
        for ((value, domain), start) in values.iter_mut().zip(domains).zip(&pass.starts) {
            *value = domain[*value + start];
        }
        children.iter().for_each(|child| child.draw(values, random));
    }
}

/// A step, and the entries of its operands. The products of two are the weights of its choices.
struct Choices<'p> {
    step: &'p Step,
    entries: [&'p [f64]; 2],
    /// Otherwise the entries are logarithms.
    is_linear: bool,
}

/// One draw, as it reaches a step.
struct Arrival {
    row: usize,
    /// Where the entries of its choices start.
    start: [usize; 2],
    /// It takes the choice at which the running sum of the weights passes this share of their total. The share is
    /// below 1 and the sum ends at exactly the total, so there is such a choice, and its weight is not zero.
    level: f64,
}

impl Choices<'_> {
    /// For linear entries and few choices.
    fn draw_singly(&self, rows: &mut [usize], width: usize, random: &mut Rng) {
        let [a, b] = self.entries;
        let mut offsets = Vec::new();
        self.step.for_each_choice([0; 2], |entries| offsets.push(entries));
        let mut sums = vec![0.0; offsets.len()];
        for places in rows.chunks_mut(width) {
            let start = self.step.start(places);
            let mut total = 0.0;
            for (sum, [i, j]) in sums.iter_mut().zip(&offsets) {
                total += a[start[0] + i] * b[start[1] + j];
                *sum = total;
            }
            let level = random.f64() * total;
            self.step.fix(sums.iter().filter(|&&sum| sum <= level).count(), places);
        }
    }

    /// Draws that reach the step alike share one pass over its choices.
    fn draw_together(&self, rows: &mut [usize], width: usize, random: &mut Rng) {
        let arrival = |(row, places)| Arrival { row, start: self.step.start(places), level: random.f64() };
        let mut arrivals: Vec<_> = rows.chunks(width).enumerate().map(arrival).collect();
        arrivals.sort_unstable_by_key(|arrival| (arrival.start, arrival.level.to_bits()));
        for alike in arrivals.chunk_by(|a, b| a.start == b.start) {
            self.choose(alike, |row, choice| self.step.fix(choice, &mut rows[row * width..][..width]));
        }
    }

    /// Gives `fix` the row and the choice of each of `arrivals`, which have the same start and ascending levels.
    fn choose(&self, arrivals: &[Arrival], mut fix: impl FnMut(usize, usize)) {
        let &Self { step, entries: [a, b], is_linear } = self;
        let start = arrivals[0].start;
        let mut largest = f64::MIN;
        if !is_linear {
            step.for_each_choice(start, |[i, j]| largest = largest.max(a[i] + b[j]));
        }
        let weight = |[i, j]: [usize; 2]| if is_linear { a[i] * b[j] } else { (a[i] + b[j] - largest).exp() };
        let mut total = 0.0;
        step.for_each_choice(start, |entries| total += weight(entries));

        let mut waiting = arrivals.iter().peekable();
        let mut sum = 0.0;
        let mut choice = 0;
        step.for_each_choice(start, |entries| {
            sum += weight(entries);
            while let Some(arrival) = waiting.next_if(|arrival| arrival.level * total < sum) {
                fix(arrival.row, choice);
            }
            choice += 1;
        });
    }
}

/// Mixes draws that were made slice by slice, so that their order tells nothing.
fn shuffle_rows(draws: &mut [usize], width: usize, random: &mut Rng) {
    for row in 1..draws.len() / width {
        let other = random.usize(..=row);
        (0..width).for_each(|column| draws.swap(row * width + column, other * width + column));
    }
}
