//! Buffers whose leading axes are a batch.

use tn::{TensorView, TensorViewMut};

use super::failure::{Failure, Result};

/// Calls `work` on each item of the batch, which has the last `rank` axes of `argument`, and on its part of each result.
pub(super) fn for_each(
    argument: &TensorView<'_>,
    rank: usize,
    mut results: Vec<TensorViewMut<'_>>,
    mut work: impl FnMut(TensorView<'_>, Vec<TensorViewMut<'_>>) -> Result<()>,
) -> Result<()> {
    let leading = argument.shape().len().checked_sub(rank);
    let leading =
        leading.ok_or_else(|| Failure::invalid(format!("the argument needs {rank} axes or more")))?;
    let batch = &argument.shape()[..leading];
    let count: usize = batch.iter().product();
    let flat = |shape: &[usize]| match shape.strip_prefix(batch) {
        Some(item) => Ok([&[count], item].concat()),
        None => Err(Failure::invalid(format!("the shape {shape:?} does not begin with the batch {batch:?}"))),
    };
    let argument = argument.reshape(&flat(argument.shape())?)?;
    let shapes = results.iter().map(|result| flat(result.shape())).collect::<Result<Vec<_>>>()?;
    for index in 0..count {
        let item = [tn::Select::Index(index as isize)];
        let parts = results.iter_mut().zip(&shapes);
        let parts = parts.map(|(result, shape)| result.reborrow().reshape(shape)?.slice(&item));
        work(argument.slice(&item)?, parts.collect::<tn::Result<_>>()?)?;
    }
    Ok(())
}
