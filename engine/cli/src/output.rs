//! All printing. Results go to standard output and the rest to standard error; a closed pipe stops no job.

use std::fmt::Display;
use std::io::Write;

use engine_contract::Secret;
use engine_manifest::Diagnostic;
use engine_runtime::{Event, JobReport, Status};
use serde::Serialize;

/// No message is built from a password, so masking is a second guard. Masking a very short one would garble the text.
const SHORTEST_MASKED: usize = 6;

pub struct Output {
    json: bool,
    secrets: Vec<Secret>,
}

pub fn log(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

fn print(text: impl Display) {
    let _ = std::io::stdout().write_all(format!("{text}\n").as_bytes());
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, secrets: Vec::new() }
    }

    pub fn hide(&mut self, secrets: &[Secret]) {
        self.secrets = secrets.iter().filter(|secret| secret.expose().len() >= SHORTEST_MASKED).cloned().collect();
    }

    pub fn masked(&self, mut job: JobReport) -> JobReport {
        for text in job.error.iter_mut().chain(&mut job.warnings) {
            self.secrets.iter().for_each(|secret| *text = text.replace(secret.expose(), "***"));
        }
        job
    }

    pub fn document(&self, document: &impl Serialize) {
        if self.json {
            print(serde_json::to_string_pretty(document).unwrap_or_default());
        }
    }

    pub fn valid(&self, jobs: usize, links: usize) {
        if !self.json {
            print(format!("valid: {} and {}", counted(jobs as u64, "job"), counted(links as u64, "link")));
        }
    }

    pub fn faults(&self, faults: &[Diagnostic]) {
        faults.iter().for_each(|fault| log(format!("{fault}\n")));
        if !faults.is_empty() {
            log(format!("{} found; nothing was touched", counted(faults.len() as u64, "fault")));
        }
    }

    pub fn event(&self, event: Event<'_>) {
        let job = match event {
            Event::Started(name) => return log(format!("started {name}")),
            Event::Ended(job) => self.masked(job.clone()),
        };
        job.warnings.iter().for_each(|warning| log(format!("warning: job `{}`: {warning}", job.name)));
        match (job.error, job.reason) {
            (Some(error), _) => log(format!("error: {error}")),
            (_, Some(reason)) => log(format!("skipped {}: {reason}", job.name)),
            _ => log(format!("finished {}: {} in {:.2}s", job.name, counted(job.rows_written, "row"), job.seconds)),
        }
    }

    pub fn summary(&self, jobs: &[JobReport]) {
        if self.json {
            return;
        }
        let width = jobs.iter().map(|job| job.name.chars().count()).max().unwrap_or(0).clamp(3, 100);
        let mut table = format!(
            "{:width$}  {:9}  {:>12}  {:>12}  {:>6}  {:>8}\n",
            "job", "status", "rows read", "rows written", "splits", "time"
        );
        for JobReport { name, status, rows_read, rows_written, splits, seconds, .. } in jobs {
            table += &format!(
                "{name:width$}  {:9}  {rows_read:>12}  {rows_written:>12}  {splits:>6}  {seconds:>7.2}s\n",
                word(*status)
            );
        }
        let count = |status| format!("{} {}", jobs.iter().filter(|job| job.status == status).count(), word(status));
        print(table + &[Status::Succeeded, Status::Failed, Status::Skipped].map(count).join(", "));
    }
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Succeeded => "succeeded",
        Status::Failed => "failed",
        Status::Skipped => "skipped",
    }
}
