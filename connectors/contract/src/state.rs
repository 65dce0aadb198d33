//! What a destination knows of a job, and what a load would do to it.

use serde::{Deserialize, Serialize};

use crate::{Error, Prepared};

/// How many publishes and failures of a job its destination remembers.
pub const RUNS_KEPT: i64 = 1000;

#[derive(Debug, Clone, Default)]
pub struct Found {
    /// The destination as its link resolves it, the same for every spelling.
    pub address: String,
    pub exists: bool,
    /// The mark that this job last published, unless the rows that it vouches for are gone: the destination is
    /// missing, or was dropped and made again, or another job has replaced its rows since.
    pub mark: Option<String>,
    /// The state ids of other jobs that hold a valid mark on this destination.
    pub neighbours: Vec<String>,
    /// The destination exists, and its columns keep their types.
    pub typed: bool,
    /// `None` for files too.
    pub table: Option<Outline>,
    /// What the job's last publish gave as [`crate::Publish::columns`].
    pub columns: Option<String>,
    pub epoch: i64,
    /// When the job succeeded under the claim's run id, if it has. A claim looks only under [`crate::Claim::once`].
    pub succeeded_at: Option<i64>,
}

/// A table that exists.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    pub columns: Vec<String>,
    pub primary_key: Vec<String>,
    /// Those that are NOT NULL and have no default.
    pub required: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Inspected {
    pub found: Found,
    /// Oldest first.
    pub runs: Vec<PastRun>,
    /// Why the account cannot read the state, if it cannot. The job then looks as if it had never run.
    pub unreadable: Option<Error>,
}

/// One publish, or one failure.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PastRun {
    pub run_id: String,
    pub outcome: RunOutcome,
    /// Microseconds since 1970. The destination sets it.
    pub ended_at: i64,
    pub seconds: f64,
    pub rows_read: u64,
    pub rows_written: u64,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    #[default]
    Succeeded,
    /// More of the same run was to follow.
    Partial,
    Failed,
    /// Only the mark was changed.
    MarkChanged,
}

impl RunOutcome {
    /// As it is stored.
    pub fn word(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::MarkChanged => "mark_changed",
        }
    }

    pub fn of_word(word: &str) -> Self {
        [Self::Succeeded, Self::Failed, Self::MarkChanged]
            .into_iter()
            .find(|each| each.word() == word)
            .unwrap_or(Self::Partial)
    }
}

#[derive(Debug, Clone)]
pub struct Sketch {
    /// As [`crate::Target::prepare`] would give it, but its staging area is only a sign that there would be one.
    pub prepared: Prepared,
    /// The statements that create or alter the destination, under its own name.
    pub ddl: Vec<String>,
    /// The privileges that the load needs and the account lacks.
    pub lacking: Vec<String>,
    /// Where this load cannot keep one of the promises in full.
    pub caveats: Vec<String>,
}

impl Sketch {
    pub fn new(prepared: Prepared) -> Self {
        Self { prepared, ddl: Vec::new(), lacking: Vec::new(), caveats: Vec::new() }
    }
}
