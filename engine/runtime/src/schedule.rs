//! Starts each job as soon as its parents have committed, and skips what depends on a failure.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use engine_manifest::Project;
use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::job::{self, Run, Start};
use crate::resources::Resources;
use crate::{JobReport, Status};

#[derive(Debug, Clone)]
pub struct Settings {
    pub run_id: String,
    /// The most jobs at once. The default follows the cores.
    pub jobs: Option<usize>,
    /// Bytes for the whole process.
    pub memory: Option<usize>,
    pub full_refresh: bool,
}

pub enum Event<'a> {
    Started(&'a str),
    Ended(&'a JobReport),
}

/// Runs every job, and reports on them in the project's order. On `cancel`, running jobs roll back and no more start.
pub async fn apply(
    project: Project,
    settings: Settings,
    cancel: CancellationToken,
    mut tell: impl FnMut(Event<'_>),
) -> Vec<JobReport> {
    let resources = Resources::new(&project.links, settings.memory);
    let most = settings.jobs.unwrap_or((resources.cores * 2).clamp(4, 16));
    let run = Arc::new(Run { project, settings, resources, cancel });
    let mut board = Board::new(&run.project);
    let mut running = JoinSet::new();
    loop {
        while running.len() < most && !run.cancel.is_cancelled() {
            let Some(start) = board.start_next(run.settings.full_refresh) else { break };
            tell(Event::Started(&run.project.jobs[start.job].name));
            let run = run.clone();
            running.spawn(async move { (start.job, job::run(&run, start).await) });
        }
        // A job catches its own panics, and nothing aborts one.
        let Some(Ok((job, report))) = running.join_next().await else { break };
        board.end(job, report, &mut tell);
    }
    join_all(run.project.links.values().map(|link| link.link.close())).await;
    let reports = board.reports.into_iter().zip(&run.project.jobs).map(|(report, job)| {
        report.unwrap_or_else(|| {
            let report = JobReport::skipped(&job.name, "the run was interrupted".into());
            tell(Event::Ended(&report));
            report
        })
    });
    reports.collect()
}

/// Which jobs wait, are ready, or have ended.
struct Board<'a> {
    project: &'a Project,
    reports: Vec<Option<JobReport>>,
    parents_left: Vec<usize>,
    ready: BTreeSet<usize>,
    ready_since: Vec<Instant>,
    /// Jobs that write one target take turns, since they would only wait for each other's lock.
    targets: HashMap<(String, String), Turns>,
}

#[derive(Default)]
struct Turns {
    busy: bool,
    queued: Vec<usize>,
    /// A job of this run has emptied the target, so under `--full-refresh` the others must not.
    refreshed: bool,
}

impl<'a> Board<'a> {
    fn new(project: &'a Project) -> Self {
        let count = project.jobs.len();
        let parents_left: Vec<usize> = (0..count).map(|job| project.graph.parents(job).count()).collect();
        let ready = (0..count).filter(|job| parents_left[*job] == 0).collect();
        Self {
            project,
            reports: vec![None; count],
            parents_left,
            ready,
            ready_since: vec![Instant::now(); count],
            targets: HashMap::new(),
        }
    }

    fn turns(&mut self, job: usize) -> &mut Turns {
        self.targets.entry(self.project.jobs[job].to.address()).or_default()
    }

    fn start_next(&mut self, full_refresh: bool) -> Option<Start> {
        loop {
            let job = self.ready.pop_first()?;
            let ready_since = self.ready_since[job];
            let turns = self.turns(job);
            if !std::mem::replace(&mut turns.busy, true) {
                return Some(Start { job, ready_since, empty_first: full_refresh && !turns.refreshed });
            }
            turns.queued.push(job);
        }
    }

    fn end(&mut self, job: usize, report: JobReport, tell: &mut impl FnMut(Event<'_>)) {
        let project = self.project;
        let succeeded = report.status == Status::Succeeded;
        tell(Event::Ended(&report));
        self.reports[job] = Some(report);
        let turns = self.turns(job);
        (turns.busy, turns.refreshed) = (false, turns.refreshed || succeeded);
        let queued = std::mem::take(&mut turns.queued);
        self.ready.extend(queued);

        let mut children: Vec<usize> = project.graph.children(job).collect();
        while let Some(child) = children.pop() {
            if succeeded {
                self.parents_left[child] -= 1;
                self.ready_since[child] = Instant::now();
                self.ready.extend((self.parents_left[child] == 0).then_some(child));
            } else if self.reports[child].is_none() {
                let reason = format!("it depends on `{}`, which failed", project.jobs[job].name);
                tell(Event::Ended(self.reports[child].insert(JobReport::skipped(&project.jobs[child].name, reason))));
                children.extend(project.graph.children(child));
            }
        }
    }
}
