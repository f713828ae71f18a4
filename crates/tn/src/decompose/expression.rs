//! Expressions with two outputs.

use tn_plan::Expression;

use crate::{Error, Result};

/// One output.
pub(super) struct Half {
    /// Its labels, without the bond's.
    pub labels: Vec<char>,
    /// The axis that is the bond.
    pub bond: usize,
}

/// An expression such as `ij,jk->ix,xk`.
pub(super) struct Split<'e> {
    inputs: &'e str,
    pub left: Half,
    pub right: Half,
}

fn invalid(reason: impl Into<String>) -> Error {
    tn_plan::Error::Expression(reason.into()).into()
}

fn labels(term: &str) -> Vec<char> {
    term.chars().filter(|letter| !letter.is_ascii_whitespace()).collect()
}

impl<'e> Split<'e> {
    pub(super) fn parse(text: &'e str) -> Result<Self> {
        let (inputs, outputs) = text.split_once("->").unwrap_or((text, ""));
        let [left, right] = outputs.split(',').collect::<Vec<_>>()[..] else {
            return Err(invalid("a decomposition has two outputs, as in 'ijk->ix,xjk'"));
        };
        if text.contains("...") {
            return Err(invalid("a decomposition names every axis, so it has no '...'"));
        }
        let (left, right) = (labels(left), labels(right));
        let shared: Vec<char> = left.iter().copied().filter(|label| right.contains(label)).collect();
        let bond = match shared[..] {
            [bond] if right.iter().filter(|&&label| label == bond).count() == 1 => bond,
            _ => {
                return Err(invalid("the two outputs must share exactly one label, the new bond, once each"));
            }
        };
        Expression::parse(&bond.to_string())?;
        if inputs.contains(bond) {
            return Err(invalid(format!("the new bond '{bond}' is already a label of an operand")));
        }
        let half = |mut labels: Vec<char>| {
            let bond = labels.iter().position(|&label| label == bond).expect("both outputs have it");
            labels.remove(bond);
            Half { labels, bond }
        };
        Ok(Self { inputs, left: half(left), right: half(right) })
    }

    pub(super) fn check_nothing_is_summed(&self) -> Result<()> {
        if self.inputs.contains(',') {
            return Err(invalid("decompose takes one operand: use contract_decompose for several"));
        }
        let is_kept = |label: &char| self.left.labels.contains(label) || self.right.labels.contains(label);
        match labels(self.inputs).into_iter().find(|label| !is_kept(label)) {
            Some(label) => Err(invalid(format!("label '{label}' is in neither output"))),
            None => Ok(()),
        }
    }

    /// The axes of one operand in the order of the outputs, if plain letters do no more than reorder them.
    pub(super) fn permutation(&self, rank: usize) -> Option<Vec<usize>> {
        let is_plain =
            self.inputs.len() == rank && self.inputs.bytes().all(|byte| byte.is_ascii_alphabetic());
        let outputs = self.left.labels.iter().chain(&self.right.labels);
        let axes: Vec<_> = outputs.map(|&label| self.inputs.find(label)).collect::<Option<_>>()?;
        (is_plain && axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis))).then_some(axes)
    }

    /// The einsum whose result has the left output's axes, and then the right one's.
    pub(super) fn contraction(&self) -> String {
        format!("{}->{}", self.inputs, self.left.labels.iter().chain(&self.right.labels).collect::<String>())
    }
}
