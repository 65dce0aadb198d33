//! `engine plan`.

use serde_json::{Value, json};

use super::engine;
use crate::support::{Kind, Pair, Project, assert_mentions, days_ago, python, warns};

const TABLE: &str = "create table t (id int primary key, name varchar(9) not null, total decimal(8,2), at STAMP);
    insert into t values (1, 'a', 1.5, '2024-01-01 10:00:00'), (2, 'b', 2, '2024-01-02 10:00:00')";

fn planned(pair: &Pair, code: i32) -> Value {
    engine(&pair.project, "plan", &["--exit-code"]).expect(code).json()["jobs"][0].clone()
}

fn declared(pair: &Pair, table: &str) -> String {
    pair.target.sql(&match pair.target.kind {
        Kind::Sqlite => format!("select name, type, `notnull`, pk from pragma_table_info('{table}')"),
        Kind::Postgres => format!(
            "select attname, format_type(atttypid, atttypmod), attnotnull from pg_attribute where attrelid = '{table}'::regclass and attnum > 0 and not attisdropped;
             select pg_get_constraintdef(oid) from pg_constraint where conrelid = '{table}'::regclass"
        ),
        _ => format!("show columns from {table}"),
    })
}

fn run_ddl(pair: &Pair, plan: &Value) {
    plan["ddl"].as_array().unwrap().iter().for_each(|statement| drop(pair.target.sql(statement.as_str().unwrap())));
}

fn it_writes_nothing_and_its_ddl_is_what_apply_runs(kind: Kind) {
    let pair = Pair::between(Kind::Mariadb, kind, TABLE);
    pair.project
        .job("table: t, cursor: at", "table: t, mode: upsert, rename: { name: Who }, types: { total: 'decimal(6,1)' }");
    let plan = planned(&pair, 3);
    assert_eq!(pair.target.folder.path().read_dir().unwrap().count(), 0);
    assert_eq!(pair.target.tables(), [""; 0]);
    assert_eq!(
        ["change", "estimated_rows", "splits", "mark"].map(|key| plan[key].clone()),
        [json!("create"), json!(2), json!(1), Value::Null]
    );
    assert_mentions(&plan["columns"][2]["risks"].to_string(), &["more digits"]);
    warns(&plan, &["cursor `at` admits NULL"]);
    run_ddl(&pair, &plan);
    let promised = declared(&pair, "t");
    pair.prepare("drop table t");
    pair.project.apply().succeeded();
    assert_eq!(declared(&pair, "t"), promised);

    pair.write("insert into t values (3, 'c', 3, '2024-01-03 10:00:00')");
    let state = || pair.target.sql("select * from _engine_state; select * from _engine_runs");
    let (before, plan) = (state(), planned(&pair, 0));
    assert_eq!([&plan["mark"], &plan["next_mark"]], ["2024-01-02 10:00:00", "2024-01-03 10:00:00"]);
    assert_eq!(plan["predicate"], "at > '2024-01-02 10:00:00' and at <= '2024-01-03 10:00:00'");
    assert_eq!(plan["estimated_rows"], 1);

    pair.write("alter table t add note varchar(5)");
    let plan = planned(&pair, 3);
    assert_eq!((&plan["change"], state(), declared(&pair, "t")), (&json!("alter"), before, promised));
    pair.project.apply().succeeded();
    let altered = declared(&pair, "t");
    pair.prepare("alter table t drop column note");
    run_ddl(&pair, &plan);
    assert_eq!(declared(&pair, "t"), altered);

    pair.project.job("table: t, cursor: id", "table: t, mode: upsert, rename: { name: Who }");
    assert_mentions(&planned(&pair, 3)["reset"].to_string(), &["--full-refresh"]);
    engine(&pair.project, "plan", &[]).expect(0);
}

fn it_finds_what_is_missing(kind: Kind) {
    let pair = Pair::new(kind, TABLE);
    pair.project.write(
        "jobs.yaml",
        "defaults: { from: { link: src, table: t }, to: { link: dst, table: << job >>, mode: replace } }
jobs:
  no_table: { from: { table: nowhere } }
  no_column: { depends_on: no_table, from: { columns: [id, nmae] } }
  made: {}
  later: { depends_on: made, from: { link: dst, table: made } }
  typo: { depends_on: made, from: { link: dst, table: mdae } }
  view: { link: dst, sql: create view v as select * from made, depends_on: made }
  through: { depends_on: view, from: { link: dst, table: null, query: select * from v } }",
    );
    let outcome = engine(&pair.project, "plan", &[]);
    let statuses = ["no_table", "no_column", "made", "later", "typo", "through"]
        .map(|job| outcome.expect(1).job(job)["status"].clone());
    assert_eq!(statuses, ["failed", "failed", "succeeded", "skipped", "failed", "skipped"]);
    assert_mentions(&outcome.stderr, &["job `no_table`", "did you mean `name`?"]);
    assert_mentions(&outcome.job("later")["reason"].to_string(), &["job `made`"]);
}

fn it_counts_the_windows_that_are_due(kind: Kind) {
    let pair =
        Pair::new(kind, &format!("create table t (at STAMP); insert into t values ('{} 12:00:00')", days_ago(1)));
    let job = |more: &str| {
        pair.project.job_with(
            &format!("window: {{ column: at, every: 1d, first: {}, {more} }}", days_ago(5)),
            "table: t",
            "table: t, mode: replace",
        )
    };
    job("delay: 3d").apply().succeeded();
    assert_eq!(planned(&pair, 0)["windows"]["count"], 0);
    job("");
    let plan = planned(&pair, 0);
    assert_eq!(
        plan["windows"],
        json!({ "count": 3, "spans": [[format!("{} 00:00:00", days_ago(3)), format!("{} 00:00:00", days_ago(0))]] })
    );
    assert_eq!([&plan["estimated_rows"], &pair.project.apply().succeeded()["windows"]], [1, 3]);
}

fn it_foresees_failures_of_the_load(kind: Kind) {
    let pair = Pair::new(kind, "create table t (id int primary key)");
    pair.prepare("create table t (id int primary key, needed int not null, given int not null default 0)");
    pair.project.job("table: t", "table: t, mode: upsert, deletes: delete");
    let plan = planned(&pair, 0);
    warns(&plan, &["`needed` is NOT NULL"]);
    warns(&plan, &["the source is empty"]);
    assert!(!plan["warnings"].to_string().contains("given"));
    pair.project.job("table: t", "table: u, mode: replace, add_columns: { z: hello }, types: { z: integer }");
    engine(&pair.project, "plan", &[]).failed(&["hello"]);
}

on!(
    it_writes_nothing_and_its_ddl_is_what_apply_runs,
    it_finds_what_is_missing,
    it_counts_the_windows_that_are_due,
    it_foresees_failures_of_the_load
);

#[test]
fn it_refuses_what_postgres_cannot_write() {
    let pair = Pair::new(Kind::Postgres, "create table t (id int)");
    pair.prepare("create sequence counter; create view fixed as select 1 as id");
    for (to, why) in [("counter", "a sequence"), ("fixed", "cannot be written"), ("u, rename: { id: xmin }", "`xmin`")]
    {
        pair.project.job("table: t", &format!("table: {to}, mode: append"));
        engine(&pair.project, "plan", &[]).failed(&[why]);
    }
}

#[test]
fn a_query_leaves_no_large_object() {
    let pair = Pair::new(Kind::Postgres, "select 1");
    pair.project.job("query: select lo_create(0)::int as id", "table: t, mode: replace");
    engine(&pair.project, "preview", &[]);
    engine(&pair.project, "plan", &[]);
    assert_eq!(pair.source.sql("select count(*) from pg_largeobject_metadata"), "0");
}

#[test]
fn it_names_the_values_that_only_postgres_has() {
    let pair = Pair::between(Kind::Postgres, Kind::Sqlite, "create table t (f float8, n numeric(9,2), d date, t time)");
    pair.project.job("table: t", "table: t, mode: replace");
    assert_eq!(planned(&pair, 3)["columns"][0]["risks"], json!(["fails on NaN"]));
    pair.project.links(&format!("url: {:?}", pair.source.url()), "url: file:lake");
    pair.project.job("table: t, exclude_columns: f", "path: t.parquet, mode: replace");
    for (column, risk) in planned(&pair, 3)["columns"].as_array().unwrap().iter().zip(["NaN", "its range", "24:00"]) {
        assert_mentions(&column["risks"].to_string(), &[risk]);
    }
}

fn it_works_with_accounts_that_may_only_read(kind: Kind) {
    let pair = Pair::new(kind, TABLE);
    pair.project.job("table: t, cursor: id", "table: t, mode: upsert, deletes: delete").apply().succeeded();
    assert_eq!(planned(&pair, 0)["missing_privileges"], json!([]));
    pair.project.links(&pair.source.reader(), &pair.target.reader());
    let plan = planned(&pair, 0);
    assert_eq!(plan["mark"], "2");
    assert_mentions(&plan["missing_privileges"].to_string(), &["INSERT on", "UPDATE on", "DELETE on"]);
    for command in ["verify", "status", "history"] {
        engine(&pair.project, command, &[]).expect(0);
    }
    pair.project.job("table: t", "table: u, mode: replace");
    assert_mentions(&planned(&pair, 3)["missing_privileges"].to_string(), &["CREATE on"]);

    let name = &pair.source.name;
    pair.write(&match kind {
        Kind::Postgres => format!("revoke select on t from {name}; grant select (id) on t to {name}"),
        _ => format!("revoke select on {name}.* from {name}@'127.0.0.1'; grant insert on t to {name}@'127.0.0.1'"),
    });
    engine(&pair.project, "plan", &[]).failed(&["denied"]);
}

fn a_column_that_may_not_be_read_is_not_dropped(kind: Kind) {
    let pair = Pair::new(kind, TABLE);
    pair.project.links(&pair.source.reader(), &format!("url: {:?}", pair.target.url()));
    pair.project.job("table: t", "table: t, mode: replace").apply().succeeded();
    let name = &pair.source.name;
    pair.write(&match kind {
        Kind::Postgres => format!("revoke select on t from {name}; grant select (id, name) on t to {name}"),
        _ => format!(
            "revoke select on {name}.* from {name}@'127.0.0.1'; grant select (id, name) on t to {name}@'127.0.0.1'"
        ),
    });
    for command in ["plan", "apply"] {
        engine(&pair.project, command, &[]).failed(&["denied"]);
    }
    pair.mirrors("t", "id total");
    pair.project.job("table: t, columns: [id, name]", "table: u, mode: replace").apply().succeeded();
}

on!(servers { it_works_with_accounts_that_may_only_read, a_column_that_may_not_be_read_is_not_dropped });

#[test]
fn it_names_risks_and_the_promises_that_cannot_be_kept() {
    let pair = Pair::between(Kind::Mariadb, Kind::Postgres, &format!("{TABLE}; alter table t add seen timestamp null"));
    pair.prepare(
        "create table t (id smallint, name varchar(3), total float4 not null, at timestamp(0), seen timestamp)",
    );
    pair.project.job_with("parallelism: 2", "table: t", "table: t, mode: append");
    let plan = planned(&pair, 0);
    let risks = [
        ["more digits"; 2],
        ["longer text", "NUL byte"],
        ["on NULL", "exactly"],
        ["finer time", "0000-00-00"],
        ["loses its zone"; 2],
    ];
    for (column, words) in plan["columns"].as_array().unwrap().iter().zip(risks) {
        assert_mentions(&column["risks"].to_string(), &words);
    }
    assert_eq!(plan["splits"], 2);
    warns(&plan, &["cannot share a snapshot"]);
    assert_mentions(&plan["caveats"].to_string(), &["appends with no mark"]);
    pair.project.write("job.yaml", "jobs: { step: { link: src, sql: 'delete from t; drop table t' } }");
    assert_mentions(&planned(&pair, 0)["caveats"].to_string(), &["commits at each statement of DDL"]);
    assert_eq!(pair.source.sql("select count(*) from t"), "2");
}

#[test]
fn it_creates_no_type_schema_or_folder() {
    let pair = Pair::new(Kind::Postgres, "create type mood as enum ('ok'); create table t (m mood, a int[])");
    pair.project.job("table: t", "table: raw.t, mode: replace");
    assert_mentions(&planned(&pair, 3)["ddl"].to_string(), &["CREATE SCHEMA", "CREATE TYPE public.mood", "integer[]"]);
    assert_eq!(pair.target.sql("select to_regtype('mood'), to_regnamespace('raw')"), "NULL\tNULL");
    pair.project
        .links(&format!("url: {:?}", pair.source.url()), "url: file:lake")
        .job("table: t", "path: a/t, format: parquet, mode: replace");
    assert_eq!(planned(&pair, 3)["change"], "create");
    assert!(!pair.project.path().join("lake").exists());
    pair.project.apply().succeeded();
    planned(&pair, 0);
}

#[test]
fn markdown_keeps_names_as_text_and_shows_no_secret() {
    let pair = Pair::new(Kind::Sqlite, "create table t (\"<img src=x> | **b** ``` [l](u)\" text, token text)");
    pair.project.job("table: t, where: token = << env.TOKEN >>", "table: t, mode: replace");
    let plan = pair.project.start(&["plan", ".", "--format", "markdown"], &[("TOKEN", "it's-secret")]).wait();
    assert!(!plan.expect(0).stdout.contains("secret"), "{}", plan.stdout);
    let project = Project::default();
    project.write("plan.md", &plan.stdout);
    let html = python(
        project.path(),
        "import markdown_it; print(markdown_it.MarkdownIt().enable('table').render(open('plan.md').read()))",
    );
    assert_mentions(&html, &["<td>&lt;img src=x&gt; | **b** ``` [l](u)</td>", "token = '***'", "</details>"]);
    assert!(!html.contains("<img") && !html.contains("<a "), "{html}");
}
