//! A real git repository: the whole loop, `--changed-since` and `environments`.

use std::fs;
use std::process::Command;

use super::{engine, snapshot, starter};
use crate::support::{Db, Kind, Project, assert_mentions};

fn commit(project: &Project) {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
    for arguments in [&["init", "-q"][..], &["add", "-A"], &["commit", "-qm", "Change the manifests"]] {
        assert!(
            Command::new("git").current_dir(project.path()).args(identity).args(arguments).status().unwrap().success()
        );
    }
}

fn edit(project: &Project, file: &str, old: &str, new: &str) {
    let text = fs::read_to_string(project.path().join(file)).unwrap();
    assert!(text.contains(old), "{text}");
    project.write(file, &text.replace(old, new));
}

#[test]
fn the_whole_loop() {
    let (project, mut transcript) = (starter(), String::new());
    let mut run = |command: &str, code: i32| {
        let outcome = project.run(&Vec::from_iter(command.split(' ')));
        // The order of progress lines depends on the scheduler.
        let lines = outcome
            .expect(code)
            .stderr
            .lines()
            .filter(|line| !line.starts_with("started") && !line.starts_with("finished"));
        transcript += &format!(
            "$ engine {command}\n{}{}\n",
            String::from_iter(lines.map(|line| format!("{line}\n"))),
            outcome.stdout
        );
    };
    run("plan manifests --exit-code", 3);
    run("apply manifests --run-id 1", 0);
    commit(&project);

    let job = "\n  big:\n    depends_on: [order_log]\n    from: { link: warehouse, table: orders, where: id > 1, columns: [id, total] }\n    \
        to: { link: warehouse, table: big, mode: apend, types: { total: integer } }\n\n  orders_by_customer:";
    edit(&project, "manifests/jobs.yaml", "\n  orders_by_customer:", job);
    run("validate manifests", 2);
    edit(&project, "manifests/jobs.yaml", "apend", "append");
    run("graph manifests", 0);
    run("plan manifests --changed-since HEAD --format markdown", 0);
    commit(&project);
    run("apply manifests --run-id 2", 1);
    run("status manifests", 0);
    edit(&project, "manifests/jobs.yaml", "total: integer", "total: text");
    commit(&project);
    run("apply manifests --run-id 2 --jobs 1 -q", 0);
    run("history manifests --select big,orders", 0);
    run("plan manifests --exit-code --select order_log", 0);
    run("verify manifests", 0);
    edit(&project, "data/orders.csv", "240.00", "240.01");
    run("verify manifests --select orders", 1);
    run("apply manifests --changed-since HEAD", 0);
    snapshot("the_whole_loop", &transcript);
}

#[test]
fn only_jobs_whose_resolved_settings_differ_have_changed() {
    let project = Project::default();
    project.write(
        "m/base.yaml",
        "vars: { low: 1, unused: 1, table: t, host: '<< env.A >>' }
links:
  one: { url: 'sqlite:one.db' }
  two: { url: 'postgres://<< vars.host >>/db', password: << env.SECRET >> }
environments: { prod: { vars: { low: 7 } } }",
    );
    project.write("m/jobs.yaml", "defaults: { retries: 1, to: { link: one, table: << job >>, mode: replace } }
jobs:
  by_var: { from: { link: one, table: t, cursor: id, where: id > << vars.low >> and id > << last_run >> }, to: { mode: upsert } }
  by_link: { from: { link: two, table: << vars.table >> } }
  each: { for_each: [a, b], from: { link: one, table: << item >> }, retries: 2 }");
    project.write("m/step.yaml", "jobs:\n  step: { link: one, sql: select 1, tags: [x] }");
    commit(&project);
    let changed = |flags: &[&str]| {
        let graph =
            project.run(&[&["graph", "m", "--json", "--changed-since", "HEAD"], flags].concat()).expect(0).json();
        Vec::from_iter(graph["jobs"].as_array().unwrap().iter().map(|job| job["name"].as_str().unwrap())).join(" ")
    };
    for (file, old, new, flags, expected) in [
        ("m/base.yaml", "unused: 1", "unused: 2", &[][..], ""),
        ("m/base.yaml", "low: 1", "low: 2", &[], "by_var"),
        ("m/base.yaml", "low: 1", "low: 2", &["--env", "prod"], ""),
        ("m/base.yaml", "low: 7", "low: 8", &["--env", "prod"], "by_var"),
        ("m/base.yaml", "env.A", "env.B", &[], "by_link"),
        ("m/base.yaml", "one.db", "other.db", &["--select", "e*"], "each.a each.b"),
        ("m/jobs.yaml", "retries: 1", "retries: 3", &[], "by_var by_link"),
        ("m/jobs.yaml", "[a, b]", "[a, b, c]", &[], "each.c"),
        ("m/jobs.yaml", "<< vars.table >>", "t", &[], ""),
    ] {
        edit(&project, file, old, new);
        assert_eq!(changed(flags), expected, "{old} to {new}");
        assert!(
            Command::new("git").current_dir(project.path()).args(["checkout", "-q", "."]).status().unwrap().success()
        );
    }
    fs::remove_file(project.path().join("m/step.yaml")).unwrap();
    project.write("m/deep/moved.toml", "# moved\n[jobs.step]\ntags = 'x'\nsql = 'select 1'\nlink = 'one'\n");
    assert_eq!(changed(&[]), "");
    for revision in ["--changed-since=nowhere", "--changed-since=--output=x"] {
        assert_mentions(&project.run(&["plan", "m", revision]).expect(2).stderr, &["cannot read"]);
    }
}

#[test]
fn order_types_and_spaces_count_where_they_matter() {
    let project = Project::default();
    let jobs = r#"vars: { pad: "a", n: 1 }
links: { db: { url: 'sqlite:one.db' }, lake: { url: 'file:lake' } }
jobs:
  job:
    from: { link: db, tables: ["*"], where: v = << vars.pad >> and n = << vars.n >> }
    to: { link: lake, path: << table >>.csv, mode: replace, csv: { delimiter: "\t" }, add_columns: { none: null, q: 2 } }
    overrides: { s: { retries: 1 }, "*": { retries: 2 } }"#;
    project.write("jobs.yaml", jobs);
    commit(&project);
    for (old, new, changed) in [
        (r#"s: { retries: 1 }, "*": { retries: 2 }"#, r#""*": { retries: 2 }, s: { retries: 1 }"#, 1),
        (r"\t", " ", 1),
        (r#""a""#, r#""a ""#, 1),
        ("n: 1", "n: '1'", 1),
        ("vars.pad", "vars.pad | ident", 1),
        ("<< vars.pad >>", "a", 1),
        ("none: null, ", "", 1),
        ("q: 2", "q: '2'", 1),
        ("where: v = << vars.pad >> and n = << vars.n >>", "where: ' v = <<vars.pad>> and n = <<vars.n>> '", 0),
    ] {
        project.write("jobs.yaml", &jobs.replace(old, new));
        let graph = engine(&project, "graph", &["--changed-since", "HEAD"]).expect(0).json();
        assert_eq!(graph["jobs"].as_array().unwrap().len(), changed, "{old} to {new}");
    }
}

#[test]
fn an_environment_lies_over_the_shared_vars_and_links() {
    let (project, prod) = (Project::default(), Db::new(Kind::Sqlite));
    project.write(
        "jobs.yaml",
        "vars: { n: 1, twice: << vars.n * 2 >> }
links: { db: { url: 'sqlite:dev.db', max_connections: 1 } }
jobs: { step: { link: db, sql: create table t as select << vars.twice >> as n } }",
    );
    project.write("envs/prod.toml", "[environments.prod]\nvars.n = 5\nlinks.db.url = '<< env.PROD_URL >>'\n[environments.test.links.db]\nurl = 'sqlite:test.db'\n");
    for flags in [&[][..], &["--env", "prod"]] {
        engine(&project, "validate", flags).expect(0);
    }
    assert_mentions(&project.apply_with(&["--env", "prod"]).expect(2).stderr, &["PROD_URL", "envs/prod.toml:3"]);
    assert_mentions(&project.apply_with(&["--env", "prd"]).expect(2).stderr, &["did you mean `prod`?"]);
    project.start(&["apply", ".", "--env", "prod"], &[("PROD_URL", &prod.url())]).wait().expect(0);
    assert_eq!(prod.sql("select n from t"), "10");
    project.apply_with(&["--env", "test", "--var", "n=3"]).expect(0);
    assert!(project.path().join("envs/test.db").exists() && !project.path().join("dev.db").exists());

    project.write("more.yaml", "environments:\n  prod: {}\n  odd: { jobs: {}, links: { db: { pasword: x } } }");
    assert_mentions(
        &engine(&project, "validate", &[]).expect(2).stderr,
        &["environment `prod` is declared twice", "unknown key `jobs`", "did you mean `password`?"],
    );
}
