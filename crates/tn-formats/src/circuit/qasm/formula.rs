//! Parameter expressions. They are kept in postfix order, so a long one needs no recursion to evaluate.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::tokens::Tokens;
use crate::text::{Fault, Parsed, quoted};

const MAX_NESTING: usize = 128;

/// The position of each name in a gate's list of parameters or of qubits.
pub(super) type Names<'a> = FxHashMap<&'a str, usize>;

type Operator = (&'static str, fn(f64, f64) -> f64);

/// The operators that group to the left, loosest first.
const LEVELS: [[Operator; 2]; 2] =
    [[("+", |a, b| a + b), ("-", |a, b| a - b)], [("*", |a, b| a * b), ("/", |a, b| a / b)]];

enum Step {
    Number(f64),
    Parameter(usize),
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
}

pub(super) struct Formula(Vec<Step>);

impl Formula {
    pub(super) fn parse(tokens: &mut Tokens, parameters: &Names) -> Parsed<Self> {
        let mut reader = Reader { tokens, parameters, steps: Vec::new(), nesting: 0 };
        reader.chain(0)?;
        Ok(Self(reader.steps))
    }

    /// Passes over a parameter whose value is never used, and gives 0 in its place.
    pub(super) fn skip(tokens: &mut Tokens) -> Parsed<Self> {
        tokens.skip_parameter()?;
        Ok(Self(vec![Step::Number(0.0)]))
    }

    /// The positions of the parameters that occur in the formula.
    pub(super) fn parameters(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|step| match step {
            Step::Parameter(position) => Some(*position),
            _ => None,
        })
    }

    pub(super) fn num_steps(&self) -> usize {
        self.0.len()
    }

    pub(super) fn evaluate(&self, parameters: &[f64]) -> Result<f64, String> {
        let mut stack = SmallVec::<[f64; 8]>::new();
        for step in &self.0 {
            let mut pop = || stack.pop().expect("the parser puts operands before their operator");
            let value = match *step {
                Step::Number(value) => value,
                Step::Parameter(position) => parameters[position],
                Step::Unary(function) => function(pop()),
                Step::Binary(operator) => {
                    let right = pop();
                    operator(pop(), right)
                }
            };
            if !value.is_finite() {
                return Err(format!("a parameter is not finite: a part of it comes to {value}"));
            }
            stack.push(value);
        }
        Ok(stack[0])
    }
}

fn function(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tan" => f64::tan,
        "asin" => f64::asin,
        "acos" => f64::acos,
        "atan" => f64::atan,
        "exp" => f64::exp,
        "ln" => f64::ln,
        "sqrt" => f64::sqrt,
        _ => return None,
    })
}

struct Reader<'r, 'a> {
    tokens: &'r mut Tokens<'a>,
    parameters: &'r Names<'r>,
    steps: Vec<Step>,
    nesting: usize,
}

impl Reader<'_, '_> {
    fn chain(&mut self, level: usize) -> Parsed<()> {
        let Some(operators) = LEVELS.get(level) else { return self.signed() };
        self.chain(level + 1)?;
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.tokens.accept(symbol)) {
            self.chain(level + 1)?;
            self.steps.push(Step::Binary(operator));
        }
        Ok(())
    }

    /// A power with any signs before it. Every recursion passes through here.
    fn signed(&mut self) -> Parsed<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            let cause = format!("an expression is nested deeper than the limit of {MAX_NESTING}");
            return Err(Fault::at(self.tokens.0, cause));
        }
        if self.tokens.accept("-") {
            self.signed()?;
            self.steps.push(Step::Unary(|value| -value));
        } else if self.tokens.accept("+") {
            self.signed()?;
        } else {
            self.atom()?;
            if self.tokens.accept("^") || self.tokens.accept("**") {
                self.signed()?;
                self.steps.push(Step::Binary(f64::powf));
            }
        }
        self.nesting -= 1;
        Ok(())
    }

    fn atom(&mut self) -> Parsed<()> {
        if self.tokens.accept("(") {
            return self.rest_of_group();
        }
        let step = match self.tokens.number() {
            Some(value) => Step::Number(value),
            None => self.named()?,
        };
        self.steps.push(step);
        Ok(())
    }

    fn named(&mut self) -> Parsed<Step> {
        let name = self.tokens.name("a number or a name")?;
        if let Some(&position) = self.parameters.get(name) {
            return Ok(Step::Parameter(position));
        }
        if name == "pi" || name == "π" {
            return Ok(Step::Number(std::f64::consts::PI));
        }
        let unknown = || Fault::at(name, format!("unknown parameter or function {}", quoted(name)));
        let function = function(name).ok_or_else(unknown)?;
        self.tokens.require("(")?;
        self.rest_of_group()?;
        Ok(Step::Unary(function))
    }

    fn rest_of_group(&mut self) -> Parsed<()> {
        self.chain(0)?;
        self.tokens.require(")")
    }
}
