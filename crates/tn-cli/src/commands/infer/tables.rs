//! The answers that have many rows, as CSV or as JSON. They are written as they come.

use std::io::{self, Write};
use std::ops::Range;

use anyhow::Result;
use serde_json::json;
use tn_formats::{CsvWriter, Rows};
use tn_infer::RowMarginals;

use super::answers::Printer;
use super::{all_variables, ask};
use crate::elements;
use crate::output::Out;
use crate::solo::Solo;

/// A block of rows has about this many numbers in its evidence and its answers. More share the model's
/// preparation among more rows, but take more memory and hold back the first line.
const BLOCK_NUMBERS: usize = 1 << 22;

/// The answers to some consecutive rows.
struct Block {
    rows: Range<usize>,
    answers: RowMarginals,
}

impl Block {
    /// The distribution of each variable in the block's row `row`.
    fn marginals(&self, row: usize) -> impl Iterator<Item = &[f64]> {
        self.answers.marginals.iter().map(move |all| {
            let extent = all.len() / self.rows.len();
            &all[row * extent..][..extent]
        })
    }
}

impl Printer<'_> {
    /// Works out and prints log10 Z and the distributions of `variables` for each row, a block at a time.
    pub(super) fn rows(&self, solo: &Solo<'_>, rows: &Rows, variables: &[usize]) -> Result<()> {
        let extents = self.model.extents();
        let row_numbers = extents.len() + variables.iter().map(|&variable| extents[variable]).sum::<usize>();
        let length = BLOCK_NUMBERS.div_ceil(row_numbers);
        let solve = |start: usize| -> Result<Block> {
            let range = start..rows.len().min(start + length);
            let table = rows.table(range.clone());
            let answers =
                ask(solo, |options| self.model.marginals_of_rows(&table, Some(variables), options))?;
            Ok(Block { rows: range, answers })
        };
        // A question that cannot be answered is refused before anything is printed.
        let first = solve(0)?;
        let mut failure = None;
        let later = (length..rows.len()).step_by(length);
        let later = later.map(|start| solve(start).map_err(|error| failure = Some(error)));
        let blocks = std::iter::once(Ok(first))
            .chain(later)
            .map(|block| block.map_err(|()| io::ErrorKind::Other.into()));
        let written = self.session.stream(|out| match self.json {
            true => self.rows_as_json(out, rows, variables, blocks),
            false => self.rows_as_csv(out, rows, variables, blocks),
        });
        failure.map_or(written, Err)
    }

    fn rows_as_csv(
        &self,
        out: &mut Out,
        rows: &Rows,
        variables: &[usize],
        blocks: impl Iterator<Item = io::Result<Block>>,
    ) -> io::Result<()> {
        let mut table = CsvWriter::new(out);
        table.name("row")?;
        table.name("log10_z")?;
        for &variable in variables {
            for value in self.model.values(variable) {
                table.name(&format!("{}={value}", self.model.variables()[variable]))?;
            }
        }
        table.end_row()?;
        for block in blocks {
            let block = block?;
            for (row, &number) in rows.numbers()[block.rows.clone()].iter().enumerate() {
                table.number(number as f64)?;
                table.number(block.answers.log10_z[row])?;
                block.marginals(row).flatten().try_for_each(|&probability| table.number(probability))?;
                table.end_row()?;
            }
        }
        table.finish()
    }

    fn rows_as_json(
        &self,
        out: &mut Out,
        rows: &Rows,
        variables: &[usize],
        blocks: impl Iterator<Item = io::Result<Block>>,
    ) -> io::Result<()> {
        elements::write_report(out, &self.with_names(json!({}), variables), "rows", |out| {
            let mut separator = "";
            out.write_all(b"[")?;
            for block in blocks {
                let block = block?;
                for (row, number) in rows.numbers()[block.rows.clone()].iter().enumerate() {
                    let log10_z = block.answers.log10_z[row];
                    let is_zero = log10_z == f64::NEG_INFINITY;
                    let report = json!({ "row": number, "log10_z": log10_z, "zero_probability": is_zero });
                    let marginals = (!is_zero).then(|| block.marginals(row).collect::<Vec<_>>());
                    out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
                    elements::write_report(out, &report, "marginals", |out| {
                        Ok(serde_json::to_writer(out, &marginals)?)
                    })?;
                }
            }
            out.write_all(b"]")
        })
    }

    /// Prints `count` assignments to all variables. As CSV, they can be read again as rows of evidence.
    pub(super) fn draws(&self, count: usize, draws: &[usize]) -> Result<()> {
        let variables = all_variables(self.model);
        let rows = || (0..count).map(|row| &draws[row * variables.len()..][..variables.len()]);
        if self.json {
            let report = self.with_names(json!({}), &variables);
            let list = |out: &mut Out| Ok(serde_json::to_writer(out, &rows().collect::<Vec<_>>())?);
            return self.session.stream(|out| elements::write_report(out, &report, "draws", list));
        }
        let values = self.values(&variables);
        self.session.stream(|out| {
            let mut table = CsvWriter::new(out);
            self.model.variables().iter().try_for_each(|name| table.name(name))?;
            table.end_row()?;
            for row in rows() {
                row.iter().zip(&values).try_for_each(|(&value, names)| table.name(&names[value]))?;
                table.end_row()?;
            }
            table.finish()
        })
    }
}
