//! Standard output, and the figures of a plan.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tn::{OptimizerInfo, Tensor};

/// Standard output behind a buffer. Without one, each line would cost a system call.
pub(crate) type Out = BufWriter<StdoutLock<'static>>;

/// Has `write` print any amount of text. A reader that has seen enough, such as `head`, is no error.
pub(crate) fn stream(write: impl FnOnce(&mut Out) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("standard output"),
    }
}

/// Prints a line.
pub(crate) fn print(text: impl Display) -> Result<()> {
    stream(|out| writeln!(out, "{text}"))
}

/// Prints a line to standard error, if that can be written.
pub(crate) fn note(text: impl Display) {
    writeln!(io::stderr().lock(), "tn: {text}").ok();
}

/// The keys that `--json` gives for every plan.
pub(crate) fn plan_json(info: &OptimizerInfo) -> Value {
    json!({
        "log2_cost": info.log2_cost,
        "width": info.width,
        "num_slices": count(info.num_slices),
        "peak_bytes": count(info.peak_bytes),
    })
}

/// A count as an integer while it fits one.
fn count(count: f64) -> Value {
    if count < u64::MAX as f64 { json!(count as u64) } else { json!(count) }
}

/// A time with about three digits, in a unit that suits it.
pub(crate) fn seconds(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.1} us", seconds * 1e6),
        ..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

/// The line that stands for a result which went to a file.
pub(crate) fn saved(result: &Tensor, path: &Path) -> String {
    format!("{} {:?} in {}", result.dtype(), result.shape(), path.display())
}
