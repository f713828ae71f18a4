//! The ways to lay a contraction onto vectors: what the lanes run over, and each axis's part.

use smallvec::SmallVec;

use super::micro::Kind;
use super::{A, B, C, Problem};
use crate::tiling::{ByteAxis, PerAxis, fastest_first, filled, packed};

/// The lanes take no further axis once they fill this share of their vectors. A higher share wastes fewer
/// lanes, but more operands must then be repacked.
const FULL_LANES: f64 = 0.97;
/// An operand that spans more than this is not expected to stay in the thread's own cache.
pub(super) const CACHED_BYTES: usize = 512 << 10;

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
        let (axes, mut found) = (&problem.axes, SmallVec::<[Lanes; 8]>::new());
        for ((kind, swapped, member), x) in
            classes.into_iter().flat_map(|class| [C, A, B].map(|x| (class, x)))
        {
            let mut order = fastest_first(axes, x);
            // An axis that no operand has is the sum of a broadcast.
            order.extend((0..axes.len()).filter(|&at| x == A && axes[at].strides == [0; 3]));
            order.retain(|at| member(axes[*at].strides));
            let run = |count: usize| order[..count].iter().map(|&at| axes[at].extent).product::<usize>();
            let enough = (1..order.len())
                .find(|&count| filled(run(count), width) >= FULL_LANES)
                .unwrap_or(order.len());
            let contiguous = [A, B, C].map(|x| packed(axes, &order[..enough], x, problem.number.bytes()).0);
            for count in contiguous.into_iter().chain([enough]).filter(|&count| count > 0) {
                for lanes in (Lanes { kind, swapped, axes: order[..count].into() }).forms(axes) {
                    found.extend((!found.contains(&lanes)).then_some(lanes));
                }
            }
        }
        found
    }

    /// The kinds of kernel that can run over these lanes.
    fn forms(self, axes: &[ByteAxis<3>]) -> impl Iterator<Item = Lanes> + use<> {
        let lacks = |x: usize| self.axes.iter().all(|&at| axes[at].strides[x] == 0);
        let own = |x: usize| {
            let beside = (0..axes.len()).filter(|at| !self.axes.contains(at)).map(|at| axes[at]);
            beside
                .filter(|axis| axis.strides[C] != 0 && axis.strides[A + B - x] == 0)
                .map(|axis| axis.extent)
                .product::<usize>()
        };
        let forms = match self.kind {
            // Lanes that one operand lacks altogether are a broadcast, which is a candidate already.
            Kind::Lanewise if lacks(A) || lacks(B) => [None, None],
            Kind::Lanewise => {
                let paired = (own(A).min(own(B)) == 1).then(|| Lanes { kind: Kind::Paired, ..self.clone() });
                [paired, Some(Lanes { swapped: own(B) > own(A), ..self.clone() })]
            }
            _ => [Some(self), None],
        };
        forms.into_iter().flatten()
    }
}

impl Orientation {
    pub(super) fn new(problem: &Problem, lanes: Lanes) -> Self {
        let (mut axes, element) = (problem.axes.clone(), problem.number.bytes());
        let mut far = [A, B, C].map(|x| problem.cold[x] || problem.whole_bytes[x] > CACHED_BYTES);
        if lanes.swapped {
            far.swap(A, B);
            axes.iter_mut().for_each(|axis| axis.strides.swap(A, B));
        }
        let role = |(at, axis): (usize, &ByteAxis<3>)| match (axis.strides, lanes.kind) {
            ([_, _, 0], _) => Role::Sum,
            (_, Kind::Paired) => Role::Row,
            (_, Kind::Lanewise) if lanes.axes.contains(&at) => Role::Group,
            ([_, 0, _], _) => Role::Row,
            ([0, _, _], _) => Role::Column,
            _ => Role::Group,
        };
        let roles = axes.iter().enumerate().map(role).collect();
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
        (0..tile.len()).filter(|&at| tile[at] > 1 && test(at)).fold(1, |all, at| all.saturating_mul(tile[at]))
    }

    pub(super) fn in_role(&self, tile: &[usize], role: Role) -> usize {
        self.product(tile, |at| self.roles[at] == role)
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
