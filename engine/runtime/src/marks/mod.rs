//! Turns a job's stored mark into what a pass reads, and what it read into the next mark.

mod clock;
mod cursor;
mod edit;
mod files;
mod given;
mod journal;
mod loaded;
mod observer;
mod slices;
mod spans;
mod stored;
mod ties;
mod whole;
mod windows;

use engine_contract::{
    Bound, Compare, Error, ErrorKind, Found, Incremental, Literal, Mode, Notes, Order, Publish, Range, Relation,
    Result, Selection, Shape, Source,
};
use engine_manifest::{Job, Marks, OpenLink, Project, Role, SqlTemplate};

use crate::columns::Columns;
use crate::job::{Pass, Ready};
use crate::mapping::Mapping;
use crate::sieve::Sifted;
use crate::task::Step;
pub(crate) use clock::Timed;
pub(crate) use edit::{given_to_job, given_to_script};
pub(crate) use files::choose_loaded;
pub(crate) use observer::Observer;
pub(crate) use stored::{Mark, fingerprint};
use ties::Edges;
pub(crate) use whole::{Whole, sample_marks};
pub use windows::DueWindows;
pub(crate) use windows::{Course, Windows, marks as window_marks};

/// What is known of a pass's range before the source is described.
pub(crate) struct Reading<'a> {
    job: &'a Job,
    link: &'a OpenLink,
    from_start: bool,
    /// The next one already, where the clock gives the marks.
    mark: Mark,
    marks: Marks,
    /// As in [`Plan`].
    replaced: Vec<String>,
    /// No file or record is due, so there is nothing to describe.
    pub idle: bool,
}

/// One read of the source.
pub(crate) struct Part {
    pub selection: Selection,
    /// For the added columns.
    pub marks: Marks,
    /// A column, and the window in which its values have to lie.
    pub check: Option<(String, Range)>,
}

#[derive(Default)]
pub(crate) struct Plan {
    /// The first holds the bulk of the rows, and may be split. With none, no window is due.
    pub parts: Vec<Part>,
    edges: Option<Edges>,
    /// Every row that the job would ever read, if the parts hold fewer.
    pub keys: Option<Part>,
    /// A column, and the range of it that the parts cover.
    pub range: Option<(String, Range)>,
    /// The changed files whose rows the target has.
    pub replaced: Vec<String>,
    /// The target may have rows of that range or those files, which have to go.
    pub redoes: bool,
    pub from_start: bool,
    /// Of the cursor's values.
    pub order: Order,
    pub next: Option<Mark>,
}

pub(crate) fn incremental(source: &mut dyn Source) -> Result<&mut dyn Incremental> {
    source.incremental().ok_or_else(|| {
        Error::new("this source cannot be read incrementally").help("remove `from.cursor` and the marks")
    })
}

pub(crate) fn previous(job: &Job, link: &OpenLink, stored: Option<&str>) -> Result<Option<Mark>> {
    stored
        .filter(|_| job.has_mark())
        .map(|text| Mark::parse(text, &stored::fingerprint(job, &link.link.identity())))
        .transpose()
}

pub(crate) fn is_on_the_clock(job: &Job) -> bool {
    job.common.window.is_none() && job.from.cursor.is_none() && job.templates().any(SqlTemplate::uses_marks)
}

fn observe<'a>(job: &Job, link: &'a OpenLink, source: &'a mut dyn Source, notes: &'a Notes) -> Result<Observer<'a>> {
    Ok(Observer::new(incremental(source)?, link, notes, job.to.mode != Mode::Append))
}

impl<'a> Reading<'a> {
    pub async fn open(
        job: &'a Job,
        link: &'a OpenLink,
        found: &Found,
        source: &mut dyn Source,
        pass: &mut Pass<'_>,
    ) -> Result<Self> {
        let (previous, restarts) = (previous(job, link, found.mark.as_deref()), pass.restarts());
        let from_start = restarts || matches!(previous, Ok(None));
        let previous = if restarts { previous.ok().flatten() } else { previous? };
        let previous = if restarts && job.from.new_files.is_none() { previous.map(Mark::restarted) } else { previous };
        let mut mark =
            previous.unwrap_or_else(|| Mark::new(stored::fingerprint(job, &link.link.identity()), Literal::Null));
        let mut marks = sample_marks(job, link, found.typed);
        if is_on_the_clock(job) {
            let (from, ready_since) = (&job.from, pass.start.ready_since);
            let timed = Timed {
                start: from.start.as_deref(),
                lookback: from.lookback,
                ready_since,
                remembers: from.is_incremental(),
            };
            let mut observer = observe(job, link, source, &pass.notes)?;
            (marks, mark) = timed.marks(&mut observer, mark, &|marks| from.selection(marks).map(Some)).await?;
            pass.course.stop_at(mark.horizon());
        }
        if job.from.follows_journal() {
            let (mark, any) = journal::resume(job, &mark, source).await?;
            return Ok(Self { job, link, from_start, mark, marks, replaced: Vec::new(), idle: !any });
        }
        let Some(settings) = job.from.new_files else {
            return Ok(Self { job, link, from_start, mark, marks, replaced: Vec::new(), idle: false });
        };
        let files::Choice { any, replaced, next } =
            files::choose((job, settings), mark, restarts, found, source, &mut pass.course.files, &pass.notes).await?;
        // The source is just the chosen files, and is read whole.
        Ok(Self { job, link, from_start: true, mark: next, marks, replaced, idle: !any })
    }

    /// Of a pass that reads nothing.
    pub fn idle_plan(self) -> Plan {
        Plan { next: Some(self.mark), ..Plan::default() }
    }

    pub fn marks(&self) -> &Marks {
        &self.marks
    }

    /// The source has a snapshot afterwards, which `typed` describes as `shape`.
    pub async fn plan(
        self,
        source: &mut dyn Source,
        shape: &Shape,
        typed: bool,
        columns: &Columns,
        pass: &mut Pass<'_>,
    ) -> Result<Plan> {
        let (described, notes) = (self.job.from.selection(&self.marks)?, &pass.notes);
        let Self { job, link, from_start, mark, marks, replaced, .. } = self;
        if let Some(window) = &job.common.window {
            let slices = slices::Slices { job, window, shape, columns };
            let plan = slices.plan(&mut observe(job, link, source, notes)?, &mut pass.course, mark).await?;
            if !plan.parts.is_empty() {
                begin_again(source, &described, shape, typed).await?;
            }
            if from_start {
                slices.warn_of_nulls(incremental(source)?, &plan, notes).await?;
            }
            return Ok(plan);
        }
        let Some(column) = &columns.cursor else {
            clock::check_columns(job, shape, notes)?;
            let part = |marks: Marks| Part::new(job, marks, Vec::new());
            let all = Marks::new(&Literal::Instant(i64::MIN), &Literal::Instant(i64::MAX));
            let reads_part = job.from.follows_journal() || job.from.templates().any(SqlTemplate::uses_last_run);
            let mut keys = reads_part.then(|| part(all)).transpose()?;
            if let Some(Relation::Topic(topic)) = keys.as_mut().map(|keys| &mut keys.selection.relation) {
                topic.whole = true;
            }
            return Ok(Plan {
                parts: vec![part(marks)?],
                keys,
                redoes: !replaced.is_empty(),
                replaced,
                from_start,
                next: job.has_mark().then_some(mark),
                ..Plan::default()
            });
        };
        let cursor = cursor::Cursor { job, column, shape, columns, notes };
        let mut observer = observe(job, link, source, notes)?;
        if let Role::Range(from, to) = &job.common.role {
            // It would store the new type beside the old mark.
            if let Some(message) = cursor.misfit(&mark) {
                return Err(Error::new(message).help("run `engine apply` first"));
            }
            return cursor.backfill(&mut observer, (!from_start).then_some(mark), from, to).await;
        }
        let survey = cursor.survey(&mut observer, mark, from_start).await?;
        pass.course.stop_at(survey.horizon);
        if survey.stale {
            begin_again(source, &described, shape, typed).await?;
        }
        cursor.plan(incremental(source)?, survey).await
    }
}

/// Takes the snapshot that the rows are read in, after the look for open transactions.
async fn begin_again(source: &mut dyn Source, selection: &Selection, shape: &Shape, typed: bool) -> Result<()> {
    let now = source.begin(selection, typed).await?;
    let declared =
        |shape: &Shape| Vec::from_iter(shape.columns.iter().map(|column| (column.name.clone(), column.native.clone())));
    if declared(&now) == declared(shape) {
        return Ok(());
    }
    Err(Error::of(ErrorKind::Passing, "the source's columns changed just now").help("run the job again"))
}

impl Part {
    pub fn new(job: &Job, marks: Marks, bounds: Vec<Bound>) -> Result<Self> {
        Ok(Self { selection: Selection { bounds, ..job.from.selection(&marks)? }, marks, check: None })
    }

    /// For the bulk of a cursor's rows: those past it, under these marks. `None` if it has no top.
    pub fn beyond(&self, job: &Job, marks: &Marks) -> Result<Option<Self>> {
        let Some(top) = self.selection.bounds.last().filter(|top| top.value != Literal::Null) else { return Ok(None) };
        let bounds = vec![Bound::new(&top.column, Compare::Above, &top.value)];
        Self::new(job, marks.clone(), bounds).map(Some)
    }
}

impl Plan {
    /// The parts, and then the rows at the old mark and at the new one.
    pub fn steps(&self, mapping: &Mapping<'_>, now: &Literal) -> Result<Vec<Step>> {
        let mut steps: Vec<Step> = self.parts.iter().map(|part| mapping.step(part, now)).collect::<Result<_>>()?;
        steps.extend(
            self.edges.iter().zip(steps.first()).flat_map(|(edges, bulk)| edges.steps(bulk)).collect::<Vec<_>>(),
        );
        Ok(steps)
    }

    /// What the parts read, with the rows at the new mark in the first.
    pub fn overview(&self) -> Vec<Selection> {
        let mut selections = Vec::from_iter(self.parts.iter().map(|part| part.selection.clone()));
        let top = selections.first_mut().and_then(|first| first.bounds.last_mut());
        if let Some(top) = top.filter(|_| self.edges.as_ref().is_some_and(Edges::covers_top)) {
            top.compare = Compare::AtMost;
        }
        selections
    }

    /// Only the first call gives it.
    pub fn next_mark(&mut self, sifted: &Sifted, notes: &Notes) -> Result<Option<String>> {
        let Some(mut mark) = self.next.take() else { return Ok(None) };
        if let Some(edges) = self.edges.take() {
            mark.ties = Some(edges.conclude(sifted, notes)?);
        }
        mark.text().map(Some)
    }
}

/// A pass that moves no row.
pub(crate) async fn publish_alone(pass: &mut Pass<'_>, mark: Option<Mark>, columns: Option<String>) -> Result<Ready> {
    pass.target()?.execute(&[]).await?;
    let mark = mark.as_ref().map(Mark::text).transpose()?;
    Ok(Ready { publish: Some(Publish { mark, columns, ..Publish::default() }), ..Ready::default() })
}

pub(crate) async fn reopen(
    pass: &mut Pass<'_>,
    mark: Option<Mark>,
    spans: &[(i64, i64)],
    columns: Option<String>,
) -> Result<Ready> {
    let Some(mut mark) = mark else { return Ok(Ready::default()) };
    mark.reopen(spans);
    pass.notes.warn("the backfill makes its windows in that range due again, for the next `engine apply`");
    publish_alone(pass, Some(mark), columns).await
}

/// A first append beside a mark that no job owns is what a renamed job looks like, and would load every row again.
pub(crate) fn refuse_orphans(job: &Job, neighbours: &[String], project: &Project) -> Result<()> {
    let orphan =
        neighbours.iter().find(|id| !project.declares(id)).filter(|_| job.common.state_id.is_none() && job.has_mark());
    let Some(orphan) = orphan else { return Ok(()) };
    Err(Error::new(format!("the target holds the mark of job `{orphan}`, which the manifests do not declare")).help(format!(
        "if this job was renamed, set `state_id: {orphan}` on it; if it is a new one that adds other rows, set `state_id: {}`",
        job.common.name
    )))
}
