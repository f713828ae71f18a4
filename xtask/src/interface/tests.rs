//! Changes to a small crate, and whether each is seen as a break. They also show when rustdoc's JSON has changed.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use super::facts;
use super::index::Index;
use crate::shell::{root, run};

const RELEASED: &str = "
    pub type Result<T> = std::result::Result<T, Error>;
    #[non_exhaustive] pub enum Error { Io }
    pub enum Side { Left, Right }
    pub struct Point { pub x: f64 }
    #[derive(Clone)] pub struct Plan { steps: u8 }
    impl Plan { pub fn cost(&self, side: Side) -> Result<u64> { loop {} } }
    pub trait Backend { fn run(&self); }
";

/// The lines of a crate `front` and of a crate `back` that it may use.
fn interface(front: &str, back: &str, released: &BTreeSet<String>) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    let tool = |program: &std::path::Path, name: &str| {
        let mut command = Command::new(program);
        command.current_dir(&folder).args([
            "--edition=2024",
            "--crate-type=lib",
            "--cap-lints=allow",
            "--out-dir=.",
        ]);
        command.arg(format!("{name}.rs"));
        command
    };
    fs::write(folder.path().join("front.rs"), front).unwrap();
    fs::write(folder.path().join("back.rs"), back).unwrap();
    run(tool("rustc".as_ref(), "back").arg("--emit=metadata")).unwrap();
    let crates = ["front", "back"].map(|name| {
        run(tool(&root().join("xtask/rustdoc-json"), name).arg("--extern=back=libback.rmeta")).unwrap();
        serde_json::from_slice(&fs::read(folder.path().join(format!("{name}.json"))).unwrap()).unwrap()
    });
    facts::of(&Index::new(&crates, released))
}

#[test]
fn breaks_are_found_and_additions_are_not() {
    let released = interface(RELEASED, "", &BTreeSet::new());
    let changes = [
        ("pub fn cost", "pub fn price", Some("front::Plan::cost")),
        ("Result<u64>", "Result<u32>", Some("front::Plan::cost")),
        ("#[derive(Clone)]", "", Some("Clone for front::Plan")),
        ("steps: u8", "steps: std::rc::Rc<u8>", Some("front::Plan: is Send")),
        ("Left, Right", "Left, Right, Both", Some("front::Side: has only")),
        ("pub x: f64", "pub x: f64, y: f64", Some("front::Point: has only")),
        ("fn run(&self);", "fn run(&self); fn stop(&self);", Some("front::Backend: requires only")),
        ("fn run(&self);", "fn run(&self); fn stop(&self) {}", None),
        ("{ Io }", "{ Io, Syntax }", None),
        ("side: Side) -> Result<u64>", "which: Side) -> std::result::Result<u64, Error>", None),
    ];
    for (old, new, expected) in changes {
        let current = interface(&RELEASED.replace(old, new), "", &released);
        let broken: Vec<_> = released.difference(&current).collect();
        match expected {
            Some(part) => assert!(broken.iter().any(|line| line.contains(part)), "{new}: {broken:?}"),
            None => assert!(broken.is_empty(), "{new}: {broken:?}"),
        }
    }
}

#[test]
fn an_item_may_move_to_another_crate_if_it_is_still_exported() {
    let released = interface(RELEASED, "", &BTreeSet::new());
    let back = format!("mod inner {{ {RELEASED} }} pub use inner::*;");
    let broken = |front| released.difference(&interface(front, &back, &released)).count();
    assert_eq!(broken("pub use back::{Backend, Error, Plan, Point, Result, Side};"), 0);
    assert!(broken("pub use back::{Backend, Error, Plan, Result, Side};") > 0);
}
