//! Measurements: of one qubit, which changes the state, and of many shots, which does not.

use super::budget::Budget;
use super::chain::Chain;
use super::prefixes::Prefixes;
use super::site::{act, squared_norms};
use crate::Result;
use crate::matrix::Matrix;
use crate::sample::random;

/// A batch of shots has about this many elements on the largest bond. More leave the cache; fewer make more calls.
const BATCH_ELEMENTS: usize = 1 << 15;
/// A batch has at least this many shots, since a product with fewer rows is slow, unless there are fewer in all.
const MIN_BATCH_SHOTS: usize = 128;
/// Shots are cut into at least this many batches if there are enough, so that threads have something to share.
const MIN_BATCHES: usize = 4;
/// For each shot, a batch holds this many vectors on the largest bond: one before a site, two after it, and the chosen one.
const VECTORS_PER_SHOT: usize = 4;

/// The probability that measuring a qubit gives 1.
pub(super) fn probability_of_one(chain: &mut Chain, qubit: usize, budget: &mut Budget<'_>) -> Result<f64> {
    let site = chain.order.site_of(qubit);
    chain.distrust();
    chain.orthogonalise(site + 1, budget)?;
    chain.weigh(site, budget)?;
    let weights = squared_norms(&chain.weight(site).times(&chain.sites()[site])?, &[0, 2])?;
    Ok(weights[1] / (weights[0] + weights[1]))
}

/// Keeps the part of the state in which a qubit is `outcome`, and which has this `probability`.
pub(super) fn collapse(chain: &mut Chain, qubit: usize, outcome: bool, probability: f64) -> Result<()> {
    let site = chain.order.site_of(qubit);
    let factor = |bit: bool| if bit == outcome { probability.sqrt().recip() } else { 0.0 };
    let projector = Matrix::diagonal([factor(false).into(), factor(true).into()]);
    chain.replace(site, act(projector.entries(), &chain.sites()[site])?);
    Ok(())
}

/// Outcomes of measuring `qubits` in a canonical chain, with one row for each shot.
pub(super) fn draw(
    chain: &Chain,
    qubits: &[usize],
    shots: usize,
    seed: u64,
    budget: &mut Budget<'_>,
) -> Result<Vec<u8>> {
    let mut bits = vec![0; shots * qubits.len()];
    let Some(last_site) = qubits.iter().map(|&qubit| chain.order.site_of(qubit)).max() else {
        return Ok(bits);
    };
    let mut columns = vec![None; last_site + 1];
    for (column, &qubit) in qubits.iter().enumerate() {
        columns[chain.order.site_of(qubit)] = Some(column);
    }

    let extent = chain.max_extent();
    let batch_shots = (BATCH_ELEMENTS / extent).min(shots.div_ceil(MIN_BATCHES)).max(MIN_BATCH_SHOTS);
    let batch_bytes = chain.bytes_of((batch_shots.min(shots) * VECTORS_PER_SHOT * extent) as f64);
    let what = || format!("drawing shots at a bond of {extent}");
    budget.check(chain.bytes() + batch_bytes, what, "lower max_extent, or raise the limit")?;
    let num_fitting = ((budget.room() - chain.bytes()) / batch_bytes) as usize;
    let at_a_time = budget.resources().device().threads().min(num_fitting).max(1);

    let mut batches: Vec<_> = bits.chunks_mut(batch_shots * qubits.len()).enumerate().collect();
    for group in batches.chunks_mut(at_a_time) {
        budget.advance((group[0].0 * batch_shots) as f64 / shots as f64)?;
        budget.resources().for_each(group, |_, (number, rows)| {
            let mut rng = random::stream(seed, *number as u64);
            draw_batch(chain, &columns, rows.chunks_mut(qubits.len()).collect(), &mut rng)
        })?;
    }
    Ok(bits)
}

/// Draws the first sites of the chain for some shots at once. The bit of each site goes to its column, if it has one.
fn draw_batch(
    chain: &Chain,
    columns: &[Option<usize>],
    mut shots: Vec<&mut [u8]>,
    rng: &mut random::Rng,
) -> Result<()> {
    let mut prefixes = Prefixes::new(shots.len(), &chain.sites()[0])?;
    for (site, column) in chain.sites().iter().zip(columns) {
        prefixes.open(site)?;
        let weights = squared_norms(prefixes.rows(), &[2])?;
        let is_one =
            |&row: &usize| rng.f64() < weights[2 * row + 1] / (weights[2 * row] + weights[2 * row + 1]);
        let bits: Vec<bool> = prefixes.row_of().iter().map(is_one).collect();
        if let Some(column) = *column {
            shots.iter_mut().zip(&bits).for_each(|(shot, &bit)| shot[column] = bit.into());
        }
        // Every row returns to the norm 1, so that the probability of a long string cannot underflow.
        let origins = prefixes.fix(bits.into_iter())?;
        prefixes.scale(origins.into_iter().map(|origin| weights[origin].sqrt().recip()).collect())?;
    }
    Ok(())
}
