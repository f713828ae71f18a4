//! The report of `--profile`.

use serde_json::{Value, json};
use tn::StepReport;

use crate::output;

/// The table lists this many steps, and sums the rest.
const LISTED_STEPS: usize = 30;

fn total(step: &StepReport) -> f64 {
    step.seconds * step.executions as f64
}

/// (number, step) pairs, costliest first.
fn ranked(steps: &[StepReport]) -> Vec<(usize, &StepReport)> {
    let mut ranked: Vec<_> = steps.iter().enumerate().collect();
    ranked.sort_by(|a, b| total(b.1).total_cmp(&total(a.1)));
    ranked
}

/// Adds the keys `profile` and `serial_share` to a report.
pub(crate) fn add_json(report: &mut Value, steps: &[StepReport]) {
    let row = |(number, step): (usize, &StepReport)| {
        let [batch, m, n, k] = step.extents;
        json!({
            "step": number,
            "kernel": step.kernel,
            "batch": batch,
            "m": m,
            "n": n,
            "k": k,
            "seconds": step.seconds,
            "executions": step.executions,
            "flops": step.flops,
            "bytes": step.bytes,
            "floor_seconds": step.floor_seconds,
            "tasks": step.tasks,
        })
    };
    report["profile"] = ranked(steps).into_iter().map(row).collect();
    report["serial_share"] = StepReport::serial_share(steps).into();
}

pub(crate) fn table(steps: &[StepReport]) -> String {
    let (ranked, whole) = (ranked(steps), steps.iter().map(total).sum::<f64>());
    let (listed, rest) = ranked.split_at(ranked.len().min(LISTED_STEPS));
    let line = |[step, time, share, flops, bytes, floor, tasks, extents, kernel]: [&str; 9]| {
        format!(
            "{step:>6}  {time:>10}  {share:>6}  {flops:>8}  {bytes:>6}  {floor:>7}  {tasks:>6}  {extents:<28}  {kernel}"
        )
        .trim_end()
        .to_owned()
    };
    let row = |name: &str, steps: &[(usize, &StepReport)], extents: &str, kernel: &str| {
        let sum = |of: fn(&StepReport) -> f64| {
            steps.iter().map(|(_, step)| of(step) * step.executions as f64).sum::<f64>()
        };
        let seconds = sum(|step| step.seconds);
        let ratio =
            |over: f64, under: f64| if under > 0.0 { format!("{:.1}", over / under) } else { "-".into() };
        let [flops, bytes] =
            [sum(|step| step.flops), sum(|step| step.bytes)].map(|count| ratio(count / 1e9, seconds));
        let (share, floor) = (ratio(100.0 * seconds, whole), ratio(seconds, sum(|step| step.floor_seconds)));
        let tasks = if let [(_, step)] = steps { step.tasks.to_string() } else { String::new() };
        line([name, &output::seconds(seconds), &share, &flops, &bytes, &floor, &tasks, extents, kernel])
    };
    let mut lines = vec![line([
        "step",
        "time",
        "%",
        "GFLOP/s",
        "GB/s",
        "x floor",
        "tasks",
        "batch x m x n x k",
        "kernel",
    ])];
    for &(number, step) in listed {
        let extents = step.extents.map(|extent| format!("{extent:.0}")).join(" x ");
        lines.push(row(&number.to_string(), &[(number, step)], &extents, &step.kernel));
    }
    if !rest.is_empty() {
        lines.push(row("rest", rest, &format!("{} steps", rest.len()), ""));
    }
    lines.push(row("all", &ranked, &format!("{} steps", ranked.len()), ""));
    let serial = 100.0 * StepReport::serial_share(steps);
    lines.push(format!("{serial:.1}% of the time is in steps that only one thread can work on"));
    lines.join("\n")
}
