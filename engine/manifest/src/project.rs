//! Puts the files of a folder together: shared names, the graph, and the checks that span jobs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use engine_contract::{Connector, Secret, names};
use serde_json::Value;

use crate::conform::Item;
use crate::diagnostic::{self, Fault, File};
use crate::expand::{Checked, Context, expand};
use crate::resolve::Links;
use crate::spec::{self, JobKeys};
use crate::template::Scope;
use crate::tree::{Data, Entry, Node};
use crate::{Backfill, Diagnostic, Graph, OpenLink, Role, Work, backfill, link, parse, rivals, select, vars};

/// How many unknown jobs get a nearest match, which takes a pass over all names.
const MOST_SUGGESTIONS: usize = 100;
const NO_RANGE: &str = "select a job with `window` or `from.cursor`; `engine apply --full-refresh` loads any job again";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Reads no secret and no environment variable, and so leaves out the jobs and links that need one.
    Validate,
    Run,
}

#[derive(Debug, Clone)]
pub struct Options {
    pub purpose: Purpose,
    pub vars: Vec<(String, String)>,
    pub select: Vec<String>,
    pub exclude: Vec<String>,
    pub run_id: String,
    pub backfill: Option<Backfill>,
}

pub struct Project {
    /// The selected jobs, in the order of the files.
    pub jobs: Vec<Work>,
    /// Under a backfill: the window jobs that depend on those, selected or not.
    pub reopened: Vec<Work>,
    pub graph: Graph,
    /// The links that those jobs use.
    pub links: BTreeMap<String, OpenLink>,
    /// The state id of each job, selected or not, and whether it is a pattern's.
    state_ids: BTreeMap<String, bool>,
    pub secrets: Vec<Secret>,
    pub declared_jobs: usize,
    pub declared_links: usize,
}

impl Project {
    pub fn declares(&self, state_id: &str) -> bool {
        let of_pattern = |(dot, _)| self.state_ids.get(&state_id[..dot]) == Some(&true);
        self.state_ids.contains_key(state_id) || state_id.match_indices('.').any(of_pattern)
    }
}

/// What the files declare, with each job's `defaults`.
#[derive(Default)]
struct Declared<'a> {
    vars: Vec<&'a Entry>,
    links: Vec<&'a Entry>,
    jobs: Vec<&'a Entry>,
    defaults: HashMap<usize, &'a Entry>,
}

pub fn load(root: &Path, options: &Options, connectors: &[Arc<dyn Connector>]) -> Result<Project, Vec<Diagnostic>> {
    let mut faults = Vec::new();
    let files = parse::read_files(root, &mut faults);
    let all_read = faults.is_empty();
    let parsed: Vec<_> =
        files.iter().enumerate().map(|(index, file)| parse::documents(index, file, &mut faults)).collect();
    let all_parsed = all_read && parsed.iter().all(Option::is_some);
    let schema = spec::strict_schema();
    let declared = declare(parsed.iter().flatten().flatten(), &schema, &mut faults);

    let mut scope =
        Scope { read_env: options.purpose == Purpose::Run, run_id: options.run_id.clone(), ..Scope::default() };
    vars::resolve(&declared.vars, &options.vars, &files, &mut scope, &mut faults);
    let (links, mut unset_in_links) = resolve_links(&declared, &files, &schema, &scope, connectors, &mut faults);
    let schema = schema["properties"]["jobs"]["additionalProperties"].clone();
    let context = Arc::new(Context { links, schema, all_parsed });
    let mut checked = resolve_jobs(&declared, &context, &scope, &mut faults);
    let passwords = context.links.values().filter_map(|link| link.password.clone());
    let secrets: Vec<Secret> = passwords.chain(checked.iter_mut().flat_map(|job| job.secrets.drain(..))).collect();

    let graph = connect(&checked, all_parsed, &mut faults);
    rivals::refuse(&checked, &graph, &mut faults);
    let mut chosen = select::choose(&options.select, &options.exclude, &mut checked, &graph, &mut faults);
    let mut reopened = BTreeMap::new();
    if let Some(backfill) = options.backfill.as_ref().filter(|_| faults.is_empty()) {
        reopened =
            plan_backfill(backfill, &options.select, &context.links, &mut checked, &mut chosen, &graph, &mut faults);
    }

    let mut used = BTreeSet::new();
    for (_, job) in
        checked.iter_mut().enumerate().filter(|(number, _)| chosen[*number] || reopened.contains_key(number))
    {
        used.extend(job.links.iter().cloned());
        if options.purpose == Purpose::Run {
            faults.append(&mut job.unset);
            faults.extend(job.links.iter().filter_map(|link| unset_in_links.remove(link.as_str())).flatten());
        }
    }
    if !faults.is_empty() {
        return Err(diagnostic::explain(faults, &files, &secrets));
    }
    chosen.iter_mut().zip(&checked).for_each(|(chosen, job)| *chosen &= job.work.is_some());
    Ok(Project {
        graph: graph.keep(&chosen),
        reopened: reopened.into_values().flatten().collect(),
        state_ids: checked.iter().map(|job| (job.state_id.clone(), job.patterns.is_some())).collect(),
        declared_jobs: checked.len(),
        declared_links: context.links.len(),
        jobs: checked.into_iter().zip(chosen).filter_map(|(job, chosen)| job.work.filter(|_| chosen)).collect(),
        links: used
            .into_iter()
            .filter_map(|name| Some((name.clone(), context.links.get(&name)?.open.clone()?)))
            .collect(),
        secrets,
    })
}

/// Gives the chosen jobs their roles, and leaves out those with none. Returns the jobs whose windows become due again.
/// One that needs a variable which is not set is `None`.
fn plan_backfill(
    backfill: &Backfill,
    select: &[String],
    links: &Links,
    checked: &mut [Checked],
    chosen: &mut [bool],
    graph: &Graph,
    faults: &mut Vec<Fault>,
) -> BTreeMap<usize, Option<Work>> {
    let mut spans: BTreeMap<usize, Vec<(i64, i64)>> = BTreeMap::new();
    for number in 0..checked.len() {
        let Some(work) = checked[number].work.clone().filter(|_| chosen[number]) else { continue };
        let (known, name) = (faults.len(), &checked[number].name);
        let Some(work) = backfill.assign(work, faults) else {
            if select.contains(name) && faults.len() == known {
                faults.push(Fault::general(format!("job `{name}` has no windows and no cursor"), NO_RANGE));
            }
            chosen[number] = false;
            continue;
        };
        let zone = work
            .moving()
            .and_then(|job| links.get(&job.from.link)?.open.as_ref()?.timezone.clone())
            .unwrap_or_default();
        for child in graph.downstream(number).filter(|child| *child != number) {
            match &checked[child].work {
                Some(dependent) => dependent.common().window.iter().for_each(|window| {
                    spans.entry(child).or_default().extend(backfill::spans(&work.common().role, &zone, window))
                }),
                None => _ = spans.entry(child).or_default(),
            }
        }
        checked[number].work = Some(work);
    }
    if faults.is_empty() && !chosen.contains(&true) {
        faults.push(Fault::general("no selected job has windows or a cursor", NO_RANGE));
    }
    let reopen = |(job, spans): (usize, _)| {
        (job, checked[job].work.clone().map(|work| backfill::cast(work, Role::Reopen(spans))))
    };
    spans.into_iter().map(reopen).collect()
}

fn declare<'a>(documents: impl Iterator<Item = &'a Node>, schema: &Value, faults: &mut Vec<Fault>) -> Declared<'a> {
    let mut declared = Declared::default();
    let mut places = HashMap::new();
    let scope = Scope::default();
    for document in documents {
        expect_map(document, "a manifest", "`links:` and `jobs:`", faults);
        for section in document.entries() {
            let (what, list) = match section.key.as_str() {
                "vars" => ("var", &mut declared.vars),
                "links" => ("link", &mut declared.links),
                "jobs" => ("job", &mut declared.jobs),
                "defaults" => {
                    let first = declared.defaults.insert(section.place.file, section);
                    faults.extend(first.map(|first| Fault::twice("key", "defaults", first.place, section.place)));
                    continue;
                }
                _ => {
                    let mut item = Item::new(document, &scope);
                    item.unknown_key(&[], section, schema, "");
                    faults.append(&mut item.faults);
                    continue;
                }
            };
            expect_map(
                &section.value,
                &format!("`{}`", section.key),
                &format!("the name of each {what}, with no dash"),
                faults,
            );
            for entry in section.value.entries() {
                match places.insert((what, entry.key.as_str()), entry.place) {
                    Some(first) => faults.push(Fault::twice(what, &entry.key, first, entry.place)),
                    None => list.push(entry),
                }
            }
        }
    }
    declared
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

fn resolve_links<'a>(
    declared: &Declared<'a>,
    files: &[File],
    schema: &Value,
    scope: &Scope,
    connectors: &[Arc<dyn Connector>],
    faults: &mut Vec<Fault>,
) -> (Links, HashMap<&'a str, Vec<Fault>>) {
    let schema = &schema["properties"]["links"]["additionalProperties"];
    let each = declared.links.iter().map(|entry| {
        let mut item = Item::new(&entry.value, scope);
        let base = files[entry.place.file].path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let link = link::resolve(&entry.key, &mut item, schema, base.unwrap_or(Path::new(".")), connectors);
        faults.append(&mut item.faults);
        ((entry.key.clone(), link), (entry.key.as_str(), item.unset))
    });
    each.unzip()
}

fn resolve_jobs(
    declared: &Declared<'_>,
    context: &Arc<Context>,
    scope: &Scope,
    faults: &mut Vec<Fault>,
) -> Vec<Checked> {
    // Defaults are checked by themselves too, since every job may override the key that is wrong.
    for defaults in declared.defaults.values() {
        let scope = Scope { in_defaults: true, ..scope.clone() };
        let mut item = Item::new(&defaults.value, &scope);
        item.read::<JobKeys>(&context.schema);
        faults.append(&mut item.faults);
    }
    let each = declared
        .jobs
        .iter()
        .flat_map(|entry| expand(entry, declared.defaults.get(&entry.place.file).copied(), scope, context, faults));
    let checked: Vec<Checked> = each.collect();
    let mut places = HashMap::new();
    for job in &checked {
        faults
            .extend(places.insert(&job.name, job.place).map(|first| Fault::twice("job", &job.name, first, job.place)));
    }
    checked
}

fn connect(jobs: &[Checked], all_parsed: bool, faults: &mut Vec<Fault>) -> Graph {
    let names: Vec<&str> = jobs.iter().map(|job| job.name.as_str()).collect();
    let mut numbers: HashMap<&str, Vec<usize>> = HashMap::new();
    for (number, job) in jobs.iter().enumerate() {
        [&job.name, &job.family].into_iter().for_each(|name| numbers.entry(name).or_default().push(number));
    }
    let patterns: Vec<&Checked> = jobs.iter().filter(|job| job.patterns.is_some()).collect();
    let mut edges = Vec::new();
    for (child, job) in jobs.iter().enumerate() {
        for (parent, place) in &job.parents {
            // To depend on one table of a pattern is to depend on them all.
            let pattern =
                || numbers.get(patterns.iter().find(|pattern| select::is_table_of(parent, pattern))?.name.as_str());
            match numbers.get(parent.as_str()).or_else(pattern) {
                Some(parents) => edges.extend(parents.iter().map(|parent| (*parent, child))),
                None if all_parsed => {
                    let candidates = if faults.len() < MOST_SUGGESTIONS { &names[..] } else { &[] };
                    let help = names::suggest(parent, candidates.iter().copied());
                    faults.push(Fault::at(*place, format!("unknown job `{parent}` in `depends_on`"), help));
                }
                None => {}
            }
        }
    }
    let graph = Graph::new(jobs.len(), edges);
    for cycle in graph.cycles() {
        let chain: Vec<&str> = cycle.iter().chain(&cycle[..1]).map(|job| names[*job]).collect();
        let first = &jobs[cycle[0]];
        let place = first.parents.iter().find(|(name, _)| name == chain[1]).map_or(first.place, |(_, place)| *place);
        let message = format!("jobs depend on each other in a cycle: {}", chain.join(" -> "));
        faults.push(Fault::at(place, message, "remove one of these `depends_on`"));
    }
    graph
}
