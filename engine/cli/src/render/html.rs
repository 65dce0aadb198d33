//! A run as one page, with no script and nothing to fetch.

use engine_contract::Value;
use engine_contract::value::calendar::{self, SECOND};
use engine_manifest::Outline;
use engine_runtime::{JobReport, Status};

use super::{graph, printable, summary, word};
use crate::report::RunReport;

/// A job's box in the graph, and the room that it has, in pixels.
const BOX: (usize, usize) = (180, 32);
const CELL: (usize, usize) = (230, 46);
const LONGEST_LABEL: usize = 22;

fn text(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

/// Each job stands one column to the right of its last parent.
fn drawing(outline: &Outline, jobs: &[JobReport]) -> String {
    let (mut places, mut heights) = (vec![(0, 0); outline.jobs.len()], Vec::new());
    for job in outline.graph.in_order() {
        places[job].0 = outline.graph.parents(job).map(|parent| places[parent].0 + 1).max().unwrap_or(0);
    }
    for (column, row) in &mut places {
        heights.resize(heights.len().max(*column + 1), 0);
        (*row, heights[*column]) = (heights[*column], heights[*column] + 1);
    }
    // A pattern takes the status of the worst of its tables.
    let mut statuses = vec![Status::Succeeded; places.len()];
    for job in jobs.iter().filter(|job| job.status != Status::Succeeded) {
        if let Some(at) = outline.position(&job.name).filter(|at| statuses[*at] != Status::Failed) {
            statuses[at] = job.status;
        }
    }
    let corner = |job: usize| (places[job].0 * CELL.0 + 1, places[job].1 * CELL.1 + 1);
    let edges = graph::edges(outline).map(|(parent, child)| {
        let ((left, top), (x, bottom)) = (corner(parent), corner(child));
        let (start, from, to, bend) = (left + BOX.0, top + BOX.1 / 2, bottom + BOX.1 / 2, x - (CELL.0 - BOX.0) / 2);
        format!(r#"<path d="M{start} {from}C{bend} {from} {bend} {to} {x} {to}"/>"#)
    });
    let nodes = outline.jobs.iter().zip(statuses).enumerate().map(|(at, (job, status))| {
        let ((x, y), (width, height), status) = (corner(at), BOX, word(status));
        let (label, title) = (text(&console::truncate_str(&printable(&job.name), LONGEST_LABEL, "…")), text(&job.name));
        format!(
            r#"<g class="{status}" transform="translate({x} {y})"><title>{title}: {status}</title><rect width="{width}" height="{height}" rx="6"/><text x="10" y="21">{label}</text></g>"#
        )
    });
    let (width, height) = (heights.len() * CELL.0, heights.iter().max().unwrap_or(&0) * CELL.1);
    let shapes = String::from_iter(edges.chain(nodes));
    format!(
        r#"<svg role="img" aria-label="The jobs and their dependencies" width="{width}" height="{height}">{shapes}</svg>"#
    )
}

fn row(job: &JobReport, span: f64) -> String {
    let (name, status) = (text(&job.name), word(job.status));
    let counts = [job.rows_read, job.rows_written, job.rows_rejected, job.rows_deleted]
        .map(|count| format!(r#"<td class="n">{count}</td>"#));
    let (left, width) = (job.start / span * 100.0, job.seconds / span * 100.0);
    let bar = format!(
        r#"<div class="bar" style="margin-left:{left:.2}%;width:{width:.2}%" title="from {:.2}s"></div>"#,
        job.start
    );
    let bar = job.reason.as_deref().map_or(bar, text);
    format!(
        r#"<tr class="{status}"><td>{name}</td><td class="status">{status}</td>{}<td class="n">{:.2}s</td><td class="lane">{bar}</td></tr>"#,
        counts.concat(),
        job.seconds
    )
}

fn section(title: &str, class: &str, texts: impl Iterator<Item = String>) -> String {
    let blocks = String::from_iter(texts.map(|each| format!("<pre class=\"{class}\">{}</pre>\n", text(&each))));
    if blocks.is_empty() { blocks } else { format!("<h2>{title}</h2>\n{blocks}") }
}

pub fn page(report: &RunReport, outline: &Outline, seconds: f64) -> String {
    let RunReport { run_id, jobs, errors, .. } = report;
    let span = jobs.iter().map(|job| job.start + job.seconds).fold(0.001, f64::max);
    let errors = errors.iter().map(ToString::to_string).chain(jobs.iter().filter_map(|job| job.error.clone()));
    let warnings =
        jobs.iter().flat_map(|job| job.warnings.iter().map(|warning| format!("job `{}`: {warning}", job.name)));
    format!(
        include_str!("../../templates/report.html"),
        style = include_str!("../../templates/report.css"),
        status = if report.succeeded() { "succeeded" } else { "failed" },
        totals = summary::totals(jobs),
        run_id = text(run_id),
        ended = Value::Instant(calendar::now() / SECOND * SECOND),
        seconds = seconds,
        errors = section("Errors", "failed", errors),
        graph = drawing(outline, jobs),
        span = span,
        rows = Vec::from_iter(jobs.iter().map(|job| row(job, span))).join("\n"),
        warnings = section("Warnings", "skipped", warnings),
    )
}
