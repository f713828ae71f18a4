//! One gate at its place in the chain, and the new sites that it makes.

use std::ops::Range;

use tn::{Complex64, Tensor};

use super::MpsOptions;
use super::budget::Budget;
use super::chain::Chain;
use super::pair::{self, Factor};
use super::site::{absorb_right, act, extents, join, lq, wide};
use super::split::{Split, Update, compress, split};
use crate::Result;
use crate::matrix::{Matrix, ONE, ZERO};

/// A gate's terms are kept apart if that makes the matrix to split at most this share as wide. The QR that this needs
/// must be paid for by the smaller SVD.
const MAX_REDUCED_WIDTH: f64 = 0.75;

/// A split holds about this many times its matrix: the weighted copy, the SVD's copy, both sides' vectors in real
/// and in complex form, and the results.
const COPIES_IN_SPLIT: f64 = 10.0;
/// Every site under a controlled gate is held this many times over at its doubled bonds, with its weight and its
/// result.
const COPIES_OF_DOUBLED_SITE: f64 = 3.0;

/// A gate on consecutive sites.
#[derive(Clone, Debug)]
pub(super) struct Step {
    pub sites: Range<usize>,
    pub operator: Operator,
}

/// What a step does. The leftmost site is the high bit of each matrix.
#[derive(Clone, Debug)]
pub(super) enum Operator {
    Single(Matrix),
    Pair(Matrix),
    /// A matrix on the sites `targets`, applied where all `controls` are 1. Those are sites too, and ascend.
    Wide {
        matrix: Matrix,
        targets: Range<usize>,
        controls: Vec<usize>,
    },
}

/// Upper bounds on what a step takes.
pub(super) struct Demand {
    /// The elements of the largest matrix that it splits.
    pub matrix_elements: f64,
    /// The elements that it holds at once.
    pub elements: f64,
    /// The largest bond before truncation.
    pub extent: f64,
}

impl Step {
    pub(super) fn demand(&self, chain: &Chain) -> Demand {
        let sites = chain.sites();
        let (targets, is_controlled) = match &self.operator {
            Operator::Single(_) => {
                let site = &sites[self.sites.start];
                let extent = site.shape()[0].max(site.shape()[2]) as f64;
                return Demand { matrix_elements: 0.0, elements: site.len() as f64, extent };
            }
            Operator::Pair(_) => (&self.sites, false),
            Operator::Wide { targets, controls, .. } => (targets, !controls.is_empty()),
        };
        let outer =
            [sites[targets.start].shape()[0], sites[targets.end - 1].shape()[2]].map(|bond| bond as f64);
        let order = (1 << targets.len()) as f64;
        let mut matrix_elements = outer[0] * order * outer[1];
        // The gate's own matrix is copied on its way to the device.
        let mut elements = 2.0 * order * order;
        let mut extent = matrix_elements.sqrt().min(order / 2.0 * outer[0].min(outer[1]));
        if is_controlled {
            let doubled = sites[self.sites.clone()].iter().map(|site| 4.0 * site.len() as f64);
            matrix_elements = doubled.clone().fold(4.0 * matrix_elements, f64::max);
            elements += COPIES_OF_DOUBLED_SITE * doubled.sum::<f64>();
            extent = (matrix_elements / 2.0).sqrt();
        }
        Demand {
            matrix_elements,
            elements: elements + COPIES_IN_SPLIT * matrix_elements,
            extent: extent.ceil(),
        }
    }

    /// The sites after the step. Unless it is on one site, the chain must be ready for a split there.
    pub(super) fn update(
        &self,
        chain: &Chain,
        options: &MpsOptions,
        budget: Option<&mut Budget<'_>>,
    ) -> Result<Update> {
        let first = self.sites.start;
        let sites = &chain.sites()[self.sites.clone()];
        let blocks = match &self.operator {
            Operator::Single(matrix) => {
                let site = act(matrix.entries(), &sites[0])?;
                return Ok(Update { sites: vec![site], weights: Vec::new(), kept: 1.0 });
            }
            Operator::Pair(matrix) => {
                let terms = pair::terms(matrix);
                let [_, _, middle] = extents(&sites[0]);
                let [_, _, right] = extents(&sites[1]);
                if (terms.len() * middle) as f64 <= MAX_REDUCED_WIDTH * (2 * right) as f64 {
                    return reduced_update(chain, first, &terms, options);
                }
                vec![act(matrix.entries(), &join(&sites[0], &sites[1])?)?]
            }
            Operator::Wide { matrix, targets, controls } if controls.is_empty() => {
                vec![act(matrix.entries(), &joined(&chain.sites()[targets.clone()])?)?]
            }
            Operator::Wide { matrix, targets, controls } => {
                controlled_blocks(chain, &self.sites, matrix, targets, controls)?
            }
        };
        compress(chain.weight(first), blocks, options, budget)
    }
}

/// Applies a gate of few `terms` to the site `first` and the next. Their bond then has a known rank, which is below
/// the order of the joined sites, so only the core of a QR of the second site takes part in the SVD.
fn reduced_update(
    chain: &Chain,
    first: usize,
    terms: &[[Factor; 2]],
    options: &MpsOptions,
) -> Result<Update> {
    let sites = &chain.sites()[first..first + 2];
    let [left, _, middle] = extents(&sites[0]);
    let [_, _, right] = extents(&sites[1]);
    // The term's number becomes the slower half of the bond between the sites.
    let bond = terms.len() * middle;
    let rows_of_first = |row: usize| terms.iter().flat_map(move |[factor, _]| &factor[2 * row..2 * row + 2]);
    let on_first: Vec<Complex64> = rows_of_first(0).chain(rows_of_first(1)).copied().collect();
    let on_second: Vec<Complex64> = terms.iter().flat_map(|[_, factor]| *factor).collect();
    let first_site = act(&on_first, &sites[0])?.reshape(&[left, 2, bond])?;
    let second_site = act(&on_second, &sites[1])?.reshape(&[middle, terms.len(), 2 * right])?;
    let second_site = second_site.transpose(&[1, 0, 2])?.reshape(&[bond, 2, right])?;

    let (core, outer_basis) = lq(&wide(&second_site)?)?;
    let Split { rest, weight, basis, discarded } =
        split(chain.weight(first), &absorb_right(&first_site, &core)?, options)?;
    let second_site = basis.matmul(&outer_basis)?.reshape(&[basis.shape()[0], 2, right])?;
    Ok(Update { sites: vec![rest, second_site], weights: vec![weight], kept: 1.0 - discarded })
}

fn joined(sites: &[Tensor]) -> Result<Tensor> {
    sites[1..].iter().try_fold(sites[0].clone(), |block, site| join(&block, site))
}

/// The sites of `span` after a controlled gate, with the targets joined into one block.
///
/// The gate adds to the state its part where all controls are 1, times `matrix` less the identity. That sum of two
/// states has twice the bonds, however many controls there are and wherever they lie.
fn controlled_blocks(
    chain: &Chain,
    span: &Range<usize>,
    matrix: &Matrix,
    targets: &Range<usize>,
    controls: &[usize],
) -> Result<Vec<Tensor>> {
    let mut blocks = Vec::new();
    let mut site = span.start;
    while site < span.end {
        let end = if site == targets.start { targets.end } else { site + 1 };
        let block = joined(&chain.sites()[site..end])?;
        let added = if site == targets.start {
            (act(matrix.entries(), &block)? - &block)?
        } else if controls.binary_search(&site).is_ok() {
            act(&[ZERO, ZERO, ZERO, ONE], &block)?
        } else {
            block.clone()
        };
        blocks.push(direct_sum([&block, &added], [site > span.start, end < span.end])?);
        site = end;
    }
    Ok(blocks)
}

/// A site of the sum of two states. The parts lie side by side along each bond that `is_doubled`.
fn direct_sum(parts: [&Tensor; 2], is_doubled: [bool; 2]) -> Result<Tensor> {
    let [left, physical, right] = extents(parts[0]);
    let left_offset = usize::from(is_doubled[0]) * left;
    let right_offset = usize::from(is_doubled[1]) * right;
    let shape = [left + left_offset, physical, right + right_offset];
    let mut sum = Tensor::zeros(&shape, parts[0].dtype(), parts[0].device())?;
    for (part, [row, column]) in parts.into_iter().zip([[0, 0], [left_offset, right_offset]]) {
        sum.view_mut()?.narrow(0, row..row + left)?.narrow(2, column..column + right)?.assign(part)?;
    }
    Ok(sum)
}
