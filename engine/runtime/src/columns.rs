//! Decides which columns move, under which names, and which of them are the key and the cursor.

use std::collections::HashSet;

use engine_contract::{
    Column, Error, Incoming, Layout, Load, Mode, Notes, Policy, Prepared, Result, Shape, Type, names,
};
use engine_manifest::Job;

pub(crate) struct Columns {
    pub incoming: Vec<Incoming>,
    /// Positions in `incoming`.
    pub key: Vec<usize>,
    key_is_unique: bool,
    /// It need not be among those that move.
    pub cursor: Option<Column>,
    pub split_by: Option<String>,
}

fn find<'a>(setting: &str, wanted: &str, among: impl Iterator<Item = &'a str> + Clone) -> Result<usize> {
    names::position(wanted, among.clone()).ok_or_else(|| {
        Error::new(format!("`{setting}` names `{wanted}`, and there is no such column"))
            .help(names::suggest(wanted, among))
    })
}

impl Columns {
    pub fn plan(job: &Job, shape: &Shape) -> Result<Self> {
        let mut seen = HashSet::new();
        if let Some(twice) = shape.columns.iter().find(|column| !seen.insert(&column.name)) {
            return Err(Error::new(format!("the source has two columns named `{}`", twice.name))
                .help("give one of them an alias"));
        }
        let source = |setting: &str, wanted: &String| {
            find(setting, wanted, shape.columns.iter().map(|column| column.name.as_str()))
                .map(|at| shape.columns[at].clone())
        };
        let moving = match &job.from.columns {
            Some(chosen) => chosen.iter().map(|name| source("from.columns", name)).collect::<Result<_>>()?,
            None => shape.columns.clone(),
        };
        if moving.is_empty() {
            return Err(Error::new("the source has no columns").help("check what `from` names"));
        }
        let mut incoming: Vec<Incoming> =
            moving.into_iter().map(|source| Incoming { name: source.name.clone(), source, declared: None }).collect();
        for (old, new) in &job.to.rename {
            let at = find("to.rename", old, incoming.iter().map(|column| column.source.name.as_str()))?;
            incoming[at].name = new.clone();
        }
        for (name, declared) in &job.to.types {
            let at = find("to.types", name, incoming.iter().map(|column| column.name.as_str()))?;
            incoming[at].declared = Some(declared.clone());
        }
        let by_source_name = |name: &String| incoming.iter().position(|column| column.source.name == *name);
        let source_key: Option<Vec<usize>> = shape.key.iter().map(by_source_name).collect();
        let source_key = source_key.unwrap_or_default();
        let named = |name: &String| {
            find("to.key", name, incoming.iter().map(|column| column.name.as_str()))
                .or_else(|error| by_source_name(name).ok_or(error))
        };
        let key = match &job.to.key {
            Some(key) => key.iter().map(named).collect::<Result<_>>()?,
            None => source_key.clone(),
        };
        Ok(Self {
            key_is_unique: !source_key.is_empty() && source_key.iter().all(|column| key.contains(column)),
            key,
            incoming,
            cursor: job.from.cursor.as_ref().map(|name| source("from.cursor", name)).transpose()?,
            split_by: job
                .from
                .split_by
                .as_ref()
                .map(|name| source("from.split_by", name))
                .transpose()?
                .map(|column| column.name),
        })
    }

    pub fn load(&self, job: &Job, bytes: Option<u64>, loaders: usize) -> Load {
        let keyed = job.to.mode != Mode::Append;
        Load {
            columns: self.incoming.clone(),
            key: if keyed { self.key.clone() } else { Vec::new() },
            key_is_unique: keyed && self.key_is_unique,
            cursor: self.incoming.iter().position(|column| Some(&column.source) == self.cursor.as_ref()),
            bytes,
            loaders,
        }
    }

    pub fn layout(&self, prepared: &Prepared, policy: &Policy, notes: &Notes) -> Result<Layout> {
        let mut layout =
            Layout { columns: vec![], fields: vec![], key: vec![], native: prepared.native, policy: policy.clone() };
        for (at, (column, field)) in self.incoming.iter().zip(&prepared.fields).enumerate() {
            let Some(field) = field else {
                notes.warn(format!("column `{}` is not loaded, since the target computes it", column.name));
                continue;
            };
            if matches!((column.source.ty, field.ty), (Type::Timestamp { .. }, Type::Instant { .. })) {
                notes.warn(format!(
                    "column {field} holds instants and its source has no zone, so the times are taken as UTC"
                ));
            }
            layout.key.extend(self.key.contains(&at).then_some(layout.fields.len()));
            layout.columns.push(column.source.clone());
            layout.fields.push(field.clone());
        }
        if layout.fields.is_empty() {
            return Err(Error::new("the target computes every column that the job moves").help("check `from.columns`"));
        }
        Ok(layout)
    }
}
