//! Types and signatures as text that is equal when they mean the same.
//!
//! Parameters are numbered, `Self` is spelt out, bounds are sorted wherever they were written, and
//! a type goes by its last name, since the two sides define it in different modules.

use std::collections::BTreeSet;

use serde_json::Value;

use super::listing::Crate;

#[derive(Clone)]
pub struct Scope<'a> {
    krate: &'a Crate,
    parameters: Vec<&'a Value>,
    this: Option<&'a Value>,
}

impl<'a> Scope<'a> {
    pub fn new(krate: &'a Crate) -> Self {
        Self { krate, parameters: Vec::new(), this: None }
    }

    pub fn of_impl(krate: &'a Crate, details: &'a Value) -> Self {
        Self { this: Some(&details["for"]), ..Self::new(krate).within(krate, &details["generics"]) }
    }

    pub fn within(&self, krate: &'a Crate, generics: &'a Value) -> Self {
        let types = list(&generics["params"]).filter(|it| it["kind"].get("lifetime").is_none());
        let parameters = self.parameters.iter().copied().chain(types.map(|it| &it["name"]));
        Self { krate, parameters: parameters.collect(), this: self.this }
    }

    pub fn function(&self, details: &Value) -> String {
        let signature = &details["sig"];
        let inputs: Vec<_> = list(&signature["inputs"]).map(|input| self.show(&input[1])).collect();
        let own = list(&details["generics"]["params"]).count();
        let (header, output) = (self.show(&details["header"]), self.show(&signature["output"]));
        let bounds = self.bounds(&details["generics"]);
        format!("{header} <{own}>({}) -> {output} {bounds}", inputs.join(", "))
    }

    pub fn bounds(&self, generics: &Value) -> String {
        let inline = list(&generics["params"])
            .map(|it| (self.parameter(&it["name"]), &it["kind"]["type"]["bounds"]));
        let clauses = list(&generics["where_predicates"]).map(|it| {
            (self.show(&it["bound_predicate"]["type"]), &it["bound_predicate"]["bounds"])
        });
        let mut all = BTreeSet::new();
        for (subject, bounds) in inline.chain(clauses) {
            all.extend(list(bounds).map(|bound| format!("{subject}: {}", self.show(bound))));
        }
        Vec::from_iter(all).join(", ")
    }

    pub fn show(&self, json: &Value) -> String {
        match json {
            Value::Null | Value::Bool(false) => String::new(),
            Value::String(text) => text.clone(),
            Value::Array(items) => joined(items.iter().map(|item| self.show(item))),
            Value::Object(fields) if fields.contains_key("generic") => {
                self.parameter(&json["generic"])
            }
            Value::Object(fields) if fields.contains_key("id") => {
                let name = list(self.krate.definition(&json["id"])).last().unwrap_or(&json["path"]);
                self.show(name) + &self.show(&json["args"])
            }
            Value::Object(fields) => {
                joined(fields.iter().map(|(key, value)| match self.show(value) {
                    shown if shown.is_empty() => shown,
                    shown => format!("{key}({shown})"),
                }))
            }
            Value::Bool(true) | Value::Number(_) => json.to_string(),
        }
    }

    fn parameter(&self, name: &Value) -> String {
        match (self.parameters.iter().position(|known| *known == name), self.this) {
            (Some(number), _) => format!("T{number}"),
            (None, Some(this)) if name == "Self" => self.show(this),
            (None, _) => self.show(name),
        }
    }
}

fn list(json: &Value) -> impl Iterator<Item = &Value> {
    json.as_array().into_iter().flatten()
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
