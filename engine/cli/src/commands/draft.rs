//! Drafts a job for each table of a database, with the key and the cursor that its columns suggest.

use std::collections::HashSet;

use engine_contract::{Addressing, Column, Error, Listed, Notes, Relation, Result, Selection, Shape, TableName, Type};
use engine_manifest::OpenLink;

use super::init::PASSWORD;

/// What people call the time of a row's last change, and the words that they put around that.
const CHANGED: [&str; 9] =
    ["updated", "update", "modified", "modify", "modification", "changed", "change", "edited", "mtime"];
const BEFORE: [&str; 8] = ["", "last", "date", "time", "row", "record", "sys", "gmt"];
const AFTER: [&str; 10] = ["", "at", "on", "date", "time", "datetime", "timestamp", "ts", "dt", "atutc"];

/// As a YAML string that no template reads into.
fn yaml(text: &str) -> String {
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.".contains(letter));
    let is_value =
        ["null", "true", "false", "y", "n", "yes", "no", "on", "off"].contains(&text.to_lowercase().as_str());
    if is_word && !is_value { text.into() } else { serde_json::Value::from(text.replace("<<", "<<<<")).to_string() }
}

/// One part of a table's name.
fn part(name: &str) -> String {
    if name.contains(['.', '"', '`']) { format!("\"{}\"", name.replace('"', "\"\"")) } else { name.into() }
}

/// `url` has no password.
pub fn links(url: &str, has_password: bool) -> String {
    // A relative path would start at the manifests' folder from now on.
    let absolute =
        url.strip_prefix("sqlite:").and_then(|path| std::path::absolute(path.strip_prefix("//").unwrap_or(path)).ok());
    let url = absolute.map_or(url.into(), |path| format!("sqlite://{}", path.display()));
    let password = if has_password { format!("    password: << env.{PASSWORD} >>\n") } else { String::new() };
    format!(
        "links:\n  source:\n    url: {}\n{password}  # A file to try the jobs on. Point it at your warehouse.\n  warehouse:\n    url: sqlite:../out/warehouse.db\n",
        yaml(&url)
    )
}

fn cursor(shape: &Shape) -> Option<&Column> {
    let is_stamp = |column: &&Column| matches!(column.ty, Type::Timestamp { .. } | Type::Instant { .. });
    // The whole name counts: `password_changed_at` does not move with every change.
    let is_named = |column: &Column, word: &str| {
        let name = column.name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        name.split_once(word).is_some_and(|(before, after)| BEFORE.contains(&before) && AFTER.contains(&after))
    };
    let named = |word: &&str| shape.columns.iter().filter(is_stamp).find(|column| is_named(column, word));
    CHANGED.iter().find_map(named)
}

fn job(name: &str, table: &Listed, shape: &Shape) -> String {
    let origin = if table.in_default_schema {
        part(&table.name)
    } else {
        format!("{}.{}", part(&table.schema), part(&table.name))
    };
    let (mut from, mut to) = (format!("table: {}", yaml(&origin)), format!("table: {}", yaml(name)));
    let key = Vec::from_iter(shape.key.iter().map(|name| yaml(name))).join(", ");
    let counter = shape
        .columns
        .iter()
        .find(|column| shape.key == [column.name.as_str()] && matches!(column.ty, Type::Int { .. }));
    let advice = match cursor(shape).filter(|_| !key.is_empty()) {
        Some(cursor) => {
            from += &format!(", cursor: {}", yaml(&cursor.name));
            to += ", mode: upsert";
            format!("Check that every insert and update sets {}.", yaml(&cursor.name))
        }
        None => {
            to += ", mode: replace";
            match counter {
                Some(id) => format!(
                    "If its rows never change, `cursor: {}` with `mode: append` reads only the new ones.",
                    yaml(&id.name)
                ),
                None if key.is_empty() => "It has no primary key, so it is copied whole.".into(),
                None => "No column tells when a row changed, so it is copied whole.".into(),
            }
        }
    };
    let key = if key.is_empty() { key } else { format!(", key: [{key}]") };
    format!("  # {advice}\n  {}:\n    from: {{ {from} }}\n    to: {{ {to}{key} }}\n", yaml(name))
}

pub async fn jobs(link: &OpenLink) -> Result<String> {
    if link.kind.addressing != Addressing::Tables {
        return Err(Error::new("the URL names no database").help("write one such as `postgres://user@host/db`"));
    }
    let mut tables = link.link.tables().await?;
    // On MySQL the other schemas are other databases.
    let one_schema = tables.iter().any(|table| table.in_default_schema && table.schema == link.link.identity());
    tables.retain(|table| {
        !table.derived && !table.name.starts_with("_engine") && (table.in_default_schema || !one_schema)
    });
    tables.sort_by_key(|table| (!table.in_default_schema, table.schema.clone(), table.name.clone()));
    let (mut taken, mut jobs, mut drafted) = (HashSet::new(), Vec::new(), false);
    for table in &tables {
        let whole =
            if table.in_default_schema { table.name.clone() } else { format!("{}_{}", table.schema, table.name) };
        let mut name = whole
            .to_lowercase()
            .replace(|letter: char| !letter.is_alphanumeric(), "_")
            .replacen("sqlite_", "sqlite", 1);
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        let relation = Relation::Table(TableName { schema: Some(table.schema.clone()), name: table.name.clone() });
        let mut source = link.link.source(Notes::default()).await?;
        match source.begin(&Selection { relation, filter: None, bounds: Vec::new() }, true).await {
            Ok(shape) => {
                source.close().await;
                drafted = true;
                jobs.push(job(&name, table, &shape));
            }
            Err(error) => jobs.push(format!("  # {} is left out: {}\n", yaml(&whole), yaml(error.message()))),
        }
    }
    link.link.close().await;
    if !drafted {
        return Err(Error::new("the account can read no table of that database")
            .help("check the URL, and the account's grants"));
    }
    Ok(format!("defaults:\n  from: {{ link: source }}\n  to: {{ link: warehouse }}\n\njobs:\n{}", jobs.join("\n")))
}
