//! Overlaps and expectation values, by contracting a bra with a ket from the left.
//!
//! An environment is that contraction up to some bond: a matrix whose rows are the bra's bond and whose columns are
//! the ket's. In a canonical chain the sites to its right contract to the identity, so its trace is the result. The
//! trace of a state's own environment stays 1, which is why long chains do not underflow.

use smallvec::SmallVec;
use tn::{Complex64, Tensor};

use super::budget::Budget;
use super::chain::Chain;
use super::site::{absorb_left, act, download, product, tall, transposed};
use crate::observable::Pauli;
use crate::{Observable, Result};

/// The contraction of a bra and a ket over their first few sites.
#[derive(Clone)]
struct Environment {
    matrix: Tensor,
    /// The first site that it lacks.
    site: usize,
}

impl Environment {
    fn empty(model: &Tensor) -> Result<Self> {
        Ok(Self { matrix: Tensor::ones(&[1, 1], model.dtype(), model.device())?, site: 0 })
    }

    /// The environment with one more site of each state.
    fn extended(&self, bra: &Tensor, ket: &Tensor) -> Result<Self> {
        let half = absorb_left(&self.matrix, ket)?;
        let matrix = product(&transposed(&tall(bra)?)?, &tall(&half)?, [true, false])?;
        Ok(Self { matrix, site: self.site + 1 })
    }

    fn trace(&self) -> Result<Complex64> {
        Ok(download::<Complex64>(&self.matrix.diagonal(&[0, 1])?)?.into_iter().sum())
    }
}

/// The inner product of two canonical chains in the same order, on the device and in the type of `bra`.
pub(super) fn overlap(bra: &Chain, ket: &Chain, budget: &mut Budget<'_>) -> Result<Complex64> {
    let mut environment = Environment::empty(&bra.sites()[0])?;
    for (bra_site, ket_site) in bra.sites().iter().zip(ket.sites()) {
        budget.advance(environment.site as f64 / bra.sites().len() as f64)?;
        let ket_site = ket_site.to_device(bra_site.device())?.cast(bra_site.dtype())?;
        environment = environment.extended(bra_site, &ket_site)?;
    }
    environment.trace()
}

/// The expectation value in a canonical chain.
///
/// The terms are taken in the order of their factors' sites. Those that start with the same factors then follow each
/// other, and share the environment up to where they differ.
pub(super) fn expectation(chain: &Chain, observable: &Observable, budget: &mut Budget<'_>) -> Result<f64> {
    let sites = chain.sites();
    let mut terms = Vec::new();
    for term in &observable.terms {
        let on_site = |&(qubit, pauli): &(usize, Pauli)| (chain.order.site_of(qubit), pauli);
        let mut factors: SmallVec<[_; 2]> = term.factors.iter().map(on_site).collect();
        factors.sort_unstable();
        terms.push((factors, term.weight));
    }
    terms.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    // The environments are never more than one for each bond.
    budget.check(2.0 * chain.bytes(), || "an expectation value".into(), "raise the limit")?;

    // Entry `k` has the first `k` factors of the current term, and the identity on any later sites that it covers.
    let mut stack = vec![Environment::empty(&sites[0])?];
    let mut previous: &[(usize, Pauli)] = &[];
    let mut sum = 0.0;
    for (number, (factors, weight)) in terms.iter().enumerate() {
        budget.advance(number as f64 / terms.len() as f64)?;
        let num_shared = factors.iter().zip(previous).take_while(|(a, b)| a == b).count();
        stack.truncate(num_shared + 1);
        for (depth, &(site, pauli)) in factors.iter().enumerate().skip(num_shared) {
            let environment = &mut stack[depth];
            for idle in &sites[environment.site..site] {
                budget.tick()?;
                *environment = environment.extended(idle, idle)?;
            }
            budget.tick()?;
            let next = environment.extended(&sites[site], &act(pauli.matrix().entries(), &sites[site])?)?;
            stack.push(next);
        }
        sum += weight * stack[factors.len()].trace()?.re;
        previous = factors;
    }
    Ok(sum)
}
