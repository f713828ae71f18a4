//! Splitting a tensor in two, by QR or by a truncated SVD.

mod expression;
mod method;

use self::expression::Split;
pub use self::method::{DecomposeMethod, Normalization, Partition, SvdInfo, SvdMethod};
use crate::linalg::{self, SvdOptions};
use crate::{
    DType, Error, Network, NetworkOptions, Operand, OptimizerOptions, Result, Tensor, TensorView, einsum,
};

/// The two halves of a tensor, whose axes are in the order of the expression's outputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decomposition {
    /// `Q` or `U`.
    pub left: Tensor,
    /// The singular values that were kept, unless a [`Partition`] has absorbed them. QR has none.
    pub s: Option<Tensor>,
    /// `R` or `Vh`.
    pub right: Tensor,
    /// What an SVD's truncation did.
    pub info: Option<SvdInfo>,
}

/// Splits a tensor as an expression such as `ijk->ix,xjk` says. The one label that both outputs have is the
/// new bond; each of the tensor's labels goes to one of them.
///
/// ```
/// use tn::{Partition, SvdMethod, Tensor};
///
/// let tensor = Tensor::from_vec(vec![3.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 4.0], &[2, 2, 2])?;
/// let halves = tn::decompose("ijk->ix,xjk", &tensor, SvdMethod::new().max_extent(1).partition(Partition::V))?;
/// assert_eq!((halves.left.shape(), halves.right.shape()), (&[2, 1][..], &[1, 2, 2][..]));
/// assert!((halves.info.unwrap().discarded_weight - 9.0 / 25.0).abs() < 1e-15);
/// # Ok::<(), tn::Error>(())
/// ```
pub fn decompose<'a>(
    expression: &str,
    tensor: impl Into<TensorView<'a>>,
    method: impl Into<DecomposeMethod>,
) -> Result<Decomposition> {
    let (split, tensor) = (Split::parse(expression)?, tensor.into());
    split.check_nothing_is_summed()?;
    run(&split, &method.into(), |contraction| einsum(contraction, [tensor]))
}

/// Contracts operands and splits the result, as an expression such as `ai,ijk,jb->abx,xk` says.
///
/// The contraction is that of [`einsum`]. For a memory limit or other options, see [`contract_decompose_with`].
pub fn contract_decompose<'a>(
    expression: &str,
    operands: impl IntoIterator<Item: Into<TensorView<'a>>>,
    method: impl Into<DecomposeMethod>,
) -> Result<Decomposition> {
    run(&Split::parse(expression)?, &method.into(), |contraction| einsum(contraction, operands))
}

/// [`contract_decompose`], with the contraction of a [`Network`] that has these options and this search.
///
/// The memory limit, progress and cancelling apply to the search and the contraction. The factorisation that
/// follows runs to its end, on the operands' device, and takes a few times the memory of the contracted tensor.
///
/// ```
/// use tn::{DecomposeMethod, MemoryLimit, NetworkOptions, OptimizerOptions, Tensor};
///
/// let a = Tensor::from_vec(vec![1.0; 64], &[8, 8])?;
/// let network = NetworkOptions::new().memory_limit("1 MiB".parse::<MemoryLimit>()?);
/// let search = OptimizerOptions::new().samples(4);
/// let halves = tn::contract_decompose_with("ij,jk,kl->ix,xl", [&a, &a, &a], DecomposeMethod::Qr, network, &search)?;
/// assert_eq!(halves.left.shape(), [8, 8]);
/// # Ok::<(), tn::Error>(())
/// ```
pub fn contract_decompose_with<'a>(
    expression: &str,
    operands: impl IntoIterator<Item: Into<Operand<'a>>>,
    method: impl Into<DecomposeMethod>,
    options: NetworkOptions,
    optimizer: &OptimizerOptions,
) -> Result<Decomposition> {
    run(&Split::parse(expression)?, &method.into(), |contraction| {
        // The network's workspace is freed before the factorisation takes its own.
        let mut network = Network::with_options(contraction, operands, options)?;
        network.contract_path(optimizer)?;
        network.contract()
    })
}

/// Splits the tensor that `contract` gives for an einsum expression.
fn run(
    split: &Split<'_>,
    method: &DecomposeMethod,
    contract: impl FnOnce(&str) -> Result<Tensor>,
) -> Result<Decomposition> {
    if let DecomposeMethod::Svd(method) = method {
        method.check()?;
    }
    let whole = contract(&split.contraction())?;
    let (rows, columns) = whole.shape().split_at(split.left.labels.len());
    let matrix = whole.reshape(&[rows.iter().product(), columns.iter().product()])?;
    let halves = match method {
        DecomposeMethod::Qr => {
            let (left, right) = linalg::qr(&matrix)?;
            Decomposition { left, s: None, right, info: None }
        }
        DecomposeMethod::Svd(method) => truncated_svd(&matrix, method)?,
    };
    let left = unfold(&halves.left, rows, split.left.bond)?;
    let right = unfold(&halves.right.transpose(&[1, 0])?, columns, split.right.bond)?;
    Ok(Decomposition { left, right, ..halves })
}

/// A matrix whose columns are the bond, as a packed tensor with these other extents and the bond as axis `bond`.
fn unfold(matrix: &Tensor, extents: &[usize], bond: usize) -> Result<Tensor> {
    let mut axes: Vec<_> = (0..extents.len()).collect();
    axes.insert(bond, extents.len());
    matrix.reshape(&[extents, &matrix.shape()[1..]].concat())?.shuffle(&axes)
}

fn truncated_svd(matrix: &Tensor, method: &SvdMethod) -> Result<Decomposition> {
    let options = method.driver.map_or(SvdOptions::default(), |driver| SvdOptions::default().driver(driver));
    let linalg::Svd { u: Some(u), s, vh: Some(vh) } = linalg::svd(matrix, options)? else {
        unreachable!("the default options ask for both sides")
    };
    let mut values = s.to_device(&crate::Device::default())?.cast(DType::F64)?.to_vec::<f64>()?;
    if values.iter().any(|value| !value.is_finite()) {
        return Err(Error::invalid("decompose", format!("the singular values overflow {}", s.dtype())));
    }
    let info = method.truncate(&mut values);
    let (mut left, mut right) = (u.narrow(1, 0..values.len())?, vh.narrow(0, 0..values.len())?);
    if method.partition == Some(Partition::UV) {
        values.iter_mut().for_each(|value| *value = value.sqrt());
    }
    let kept = Tensor::from(values).cast(s.dtype())?.to_device(matrix.device())?;
    if matches!(method.partition, Some(Partition::U | Partition::UV)) {
        left = (&left * &kept)?;
    }
    if matches!(method.partition, Some(Partition::V | Partition::UV)) {
        right = (&right * &kept.reshape(&[kept.len(), 1])?)?;
    }
    Ok(Decomposition { left, s: method.partition.is_none().then_some(kept), right, info: Some(info) })
}
