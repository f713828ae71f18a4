//! The sites of a state, and what is known about their canonical form.
//!
//! The state is always the plain product of the sites, up to a positive factor. A split at some sites is the best
//! possible if the sites to their right are isometries, which means that they have orthonormal rows, and the
//! [`Weight`] of the bond to their left is known. A gate keeps both facts true everywhere, so gates on different sites
//! need not wait for a centre of orthogonality to reach them, and can run side by side.
//!
//! A truncation disturbs both facts, by as much as it drops. The chain goes on trusting them until it is told to
//! [`distrust`](Chain::distrust) them, and then restores them where they are next needed.

use std::ops::Range;

use tn::{Complex64, DType, Device, Tensor};

use super::budget::Budget;
use super::site::{absorb_right, extents, lq, normalised, upload, wide};
use super::split::{Update, Weight};
use crate::Result;
use crate::matrix::{ONE, ZERO};

/// The weights of the bonds take up to half as much memory as the sites.
const BYTES_WITH_WEIGHTS: f64 = 1.5;
/// Weights come from Gram matrices once the state has lost this much fidelity. A lower bound speeds up more runs, but
/// must stay far above the noise of such a matrix in single precision.
const LOSS_FOR_ROUGH_WEIGHTS: f64 = 1e-3;

/// Which qubit is at which site.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Order {
    qubits: Vec<usize>,
    sites: Vec<usize>,
}

impl Order {
    /// The order that has these qubits from left to right.
    pub(super) fn new(qubits: Vec<usize>) -> Self {
        let mut sites = vec![0; qubits.len()];
        for (site, &qubit) in qubits.iter().enumerate() {
            sites[qubit] = site;
        }
        Self { qubits, sites }
    }

    /// The user's order, in which each qubit is at the site of its own number.
    pub(super) fn natural(num_qubits: usize) -> Self {
        Self::new((0..num_qubits).collect())
    }

    /// The qubit at each site.
    pub(super) fn qubits(&self) -> &[usize] {
        &self.qubits
    }

    pub(super) fn site_of(&self, qubit: usize) -> usize {
        self.sites[qubit]
    }

    /// Exchanges the qubits of two sites.
    pub(super) fn exchange(&mut self, first: usize, second: usize) {
        self.sites.swap(self.qubits[first], self.qubits[second]);
        self.qubits.swap(first, second);
    }
}

/// A matrix product state, with one site for each qubit. A clone shares the tensors.
#[derive(Clone)]
pub(super) struct Chain {
    sites: Vec<Tensor>,
    pub order: Order,
    /// The product of the shares that all truncations have kept.
    pub fidelity: f64,
    /// The weights of the left bonds of the first few sites, and at least of the very first.
    weights: Vec<Weight>,
    /// This site and all later ones are isometries.
    isometric_from: usize,
    /// The range of the first sites of all updates that are taken on trust.
    trusted: Option<Range<usize>>,
    /// The sum of the shares that those updates dropped.
    drift: f64,
    /// The elements of all sites.
    num_elements: usize,
}

impl Chain {
    /// The state in which every qubit is 0.
    pub(super) fn zeros(order: Order, dtype: DType, device: &Device) -> Result<Self> {
        let one = Tensor::ones(&[1], dtype, device)?;
        let len = order.qubits().len();
        let mut chain = Self::new(vec![upload(vec![ONE, ZERO], &[1, 2, 1], &one)?; len], order)?;
        chain.weights = vec![Weight::Values(one); len];
        chain.isometric_from = 0;
        Ok(chain)
    }

    /// The state of these packed sites, which need not be in any canonical form.
    pub(super) fn new(sites: Vec<Tensor>, order: Order) -> Result<Self> {
        Ok(Self {
            order,
            fidelity: 1.0,
            weights: vec![Weight::Values(Tensor::ones(&[1], sites[0].dtype(), sites[0].device())?)],
            isometric_from: sites.len(),
            trusted: None,
            drift: 0.0,
            num_elements: sites.iter().map(Tensor::len).sum(),
            sites,
        })
    }

    pub(super) fn sites(&self) -> &[Tensor] {
        &self.sites
    }

    /// The extent of the largest bond.
    pub(super) fn max_extent(&self) -> usize {
        self.sites.iter().map(|site| site.shape()[0]).max().unwrap_or(1)
    }

    /// The bytes of this many of the chain's elements.
    pub(super) fn bytes_of(&self, num_elements: f64) -> f64 {
        num_elements * self.sites[0].dtype().size() as f64
    }

    /// The most bytes that the chain takes until its bonds grow.
    pub(super) fn bytes(&self) -> f64 {
        self.bytes_of(BYTES_WITH_WEIGHTS * self.num_elements as f64)
    }

    /// The weight of a site's left bond, which must have been [`weigh`](Self::weigh)ed.
    pub(super) fn weight(&self, site: usize) -> &Weight {
        &self.weights[site]
    }

    /// The sum of the shares that were dropped since the chain was last told to [`distrust`](Self::distrust).
    pub(super) fn drift(&self) -> f64 {
        self.drift
    }

    /// Whether every site is exactly an isometry, so that the state has the norm 1.
    pub(super) fn is_canonical(&self) -> bool {
        self.isometric_from == 0 && self.trusted.is_none()
    }

    /// Makes every site exactly an isometry.
    pub(super) fn canonicalise(&mut self, budget: &mut Budget<'_>) -> Result<()> {
        self.distrust();
        self.orthogonalise(0, budget)
    }

    /// Forgets all that updates may have made untrue.
    pub(super) fn distrust(&mut self) {
        if let Some(firsts) = self.trusted.take() {
            self.isometric_from = self.isometric_from.max(firsts.end);
            // The bond after the leftmost site that changed has its true weight from that split.
            self.weights.truncate(firsts.start + 2);
        }
        self.drift = 0.0;
    }

    /// Makes the site `first` and all later ones isometries.
    pub(super) fn orthogonalise(&mut self, first: usize, budget: &mut Budget<'_>) -> Result<()> {
        for site in (first..self.isometric_from).rev() {
            budget.tick()?;
            let [_, _, right] = extents(&self.sites[site]);
            let (triangle, basis) = lq(&wide(&self.sites[site])?)?;
            // At the first site the triangle is a positive number, so the state keeps its phase without it.
            let triangle = normalised(&triangle)?;
            let basis = basis.reshape(&[basis.shape()[0], 2, right])?;
            if let Some(before) = site.checked_sub(1) {
                self.set(before, absorb_right(&self.sites[before], &triangle)?);
                self.weights.truncate(site);
            }
            self.set(site, basis);
            self.isometric_from = site;
        }
        Ok(())
    }

    /// Finds the weights of the left bonds of all sites up to `last`.
    pub(super) fn weigh(&mut self, last: usize, budget: &mut Budget<'_>) -> Result<()> {
        let past =
            if 1.0 - self.fidelity > LOSS_FOR_ROUGH_WEIGHTS { Weight::roughly_past } else { Weight::past };
        for site in self.weights.len() - 1..last {
            budget.tick()?;
            self.weights.push(past(&self.weights[site], &self.sites[site])?);
        }
        Ok(())
    }

    /// Replaces the sites from `first` on. An update of several sites must come from a split that was the best
    /// possible.
    pub(super) fn commit(&mut self, first: usize, update: Update) {
        if update.sites.len() > 1 {
            self.isometric_from = self.isometric_from.min(first + 1);
        }
        for (site, tensor) in (first..).zip(update.sites) {
            self.set(site, tensor);
        }
        for (site, weight) in (first + 1..).zip(update.weights) {
            match self.weights.get_mut(site) {
                Some(old) => *old = weight,
                None => self.weights.push(weight),
            }
        }
        let firsts = self.trusted.take().unwrap_or(first..first);
        self.trusted = Some(firsts.start.min(first)..firsts.end.max(first + 1));
        self.drift += 1.0 - update.kept;
        self.fidelity *= update.kept;
    }

    /// Replaces a site by any tensor of its shape.
    pub(super) fn replace(&mut self, site: usize, tensor: Tensor) {
        self.set(site, tensor);
        self.isometric_from = self.isometric_from.max(site + 1);
        self.weights.truncate(site + 1);
    }

    /// Puts the qubits of a product state, whose bonds are all 1, in another order.
    pub(super) fn rearrange(&mut self, order: Order, budget: &mut Budget<'_>) -> Result<()> {
        if order != self.order {
            // A weight on a bond of 1 is only a factor, so it serves the new neighbours too.
            self.canonicalise(budget)?;
            self.sites =
                order.qubits().iter().map(|&qubit| self.sites[self.order.site_of(qubit)].clone()).collect();
            self.order = order;
        }
        Ok(())
    }

    /// Multiplies the state by a number of magnitude 1.
    pub(super) fn turn(&mut self, phase: Complex64) -> Result<()> {
        self.set(0, (&self.sites[0] * phase)?);
        Ok(())
    }

    fn set(&mut self, site: usize, tensor: Tensor) {
        self.num_elements = self.num_elements - self.sites[site].len() + tensor.len();
        self.sites[site] = tensor;
    }
}
