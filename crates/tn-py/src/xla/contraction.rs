//! The forward and the reverse pass of a contraction.
//!
//! A program holds the whole recipe of its contraction, and no reference to an object. The compiled passes are only
//! a cache, so a program may outlive them, or come from another process.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;

use super::call::{Call, exactly};
use super::failure::{Failure, Result};
use super::recipe;
use super::registry::Registry;
use crate::differentiable::Differentiable;
use crate::error;
use crate::options::Name;

/// So many passes are kept for programs whose traces Python has dropped. More would hold more idle workspaces, but
/// such a program compiles its contractions again in each run if it has more different ones than this.
const KEPT_ORPHANS: usize = 256;

static COMPILED: Registry<tn::Differentiable> = Registry::new();
/// The passes that a handler had to compile, oldest first.
static ORPHANS: Mutex<VecDeque<Arc<tn::Differentiable>>> = Mutex::new(VecDeque::new());

/// The path, and each sliced mode with the extent of its slices.
type Plan = (Vec<[usize; 2]>, Vec<(Name, usize)>);

/// The plan of the forward pass, for a recipe.
#[pyfunction]
pub(crate) fn xla_plan(passes: &Differentiable) -> Plan {
    let plan = passes.0.plan();
    (plan.path(), plan.labelled_slices().into_iter().map(|(label, extent)| (label.into(), extent)).collect())
}

/// The passes of a recipe. The handlers use these very ones for as long as they live.
#[pyfunction]
pub(crate) fn xla_passes(py: Python<'_>, recipe: &str) -> error::Result<Differentiable> {
    let passes = py.detach(|| COMPILED.get(recipe).map_or_else(|| compile(recipe), Ok))?;
    Ok(Differentiable(passes))
}

fn compile(recipe: &str) -> tn::Result<Arc<tn::Differentiable>> {
    let passes = Arc::new(recipe::compile(recipe)?);
    COMPILED.insert(recipe.into(), &passes);
    Ok(passes)
}

fn passes_of(call: &Call<'_>) -> Result<Differentiable> {
    let recipe = call.attribute("recipe")?;
    if let Some(passes) = COMPILED.get(recipe) {
        return Ok(Differentiable(passes));
    }
    let passes = compile(recipe)?;
    let mut orphans = ORPHANS.lock().unwrap_or_else(PoisonError::into_inner);
    if orphans.len() == KEPT_ORPHANS {
        orphans.pop_front();
    }
    orphans.push_back(Arc::clone(&passes));
    Ok(Differentiable(passes))
}

/// Takes the operands, and gives the result and the tape.
pub(super) fn forward(call: Call<'_>) -> Result<()> {
    let passes = passes_of(&call)?;
    let [result, tape] = exactly(call.results)?;
    Ok(passes.forward_into(&call.arguments, result, tape)?)
}

/// Takes the operands, the tape and the cotangent, and gives the cotangent of each wanted operand.
pub(super) fn backward(call: Call<'_>) -> Result<()> {
    let passes = passes_of(&call)?;
    let [operands @ .., tape, cotangent] = &call.arguments[..] else {
        return Err(Failure::invalid("a reverse pass needs a tape and a cotangent"));
    };
    // JAX wants the plain transpose.
    let conjugate = false;
    Ok(passes.backward_into(operands, tape.view(), cotangent.view(), conjugate, call.results)?)
}
