//! What the files declare, by name, with an environment laid over it.

use std::collections::HashMap;

use engine_contract::names;
use serde_json::Value;

use crate::conform::Item;
use crate::diagnostic::Fault;
use crate::template::Scope;
use crate::tree::{Data, Entry, Node};

#[derive(Default)]
pub(crate) struct Declared<'a> {
    pub vars: Vec<&'a Entry>,
    pub links: Vec<Entry>,
    pub jobs: Vec<&'a Entry>,
    pub environments: Vec<&'a Entry>,
    /// By file.
    pub defaults: HashMap<usize, &'a Entry>,
}

impl<'a> Declared<'a> {
    pub fn new(documents: impl Iterator<Item = &'a Node>, schema: &Value, faults: &mut Vec<Fault>) -> Self {
        let (mut declared, mut places, mut links) = (Self::default(), HashMap::new(), Vec::new());
        for document in documents {
            expect_map(document, "a manifest", "`links:` and `jobs:`", faults);
            for section in document.entries() {
                let (what, list) = match section.key.as_str() {
                    "vars" => ("var", &mut declared.vars),
                    "links" => ("link", &mut links),
                    "jobs" => ("job", &mut declared.jobs),
                    "environments" => ("environment", &mut declared.environments),
                    "defaults" => {
                        let first = declared.defaults.insert(section.place.file, section);
                        faults.extend(first.map(|first| Fault::twice("key", "defaults", first.place, section.place)));
                        continue;
                    }
                    _ => {
                        unknown_key(document, section, schema, "", faults);
                        continue;
                    }
                };
                expect_names(section, what, faults);
                for entry in section.value.entries() {
                    match places.insert((what, entry.key.as_str()), entry.place) {
                        Some(first) => faults.push(Fault::twice(what, &entry.key, first, entry.place)),
                        None => list.push(entry),
                    }
                }
            }
        }
        for Entry { key, value, .. } in &declared.environments {
            expect_map(value, &format!("environment `{key}`"), "`vars:` and `links:`", faults);
            for section in value.entries() {
                match section.key.as_str() {
                    "vars" => expect_names(section, "var", faults),
                    "links" => expect_names(section, "link", faults),
                    _ => {
                        let schema = &schema["properties"]["environments"]["additionalProperties"];
                        unknown_key(value, section, schema, &format!("environments.{key}"), faults);
                    }
                }
            }
        }
        Self { links: links.into_iter().cloned().collect(), ..declared }
    }

    /// Lays an environment's vars and links over the shared ones.
    pub fn enter(&mut self, name: &str, faults: &mut Vec<Fault>) {
        let Some(environment) = self.environments.iter().copied().find(|entry| entry.key == name) else {
            let help = names::suggest(name, self.environments.iter().map(|entry| entry.key.as_str()));
            return faults.push(Fault::general(format!("`--env` names `{name}`, which no manifest declares"), help));
        };
        let section = |key| environment.value.entry(key).map_or(&[][..], |section| section.value.entries());
        for var in section("vars") {
            self.vars.retain(|shared| shared.key != var.key);
            self.vars.push(var);
        }
        for mut link in section("links").iter().cloned() {
            if let Some(at) = self.links.iter().position(|shared| shared.key == link.key) {
                let mut shared = self.links.remove(at).value;
                // A password in any form replaces the shared one in any other.
                let carries = link.value.entry("url").and_then(|url| url.value.scalar()).is_some_and(has_password);
                let given = ["password", "password_file"].iter().any(|key| link.value.entry(key).is_some());
                if let Data::Map(entries) = &mut shared.data {
                    entries.retain(|entry| !(entry.key.starts_with("password") && (given || carries)));
                }
                link.value.inherit(&shared);
            }
            self.links.push(link);
        }
    }
}

fn has_password(url: &str) -> bool {
    crate::url::split_password(url).1.is_some()
}

fn unknown_key(map: &Node, entry: &Entry, schema: &Value, path: &str, faults: &mut Vec<Fault>) {
    let scope = Scope::default();
    let mut item = Item::new(map, &scope);
    item.unknown_key(&[], entry, schema, path);
    faults.append(&mut item.faults);
}

fn expect_names(section: &Entry, what: &str, faults: &mut Vec<Fault>) {
    expect_map(
        &section.value,
        &format!("`{}`", section.key),
        &format!("the name of each {what}, with no dash"),
        faults,
    );
}

fn expect_map(node: &Node, what: &str, keys: &str, faults: &mut Vec<Fault>) {
    if !matches!(node.data, Data::Map(_) | Data::Null) {
        faults.push(Fault::at(
            node.place,
            format!("{what} cannot be {}", node.describe()),
            format!("write a map whose keys are {keys}"),
        ));
    }
}
