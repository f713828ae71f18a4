//! `tn plan`: a search with no data.

use std::path::PathBuf;

use anyhow::Result;
use tn::DType;
use tn::plan::CostFunction;

use crate::files::{Content, Files};
use crate::flags::{Run, Search, Shapes};
use crate::input::Source;
use crate::output;
use crate::session::{Ranks, Session};

const EXAMPLES: &str = "\
Examples:
  tn plan 'ab,bc,cd->ad' --shapes 100x2,2x100,100x2 --steps
  tn plan network.json --time 10 --out plan.json --plot plan.svg
  tn plan network.json --dtype complex64 --memory-limit 8GiB --minimize time

Ctrl-C ends the search and keeps the best plan so far.";

/// Find a cheap contraction order, sliced to fit the memory limit
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An einsum expression, or a JSON file with "inputs", "output" and "sizes"
    network: String,
    /// The operands' shapes, for an expression
    #[arg(long, value_name = "2x3,3x4")]
    shapes: Option<Shapes>,
    /// Save the plan, for the --plan of other commands
    #[arg(long, value_name = "PLAN.json")]
    out: Option<PathBuf>,
    /// Draw the tree, and cost and memory by step
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// List the steps
    #[arg(long, conflicts_with = "json")]
    steps: bool,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: Search,
}

pub(crate) fn run(args: &Args, ranks: &Ranks) -> Result<()> {
    let source = Source::open(&args.network)?;
    let files = Files::default()
        .reads(source.file(&args.network))
        .writes("--out", args.out.as_deref(), Content::Plan)
        .writes("--plot", args.plot.as_deref(), Content::Plot);
    let structure = source.with_flag(args.shapes.as_ref())?;
    let run = Run::default();
    // Each of a device's threads has buffers of its own, and the plan should not depend on `--threads`.
    let for_all_cores = Search { threads: None, ..args.search.clone() };
    let session = Session::new(&for_all_cores, &run, ranks, files)?;
    let mut options = args.search.options(1)?;
    // Ranks compare their plans by it.
    options.cost_function.get_or_insert(CostFunction::Flops);
    let dtype = args.search.dtype.unwrap_or(DType::F64);
    let info = session
        .search(&options, |options| tn::contract_path(&structure, dtype, &session.options(), options))?;

    session.save_text(args.out.as_deref(), || info.plan.to_json())?;
    session.save_text(args.plot.as_deref(), || info.to_svg())?;
    match (args.json, args.steps) {
        (true, _) => session.print(output::plan_json(&info)),
        (_, true) => session.print(format_args!("{}\n{info}", info.step_table())),
        _ => session.print(info),
    }
}
