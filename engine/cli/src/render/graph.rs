//! The jobs and their dependencies, as a tree, for Mermaid and for Graphviz. Nothing here recurses.

use engine_manifest::Outline;
use serde_json::{Value, json};

use super::one_line;

/// A long chain stops moving right here.
const DEEPEST: usize = 24;

fn sorted(jobs: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut jobs = Vec::from_iter(jobs);
    jobs.sort_unstable();
    jobs
}

pub fn edges(outline: &Outline) -> impl Iterator<Item = (usize, usize)> {
    (0..outline.jobs.len())
        .flat_map(|job| sorted(outline.graph.children(job)).into_iter().map(move |child| (job, child)))
}

pub fn json(outline: &Outline) -> Value {
    let each = outline.jobs.iter().enumerate().map(|(at, job)| {
        let parents =
            Vec::from_iter(sorted(outline.graph.parents(at)).into_iter().map(|parent| &outline.jobs[parent].name));
        json!({ "name": job.name, "depends_on": parents, "tags": job.tags, "summary": job.summary })
    });
    each.collect()
}

/// A job with several parents stands under each, and its own children under the first.
pub fn tree(outline: &Outline) -> String {
    let Outline { jobs, graph } = outline;
    let roots = (0..jobs.len()).rev().filter(|job| graph.parents(*job).next().is_none());
    let mut stack = Vec::from_iter(roots.map(|job| (job, String::new(), "", 0)));
    let (mut lines, mut seen) = (Vec::new(), vec![false; jobs.len()]);
    while let Some((job, stem, branch, depth)) = stack.pop() {
        let again = std::mem::replace(&mut seen[job], true);
        let note = if again { "(see above)".into() } else { one_line(&jobs[job].summary) };
        lines.push(format!("{stem}{branch}{}  {}", one_line(&jobs[job].name), console::style(note).dim()));
        let stem = match branch {
            _ if depth == 0 || depth > DEEPEST => stem,
            "├─ " => stem + "│  ",
            _ => stem + "   ",
        };
        for (at, child) in sorted(graph.children(job).filter(|_| !again)).into_iter().rev().enumerate() {
            stack.push((child, stem.clone(), if at == 0 { "└─ " } else { "├─ " }, depth + 1));
        }
    }
    lines.join("\n")
}

pub fn mermaid(outline: &Outline) -> String {
    let label = |name: &str| -> String {
        let plain = |letter: char| letter.is_alphanumeric() || "_.- ".contains(letter);
        name.chars()
            .map(|letter| if plain(letter) { letter.into() } else { format!("#{};", u32::from(letter)) })
            .collect()
    };
    let nodes = outline.jobs.iter().enumerate().map(|(at, job)| format!("\n  j{at}[\"{}\"]", label(&job.name)));
    let edges = edges(outline).map(|(parent, child)| format!("\n  j{parent} --> j{child}"));
    format!("flowchart LR{}", String::from_iter(nodes.chain(edges)))
}

pub fn dot(outline: &Outline) -> String {
    let id =
        |job: usize| format!("\"{}\"", one_line(&outline.jobs[job].name).replace('\\', "\\\\").replace('"', "\\\""));
    let nodes = (0..outline.jobs.len()).map(|job| format!("  {};\n", id(job)));
    let edges = edges(outline).map(|(parent, child)| format!("  {} -> {};\n", id(parent), id(child)));
    format!("digraph jobs {{\n  rankdir=LR;\n  node [shape=box];\n{}}}", String::from_iter(nodes.chain(edges)))
}
