//! `cargo xtask interface`: the released Rust interface must still be whole.
//!
//! The interface is written down as a set of lines, each of which is one promise: a path exists, a function has
//! this signature, a type implements this trait. Additions only add lines, so a released line that is
//! gone is a break. `index` finds the public items in rustdoc's JSON, `facts` says what each promises, and
//! `syntax` writes their types.

mod facts;
mod index;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::index::Index;
use crate::shell::{self, cargo, root};

const LISTING: &str = "xtask/released-interface.txt";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Add today's interface to the listing, when making a release
    #[arg(long)]
    release: bool,
}

pub(crate) fn main(args: &Args) -> Result<()> {
    let listing = fs::read_to_string(root().join(LISTING)).context(LISTING)?;
    let released: BTreeSet<String> = listing.lines().map(String::from).collect();
    let current = current_interface(&released)?;
    let broken: Vec<&str> = released.difference(&current).map(String::as_str).collect();
    ensure!(broken.is_empty(), "these lines of {LISTING} no longer hold:\n{}", broken.join("\n"));
    println!("all {} released lines hold, and {} are new", released.len(), current.len() - released.len());
    if args.release {
        fs::write(root().join(LISTING), current.into_iter().map(|line| line + "\n").collect::<String>())?;
    }
    Ok(())
}

fn current_interface(released: &BTreeSet<String>) -> Result<BTreeSet<String>> {
    let metadata = cargo(["metadata", "--no-deps", "--format-version", "1"]).output()?;
    ensure!(metadata.status.success(), "{}", String::from_utf8_lossy(&metadata.stderr));
    let metadata: Value = serde_json::from_slice(&metadata.stdout)?;
    let mut document = cargo(["doc", "--quiet", "--locked", "--no-deps", "--workspace", "--all-features"]);
    shell::run(document.env("RUSTDOC", root().join("xtask/rustdoc-json")))?;

    let mut lines = BTreeSet::new();
    let mut crates = Vec::new();
    for package in list(&metadata["packages"]).filter(|package| package["publish"].is_null()) {
        for (feature, _) in package["features"].as_object().into_iter().flatten() {
            lines.insert(format!("{}: feature {feature}", text(&package["name"])));
        }
        for library in list(&package["targets"]).filter(|target| target["kind"][0] == "lib") {
            let path = shell::target().join(format!("doc/{}.json", text(&library["name"])));
            let json = fs::read(&path).with_context(|| path.display().to_string())?;
            crates.push(serde_json::from_slice(&json)?);
        }
    }
    lines.extend(facts::of(&Index::new(&crates, released)));
    Ok(lines)
}

/// The elements of a JSON list; none for any other value.
fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A JSON string; empty for any other value.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The name and the contents of an enum's variant, which rustdoc writes as a string or as an object of one key.
fn variant(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|object| object.iter().next()) {
        Some((name, contents)) => (name, contents),
        None => (text(value), &Value::Null),
    }
}
