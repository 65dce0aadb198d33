//! The command line: arguments in, and a report and an exit code out.

mod args;
mod commands;
mod connectors;
mod github;
mod live;
mod output;
mod render;
mod report;

use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use engine_contract::Connector;
use engine_manifest::{Diagnostic, Options, hide_passwords};

use args::{Args, Command, Document, Voice};
use commands::{Outcome, Refusal, Session};
pub use connectors::built_in;
use output::Output;
use report::RunReport;

/// Runs the command in this process's arguments. `spare_memory` is called if they limit memory.
pub fn main(connectors: &[Arc<dyn Connector>], spare_memory: fn()) -> ExitCode {
    let session = |voice: &Voice| Session {
        connectors,
        spare_memory,
        output: Output::new(voice),
        run_id: uuid::Uuid::now_v7().to_string(),
    };
    // Sqoop's flags follow rules of their own, which clap must not apply.
    if let Some(arguments) = commands::sqoop_arguments() {
        return ExitCode::from(session(&Voice::default()).sqoop(arguments) as u8);
    }
    let (session, outcome) = match Args::try_parse() {
        Ok(Args { command, voice }) => {
            let mut session = session(&voice);
            let outcome = dispatch(command, &mut session);
            (session, outcome)
        }
        Err(error) if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") => {
            let message = hide_passwords(&error.to_string());
            let first_lines =
                Vec::from_iter(message.lines().take_while(|line| !line.is_empty()).map(str::trim)).join(" ");
            let fault = Diagnostic::general(first_lines.trim_start_matches("error: "), "see `engine --help`");
            (session(&Voice { json: true, ..Voice::default() }), Err(vec![fault]))
        }
        Err(error) if error.use_stderr() && hide_passwords(&error.to_string()) != error.to_string() => {
            clap::Error::raw(error.kind(), hide_passwords(&error.to_string()).trim_start_matches("error: ")).exit()
        }
        Err(error) => error.exit(),
    };
    ExitCode::from(outcome.unwrap_or_else(|errors| session.refuse(errors)) as u8)
}

fn dispatch(command: Command, session: &mut Session<'_>) -> Result<Outcome, Refusal> {
    match command {
        Command::Validate(manifests) => Ok(session.validate(&manifests)),
        Command::Plan(args) => session.plan(&args),
        Command::Apply { run, full_refresh, files } => session.apply(&run, Options::default(), full_refresh, &files),
        Command::Backfill { run, range, files } => {
            session.apply(&run, Options { backfill: Some(range.into()), ..Options::default() }, false, &files)
        }
        Command::Verify { run, limit } => session.verify(&run, limit.into()),
        Command::Status { run, max_age } => session.status(&run, max_age),
        Command::History { run, limit } => session.history(&run, limit as usize),
        Command::State { run, set, reset } => session.state(&run, (reset || set.is_some()).then_some(set)),
        Command::Graph { manifests, format } => session.graph(&manifests, format),
        Command::Preview { run, limit } => session.preview(&run, limit),
        Command::Tables { folder, link } => session.tables(&folder, link),
        Command::Query { folder, link, sql, limit } => session.query(&folder, link, &sql, limit),
        Command::Init { dir, from } => session.init(&dir, from.as_deref()),
        Command::Sqoop { arguments } => Ok(session.sqoop(arguments)),
        Command::Worker => Ok(session.work()),
        Command::Schema { of } => {
            output::print(render::json(&match of {
                Document::Manifest => engine_manifest::spec::schema(),
                Document::Report => schemars::schema_for!(RunReport),
            }));
            Ok(Outcome::Success)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "engine", &mut script);
            output::print(String::from_utf8_lossy(&script).trim_end());
            Ok(Outcome::Success)
        }
        Command::Man { dir } => {
            let written = std::fs::create_dir_all(&dir).and_then(|()| clap_mangen::generate_to(Args::command(), &dir));
            written.map(|()| Outcome::Success).map_err(|error| {
                vec![Diagnostic::general(
                    format!("cannot write into {}: {error}", dir.display()),
                    "name another folder",
                )]
            })
        }
    }
}
