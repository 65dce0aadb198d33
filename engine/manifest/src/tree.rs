//! A parsed manifest, the same for YAML and TOML, in which every key and value knows where it was written.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub file: usize,
    /// In bytes.
    pub offset: usize,
    pub length: usize,
}

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub place: Place,
    pub data: Data,
}

#[derive(Debug, Clone)]
pub(crate) enum Data {
    Null,
    Bool(bool),
    /// As written, so that `1.10` keeps its digits.
    Number(String),
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub key: String,
    pub place: Place,
    pub value: Node,
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        if let Data::Map(entries) = &self.data { entries } else { &[] }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub fn scalar(&self) -> Option<&str> {
        match &self.data {
            Data::Number(text) | Data::Text(text) => Some(text),
            Data::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            _ => None,
        }
    }

    /// Fills in what this map lacks from `defaults`, key by key, at every depth.
    pub fn inherit(&mut self, defaults: &Node) {
        let Data::Map(entries) = &mut self.data else { return };
        for default in defaults.entries() {
            match entries.iter_mut().find(|entry| entry.key == default.key) {
                Some(own) => own.value.inherit(&default.value),
                None => entries.push(default.clone()),
            }
        }
    }

    pub fn describe(&self) -> &'static str {
        match self.data {
            Data::Null => "nothing",
            Data::Bool(_) => "true or false",
            Data::Number(_) => "a number",
            Data::Text(_) => "text",
            Data::List(_) => "a list",
            Data::Map(_) => "a map",
        }
    }
}
