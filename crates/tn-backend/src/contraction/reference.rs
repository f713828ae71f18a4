//! The naive backend's pairs in other semirings, for which there is no `gemm` or `reduce` to fall back on.

use super::{Axis, Pair, Prepared, Program, Run, Signature};
use crate::{Error, Layout, Result, Scalar, Semiring, View};

pub(crate) struct ReferencePair {
    signature: Signature,
    semiring: Semiring,
    pair: Pair,
}

impl ReferencePair {
    /// Declines sum-product, and any program of more than one step.
    pub(crate) fn new(program: &Program) -> Result<Self> {
        let semiring = program.semiring();
        let pair = program.as_pair().filter(|_| semiring != Semiring::SumProduct);
        let pair = pair.ok_or(Error::Declined { method: "prepare" })?.clone();
        Ok(Self { signature: Signature::new(program, 0)?, semiring, pair })
    }
}

/// One operand's layout along all these axes, from where its view starts.
fn layout_along(axes: &[Axis], operand: usize, view: &View<'_>) -> Result<Layout> {
    let (shape, strides): (Vec<usize>, Vec<isize>) =
        axes.iter().map(|axis| (axis.extent, axis.strides[operand])).unzip();
    Ok(Layout::strided(&shape, &strides, view.layout().offset())?)
}

impl Prepared for ReferencePair {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn run(&self, run: Run<'_, '_>) -> Result<()> {
        let Self { semiring, ref pair, .. } = *self;
        if pair.reach()[2].is_empty() {
            return Ok(());
        }
        let overwrites = run.factors()[1].is_zero();
        let (inputs, _, outputs) = run.into_parts();
        let terms: usize = pair.summed().iter().map(|axis| axis.extent).product();
        let num_factors = if terms == 0 { 0 } else { 1 + usize::from(pair.has_b()) };

        // A pair's summed axes come last, so each result takes the next `terms` elements of each factor.
        let mut views = Vec::new();
        for (operand, input) in inputs.iter().enumerate().take(num_factors) {
            views.push(input.with_layout(layout_along(pair.axes(), operand, input)?)?);
        }
        let mut factors = views.iter().map(View::scalars).collect::<Result<Vec<_>>>()?;
        let mut next_term = || {
            let values = factors.iter_mut().filter_map(Iterator::next);
            values.fold(semiring.one(), |product, value| semiring.multiply(product, value.to()))
        };
        let kept = &pair.axes()[..pair.axes().len() - pair.summed().len()];
        let layout = layout_along(kept, 2, &outputs[0].view())?;
        outputs[0].reborrow().with_layout(layout)?.update(|old| {
            let start = if overwrites { semiring.zero() } else { old.to() };
            Scalar::Real((0..terms).fold(start, |sum, _| semiring.add(sum, next_term())))
        })
    }
}
