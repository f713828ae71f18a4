//! What each public item promises, as lines of the form `path: fact`.
//!
//! Where an addition would break users, one line lists all that there is: the variants of an exhaustive enum,
//! the fields of a struct that users can build, and the members that a trait requires.

use std::collections::BTreeSet;

use serde_json::Value;

use super::index::{Index, Item};
use super::syntax::Syntax;
use super::{list, text, variant};

/// The traits that the compiler implements by itself, apart from unstable ones.
const AUTO_TRAITS: [&str; 5] = ["Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe"];
/// Derives implement these too, but users cannot name them.
const UNSTABLE_TRAITS: [&str; 2] = ["StructuralPartialEq", "TrivialClone"];

/// The lines of all exported items.
pub(super) fn of(index: &Index<'_>) -> BTreeSet<String> {
    let mut facts = Facts { index, lines: BTreeSet::new() };
    for (paths, item) in index.exports() {
        match item {
            Ok(item) => {
                facts.item(&paths[0], item, &Syntax::new(index, item));
                paths[1..].iter().for_each(|path| facts.add(path, format!("use {}", paths[0])));
            }
            Err(name) => paths.iter().for_each(|path| facts.add(path, format!("use {name}"))),
        }
    }
    facts.lines
}

struct Facts<'a> {
    index: &'a Index<'a>,
    lines: BTreeSet<String>,
}

impl<'a> Facts<'a> {
    fn add(&mut self, path: &str, fact: impl AsRef<str>) {
        self.lines.insert(format!("{path}: {}", fact.as_ref().trim_end()));
    }

    fn item(&mut self, path: &str, item: Item<'a>, syntax: &Syntax<'a>) {
        let (kind, inner) = item.inner();
        let generics = syntax.generics(&inner["generics"]);
        match kind {
            "function" => {
                let safety = if inner["header"]["is_unsafe"] == true { "unsafe " } else { "" };
                self.add(path, format!("{safety}fn{generics}{}", syntax.signature(&inner["sig"])));
                if inner["header"]["is_const"] == true {
                    self.add(path, "is const");
                }
            }
            "struct" | "variant" => {
                self.add(path, format!("{kind}{generics}"));
                self.fields(path, item, syntax);
            }
            "enum" => {
                self.add(path, format!("enum{generics}"));
                let variants = self.members(path, item.members(&inner["variants"]), syntax);
                if is_exhaustive(item) {
                    self.add(path, format!("has only {}", variants.join(", ")));
                }
            }
            "trait" => self.a_trait(path, item, syntax),
            "struct_field" => self.add(path, format!("field {}", syntax.ty(inner))),
            "constant" | "assoc_const" | "static" | "type_alias" => {
                self.add(path, format!("{kind}{generics} {}", syntax.ty(&inner["type"])));
            }
            "assoc_type" => self.add(path, format!("type{generics} {}", syntax.bounds(&inner["bounds"]))),
            _ => self.add(path, kind),
        }
        for implementation in item.members(&inner["impls"]).chain(item.members(&inner["implementations"])) {
            self.implementation(path, implementation);
        }
    }

    /// Adds the lines of these members of `path`, and returns their names.
    fn members(
        &mut self,
        path: &str,
        members: impl Iterator<Item = Item<'a>>,
        syntax: &Syntax<'a>,
    ) -> Vec<&'a str> {
        let add = |member: Item<'a>| {
            self.item(&format!("{path}::{}", member.name()), member, syntax);
            member.name()
        };
        let mut names: Vec<_> = members.map(add).collect();
        names.sort_unstable();
        names
    }

    fn fields(&mut self, path: &str, item: Item<'a>, syntax: &Syntax<'a>) {
        let (shape, inner) = variant(&item.inner().1["kind"]);
        let ids = if shape == "tuple" { inner } else { &inner["fields"] };
        let names = self.members(path, item.members(ids), syntax);
        let has_private = inner["has_stripped_fields"] == true || list(ids).any(Value::is_null);
        if is_exhaustive(item) && !has_private {
            self.add(
                path,
                if inner.is_null() { "is a unit".into() } else { format!("has only {}", names.join(", ")) },
            );
        }
    }

    fn a_trait(&mut self, path: &str, item: Item<'a>, syntax: &Syntax<'a>) {
        let inner = item.inner().1;
        let safety = if inner["is_unsafe"] == true { "unsafe " } else { "" };
        let generics = syntax.generics(&inner["generics"]);
        self.add(path, format!("{safety}trait{generics} {}", syntax.bounds(&inner["bounds"])));
        if inner["is_dyn_compatible"] == true {
            self.add(path, "is dyn compatible");
        }
        let has_default = |member: &Item<'_>| match member.inner() {
            ("function", function) => function["has_body"] == true,
            ("assoc_const", constant) => !constant["value"].is_null(),
            (_, associated) => !associated["type"].is_null(),
        };
        let (provided, required): (Vec<_>, Vec<_>) = item.members(&inner["items"]).partition(has_default);
        self.members(path, provided.into_iter(), syntax);
        let required = self.members(path, required.into_iter(), syntax);
        self.add(path, format!("requires only {}", required.join(", ")));
    }

    fn implementation(&mut self, path: &str, item: Item<'a>) {
        let inner = item.inner().1;
        if !inner["blanket_impl"].is_null() || inner["is_negative"] == true {
            return;
        }
        let syntax = Syntax::new(self.index, item);
        let self_type = syntax.ty(&inner["for"]);
        let syntax = syntax.with_self(self_type.clone());
        let members = item.members(&inner["items"]);
        if inner["trait"].is_null() {
            self.members(path, members, &syntax);
            return;
        }
        let name = syntax.path(&inner["trait"]);
        if inner["is_synthetic"] == true {
            if AUTO_TRAITS.contains(&name.as_str()) {
                self.add(path, format!("is {name}"));
            }
            return;
        }
        let associated = members.filter(|member| member.inner().0 == "assoc_type").map(|member| {
            format!(", {} = {}", text(&member.json["name"]), syntax.ty(&member.inner().1["type"]))
        });
        let generics = syntax.generics(&inner["generics"]);
        let fact = format!("impl{generics} {name} for {self_type}{}", associated.collect::<String>());
        if !UNSTABLE_TRAITS.contains(&name.as_str()) && !fact.contains("(private)") {
            // Whether the compiler or the author implements such a trait makes no difference to users.
            self.add(path, if AUTO_TRAITS.contains(&name.as_str()) { format!("is {name}") } else { fact });
        }
    }
}

fn is_exhaustive(item: Item<'_>) -> bool {
    !item.json["attrs"].to_string().contains("non_exhaustive")
}
