//! Which elements of its inputs and outputs a program touches.
//!
//! A span is enough to know of memory that is borrowed whole. But the gaps in a strided view of
//! foreign memory may belong to another borrow, so there each step's strides are checked too.

use std::ops::Range;

use super::pair::layout;
use super::{Axis, Place, Program};
use crate::Layout;

/// One operand of one step.
#[derive(Debug, PartialEq, Eq)]
struct Walk {
    place: Place,
    /// Whether it is the step's `a`, `b` or result, as an index into an axis's strides.
    operand: usize,
    /// The step's part of [`Walks::axes`].
    axes: Range<usize>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Walks {
    /// Sorted by place.
    walks: Vec<Walk>,
    axes: Vec<Axis>,
}

impl Walks {
    pub(super) fn of(program: &Program) -> Self {
        let mut all = Self::default();
        for step in program.steps() {
            let (a, b, result) = step.places();
            let start = all.axes.len();
            for (operand, place) in [Some(a), b, Some(result)].into_iter().enumerate() {
                let Some(place @ (Place::Input(_) | Place::Output(_))) = place else { continue };
                if all.axes.len() == start {
                    all.axes.extend(step.axes_of_all_iterations());
                }
                all.walks.push(Walk { place, operand, axes: start..all.axes.len() });
            }
        }
        all.walks.sort_by_key(|walk| walk.place);
        all
    }

    /// Whether the steps touch only elements of `view`, which is the layout of the operand at `place`.
    pub(super) fn stay_within(&self, place: Place, view: &Layout) -> bool {
        let first = self.walks.partition_point(|walk| walk.place < place);
        self.walks[first..].iter().take_while(|walk| walk.place == place).all(|walk| {
            layout(&self.axes[walk.axes.clone()], walk.operand, 0)
                .and_then(|touched| touched.with_offset(view.offset()))
                .is_ok_and(|touched| view.contains_exactly(&touched))
        })
    }
}
