//! What a run shows on a terminal, in a log and under GitHub Actions.

use std::fs;
use std::process::Command;

use super::starter;
use crate::support::{Kind, Pair, Project, assert_mentions, eventually};

/// A terminal of 80 columns, on a tmux server of its own.
struct Terminal<'a>(&'a Project);

impl<'a> Terminal<'a> {
    fn run(project: &'a Project, environment: &str, arguments: &str) -> Self {
        let (terminal, engine) = (Self(project), env!("CARGO_BIN_EXE_engine"));
        let command =
            format!("env -u GITHUB_ACTIONS -u NO_COLOR {environment} '{engine}' {arguments}; echo exit $?; sleep 600");
        terminal.tmux(&["new-session", "-d", "-x", "80", "-y", "50", &command]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut command = Command::new("tmux");
        let output = command
            .current_dir(self.0.path())
            .args(["-u", "-f", "/dev/null", "-S", ".tmux"])
            .args(arguments)
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// With its colours, and with lines that wrapped joined again.
    fn screen_with(&self, text: &str) -> String {
        let mut screen = String::new();
        eventually(text, || {
            screen = self.tmux(&["capture-pane", "-peJ"]);
            screen.contains(text)
        });
        screen
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

fn slow_job() -> Pair {
    let pair = Pair::new(Kind::Sqlite, "create table t (id integer primary key, v text)");
    pair.write(&format!("insert into t select n, hex(zeroblob(200)) from {}", pair.source.numbers(1, 20_000)));
    let job = "a_job_with_a_name_that_is_far_too_long_for_its_column";
    pair.project.write("job.yaml", &format!("jobs:\n  {job}: {{ rate_limit: 4000 rows/s, from: {{ link: src, table: t }}, to: {{ link: dst, table: t, mode: replace }} }}"));
    pair
}

#[test]
fn a_terminal_shows_live_progress_and_a_summary_that_fits() {
    let pair = slow_job();
    let terminal = Terminal::run(&pair.project, "NO_COLOR=1", "apply .");
    let live = terminal.screen_with(" left");
    assert_mentions(&live, &["a_job_with", " rows, ", "/s, "]);
    let end = terminal.screen_with("exit 0");
    assert_mentions(&end, &["…  succeeded", "20000", "1 succeeded, 0 failed"]);
    let mut lines = live.lines().chain(end.lines()).filter(|line| !line.starts_with("finished"));
    assert!(
        lines.all(|line| line.trim_end().chars().count() <= 80 && !line.contains('\x1b')) && !end.contains(" left"),
        "{live}{end}"
    );
}

#[test]
fn a_terminal_gets_colours() {
    assert_mentions(&Terminal::run(&starter(), "", "apply .").screen_with("exit 0"), &["\x1b[32msucceeded"]);
}

#[test]
fn a_log_is_plain_quiet_verbose_or_json() {
    let project = starter();
    let plain = project.run(&["apply", "."]);
    assert!(
        plain.expect(0).stderr.starts_with("started orders\nfinished orders: 3 rows") && !plain.stdout.contains('\x1b'),
        "{plain:?}"
    );
    let quiet = project.run(&["apply", ".", "-q"]);
    assert_eq!([&quiet.expect(0).stdout, &quiet.stderr], ["", ""]);
    assert_mentions(
        &project.run(&["-v", "apply", "."]).expect(0).stderr,
        &["whose mark is 2024-03-02 16:05:00", "order_log: reading warehouse:orders", "updated_at >"],
    );

    project.write("data/orders.csv", "id,customer\n1,a\n1,b\n");
    assert!(project.run(&["apply", ".", "-q"]).expect(1).stderr.starts_with("error: job `orders`"));
    for (flags, code, job) in [(&[][..], 1, Some("orders")), (&["--select", "nothing"], 2, None)] {
        let log = project.run(&[&["apply", ".", "--log-format", "json"], flags].concat()).expect(code).stderr.clone();
        let lines = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()));
        assert!(
            lines
                .iter()
                .any(|line| line["level"] == "error" && line["job"].as_str() == job && line["time"].is_string()),
            "{log}"
        );
    }
}

#[test]
fn github_actions_gets_annotations_and_a_summary() {
    let project = starter();
    let run = |command: &str, code| {
        let outcome = project
            .start(&[command, "./manifests"], &[("GITHUB_ACTIONS", "true"), ("GITHUB_STEP_SUMMARY", "summary.md")])
            .wait();
        format!("{}{}", outcome.expect(code).stderr, outcome.stdout)
    };
    project.write(
        "manifests/bad, odd.yaml",
        "jobs:\n  bad: { link: warehouse, sql: \"select 1,\\n::add-mask::100%\", retry: 1 }",
    );
    assert_mentions(
        &run("validate", 2),
        &["::error file=manifests/bad%2C odd.yaml,line=2,col=", "::unknown key `retry`%0A"],
    );
    project
        .write("manifests/bad, odd.yaml", "jobs:\n  bad: { link: warehouse, sql: \"select 1,\\n::add-mask::100%\" }");
    let log = run("plan", 0) + &run("apply", 1);
    let commands = Vec::from_iter(log.lines().filter(|line| line.trim_start().starts_with("::")));
    assert!(
        matches!(commands[..], [only] if only.starts_with("::error file=manifests/bad%2C odd.yaml,line=2,col=1::job `bad`")),
        "{log}"
    );
    let summary = fs::read_to_string(project.path().join("summary.md")).unwrap();
    assert_mentions(&summary, &["1 fault found", "### engine plan", "| orders | succeeded | 3 | 3 |", "job `bad`"]);
}
