//! When a program runs, how it ends, and what it is given.

use super::Rig;
use crate::support::{Project, assert_mentions, eventually};

const ROWS: &str = "schema(); record(id=2); say(type='STATE', value='second')";
const CHILD: &str = "open('pid', 'w').write(str(subprocess.Popen(['sleep', '170']).pid))";

fn assert_child_ends(rig: &Rig) {
    let status = format!("/proc/{}/status", rig.noted("pid").parse::<u32>().unwrap());
    for _ in 0..3000 {
        if std::fs::read_to_string(&status).map_or(true, |status| status.contains("(zombie)")) {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("the program's child still runs");
}

#[test]
fn a_program_that_dies_commits_nothing() {
    let rig = Rig::new("singer", "", "upsert");
    rig.program("schema(); record(id=1); say(type='STATE', value='first')").apply().expect(0);
    rig.program(&format!("{ROWS}; sys.exit('no quota left')")).apply().failed(&["exit status: 1", "no quota left"]);
    rig.program(&format!("{ROWS}; {CHILD}; os.kill(os.getpid(), 9)")).apply().failed(&["SIGKILL"]);
    assert_child_ends(&rig);
    assert_eq!(rig.ids(), "1");
    assert_mentions(&rig.project.run(&["state", "."]).stdout, &["\"first\""]);

    rig.project.job_with("retries: 1", "stream: s", "table: t, mode: upsert");
    rig.program(&format!("{ROWS}\nif not os.path.exists('tried'): open('tried', 'w'); sys.exit(75)")).apply().expect(0);
    assert_eq!(rig.ids(), "1 2");
}

#[test]
fn a_program_that_hangs_is_killed_with_its_children() {
    let rig = Rig::new("singer", ", idle_timeout: 2s", "upsert");
    for ending in ["while True: print('waiting', file=sys.stderr); time.sleep(0.1)", "sys.exit(0)"] {
        rig.program(&format!("{CHILD}; {ROWS}\n{ending}")).apply().failed(&["was killed", "idle_timeout"]);
        assert_child_ends(&rig);
    }
    rig.program(&format!("{ROWS}; os.close(1); time.sleep(170)")).apply().failed(&["was killed"]);
    assert!(rig.db.try_sql("select * from t").is_err());
}

#[test]
fn an_interrupt_kills_the_program() {
    let rig = Rig::new("singer", "", "upsert");
    let running = rig.program(&format!("{ROWS}; {CHILD}; time.sleep(170)")).start_apply(&[]);
    eventually("the program runs", || !rig.noted("pid").is_empty());
    running.signal("TERM");
    running.wait().failed(&["interrupted"]);
    assert_child_ends(&rig);
}

#[test]
fn only_a_flag_lets_plan_run_a_program() {
    for (scheme, rows) in [("singer", ROWS), ("program", "send({'id': [2]})")] {
        let rig = Rig::new(scheme, "", "upsert, key: [id]");
        let project = rig.program(&format!("open('ran', 'w').write('yes'); {rows}"));
        for command in ["validate", "graph", "status", "history", "state"] {
            project.run(&[command, "."]).expect(0);
        }
        assert_mentions(&project.run(&["plan", ".", "--exit-code"]).expect(3).stdout, &["create", "--run-programs"]);
        assert_eq!(rig.noted("ran"), "");
        let plan = project.run(&["plan", ".", "--run-programs", "--json"]).succeeded();
        assert_eq!((&plan["columns"][0]["name"], &plan["estimated_rows"]), (&"id".into(), &1.into()));
        assert!(rig.db.tables().is_empty());
    }
}

#[test]
fn arguments_pass_as_they_are_and_secrets_stay_hidden() {
    let keys = ", args: [p.py, 'a b; $(touch x) *'], config: { api: { key: << env.KEY >> }, dsn: 'x://u:hunter2@h' }";
    let rig = Rig::new("singer", keys, "upsert");
    let project = rig.program(
        "path = given('--config'); config = json.load(open(path))
open('path', 'w').write(path)
open('seen', 'w').write(f\"{sys.argv[1:-1]} {os.stat(path).st_mode & 0o777:o} {config['api']['key']}\")
print('log:', config, json.dumps(config), config['api']['key'], 'hunter2', file=sys.stderr); sys.exit(1)",
    );
    let outcome = project.start(&["apply", ".", "--json", "-v"], &[("KEY", "s3cret\"one\ns3cret-twö")]).wait();
    outcome.failed(&["log:", "***"]);
    assert_eq!(rig.noted("seen"), "['a b; $(touch x) *', '--config'] 600 s3cret\"one\ns3cret-twö");
    assert!(!std::path::Path::new(&rig.noted("path")).exists());
    let shown = format!("{outcome:?}{}", project.run(&["history", ".", "--json"]).expect(0).stdout);
    assert!(!shown.contains("s3cret") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn what_a_program_cannot_do_is_refused() {
    let (project, upsert) = (Project::default(), "table: t, mode: upsert");
    for (source, target, from, to, cause) in [
        ("sqlite:a.db", "program:p", "table: t", upsert, "a program cannot be a target"),
        ("singer:p", "sqlite:a.db", "stream: s", "table: t, mode: append", "would load it twice"),
        ("program:p", "sqlite:a.db", "stream: s", "table: t, mode: upsert, deletes: delete", "remove the older ones"),
        ("program:p", "sqlite:a.db", "stream: s, where: id > 1", upsert, "`from.where` cannot be used"),
        ("program:p", "sqlite:a.db", "table: t", upsert, "name what to read with `stream`"),
        ("program:p", "sqlite:a.db", "stream: s, replication_key: id", upsert, "is for Singer taps"),
        ("program:p, password: x", "sqlite:a.db", "stream: s", upsert, "secrets in `config`"),
        ("program:p, config: c.json", "sqlite:a.db", "stream: s", upsert, "`config` is not a map"),
        ("sqlite:b.db, args: [x]", "sqlite:a.db", "table: t", upsert, "`args` means nothing"),
        ("sqlite:b.db", "sqlite:a.db", "stream: s", upsert, "`from.stream` cannot be used"),
    ] {
        project.links(&format!("url: {source}"), &format!("url: {target}")).job(from, to);
        assert_mentions(&project.run(&["validate", "."]).expect(2).stderr, &[cause]);
    }
    project.links("url: program:./p --flag", "url: sqlite:a.db").job("stream: s", upsert);
    project.apply().failed(&["cannot start `./p --flag`", "`args`"]);
}
