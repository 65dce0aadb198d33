//! A secret in each kind of link, sought in all that a run shows or stores.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Db, Kind, Project, Remote, Server};

/// In each password of the tests' servers.
const SECRET: &str = "s3cret";

/// The command lines of the processes that work in the project's folder.
fn process_list(project: &Project) -> String {
    let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let ours = processes.filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|it| it == project.path()));
    ours.filter_map(|process| fs::read_to_string(process.join("cmdline")).ok()).collect()
}

fn lines_below(folder: &Path, with: &str) -> String {
    String::from_utf8_lossy(&Command::new("grep").args(["-ra", with]).arg(folder).output().unwrap().stdout).into()
}

/// `url` has the password, and `at` names rows on it. The link is the target of one job and the source of the next.
fn stays_secret(url: &str, at: &str, stored: impl Fn() -> String) {
    let project = Project::default();
    project.write("in.csv", "id\n1\n").write(
        "manifests/all.yaml",
        &format!(
        "links: {{ here: {{ url: 'file:..' }}, kept: {{ url: 'sqlite:../kept.db' }}, there: {{ url: << env.URL >> }} }}
jobs:
  out: {{ from: {{ link: here, path: in.csv }}, to: {{ link: there, {at}, mode: append }} }}
  back: {{ from: {{ link: there, {at} }}, to: {{ link: kept, table: t, mode: append }}, depends_on: out }}"
    ),
    );
    let run = |url: &str, fault: &str, line: &str| {
        let environment =
            [("URL", url), ("ENGINE_FAULT", fault), ("GITHUB_ACTIONS", "true"), ("GITHUB_STEP_SUMMARY", "summary")];
        let outcome = project.start(&Vec::from_iter(line.split(' ').chain(["manifests", "-v"])), &environment).wait();
        let all = format!("{outcome:?}{}", lines_below(project.path(), SECRET));
        assert!(!all.contains(SECRET), "{line}: {all}");
        outcome
    };
    let apply = "apply --report report.html --metrics metrics";
    run(url, "", apply).expect(0);
    run(url, "LoadBatch:error", apply).expect(1);
    for line in ["validate", "plan --format markdown", "verify", "status", "history --json", "preview", "tables"] {
        run(url, "", line);
    }
    run(&url.replace(SECRET, &format!("{SECRET}-wrong")), "", &format!("{apply} --select back --json")).expect(1);
    // A URL with an option that is not known, and one that no connector takes.
    for broken in [format!("{url}{}unknown=1", if url.contains('?') { '&' } else { '?' }), format!("x{url}")] {
        run(&broken, "", "plan --log-format json");
    }
    let stored = stored();
    assert!(stored.contains("injected fault") && !stored.contains(SECRET), "{stored}");

    let _stalled =
        project.start(&["apply", "manifests"], &[("URL", url), ("ENGINE_FAULT", "LoadBatch:stop")]).stalled();
    let processes = process_list(&project);
    assert!(processes.contains("apply") && !processes.contains(SECRET), "{processes}");
}

fn of_a_database(kind: Kind) {
    let db = Db::new(kind);
    let (name, password) = (&db.name, "db-s3cret");
    db.sql(&match db.is_mysql() {
        true => format!(
            "create user {name}@'127.0.0.1' identified by '{password}'; grant all on {name}.* to {name}@'127.0.0.1'"
        ),
        false => format!("create role {name} login password '{password}'; grant all on schema public to {name}"),
    });
    let url = db.url_as(name);
    let url = if db.by_odbc { format!("{url};PWD={password}") } else { url.replace('@', &format!(":{password}@")) };
    stays_secret(&url, "table: t", || {
        db.tables().iter().map(|table| db.sql(&format!("select * from {table}"))).collect()
    });
}

on!([postgres: Postgres, mariadb: Mariadb, odbc_postgres: OdbcPostgres, odbc_mariadb: OdbcMariadb] { of_a_database });

#[test]
fn of_a_store() {
    for server in [Server::S3, Server::PlainSftp, Server::Ftp] {
        let remote = Remote::new(server);
        stays_secret(&remote.url(), "path: t, format: csv", || lines_below(remote.fetch(""), ""));
    }
}

#[cfg(feature = "kafka")]
#[test]
fn of_a_broker() {
    use crate::support::{Topics, output, setting};
    let (topics, port) = (Topics::default(), setting("KAFKA_SASL_PORT"));
    let url = format!("kafka://tester:kafka-s3cret@127.0.0.1:{port}?security.protocol=SASL_PLAINTEXT");
    stays_secret(&url, &topics.at("t"), || {
        let kcat = |flags: &[&str]| output(Command::new("kcat").args(["-b", &Topics::broker()]).args(flags));
        let (all, prefix) = (kcat(&["-L"]), format!("_engine_state.{}", topics.name("t")));
        kcat(&["-Ceq", "-t", all.split('"').find(|name| name.starts_with(&prefix)).unwrap()])
    });
}

#[test]
fn a_slip_shows_none() {
    let project = Project::default();
    let hashed = |keys: &str| format!("jobs:\n  a:\n    from:\n      hash:\n        columns: [a]\n        {keys}");
    let configured = |keys: &str| format!("links:\n  a:\n    config:\n      user: me\n      {keys}");
    for (name, text) in [
        ("a.yaml", hashed("key: s3cret: x")),
        ("a.yaml", configured("api_key: @s3cret")),
        ("a.yaml", configured("pem: |\n        one\n        s3cret\u{1}")),
        ("a.yaml", "links: { a: { url: 'program:./x', config: { api_key: s3cret }, nonsense: 1 } }".into()),
        ("a.yaml", "links: { a: {url:postgres://u:s3cret@h/d} }".into()),
        ("a.yaml", "links: { a: { password: !!int s3cret } }".into()),
        ("a.toml", "[links.a]\npassword = '''\ns3cret\u{1}".into()),
        ("a.toml", "[links.a.config]\nuser = 'me'\napi_key = s3cret".into()),
    ] {
        let outcome = project.write("a.yaml", "").write("a.toml", "").write(name, &text).run(&["validate", "."]);
        assert!(outcome.expect(2).stderr.contains(name) && !outcome.stderr.contains(SECRET), "{}", outcome.stderr);
    }
    for arguments in [
        &["init", "new", "postgres://u:s3cret@h/d"][..],
        &["validate", ".", "postgres://u:s3cret@h/d", "--json"],
        &["sqoop", "import", "--password s3cret"],
        &["sqoop", "import", "-ps3cret"],
    ] {
        let outcome = project.run(arguments);
        assert!(!format!("{:?}", outcome.expect(2)).contains(SECRET), "{outcome:?}");
    }
}
