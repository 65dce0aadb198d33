//! The command line: arguments in, and a report and an exit code out.

mod args;
mod connectors;
mod output;
mod report;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use engine_contract::Connector;
use engine_manifest::{Backfill, Diagnostic, Options, Project, Purpose};
use engine_runtime::{JobReport, Settings, Status};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use args::{Args, Command, Document, Manifests, Run};
pub use connectors::built_in;
use output::Output;
use report::{FORMAT, RunReport, Validation};

const JOB_FAILED: u8 = 1;
const WRONG_INPUT: u8 = 2;

/// Runs the command in this process's arguments. `spare_memory` is called if they limit memory.
pub fn main(connectors: &[Arc<dyn Connector>], spare_memory: fn()) -> ExitCode {
    let run_id = uuid::Uuid::now_v7().to_string();
    let args = match Args::try_parse() {
        Ok(args) => args,
        Err(error) if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") => {
            let message = error.to_string();
            let first_line = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
            return refuse(&Output::new(true), &run_id, vec![Diagnostic::general(first_line, "see `engine --help`")]);
        }
        Err(error) => error.exit(),
    };
    if matches!(&args.command, Command::Apply { run, .. } | Command::Backfill { run, .. } if run.memory.is_some()) {
        spare_memory();
    }
    match args.command {
        Command::Validate(manifests) => validate(&manifests, &run_id, connectors),
        Command::Apply { run, full_refresh } => apply(&run, full_refresh, None, &run_id, connectors),
        Command::Backfill { run, range } => apply(&run, false, Some(range.into()), &run_id, connectors),
        Command::Schema { of } => {
            Output::new(true).document(&match of {
                Document::Manifest => engine_manifest::spec::schema(),
                Document::Report => schemars::schema_for!(RunReport),
            });
            ExitCode::SUCCESS
        }
    }
}

fn load(
    args: &Manifests,
    purpose: Purpose,
    backfill: Option<Backfill>,
    run_id: &str,
    connectors: &[Arc<dyn Connector>],
) -> Result<Project, Vec<Diagnostic>> {
    let options = Options {
        purpose,
        vars: args.vars.clone(),
        select: args.select.clone(),
        exclude: args.exclude.clone(),
        run_id: run_id.into(),
        backfill,
    };
    engine_manifest::load(&args.path, &options, connectors)
}

fn validate(args: &Manifests, run_id: &str, connectors: &[Arc<dyn Connector>]) -> ExitCode {
    let output = Output::new(args.json);
    let errors = match load(args, Purpose::Validate, None, run_id, connectors) {
        Ok(project) => {
            output.valid(project.declared_jobs, project.declared_links);
            Vec::new()
        }
        Err(errors) => errors,
    };
    output.faults(&errors);
    let valid = errors.is_empty();
    output.document(&Validation { version: FORMAT, valid, errors });
    ExitCode::from(if valid { 0 } else { WRONG_INPUT })
}

fn refuse(output: &Output, run_id: &str, errors: Vec<Diagnostic>) -> ExitCode {
    output.faults(&errors);
    output.document(&RunReport { version: FORMAT, run_id: run_id.into(), jobs: Vec::new(), errors });
    ExitCode::from(WRONG_INPUT)
}

fn apply(
    args: &Run,
    full_refresh: bool,
    backfill: Option<Backfill>,
    run_id: &str,
    connectors: &[Arc<dyn Connector>],
) -> ExitCode {
    let mut output = Output::new(args.manifests.json);
    let project = match load(&args.manifests, Purpose::Run, backfill, run_id, connectors) {
        Ok(project) => project,
        Err(errors) => return refuse(&output, run_id, errors),
    };
    output.hide(&project.secrets);
    let settings =
        Settings { run_id: run_id.into(), jobs: args.jobs.map(usize::from), memory: args.memory, full_refresh };
    let jobs = match run(project, settings, &output) {
        Ok(jobs) => jobs.into_iter().map(|job| output.masked(job)).collect::<Vec<_>>(),
        Err(error) => {
            return refuse(
                &output,
                run_id,
                vec![Diagnostic::general(format!("cannot start: {error}"), "check the process's limits")],
            );
        }
    };
    let succeeded = jobs.iter().all(|job| job.status == Status::Succeeded);
    output.summary(&jobs);
    output.document(&RunReport { version: FORMAT, run_id: run_id.into(), jobs, errors: Vec::new() });
    ExitCode::from(if succeeded { 0 } else { JOB_FAILED })
}

fn run(project: Project, settings: Settings, output: &Output) -> std::io::Result<Vec<JobReport>> {
    let runtime = tokio::runtime::Runtime::new()?;
    let jobs = runtime.block_on(async {
        let cancel = CancellationToken::new();
        tokio::spawn(cancel_on_signal(cancel.clone())?);
        Ok(engine_runtime::apply(project, settings, cancel, |event| output.event(event)).await)
    });
    // A thread that is stuck on a file or a name server must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_secs(2));
    jobs
}

/// The first signal rolls back. The second exits at once, which is as safe as a kill.
fn cancel_on_signal(cancel: CancellationToken) -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        let mut next = async || {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        next().await;
        output::log("interrupted: rolling back; a second signal exits at once");
        cancel.cancel();
        // `timeout` and CI runners signal the process and then its group, which is one request.
        let _ = tokio::time::timeout(Duration::from_millis(200), next()).await;
        next().await;
        std::process::exit(JOB_FAILED.into());
    })
}
