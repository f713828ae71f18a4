//! Groups gates into blocks, and blocks into passes over the state.
//!
//! A *block* is one step of arithmetic: a dense matrix on a few *targets*. It may also have *selectors*, which are
//! qubits that it never flips, and whose bits choose among several such matrices. Selectors add no arithmetic, so
//! controls and diagonal gates come for free with the gates around them.
//!
//! A *pass* cuts the state into tiles that fit the cache, and applies many blocks to each. Their targets must lie in
//! the tile, but their selectors need not.
//!
//! Both are grown greedily, one gate's qubits at a time. A gate may overtake an earlier one if neither flips a qubit
//! that they share.

use smallvec::SmallVec;

use super::bits;
use crate::gate::Gate;

/// A pass is chosen from this many of the next gates. More make passes longer where the state is one tile, but each
/// choice then takes longer.
const WINDOW: usize = 2048;
/// A diagonal gate counts as this share of any other gate, since a later block can often take it for free.
const DIAGONAL_WORTH: f64 = 0.1;
/// In a pass, a gate counts for this much less for each gate that it overtakes. Without that, some qubits run far ahead
/// and leave the others to many short passes; with much more, every pass is short.
const OVERTAKING_DISCOUNT: f64 = 0.02;
/// Where passes are compared, each is charged this many more multiply-adds for each amplitude. A higher charge favours
/// long passes, whose blocks are fuller, over those that move their tiles cheaply.
const PASS_PENALTY: f64 = 100.0;
/// A kernel takes no less time for a matrix of lower order than this.
const MIN_ORDER: usize = 4;
/// Reading and writing an amplitude in cache takes as long as this many multiply-adds. A higher number makes blocks
/// larger. It was measured on Zen 3, from the times of blocks with one to four targets.
const MOVE_COST: f64 = 5.7;
/// Fetching an amplitude into a tile and putting it back takes as long as this many multiply-adds.
const COPY_COST: f64 = 15.0;
/// A tile may have this many fewer of the lowest bits than usual, if the pass then takes enough more gates.
const SHORT_RUN_QUBITS: usize = 2;
/// The copies then take as long as this many multiply-adds.
const SHORT_RUN_COPY_COST: f64 = 22.0;
/// Moving a tile's lanes to its lowest bits and back takes as long as this many multiply-adds for each amplitude.
const EXCHANGE_COST: f64 = 13.0;
/// A pass ends once its tables have as many entries as a tile, or this many if that is more. A higher number starts
/// fewer passes on a small state, but its tables then take more memory than the state.
const MIN_PASS_ENTRIES: usize = 1 << 10;
/// Setting up a block takes as long as this many multiply-adds. A higher number makes blocks larger on small states.
const SETUP_COST: f64 = 3e4;
/// A plain loop takes this many times as long for a multiply-add as a kernel does.
const SCALAR_COST: f64 = 10.0;
/// A block stops growing once its gates for each unit of cost fall below this share of the best so far. A lower
/// share finds more of the large blocks that pay, but takes longer.
const WORTH_GROWING: f64 = 0.7;
/// A block is grown from one more first gate for each this much breadth. More starts find better blocks, but each is
/// a search of its own.
const BREADTH_PER_START: usize = 4;
/// A gate that is too wide for a block skips the amplitudes where it is off if it has this many controls. With
/// fewer, a kernel over all amplitudes is faster than a plain loop over some.
const MIN_SKIPPING_CONTROLS: usize = 3;

/// What bounds blocks and passes, and how hard to look for good ones.
#[derive(Clone, Debug)]
pub(super) struct Limits {
    pub num_qubits: usize,
    /// The number of qubits in a tile.
    pub tile_qubits: usize,
    /// A tile usually has this many of the lowest bits, so that it lies in long runs in memory.
    pub run_qubits: usize,
    /// A pass leaves this many neighbouring qubits alone, for the lanes of the vector registers to run over.
    pub lane_qubits: usize,
    /// The base-2 logarithm of the most entries in a block's matrices.
    pub table_bits: usize,
    /// The time to set up a block, in multiply-adds.
    pub setup_cost: f64,
    /// The number of ways to grow a block or a pass that are compared each time.
    pub breadth: usize,
    /// A search for gates ends once it has passed over this many.
    pub reach: usize,
}

/// Gates that are applied as one.
#[derive(Clone, Debug)]
pub(super) struct Block {
    pub targets: usize,
    pub selectors: usize,
    /// The block acts only where these bits are all 1. If there are any, it is one gate with no selector.
    pub controls: usize,
    /// The positions of its gates in the circuit, in order.
    pub gates: Vec<usize>,
}

impl Block {
    /// The number of entries in its matrices.
    pub(super) fn num_entries(&self) -> usize {
        1 << (2 * bits::count(self.targets) + bits::count(self.selectors))
    }
}

/// Blocks that are applied to one tile after another.
#[derive(Clone, Debug)]
pub(super) struct Pass {
    pub tile: usize,
    /// Bits of the tile that no block touches. There are none if the gates leave no room.
    pub lanes: usize,
    pub blocks: Vec<Block>,
}

/// The qubits of a gate that is waiting for its block.
#[derive(Clone, Copy)]
struct Footprint {
    position: usize,
    /// The qubits that it may flip.
    flipped: usize,
    /// Its other qubits.
    kept: usize,
    /// Whether it has too many qubits to share a block.
    is_wide: bool,
    /// Whether it is wide, and `kept` are controls outside of which it does no work.
    skips: bool,
}

impl Footprint {
    fn new(position: usize, gate: &Gate, limits: &Limits) -> Self {
        let bit = |&qubit: &usize| bits::of_qubit(limits.num_qubits, qubit);
        let all: usize = gate.qubits.iter().map(bit).sum();
        let flips = gate.qubits.iter().enumerate().filter(|&(place, _)| !gate.is_diagonal_on(place));
        let mut flipped = flips.map(|(_, qubit)| bit(qubit)).sum();
        let is_wide = gate.qubits.len() + bits::count(flipped) > limits.table_bits;
        let skips = is_wide && gate.controls().len() >= MIN_SKIPPING_CONTROLS;
        if skips {
            flipped = gate.targets().iter().map(bit).sum();
        }
        Self { position, flipped, kept: all & !flipped, is_wide, skips }
    }
}

/// What a block or a pass may take.
#[derive(Clone, Copy)]
struct Room {
    /// The qubits that its gates may flip.
    targets: usize,
    /// The qubits that they may not touch.
    lanes: usize,
    /// For a block, the base-2 logarithm of the most entries in its matrices.
    table_bits: Option<usize>,
}

/// What a [`Room`] would take.
#[derive(Clone, Default)]
struct Haul {
    targets: usize,
    /// The number of gates, with diagonal ones counting for less.
    worth: f64,
    flips_any: bool,
    /// For the first few gates that only a lack of targets kept out, the targets that would let them in.
    wishes: SmallVec<[usize; 8]>,
}

/// The passes that apply `gates`, in order. Only the zeros of their matrices matter.
pub(super) fn passes<'a>(gates: &'a [Gate], limits: &'a Limits) -> impl Iterator<Item = Pass> + 'a {
    let mut later = gates.iter().enumerate().map(|(position, gate)| Footprint::new(position, gate, limits));
    let mut window = Vec::new();
    std::iter::from_fn(move || {
        window.extend(later.by_ref().take(WINDOW - window.len()));
        (!window.is_empty()).then(|| limits.take_pass(&mut window))
    })
}

impl Limits {
    /// The limits for a state that is one tile, and needs no lanes.
    pub(super) fn new(num_qubits: usize) -> Self {
        // The longer a step takes, the more a large table and a long search repay.
        let (table_bits, breadth, reach) = match num_qubits {
            ..10 => (6, 1, 32),
            10..14 => (8, 2, 64),
            14..18 => (8, 6, 256),
            _ => (10, 32, 1024),
        };
        Self {
            num_qubits,
            tile_qubits: num_qubits,
            run_qubits: 0,
            lane_qubits: 0,
            table_bits,
            setup_cost: SETUP_COST,
            breadth,
            reach,
        }
    }

    /// The time of a pass, in multiply-adds.
    pub(super) fn cost(&self, pass: &Pass) -> f64 {
        let block_cost = |block: &Block| match bits::count(block.controls) {
            0 => self.block_cost(block.targets),
            count => SCALAR_COST * self.block_cost(block.targets) / (count as f64).exp2(),
        };
        self.traffic_cost(pass.tile, pass.lanes) + pass.blocks.iter().map(block_cost).sum::<f64>()
    }

    /// The time to bring every tile into the cache, with its lanes lowest, and to put it back.
    fn traffic_cost(&self, tile: usize, lanes: usize) -> f64 {
        let has_short_runs = (tile.trailing_ones() as usize) < self.run_qubits.min(self.num_qubits);
        let copies = if has_short_runs { SHORT_RUN_COPY_COST } else { COPY_COST };
        let exchanges = if must_move(lanes) { EXCHANGE_COST } else { 0.0 };
        (copies + exchanges) * self.num_amplitudes()
    }

    fn block_cost(&self, targets: usize) -> f64 {
        self.setup_cost
            + (MIN_ORDER.max(1 << bits::count(targets)) as f64 + MOVE_COST) * self.num_amplitudes()
    }

    fn num_amplitudes(&self) -> f64 {
        (self.num_qubits as f64).exp2()
    }

    /// Takes the gates of one pass out of `waiting`, and at least one.
    fn take_pass(&self, waiting: &mut Vec<Footprint>) -> Pass {
        let room = self.best_tile(waiting);
        let mut offered = Vec::new();
        self.scan(waiting, room, |gate| offered.push(*gate));
        let num_flipping = |gates: &[Footprint]| gates.iter().filter(|gate| gate.flipped != 0).count();
        let is_last = num_flipping(&offered) == num_flipping(waiting);

        // Diagonal gates at the end are left for the blocks of the next pass.
        let mut blocks = vec![self.take_block(&mut offered)];
        let mut num_entries = blocks[0].num_entries();
        while num_entries < MIN_PASS_ENTRIES.max(1 << self.tile_qubits)
            && offered.iter().any(|gate| is_last || gate.flipped != 0)
        {
            let block = self.take_block(&mut offered);
            num_entries += block.num_entries();
            blocks.push(block);
        }
        let mut taken: Vec<usize> = blocks.iter().flat_map(|block| &block.gates).copied().collect();
        taken.sort_unstable();
        remove(waiting, &taken);
        Pass { tile: room.targets | room.lanes, lanes: room.lanes, blocks }
    }

    /// The tile and the lanes that let most gates through for what the pass costs.
    fn best_tile(&self, waiting: &[Footprint]) -> Room {
        let is_one_tile = self.num_qubits <= self.tile_qubits;
        let long = if is_one_tile { self.num_qubits } else { self.run_qubits };
        let short = long.checked_sub(SHORT_RUN_QUBITS).filter(|_| !is_one_tile);
        let mut best =
            (0.0, Room { targets: bits::lowest(long) | waiting[0].flipped, lanes: 0, table_bits: None });
        for run_qubits in [long].into_iter().chain(short) {
            for choice in 0..run_qubits.checked_div(self.lane_qubits).unwrap_or(1) {
                let lanes = bits::lowest(self.lane_qubits) << (choice * self.lane_qubits);
                let room = Room { targets: bits::lowest(run_qubits) & !lanes, lanes, table_bits: None };
                let mut haul = self.scan(waiting, room, |_| {});
                while let Some(larger) = self.grown(waiting, room, &haul, self.tile_qubits - self.lane_qubits)
                {
                    haul = larger;
                }
                let cost =
                    self.traffic_cost(haul.targets | lanes, lanes) + PASS_PENALTY * self.num_amplitudes();
                let rate = haul.worth / cost;
                if rate > best.0 {
                    best = (rate, Room { targets: haul.targets, ..room });
                }
            }
        }
        let mut room = best.1;
        let tile = room.targets | room.lanes;
        let spare = bits::each(bits::lowest(self.num_qubits) & !tile);
        room.targets |= spare.take(self.tile_qubits.saturating_sub(bits::count(tile))).sum::<usize>();
        room
    }

    /// Takes the gates of one block out of `waiting`, and at least one.
    fn take_block(&self, waiting: &mut Vec<Footprint>) -> Block {
        let first = waiting[0];
        let mut block = Block { targets: 0, selectors: 0, controls: 0, gates: Vec::new() };
        let mut take = |gate: &Footprint| {
            block.targets |= gate.flipped;
            block.selectors = (block.selectors | gate.kept) & !block.targets;
            block.gates.push(gate.position);
        };
        if first.is_wide {
            take(&first);
        } else {
            self.scan(waiting, self.best_targets(waiting), take);
        }
        if first.skips {
            block.controls = std::mem::take(&mut block.selectors);
        }
        remove(waiting, &block.gates);
        block
    }

    /// The targets that take most gates for their cost. There are none if only diagonal gates can come next.
    fn best_targets(&self, waiting: &[Footprint]) -> Room {
        let room = Room { targets: 0, lanes: 0, table_bits: Some(self.table_bits) };
        let mut best = (0.0, room);
        let starts = self.scan(waiting, room, |_| {}).wishes;
        for &targets in starts.iter().take(self.breadth.div_ceil(BREADTH_PER_START)) {
            let first = self.scan(waiting, Room { targets, ..room }, |_| {});
            let grow = |haul: &Haul| self.grown(waiting, room, haul, self.table_bits / 2);
            let mut top_rate = 0.0;
            for haul in std::iter::successors(Some(first), grow) {
                let rate = if haul.flips_any { haul.worth / self.block_cost(haul.targets) } else { 0.0 };
                if rate > best.0 {
                    best = (rate, Room { targets: haul.targets, ..room });
                }
                if rate <= WORTH_GROWING * top_rate {
                    break;
                }
                top_rate = rate.max(top_rate);
            }
        }
        // The first gate always fits by itself, so that every block takes something.
        if best.0 == 0.0 { Room { targets: waiting[0].flipped, ..room } } else { best.1 }
    }

    /// The haul after granting the wish that gains most for each new target, if any keeps to `max_targets`.
    fn grown(&self, waiting: &[Footprint], room: Room, haul: &Haul, max_targets: usize) -> Option<Haul> {
        let worth_before = if haul.flips_any { haul.worth } else { 0.0 };
        let gain = |larger: &Haul| {
            let num_added = bits::count(larger.targets & !haul.targets);
            if larger.flips_any { (larger.worth - worth_before) / num_added as f64 } else { f64::MIN }
        };
        let wishes = haul.wishes.iter().rev().filter(|&&targets| bits::count(targets) <= max_targets);
        let hauls = wishes.map(|&targets| self.scan(waiting, Room { targets, ..room }, |_| {}));
        hauls.max_by(|a, b| gain(a).total_cmp(&gain(b)))
    }

    /// Calls `take` with each gate that fits `room` and may overtake all that do not.
    fn scan(&self, waiting: &[Footprint], room: Room, mut take: impl FnMut(&Footprint)) -> Haul {
        let mut haul = Haul { targets: room.targets, ..Haul::default() };
        let max_qubits = room.table_bits.map(|table_bits| table_bits - bits::count(room.targets));
        let mut qubits = room.targets;
        // No gate may touch a qubit that is `closed`, and none may flip one that is `pinned`.
        let mut closed = room.lanes;
        let mut pinned = room.lanes;
        let mut num_passed = 0;
        let discount = if room.table_bits.is_none() { OVERTAKING_DISCOUNT } else { 0.0 };
        for gate in waiting {
            let with_gate = qubits | gate.flipped | gate.kept;
            let is_free = gate.flipped & pinned == 0 && gate.kept & closed == 0;
            let is_allowed = is_free && !(gate.is_wide && max_qubits.is_some());
            // A diagonal gate away from a block's targets would only use up selectors, and holds nothing up.
            let is_aside = max_qubits.is_some()
                && room.targets != 0
                && (gate.flipped | gate.kept & room.targets) == 0
                && with_gate != qubits;
            if is_allowed && !is_aside && gate.flipped & !room.targets == 0 {
                if with_gate == qubits || max_qubits.is_none_or(|most| bits::count(with_gate) <= most) {
                    qubits = with_gate;
                    let worth = if gate.flipped == 0 { DIAGONAL_WORTH } else { 1.0 };
                    haul.worth += worth / (1.0 + discount * num_passed as f64);
                    haul.flips_any |= gate.flipped != 0;
                    take(gate);
                    continue;
                }
            } else if is_allowed && !is_aside && haul.wishes.len() < self.breadth {
                let wish = room.targets | gate.flipped;
                if !haul.wishes.contains(&wish) {
                    haul.wishes.push(wish);
                }
            }
            // With no target yet, the search for wishes looks past diagonal gates for which there was no room.
            let is_passable = is_allowed && (is_aside || gate.flipped | room.targets == 0);
            if !is_passable {
                closed |= gate.flipped;
                pinned |= gate.flipped | gate.kept;
            }
            num_passed += 1;
            if num_passed == self.reach || closed == bits::lowest(self.num_qubits) {
                break;
            }
        }
        haul
    }
}

/// Whether these lanes are not yet the lowest bits of a tile.
pub(super) fn must_move(lanes: usize) -> bool {
    lanes != bits::lowest(bits::count(lanes))
}

/// Removes the gates at these ascending positions.
fn remove(waiting: &mut Vec<Footprint>, positions: &[usize]) {
    let mut positions = positions.iter().peekable();
    waiting.retain(|gate| positions.next_if_eq(&&gate.position).is_none());
}
