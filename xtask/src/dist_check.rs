//! Takes the last commit as a stranger would, in a folder outside the checkout.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::shell::{root, run, target};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The checks to make [default: all]
    checks: Vec<Check>,
    /// Build the program and the wheel without optimisation, which is quicker
    #[arg(long)]
    debug: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Check {
    /// `cargo install` from the git URL; the program links no BLAS
    Program,
    /// A crate that depends on tn, tn-circuit and tn-infer by the git URL
    Dependent,
    /// `pip install` from the git URL, in a new virtual environment
    Wheel,
    /// Each feature builds alone, and all build together
    Features,
    /// `cargo package` accepts the crates
    Package,
}

/// The number of domino tilings of a chessboard, which the sample counts.
const TILINGS: f64 = 12_988_816.0;

/// The trace of the tenth power of Fibonacci's matrix is the tenth Lucas number.
const RING: &str = "ab,bc,cd,de,ef,fg,gh,hi,ij,ja->";
const LUCAS: f64 = 123.0;

const RUST_JOB: &str = r#"
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = tn::JobOptions::new();
    let mut circuit = tn_circuit::CircuitBuilder::default();
    circuit.add_qubits(1)?;
    circuit.gate(tn_circuit::GateKind::named("x").unwrap(), &[], &[0])?;
    assert_eq!(circuit.finish()?.expectation("Z", &options)?, -1.0);
    let model = tn_infer::Model::new(vec![2], vec![tn_infer::Factor::new(vec![0], &[4.0, 6.0])?])?;
    assert!((model.log10_z(&[], &options)? - 1.0).abs() < 1e-12);

    let matrix = tn::Tensor::from_vec(vec![1.0, 1.0, 1.0, 0.0], &[2, 2])?;
    let expression = std::env::args().nth(1).unwrap();
    println!("{}", tn::einsum(&expression, [&matrix; 10])?.item::<f64>()?);
    Ok(())
}"#;

const PYTHON_JOB: &str = "
import sys, numpy, tn
matrix = numpy.array([[1.0, 1.0], [1.0, 0.0]])
print(tn.einsum(sys.argv[1], *[matrix] * 10))";

pub(crate) fn main(args: &Args) -> Result<()> {
    let git = |arguments: [&str; 2]| output(Command::new("git").args(arguments).current_dir(root()));
    if !git(["status", "--porcelain"])?.is_empty() {
        eprintln!("warning: changes that are not committed are not checked");
    }
    let scratch = tempfile::tempdir()?;
    let stranger = Stranger {
        folder: scratch.path(),
        url: format!("file://{}", root().display()),
        commit: git(["rev-parse", "HEAD"])?,
        target: target().join("dist-check"),
        debug: args.debug,
    };
    fs::create_dir_all(&stranger.target)?;
    run(stranger.command("git", "clone --quiet").args([&stranger.url, "clone"]).current_dir(&scratch))?;

    let mut failed = Vec::new();
    for &check in if args.checks.is_empty() { Check::value_variants() } else { &args.checks } {
        let start = Instant::now();
        match stranger.make(check) {
            Ok(()) => println!("{check:?}: passed in {} s", start.elapsed().as_secs()),
            Err(error) => failed.push(format!("{check:?}: {error:#}")),
        }
    }
    ensure!(failed.is_empty(), "these checks failed:\n{}", failed.join("\n"));
    Ok(())
}

/// Someone who has only the repository's URL, and an empty folder with a clone in it.
struct Stranger<'a> {
    folder: &'a Path,
    url: String,
    commit: String,
    /// All builds share this folder, and it lasts, so that others' crates are compiled once.
    target: PathBuf,
    debug: bool,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    features: BTreeMap<String, IgnoredAny>,
    /// Present on those that are never published.
    publish: Option<IgnoredAny>,
}

impl Stranger<'_> {
    fn make(&self, check: Check) -> Result<()> {
        match check {
            Check::Program => self.program(),
            Check::Dependent => self.dependent(),
            Check::Wheel => self.wheel(),
            Check::Features => self.features(),
            Check::Package => self.package(),
        }
    }

    /// A program in the empty folder, with the words of `arguments`.
    fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.folder);
        command.env_remove("PYTHONPATH");
        command
    }

    fn cargo_in(&self, folder: &str, arguments: &str) -> Command {
        let mut command = self.command("cargo", arguments);
        command.current_dir(self.folder.join(folder));
        command
    }

    /// A cargo command that compiles.
    fn build_in(&self, folder: &str, arguments: &str) -> Command {
        let mut command = self.cargo_in(folder, arguments);
        command.arg("--target-dir").arg(&self.target);
        command
    }

    fn source(&self) -> [&str; 4] {
        ["--git", &self.url, "--rev", &self.commit]
    }

    fn program(&self) -> Result<()> {
        let mut install = self.build_in(".", "install tn-cli --root installed");
        run(install.args(self.source()).args(self.debug.then_some("--debug")))?;
        let tn = self.folder.join("installed/bin/tn");
        expect(
            &mut self.command(&tn, "contract clone/samples/dominoes.json clone/samples/dominoes.npz"),
            TILINGS,
        )?;
        let (lister, flags) = if cfg!(target_os = "macos") { ("otool", "-L") } else { ("ldd", "") };
        let libraries = output(self.command(lister, flags).arg(tn))?;
        let is_linked = ["blas", "lapack"].iter().any(|name| libraries.contains(name));
        ensure!(!is_linked, "the default program links BLAS:\n{libraries}");
        Ok(())
    }

    fn dependent(&self) -> Result<()> {
        run(&mut self.command("cargo", "new --quiet --vcs=none dependent"))?;
        for library in ["tn", "tn-circuit", "tn-infer"] {
            run(self.cargo_in("dependent", "add").arg(library).args(self.source()))?;
        }
        fs::write(self.folder.join("dependent/src/main.rs"), RUST_JOB)?;
        expect(self.build_in("dependent", "run").args(["--", RING]), LUCAS)
    }

    fn wheel(&self) -> Result<()> {
        run(&mut self.command("python3", "-m venv venv"))?;
        let python = self.folder.join("venv/bin/python");
        let mut install = self.command(&python, "-m pip install --disable-pip-version-check");
        install.arg(format!("git+{}@{}#subdirectory=crates/tn-py", self.url, self.commit));
        install.env("CARGO_TARGET_DIR", &self.target);
        run(install.envs(self.debug.then_some(("MATURIN_PEP517_ARGS", "--profile=dev"))))?;
        expect(self.command(&python, "-c").args([PYTHON_JOB, RING]), LUCAS)
    }

    fn features(&self) -> Result<()> {
        for Package { name, features, .. } in self.packages()? {
            for feature in features.keys() {
                eprintln!("{name} with only `{feature}`");
                let alone =
                    format!("check --locked --package={name} --no-default-features --features={feature}");
                run(&mut self.build_in("clone", &alone))?;
            }
        }
        run(&mut self.build_in("clone", "check --locked --workspace --all-features"))
    }

    fn package(&self) -> Result<()> {
        // Cargo takes a packaged version for unchanging, so each run reaches its packages by a new path.
        let alias = self.folder.join("target");
        run(self.command("ln", "-s").args([&self.target, &alias]))?;
        let published = self.packages()?.into_iter().filter(|package| package.publish.is_none());
        let names = published.map(|package| format!("--package={}", package.name));
        run(self.cargo_in("clone", "package --locked --target-dir").arg(alias).args(names))
    }

    /// The members of the workspace.
    fn packages(&self) -> Result<Vec<Package>> {
        #[derive(Deserialize)]
        struct Metadata {
            packages: Vec<Package>,
        }
        let metadata = output(&mut self.cargo_in("clone", "metadata --no-deps --format-version=1"))?;
        Ok(serde_json::from_str::<Metadata>(&metadata)?.packages)
    }
}

/// What a command prints; failure is an error.
fn output(command: &mut Command) -> Result<String> {
    let done =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(done.status.success(), "{command:?} ended with {}", done.status);
    Ok(String::from_utf8_lossy(&done.stdout).trim().into())
}

/// Checks that a job's output ends in this number.
fn expect(job: &mut Command, number: f64) -> Result<()> {
    let said = output(job)?;
    let last = said.split_whitespace().last().and_then(|word| word.parse().ok());
    ensure!(last == Some(number), "expected {number}, but {job:?} printed:\n{said}");
    Ok(())
}
