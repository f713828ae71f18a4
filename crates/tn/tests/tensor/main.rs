//! Tensors as a user meets them, against values worked out by hand or by NumPy's rules.

mod arithmetic;
#[cfg(feature = "linalg")]
mod decompose;
mod devices;
#[cfg(feature = "linalg")]
mod linalg;
#[cfg(feature = "linalg")]
mod truncated;
mod views;

use tn::Tensor;

/// 1, 2, 3 and so on, last axis fastest.
fn seq(shape: &[usize]) -> Tensor {
    Tensor::from_vec((1..=shape.iter().product()).map(|value: usize| value as f64).collect(), shape).unwrap()
}

fn values(tensor: tn::Result<Tensor>) -> Vec<f64> {
    tensor.unwrap().cast(tn::DType::F64).unwrap().to_vec().unwrap()
}

/// The largest difference between two tensors of one shape, or NaN.
#[cfg(feature = "linalg")]
fn distance(found: &Tensor, expected: &Tensor) -> f64 {
    assert_eq!(found.shape(), expected.shape());
    values((found - expected).and_then(|difference| difference.abs()?.max()))[0]
}
