//! One job, as passes that each go from claim to sweep. Most jobs need one; windows, retries and rejects need more.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use engine_contract::{
    Claim, Claimed, Error, ErrorKind, Found, Notes, PastRun, Publish, Result, RunOutcome, Sealed, Target,
};
use engine_manifest::{OpenLink, Project, Rivals, Role, Work};
use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;
use crate::marks::{Course, Mark};
use crate::patience::Patience;
use crate::pump::guarded;
use crate::resources::Resources;
use crate::resume::Kept;
use crate::{JobReport, Progress, Settings, Status, design, protocol, script, transfer};

const RECORD_TIMEOUT: Duration = Duration::from_secs(3);
/// In characters, in the history.
const LONGEST_ERROR: usize = 1000;

/// What all the jobs of one `apply` share.
pub(crate) struct Run {
    pub project: Project,
    pub settings: Settings,
    pub resources: Resources,
    pub cancel: CancellationToken,
    pub rivals: Mutex<Rivals>,
    pub began: Instant,
    pub cluster: Option<Cluster>,
}

impl Run {
    pub fn new(project: Project, settings: Settings, cancel: CancellationToken) -> Arc<Self> {
        let resources = Resources::new(&project.links, settings.memory, settings.spark.is_some());
        let cluster = settings.spark.clone().map(|spark| Cluster::new(spark, &settings.run_id));
        Arc::new(Self {
            project,
            settings,
            resources,
            cancel,
            rivals: Mutex::default(),
            began: Instant::now(),
            cluster,
        })
    }

    /// The most jobs at once.
    pub fn slots(&self) -> Semaphore {
        Semaphore::new(
            self.settings.jobs.unwrap_or((self.resources.cores * 2).clamp(4, 16)).min(Semaphore::MAX_PERMITS),
        )
    }

    pub async fn close(&self) {
        join_all(self.project.links.values().map(|link| link.link.close())).await;
        join_all(self.cluster.iter().map(Cluster::close)).await;
    }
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

/// What a pass is told, and what it leaves for the next.
pub(crate) struct Pass<'a> {
    pub run: &'a Run,
    pub start: Start,
    pub notes: Notes,
    pub progress: Arc<Progress>,
    pub report: JobReport,
    pub course: Course,
    /// The target refused a row, so this pass looks for such rows.
    pub careful: bool,
    /// The target lacks rows that lie behind the mark, so this pass reads everything.
    pub reread: bool,
    /// A pass has followed one whose workers each saw another moment.
    pub has_caught_up: bool,
    /// What a failure of this pass leaves for the next run.
    pub kept: Option<Kept>,
    /// From the claim on, so that it can be aborted whatever happens. The lock only lets a pass be shared.
    held: tokio::sync::Mutex<Option<Box<dyn Target>>>,
    /// The last claim, and its epoch.
    claimed: Option<(Claim, i64)>,
    since: Instant,
}

/// What a pass has made ready.
#[derive(Default)]
pub(crate) struct Ready {
    pub publish: Option<Publish>,
    pub rows_read: u64,
    pub sealed: Sealed,
    /// Another pass is due.
    pub more: bool,
}

impl<'a> Pass<'a> {
    pub fn new(run: &'a Run, name: &str, start: Start, progress: Arc<Progress>) -> Self {
        Self {
            run,
            course: Course::new(start.horizon, run.settings.full_refresh),
            start,
            notes: Notes::default(),
            progress,
            report: JobReport { start: run.began.elapsed().as_secs_f64(), ..JobReport::new(name, Status::Succeeded) },
            careful: false,
            reread: false,
            has_caught_up: false,
            kept: None,
            held: None.into(),
            claimed: None,
            since: Instant::now(),
        }
    }

    pub async fn claim(&mut self, link: &OpenLink, claim: &Claim) -> Result<Found> {
        let Claimed { target, found } = link.link.claim(claim, self.notes.clone()).await?;
        *self.held.get_mut() = Some(target);
        found.mark.as_deref().map_or(Ok(()), Mark::refuse_later)?;
        self.claimed = Some((claim.clone(), found.epoch));
        let mark = found.mark.as_deref().and_then(Mark::shown).map(|mark| format!(", whose mark is {mark}"));
        self.progress.tell(format!("claimed {}{}", found.address, mark.unwrap_or_default()));
        Ok(found)
    }

    /// Whether the job has succeeded under this run's id before. It then counts as skipped, and as done.
    pub fn is_repeat(&mut self, found: &Found) -> bool {
        let Some(ended_at) =
            found.succeeded_at.filter(|_| self.run.settings.once && self.claimed.iter().all(|(claim, _)| claim.once))
        else {
            return false;
        };
        let reason = format!("it has already committed under run id `{}`", self.run.settings.run_id);
        (self.report.status, self.report.reason, self.report.repeat) = (Status::Skipped, Some(reason), true);
        self.course.stop_at(Some(ended_at));
        self.course.stop_at(found.mark.as_deref().and_then(Mark::complete_until));
        true
    }

    /// For the history. Its time counts from the last publish.
    fn past_run(&self, outcome: RunOutcome) -> PastRun {
        PastRun {
            run_id: self.run.settings.run_id.clone(),
            outcome,
            seconds: self.since.elapsed().as_secs_f64(),
            ..PastRun::default()
        }
    }

    /// The target may be the cause of the failure, so this neither waits long nor reports one of its own.
    async fn record_failure(&self, work: &Work, error: &Error) {
        let Some((claim, epoch)) = self.claimed.as_ref().filter(|_| !matches!(work.common().role, Role::Mark(_)))
        else {
            return;
        };
        let project = &self.run.project;
        let text = project.secrets.mask(&error.reason()).chars().take(LONGEST_ERROR).collect();
        let run = PastRun { error: Some(text), ..self.past_run(RunOutcome::Failed) };
        let recording = project.links[work.target_link()].link.record_failure(claim, *epoch, &run);
        let _ = tokio::time::timeout(RECORD_TIMEOUT, guarded(recording)).await;
    }

    /// Whether the stored mark is set aside.
    pub fn restarts(&self) -> bool {
        self.run.settings.full_refresh || self.reread
    }

    pub fn target(&mut self) -> Result<&mut (dyn Target + 'static)> {
        self.held.get_mut().as_deref_mut().ok_or_else(|| Error::new("the target is not claimed"))
    }

    /// Returns whether another is due.
    async fn once(&mut self, work: &Work, patience: &Patience) -> Result<bool> {
        let (cancel, claim) = (&self.run.cancel, design::claim(self, work));
        let prepare = async {
            match work {
                Work::Move(job) => transfer::prepare(self, job, claim).await,
                Work::Sql(job) => script::prepare(self, job, claim).await,
                Work::Tables(_) => Err(Error::new("a pattern runs only as its tables")),
            }
        };
        let mut ready = patience.bound(cancel, prepare).await;
        if let Ok(Ready { publish: Some(publish), rows_read, sealed, more }) = &mut ready {
            let outcome = match work.common().role {
                Role::Reopen(_) | Role::Mark(_) => RunOutcome::MarkChanged,
                _ if *more || self.start.ahead_without.is_some() => RunOutcome::Partial,
                _ => RunOutcome::Succeeded,
            };
            publish.run = PastRun { rows_read: *rows_read, rows_written: sealed.written, ..self.past_run(outcome) };
        }
        let partly = self.held.get_mut().as_ref().is_some_and(|target| target.has_committed());
        let concluded = match self.held.get_mut().take() {
            Some(target) => {
                let publish = ready.as_ref().ok().and_then(|ready| ready.publish.as_ref());
                protocol::conclude(target, publish, self.kept.take(), &self.notes, patience.deadline()).await
            }
            None => Ok(()),
        };
        let Ready { publish, sealed, more, .. } = concluded.and(ready).map_err(|error| match partly {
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
            (self.careful, self.since) = (false, Instant::now());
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
            } else if error.kind() == ErrorKind::Rerouted {
                self.notes.warn(error.message());
            } else if patience.tries_again(&self.run.cancel, &error).await {
                self.notes.warn(format!("it was retried after a passing fault: {}", error.message()));
            } else if error.kind() == ErrorKind::RepeatedKey && self.course.files.suspect() {
                self.progress.tell("a key came twice, so the files are read again for the last that has it".into());
            } else if !(matches!(error.kind(), ErrorKind::Failed | ErrorKind::Refused | ErrorKind::RepeatedKey)
                && self.course.narrow())
            {
                return Err(self.course.blame(work.common(), error));
            }
            self.report.rows_read = read_before;
        }
    }
}

pub(crate) async fn run(run: &Run, work: &Work, start: Start, progress: Arc<Progress>) -> Ended {
    let _permits = run.resources.for_job(work).await;
    let (mut pass, began) = (Pass::new(run, &work.common().name, start, progress), Instant::now());
    let outcome = guarded(pass.all(work)).await;
    if let Err(error) = &outcome {
        pass.record_failure(work, error).await;
    }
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
