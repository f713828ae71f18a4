//! `tn infer`: a graphical model and evidence, to log10 Z and marginals.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use tn_formats::Model;

use crate::files::Files;
use crate::flags::{Run, Search};
use crate::output;
use crate::session::{Ranks, Session, Solved};

const EXAMPLES: &str = "\
Examples:
  tn infer model.uai
  tn infer model.uai --evidence model.uai.evid --marginals --json";

/// Compute log10 Z and the marginals of a graphical model, exactly
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A Markov or Bayesian network in the UAI format
    #[arg(value_name = "MODEL.uai")]
    model: PathBuf,
    /// Observed values: a count, then that many pairs of a variable and its value
    #[arg(long, value_name = "FILE")]
    evidence: Option<PathBuf>,
    /// Also give the distribution of every variable
    #[arg(long)]
    marginals: bool,
    /// Print the answer and the plan's figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    run: Run,
}

pub(crate) fn run(args: &Args, ranks: &Ranks) -> Result<()> {
    let model = Model::read(&args.model)?;
    let evidence = args.evidence.as_ref().map(|path| model.read_evidence(path)).transpose()?;
    if let (Some(path), Some([])) = (&args.evidence, evidence.as_deref())
        && ranks.is_first()
    {
        // An empty file is valid evidence, and also what a failed export leaves.
        output::note(format_args!("note: {} observes no variable", path.display()));
    }
    let evidence = evidence.unwrap_or_default();
    let options = args.search.job_options();
    let files = Files::default().reads([&args.model]).reads(&args.evidence);
    let mut session = Session::new(&args.search, &args.run, ranks, files)?;
    if args.marginals {
        let job = model.marginals_job(&evidence, &options)?;
        let Some(Solved { answer, report }) = session.solve(&job, args.json)? else { return Ok(()) };
        print(args, &session, report, answer.log10_z, Some(answer.marginals))
    } else {
        let job = model.log10_z_job(&evidence, &options)?;
        let Some(Solved { answer, report }) = session.solve(&job, args.json)? else { return Ok(()) };
        print(args, &session, report, answer, None)
    }
}

fn print(
    args: &Args,
    session: &Session<'_>,
    mut report: Value,
    log10_z: f64,
    marginals: Option<Vec<Vec<f64>>>,
) -> Result<()> {
    let is_zero = log10_z == f64::NEG_INFINITY;
    if args.json {
        // JSON has no infinity, so the logarithm of zero becomes null.
        report["log10_z"] = log10_z.into();
        report["zero_probability"] = is_zero.into();
        if let Some(marginals) = marginals {
            report["marginals"] = marginals.into();
        }
        return session.print(report);
    }
    let note = if is_zero && args.run.slices.is_none() { ": the evidence has probability zero" } else { "" };
    session.print(format_args!("log10 Z = {log10_z:?}{note}"))?;
    for (variable, marginal) in marginals.iter().flatten().enumerate() {
        let shown = |&p: &f64| if p > 0.0 && p < 1e-4 { format!("{p:.4e}") } else { format!("{p:.8}") };
        let probabilities: Vec<_> = marginal.iter().map(shown).collect();
        session.print(format_args!("{variable}: {}", probabilities.join(" ")))?;
    }
    Ok(())
}
