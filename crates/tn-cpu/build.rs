//! Links the system's LAPACKE, which Debian's OpenBLAS lacks. `openblas-src` links OpenBLAS itself.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Where LAPACKE is no package of its own, it is part of OpenBLAS.
    _ = pkg_config::probe_library("lapacke");

    // `openblas-src` leaves a missing library to the linker, whose message names no remedy.
    let is_linux = std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    if is_linux && pkg_config::Config::new().cargo_metadata(false).probe("openblas").is_err() {
        println!(
            "cargo::error=the feature `cpu` needs OpenBLAS and LAPACKE, and pkg-config found no `openblas`. \
             On Debian or Ubuntu: apt-get install pkg-config libopenblas-dev liblapacke-dev. \
             Elsewhere, set PKG_CONFIG_PATH to the folder that holds openblas.pc."
        );
    }
}
