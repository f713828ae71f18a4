//! Networks and `einsum`, against a sum over all indices, closed forms and NumPy's recorded answers.

mod backends;
mod corners;
mod differentiable;
mod executables;
mod execution;
mod fusion;
mod integers;
mod modular;
mod options;
mod random;
mod scaled;
mod semirings;
mod threads;
mod underflow;

use tn::{Device, Tensor};

/// 1, 2, 3 and so on, in logical order.
fn seq(shape: &[usize]) -> Tensor {
    Tensor::from_vec((1..=shape.iter().product()).map(|n: usize| n as f64).collect(), shape).unwrap()
}

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.to_vec().unwrap()
}

/// The reference, and every host backend that is compiled in.
fn hosts() -> Vec<Device> {
    [Device::naive(), Device::default()].into_iter().chain(Device::named("cpu")).collect()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: tn::Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// Seeded values between -1 and 1.
fn random_tensor(shape: &[usize], seed: u64) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(seed);
    Tensor::from_vec((0..shape.iter().product()).map(|_: usize| 2.0 * rng.f64() - 1.0).collect(), shape)
        .unwrap()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    let scale = expected.iter().fold(1.0, |most: f64, value| most.max(value.abs()));
    let is_close = |(found, expected): (&f64, &f64)| (found - expected).abs() < 1e-11 * scale;
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_close),
        "{found:?}, not {expected:?}"
    );
}
