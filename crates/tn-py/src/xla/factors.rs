//! The thin SVD and QR of each matrix in a batch.
//!
//! The factorisations allocate their own factors, in the layout that suits them, so these are copied to XLA's buffers.

use tn::linalg::{self, SvdOptions};
use tn::{Tensor, TensorView};

use super::batch;
use super::call::{Call, exactly};
use super::failure::Result;

/// Takes the matrices, and gives `U`, the singular values and `Vh`.
pub(super) fn svd(call: Call<'_>) -> Result<()> {
    factorise(call, |matrix| {
        let svd = linalg::svd(matrix, SvdOptions::default())?;
        Ok([
            svd.u.expect("thin vectors are the default"),
            svd.s,
            svd.vh.expect("thin vectors are the default"),
        ])
    })
}

/// Takes the matrices, and gives `Q` and `R`.
pub(super) fn qr(call: Call<'_>) -> Result<()> {
    factorise(call, |matrix| linalg::qr(matrix).map(<[Tensor; 2]>::from))
}

fn factorise<const N: usize>(
    call: Call<'_>,
    factors: impl Fn(TensorView<'_>) -> tn::Result<[Tensor; N]>,
) -> Result<()> {
    let [matrices] = exactly(call.arguments)?;
    batch::for_each(&matrices, 2, call.results, |matrix, results| {
        for (mut result, factor) in exactly::<_, N>(results)?.into_iter().zip(factors(matrix)?) {
            result.assign(&factor)?;
        }
        Ok(())
    })
}
