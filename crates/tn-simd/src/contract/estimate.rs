//! A quick price for a choice of lanes, which takes the whole step as one tile in cache.

use super::orientation::Lanes;
use super::strategy::{BlockShape, TILE_CYCLES, short_store_cycles};
use super::{A, B, C, Problem};
use crate::isa::Shape;
use crate::tiling::{ByteAxis, PerAxis, fastest_first, packed};
use crate::transpose::TileCopy;

/// No copy moves a vector in fewer cycles than this.
const LEAST_COPY_CYCLES: f64 = 1.5;

pub(super) struct OneTile<'l> {
    pub lanes: &'l Lanes,
    /// A lower bound on [`cycles`](Self::cycles).
    pub least_cycles: f64,
    arithmetic_cycles: f64,
    /// The operands that must be repacked, in the problem's own order.
    scattered: [bool; 3],
}

impl<'l> OneTile<'l> {
    pub(super) fn new(problem: &Problem, lanes: &'l Lanes, shape: Shape) -> Self {
        let axes = &problem.axes[..];
        let lane_axes = &lanes.axes[..];
        let element = problem.number.bytes();
        // The kernel's `a`, `b` and `c` are these operands of the problem.
        let operands = if lanes.swapped { [B, A, C] } else { [A, B, C] };
        let role = |at: usize| lanes.role(at, operands.map(|x| axes[at].strides[x])) as usize;

        let run: usize = lane_axes.iter().map(|&at| axes[at].extent).product();
        let mut entries = [1; 4];
        entries[role(lane_axes[0])] = (run * element).div_ceil(shape.bytes);
        for at in (0..axes.len()).filter(|at| !lane_axes.contains(at)) {
            entries[role(at)] = axes[at].extent.saturating_mul(entries[role(at)]);
        }
        let [groups, rows, columns, sums] = entries;
        let block = BlockShape::best(lanes.kind, problem.number.complex, shape, [rows, columns, sums]);
        let short_stores =
            rows as f64 * columns as f64 * short_store_cycles(lanes.kind, run * element, shape);
        let arithmetic_cycles = groups as f64 * (block.cycles + short_stores);

        let mut estimate =
            Self { lanes, least_cycles: arithmetic_cycles, arithmetic_cycles, scattered: [false; 3] };
        for (seen_as, x) in operands.into_iter().enumerate() {
            if lanes.vectorises(seen_as) && packed(axes, lane_axes, x, element).0 < lane_axes.len() {
                let held = (0..axes.len()).filter(|at| axes[*at].strides[x] != 0 || lane_axes.contains(at));
                let bytes = held.fold(element as f64, |bytes, at| bytes * axes[at].extent as f64);
                estimate.scattered[x] = true;
                estimate.least_cycles += TILE_CYCLES + LEAST_COPY_CYCLES * bytes / shape.bytes as f64;
            }
        }
        estimate
    }

    /// Roughly the cycles of the arithmetic and the copies.
    pub(super) fn cycles(&self, problem: &Problem, shape: Shape) -> f64 {
        let copy = |x: usize| {
            TILE_CYCLES + TileCopy::cost(&self.copy_axes(problem, x), problem.number.bytes(), shape)
        };
        self.arithmetic_cycles + [A, B, C].into_iter().filter(|&x| self.scattered[x]).map(copy).sum::<f64>()
    }

    /// The axes of the copy between an operand and a buffer in which the lanes are fastest.
    fn copy_axes(&self, problem: &Problem, operand: usize) -> PerAxis<ByteAxis<2>> {
        let lane_axes = &self.lanes.axes;
        let others = fastest_first(&problem.axes, operand);
        let mut copy = PerAxis::new();
        let mut stride = problem.number.bytes() as isize;
        for &at in lane_axes.iter().chain(others.iter().filter(|at| !lane_axes.contains(at))) {
            let ByteAxis { extent, strides } = problem.axes[at];
            let strides = if operand == C { [stride, strides[C]] } else { [strides[operand], stride] };
            copy.push(ByteAxis { extent, strides });
            stride = stride.saturating_mul(extent as isize);
        }
        copy
    }
}
