//! The public API of a crate as a set of facts, from rustdoc's JSON.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::signature::Scope;

/// Public paths, each with something that is true of it.
pub type Listing = BTreeSet<(String, String)>;

/// Implementations that no stable code can depend on.
const IMMATERIAL: [&str; 8] = [
    "Drop",
    "Freeze",
    "!Freeze",
    "UnsafeUnpin",
    "!UnsafeUnpin",
    "StructuralPartialEq",
    "!UnwindSafe",
    "!RefUnwindSafe",
];

pub struct Crate(Value);

impl Crate {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self(serde_json::from_slice(&bytes)?))
    }

    /// The path where the item is defined, in whichever crate.
    pub fn definition(&self, id: &Value) -> &Value {
        &self.0["paths"][id.to_string()]["path"]
    }

    fn item(&self, id: &Value) -> Option<Item<'_>> {
        self.0["index"].get(id.to_string()).map(|json| Item { krate: self, json })
    }

    fn defined_at(&self, path: &Value) -> Option<Item<'_>> {
        let mut paths = self.0["paths"].as_object()?.iter();
        let (id, _) = paths.find(|(_, it)| it["crate_id"] == 0 && it["path"] == *path)?;
        self.0["index"].get(id).map(|json| Item { krate: self, json })
    }
}

#[derive(Clone, Copy)]
struct Item<'a> {
    krate: &'a Crate,
    json: &'a Value,
}

impl<'a> Item<'a> {
    fn name(self) -> &'a str {
        self.json["name"].as_str().unwrap_or_default()
    }

    /// Such as `function`, and the details of that.
    fn kind(self) -> (&'a str, &'a Value) {
        let inner = self.json["inner"].as_object().and_then(|inner| inner.iter().next());
        inner.map_or(("", &Value::Null), |(kind, details)| (kind, details))
    }

    fn children(self, ids: &'a Value) -> impl Iterator<Item = Item<'a>> {
        ids.as_array().into_iter().flatten().filter_map(|id| self.krate.item(id))
    }
}

/// The API of the first crate, whose re-exports are followed into the others.
pub fn of(crates: &[Crate]) -> Listing {
    let mut walk = Walk { crates, facts: Listing::new() };
    let root = crates[0].item(&crates[0].0["root"]).expect("a crate has a root module");
    walk.item(root.name(), root, &Scope::new(root.krate));
    walk.facts
}

struct Walk<'a> {
    crates: &'a [Crate],
    facts: Listing,
}

impl<'a> Walk<'a> {
    fn item(&mut self, path: &str, item: Item<'a>, outer: &Scope<'a>) {
        let (kind, details) = item.kind();
        let scope = outer.within(item.krate, &details["generics"]);
        let described = match kind {
            "function" => scope.function(details),
            "assoc_type" | "assoc_const" | "constant" | "type_alias" => {
                scope.show(&details["type"])
            }
            "struct" | "enum" | "trait" => scope.bounds(&details["generics"]),
            _ => String::new(),
        };
        self.facts.insert((path.to_owned(), format!("{kind} {described}")));

        for child in item.children(&details["items"]).chain(item.children(&details["variants"])) {
            match child.kind() {
                ("use", export) => self.export(path, child.krate, export),
                _ => self.item(&format!("{path}::{}", child.name()), child, &scope),
            }
        }
        for implementation in item.children(&details["impls"]) {
            self.implementation(path, implementation);
        }
    }

    fn export(&mut self, module: &str, krate: &'a Crate, export: &Value) {
        let definition = krate.definition(&export["id"]);
        let mut defined = self.crates.iter().filter_map(|other| other.defined_at(definition));
        let path = match export["is_glob"] == true {
            true => module.to_owned(),
            false => format!("{module}::{}", export["name"].as_str().unwrap_or_default()),
        };
        match krate.item(&export["id"]).or_else(|| defined.next()) {
            Some(item) => self.item(&path, item, &Scope::new(item.krate)),
            None => _ = self.facts.insert((path, "from another crate".to_owned())),
        }
    }

    fn implementation(&mut self, path: &str, item: Item<'a>) {
        let (_, details) = item.kind();
        let scope = Scope::of_impl(item.krate, details);
        let (implemented, bounds) = (&details["trait"], scope.bounds(&details["generics"]));
        let not = if details["is_negative"] == true { "!" } else { "" };
        let name = format!("{not}{}", scope.show(implemented));
        if !details["blanket_impl"].is_null() || IMMATERIAL.contains(&name.as_str()) {
            return;
        }
        if !implemented.is_null() {
            let target = scope.show(&details["for"]);
            self.facts.insert((path.to_owned(), format!("impl {name} for {target} {bounds}")));
        }
        // A trait decides the signatures of its methods, but not its associated types.
        for child in item.children(&details["items"]) {
            if implemented.is_null() || child.kind().0 == "assoc_type" {
                self.item(&format!("{path}::{} {bounds}", child.name()), child, &scope);
            }
        }
    }
}
