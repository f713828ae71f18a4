//! Tests tn-cuda without a GPU: its kernels through the real NVRTC, and all of it over stand-ins.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{cargo, root, run, target};

/// The oldest NVRTC that tn supports is of CUDA 12, so that is what the kernels must suit.
const NVRTC_PACKAGE: &str = "nvidia-cuda-nvrtc-cu12==12.9.86";
const LIBRARIES: [&str; 4] = ["cuda", "nvrtc", "cublas", "cusolver"];
/// The packages and features that `.ci/run` tests.
const WORKSPACE: &[&str] = &["--workspace", "--exclude=tn-py", "--all-features"];

/// Needs Python with pip, a C++ compiler and LAPACKE.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave out the real NVRTC, which checks only the kernels' sources
    #[arg(long)]
    no_nvrtc: bool,
    /// Reuse the build of the whole workspace with all features, as `.ci/run` makes it
    #[arg(long)]
    workspace: bool,
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub(crate) fn main(args: &Args) -> Result<()> {
    let folder = target().join("cuda-tests");
    let packages = if args.workspace { WORKSPACE } else { &["--package=tn-cuda"] };
    let test = |libraries: PathBuf, tests: &[&str]| {
        let mut command = cargo(["test"]);
        command.args(packages).args(tests).args(&args.filter);
        run(command.env("LD_LIBRARY_PATH", &libraries).env("STAND_INS", &libraries))
    };
    let stand_ins = build_stand_ins(&folder.join("stand-ins"))?;
    test(stand_ins, &["--test=device", "--test=stand_ins", "--", "--include-ignored"])?;
    if args.no_nvrtc {
        return Ok(());
    }
    // The unit tests that need the real NVRTC are the ignored ones.
    test(install_nvrtc(&folder.join("nvrtc"))?, &["--lib", "--", "--ignored"])
}

fn install_nvrtc(folder: &Path) -> Result<PathBuf> {
    let libraries = folder.join("nvidia/cuda_nvrtc/lib");
    if !libraries.exists() {
        run(Command::new("python3")
            .args(["-m", "pip", "install", "--quiet", NVRTC_PACKAGE, "--target"])
            .arg(folder))?;
    }
    Ok(libraries)
}

/// Builds one library that answers for all four, unless it is newer than its sources.
fn build_stand_ins(folder: &Path) -> Result<PathBuf> {
    let sources = root().join("crates/tn-cuda/stand-ins");
    let files = fs::read_dir(&sources)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let library = |name| folder.join(format!("{DLL_PREFIX}{name}{DLL_SUFFIX}"));
    let modified = |path: &PathBuf| path.metadata().and_then(|metadata| metadata.modified()).ok();
    if modified(&library(LIBRARIES[3])) <= files.iter().filter_map(modified).max() {
        fs::create_dir_all(folder)?;
        let mut compiler = Command::new("c++");
        compiler.args(["-std=c++17", "-O1", "-shared", "-fPIC", "-fcf-protection=none", "-Wl,-z,nodelete"]);
        compiler.args([format!("-DSOURCES={sources:?}"), format!("-DBUILD={folder:?}")]);
        compiler
            .args(files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "cpp")));
        run(compiler.args(["-llapacke", "-ldl", "-o"]).arg(library(LIBRARIES[0])))
            .context("the stand-ins need a C++ compiler and LAPACKE (on Debian, g++ and liblapacke-dev)")?;
        for name in &LIBRARIES[1..] {
            // The loader takes links to one file as one library, so they share their state.
            let _ = fs::remove_file(library(name));
            fs::hard_link(library(LIBRARIES[0]), library(name))?;
        }
    }
    Ok(folder.into())
}
