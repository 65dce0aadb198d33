//! One job from claim to sweep. Only this module publishes, and only with a receipt for every task.

use std::sync::Arc;
use std::time::{Duration, Instant};

use engine_contract::fault::{self, Point};
use engine_contract::{
    Claim, Claimed, Error, ErrorKind, Mode, Notes, Publish, Read, Result, Shape, Splits, Target, Wanted,
};
use engine_manifest::{Job, OpenLink, Project};
use tokio_util::sync::CancellationToken;

use crate::columns::Columns;
use crate::executor::Executor;
use crate::marks::{self, Reading};
use crate::pump::guarded;
use crate::resources::Resources;
use crate::task::{Step, Task};
use crate::{JobReport, Settings, Status};

/// Below this, more connections cost more than they gain.
const BYTES_A_SPLIT: u64 = 8 << 20;
const MOST_CHOSEN_SPLITS: usize = 8;
/// What is not cleaned up by then is left to the next claim.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(20);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(60);

/// What all the jobs of one `apply` share.
pub(crate) struct Run {
    pub project: Project,
    pub settings: Settings,
    pub resources: Resources,
    pub cancel: CancellationToken,
}

#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub job: usize,
    /// Since when the job could have started. What was written before then belongs to this run.
    pub ready_since: Instant,
    /// Under `--full-refresh`: replace the target's rows, whatever the mode.
    pub empty_first: bool,
}

struct Attempt<'a> {
    run: &'a Run,
    start: Start,
    job: &'a Job,
    from: &'a OpenLink,
    to: &'a OpenLink,
    notes: Notes,
    report: JobReport,
}

pub(crate) async fn run(run: &Run, start: Start) -> JobReport {
    let job = &run.project.jobs[start.job];
    let (from, to) = (&run.project.links[&job.from.link], &run.project.links[&job.to.link]);
    let report = JobReport::new(&job.name, Status::Succeeded);
    let mut attempt = Attempt { run, start, job, from, to, notes: Notes::default(), report };
    let _lane = run.resources.first_lane(job).await;
    let began = Instant::now();
    let outcome = guarded(attempt.whole()).await;
    let mut report =
        JobReport { seconds: began.elapsed().as_secs_f64(), warnings: attempt.notes.take(), ..attempt.report };
    if let Err(error) = outcome {
        (report.status, report.error) =
            (Status::Failed, Some(error.context(format!("job `{}`", job.name)).to_string()));
    }
    report
}

impl Attempt<'_> {
    async fn whole(&mut self) -> Result<()> {
        let (mut held, cancel) = (None, &self.run.cancel);
        let sealed = tokio::select! {
            biased;
            () = cancel.cancelled() => Err(Error::new("interrupted; nothing was published")),
            sealed = guarded(self.up_to_publish(&mut held)) => sealed,
        };
        let Some(mut target) = held else { return sealed.map(drop) };
        // A publish is never cancelled, so that its outcome is known.
        let published = match sealed {
            Ok(sealed) => {
                publish(target.as_mut(), &sealed).await.map(|()| self.report.rows_written = sealed.rows_written)
            }
            Err(error) => Err(error),
        };
        let committed = published.is_ok();
        let clean_up = async {
            if !committed {
                return target.abort().await;
            }
            fault::hit(Point::SweepStart)?;
            target.sweep().await
        };
        let cleaned = tokio::time::timeout(CLEAN_UP_TIMEOUT, guarded(clean_up)).await;
        if let Err(error) = cleaned.unwrap_or_else(|_| Err(Error::new("the target did not answer"))) {
            self.notes
                .warn(format!("the next run will finish cleaning up, since this one could not: {}", error.message()));
        }
        published
    }

    /// Leaves the target in `held` as soon as it is claimed, so that it can be aborted whatever happens here.
    async fn up_to_publish(&mut self, held: &mut Option<Box<dyn Target>>) -> Result<Publish> {
        let (run, job) = (self.run, self.job);
        let claim = Claim {
            state_id: job.state_id().into(),
            run_id: run.settings.run_id.clone(),
            destination: job.to.destination.clone(),
            mode: if self.start.empty_first { Mode::Replace } else { job.to.mode },
        };
        let (claimed, source) =
            tokio::join!(self.to.link.claim(&claim, self.notes.clone()), self.from.link.source(self.notes.clone()));
        let Claimed { target, mark, neighbours, typed } = claimed?;
        let target = held.insert(target);
        let mut source = source?;
        fault::hit(Point::ClaimDone)?;

        let mark = mark.filter(|_| !run.settings.full_refresh);
        if mark.is_none() && claim.mode == Mode::Append {
            marks::refuse_orphans(job, &neighbours, &run.project.state_ids)?;
        }
        let reading =
            Reading::open(job, &self.from.link.identity(), mark.as_deref(), source.as_mut(), self.start.ready_since)
                .await?;
        let shape = source.begin(&reading.selection_to_describe()?, typed).await?;
        let columns = Columns::plan(job, &shape)?;
        let wanted = self.wanted(&shape, &columns, reading.is_from_start());
        let bytes = shape.bytes.filter(|_| reading.is_from_start());
        let plan = reading.plan(source.as_mut(), &shape, &columns, &self.notes).await?;

        // Staged lanes are the dearer kind, so they tell how many loaders there can be.
        let loaders = 1 + run.resources.more_lanes(job, wanted.count - 1, true, wanted.explicit).len();
        let prepared = target.prepare(&columns.load(job, bytes, loaders)).await?;
        fault::hit(Point::LoadPrepared)?;
        let layout = Arc::new(columns.layout(&prepared, &self.from.policy, &self.notes)?);
        let staged = prepared.staging.is_some();
        let mut lanes = run.resources.more_lanes(job, wanted.count - 1, staged, wanted.explicit);
        let count = if wanted.explicit { wanted.count } else { 1 + lanes.len() };
        let Splits { splits, snapshot } = match count {
            1 => Splits::default(),
            _ => source.split(&plan.selection, &Wanted { count, staged, ..wanted }).await?,
        };

        let splits = if splits.is_empty() { vec![None] } else { splits.into_iter().map(Some).collect() };
        let read = |split| Step {
            read: Read { selection: plan.selection.clone(), split, layout: layout.clone() },
            sieve: None,
        };
        let mut tasks: Vec<Task> =
            splits.into_iter().map(|split| Task { steps: vec![read(split)], layout: layout.clone() }).collect();
        self.report.splits = tasks.len();
        lanes.truncate(tasks.len() - 1);
        tasks[self.report.splits - 1].steps.extend(plan.edge_steps(&layout));

        let executor = Executor {
            from: self.from.link.clone(),
            to: self.to.link.clone(),
            snapshot,
            staging: prepared.staging,
            budget: run.resources.budget.clone(),
            notes: self.notes.clone(),
        };
        let done = executor.run(tasks, source.as_mut(), target.as_mut(), lanes).await?;
        source.close().await;
        self.report.rows_read = done.rows_read;
        fault::hit(Point::LoadDone)?;

        let mark = plan.next_mark(&done.sifted, &self.notes)?;
        let rows_written = target.seal(&done.receipts).await?;
        fault::hit(Point::PublishSealed)?;
        Ok(Publish { mark, rows_read: done.rows_read, rows_written })
    }

    fn wanted(&self, shape: &Shape, columns: &Columns, from_start: bool) -> Wanted {
        let most = self.run.resources.cores.min(MOST_CHOSEN_SPLITS);
        // What is new since the last run is a small part of the table, whatever the table's size.
        let by_size = shape
            .bytes
            .filter(|_| from_start)
            .map_or(1, |bytes| (bytes / BYTES_A_SPLIT).clamp(1, most as u64) as usize);
        let by = columns.split_by.clone();
        Wanted {
            count: self.job.parallelism.unwrap_or(if by.is_some() { most.max(2) } else { by_size }),
            explicit: self.job.parallelism.is_some() || by.is_some(),
            by,
            staged: false,
        }
    }
}

/// If the reply to the commit is lost, asks the target's history. Publishing again could load the rows twice.
async fn publish(target: &mut dyn Target, sealed: &Publish) -> Result<()> {
    let lost = match guarded(target.publish(sealed)).await.and_then(|()| fault::hit(Point::PublishReply)) {
        Err(error) if error.kind() == ErrorKind::Disconnected => error,
        outcome => return outcome,
    };
    let lookup = async {
        let mut pause = Duration::from_millis(100);
        loop {
            match target.published().await {
                Err(_) if pause < Duration::from_secs(4) => tokio::time::sleep(pause).await,
                answer => return answer.ok(),
            }
            pause *= 2;
        }
    };
    match tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await {
        Ok(Some(true)) => Ok(()),
        Ok(Some(false)) => Err(lost.context("nothing was published").help("run the job again")),
        _ => Err(lost.context("the commit may or may not have happened").help(
            "the job is safe to run again, unless it appends with no mark; then look for this run's id in the target's history first",
        )),
    }
}
