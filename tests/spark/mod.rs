//! `--executor spark`, on a standalone cluster and on YARN. An application takes long to start, so each test asks much of one.

mod faults;
mod jobs;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Cluster, Db, Kind, Project, Running, signal};

const COLUMNS: &[&str] = &["id", "note", "stamp"];

fn source(rows: u64) -> Db {
    let db = Db::new(Kind::Postgres);
    db.sql(&format!(
        "create table t (id int primary key, note text, stamp timestamp not null);
         insert into t select n, md5(n::text), timestamp '2024-01-01' + n * interval '1 second' from generate_series(1, {rows}) n"
    ));
    db
}

/// `name` is the run's id, and marks its workers.
fn start(cluster: &Cluster, project: &Project, name: &str, flags: &[&str], more: &[(&str, &str)]) -> Running {
    let (mark, environment) = (format!("spark.executorEnv.TEST_MARK={name}"), cluster.environment());
    let environment = environment.iter().map(|(name, value)| (&**name, &**value)).chain(more.iter().copied());
    let arguments = ["apply", ".", "--json", "--executor", "spark", "--run-id", name, "--spark-conf", &mark];
    project.start(&[&arguments, flags].concat(), &Vec::from_iter(environment))
}

/// For each application of the run: whether it has yet to end.
fn applications(cluster: &Cluster, name: &str) -> Vec<bool> {
    cluster.applications().into_iter().filter(|(own, _)| own.contains(name)).map(|(_, running)| running).collect()
}

/// The id and the command line of each process that Spark has started for the run.
fn processes(name: &str) -> Vec<(String, String)> {
    let read = |pid: &str, file: &str| {
        String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
    };
    let all = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mark = format!("TEST_MARK={name}\0");
    let own = all.filter(|pid| read(pid, "environ").contains(&mark) || read(pid, "cmdline").contains(&mark));
    own.map(|pid| (pid.clone(), read(&pid, "cmdline"))).collect()
}

fn workers(name: &str) -> Vec<String> {
    processes(name)
        .into_iter()
        .filter(|(_, command)| command.ends_with("engine\0worker\0"))
        .map(|(pid, _)| pid)
        .collect()
}

/// The files of the cluster that hold the text.
fn files_with(cluster: &Cluster, text: &str) -> String {
    let found = Command::new("grep")
        .args(["-rlsF", "--exclude=engine", "--exclude=*_cache", text])
        .arg(cluster.folder())
        .output();
    String::from_utf8(found.unwrap().stdout).unwrap()
}

/// Returns its path.
fn program(project: &Project, name: &str, script: &str) -> String {
    let path = project.write(name, script).path().join(name);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path.to_str().unwrap().into()
}
