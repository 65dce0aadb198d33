//! Puts the files of a folder together: shared names, the graph, and the checks that span jobs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use engine_contract::{Connector, Mode, Secret, names};
use serde_json::Value;

use crate::conform::Item;
use crate::diagnostic::{self, Fault, File};
use crate::resolve::Resolver;
use crate::select::{self, Label};
use crate::spec::{self, JobKeys};
use crate::template::Scope;
use crate::tree::{Data, Entry, Node, Place};
use crate::{Diagnostic, Graph, Job, OpenLink, link, parse, vars};

/// How many unknown jobs get a nearest match, which takes a pass over all names.
const MOST_SUGGESTIONS: usize = 100;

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
}

pub struct Project {
    /// The selected jobs, in the order of the files.
    pub jobs: Vec<Job>,
    pub graph: Graph,
    /// The links that those jobs use.
    pub links: BTreeMap<String, OpenLink>,
    /// The state id of each job, selected or not.
    pub state_ids: BTreeSet<String>,
    pub secrets: Vec<Secret>,
    pub declared_jobs: usize,
    pub declared_links: usize,
}

/// What the files declare, with each job's `defaults`.
#[derive(Default)]
struct Declared<'a> {
    vars: Vec<&'a Entry>,
    links: Vec<&'a Entry>,
    jobs: Vec<&'a Entry>,
    defaults: HashMap<usize, &'a Entry>,
}

/// A job after its own checks.
struct Checked {
    job: Option<Job>,
    place: Place,
    target_place: Place,
    parents: Vec<(String, Place)>,
    tags: Vec<String>,
    state_id: String,
    links: Vec<String>,
    unset: Vec<Fault>,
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
    let secrets: Vec<Secret> = links.values().filter_map(|link| link.password.clone()).collect();
    let mut checked = resolve_jobs(&declared, &links, &schema, &scope, all_parsed, &mut faults);

    let names: Vec<&str> = declared.jobs.iter().map(|entry| entry.key.as_str()).collect();
    let graph = connect(&names, &checked, all_parsed, &mut faults);
    refuse_rivals(&checked, &graph, &mut faults);
    let labels: Vec<Label<'_>> =
        names.iter().zip(&checked).map(|(name, job)| Label { name, tags: &job.tags }).collect();
    let mut chosen = select::choose(&options.select, &options.exclude, &labels, &graph, &mut faults);

    let mut used = BTreeSet::new();
    for (job, chosen) in checked.iter_mut().zip(&mut chosen).filter(|(_, chosen)| **chosen) {
        used.extend(job.links.iter().cloned());
        if options.purpose == Purpose::Run {
            faults.append(&mut job.unset);
            faults.extend(job.links.iter().filter_map(|link| unset_in_links.remove(link.as_str())).flatten());
        }
        *chosen = job.job.is_some();
    }
    if !faults.is_empty() {
        return Err(diagnostic::explain(faults, &files, &secrets));
    }
    Ok(Project {
        graph: graph.keep(&chosen),
        state_ids: checked.iter().map(|job| job.state_id.clone()).collect(),
        declared_jobs: checked.len(),
        declared_links: links.len(),
        jobs: checked.into_iter().zip(chosen).filter_map(|(job, chosen)| job.job.filter(|_| chosen)).collect(),
        links: used
            .into_iter()
            .filter_map(|name| Some((name.clone(), links.get(name.as_str())?.open.clone()?)))
            .collect(),
        secrets,
    })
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

type Links<'a> = BTreeMap<&'a str, link::Resolved>;

fn resolve_links<'a>(
    declared: &Declared<'a>,
    files: &[File],
    schema: &Value,
    scope: &Scope,
    connectors: &[Arc<dyn Connector>],
    faults: &mut Vec<Fault>,
) -> (Links<'a>, HashMap<&'a str, Vec<Fault>>) {
    let schema = &schema["properties"]["links"]["additionalProperties"];
    let each = declared.links.iter().map(|entry| {
        let mut item = Item::new(&entry.value, scope);
        let base = files[entry.place.file].path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let link = link::resolve(&entry.key, &mut item, schema, base.unwrap_or(Path::new(".")), connectors);
        faults.append(&mut item.faults);
        ((entry.key.as_str(), link), (entry.key.as_str(), item.unset))
    });
    each.unzip()
}

fn resolve_jobs(
    declared: &Declared<'_>,
    links: &Links<'_>,
    schema: &Value,
    scope: &Scope,
    all_parsed: bool,
    faults: &mut Vec<Fault>,
) -> Vec<Checked> {
    let schema = &schema["properties"]["jobs"]["additionalProperties"];
    // Defaults are checked by themselves too, since every job may override the key that is wrong.
    for defaults in declared.defaults.values() {
        let scope = Scope { job: Some("job".into()), ..scope.clone() };
        let mut item = Item::new(&defaults.value, &scope);
        item.read::<JobKeys>(schema);
        faults.append(&mut item.faults);
    }
    let each = declared.jobs.iter().map(|entry| {
        let mut node = Node { place: entry.place, ..entry.value.clone() };
        if let Some(defaults) = declared.defaults.get(&entry.place.file) {
            node.inherit(&defaults.value);
        }
        let scope = Scope { job: Some(entry.key.clone()), ..scope.clone() };
        let mut item = Item::new(&node, &scope);
        let mut keys: JobKeys = item.read(schema);
        let parents = keys.depends_on.take().unwrap_or_default().into_iter();
        let parents = parents.map(|parent| (parent.clone(), item.place_of_item("depends_on", &parent))).collect();
        let (tags, state_id) =
            (keys.tags.take().unwrap_or_default(), keys.state_id.clone().unwrap_or(entry.key.clone()));
        let sides =
            [keys.from.as_ref().and_then(|from| from.link.clone()), keys.to.as_ref().and_then(|to| to.link.clone())];
        let job =
            Resolver { name: &entry.key, item: &mut item, links, all_parsed }.job(keys).filter(|_| item.is_sound());
        faults.append(&mut item.faults);
        let links = sides.into_iter().flatten().collect();
        Checked {
            job,
            place: entry.place,
            target_place: item.place("to"),
            parents,
            tags,
            state_id,
            links,
            unset: item.unset,
        }
    });
    each.collect()
}

fn connect(names: &[&str], jobs: &[Checked], all_parsed: bool, faults: &mut Vec<Fault>) -> Graph {
    let numbers: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
    let mut edges = Vec::new();
    for (child, job) in jobs.iter().enumerate() {
        for (parent, place) in &job.parents {
            match numbers.get(parent.as_str()) {
                Some(parent) => edges.push((*parent, child)),
                None if all_parsed => {
                    let candidates = if faults.len() < MOST_SUGGESTIONS { names } else { &[] };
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

/// Jobs that write one target must not share a mark, nor delete each other's rows.
fn refuse_rivals(checked: &[Checked], graph: &Graph, faults: &mut Vec<Fault>) {
    let mut writers: BTreeMap<_, Vec<(usize, &Job)>> = BTreeMap::new();
    for (number, job) in
        checked.iter().enumerate().filter_map(|(number, checked)| Some((number, checked.job.as_ref()?)))
    {
        writers.entry(job.to.address()).or_default().push((number, job));
    }
    for ((_, target), jobs) in writers {
        let mut refuse = |first: usize, second: usize, message: String, help: String| {
            faults.push(Fault {
                also: Some(checked[first].target_place),
                ..Fault::at(checked[second].target_place, message, help)
            });
        };
        let replacer = jobs.iter().find(|(_, job)| job.to.mode == Mode::Replace);
        let mut ids = HashMap::new();
        for (number, job) in &jobs {
            if let Some((first, other)) = ids.insert(job.state_id(), (*number, &job.name)) {
                let message = format!("jobs `{other}` and `{}` would share one mark on `{target}`", job.name);
                refuse(first, *number, message, "give each its own `state_id`".into());
            }
            if let Some((first, other)) = replacer.filter(|(first, _)| first != number)
                && (job.to.mode == Mode::Replace || !graph.runs_before(*first, *number))
            {
                let message = format!(
                    "job `{}` replaces `{target}`, and so could delete the rows of job `{}`",
                    other.name, job.name
                );
                let help = format!(
                    "give each job its own target, or let one that does not replace depend on `{}`",
                    other.name
                );
                refuse(*first, *number, message, help);
            }
        }
    }
}
