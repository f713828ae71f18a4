//! The loops of one contraction step and the places of its operands, for planners and backends alike.

/// One loop of a contraction. A stride of 0 means that the operand lacks the axis, so an axis is
/// summed where the result's stride is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// The number of indices.
    pub extent: usize,
    /// Strides in elements: of `a`, of `b` and of the result.
    pub strides: [isize; 3],
}

/// Where an operand of a step has its element with all indices 0. Offsets are in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    /// The run's input of this number.
    Input(usize),
    /// The run's output of this number.
    Output(usize),
    /// The arena, at this offset.
    Arena(usize),
    /// The running thread's scratch area, at this offset.
    Scratch(usize),
}
