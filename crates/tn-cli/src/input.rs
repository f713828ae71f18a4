//! Networks and plans as the user names them.

use std::path::Path;

use anyhow::{Context, Result, bail};
use tn::plan::{Expression, Plan, Structure};
use tn_formats::read_text;

use crate::flags::Shapes;

pub(crate) fn read_plan(path: &Path, structure: &Structure) -> Result<Plan> {
    Plan::from_json(structure, &read_text(path)?).with_context(|| path.display().to_string())
}

/// The `NETWORK` argument.
pub(crate) enum Source {
    Expression(Expression),
    File(Structure),
}

impl Source {
    /// A file if it has a folder or an extension, neither of which an expression has, or if it
    /// exists and is no expression with an arrow or a comma.
    pub(crate) fn open(argument: &str) -> Result<Self> {
        let path = Path::new(argument);
        let named_like_file = argument.contains(std::path::is_separator) || argument.ends_with(".json");
        let is_expression = argument.contains("->") || (argument.contains(',') && !named_like_file);
        if is_expression || !(named_like_file || path.is_file()) {
            return Ok(Self::Expression(Expression::parse(argument)?));
        }
        if path.extension().is_some_and(|extension| extension == "npy" || extension == "npz") {
            bail!(
                "{argument}: an expression such as 'ij,jk->ik', or a network file, must come before the operands"
            );
        }
        Ok(Self::File(Structure::from_json(&read_text(path)?).with_context(|| argument.to_owned())?))
    }

    /// The file that the network came from, given the argument that it was opened with.
    pub(crate) fn file<'a>(&self, argument: &'a str) -> Option<&'a Path> {
        matches!(self, Self::File(_)).then(|| Path::new(argument))
    }

    /// The network with the shapes of `--shapes`, which is for an expression only.
    pub(crate) fn with_flag(self, shapes: Option<&Shapes>) -> Result<Structure> {
        if shapes.is_some() && matches!(self, Self::File(_)) {
            bail!("--shapes is for an expression; a network file has its own sizes");
        }
        self.bind(shapes.map(|shapes| &shapes.0[..]))
    }

    /// The network with these shapes, which a file does not need.
    pub(crate) fn bind(self, shapes: Option<&[Vec<usize>]>) -> Result<Structure> {
        match (self, shapes) {
            (Self::Expression(expression), Some(shapes)) => Ok(expression.bind(shapes)?),
            (Self::Expression(_), None) => {
                bail!("an expression needs its operands' shapes, such as --shapes 2x3,3x4")
            }
            (Self::File(structure), _) => Ok(structure),
        }
    }
}
