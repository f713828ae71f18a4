//! Runs the tests of the unsafe code under tools that find races and undefined behaviour.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::shell::{cargo, root, run, target};

/// Nothing waits for a dropped pool's workers to end, and tests compare some results bit for bit.
const MIRI_FLAGS: &str = "-Zmiri-ignore-leaks -Zmiri-deterministic-floats";

/// With no tool named, it uses each that can run here, and says which cannot.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Use only these tools; one that cannot run here is then an error
    tools: Vec<Tool>,
    /// Use only ThreadSanitizer, on the tests of many threads; `cargo test` has a short run of loom
    #[arg(long, conflicts_with = "tools")]
    quick: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Tool {
    /// loom, on the thread pool's protocol
    Loom,
    /// ThreadSanitizer, on the pool and the kernels
    Thread,
    /// AddressSanitizer, on the pool and the kernels
    Address,
    /// Miri, on the descriptors, the pool and the portable kernels
    Miri,
}

pub(crate) fn main(args: &Args) -> Result<()> {
    let tools = match &args.tools[..] {
        [] if args.quick => &[Tool::Thread],
        [] => Tool::value_variants(),
        named => named,
    };
    let mut summary = String::new();
    for &tool in tools {
        let outcome = match tool.check_available() {
            Ok(()) => tool.test(args.quick).map(|()| "passed".into()),
            Err(reason) if args.tools.is_empty() => Ok(format!("not run: {reason}")),
            Err(reason) => Err(reason),
        };
        summary += &format!("{}: {}\n", tool.name(), outcome.context(tool.name())?);
    }
    print!("{summary}");
    Ok(())
}

impl Tool {
    fn name(self) -> &'static str {
        match self {
            Tool::Loom => "loom",
            Tool::Thread => "ThreadSanitizer",
            Tool::Address => "AddressSanitizer",
            Tool::Miri => "Miri",
        }
    }

    fn check_available(self) -> Result<()> {
        match self {
            Tool::Loom => Ok(()),
            Tool::Thread => probe_sanitizer("thread"),
            Tool::Address => probe_sanitizer("address"),
            Tool::Miri => {
                let is_installed = cargo(["miri", "--version"]).output()?.status.success();
                ensure!(is_installed, "this toolchain has no Miri; add it to a nightly one, and use that");
                Ok(())
            }
        }
    }

    fn test(self, quick: bool) -> Result<()> {
        match self {
            Tool::Loom => {
                let mut command = cargo(["test", "--locked", "--package", "tn-simd", "--test", "loom"]);
                run(command.env("LOOM_MAX_PREEMPTIONS", "2"))
            }
            Tool::Thread => {
                let suppressions = root().join("xtask/thread-sanitizer.supp");
                let mut command = sanitized_tests("thread")?;
                command.env("TSAN_OPTIONS", format!("halt_on_error=1 suppressions={suppressions:?}"));
                // What the harness shares between tests is ordered by code that the sanitizer cannot see.
                command.args(["--", "--test-threads=1", "--nocapture"]);
                run(command.args(if quick { &["pool::", "thread_tests::"][..] } else { &[] }))
            }
            Tool::Address => run(&mut sanitized_tests("address")?),
            Tool::Miri => {
                let mut command = cargo(["miri", "test", "--locked", "--lib"]);
                command.args(["--package", "tn-backend", "--package", "tn-simd"]);
                run(command.env("MIRIFLAGS", env::var("MIRIFLAGS").unwrap_or(MIRI_FLAGS.into())))
            }
        }
    }
}

/// The compiler, allowed to take unstable flags.
fn rustc() -> Command {
    let mut command = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    command.current_dir(root()).env("RUSTC_BOOTSTRAP", "1");
    command
}

/// The standard library comes compiled without the sanitizer, which the second flag allows.
fn sanitizer_flags(sanitizer: &str) -> [String; 2] {
    [format!("-Zsanitizer={sanitizer}"), "-Cunsafe-allow-abi-mismatch=sanitizer".into()]
}

/// Builds and runs an empty program. A target may lack the sanitizer, and a kernel may refuse its memory layout.
fn probe_sanitizer(sanitizer: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let source = folder.path().join("probe.rs");
    let program = folder.path().join("probe");
    std::fs::write(&source, "fn main() {}")?;
    let built = rustc().args(sanitizer_flags(sanitizer)).arg(&source).arg("-o").arg(&program).output()?;
    let first_line =
        |text: &[u8]| String::from_utf8_lossy(text).lines().next().unwrap_or_default().to_owned();
    ensure!(built.status.success(), "an empty program does not build with it: {}", first_line(&built.stderr));
    let ran = Command::new(&program).output()?;
    ensure!(ran.status.success(), "an empty program ends with {}: {}", ran.status, first_line(&ran.stderr));
    Ok(())
}

/// The command that runs tn-simd's unit tests under a sanitizer, built in a folder of their own.
fn sanitized_tests(sanitizer: &str) -> Result<Command> {
    let host = String::from_utf8(rustc().args(["--print", "host-tuple"]).output()?.stdout)?;
    // Naming the target keeps the flags away from build scripts and macros.
    let mut command = cargo(["test", "--locked", "--package", "tn-simd", "--lib", "--target", host.trim()]);
    command.arg("--target-dir").arg(target().join("sanitize").join(sanitizer));
    command.env("RUSTC_BOOTSTRAP", "1").env("RUSTFLAGS", sanitizer_flags(sanitizer).join(" "));
    Ok(command)
}
