//! The matrices of a block: their product from its gates, and the way back to each gate's derivative.
//!
//! A table has one matrix for each value of the selectors. Its index has the column in the lowest bits, then the
//! row, and then the selectors. It is thus a small state, on which the block's gates act by plain loops.

use tn::Complex64;

use super::bits;
use super::fusion::Block;
use super::scalar::Site;
use crate::gate::Gate;
use crate::matrix::{ONE, ZERO};

/// The recipe for a block's table.
pub(super) struct Table {
    num_targets: usize,
    num_selectors: usize,
    /// Each gate's position in the circuit, and where it acts in the table.
    sites: Vec<(usize, Site)>,
}

impl Table {
    /// `order` has the bits of the block's targets and then those of its selectors, each from the table's lowest up.
    pub(super) fn new(block: &Block, order: &[usize], num_qubits: usize, gates: &[Gate]) -> Self {
        let num_targets = bits::count(block.targets);
        let bit =
            |qubit| bits::gather(bits::of_qubit(num_qubits, qubit), order.iter().copied()) << num_targets;
        let sites = block.gates.iter().map(|&position| (position, Site::of(&gates[position], bit))).collect();
        Self { num_targets, num_selectors: order.len() - num_targets, sites }
    }

    /// The number of entries.
    pub(super) fn len(&self) -> usize {
        1 << (2 * self.num_targets + self.num_selectors)
    }

    /// The positions of its gates in the circuit.
    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        self.sites.iter().map(|&(position, _)| position)
    }

    /// The entries, where the circuit has these gates.
    pub(super) fn entries(&self, gates: &[Gate]) -> Vec<Complex64> {
        let mut entries = vec![ZERO; self.len()];
        let order = 1 << self.num_targets;
        if let [(position, site)] = &self.sites[..] {
            // A lone gate may be large, and its product with the identity would take long.
            site.write(gates[*position].matrix.entries(), order, &mut entries);
            return entries;
        }
        for (row, entries) in entries.chunks_mut(order).enumerate() {
            entries[row % order] = ONE;
        }
        for (position, site) in &self.sites {
            site.apply(gates[*position].matrix.entries(), &mut entries);
        }
        entries
    }

    /// Turns the environment of the whole table into that of each gate that is `wanted`, and calls `visit` with it.
    ///
    /// An environment is the array whose inner product with a change of the entries is the change of the overlap of
    /// two states. This is the adjoint method once more, with the table as the state.
    pub(super) fn share_out(
        &self,
        gates: &[Gate],
        mut entries: Vec<Complex64>,
        mut environment: Vec<Complex64>,
        wanted: impl Fn(usize) -> bool,
        mut visit: impl FnMut(usize, &[Complex64]),
    ) {
        let first_wanted = self.positions().take_while(|&position| !wanted(position)).count();
        for (position, site) in self.sites[first_wanted..].iter().rev() {
            let inverse = gates[*position].matrix.adjoint();
            site.apply(inverse.entries(), &mut entries);
            if wanted(*position) {
                let mut own = inverse.entries().iter().map(|_| ZERO).collect::<smallvec::SmallVec<[_; 16]>>();
                site.add_environment(&environment, &entries, &mut own);
                visit(*position, &own);
            }
            site.apply(inverse.entries(), &mut environment);
        }
    }
}
