//! The two moves on the tree: rotating about an edge, and carrying a subtree along a path.

use fastrand::Rng;
use multiversion::multiversion;

use super::bits::{Block, Log, TwoSizes, has};
use super::energy::Energy;
use super::state::{Port, State};

/// Carries tried in a sweep, for each tensor. They mix the tree far faster than rotations, but cost more.
const CARRIES: f32 = 0.4;

/// How readily moves that cost more are taken.
#[derive(Clone, Copy)]
pub(super) struct Heat {
    /// The mean rise, in bits, that a move may make in the energy of the steps that it changes.
    pub(super) temperature: f32,
    /// After the first of several sweeps, edges smaller than this are passed over.
    pub(super) min_rotated: Log,
    /// Subtrees larger than this are not carried.
    pub(super) max_carried: Log,
}

/// Buffers that [`carry`] keeps between calls.
#[derive(Default)]
pub(super) struct Scratch {
    carried: Vec<Block>,
    behind: Vec<Block>,
    /// The ports through which the walk left each node.
    exits: Vec<Port>,
}

/// Tries a rotation about every inner edge and some carries, `sweeps` times. Returns the number of moves.
#[multiversion(targets(
    "x86_64+avx512f+avx512dq+avx512vl+avx512vpopcntdq+bmi2+popcnt",
    "x86_64+avx2+bmi2+popcnt"
))]
pub(super) fn sweep(
    state: &mut State<'_>,
    energy: &Energy,
    heat: Heat,
    sweeps: usize,
    scratch: &mut Scratch,
    rng: &mut Rng,
) -> usize {
    scratch.carried.resize(state.blocks(), Block::default());
    scratch.behind.resize(state.blocks(), Block::default());
    // The compiler sees that this one has no shared rows, and leaves their tests out of its loops.
    let plain = energy.without_rows();
    let mut moves = 0;
    for sweep in 0..sweeps {
        let heat = if sweep == 0 { Heat { min_rotated: 0, ..heat } } else { heat };
        moves += match (energy.sizer.has_rows(), state.blocks()) {
            (false, 1) => sweep_once(state, &plain, heat, scratch, 1, rng),
            (false, 2) => sweep_once(state, &plain, heat, scratch, 2, rng),
            (false, 3) => sweep_once(state, &plain, heat, scratch, 3, rng),
            (false, 4) => sweep_once(state, &plain, heat, scratch, 4, rng),
            (false, blocks) => sweep_once(state, &plain, heat, scratch, blocks, rng),
            (true, 1) => sweep_once(state, energy, heat, scratch, 1, rng),
            (true, blocks) => sweep_once(state, energy, heat, scratch, blocks, rng),
        };
    }
    moves
}

#[inline(always)]
fn sweep_once(
    state: &mut State<'_>,
    energy: &Energy,
    heat: Heat,
    scratch: &mut Scratch,
    blocks: usize,
    rng: &mut Rng,
) -> usize {
    let (leaves, edges) = (state.shape.leaves, state.shape.edges.len());
    // Passing over an edge takes about an eighth of a move.
    let mut moves = leaves.div_ceil(8);
    for edge in leaves + 1..edges {
        if energy.sizer.total(state.size(edge)) < heat.min_rotated {
            continue;
        }
        moves += 1;
        let random = rng.u64(..);
        let [near, far] = state.shape.edges[edge].ends;
        let rotation = state.rotation(edge, near.others(false), far.others(random >> 63 == 1), blocks);
        let old = pair_energy(state, energy, rotation.old_works, rotation.old_size, rotation.old_around());
        let new = pair_energy(state, energy, rotation.works, rotation.size, rotation.around);
        if new <= old * energy.tables.allowance(heat.temperature, random) {
            state.rotate(&rotation, blocks);
        }
    }
    for _ in 0..(leaves as f32 * CARRIES) as usize {
        let random = rng.u64(..);
        let edge = (((random >> 32) * edges as u64) >> 32) as usize;
        if energy.sizer.total(state.size(edge)) <= heat.max_carried {
            let port = state.shape.edges[edge].ends[usize::from(edge <= leaves) | (random & 1) as usize];
            let length = walk(state, energy, heat, port, scratch, blocks, rng.u64(..));
            moves += scratch.exits.len() + length;
            if length > 0 {
                carry(state, port, &scratch.exits[..=length], blocks);
            }
        }
    }
    moves
}

/// The energy of two steps and of the edge between them. The first step has the first two of the edges around.
#[inline(always)]
fn pair_energy(state: &State<'_>, energy: &Energy, works: [Log; 2], size: Log, around: [usize; 4]) -> f64 {
    energy.step_among(works[0], || [state.size(around[0]), state.size(around[1]), size])
        + energy.step_among(works[1], || [state.size(around[2]), state.size(around[3]), size])
        + energy.edge(size)
}

/// Walks the subtree at `port` towards another holder of one of its modes, pricing each place on the way.
/// Returns how many nodes it should pass.
#[inline(always)]
fn walk(
    state: &State<'_>,
    energy: &Energy,
    heat: Heat,
    port: Port,
    scratch: &mut Scratch,
    blocks: usize,
    mut random: u64,
) -> usize {
    let Scratch { carried, behind, exits } = scratch;
    let shape = &state.shape;
    let set_at = |port| state.set(shape.edge_at(port), blocks);
    let (carried, behind, weights) =
        (&mut carried[..blocks], &mut behind[..blocks], &state.layout.weights[..blocks]);
    exits.clear();
    let own = set_at(port);
    for i in 0..blocks {
        carried[i] = own[i] & state.whole[i];
        behind[i] = Block::default();
    }
    let Some(guide) = pick_bit(carried, random >> 32) else { return 0 };
    let own_size = state.size(shape.edge_at(port));
    let rise = energy.tables.allowance(heat.temperature, random) - 1.0;
    // `change` is that of the nodes and edges passed, less the subtree's own old step.
    let (mut change, mut scale, mut best, mut length) = (0.0, 0.0_f64, 0.0, 0);
    let (mut entry, mut was_ahead) = (port, 0);
    // The size of the edge by which the walk enters a node, once the subtree is taken out.
    let mut entering = 0;
    loop {
        random = random.rotate_left(1);
        let [first, second] = entry.others(random & 1 == 1);
        let (exit, side) =
            std::hint::select_unpredictable(has(set_at(first), guide), (first, second), (second, first));
        let (ahead_set, side_set) = (set_at(exit), set_at(side));
        let mut sizes = TwoSizes::default();
        for i in 0..blocks {
            behind[i] = behind[i] | (side_set[i] & carried[i]);
            sizes.add(behind[i], ahead_set[i] & carried[i], &weights[i]);
        }
        let (is_behind, is_ahead) = sizes.finish();
        let node = &shape.nodes[entry.node()];
        let old = energy.node(shape, node);
        let size_at = |port| state.size(shape.edge_at(port));
        if exits.is_empty() {
            (change, scale) = (-old, old);
            entering = size_at(side);
        } else {
            let others = size_at(exit) - is_ahead;
            let leaving = others + is_behind;
            let old = old + energy.edge(size_at(entry));
            let new =
                energy.step_among(node.work() - was_ahead + is_behind, || [entering, size_at(side), leaving]);
            change += new + energy.edge(leaving) - old;
            entering = leaving;
            scale = scale.max(old);
            let margin = change - rise * scale;
            let here = margin + energy.step_among(others + own_size, || [leaving, own_size, size_at(exit)]);
            if here < best {
                (best, length) = (here, exits.len());
            }
            // Modes only pass from ahead to behind, so from here on no step gets cheaper.
            if margin > best && energy.sizer.total(is_behind) >= energy.sizer.total(is_ahead) {
                exits.push(exit);
                return length;
            }
        }
        exits.push(exit);
        (entry, was_ahead) = (shape.across(exit), is_ahead);
        if entry == Port::LEAF {
            return length;
        }
    }
}

/// A random bit of the set.
#[inline(always)]
fn pick_bit(set: &[Block], random: u64) -> Option<usize> {
    let (mut chosen, mut best) = (0, 0);
    let mut draw = random as u32 | 1;
    for (index, block) in set.iter().enumerate() {
        let mut filled = 0_u32;
        for (offset, &word) in block.0.iter().enumerate() {
            filled |= u32::from(word != 0) << offset;
        }
        draw = draw.wrapping_mul(0x9e37_79b1);
        let turn = draw >> 8 & 7;
        let offset = ((filled as u8).rotate_right(turn).trailing_zeros() + turn) % 8;
        let rank = if filled == 0 { 0 } else { draw };
        (chosen, best) = if rank > best { (index * 8 + offset as usize, rank) } else { (chosen, best) };
    }
    let (word, turn) = (set[chosen / 8].0[chosen % 8], (random >> 20) as u32 % 64);
    (word != 0).then(|| chosen * 64 + ((word.rotate_right(turn).trailing_zeros() + turn) % 64) as usize)
}

/// Moves the subtree at `port` past the nodes that a walk left by `exits[1..]`, one rotation for each.
#[inline(always)]
fn carry(state: &mut State<'_>, mut port: Port, exits: &[Port], blocks: usize) {
    for pair in exits.windows(2) {
        let (entry, edge) = (state.shape.across(pair[0]), state.shape.edge_at(pair[0]));
        let side = entry.third(pair[1]);
        let rotation = state.rotation(edge, [port.third(pair[0]), port], [pair[1], side], blocks);
        state.rotate(&rotation, blocks);
        port = side;
    }
}
