//! The choice between a network for each light cone, one network for all terms, and a state vector.
//!
//! Each way is priced in seconds of one core for one evaluation, with its share of the setting up. The cones are priced
//! in a random order, and given up as soon as those so far show that another way is cheaper.

use rustc_hash::FxHashMap;
use tn::{Device, JobOptions, Resources};

use super::cone::{Cone, LinkedBlocks};
use super::group::{self, Group};
use super::network::{ConeNetwork, Entry};
use super::search::{Draft, Search};
use super::shape::{self, Shape};
use super::{EnergyMethod, Usage, map_in_rounds, states};
use crate::observable::PauliTerm;
use crate::options::allows_width;
use crate::state::Adjoint;
use crate::{Circuit, Error, ErrorKind, Observable, Result};

/// The time that a run spends on each operand, apart from its steps. This and the next two were measured on the cones
/// of QAOA circuits, on a Zen 3 core.
const OPERAND_SECONDS: f64 = 2e-7;
/// The time to build and simplify a network, for each of its gates in the ket or the bra.
const BUILD_SECONDS: f64 = 3e-6;
/// The time to plan and compile a shape that needs next to no search, for each of its operands.
const PLAN_SECONDS: f64 = 2e-5;
/// The time to plan the sweeps over a state vector, for each gate.
const STATE_PLAN_SECONDS: f64 = 3e-6;
/// One network for all terms must be this many times cheaper than the cones, since those run side by side.
const JOINT_HANDICAP: f64 = 2.0;
/// Past this many blocks the handicap grows with the network, whose planning takes more than linear time.
const LARGE_JOINT_SIZE: f64 = 1e4;
/// The terms are not put into one network if a bond of their sum needs a larger extent. A chain with wider bonds takes
/// longer to build, and seldom wins.
const MAX_JOINT_BOND: usize = 64;
/// The sizes of this many cones stand for all, in deciding whether one network for all terms is worth pricing.
const NUM_SAMPLED_CONES: usize = 8;
/// A cone with more qubits is not priced on a state vector of its own, which would fit no memory.
const MAX_STATE_QUBITS: usize = 40;
/// A cone with fewer blocks for each qubit is not priced on a state vector of its own, since a network is then the
/// cheaper. A smaller number spends more time on pricing.
const MIN_STATE_DEPTH: usize = 6;
/// The cones on state vectors may together hold this share of the memory limit. The rest is for the networks.
const STATE_MEMORY_SHARE: f64 = 0.5;
/// The networks and their executables may have this many operands in all, which take a few GiB.
const MAX_OPERANDS: usize = 1 << 24;
/// The operands of a shape count this many times more, for their steps in the executables.
const SHAPE_WEIGHT: usize = 16;

/// How an observable's terms are computed.
pub(super) enum Choice {
    /// One state vector of this circuit serves them all.
    State(Box<(Circuit, Observable)>),
    Cones(Cones),
}

/// Light cones, each as a network or on a state vector of its own.
#[derive(Default)]
pub(super) struct Cones {
    pub shapes: Vec<(Shape, Draft)>,
    /// For each network, the number of its shape, and the entries of its operands.
    pub networks: Vec<(usize, Vec<Entry>)>,
    /// The terms of each state vector. Cones with the same qubits share one.
    pub states: Vec<Vec<PauliTerm>>,
    shape_numbers: FxHashMap<Shape, usize>,
    state_numbers: FxHashMap<Vec<usize>, usize>,
    price: Tally,
    /// The operands of all shapes.
    num_shape_operands: usize,
}

/// A figure of some of the cones, such as their price, from which its sum over all is estimated.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: usize,
    largest: f64,
    /// The sum of all figures but the largest.
    rest: f64,
}

impl Tally {
    fn add(&mut self, figure: f64) {
        self.count += 1;
        self.rest += figure.min(self.largest);
        self.largest = figure.max(self.largest);
    }

    /// The estimate for `num_cones`. The largest figure counts once, since it may be that of one odd term.
    fn projected(&self, num_cones: usize) -> f64 {
        let typical = self.rest / self.count.saturating_sub(1).max(1) as f64;
        self.largest + typical * (num_cones - 1) as f64
    }
}

/// The factor by which one network for all terms, which has this cone, must be cheaper than any other way.
fn joint_handicap(cone: &Cone) -> f64 {
    JOINT_HANDICAP * (cone.size as f64 / LARGE_JOINT_SIZE).max(1.0)
}

/// A group with its cone, and the price of that on a state vector of its own.
struct Candidate<'g> {
    group: &'g Group,
    cone: Cone,
    state_price: f64,
}

/// Prices the ways to compute the terms of one job.
pub(super) struct Chooser<'a> {
    linked: &'a LinkedBlocks,
    search: &'a Search,
    usage: Usage,
    /// The method that the user has asked for.
    method: Option<EnergyMethod>,
    /// The options under which state vectors are priced. On the host, they have one thread.
    state_options: JobOptions,
}

impl<'a> Chooser<'a> {
    pub(super) fn new(
        linked: &'a LinkedBlocks,
        search: &'a Search,
        method: Option<EnergyMethod>,
    ) -> Result<Self> {
        let resources = Resources::new(search.options.network_options())?;
        let mut network = resources.quiet_options();
        if resources.device().is_host() {
            network = network.handle(&Device::with_threads("simd", 1)?);
        }
        let state_options = search.options.clone().network(network);
        Ok(Self { linked, search, usage: search.usage, method, state_options })
    }

    /// The cheapest way to compute these terms, none of which is a constant.
    pub(super) fn choose(
        &self,
        circuit: &Circuit,
        terms: Vec<PauliTerm>,
        resources: &mut Resources,
    ) -> Result<Choice> {
        if terms.is_empty() {
            return Ok(Choice::Cones(Cones::default()));
        }
        let all = Group::new(terms);
        let cone = self.linked.cone(&all);
        let whole = || match cone.qubits.len() == circuit.num_qubits {
            true => (circuit.clone(), Observable::from_distinct(all.terms.clone())),
            false => self.linked.cut_out(&cone, &all),
        };
        if self.method == Some(EnergyMethod::StateVector) {
            return Ok(Choice::State(Box::new(whole())));
        }
        let mut best = None;
        let mut rival = f64::INFINITY;
        if self.may_use_state(&cone) {
            let whole = whole();
            rival = self.state_price(&whole);
            best = rival.is_finite().then(|| Choice::State(Box::new(whole)));
        }
        let mut groups = group::nested_groups(&all.terms);
        fastrand::Rng::with_seed(0).shuffle(&mut groups);
        if let Some(joint) = self.joint(&all, &cone, &groups, rival)? {
            rival = joint_handicap(&cone) * joint.price.projected(1);
            best = Some(Choice::Cones(joint));
        }
        let separate = self.separate(&groups, cone.qubits.len(), rival, resources)?;
        separate.map(Choice::Cones).or(best).ok_or_else(|| {
            let cause =
                format!("the terms' light cones are too large: they take over {MAX_OPERANDS} tensors");
            Error::Query(
                ErrorKind::Limit,
                format!("{cause}; split the observable, or make room for a state vector"),
            )
        })
    }

    fn may_use_state(&self, cone: &Cone) -> bool {
        self.method.is_none()
            && cone.qubits.len() <= MAX_STATE_QUBITS
            && allows_width(&self.search.options, cone.qubits.len() as f64)
    }

    fn state_price(&self, (circuit, observable): &(Circuit, Observable)) -> f64 {
        let seconds = Adjoint::seconds(circuit, observable, &self.state_options).unwrap_or(f64::INFINITY);
        seconds + circuit.operations.len() as f64 * STATE_PLAN_SECONDS / self.usage.evaluations()
    }

    /// The price of a network with so many operands, if its arithmetic takes `seconds` for the value.
    fn run_price(&self, num_operands: usize, seconds: f64) -> f64 {
        let overhead = num_operands as f64 * (OPERAND_SECONDS + self.search.rates.seconds_per_step);
        (overhead + seconds) * self.usage.passes()
    }

    /// The price of building a cone's network.
    fn build_price(&self, cone: &Cone) -> f64 {
        2.0 * cone.size as f64 * BUILD_SECONDS / self.usage.evaluations()
    }

    /// The price of a cone's network before its plan is known, without any arithmetic.
    fn least_price(&self, cone: &Cone) -> f64 {
        self.build_price(cone) + self.run_price(cone.size, 0.0)
    }

    /// One network for all terms, if it is cheaper than `rival`. That pays where the cones overlap a lot, and the sum of
    /// the terms is a narrow chain.
    fn joint(&self, all: &Group, cone: &Cone, groups: &[Group], rival: f64) -> Result<Option<Cones>> {
        let sampled = &groups[..groups.len().min(NUM_SAMPLED_CONES)];
        let sampled_price: f64 = sampled.iter().map(|group| self.least_price(&self.linked.cone(group))).sum();
        let least_separate = sampled_price / sampled.len() as f64 * groups.len() as f64;
        let to_beat = least_separate.min(rival) / joint_handicap(cone);
        if 2.0 * self.least_price(cone) >= to_beat || 2 * cone.size * SHAPE_WEIGHT > MAX_OPERANDS {
            return Ok(None);
        }
        let Some(chain) = all.chain(MAX_JOINT_BOND) else { return Ok(None) };
        let (shape, entries) = shape::split(ConeNetwork::new(self.linked, cone, all, &chain))?;
        let draft = self.search.draft(&shape.structure, to_beat)?;
        let mut cones = Cones::default();
        cones.price.add(self.plan_price(&shape) + self.network_price(&shape, &draft, cone));
        cones.shapes.push((shape, draft));
        cones.networks.push((0, entries));
        Ok((joint_handicap(cone) * cones.price.projected(1) < rival).then_some(cones))
    }

    /// The cones of the groups, which have `num_qubits` in all, if they are cheaper than `rival` and not too large.
    fn separate(
        &self,
        groups: &[Group],
        num_qubits: usize,
        rival: f64,
        resources: &mut Resources,
    ) -> Result<Option<Cones>> {
        let mut cones = Cones::default();
        let room = STATE_MEMORY_SHARE * self.search.memory_limit as f64 / groups.len() as f64;
        let mut num_operands = Tally::default();
        let is_too_large = |num_operands: Tally, num_shape_operands: usize| {
            let num_compiled = num_operands.largest.max(num_shape_operands as f64);
            num_operands.projected(groups.len()) + SHAPE_WEIGHT as f64 * num_compiled > MAX_OPERANDS as f64
        };
        while cones.price.count < groups.len() {
            let start = cones.price.count;
            let end = groups.len().min(start + start.clamp(2, 256));
            let candidates = map_in_rounds(&groups[start..end], resources, |group| {
                let cone = self.linked.cone(group);
                // A state vector of all the qubits is the rival already.
                let is_small = cone.qubits.len() < num_qubits
                    && states::held_bytes(cone.qubits.len(), self.search.dtype) <= room;
                let is_deep = cone.blocks.len() >= MIN_STATE_DEPTH * cone.qubits.len();
                let own = (is_small && is_deep && self.may_use_state(&cone))
                    .then(|| self.state_price(&self.linked.cut_out(&cone, group)));
                Ok(Candidate { group, cone, state_price: own.unwrap_or(f64::INFINITY) })
            })?;
            let mut least = cones.price;
            for Candidate { cone, state_price, .. } in &candidates {
                let price = self.least_price(cone);
                least.add(price.min(*state_price));
                num_operands.add(if price < *state_price { 2.0 * cone.size as f64 } else { 0.0 });
            }
            if least.projected(groups.len()) > rival || is_too_large(num_operands, 0) {
                return Ok(None);
            }
            let num_checked = cones.networks.len();
            self.add_cones(&mut cones, &candidates, rival, resources)?;
            if cones.price.projected(groups.len()) > rival
                || is_too_large(num_operands, cones.num_shape_operands)
            {
                return Ok(None);
            }
            for &(shape, _) in &cones.networks[num_checked..] {
                self.search.check_reach(&cones.shapes[shape].1)?;
            }
        }
        Ok(Some(cones))
    }

    /// Adds each candidate as a network or on a state vector, whichever is cheaper.
    fn add_cones(
        &self,
        cones: &mut Cones,
        candidates: &[Candidate<'_>],
        rival: f64,
        resources: &mut Resources,
    ) -> Result<()> {
        let networks = map_in_rounds(candidates, resources, |Candidate { group, cone, state_price }| {
            let chain = group.chain(usize::MAX).filter(|_| self.least_price(cone) < *state_price);
            chain.map(|chain| shape::split(ConeNetwork::new(self.linked, cone, group, &chain))).transpose()
        })?;
        let mut new_shapes = Vec::new();
        for (candidate, network) in candidates.iter().zip(&networks) {
            let Some((shape, _)) = network else { continue };
            if !cones.shape_numbers.contains_key(shape) {
                cones.shape_numbers.insert(shape.clone(), cones.shapes.len() + new_shapes.len());
                new_shapes.push((shape.clone(), rival.min(candidate.state_price)));
            }
        }
        let drafts = map_in_rounds(&new_shapes, resources, |(shape, rival)| {
            self.search.draft(&shape.structure, *rival)
        })?;
        let mut next_new = cones.shapes.len();
        cones.shapes.extend(new_shapes.into_iter().map(|(shape, _)| shape).zip(drafts));
        for (candidate, network) in candidates.iter().zip(networks) {
            let network = network.map(|(shape, entries)| {
                let number = cones.shape_numbers[&shape];
                let mut price = self.network_price(&shape, &cones.shapes[number].1, &candidate.cone);
                // The first cone of each shape pays for the plan.
                if number == next_new {
                    next_new += 1;
                    price += self.plan_price(&shape);
                    cones.num_shape_operands += shape.marks.len();
                }
                (price, (number, entries))
            });
            cones.add(candidate, network);
        }
        Ok(())
    }

    fn plan_price(&self, shape: &Shape) -> f64 {
        shape.marks.len() as f64 * PLAN_SECONDS / self.usage.evaluations()
    }

    fn network_price(&self, shape: &Shape, draft: &Draft, cone: &Cone) -> f64 {
        self.build_price(cone) + self.run_price(shape.marks.len(), draft.seconds) * self.search.excess(draft)
    }
}

impl Cones {
    /// Adds a candidate on a state vector, or as the network that comes after its price.
    fn add(&mut self, candidate: &Candidate<'_>, network: Option<(f64, (usize, Vec<Entry>))>) {
        let Candidate { group, cone, state_price } = candidate;
        let known_state = self.state_numbers.get(&cone.qubits).copied();
        if let Some((price, network)) =
            network.filter(|(price, _)| known_state.is_none() && price <= state_price)
        {
            self.price.add(price);
            return self.networks.push(network);
        }
        let number = known_state.unwrap_or(self.states.len());
        if known_state.is_none() {
            self.state_numbers.insert(cone.qubits.clone(), number);
            self.states.push(Vec::new());
        }
        self.price.add(if known_state.is_none() { *state_price } else { 0.0 });
        self.states[number].extend_from_slice(&group.terms);
    }
}
