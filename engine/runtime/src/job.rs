//! One job, as passes that each go from claim to sweep. Most jobs need one; windows, retries and rejects need more.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use engine_contract::{Claim, Claimed, Error, ErrorKind, Notes, Publish, Result, Sealed, Target};
use engine_manifest::{Common, OpenLink, Project, Rivals, Work};
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use crate::marks::Course;
use crate::pump::guarded;
use crate::resources::Resources;
use crate::{JobReport, Settings, Status, protocol, script, transfer};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What all the jobs of one `apply` share.
pub(crate) struct Run {
    pub project: Project,
    pub settings: Settings,
    pub resources: Resources,
    pub cancel: CancellationToken,
    pub rivals: Mutex<Rivals>,
}

#[derive(Clone)]
pub(crate) struct Start {
    /// Since when the job could have started. What was written before then belongs to this run.
    pub ready_since: Instant,
    /// The instant up to which the windows of the jobs that it depends on are done.
    pub horizon: Option<i64>,
    /// Under `--full-refresh`: replace the target's rows, whatever the mode.
    pub empty_first: bool,
    /// Only upsert, without these columns, and leave the mark alone.
    pub ahead_without: Option<Vec<String>>,
    /// A row that the target refuses may only have a parent that is newer than the parents' load, so it is no reject.
    pub may_lack_parents: bool,
}

impl Start {
    pub fn now(horizon: Option<i64>) -> Self {
        Self { ready_since: Instant::now(), horizon, empty_first: false, ahead_without: None, may_lack_parents: false }
    }
}

pub(crate) struct Ended {
    pub report: JobReport,
    /// Of its error.
    pub kind: Option<ErrorKind>,
    /// For the jobs that depend on it.
    pub horizon: Option<i64>,
}

impl From<JobReport> for Ended {
    fn from(report: JobReport) -> Self {
        Self { report, kind: None, horizon: None }
    }
}

/// A job's `timeout` and `retries`.
pub(crate) struct Patience {
    deadline: Option<(tokio::time::Instant, Duration)>,
    retries: u32,
    pause: Duration,
}

impl Patience {
    pub fn new(job: &Common) -> Self {
        let deadline = job.timeout.map(|timeout| (tokio::time::Instant::now() + timeout, timeout));
        Self { deadline, retries: job.retries, pause: FIRST_PAUSE }
    }

    /// Drops `work` on an interrupt, or when the time is up.
    pub async fn bound<T>(&self, cancel: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (deadline, timeout) = self.deadline.unwrap_or((tokio::time::Instant::now(), Duration::ZERO));
        tokio::select! {
            biased;
            () = cancel.cancelled() => Err(Error::of(ErrorKind::Final, "interrupted; nothing was published")),
            () = tokio::time::sleep_until(deadline), if self.deadline.is_some() => {
                let message = format!("timed out after {timeout:?}; nothing was published");
                Err(Error::of(ErrorKind::Final, message).help("raise the job's `timeout`, or read less at a time"))
            }
            outcome = guarded(work) => outcome,
        }
    }

    /// The one place that decides what is retried. It waits first.
    pub async fn tries_again(&mut self, cancel: &CancellationToken, error: &Error) -> bool {
        if self.retries == 0 || !matches!(error.kind(), ErrorKind::Disconnected | ErrorKind::Passing) {
            return false;
        }
        let pause = self.pause;
        (self.retries, self.pause) = (self.retries - 1, (pause * 2).min(LONGEST_PAUSE));
        // If the wait is cut short, the next pass says why.
        let _ = self.bound(cancel, tokio::time::sleep(pause).map(Ok)).await;
        true
    }
}

/// What a pass is told, and what it leaves for the next.
pub(crate) struct Pass<'a> {
    pub run: &'a Run,
    pub start: Start,
    pub notes: Notes,
    pub report: JobReport,
    pub course: Course,
    /// The target refused a row, so this pass looks for such rows.
    pub careful: bool,
    /// The target lacks rows that lie behind the mark, so this pass reads everything.
    pub reread: bool,
    /// From the claim on, so that it can be aborted whatever happens.
    held: Option<Box<dyn Target>>,
}

/// What a pass has made ready.
#[derive(Default)]
pub(crate) struct Ready {
    pub publish: Option<Publish>,
    pub sealed: Sealed,
    /// Another pass is due.
    pub more: bool,
}

/// What a claim found.
pub(crate) struct Found {
    pub address: String,
    pub mark: Option<String>,
    pub neighbours: Vec<String>,
    pub typed: bool,
    pub table: Option<engine_contract::Outline>,
    pub columns: Option<String>,
}

impl Pass<'_> {
    pub async fn claim(&mut self, link: &OpenLink, claim: &Claim) -> Result<Found> {
        let Claimed { target, address, mark, neighbours, typed, table, columns } =
            link.link.claim(claim, self.notes.clone()).await?;
        self.held = Some(target);
        Ok(Found { address, mark, neighbours, typed, table, columns })
    }

    /// Whether the stored mark is set aside.
    pub fn restarts(&self) -> bool {
        self.run.settings.full_refresh || self.reread
    }

    pub fn target(&mut self) -> Result<&mut (dyn Target + 'static)> {
        self.held.as_deref_mut().ok_or_else(|| Error::new("the target is not claimed"))
    }

    /// Returns whether another is due.
    async fn once(&mut self, work: &Work, patience: &Patience) -> Result<bool> {
        let cancel = &self.run.cancel;
        let prepare = async {
            match work {
                Work::Move(job) => transfer::prepare(self, job).await,
                Work::Sql(job) => script::prepare(self, job).await,
                Work::Tables(_) => Err(Error::new("a pattern runs only as its tables")),
            }
        };
        let ready = patience.bound(cancel, prepare).await;
        let partly = self.held.as_ref().is_some_and(|target| target.has_committed());
        let concluded = match self.held.take() {
            Some(target) => {
                protocol::conclude(target, ready.as_ref().ok().and_then(|ready| ready.publish.as_ref()), &self.notes)
                    .await
            }
            None => Ok(()),
        };
        let Ready { publish, sealed, more } = concluded.and(ready).map_err(|error| match partly {
            true => error
                .as_kind(ErrorKind::Final)
                .detail("note", "some statements have committed by themselves, so none is tried again"),
            false => error,
        })?;
        if let Some(publish) = publish {
            let report = &mut self.report;
            report.rows_written += sealed.written;
            report.rows_deleted += sealed.deleted;
            report.rows_unmatched += sealed.unmatched;
            report.rows_rejected += publish.rejects.len() as u64;
            report.windows += self.course.advance();
            self.careful = false;
        }
        Ok(more)
    }

    async fn all(&mut self, work: &Work) -> Result<()> {
        let mut patience = Patience::new(work.common());
        let takes_rejects = matches!(work, Work::Move(job) if job.max_rejects > 0) && !self.start.may_lack_parents;
        loop {
            let read_before = self.report.rows_read;
            let error = match self.once(work, &patience).await {
                Ok(true) => continue,
                Ok(false) => return Ok(()),
                Err(error) => error,
            };
            if error.kind() == ErrorKind::Refused && takes_rejects && !self.careful {
                self.careful = true;
            } else if patience.tries_again(&self.run.cancel, &error).await {
                self.notes.warn(format!("it was retried after a passing fault: {}", error.message()));
            } else if !(matches!(error.kind(), ErrorKind::Failed | ErrorKind::Refused) && self.course.narrow()) {
                return Err(self.course.blame(work.common(), error));
            }
            self.report.rows_read = read_before;
        }
    }
}

pub(crate) async fn run(run: &Run, work: &Work, start: Start) -> Ended {
    let _permits = match work {
        Work::Move(job) => run.resources.first_lane(job).await,
        Work::Sql(job) => run.resources.connections(&job.link, 1 + u32::from(job.needs_clock())).await,
        Work::Tables(_) => Vec::new(),
    };
    let (report, course) =
        (JobReport::new(&work.common().name, Status::Succeeded), Course::new(start.horizon, run.settings.full_refresh));
    let mut pass =
        Pass { run, start, notes: Notes::default(), report, course, careful: false, reread: false, held: None };
    let began = Instant::now();
    let outcome = guarded(pass.all(work)).await;
    let mut report = JobReport { seconds: began.elapsed().as_secs_f64(), warnings: pass.notes.take(), ..pass.report };
    if report.rows_rejected > 0 {
        report
            .warnings
            .push(format!("{} row(s) went to `_engine_rejects`, each with its reason", report.rows_rejected));
    }
    let kind = outcome.as_ref().err().map(Error::kind);
    outcome.unwrap_or_else(|error| report.fail(error));
    Ended { report, kind, horizon: pass.course.horizon }
}
