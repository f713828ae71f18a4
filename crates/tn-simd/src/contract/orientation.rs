//! The ways to lay a contraction onto vectors: what the lanes run over, and each axis's part.

use smallvec::SmallVec;

use super::micro::Kind;
use super::{A, B, C, Problem};
use crate::caches;
use crate::tiling::{ByteAxis, PerAxis, fastest_first, filled, packed};

/// The lanes take no further axis once they fill this share of their vectors. A higher share wastes fewer
/// lanes, but more operands must then be repacked.
const FULL_LANES: f64 = 0.97;

/// An operand that spans more than this is not expected to stay in the thread's own cache.
pub(super) fn cached_bytes() -> usize {
    caches::second_level() / 2
}

/// The part that an axis plays in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Group,
    Row,
    Column,
    Sum,
}

impl Role {
    pub(super) const ALL: [Role; 4] = [Role::Group, Role::Row, Role::Column, Role::Sum];
}

/// What the lanes run over.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Lanes {
    pub kind: Kind,
    /// Whether `a` and `b` have changed places.
    pub swapped: bool,
    /// Fastest first. A tile holds all but the last whole.
    pub axes: PerAxis<usize>,
}

/// A problem as one choice of lanes sees it, with `a` and `b` swapped if need be.
#[derive(Clone, Debug)]
pub(super) struct Orientation {
    pub lanes: Lanes,
    pub axes: PerAxis<ByteAxis<3>>,
    pub roles: PerAxis<Role>,
    pub element: usize,
    /// The operands that come from beyond the thread's own cache.
    pub far: [bool; 3],
    /// The operands that the kernel moves by vectors, and whose lanes are not contiguous.
    pub scattered: [bool; 3],
}

impl Lanes {
    /// Whether the kernel moves this operand by vectors.
    pub(super) fn vectorises(&self, operand: usize) -> bool {
        !matches!((self.kind, operand), (Kind::Broadcast, B) | (Kind::Dot, C))
    }

    /// For each class of axes and each operand: its fastest axes of that class, as far as they are
    /// contiguous in some operand, or as far as it takes to fill vectors of `width`.
    pub(super) fn candidates(problem: &Problem, width: usize) -> SmallVec<[Lanes; 8]> {
        type Member = fn([isize; 3]) -> bool;
        let classes: [(Kind, bool, Member); 5] = [
            (Kind::Broadcast, false, |s| s[C] != 0 && s[B] == 0),
            (Kind::Broadcast, true, |s| s[C] != 0 && s[A] == 0 && s[B] != 0),
            (Kind::Lanewise, false, |s| s[C] != 0 && s[A] != 0 && s[B] != 0),
            (Kind::Lanewise, false, |s| s[C] != 0),
            (Kind::Dot, false, |s| s[C] == 0),
        ];
        let axes = &problem.axes[..];
        let mut orders = [C, A, B].map(|x| fastest_first(axes, x));
        // An axis that no operand has is the sum of a broadcast, and is listed with those of `a`.
        orders[1].extend((0..axes.len()).filter(|&at| axes[at].strides == [0; 3]));
        let mut found = SmallVec::<[Lanes; 8]>::new();
        for (kind, swapped, member) in classes {
            let orders = orders.each_ref().map(|order| enough_for_a_vector(axes, order, member, width));
            for (at, order) in orders.iter().enumerate() {
                if order.is_empty() || orders[..at].contains(order) {
                    continue;
                }
                let contiguous = |x: usize| packed(axes, order, x, problem.number.bytes()).0;
                let counts = match order.len() {
                    1 => [1, 0, 0, 0],
                    all => [contiguous(A), contiguous(B), contiguous(C), all],
                };
                for count in counts.into_iter().filter(|&count| count > 0) {
                    let over = &order[..count];
                    for (kind, swapped) in forms(axes, over, kind, swapped).into_iter().flatten() {
                        let is_same = |known: &Lanes| {
                            known.kind == kind && known.swapped == swapped && *known.axes == *over
                        };
                        if !found.iter().any(is_same) {
                            found.push(Lanes { kind, swapped, axes: PerAxis::from_slice(over) });
                        }
                    }
                }
            }
        }
        found
    }

    /// The part that axis `at` plays, given its strides after any swap.
    pub(super) fn role(&self, at: usize, strides: [isize; 3]) -> Role {
        match (strides, self.kind) {
            ([_, _, 0], _) => Role::Sum,
            (_, Kind::Paired) => Role::Row,
            (_, Kind::Lanewise) if self.axes.contains(&at) => Role::Group,
            ([_, 0, _], _) => Role::Row,
            ([0, _, _], _) => Role::Column,
            _ => Role::Group,
        }
    }
}

/// The kinds of kernel that can run over these lanes of one class, each with whether it swaps `a` and `b`.
fn forms(axes: &[ByteAxis<3>], lanes: &[usize], kind: Kind, swapped: bool) -> [Option<(Kind, bool)>; 2] {
    if kind != Kind::Lanewise {
        return [Some((kind, swapped)), None];
    }
    // Lanes that one operand lacks altogether are a broadcast, which is a candidate already.
    let lacks = |x: usize| lanes.iter().all(|&at| axes[at].strides[x] == 0);
    if lacks(A) || lacks(B) {
        return [None, None];
    }
    let [own_a, own_b] = [B, A].map(|other| {
        let beside = (0..axes.len()).filter(|at| !lanes.contains(at)).map(|at| axes[at]);
        let own = beside.filter(|axis| axis.strides[C] != 0 && axis.strides[other] == 0);
        own.map(|axis| axis.extent).product::<usize>()
    });
    [(own_a.min(own_b) == 1).then_some((Kind::Paired, swapped)), Some((kind, own_b > own_a))]
}

/// The first axes of `order` that are members of a class, as many as it takes to fill vectors of `width`.
fn enough_for_a_vector(
    axes: &[ByteAxis<3>],
    order: &[usize],
    member: fn([isize; 3]) -> bool,
    width: usize,
) -> PerAxis<usize> {
    let mut taken = PerAxis::new();
    let mut run = 1;
    for &at in order.iter().filter(|&&at| member(axes[at].strides)) {
        taken.push(at);
        run *= axes[at].extent;
        if filled(run, width) >= FULL_LANES {
            break;
        }
    }
    taken
}

impl Orientation {
    pub(super) fn new(problem: &Problem, lanes: Lanes) -> Self {
        let mut axes = PerAxis::from_slice(&problem.axes);
        let element = problem.number.bytes();
        let mut far = [A, B, C].map(|x| problem.cold[x] || problem.whole_bytes[x] > cached_bytes());
        if lanes.swapped {
            far.swap(A, B);
            axes.iter_mut().for_each(|axis| axis.strides.swap(A, B));
        }
        let roles = axes.iter().enumerate().map(|(at, axis)| lanes.role(at, axis.strides)).collect();
        let scattered = [A, B, C]
            .map(|x| lanes.vectorises(x) && packed(&axes, &lanes.axes, x, element).0 < lanes.axes.len());
        Self { lanes, axes, roles, element, far, scattered }
    }

    pub(super) fn lane_role(&self) -> Role {
        self.roles[self.lanes.axes[0]]
    }

    /// Whether the kernel sees the operand vary, or repeat, along axis `at`.
    pub(super) fn holds(&self, operand: usize, at: usize) -> bool {
        self.axes[at].strides[operand] != 0 || self.lanes.vectorises(operand) && self.lanes.axes.contains(&at)
    }

    /// The product of the tile's extents over the axes that `test` accepts.
    pub(super) fn product(&self, tile: &[usize], test: impl Fn(usize) -> bool) -> usize {
        let counted = tile.iter().enumerate().filter(|&(at, &extent)| extent > 1 && test(at));
        counted.fold(1, |all, (_, &extent)| all.saturating_mul(extent))
    }

    pub(super) fn in_role(&self, tile: &[usize], role: Role) -> usize {
        let roles = &self.roles[..];
        self.product(tile, |at| roles[at] == role)
    }

    /// The bytes of the operand's tile, as the kernel sees it.
    pub(super) fn bytes(&self, tile: &[usize], operand: usize) -> usize {
        self.element.saturating_mul(self.product(tile, |at| self.holds(operand, at)))
    }

    /// The number of tiles that threads can share: along the sums, or else along the result.
    pub(super) fn shared_tiles(&self, tile: &[usize], sums: bool) -> usize {
        let shared = (0..tile.len()).filter(|&at| (self.roles[at] == Role::Sum) == sums);
        shared.fold(1, |all, at| all.saturating_mul(self.axes[at].extent.div_ceil(tile[at])))
    }
}
