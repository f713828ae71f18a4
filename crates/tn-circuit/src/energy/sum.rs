//! The sum of many networks that run side by side, and its gradient.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use tn::{Complex64, NetworkOptions, Progress, Resources, Workspace};

use super::block::{Block, PAIR_ENTRIES};
use super::compiled::{Compiled, Operands};
use super::network::{Entry, Place};
use super::search::{Draft, Search};
use super::shape::Shape;
use super::{Usage, map_in_rounds};
use crate::matrix::{Matrix, ZERO};
use crate::{Error, Result};

/// A network whose arithmetic takes longer than this runs alone, on all threads. A longer time wastes less on sharing
/// out small steps, but leaves threads idle while the last networks end, and delays Ctrl-C.
const MAX_SHARED_SECONDS: f64 = 0.02;
/// Each thread runs networks for about this long between two reports. A shorter time answers Ctrl-C sooner, but makes
/// the threads wait for each other more often.
const ROUND_SECONDS: f64 = 0.05;
/// The time that a network is taken to need for each entry of its operands, in dividing networks into rounds.
const ENTRY_SECONDS: f64 = 2e-7;
/// Each task of the chain rule has this many blocks. More make fewer tasks, but share the work less evenly.
const BLOCKS_PER_TASK: usize = 32;
/// A shape is searched again if this many networks have it, since its draft was made for one.
const MIN_USES_TO_IMPROVE: usize = 8;
/// A draft is not compiled if its intermediates are above the memory limit by this factor. Fused steps may need less
/// memory than the draft says, but not this much less.
const HOPELESS_PEAK: f64 = 4.0;

/// Networks whose values are added up.
pub(super) struct NetworkSum {
    shapes: Vec<Compiled>,
    networks: Vec<Summand>,
    /// The blocks whose entries the networks read.
    blocks: Vec<Block>,
    memory_limit: u64,
}

struct Summand {
    shape: usize,
    entries: Vec<Entry>,
    /// The value of the last run.
    value: Option<f64>,
    /// The derivative by each entry, from the run that has just ended.
    cotangents: Vec<Complex64>,
}

impl NetworkSum {
    /// Finishes the plans of the shapes that the networks have, and compiles them.
    pub(super) fn new(
        shapes: Vec<(Shape, Draft)>,
        networks: Vec<(usize, Vec<Entry>)>,
        blocks: &[Block],
        search: &Search,
    ) -> Result<Self> {
        let summand = |(shape, entries)| Summand { shape, entries, value: None, cotangents: Vec::new() };
        let mut networks: Vec<Summand> = networks.into_iter().map(summand).collect();
        let used_shapes = renumber(networks.iter_mut().map(|network| &mut network.shape), shapes.len());
        let mut uses: Vec<_> = used_shapes.iter().map(|&shape| (&shapes[shape], 0)).collect();
        for network in &networks {
            uses[network.shape].1 += 1;
        }
        let shapes = compile(&uses, search)?;

        let entries = networks.iter_mut().flat_map(|network| &mut network.entries);
        let places = entries.filter_map(Entry::place_mut);
        let used_blocks = renumber(places.map(|place| &mut place.block), blocks.len());
        let blocks = used_blocks.into_iter().map(|number| blocks[number].clone()).collect();
        // The longest runs start first, so that no thread is left with one at the end.
        networks.sort_by(|a, b| shapes[b.shape].seconds.total_cmp(&shapes[a.shape].seconds));
        Ok(Self { shapes, networks, blocks, memory_limit: search.memory_limit })
    }

    /// The sum where the parameters have these values. Its derivatives are added to `gradient`, if there is one.
    pub(super) fn evaluate(
        &mut self,
        values: &[f64],
        gradient: Option<&mut [f64]>,
        options: &NetworkOptions,
        resources: &mut Resources,
    ) -> Result<f64> {
        let matrices =
            self.map_blocks(resources, |_, block, matrices| matrices.push(block.matrix(values)))?;
        let mut cotangents: Option<Vec<Cotangent>> =
            gradient.as_ref().map(|_| vec![[ZERO; PAIR_ENTRIES]; self.blocks.len()]);
        let runner = Runner {
            shapes: &self.shapes,
            matrices: &matrices,
            wants_gradients: gradient.is_some(),
            memory_limit: self.memory_limit,
        };
        let total_seconds: f64 = self.networks.iter().map(|network| runner.seconds(network)).sum();
        let mut done_seconds = 0.0;
        let mut rest = &mut self.networks[..];
        while !rest.is_empty() {
            resources.report(done_seconds / total_seconds)?;
            let (round, later) = rest.split_at_mut(runner.round_len(rest, resources));
            let start = done_seconds / total_seconds;
            done_seconds += round.iter().map(|network| runner.seconds(network)).sum::<f64>();
            if let [alone] = round {
                let options = part_of_progress(options, start..done_seconds / total_seconds)?;
                runner.run(alone, &mut Workspace::with_options(&options))?;
            } else {
                runner.run_side_by_side(round, resources)?;
            }
            if let Some(cotangents) = &mut cotangents {
                round.iter_mut().for_each(|network| network.move_cotangents(cotangents));
            }
            rest = later;
        }
        if let Some((gradient, cotangents)) = gradient.zip(cotangents) {
            let slopes = self.map_blocks(resources, |number, block, slopes| {
                block.slopes(values, &cotangents[number], |angle, slope| slopes.push((angle, slope)));
            })?;
            for (angle, slope) in slopes {
                angle.add_gradient(values, slope, gradient);
            }
        }
        Ok(self.networks.iter().filter_map(|network| network.value).sum())
    }

    /// All that `work` appends for each block and its number, in the order of the blocks.
    fn map_blocks<'a, T: Send>(
        &'a self,
        resources: &Resources,
        work: impl Fn(usize, &'a Block, &mut Vec<T>) + Sync,
    ) -> Result<Vec<T>> {
        let mut tasks: Vec<_> =
            self.blocks.chunks(BLOCKS_PER_TASK).map(|blocks| (blocks, Vec::new())).collect();
        resources.for_each(&mut tasks, |task, (blocks, results)| {
            (task * BLOCKS_PER_TASK..).zip(*blocks).for_each(|(number, block)| work(number, block, results));
            Ok::<(), Error>(())
        })?;
        Ok(tasks.into_iter().flat_map(|(_, results)| results).collect())
    }
}

/// The derivatives by the entries of a block's matrix.
type Cotangent = [Complex64; PAIR_ENTRIES];

impl Summand {
    /// Adds the derivatives of the last run to those of the blocks' entries.
    fn move_cotangents(&mut self, totals: &mut [Cotangent]) {
        for (entry, cotangent) in self.entries.iter().zip(std::mem::take(&mut self.cotangents)) {
            if let Entry::Ket(Place { block, index }) = *entry {
                totals[block][index] += cotangent;
            }
        }
    }
}

/// Runs the networks of one evaluation.
struct Runner<'a> {
    shapes: &'a [Compiled],
    /// The matrix of each block.
    matrices: &'a [Matrix],
    wants_gradients: bool,
    memory_limit: u64,
}

impl Runner<'_> {
    fn seconds(&self, network: &Summand) -> f64 {
        let passes = if self.wants_gradients { Usage::GRADIENT_PASSES } else { 1.0 };
        passes * self.shapes[network.shape].seconds + ENTRY_SECONDS * network.entries.len() as f64
    }

    /// How many of these networks, from the first on, run side by side before the next report.
    fn round_len(&self, networks: &[Summand], resources: &Resources) -> usize {
        let threads = resources.device().threads().max(1);
        let mut seconds = 0.0;
        let joins = |network: &&Summand| {
            let shape = &self.shapes[network.shape];
            seconds += self.seconds(network);
            shape.seconds <= MAX_SHARED_SECONDS
                && shape.peak_bytes() <= self.memory_limit / threads as u64
                && seconds <= ROUND_SECONDS * threads as f64
        };
        networks.iter().take_while(joins).count().max(1)
    }

    fn run_side_by_side(&self, round: &mut [Summand], resources: &Resources) -> Result<()> {
        // The threads take the networks from one queue, so that the long runs at its head are spread among them.
        let queue = Mutex::new(round.iter_mut());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        resources.for_each(&mut vec![(); resources.device().threads().max(1)], |_, ()| {
            let mut workspace = Workspace::with_options(&resources.quiet_options());
            std::iter::from_fn(next).try_for_each(|network| self.run(network, &mut workspace))
        })
    }

    fn run(&self, network: &mut Summand, workspace: &mut Workspace) -> Result<()> {
        let shape = &self.shapes[network.shape];
        if shape.is_fixed() && network.value.is_some() {
            return Ok(());
        }
        let read = |Place { block, index }: Place| self.matrices[block].entries()[index];
        let entries = network.entries.iter().map(|entry| match *entry {
            Entry::Number(number) => number,
            Entry::Ket(place) => read(place),
            Entry::Bra(place) => read(place).conj(),
        });
        network.cotangents.clear();
        network.value = Some(match self.wants_gradients {
            true => shape.value_and_gradients(entries.collect(), &mut network.cotangents, workspace)?,
            false => shape.value(entries.collect(), workspace)?,
        });
        Ok(())
    }
}

/// The options for a run that makes up this `part` of the progress that `options` watch.
fn part_of_progress(options: &NetworkOptions, part: Range<f64>) -> Result<NetworkOptions> {
    let whole = Mutex::new(Resources::new(options)?);
    Ok(options.clone().progress(move |progress| {
        let Progress::Run(run) = progress else { return };
        let fraction = part.start + run.fraction * (part.end - part.start);
        // If the job is cancelled, the run sees the same flag and ends with that error.
        let _ = whole.lock().unwrap_or_else(PoisonError::into_inner).report(fraction);
    }))
}

/// Replaces numbers below `count` by their order of first use, and returns the old number of each new one.
fn renumber<'a>(numbers: impl Iterator<Item = &'a mut usize>, count: usize) -> Vec<usize> {
    let mut new_numbers = vec![None; count];
    let mut old_numbers = Vec::new();
    for number in numbers {
        *number = *new_numbers[*number].get_or_insert_with(|| {
            old_numbers.push(*number);
            old_numbers.len() - 1
        });
    }
    old_numbers
}

/// Compiles shapes, each given with its draft and the number of networks that have it.
fn compile(uses: &[(&(Shape, Draft), usize)], search: &Search) -> Result<Vec<Compiled>> {
    let resources = &mut Resources::new(search.options.network_options())?;
    uses.iter().try_for_each(|((_, draft), _)| search.check_reach(draft))?;
    let options = resources.quiet_options();
    let easy = map_in_rounds(uses, resources, |&((shape, draft), count)| {
        if search.is_prescribed() || Search::is_costly(draft) || search.excess(draft) > HOPELESS_PEAK {
            return Ok(None);
        }
        let mut draft = draft.clone();
        if count >= MIN_USES_TO_IMPROVE {
            draft = search.improved(draft, search.usage.runs() * count as f64, f64::INFINITY)?;
        }
        match Compiled::new(Operands::new(shape, search.dtype)?, &draft, &options) {
            Err(Error::Tn(tn::Error::PlanTooLarge { .. })) => Ok(None),
            compiled => compiled.map(Some),
        }
    })?;

    let weight =
        |&((_, draft), count): &(&(Shape, Draft), usize)| draft.seconds * count as f64 + f64::MIN_POSITIVE;
    let total_weight: f64 = uses.iter().map(weight).sum();
    let mut compiled = Vec::new();
    for (easy, used @ ((shape, draft), _)) in easy.into_iter().zip(uses) {
        resources.report(0.0)?;
        compiled.push(match easy {
            Some(easy) => easy,
            None => {
                let operands = Operands::new(shape, search.dtype)?;
                let found = operands.search_fully(search, draft, weight(used) / total_weight)?;
                Compiled::new(operands, &found, &options)?
            }
        });
    }
    // A search that is cancelled returns its best plan so far, but the job must not go on.
    resources.report(0.0)?;
    Ok(compiled)
}
