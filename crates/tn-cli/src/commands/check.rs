//! `tn check`: the conformance kit, on a device.

use anyhow::{Result, ensure};
use tn::Device;
use tn::backend::conformance;

use crate::output;
use crate::session::Ranks;

/// Check that a device computes correctly on this machine
///
/// Compares its arithmetic and contractions with a plain reference, over element types, layouts and
/// edge cases, and judges its factorisations by their residuals. What it declines is listed, and is no failure.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tn check\n  tn check --device cuda:0")]
pub(crate) struct Args {
    /// The device to check: simd, cpu or cuda:N
    #[arg(long, value_name = "D", default_value = "simd")]
    device: String,
}

pub(crate) fn run(args: &Args, ranks: &Ranks) -> Result<()> {
    let device = Device::named(&args.device)?;
    let report = conformance::check(device.backend());
    if ranks.is_first() || !report.passed() {
        output::print(&report)?;
    }
    ensure!(report.passed(), "the device {device} gave wrong results");
    Ok(())
}
