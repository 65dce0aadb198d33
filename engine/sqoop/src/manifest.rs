//! A manifest in the making, and the texts that go into it.

use serde_json::{Map, Value, json};

use crate::yaml;

/// The words of SQL that people also give to columns.
const RESERVED: &str = "add change check column create date default delete desc end from group index insert interval key \
                        level limit localtime localtimestamp offset order range rank read row rows select set sysdate \
                        table time timestamp to update user utc_date utc_time utc_timestamp values when window write";

/// A key whose value is null is left out.
#[derive(Clone, Default)]
pub struct Manifest {
    pub links: Map<String, Value>,
    pub jobs: Map<String, Value>,
}

/// Text that holds no template.
pub fn literal(text: &str) -> Value {
    escaped(text).into()
}

pub fn escaped(text: &str) -> String {
    text.replace("<<", "<<<<")
}

pub fn literals(texts: &[String]) -> Value {
    texts.iter().map(|text| literal(text)).collect()
}

/// A name in SQL.
pub fn identifier(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.chars().all(|next| next.is_ascii_lowercase() || next.is_ascii_digit() || next == '_');
    let is_reserved = name.starts_with("current_") || RESERVED.split(' ').any(|word| word == name);
    if is_plain && !is_reserved { name.into() } else { format!("<< {} | ident >>", expression(name)) }
}

/// A string in a template.
pub fn expression(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace('>', "\\u003e"))
}

/// A table's name, with its schema if there is one.
pub fn table(schema: Option<&str>, name: &str) -> Value {
    let part = |part: &str| {
        if part.contains(['.', '"', '`']) { format!("\"{}\"", part.replace('"', "\"\"")) } else { part.into() }
    };
    literal(&schema.map_or(name.into(), |schema| format!("{}.{}", part(schema), part(name))))
}

impl Manifest {
    pub fn of_link(name: &str, link: &Value) -> Self {
        Self { links: Map::from_iter([(name.into(), link.clone())]), ..Self::default() }
    }

    /// The job's name is `wanted`, as far as a name can be.
    pub fn add(&mut self, wanted: &str, job: Value) {
        let mut name = wanted.replace(|next: char| !next.is_ascii_alphanumeric(), "_");
        while self.jobs.contains_key(&name) || name.is_empty() {
            name.push('_');
        }
        self.jobs.insert(name, job);
    }

    pub fn yaml(&self) -> String {
        let mut text = String::new();
        for (key, all) in [("links", &self.links), ("jobs", &self.jobs)].into_iter().filter(|(_, all)| !all.is_empty())
        {
            text += &format!("{}{key}:\n", if text.is_empty() { "" } else { "\n" });
            all.iter().for_each(|(name, value)| yaml::write(name, value, 1, &mut text));
        }
        text
    }

    /// With no password in it.
    pub fn for_git(&self) -> String {
        let mut bare = self.clone();
        for (name, link) in &mut bare.links {
            let (url, had) = crate::connect::without_password(link["url"].as_str().unwrap_or_default());
            link["url"] = json!(url);
            if had || !link["password"].is_null() {
                link["password"] = json!(format!("<< env.{}_PASSWORD >>", name.to_uppercase()));
            }
        }
        bare.yaml()
    }
}
