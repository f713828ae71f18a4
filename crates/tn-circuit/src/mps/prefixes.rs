//! Many bit strings on their way along a chain. Strings that agree so far share one row of the work.

use tn::{Op, Select, Tensor};

use super::site::{extents, upload, wide};
use crate::Result;

/// The contraction of the sites so far with each distinct start of the strings.
pub(super) struct Prefixes {
    /// The axes are the distinct starts, the open qubits so far, and the bond.
    rows: Tensor,
    /// The row of each string.
    row_of: Vec<usize>,
}

impl Prefixes {
    /// Strings that are before the first site of a chain, of which `model` is any site.
    pub(super) fn new(num_strings: usize, model: &Tensor) -> Result<Self> {
        Ok(Self {
            rows: Tensor::ones(&[1, 1, 1], model.dtype(), model.device())?,
            row_of: vec![0; num_strings],
        })
    }

    /// The row of each string.
    pub(super) fn row_of(&self) -> &[usize] {
        &self.row_of
    }

    pub(super) fn rows(&self) -> &Tensor {
        &self.rows
    }

    /// Goes past a site, whose qubit becomes the last of the open ones.
    pub(super) fn open(&mut self, site: &Tensor) -> Result<()> {
        let [num_rows, open, bond] = extents(&self.rows);
        let product = self.rows.reshape(&[num_rows * open, bond])?.matmul(&wide(site)?)?;
        self.rows = product.reshape(&[num_rows, 2 * open, site.shape()[2]])?;
        Ok(())
    }

    /// Fixes the last open qubit to each string's bit. Returns `2 * row + bit` for each new row, from its old one.
    pub(super) fn fix(&mut self, bits: impl Iterator<Item = bool>) -> Result<Vec<usize>> {
        let [num_rows, open, bond] = extents(&self.rows);
        let mut new_rows = vec![None; 2 * num_rows];
        let mut origins = Vec::new();
        for (row, bit) in self.row_of.iter_mut().zip(bits) {
            let origin = 2 * *row + usize::from(bit);
            *row = *new_rows[origin].get_or_insert_with(|| {
                origins.push(origin);
                origins.len() - 1
            });
        }
        let by_bit = self.rows.reshape(&[num_rows, open / 2, 2, bond])?.transpose(&[0, 2, 1, 3])?;
        self.rows = take(&by_bit.reshape(&[2 * num_rows, open / 2, bond])?, &origins)?;
        Ok(origins)
    }

    /// Multiplies each row by its factor.
    pub(super) fn scale(&mut self, factors: Vec<f64>) -> Result<()> {
        let shape = [factors.len(), 1, 1];
        let factors = upload(factors, &shape, &self.rows)?;
        Ok(self.rows.view_mut()?.update(Op::Mul, &factors)?)
    }

    /// One row for each string.
    pub(super) fn into_rows_of_strings(self) -> Result<Tensor> {
        take(&self.rows, &self.row_of)
    }
}

/// A packed copy of these indices of the first axis.
fn take(tensor: &Tensor, indices: &[usize]) -> Result<Tensor> {
    Ok(tensor.view().select(&[Select::List(indices.iter().map(|&index| index as isize).collect())])?)
}
