//! Renders a tree and checks it against a JSON Schema, keeping what is right and reporting all that is not.

use engine_contract::{Error, names};
use serde_json::{Map, Value};

use crate::diagnostic::Fault;
use crate::template::{Failure, Scope};
use crate::tree::{Data, Entry, Node, Place};
use crate::{mask, vars};

/// Keys that their owner renders piece by piece, as it does SQL.
const RENDERED_LATER: [&str; 2] = ["url", "table"];

/// One link, job or set of defaults, while it is checked.
pub(crate) struct Item<'a> {
    pub node: &'a Node,
    pub scope: &'a Scope,
    pub faults: Vec<Fault>,
    /// Faults only if this item is going to run.
    pub unset: Vec<Fault>,
    /// Dotted paths whose values are unknown. Nothing more is said about them, since it would only be an echo.
    unsure: Vec<String>,
}

fn child(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

fn main_type(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default()
}

impl<'a> Item<'a> {
    pub fn new(node: &'a Node, scope: &'a Scope) -> Self {
        Self { node, scope, faults: Vec::new(), unset: Vec::new(), unsure: Vec::new() }
    }

    pub fn read<T: Default + serde::de::DeserializeOwned>(&mut self, schema: &Value) -> T {
        let Some(value) = self.conform(self.node, schema, "", true) else { return T::default() };
        serde_json::from_value(value).unwrap_or_else(|error| {
            self.reject(self.node.place, "", error.to_string(), "check the values against schemas/manifest.json");
            T::default()
        })
    }

    /// The value at `path`, or else the nearest key that is there.
    pub fn find(&self, path: &str) -> Result<&'a Entry, Place> {
        let (mut node, mut found) = (self.node, Err(self.node.place));
        for key in path.split('.') {
            let entry = node.entry(key).ok_or(found.map_or_else(|place| place, |entry: &Entry| entry.place))?;
            (node, found) = (&entry.value, Ok(entry));
        }
        found
    }

    pub fn place(&self, path: &str) -> Place {
        self.find(path).map_or_else(|near| near, |entry| entry.value.place)
    }

    /// Where `text` stands in the list at `path`.
    pub fn place_of_item(&self, path: &str, text: &str) -> Place {
        let Ok(Entry { value: Node { data: Data::List(items), .. }, .. }) = self.find(path) else {
            return self.place(path);
        };
        items.iter().find(|item| item.scalar() == Some(text)).map_or(self.place(path), |item| item.place)
    }

    pub fn is_unsure(&self, path: &str) -> bool {
        let under =
            |parent: &str| path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        self.unsure.iter().any(|unsure| unsure.is_empty() || under(unsure))
    }

    pub fn is_sound(&self) -> bool {
        self.unsure.is_empty() && self.faults.is_empty()
    }

    pub fn fault(&mut self, path: &str, message: impl Into<String>, help: impl Into<String>) {
        if !self.is_unsure(path) {
            self.faults.push(Fault::at(self.place(path), message, help));
        }
    }

    /// Whether the key is there, with a value.
    pub fn has(&self, path: &str) -> bool {
        self.find(path).is_ok_and(|entry| !entry.value.is_null())
    }

    /// `text` is the value at `path`, and an error of `parse` is the fix.
    pub fn parse<T, H: Into<String>>(
        &mut self,
        path: &str,
        text: Option<&String>,
        parse: impl FnOnce(&str) -> Result<T, H>,
    ) -> Option<T> {
        parse(text?)
            .map_err(|help| self.fault(path, format!("`{path}` cannot be `{}`", text.map_or("", String::as_str)), help))
            .ok()
    }

    /// Reports what a connector refuses.
    pub fn refuse(&mut self, path: &str, error: &Error) {
        self.fault(path, error.message(), error.fix().unwrap_or("see the page on this kind of link in docs/"));
    }

    /// The same, unless a key under `side` is unknown or wrong already, which may be the cause.
    pub fn refuse_if_sure(&mut self, side: &str, path: &str, error: &Error) {
        if self.faults.is_empty() && !self.unsure.iter().any(|unsure| unsure.starts_with(side)) {
            self.refuse(path, error);
        }
    }

    fn reject(&mut self, place: Place, path: &str, message: String, help: impl Into<String>) {
        self.faults.push(Fault::at(place, message, help));
        self.unsure.push(path.into());
    }

    pub fn failed(&mut self, place: Place, path: &str, failure: Failure) {
        match failure {
            Failure::NeedsEnv(name) => {
                let message = format!("the environment variable `{name}` is not set");
                self.unset.push(Fault::at(place, message, format!("set it: `export {name}=…`")));
            }
            // What looks like an expression may be part of a password.
            Failure::Invalid { message, help }
                if matches!(path, "url" | "password" | "ssh.url" | "ssh.password" | "config" | "from.hash.key")
                    && !message.contains("unknown var") =>
            {
                let hint = if help.starts_with("did you mean") { help + " " } else { String::new() };
                let help = format!("{hint}write `<< env.NAME >>`, or `<<<<` for a plain `<<`");
                self.faults.push(Fault::at(
                    place,
                    format!("`{path}` holds an expression that cannot be evaluated"),
                    help,
                ));
            }
            Failure::Invalid { message, help } => self.faults.push(Fault::at(place, message, help)),
            Failure::Reported => {}
        }
        self.unsure.push(path.into());
    }

    fn conform(&mut self, node: &Node, schema: &Value, path: &str, render: bool) -> Option<Value> {
        // Its owner reads it from the tree, where a number is still a number.
        if schema["format"] == "free" {
            return None;
        }
        let later = schema["format"] == "sql"
            || RENDERED_LATER.iter().any(|key| path.rsplit('.').next() == Some(key) && path.matches('.').count() < 2);
        if let Data::Text(text) = &node.data
            && render
            && !later
            && text.contains("<<")
        {
            let rendered = vars::render(text, self.scope).and_then(|value| vars::to_node(&value, node.place));
            let rendered = rendered.map_err(|failure| self.failed(node.place, path, failure)).ok()?;
            return self.conform(&rendered, schema, path, false);
        }
        let expected = match (main_type(schema), &node.data, node.scalar()) {
            (_, Data::Null, _) => return None,
            ("object", Data::Map(entries), _) => return Some(self.object(entries, schema, path, render).into()),
            ("array", Data::List(items), _) => {
                return Some(
                    items
                        .iter()
                        .filter_map(|item| self.conform(item, &schema["items"], path, render && !later))
                        .collect(),
                );
            }
            ("array", _, Some(_)) => {
                return self.conform(node, &schema["items"], path, false).map(|item| vec![item].into());
            }
            ("string", _, Some(text)) => return self.string(node.place, text, schema, path),
            ("integer", _, text) => {
                let (least, most) =
                    (schema["minimum"].as_u64().unwrap_or(0), schema["maximum"].as_u64().unwrap_or(u32::MAX.into()));
                match text.and_then(|text| text.parse().ok()).filter(|number| (least..=most).contains(number)) {
                    Some(number) => return Some(number.into()),
                    None => format!("a whole number from {least} to {most}"),
                }
            }
            ("boolean", _, text) => match text.map(engine_contract::value::parse::boolean) {
                Some(Ok(flag)) => return Some(flag.into()),
                _ => "`true` or `false`".into(),
            },
            ("object", ..) => "a map of keys and values".into(),
            ("array", ..) => "a list, such as `[a, b]`".into(),
            _ => "text; put quotes around it if it holds brackets or `: `".into(),
        };
        let name = if path.is_empty() { "this".into() } else { format!("`{path}`") };
        let found = if node.scalar().is_some() { "this value" } else { node.describe() };
        self.reject(node.place, path, format!("{name} cannot be {found}"), format!("write {expected}"));
        None
    }

    fn string(&mut self, place: Place, text: &str, schema: &Value, path: &str) -> Option<Value> {
        let Some(choices) = schema["enum"].as_array() else { return Some(text.into()) };
        let choices: Vec<&str> = choices.iter().filter_map(Value::as_str).collect();
        let chosen = names::position(text, choices.iter().copied());
        if chosen.is_none() {
            self.reject(
                place,
                path,
                format!("unknown value `{text}` for `{path}`"),
                names::suggest(text, choices.iter().copied()),
            );
        }
        chosen.map(|index| choices[index].into())
    }

    fn object(&mut self, entries: &[Entry], schema: &Value, path: &str, render: bool) -> Map<String, Value> {
        let mut object = Map::new();
        for (index, entry) in entries.iter().enumerate() {
            let open = Some(&schema["additionalProperties"]).filter(|values| values.is_object());
            match schema["properties"].get(&entry.key).or(open) {
                Some(schema) => {
                    let value = self.conform(&entry.value, schema, &child(path, &entry.key), render);
                    object.extend(value.map(|value| (entry.key.clone(), value)));
                }
                None => self.unknown_key(&entries[..index], entry, schema, path),
            }
        }
        object
    }

    pub fn unknown_key(&mut self, earlier: &[Entry], entry: &Entry, schema: &Value, path: &str) {
        let known: Vec<&str> =
            schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect();
        let before = earlier.iter().rfind(|earlier| known.contains(&earlier.key.as_str()));
        let (key, valueless) = (&entry.key, matches!(entry.value.data, Data::Null));
        if let Some(before) =
            before.filter(|before| valueless && (before.value.scalar().is_some() || !before.value.entries().is_empty()))
            && names::nearest(key, known.iter().copied()).is_none()
        {
            let secret = before.key == "url" || mask::is_secret_key(&before.key);
            let message = format!(
                "unknown key {}with no value, after `{}`",
                if secret { String::new() } else { format!("`{key}` ") },
                before.key
            );
            let help = format!(
                "between `{{` and `}}` a comma ends a value; put quotes around the whole value of `{}`",
                before.key
            );
            return self.reject(entry.place, &child(path, &before.key), message, help);
        }
        let section =
            |name: &str| schema["properties"][name]["properties"].get(key).map(|_| format!("move it under `{name}`"));
        let help =
            section("from").or_else(|| section("to")).unwrap_or_else(|| names::suggest(key, known.iter().copied()));
        let meant = names::nearest(key, known.iter().copied()).unwrap_or(key);
        let within = if path.is_empty() { String::new() } else { format!(" in `{path}`") };
        self.reject(
            entry.place,
            &child(path, meant),
            format!("unknown key `{}`{within}", mask::hide_passwords(key)),
            help,
        );
    }
}
