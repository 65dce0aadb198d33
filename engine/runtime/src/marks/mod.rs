//! Turns a job's stored mark into what this run reads, and what it read into the next mark.

mod clock;
mod cursor;
mod stored;
mod ties;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use engine_contract::{Error, Incremental, Layout, Literal, Notes, Result, Selection, Shape, Source};
use engine_manifest::{Job, Marks, SqlTemplate};

use crate::columns::Columns;
use crate::sieve::Sifted;
use crate::task::Step;
use stored::Mark;
use ties::Edges;

/// What is known of a run's range before the source's snapshot is fixed.
pub(crate) struct Reading<'a> {
    job: &'a Job,
    fingerprint: String,
    previous: Option<Mark>,
    marks: Marks,
}

pub(crate) struct Plan {
    /// The bulk of the rows, which may be split.
    pub selection: Selection,
    edges: Option<Edges>,
    next: Option<Mark>,
}

fn incremental(source: &mut dyn Source) -> Result<&mut dyn Incremental> {
    source.incremental().ok_or_else(|| {
        Error::new("this source cannot be read incrementally").help("remove `from.cursor` and the marks")
    })
}

impl<'a> Reading<'a> {
    pub async fn open(
        job: &'a Job,
        identity: &str,
        stored: Option<&str>,
        source: &mut dyn Source,
        ready_since: Instant,
    ) -> Result<Self> {
        let fingerprint = stored::fingerprint(job, identity);
        let previous =
            stored.filter(|_| job.from.is_incremental()).map(|text| Mark::parse(text, &fingerprint)).transpose()?;
        let last_run = previous.as_ref().map(|mark| mark.last_run.clone());
        let by_clock = job.from.is_incremental() || job.from.templates().any(SqlTemplate::uses_this_run);
        let marks = if by_clock && job.from.cursor.is_none() {
            clock::marks(incremental(source)?, last_run, ready_since).await?
        } else {
            // The cursor's type is not known yet, and NULL compares with any.
            Marks { last_run: Literal::Null, this_run: Literal::Null }
        };
        Ok(Self { job, fingerprint, previous, marks })
    }

    pub fn is_from_start(&self) -> bool {
        self.previous.is_none()
    }

    pub fn selection_to_describe(&self) -> Result<Selection> {
        self.job.from.selection(&self.marks)
    }

    pub async fn plan(self, source: &mut dyn Source, shape: &Shape, columns: &Columns, notes: &Notes) -> Result<Plan> {
        let Some(column) = &columns.cursor else {
            let next = self
                .job
                .from
                .is_incremental()
                .then(|| Mark::new(self.fingerprint.clone(), self.marks.this_run.clone()));
            return Ok(Plan { selection: self.selection_to_describe()?, edges: None, next });
        };
        let cursor = cursor::Cursor { job: self.job, column, shape, columns, notes };
        cursor.plan(incremental(source)?, self.previous, self.fingerprint).await
    }
}

impl Plan {
    /// The reads of the rows at the old mark and at the new one.
    pub fn edge_steps(&self, layout: &Arc<Layout>) -> Vec<Step> {
        self.edges.as_ref().map(|edges| edges.steps(layout)).unwrap_or_default()
    }

    pub fn next_mark(self, sifted: &Sifted, notes: &Notes) -> Result<Option<String>> {
        let Some(mut mark) = self.next else { return Ok(None) };
        mark.ties = self.edges.map(|edges| edges.conclude(sifted, notes)).transpose()?;
        Ok(Some(serde_json::to_string(&mark)?))
    }
}

/// A first append beside a mark that no job owns is what a renamed job looks like, and would load every row again.
pub(crate) fn refuse_orphans(job: &Job, neighbours: &[String], declared: &BTreeSet<String>) -> Result<()> {
    let orphan = neighbours
        .iter()
        .find(|id| !declared.contains(*id))
        .filter(|_| job.state_id.is_none() && job.from.is_incremental());
    let Some(orphan) = orphan else { return Ok(()) };
    Err(Error::new(format!("the target holds the mark of job `{orphan}`, which the manifests do not declare")).help(format!(
        "if this job was renamed, set `state_id: {orphan}` on it; if it is a new one that adds other rows, set `state_id: {}`",
        job.name
    )))
}
