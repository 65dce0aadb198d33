//! A run in Prometheus's text format. Jobs are labelled `engine_job`, since `job` is the scraper's own label.

use engine_contract::value::calendar::{self, SECOND};
use engine_runtime::{JobReport, Status};

use crate::report::RunReport;

type Measure = fn(&JobReport) -> f64;

const OF_JOBS: [(&str, &str, Measure); 10] = [
    ("success", "1 if the job has committed under this run's id.", |job| job.is_done().into()),
    ("failed", "1 if the job failed.", |job| (job.status == Status::Failed).into()),
    ("skipped", "1 if the job was skipped.", |job| (job.status == Status::Skipped).into()),
    ("duration_seconds", "The job's wall time.", |job| job.seconds),
    ("rows_read", "Rows that left the source.", |job| job.rows_read as f64),
    ("rows_written", "Rows inserted or updated.", |job| job.rows_written as f64),
    ("rows_rejected", "Rows that were set aside.", |job| job.rows_rejected as f64),
    ("rows_deleted", "Rows removed, stamped or closed.", |job| job.rows_deleted as f64),
    ("windows", "Windows that were loaded.", |job| job.windows as f64),
    ("warnings", "The job's warnings.", |job| job.warnings.len() as f64),
];

fn gauge(name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) -> String {
    let samples = samples.into_iter().map(|(labels, value)| format!("engine_{name}{labels} {value}\n"));
    format!("# HELP engine_{name} {help}\n# TYPE engine_{name} gauge\n{}", String::from_iter(samples))
}

pub fn text(report: &RunReport, seconds: f64) -> String {
    let of_run = [
        ("run_success", "1 if everything succeeded.", report.succeeded().into()),
        ("run_duration_seconds", "The run's wall time.", seconds),
        ("run_end_timestamp_seconds", "When the run ended.", (calendar::now() / SECOND) as f64),
    ];
    let labels = |job: &JobReport| {
        format!("{{engine_job=\"{}\"}}", job.name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    let of_jobs = OF_JOBS.map(|(name, help, measure)| {
        gauge(&format!("job_{name}"), help, report.jobs.iter().map(|job| (labels(job), measure(job))))
    });
    of_run.map(|(name, help, value)| gauge(name, help, [(String::new(), value)])).concat() + &of_jobs.concat()
}
