//! The examples for a shell, and the report that one shows. Those that build the program are run by hand.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{PASSWORD, World, adapted, examples};
use crate::support::{Kind, Project, assert_mentions, output, python};

/// With the program on the `PATH`, after the project's own folder, which is also the home.
#[track_caller]
fn shell(project: &Project, script: &str) -> String {
    let (here, programs) = (project.path(), Path::new(env!("CARGO_BIN_EXE_engine")).parent().unwrap());
    let path = format!("{}:{}:{}", here.display(), programs.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("bash");
    output(command.args(["-ec", script]).current_dir(here).env("PATH", path).env("HOME", here))
}

#[test]
fn a_new_project_moves_rows() {
    let (project, script) = (Project::default(), &examples("install.md", "sh")[0]);
    assert_mentions(&shell(&project, script.lines().last().unwrap()), &["orders", "succeeded"]);
}

#[test]
fn the_pipeline_runs() {
    let world = World::new(Kind::Sqlite);
    world
        .declare(&["shop", "warehouse"])
        .project
        .write("manifests/prod.yaml", "environments: { prod: { vars: { a: b } } }");
    world.copy_orders("shop", "warehouse");
    let before = "mv links.yaml manifests; git init -q; git add manifests
        git -c user.name=test -c user.email=test@localhost commit -qm start; git update-ref refs/remotes/origin/main HEAD
        mv job.yaml manifests; CI_PIPELINE_ID=17";
    let printed = shell(&world.project, &format!("{before}\n{}", examples("gitops.md", "sh")[0]));
    assert_mentions(&printed, &["CREATE TABLE", "succeeded"]);
    world.assert_orders_in("copied");
}

#[test]
fn a_sqoop_script_runs() {
    let world = World::new(Kind::Postgres);
    let (port, name) = (world.shop.port(), &world.shop.name);
    let swaps = [
        ("/usr/local/bin/", ""),
        ("db/shop --username etl -P", &*format!("127.0.0.1:{port}/{name} --username {name} --password {PASSWORD}")),
        ("/data/", "data/"),
    ];
    shell(&world.project, &adapted(&examples("sqoop.md", "sh")[0], &swaps));
    let code = "print(open('data/orders/part-m-00000').read())";
    assert_eq!(python(world.project.path(), code), "1,eu,1.25,2024-01-01 10:00:00.0");
}

#[test]
fn the_report_has_the_keys_that_are_shown() {
    let world = World::new(Kind::Sqlite);
    let real =
        world.declare(&["shop", "warehouse"]).copy_orders("shop", "warehouse").apply_with(&["--json"], &[]).json();
    let shown: Value = serde_json::from_str(&examples("commands.md", "json")[0]).unwrap();
    let keys = |object: &Value| BTreeSet::from_iter(object.as_object().unwrap().keys().cloned());
    assert_eq!((keys(&shown), keys(&shown["jobs"][0])), (keys(&real), keys(&real["jobs"][0])));
}
