//! Every public path of the workspace's crates, and the item that it leads to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::{list, text, variant};

/// An item's kind and the path of its definition. Unlike an id, it is the same in the JSON of every crate.
type Definition = (String, String);

/// An item, with the JSON of its crate, in which its ids are looked up.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub json: &'a Value,
    pub krate: &'a Value,
}

impl<'a> Item<'a> {
    /// Another item of the same crate, unless it is private or hidden.
    pub(super) fn lookup(self, id: &Value) -> Option<Self> {
        Some(Self { json: self.krate["index"].get(id.to_string())?, ..self })
    }

    /// The visible items among a list of ids.
    pub(super) fn members(self, ids: &'a Value) -> impl Iterator<Item = Self> {
        list(ids).filter_map(move |id| self.lookup(id))
    }

    pub(super) fn name(self) -> &'a str {
        text(&self.json["name"])
    }

    /// Its kind, such as `struct`, and what rustdoc knows of items of that kind.
    pub(super) fn inner(self) -> (&'a str, &'a Value) {
        variant(&self.json["inner"])
    }

    fn definition_of(self, id: &Value) -> Option<Definition> {
        let summary = self.krate["paths"].get(id.to_string())?;
        let path: Vec<&str> = list(&summary["path"]).map(text).collect();
        Some((text(&summary["kind"]).to_owned(), path.join("::")))
    }
}

/// The public items of all crates.
pub(super) struct Index<'a> {
    /// Those that the workspace defines.
    items: HashMap<Definition, Item<'a>>,
    /// The paths by which users reach each item, also of other crates. The first is its home.
    paths: BTreeMap<Definition, Vec<String>>,
}

impl<'a> Index<'a> {
    /// An item keeps the home that it has in the `released` lines, so that moving it to another module or
    /// crate changes no line while it is still exported there.
    pub(super) fn new(crates: &'a [Value], released: &BTreeSet<String>) -> Self {
        let root = |krate: &'a Value| Item { json: &krate["index"][krate["root"].to_string()], krate };
        let mut index = Self { items: HashMap::new(), paths: BTreeMap::new() };
        for root in crates.iter().map(root) {
            for json in root.krate["index"].as_object().into_iter().flat_map(|items| items.values()) {
                if let Some(definition) = root.definition_of(&json["id"]).filter(|_| json["crate_id"] == 0) {
                    index.items.insert(definition, Item { json, ..root });
                }
            }
        }
        for root in crates.iter().map(root) {
            index.add_members(root, root.name());
        }

        let lines = released.iter().filter_map(|line| line.split_once(": "));
        let homes: BTreeSet<&str> =
            lines.filter(|(_, fact)| !fact.starts_with("use ")).map(|(path, _)| path).collect();
        for ((_, defined_at), paths) in &mut index.paths {
            paths.sort_by_cached_key(|path| {
                let is_in_other_crate = path.split("::").next() != defined_at.split("::").next();
                (!homes.contains(path.as_str()), is_in_other_crate, path.len(), path.clone())
            });
        }
        index
    }

    fn add_members(&mut self, module: Item<'a>, prefix: &str) {
        for member in module.members(&module.inner().1["items"]) {
            let (id, name, is_glob) = match member.inner() {
                ("use", import) => (&import["id"], text(&import["name"]), import["is_glob"] == true),
                _ => (&member.json["id"], member.name(), false),
            };
            let Some(definition) = module.definition_of(id) else { continue };
            let path = if is_glob { prefix.to_owned() } else { format!("{prefix}::{name}") };
            match self.items.get(&definition).copied().or_else(|| module.lookup(id)) {
                Some(inner) if inner.inner().0 == "module" => self.add_members(inner, &path),
                _ if definition.0 == "module" => {}
                _ => self.paths.entry(definition).or_default().push(path),
            }
        }
    }

    /// Each exported item's paths, with the item if the workspace defines it, and else its name outside.
    pub(super) fn exports(&self) -> impl Iterator<Item = (&[String], Result<Item<'a>, String>)> {
        self.paths.iter().map(|(definition, paths)| {
            (&paths[..], self.items.get(definition).copied().ok_or_else(|| foreign_name(&definition.1)))
        })
    }

    /// The workspace's item that an id in the JSON of `from` stands for.
    pub(super) fn resolve(&self, from: Item<'a>, id: &Value) -> Option<Item<'a>> {
        self.items.get(&from.definition_of(id)?).copied()
    }

    /// How the listing names a type or a trait; `None` if users cannot name it.
    pub(super) fn name(&self, from: Item<'a>, id: &Value) -> Option<String> {
        let definition = from.definition_of(id)?;
        match self.items.contains_key(&definition) {
            true => self.paths.get(&definition).map(|paths| paths[0].clone()),
            false => Some(foreign_name(&definition.1)),
        }
    }
}

/// Other crates move their definitions too, so only the crate and the name are kept. The standard library
/// even moves them between its crates.
fn foreign_name(path: &str) -> String {
    let name = path.rsplit("::").next().unwrap_or(path);
    match path.split("::").next().unwrap_or(path) {
        "std" | "core" | "alloc" => name.to_owned(),
        krate => format!("{krate}::{name}"),
    }
}
