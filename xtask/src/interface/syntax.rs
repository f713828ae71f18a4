//! Types, bounds and signatures from rustdoc's JSON, as Rust text.
//!
//! What users cannot tell apart is written alike: aliases and `Self` are expanded, and parameters have no names.

use std::collections::HashMap;

use serde_json::Value;

use super::index::{Index, Item};
use super::{list, text, variant};

/// Writes what occurs within one item.
#[derive(Clone)]
pub(super) struct Syntax<'a> {
    index: &'a Index<'a>,
    item: Item<'a>,
    /// What stands for `Self`, or for the parameters of an alias.
    substitutes: HashMap<&'a str, String>,
}

fn joined(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().collect::<Vec<_>>().join(separator)
}

/// The parts as a list between `open` and `close`, or nothing if there are none.
fn enclosed(open: &str, parts: impl IntoIterator<Item = String>, close: &str) -> String {
    let parts = joined(parts, ", ");
    if parts.is_empty() { parts } else { format!("{open}{parts}{close}") }
}

impl<'a> Syntax<'a> {
    pub(super) fn new(index: &'a Index<'a>, item: Item<'a>) -> Self {
        Self { index, item, substitutes: HashMap::new() }
    }

    /// The same, within an `impl` for this type.
    pub(super) fn with_self(mut self, self_type: String) -> Self {
        self.substitutes.insert("Self", self_type);
        self
    }

    pub(super) fn ty(&self, ty: &'a Value) -> String {
        let (kind, inner) = variant(ty);
        let pointee = || self.ty(&inner["type"]);
        let mutable = if inner["is_mutable"] == true { "mut " } else { "" };
        match kind {
            "primitive" => text(inner).to_owned(),
            "generic" => self.substitutes.get(text(inner)).cloned().unwrap_or_else(|| text(inner).to_owned()),
            "resolved_path" => self.path(inner),
            "tuple" => format!("({})", self.types(inner)),
            "slice" => format!("[{}]", self.ty(inner)),
            "array" => format!("[{}; {}]", pointee(), text(&inner["len"])),
            "raw_pointer" => format!("*{mutable}{}", pointee()),
            "borrowed_ref" => match inner["lifetime"].as_str() {
                Some(lifetime) => format!("&{lifetime} {mutable}{}", pointee()),
                None => format!("&{mutable}{}", pointee()),
            },
            "impl_trait" => format!("impl {}", self.bounds(inner)),
            "dyn_trait" => {
                let traits = list(&inner["traits"]).map(|bound| self.path(&bound["trait"]));
                format!("dyn {}", joined(traits.chain(inner["lifetime"].as_str().map(String::from)), " + "))
            }
            "function_pointer" => format!("fn{}", self.signature(&inner["sig"])),
            "qualified_path" => format!("{}::{}", self.ty(&inner["self_type"]), text(&inner["name"])),
            _ => ty.to_string(),
        }
    }

    fn types(&self, types: &'a Value) -> String {
        joined(list(types).map(|ty| self.ty(ty)), ", ")
    }

    /// A type or a trait with its arguments.
    pub(super) fn path(&self, path: &'a Value) -> String {
        let (style, arguments) = variant(&path["args"]);
        let name = self.index.name(self.item, &path["id"]).unwrap_or_else(|| "(private)".into());
        if style == "parenthesized" {
            return format!("{name}({}){}", self.types(&arguments["inputs"]), self.output(arguments));
        }
        let given = list(&arguments["args"]).map(|argument| self.argument(argument));
        match self.index.resolve(self.item, &path["id"]) {
            Some(alias) if alias.inner().0 == "type_alias" => self.expand(alias, given),
            _ => {
                let constraints =
                    list(&arguments["constraints"]).map(|constraint| self.constraint(constraint));
                name + &enclosed("<", given.chain(constraints), ">")
            }
        }
    }

    fn expand(&self, alias: Item<'a>, mut arguments: impl Iterator<Item = String>) -> String {
        let definition = alias.inner().1;
        let mut within = Self::new(self.index, alias);
        for parameter in list(&definition["generics"]["params"]) {
            let default = || within.ty(&parameter["kind"]["type"]["default"]);
            let argument = arguments.next().unwrap_or_else(default);
            within.substitutes.insert(text(&parameter["name"]), argument);
        }
        within.ty(&definition["type"])
    }

    fn argument(&self, argument: &'a Value) -> String {
        match variant(argument) {
            ("type", ty) => self.ty(ty),
            ("lifetime", lifetime) => text(lifetime).to_owned(),
            (_, constant) => text(&constant["expr"]).to_owned(),
        }
    }

    fn constraint(&self, constraint: &'a Value) -> String {
        let name = text(&constraint["name"]);
        match variant(&constraint["binding"]) {
            ("equality", term) => format!("{name} = {}", self.argument(term)),
            (_, bounds) => format!("{name}: {}", self.bounds(bounds)),
        }
    }

    pub(super) fn bounds(&self, bounds: &'a Value) -> String {
        let bound = |bound: &'a Value| match variant(bound) {
            ("trait_bound", bound) if bound["modifier"] == "maybe" => {
                format!("?{}", self.path(&bound["trait"]))
            }
            ("trait_bound", bound) => self.path(&bound["trait"]),
            ("outlives", lifetime) => text(lifetime).to_owned(),
            (_, captured) => {
                format!("use<{}>", joined(list(captured).map(|name| text(variant(name).1).into()), ", "))
            }
        };
        let mut bounds: Vec<String> = list(bounds).map(bound).collect();
        bounds.sort();
        bounds.join(" + ")
    }

    /// The list of generic parameters, followed by any `where` clause.
    pub(super) fn generics(&self, generics: &'a Value) -> String {
        let parameter = |parameter: &'a Value| {
            let (kind, inner) = variant(&parameter["kind"]);
            let bounds = match kind {
                "const" => self.ty(&inner["type"]),
                "lifetime" => joined(list(&inner["outlives"]).map(|lifetime| text(lifetime).into()), " + "),
                _ => self.bounds(&inner["bounds"]),
            };
            let default = inner["default"].is_object().then(|| self.ty(&inner["default"]));
            let name = text(&parameter["name"]);
            // An `impl Trait` argument is a synthetic parameter, and is written where it is used.
            (inner["is_synthetic"] != true)
                .then(|| format!("{name}{}{}", enclosed(": ", [bounds], ""), enclosed(" = ", default, "")))
        };
        let predicate = |predicate: &'a Value| match variant(predicate) {
            ("bound_predicate", inner) => {
                format!("{}: {}", self.ty(&inner["type"]), self.bounds(&inner["bounds"]))
            }
            _ => predicate.to_string(),
        };
        enclosed("<", list(&generics["params"]).filter_map(parameter), ">")
            + &enclosed(" where ", list(&generics["where_predicates"]).map(predicate), " ")
    }

    /// The types that a function takes and returns.
    pub(super) fn signature(&self, signature: &'a Value) -> String {
        let input = |input: &'a Value| match input[0] == "self" {
            true => format!("self: {}", self.ty(&input[1])),
            false => self.ty(&input[1]),
        };
        format!("({}){}", joined(list(&signature["inputs"]).map(input), ", "), self.output(signature))
    }

    fn output(&self, signature: &'a Value) -> String {
        let output = &signature["output"];
        if output.is_null() { String::new() } else { format!(" -> {}", self.ty(output)) }
    }
}
