//! What `validate` refuses before any of it can do harm.

use crate::support::{Project, assert_mentions};

const LINKS: &str =
    "links:\n  src: { url: 'sqlite:a.db' }\n  dst: { url: 'sqlite:b.db' }\n  lake: { url: 'file:lake' }\n";
const WINDOW: &str = "window: { column: at, every: 1d, first: 2024-01-01 }";

#[test]
fn unsafe_and_meaningless_settings_are_refused_with_their_fix() {
    let project = Project::default();
    project.write("links.yaml", LINKS);
    for (keys, from, to, words) in [
        ("", "cursor: id, lookback: 1h", "mode: append", "would load rows twice"),
        ("", "lookback: 1h", "mode: upsert", "needs an incremental read"),
        ("", "cursor: at, lookback: 5m", "mode: upsert", "minutes or months"),
        ("", "where: at > << last_run >>, start: soon", "mode: upsert", "2024-01-01 09:00"),
        ("", "", "mode: append, deletes: delete", "has no `to.deletes`"),
        ("", "", "mode: scd2, deletes: soft", "closes the row's version"),
        (WINDOW, "", "mode: upsert, deletes: soft", "engine backfill"),
        (WINDOW, "cursor: id", "mode: upsert", "has a window"),
        (WINDOW, "where: at > << window.begin >>", "mode: replace", "`start`"),
        ("", "where: at > << window.start >>", "mode: replace", "the job's `window` key"),
        ("window: { column: at, every: 0h, first: 2024-01-01 }", "", "mode: replace", "`1s` or more"),
        ("window: { every: 1d, first: 2024-01-01 }", "", "mode: replace", "no `window.column`"),
        ("window: { column: at, every: 1d, first: 2024-02-30 }", "", "mode: replace", "write a date"),
        (
            "window: { column: at, every: 1d, first: 2024-01-01, timezone: Asia/Shangai }",
            "",
            "mode: replace",
            "Asia/Shanghai",
        ),
        ("rate_limit: 100/s", "", "mode: replace", "rows/s"),
        ("timeout: 30", "", "mode: replace", "10min"),
        ("for_each: [a, b]", "", "mode: replace", "to.scope"),
        ("for_each: [a, A]", "", "mode: upsert, deletes: delete, scope: { s: << item >> }", "could delete the rows"),
        ("for_each: [a, a]", "", "mode: append", "declared twice"),
        ("for_each: a", "", "mode: append", "not a list"),
        ("", "", "mode: append, scope: { s: << this_run >> }", "the same in every run"),
        ("overrides: { t: { retries: 1 } }", "", "mode: append", "needs `from.tables`"),
        ("", "hash: { columns: [mail] }", "mode: append", "has no key"),
        ("", "cursor: mail, hash: { columns: mail, key: k }", "mode: append", "cannot be hidden"),
        ("sql: select 1\n    link: dst", "", "mode: append", "make it two jobs"),
    ] {
        let outcome =
            project.job_with(keys, &format!("table: t, {from}"), &format!("table: t, {to}")).run(&["validate", "."]);
        assert_mentions(&outcome.expect(2).stderr, &[words, "job.yaml:"]);
    }
    for (job, words) in [
        (
            "{ from: { link: src, tables: '*' }, to: { link: dst, table: t, mode: append }, overrides: { a: { too: 1 } } }",
            "did you mean `to`",
        ),
        (
            "{ from: { link: src, table: t }, to: { link: lake, path: t.csv, mode: append }, max_rejects: 1 }",
            "no place for rejects",
        ),
        ("{ from: { link: src, table: t }, to: { link: lake, path: t.csv, mode: scd2 } }", "no mode `scd2`"),
        ("{ link: lake, sql: select 1 }", "runs no statements"),
    ] {
        assert_mentions(
            &project.write("job.yaml", &format!("jobs: {{ j: {job} }}")).run(&["validate", "."]).expect(2).stderr,
            &[words],
        );
    }
}

#[test]
fn a_fault_beside_a_hash_key_does_not_show_it() {
    let project = Project::default();
    project
        .write("links.yaml", LINKS)
        .job("table: t, hash: { columns: [], key: pepper-key }", "table: t, mode: append");
    let outcome = project.run(&["validate", "."]);
    assert!(!outcome.expect(2).stderr.contains("pepper"), "{}", outcome.stderr);
}
