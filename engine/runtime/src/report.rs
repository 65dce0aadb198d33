//! What became of each job.

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Succeeded,
    Failed,
    Skipped,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct JobReport {
    pub name: String,
    pub status: Status,
    /// Rows that left the source. It is 0 for a job that failed before it had read them all.
    pub rows_read: u64,
    /// Rows inserted or updated in the target. It is 0 unless the job succeeded.
    pub rows_written: u64,
    pub rows_rejected: u64,
    pub splits: usize,
    pub seconds: f64,
    pub error: Option<String>,
    /// Why the job was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub warnings: Vec<String>,
}

impl JobReport {
    pub(crate) fn new(name: &str, status: Status) -> Self {
        Self {
            name: name.into(),
            status,
            rows_read: 0,
            rows_written: 0,
            rows_rejected: 0,
            splits: 0,
            seconds: 0.0,
            error: None,
            reason: None,
            warnings: Vec::new(),
        }
    }

    pub(crate) fn skipped(name: &str, reason: String) -> Self {
        Self { reason: Some(reason), ..Self::new(name, Status::Skipped) }
    }
}
