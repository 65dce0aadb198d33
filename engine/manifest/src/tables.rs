//! `from.tables`: a job that becomes one job for each table that its patterns match.

use std::sync::Arc;

use engine_contract::{Error, ErrorKind, Listed, Result, TableName, names};
use wildmatch::WildMatch;

use crate::diagnostic::Fault;
use crate::expand::{Checked, Context, Draft};
use crate::select::Narrowing;
use crate::template::Scope;
use crate::tree::{Data, Entry, Node};
use crate::{Graph, Job, Role, Work, backfill, rivals};

/// Keys that belong to the whole family, which is one node of the graph.
const SHARED_KEYS: [&str; 5] = ["depends_on", "tags", "for_each", "overrides", "sql"];

#[derive(Clone)]
pub struct Pattern {
    /// The job for a made-up table, under the pattern's own name.
    pub sample: Job,
    pub(crate) narrowing: Narrowing,
    pub(crate) backfill: Option<crate::Backfill>,
    patterns: Vec<String>,
    family: String,
    suffix: String,
    node: Node,
    scope: Scope,
    context: Arc<Context>,
}

/// With no dot, a pattern means the default schema, unless `anywhere`.
fn matches(pattern: &str, table: &Listed, anywhere: bool) -> bool {
    let fits = |pattern: &str, name: &str| WildMatch::new(pattern).matches(name);
    let whole = fits(pattern, &table.name) && (anywhere || table.in_default_schema);
    whole
        || pattern.split_once('.').is_some_and(|(schema, name)| fits(schema, &table.schema) && fits(name, &table.name))
}

fn overrides(node: &Node) -> &[Entry] {
    node.entry("overrides").map_or(&[], |entry| entry.value.entries())
}

/// A later override wins over an earlier one.
fn overridden<'a>(node: &Node, overrides: impl Iterator<Item = &'a Entry>) -> Node {
    overrides.fold(node.clone(), |below, entry| {
        let mut node = Node { place: below.place, data: Data::Map(entry.value.entries().into()) };
        node.inherit(&below);
        node
    })
}

impl Pattern {
    /// Checks the job for a made-up table, by itself and under each override.
    pub(crate) fn check(draft: Draft<'_>, context: &Arc<Context>, faults: &mut Vec<Fault>) -> Checked {
        let Draft { family, suffix, node, scope, .. } = draft;
        let sample = |node: &Node, faults: &mut Vec<Fault>| {
            let table = Some(TableName { schema: Some("SCHEMA".into()), name: "TABLE".into() });
            Draft { family, suffix: suffix.clone(), node, scope: scope.clone(), table }.check(context, faults)
        };
        let mut checked = sample(node, faults);
        let maps = node.entry("overrides").into_iter().chain(overrides(node));
        for entry in maps.filter(|entry| !matches!(entry.value.data, Data::Map(_) | Data::Null)) {
            let message = format!("`{}` cannot be {}", entry.key, entry.value.describe());
            faults.push(Fault::at(
                entry.value.place,
                message,
                "write a map of table patterns, each with a map of job settings",
            ));
        }
        for entry in overrides(node) {
            let of_source = entry.value.entry("from").map_or(&[][..], |from| from.value.entries());
            let of_source = of_source.iter().filter(|key| matches!(key.key.as_str(), "link" | "tables"));
            for key in
                entry.value.entries().iter().filter(|key| SHARED_KEYS.contains(&key.key.as_str())).chain(of_source)
            {
                faults.push(Fault::at(
                    key.place,
                    format!("`{}` cannot differ from table to table", key.key),
                    "make that table a job of its own",
                ));
            }
            let mut variant = sample(&overridden(node, [entry].into_iter()), faults);
            checked.links.append(&mut variant.links);
            checked.secrets.append(&mut variant.secrets);
            checked.unset.append(&mut variant.unset);
        }
        let patterns = checked.patterns.clone().unwrap_or_default();
        if checked.patterns.is_some() && patterns.iter().all(|pattern| pattern.starts_with('!')) {
            faults.push(Fault::at(
                checked.place,
                "`from.tables` includes no table",
                "add a pattern such as `public.*`",
            ));
        }
        checked.work = checked.work.and_then(|work| {
            let Work::Move(sample) = work else { return None };
            let (family, node, context) = (family.into(), node.clone(), context.clone());
            let (narrowing, backfill) = Default::default();
            Some(Work::Tables(
                Self { sample: *sample, narrowing, backfill, patterns, family, suffix, node, scope, context }.into(),
            ))
        });
        checked
    }

    /// Whether the selectors leave some of its tables out.
    pub fn is_narrowed(&self) -> bool {
        self.narrowing.leaves_out() || self.backfill.is_some() || self.sample.common.role != Role::Apply
    }

    /// A wildcard matches no view and no partition, since their rows would come twice.
    pub fn includes(&self, table: &Listed) -> bool {
        let named =
            |pattern: &String| matches(pattern, table, false) && !(table.derived && pattern.contains(['*', '?']));
        let excluded = self
            .patterns
            .iter()
            .filter_map(|pattern| pattern.strip_prefix('!'))
            .any(|pattern| matches(pattern, table, true));
        !table.name.starts_with("_engine") && self.patterns.iter().any(named) && !excluded
    }

    /// The selected jobs, in the order of their names, given all the tables of the source's link.
    pub fn expand(&self, mut tables: Vec<Listed>) -> Result<Vec<Job>> {
        for pattern in self.patterns.iter().filter(|pattern| !pattern.starts_with('!') && !pattern.contains(['*', '?']))
        {
            if !tables.iter().any(|table| matches(pattern, table, false)) {
                let known: Vec<String> =
                    tables.iter().map(|table| format!("{}.{}", table.schema, table.name)).collect();
                let help = names::suggest(
                    pattern,
                    known.iter().map(String::as_str).chain(tables.iter().map(|table| &*table.name)),
                );
                return Err(Error::of(
                    ErrorKind::Unmatched,
                    format!("`from.tables` names `{pattern}`, and there is no such table"),
                )
                .help(help));
            }
        }
        tables.retain(|table| self.includes(table));
        if tables.is_empty() {
            return Err(Error::of(ErrorKind::Unmatched, "`from.tables` matches no table")
                .help("check the patterns, whose capitals count, and the account's grants"));
        }
        let unmet = |entry: &&Entry| {
            !entry.key.contains(['*', '?']) && !tables.iter().any(|table| matches(&entry.key, table, true))
        };
        if let Some(Entry { key, .. }) = overrides(&self.node).iter().find(unmet) {
            let known = Vec::from_iter(
                tables.iter().flat_map(|table| [format!("{}.{}", table.schema, table.name), table.name.clone()]),
            );
            return Err(Error::new(format!("`overrides` names `{key}`, which is not among the job's tables"))
                .help(names::suggest(key, known.iter().map(String::as_str))));
        }
        tables.sort_by(|first, second| (&first.schema, &first.name).cmp(&(&second.schema, &second.name)));
        let mut faults = Vec::new();
        let each = tables.iter().map(|table| {
            let node =
                overridden(&self.node, overrides(&self.node).iter().filter(|entry| matches(&entry.key, table, true)));
            let suffix = format!("{}.{}.{}", self.suffix, table.schema, table.name);
            let table = Some(TableName { schema: Some(table.schema.clone()), name: table.name.clone() });
            Draft { family: &self.family, suffix, node: &node, scope: self.scope.clone(), table }
                .check(&self.context, &mut faults)
        });
        let mut checked: Vec<Checked> = each.collect();
        rivals::refuse(&checked, &Graph::new(checked.len(), []), &mut faults);
        checked.retain(|job| self.narrowing.admits(&job.name));
        if checked.is_empty() {
            return Err(Error::new("the selectors match none of its tables").help("name one as `JOB.SCHEMA.TABLE`"));
        }
        let mut jobs = Vec::new();
        for Checked { mut work, mut unset, .. } in checked {
            faults.append(&mut unset);
            match (&self.sample.common.role, &self.backfill) {
                (role @ Role::Reopen(_), _) => {
                    work = work
                        .filter(|work| work.common().window.is_some())
                        .map(|work| backfill::cast(work, role.clone()))
                }
                (role @ Role::Mark(_), _) => {
                    work = work.filter(Work::has_mark).map(|work| backfill::cast(work, role.clone()))
                }
                (_, Some(backfill)) => work = work.and_then(|work| backfill.assign(work, &mut faults)),
                _ => {}
            }
            jobs.extend(work.and_then(|work| if let Work::Move(job) = work { Some(*job) } else { None }));
        }
        faults.into_iter().next().map_or(Ok(jobs), |fault| Err(Error::new(fault.message).help(fault.help)))
    }
}
