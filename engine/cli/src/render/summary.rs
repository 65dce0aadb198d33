//! The table at the end of a run.

use engine_runtime::{JobReport, Status};

use super::{Table, markdown, word};

fn table(jobs: &[JobReport]) -> Table {
    let mut table =
        Table::new(["job", "status", "rows read", "rows written", "splits", "time"]).status(1).numbers(2..6);
    for JobReport { name, status, rows_read, rows_written, splits, seconds, .. } in jobs {
        table.add([
            name,
            word(*status),
            &rows_read.to_string(),
            &rows_written.to_string(),
            &splits.to_string(),
            &format!("{seconds:.2}s"),
        ]);
    }
    table
}

pub fn totals(jobs: &[JobReport]) -> String {
    let count = |status| format!("{} {}", jobs.iter().filter(|job| job.status == status).count(), word(status));
    [Status::Succeeded, Status::Failed, Status::Skipped].map(count).join(", ")
}

pub fn text(jobs: &[JobReport]) -> String {
    if jobs.is_empty() { "no job is selected".into() } else { format!("{}\n{}", table(jobs).text(), totals(jobs)) }
}

pub fn markdown(jobs: &[JobReport]) -> String {
    let errors =
        jobs.iter().filter_map(|job| job.error.as_ref()).map(|error| format!("\n\n{}", markdown::block("text", error)));
    format!("### engine: {}\n\n{}{}", totals(jobs), table(jobs).markdown(), String::from_iter(errors))
}
