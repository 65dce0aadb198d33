//! Reviewing a change before it runs, proving the result after, and all that the terminal shows.

mod deferral;
mod init;
mod looking;
mod monitoring;
mod plan;
mod repository;
mod secrets;
mod state;
mod terminal;
mod verify;
mod verify_edges;

use crate::support::{Outcome, Project};

/// Runs a command on the project's folder, with `--json`.
fn engine(project: &Project, command: &str, flags: &[&str]) -> Outcome {
    project.run(&[&[command, ".", "--json"], flags].concat())
}

/// The repository that `engine init` writes.
fn starter() -> Project {
    let project = Project::default();
    project.run(&["init", "."]).expect(0);
    project
}

/// Compares with the stored output, whatever the times, ids and folders.
#[track_caller]
fn snapshot(name: &str, text: &str) {
    let filters = vec![
        (r" +\d+\.\d\ds", " [time]"),
        (r" +time\b", " time"),
        (r" +\d+s ago", " [age]"),
        (r"202[6-9]-\d\d-\d\d \d\d:\d\d:\d\d|20[3-9]\d-\d\d-\d\d \d\d:\d\d:\d\d", "[now]"),
        (r"/\S*/out/", "[folder]/out/"),
    ];
    insta::with_settings!({ filters => filters }, { insta::assert_snapshot!(name, text) });
}
