//! The mark as the target keeps it. Later versions must read this format.

use engine_contract::{Error, ErrorKind, Literal, Result, Token, names};
use engine_manifest::{Job, Origin};
use serde::{Deserialize, Serialize};

use super::loaded::Loaded;
use super::spans::Spans;

const FORMAT: u64 = 1;

pub(super) const RESET: &str = "run it once with `--full-refresh`, which replaces the target's rows";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Mark {
    format: u64,
    /// `last_run` for people who read the table.
    shown: String,
    /// `Null` once a cursor job has run, until it meets a value.
    pub last_run: Literal,
    fingerprint: String,
    pub(super) ties: Option<Ties>,
    /// Marks that open transactions hold back, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) pending: Vec<Pending>,
    /// The windows that are done.
    #[serde(default, skip_serializing_if = "Spans::is_empty")]
    pub(super) done: Spans,
    /// Windows that are due although the target has rows of them.
    #[serde(default, skip_serializing_if = "Spans::is_empty")]
    pub(super) redo: Spans,
    #[serde(default, skip_serializing_if = "Loaded::is_empty")]
    pub(super) files: Loaded,
    /// Where a journal's next read begins. Only its source understands it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) position: Option<Token>,
    /// The cursor's type, if a user has set the mark since the last run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) set_as: Option<String>,
}

/// A mark that becomes safe once these transactions have ended, and the link's `safety_lag` has passed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Pending {
    pub value: Literal,
    pub seen_at: i64,
    pub writers: Vec<String>,
}

impl Pending {
    /// It stands for the mark from before a refresh.
    pub fn is_floor(&self) -> bool {
        self.seen_at == i64::MIN
    }
}

/// The loaded rows whose cursor equals the mark.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Ties {
    pub count: u64,
    /// The source's columns that the hashes cover.
    pub columns: Vec<String>,
    /// 16 hex digits a row. Absent if there were too many.
    pub hashes: Option<String>,
}

impl Mark {
    pub fn new(fingerprint: String, last_run: Literal) -> Self {
        let (pending, done, redo, files) = Default::default();
        Self {
            format: FORMAT,
            shown: last_run.to_string(),
            last_run,
            fingerprint,
            ties: None,
            pending,
            done,
            redo,
            files,
            position: None,
            set_as: None,
        }
    }

    /// The mark that follows this one.
    pub(super) fn moved_to(&self, last_run: Literal, pending: Vec<Pending>) -> Self {
        Self { pending, ..Self::new(self.fingerprint.clone(), last_run) }
    }

    /// For a load from the beginning, which can still rely on what this mark had passed.
    pub(super) fn restarted(self) -> Self {
        let passed = self.last().cloned().or(self.done.0.last().map(|(_, end)| Literal::Instant(*end)));
        let floor = passed.map(|value| Pending { value, seen_at: i64::MIN, writers: Vec::new() });
        self.moved_to(Literal::Null, floor.into_iter().chain(self.pending.clone()).collect())
    }

    /// For a mark on the clock that is held back: the instant up to which the target is complete.
    pub fn horizon(&self) -> Option<i64> {
        self.last_run.micros().filter(|_| !self.pending.is_empty()).map(|micros| micros + 1)
    }

    /// `None` until a run has met a row that it could pass.
    pub fn last(&self) -> Option<&Literal> {
        Some(&self.last_run).filter(|last| **last != Literal::Null)
    }

    pub fn text(&self) -> Result<String> {
        Ok(serde_json::to_string(self)?)
    }

    /// `last_run` of a stored mark, if it has one.
    pub fn shown(text: &str) -> Option<String> {
        Self::read(text).ok()?.last().map(Literal::to_string)
    }

    /// The instant from which a stored mark leaves rows or windows for later, if it tells one.
    pub fn complete_until(text: &str) -> Option<i64> {
        let mark = Self::read(text).ok()?;
        mark.done.without(&mark.redo).0.first().map(|(_, end)| *end).or(mark.horizon())
    }

    /// Whatever it was made for.
    pub fn read(text: &str) -> Result<Self> {
        let damaged = |error| Error::new(format!("the stored mark is damaged: {error}")).help(RESET);
        Self::refuse_later(text)?;
        serde_json::from_str(text).map_err(damaged)
    }

    /// A damaged mark may be replaced, and one of a later format may not.
    pub fn refuse_later(text: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Head {
            format: u64,
        }
        match serde_json::from_str::<Head>(text) {
            Ok(head) if head.format > FORMAT => {
                Err(Error::new("a later version wrote this job's mark").help("upgrade engine"))
            }
            _ => Ok(()),
        }
    }

    pub fn parse(text: &str, fingerprint: &str) -> Result<Self> {
        let mark = Self::read(text)?;
        if mark.fingerprint != fingerprint {
            let message = "its source, query, `where`, cursor or window column has changed since the stored mark was made, so the mark needs a reset";
            return Err(Error::of(ErrorKind::StaleMark, message)
                .detail("mark", mark.shown)
                .help(format!("{RESET}, or give it a new `state_id`")));
        }
        Ok(mark)
    }
}

impl Ties {
    pub fn of(columns: Vec<String>, hashes: &[u64]) -> Self {
        Self {
            count: hashes.len() as u64,
            columns,
            hashes: Some(hashes.iter().map(|hash| format!("{hash:016x}")).collect()),
        }
    }

    pub fn known(&self) -> Option<Vec<u64>> {
        let digits = self.hashes.as_ref()?.as_bytes().chunks(16);
        digits.map(|digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()).collect()
    }
}

/// What the job reads. Hosts, accounts and the link's name are left out, since servers move.
pub(crate) fn fingerprint(job: &Job, identity: &str) -> String {
    let origin = match &job.from.origin {
        Origin::Table(table) => table.to_string(),
        Origin::Query(query) => query.fingerprint(),
        Origin::Files(files) => files.path.clone(),
        Origin::Topic(topic) => topic.name.clone(),
        Origin::Stream(stream) => format!("{}\n{}", stream.name, stream.replication_key.as_deref().unwrap_or_default()),
    };
    let filter = job.from.filter.as_ref().map(|filter| filter.fingerprint()).unwrap_or_default();
    let column = match &job.common.window {
        Some(window) => format!("window {}", window.column.as_deref().unwrap_or_default()),
        None => job.from.cursor.clone().unwrap_or_default(),
    };
    // Rows under another scope are other rows.
    let scope: Vec<String> = job.to.scope.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let parts: Vec<&str> =
        [identity, &origin, &filter, &column].into_iter().chain(scope.iter().map(String::as_str)).collect();
    format!("{:016x}", names::stable_hash(&parts))
}
