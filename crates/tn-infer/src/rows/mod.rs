//! The marginals for each of many rows of evidence.
//!
//! The rows are one more mode of the network, and its evidence is an indicator vector for each variable. One plan
//! then serves all rows, whatever each observes. A variable that all rows observe picks entries of its tables instead.
//!
//! Blocks of rows run in plain floating point, and a row whose weight is
//! too small for that runs again along the same plan, with exponents of its own.

mod batch;
mod network;

use tn::wording::counted;
use tn::{DType, JobOptions, Resources};

use self::batch::{Batch, Precision};
use self::network::RowNetwork;
use crate::evidence::Given;
use crate::planning::reserve;
use crate::tables::Tables;
use crate::weights::arithmetic;
use crate::{Error, ErrorKind, Evidence, Model, Result};

/// The answer of [`Model::marginals_of_rows`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RowMarginals {
    /// For each row, log10 of the total weight of the assignments that agree with it.
    pub log10_z: Vec<f64>,
    /// For each variable that was asked for, the probabilities of its values in each row, one row after another.
    pub marginals: Vec<Vec<f64>>,
}

/// Rows of evidence, after they were checked against the model.
#[derive(Clone, Copy)]
struct Rows<'a> {
    cells: &'a [i64],
    width: usize,
}

impl<'a> Rows<'a> {
    fn new(model: &Model, cells: &'a [i64]) -> Result<Self> {
        let width = model.extents.len();
        if !cells.len().is_multiple_of(width) {
            let (given, wanted) = (counted(cells.len(), "number"), counted(width, "variable"));
            return Err(Error::Query(
                ErrorKind::Shape,
                format!("{given} do not make whole rows of the model's {wanted}"),
            ));
        }
        let rows = Self { cells, width: width.max(1) };
        for (row, cells) in cells.chunks(rows.width).enumerate() {
            for (variable, (&cell, &extent)) in cells.iter().zip(&model.extents).enumerate() {
                if !(-1..extent as i64).contains(&cell) {
                    let (name, values) = (&model.variables()[variable], counted(extent, "value"));
                    return Err(Error::Query(
                        ErrorKind::InvalidEvidence,
                        format!(
                            "row {row}, column {variable}: value {cell} is out of range: variable {name} has {values}, \
                         counted from 0, and -1 leaves it unobserved"
                        ),
                    ));
                }
            }
        }
        Ok(rows)
    }

    fn len(self) -> usize {
        self.cells.len() / self.width
    }

    fn value(self, row: usize, variable: usize) -> Option<usize> {
        usize::try_from(self.cells[row * self.width + variable]).ok()
    }

    /// The variables that any row observes.
    fn observed(self) -> Vec<usize> {
        let is_observed = |&variable: &usize| (0..self.len()).any(|row| self.value(row, variable).is_some());
        (0..self.width).filter(is_observed).collect()
    }
}

impl Model {
    /// log10 Z and the marginals of `variables`, or else of all, for each row of evidence.
    ///
    /// `rows` has one row after another, each with a value for every variable of the model, or -1 where that is not
    /// observed. A row of probability zero gets minus infinity, and NaN for its marginals.
    pub fn marginals_of_rows(
        &self,
        rows: &[i64],
        variables: Option<&[usize]>,
        options: &JobOptions,
    ) -> Result<RowMarginals> {
        let wanted = variables.map_or_else(|| (0..self.extents.len()).collect(), <[usize]>::to_vec);
        self.check_variables(&wanted)?;
        let dtype = arithmetic(options)?;
        let rows = Rows::new(self, rows)?;
        let mut resources = Resources::new(options.network_options())?;
        let row_size = 1 + wanted.iter().map(|&variable| self.extents[variable]).sum::<usize>();
        let limit = reserve(
            "the marginals",
            row_size.saturating_mul(rows.len()),
            resources.memory_limit(),
            &resources,
        )?;
        let mut answer = RowMarginals {
            log10_z: vec![f64::NEG_INFINITY; rows.len()],
            marginals: wanted
                .iter()
                .map(|&variable| vec![f64::NAN; rows.len() * self.extents[variable]])
                .collect(),
        };

        let observed = rows.observed();
        let mut given = Given::new(self, &Evidence::new())?;
        given.prune(&[&wanted[..], &observed].concat())?;
        let Some(tables) = Tables::new(&given.model, &given.observed) else { return Ok(answer) };
        let is_possible = |&row: &usize| {
            let allows = |variable: usize, value| tables.domains[variable].binary_search(&value).is_ok();
            observed
                .iter()
                .all(|&variable| rows.value(row, variable).is_none_or(|value| allows(variable, value)))
        };
        let mut pending: Vec<_> = (0..rows.len()).filter(is_possible).collect();
        if pending.is_empty() {
            return Ok(answer);
        }

        let options = options.clone().or_cache(self.plan_cache());
        let network = RowNetwork::new(tables, rows, &observed, wanted, &options, &mut resources)?;
        let precisions = [Precision::Single, Precision::Double, Precision::Scaled];
        for precision in precisions.into_iter().skip(usize::from(dtype == DType::F64)) {
            if !pending.is_empty() {
                pending = Batch::new(&network, precision, pending.len(), limit, &resources)
                    .and_then(|batch| batch.run(&pending, &mut answer, &mut resources))
                    .map_err(|error| error.restated(&resources))?;
            }
        }
        Ok(answer)
    }
}
