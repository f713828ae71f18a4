//! Splitting a tensor in two, by QR or by a truncated SVD.

mod expression;
mod factors;
mod gram;
mod method;
mod randomized;

use self::expression::Split;
use self::factors::Factors;
pub use self::method::{DecomposeMethod, Normalization, Partition, SvdAlgorithm, SvdInfo, SvdMethod};
use crate::linalg;
use crate::{Network, NetworkOptions, Op, Operand, OptimizerOptions, Result, Tensor, TensorView, einsum};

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
    let method = method.into();
    let Some(axes) = split.permutation(tensor.rank()) else {
        return run(&split, &method, |contraction| einsum(contraction, [tensor]));
    };
    method.check()?;
    halve(&split, &method, tensor.transpose(&axes)?)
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
    method.check()?;
    halve(split, method, contract(&split.contraction())?.view())
}

/// Splits a tensor that has the left output's axes, and then the right one's.
fn halve(split: &Split<'_>, method: &DecomposeMethod, whole: TensorView<'_>) -> Result<Decomposition> {
    let (rows, columns) = whole.shape().split_at(split.left.labels.len());
    let shape = [rows.iter().product(), columns.iter().product()];
    let copy;
    let matrix = match whole.reshape(&shape) {
        Ok(matrix) => matrix,
        Err(_) => {
            copy = whole.to_tensor()?.reshape(&shape)?;
            copy.view()
        }
    };
    let unfolded = |left: &Tensor, right: &Tensor| -> Result<_> {
        let left = unfold(left, rows, split.left.bond)?;
        let right = unfold(&right.transpose(&[1, 0])?, columns, split.right.bond)?;
        Ok(Decomposition { left, s: None, right, info: None })
    };
    match method {
        DecomposeMethod::Qr => linalg::qr(&matrix).and_then(|(q, r)| unfolded(&q, &r)),
        DecomposeMethod::Svd(method) => {
            let factors = method.factors(&matrix)?;
            with_values(unfolded(&factors.u, &factors.vh)?, split, method, &factors)
        }
    }
}

/// A matrix whose columns are the bond, as a packed tensor with these other extents and the bond as axis `bond`.
fn unfold(matrix: &Tensor, extents: &[usize], bond: usize) -> Result<Tensor> {
    let mut axes: Vec<_> = (0..extents.len()).collect();
    axes.insert(bond, extents.len());
    matrix.reshape(&[extents, &matrix.shape()[1..]].concat())?.shuffle(&axes)
}

/// Normalises the singular values, and puts them where the partition says.
fn with_values(
    mut halves: Decomposition,
    split: &Split<'_>,
    method: &SvdMethod,
    factors: &Factors,
) -> Result<Decomposition> {
    halves.info = Some(factors.info);
    let mut values = method.normalized(&factors.values);
    let Some(partition) = method.partition else {
        halves.s =
            Some(Tensor::from(values).cast(halves.left.dtype().real())?.to_device(halves.left.device())?);
        return Ok(halves);
    };
    if factors.is_absorbed {
        // Only the normalisation is left to apply, and that is one factor for all.
        values = vec![values[0] / factors.values[0]];
    } else if partition == Partition::UV {
        values.iter_mut().for_each(|value| *value = value.sqrt());
    }
    let values = Tensor::from(values).cast(halves.left.dtype())?.to_device(halves.left.device())?;
    if partition != Partition::V {
        absorb(&mut halves.left, split.left.bond, &values)?;
    }
    if partition != Partition::U {
        absorb(&mut halves.right, split.right.bond, &values)?;
    }
    Ok(halves)
}

/// Multiplies a half by the values along its axis `bond`.
fn absorb(half: &mut Tensor, bond: usize, values: &Tensor) -> Result<()> {
    let mut shape = vec![1; half.rank()];
    shape[bond] = values.len();
    half.view_mut()?.update(Op::Mul, values.view().reshape(&shape)?)
}
