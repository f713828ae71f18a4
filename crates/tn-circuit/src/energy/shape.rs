//! Numbers a network's modes by its graph alone, so that cones of one shape share a plan wherever they lie.
//!
//! Each mode gets a colour, which is refined by the colours around it until the colours tell no more modes apart.
//! Modes that still look alike are most often images of each other, so any one of them is singled out, and the refining
//! goes on. A wrong guess costs one more search, and never a wrong number.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use tn::plan::Structure;

use super::network::{ConeNetwork, Entry, Piece};
use crate::Result;

/// A network with more tensors keeps the order of its gates. The colouring takes up to quadratic time, and large cones
/// are seldom alike unless their gates come in the same order too.
const MAX_COLOURED_PIECES: usize = 400;

/// All that a plan and its executables depend on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub structure: Structure,
    /// For each operand, whether its gradient is wanted.
    pub marks: Vec<bool>,
}

/// The shape of a network, and the entries of its operands one after another.
pub(super) fn split(mut network: ConeNetwork) -> Result<(Shape, Vec<Entry>)> {
    if network.pieces.len() <= MAX_COLOURED_PIECES {
        sort_by_colour(&mut network);
    }
    let mut labels = vec![None; network.extents.len()];
    let mut extents = Vec::new();
    let mut label = |&mode: &usize| {
        *labels[mode].get_or_insert_with(|| {
            extents.push(network.extents[mode]);
            extents.len() - 1
        })
    };
    let inputs: Vec<Vec<usize>> =
        network.pieces.iter().map(|piece| piece.modes.iter().map(&mut label).collect()).collect();
    let structure = Structure::new(&inputs, &[], &extents).map_err(tn::Error::from)?;
    let marks = network.pieces.iter().map(Piece::needs_gradient).collect();
    let entries = network.pieces.into_iter().flat_map(|piece| piece.entries).collect();
    Ok((Shape { structure, marks }, entries))
}

/// Orders each tensor's modes, and then the tensors, by the modes' colours.
fn sort_by_colour(network: &mut ConeNetwork) {
    let colours = distinct_colours(network);
    for piece in &mut network.pieces {
        let mut axes: SmallVec<[_; 6]> = SmallVec::new();
        let mut stride = 1;
        for &mode in piece.modes.iter().rev() {
            axes.push((mode, stride));
            stride *= network.extents[mode];
        }
        axes.sort_unstable_by_key(|&(mode, _)| colours[mode]);
        let axes = axes.into_iter().map(|(mode, stride)| (Some(mode), stride));
        *piece = Piece::gather(axes, &network.extents, |offset| piece.entries[offset]);
    }
    network.pieces.sort_by_cached_key(|piece| {
        let colours: SmallVec<[u64; 6]> = piece.modes.iter().map(|&mode| colours[mode]).collect();
        (colours, piece.needs_gradient())
    });
}

/// A colour for each mode. Those of the modes in use differ, unless their hashes collide.
fn distinct_colours(network: &ConeNetwork) -> Vec<u64> {
    let marks: Vec<bool> = network.pieces.iter().map(Piece::needs_gradient).collect();
    let mut used: Vec<usize> = network.pieces.iter().flat_map(|piece| &piece.modes).copied().collect();
    used.sort_unstable();
    used.dedup();
    let mut colours: Vec<u64> = network.extents.iter().map(mix).collect();
    let mut num_colours = 0;
    // Each round but the last adds a colour, or singles out a mode so that the next one does.
    for _ in 0..2 * used.len() {
        refine(&network.pieces, &marks, &mut colours);
        used.sort_unstable_by_key(|&mode| colours[mode]);
        let classes = || used.chunk_by(|&a, &b| colours[a] == colours[b]);
        let Some(&[first, ..]) = classes().filter(|class| class.len() > 1).max_by_key(|class| class.len())
        else {
            break;
        };
        let count = classes().count();
        if count == std::mem::replace(&mut num_colours, count) {
            colours[first] = mix(colours[first]);
        }
    }
    colours
}

/// Mixes into each mode's colour those of the tensors on it, which come from their marks and their modes' colours.
fn refine(pieces: &[Piece], marks: &[bool], colours: &mut [u64]) {
    let mut surroundings = vec![0_u64; colours.len()];
    for (piece, mark) in pieces.iter().zip(marks) {
        let total = piece.modes.iter().fold(0_u64, |total, &mode| total.wrapping_add(colours[mode]));
        let colour = mix((total, mark));
        for &mode in &piece.modes {
            surroundings[mode] = surroundings[mode].wrapping_add(colour);
        }
    }
    for (colour, surrounding) in colours.iter_mut().zip(surroundings) {
        *colour = mix((*colour, surrounding));
    }
}

/// A hash whose sums seldom collide. One pass of the hasher is close to linear, so it takes two.
fn mix(value: impl Hash) -> u64 {
    let once = FxBuildHasher.hash_one(value);
    FxBuildHasher.hash_one(once ^ (once >> 29) ^ 0x9e37_79b9_7f4a_7c15)
}
