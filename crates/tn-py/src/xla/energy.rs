//! A circuit's energy and its gradient, for each vector of parameters in a batch.
//!
//! A program names its energy by a random key, so in another process it finds none, and never a wrong one. Python
//! makes the program own the energy.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::SystemTime;

use tn::{DType, NetworkOptions, TensorView};

use super::abi::Code;
use super::batch;
use super::call::{Call, exactly};
use super::failure::{Failure, Result};
use super::registry::Registry;
use crate::energy::SharedEnergy;

static ENERGIES: Registry<SharedEnergy> = Registry::new();

/// A new key, under which the handler finds this energy.
pub(crate) fn publish_energy(energy: &Arc<SharedEnergy>) -> String {
    // The children of a fork share the hasher's seed, but not their process numbers.
    let random = || RandomState::new().hash_one((std::process::id(), SystemTime::now()));
    let key = format!("{:016x}{:016x}", random(), random());
    ENERGIES.insert(key.clone(), energy);
    key
}

/// Takes the parameters, and gives the value. If there is a second result, that is the gradient.
pub(super) fn evaluate(call: Call<'_>) -> Result<()> {
    let shared = ENERGIES.get(call.attribute("key")?).ok_or_else(|| Failure {
        code: Code::NotFound,
        message: "this program's energy is not in this process: trace and compile the program here".into(),
    })?;
    let [parameters] = exactly(call.arguments)?;
    // The energy's own options would report to Python.
    let options = NetworkOptions::new();
    let mut energy = shared.turn();
    batch::for_each(&parameters, 1, call.results, |parameters, mut results| {
        let values = parameters.cast(DType::F64)?.to_vec()?;
        match &mut results[..] {
            [result] => result.assign(energy.value(&values, &options)?)?,
            [result, slopes] => {
                let (value, gradient) = energy.value_and_gradient(&values, &options)?;
                result.assign(value)?;
                slopes.assign(TensorView::from_slice(&gradient, &[gradient.len()])?)?;
            }
            _ => return Err(Failure::invalid("an energy has one result or two")),
        }
        Ok(())
    })
}
