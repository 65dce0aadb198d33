//! `engine init`.

use std::fs;
use std::process::Command;

use super::{engine, starter};
use crate::support::{Db, Kind, Project, assert_mentions, dialect, python, setting};

/// Lints the pipelines, and checks each manifest against the schema that its first line names.
fn lint(project: &Project) {
    let linted = Command::new(setting("ACTIONLINT"))
        .current_dir(project.path())
        .arg(".github/workflows/engine.yml")
        .output()
        .unwrap();
    assert!(linted.status.success(), "{linted:?}");
    let code = "import glob, jsonschema, yaml
for name in glob.glob('manifests/*'):
    schema = open(name).readline().strip().removeprefix('# yaml-language-server: $schema=')
    jsonschema.validate(yaml.safe_load(open(name)), json.load(open('manifests/' + schema)))
gitlab, github = (yaml.safe_load(open(name)) for name in ['.gitlab-ci.yml', '.github/workflows/engine.yml'])
print(*github[True], *(rule['if'] for job in ['plan', 'apply'] for rule in gitlab[job]['rules']))";
    assert_mentions(
        &python(project.path(), code),
        &["pull_request push schedule", "merge_request_event", "\"schedule\"", "CI_DEFAULT_BRANCH"],
    );
}

#[test]
fn it_writes_a_repository_that_runs_at_once() {
    let project = starter();
    lint(&project);
    for command in ["validate", "plan", "apply", "apply", "verify"] {
        engine(&project, command, &[]).expect(0);
    }
    let report = fs::read_to_string(project.path().join("out/reports/orders_by_customer.csv")).unwrap();
    assert_eq!(report, "customer,orders\nAlder Books,2\nBirch Bakery,1\n");
    project.write("manifests/jobs.yaml", "# mine");
    assert_mentions(&project.run(&["init", "."]).expect(2).stderr, &["overwrites nothing"]);
    assert_eq!(fs::read_to_string(project.path().join("manifests/jobs.yaml")).unwrap(), "# mine");
}

fn it_drafts_jobs_from_a_database(kind: Kind) {
    let (db, project) = (Db::new(kind), Project::default());
    let odd = db.quote("Odd: << 1 >>.x");
    db.sql(&dialect(&db, &format!(
        "create table orders (id int primary key, password_updated_at STAMP, updated_at STAMP); insert into orders values (1, NOW, NOW);
         create table {odd} (v int); insert into {odd} values (7); create view v as select * from orders"
    )));
    db.reader();
    let url = if kind == Kind::Sqlite { db.url() } else { db.url_as(&format!("{}:only-select", db.name)) };
    let outcome = project.run(&["init", ".", "--from", &url]);
    let files = ["manifests/links.yaml", "manifests/jobs.yaml", ".github/workflows/engine.yml"];
    let [links, jobs, pipeline] = files.map(|name| fs::read_to_string(project.path().join(name)).unwrap());
    assert!(
        ![&links, &jobs, &pipeline, &outcome.expect(0).stdout, &outcome.stderr]
            .iter()
            .any(|text| text.contains("only-select"))
    );
    assert_mentions(&jobs, &["table: orders, cursor: updated_at", "mode: upsert, key: [id]", "no primary key"]);
    assert_eq!([links, pipeline].map(|text| text.contains("SOURCE_PASSWORD")), [kind != Kind::Sqlite; 2]);
    lint(&project);
    for command in ["apply", "verify"] {
        let outcome = project.start(&[command, "manifests", "--json"], &[("SOURCE_PASSWORD", "only-select")]).wait();
        assert_eq!(outcome.expect(0).json()["jobs"].as_array().unwrap().len(), 2);
    }
}

on!(it_drafts_jobs_from_a_database);

#[test]
fn a_database_that_refuses_leaves_no_file_and_no_password() {
    let (db, project) = (Db::new(Kind::Mariadb), Project::default());
    for (url, code) in [(db.url_as("nobody:s3cr3t@x"), 1), ("oracle://u:s3cr3t@h/d".into(), 2)] {
        let outcome = project.run(&["init", "new", "--from", &url]);
        assert!(!outcome.expect(code).stderr.contains("s3cr3t") && !project.path().join("new").exists(), "{outcome:?}");
    }
}
