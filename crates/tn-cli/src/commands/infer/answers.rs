//! The answers for one set of evidence, as text or as JSON.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use tn::Tensor;
use tn_formats::Model;
use tn_infer::Assignment;

use crate::elements;
use crate::session::Session;

/// Prints answers with the names of their model.
pub(super) struct Printer<'a> {
    pub model: &'a Model,
    pub session: &'a Session<'a>,
    pub json: bool,
}

impl Printer<'_> {
    /// Prints log10 Z, with `zero_cause` if Z is zero, and any variables with their distributions.
    pub(super) fn inference(
        &self,
        mut report: Value,
        log10_z: f64,
        zero_cause: Option<&str>,
        marginals: Option<(Vec<usize>, Vec<Vec<f64>>)>,
    ) -> Result<()> {
        let is_zero = log10_z == f64::NEG_INFINITY;
        if self.json {
            // JSON has no infinity, so the logarithm of zero becomes null.
            report["log10_z"] = log10_z.into();
            report["zero_probability"] = is_zero.into();
            if let Some((variables, marginals)) = marginals {
                report = self.with_names(report, &variables);
                report["marginals"] = marginals.into();
            }
            return self.session.print(report);
        }
        let note = zero_cause.filter(|_| is_zero).map_or_else(String::new, |cause| format!(": {cause}"));
        let (variables, marginals) = marginals.unwrap_or_default();
        self.session.stream(|out| {
            writeln!(out, "log10 Z = {log10_z:?}{note}")?;
            for (&variable, marginal) in variables.iter().zip(&marginals) {
                writeln!(
                    out,
                    "{}: {}",
                    self.model.variables()[variable],
                    self.distribution(variable, marginal)
                )?;
            }
            Ok(())
        })
    }

    /// Prints the values that `best` has for `variables`.
    pub(super) fn assignment(&self, variables: &[usize], best: &Assignment) -> Result<()> {
        if self.json {
            let report = json!({ "log10_weight": best.log10_weight, "assignment": best.values });
            return self.session.print(self.with_names(report, variables));
        }
        self.session.stream(|out| {
            writeln!(out, "log10 weight = {:?}", best.log10_weight)?;
            for (&variable, &value) in variables.iter().zip(&best.values) {
                writeln!(
                    out,
                    "{}: {}",
                    self.model.variables()[variable],
                    self.model.values(variable)[value]
                )?;
            }
            Ok(())
        })
    }

    /// Prints a table of probabilities that has an axis for each of `variables`.
    pub(super) fn joint(&self, variables: &[usize], joint: &Tensor) -> Result<()> {
        if self.json {
            let report = self.with_names(json!({}), variables);
            let table = |out: &mut _| elements::write_json(out, &joint.view(), elements::write_number);
            return self.session.stream(|out| elements::write_report(out, &report, "joint", table));
        }
        let values = self.values(variables);
        let probabilities = joint.cast(tn::DType::F64)?.to_vec::<f64>()?;
        self.session.stream(|out| {
            for (position, &probability) in probabilities.iter().enumerate() {
                let mut stride = probabilities.len();
                for (&variable, values) in variables.iter().zip(&values) {
                    stride /= values.len();
                    let value = &values[position / stride % values.len()];
                    write!(out, "{}={value} ", self.model.variables()[variable])?;
                }
                writeln!(out, " {}", shown(probability))?;
            }
            Ok(())
        })
    }

    /// Adds the keys that name the variables of an answer and their values.
    pub(super) fn with_names(&self, mut report: Value, variables: &[usize]) -> Value {
        report["variables"] =
            variables.iter().map(|&variable| self.model.variables()[variable].as_str()).collect();
        report["values"] = self.values(variables).into();
        report
    }

    /// The names of the values of each of `variables`.
    pub(super) fn values(&self, variables: &[usize]) -> Vec<Vec<String>> {
        variables.iter().map(|&variable| self.model.values(variable)).collect()
    }

    /// Each probability after its value's name, unless the names are just the positions.
    fn distribution(&self, variable: usize, marginal: &[f64]) -> String {
        let values = self.model.values(variable);
        let is_numbered = values.iter().enumerate().all(|(position, name)| *name == position.to_string());
        let entry = |(name, &probability)| match is_numbered {
            true => shown(probability),
            false => format!("{name}={}", shown(probability)),
        };
        values.iter().zip(marginal).map(entry).collect::<Vec<_>>().join(" ")
    }
}

fn shown(probability: f64) -> String {
    let is_tiny = probability > 0.0 && probability < 1e-4;
    if is_tiny { format!("{probability:.4e}") } else { format!("{probability:.8}") }
}
