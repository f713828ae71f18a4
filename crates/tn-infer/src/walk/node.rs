//! The weights at one node of a tree, kept so that none is lost to the floating range.

use tn::{Resources, Semiring, Tensor};

use super::step::{Step, Sum};
use crate::Result;

/// The entries of a linear node lie between this and its reciprocal, or are zero. A product of two then has all its
/// digits, and no sum of such products overflows.
const LEAST: f64 = 1e-140;

pub(crate) struct Node {
    /// Packed, on the host.
    tensor: Tensor,
    /// The entries are the weights over e to this power. Without it, they are the weights' natural logarithms.
    log_scale: Option<f64>,
}

impl Node {
    /// Weights that will be added are made linear if their range allows it, since such steps are much faster.
    pub(super) fn from_logs(logs: Tensor, sum: Sum) -> Result<Self> {
        let mut node = Self { tensor: logs, log_scale: None };
        if sum == Sum::Add {
            let (least, largest) = range(node.entries(), f64::NEG_INFINITY);
            if least - largest >= LEAST.ln() {
                let scale = largest.max(f64::MIN);
                node.map(|log| (log - scale).exp())?;
                node.log_scale = Some(scale);
            }
        }
        Ok(node)
    }

    /// The result of a step. It leaves both operands linear, or both as logarithms.
    pub(super) fn of_step(
        step: &Step,
        [a, b]: [&mut Self; 2],
        sum: Sum,
        resources: &Resources,
    ) -> Result<Self> {
        if let (Some(scale_a), Some(scale_b)) = (a.log_scale, b.log_scale) {
            let tensor = step.contract([&a.tensor, &b.tensor], Semiring::SumProduct, resources)?;
            return Self::from_linear(tensor, scale_a + scale_b);
        }
        a.take_logs()?;
        b.take_logs()?;
        let semiring = if sum == Sum::Max { Semiring::MaxPlus } else { Semiring::LogSumExp };
        Self::from_logs(step.contract([&a.tensor, &b.tensor], semiring, resources)?, sum)
    }

    fn from_linear(tensor: Tensor, log_scale: f64) -> Result<Self> {
        let mut node = Self { tensor, log_scale: Some(log_scale) };
        let (least, largest) = range(node.entries(), 0.0);
        if least >= LEAST && largest <= 1.0 / LEAST {
            return Ok(node);
        }
        if least / largest >= LEAST {
            node.map(|weight| weight / largest)?;
            node.log_scale = Some(log_scale + largest.ln());
        } else {
            node.take_logs()?;
        }
        Ok(node)
    }

    pub(crate) fn is_linear(&self) -> bool {
        self.log_scale.is_some()
    }

    pub(crate) fn entries(&self) -> &[f64] {
        self.tensor.as_slice().expect("a node is packed, and on the host")
    }

    /// The natural logarithm of its only weight.
    pub(super) fn log_item(&self) -> f64 {
        let entry = self.entries()[0];
        self.log_scale.map_or(entry, |scale| scale + entry.ln())
    }

    fn take_logs(&mut self) -> Result<()> {
        self.log_scale.take().map_or(Ok(()), |scale| self.map(|weight| weight.ln() + scale))
    }

    fn map(&mut self, change: impl Fn(f64) -> f64) -> Result<()> {
        self.tensor.as_mut_slice::<f64>()?.iter_mut().for_each(|entry| *entry = change(*entry));
        Ok(())
    }
}

/// The least and the largest of the entries that are above `zero`. With none, they are infinity and `zero`.
fn range(entries: &[f64], zero: f64) -> (f64, f64) {
    entries.iter().fold((f64::INFINITY, zero), |(least, largest), &entry| {
        (
            if entry > zero && entry < least { entry } else { least },
            if entry > largest { entry } else { largest },
        )
    })
}
