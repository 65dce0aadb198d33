//! `engine validate`, and what a manifest may look like.

use crate::support::{Db, Kind, Outcome, Project, Rows, assert_mentions};

const LINKS: &str = "links:\n  db: { url: 'sqlite:a.db' }\n  lake: { url: 'file:lake' }\n";

fn validate(files: &[(&str, &str)]) -> Outcome {
    let project = Project::default();
    files.iter().for_each(|(name, text)| _ = project.write(name, text));
    project.run(&["validate", "."])
}

#[test]
fn every_fault_is_reported_at_once() {
    let yaml = "\
vars: { region: eu }
links:
  shop:
    url: postgres://etl@db/shop
    max_connections: many
  queue: { url: 'kafak://host' }
jobs:
  orders:
    depends_on: [custmers, totals]
    from: { link: shpo, table: orders, where: region = << vars.regoin >> }
    to: { link: shop, table: raw.orders, mod: upsert }
  totals:
    depends_on: [report]
    from: { link: shop, table: t, where: id in (1,2) }
    to: { link: shop, table: totals, mode: merge }
  wiped:
    from: { link: shop, table: t, cursor: id }
    to: { link: shop, table: wiped, mode: replace }
  doubled:
    from:
      link: shop
      query: select *, << this_run >> as loaded_at from t where at > << last_run >>
    to: { link: shop, table: doubled, mode: append }
";
    let toml = r#"[vars]
region = "us"

[links.lake]
url = "file:lake"

[jobs.customers]
attempts = 3
from = { link = "lake", table = "t" }
to = { link = "lake", path = "t.csv", mode = "upsert" }

[jobs.report]
depends_on = ["orders"]
from = { link = "shop", table = "<< env.TABLE >>" }
to = { link = "lake", path = "<< last_run >>.csv" }

[jobs.wiped]
"#;
    let outcome = validate(&[("a.yaml", yaml), ("sub/b.toml", toml)]);
    insta::assert_snapshot!(outcome.expect(2).stderr);
}

#[test]
fn broken_files_are_refused_with_their_position() {
    let mut bomb = String::from("vars:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n");
    for level in 1..30 {
        bomb += &format!("  a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9));
    }
    let wide = format!("vars:\n  a: &a {}\n  b: [{}]", "x".repeat(1 << 20), "*a, ".repeat(10_000));
    for (name, text, words) in [
        ("a.yaml", "jobs:\n  a: [1, 2\n  b: 3\n---\nvars: {}", &["a.yaml:3:", "not valid YAML"][..]),
        ("a.yaml", "jobs:\n\ta: 1", &["a.yaml:2:1", "tabs"]),
        ("a.yaml", "vars:\n  a: 1\n  a: 2", &["a.yaml:3:3", "a.yaml:2:3", "twice"]),
        ("a.yaml", "vars:\n  a: {{ b }}", &["a.yaml:2:", "`<< … >>`"]),
        ("a.yaml", "vars:\n  a: << vars.b >>\n  b: << vars.a >>", &["a.yaml:2:3", "itself"]),
        ("a.yaml", "vars:\n  a: << 'x' * 99999999 >>", &["a.yaml:2:6", "cannot evaluate"]),
        ("a.yaml", "- jobs", &["a.yaml:1:1", "a list"]),
        ("a.yaml", "enviroments: {}", &["did you mean `environments`?"]),
        ("a.yaml", &bomb, &["aliases"]),
        ("a.yaml", &wide, &["aliases"]),
        ("a.yaml", "vars: &a { b: *a }", &["nests too deeply"]),
        ("a.yaml", &"[".repeat(1 << 20), &["brackets"]),
        ("a.toml", "[jobs.a]\n[jobs.b]\n[jobs.a]", &["a.toml:3:7", "a.toml:1:7"]),
        ("a.toml", "[jobs.a]\nfrom = 订单", &["a.toml:2:8", "not valid TOML"]),
        ("a.yaml", "vars:\n  a:\u{a0}1", &["a.yaml:2:3", "no-break", "U+00A0"]),
        ("a.toml", "[vars]\na =\u{a0}1", &["a.toml:2:", "no-break"]),
        ("a.toml", "```toml\n[vars]\n```", &["a.toml:1:", "Markdown fence"]),
        ("notes.txt", "", &["holds no manifest"]),
    ] {
        assert_mentions(&validate(&[(name, text)]).expect(2).stderr, words);
    }
}

#[test]
fn jobs_that_could_harm_each_other_are_refused() {
    let jobs = |first: &str, second: &str| {
        let defaults = "defaults: { from: { link: db, table: s }, to: { link: db, table: t } }";
        validate(&[("a.yaml", &format!("{LINKS}{defaults}\njobs:\n  a: {{ {first} }}\n  b: {{ {second} }}"))])
    };
    assert_mentions(
        &jobs("to: { mode: replace }", "to: { mode: append }").expect(2).stderr,
        &["could delete the rows of job `b`"],
    );
    assert_mentions(
        &jobs("to: { mode: append }", "state_id: a, to: { mode: append }").expect(2).stderr,
        &["share one mark"],
    );
    jobs("to: { mode: replace }", "depends_on: a, to: { mode: append }").expect(0);
}

#[test]
fn an_append_needs_this_run_as_an_upper_bound() {
    for (filter, code) in [
        ("at > << last_run >>", 2),
        ("at > << last_run >> -- and at <= << this_run >>", 2),
        ("at > << last_run >> and at <= << this_run >>", 0),
        ("at > '<< last_run >>' and at < datetime('<< this_run >>')", 0),
        ("at between << last_run >> and << this_run >>", 0),
        ("<< this_run >> >= at and at > << last_run >>", 0),
    ] {
        let job = format!(
            "jobs:\n  a: {{ from: {{ link: db, table: s, where: {filter:?} }}, to: {{ link: db, table: t, mode: append }} }}"
        );
        assert_eq!(validate(&[("a.yaml", LINKS), ("b.yaml", &job)]).code, code, "{filter}");
    }
}

#[test]
fn no_fault_shows_a_password() {
    for link in [
        "{ url: 'postgres://u:hunter2@h/d', colour: red }",
        "{ url: 'postgres://u:hun/t@hunter2#@h:port/d' }",
        "{ url: 'postgress://u:hunter2@h/d' }",
        "{ url: 'postgres//u:hunter2@h/d' }",
        "{ url: 'mysql://u@h/d?password=hunter2&nonsense=1' }",
        "{ url: 'postgres://h/d', pasword: hunter2 }",
        "{ url: 'postgres://h/d', password: ab,hunter2 }",
        "{ url: 'postgres://h/d', password: 'a<<hunter2>>' }",
        "{ url: 'postgres://h/d', password: 'a<<hunter2' }",
        "{ url: 'postgres://h/d', password: [hunter2] }",
        "\n    password: \"hunter2\" x",
        "\n    password: *hunter2",
        "\n    password: !hunter2 x",
        "\n    password: hunter2\n    password: hunter2",
    ] {
        let project = Project::default();
        project.write("a.yaml", &format!("links:\n  shop: {link}\n"));
        for command in ["validate", "apply"] {
            let outcome = project.run(&[command, ".", "--json"]);
            assert!(!outcome.expect(2).json()["errors"][0]["line"].is_null());
            assert!(!format!("{outcome:?}").contains("hunter2"), "{}", outcome.stderr);
        }
    }
}

#[test]
fn the_environment_is_needed_only_by_links_that_run() {
    let project = Project::default();
    project.write("in.csv", "id\n1\n").write(
        "a.yaml",
        "vars: { name: << env.NAME >> }\n\
         links: { here: { url: 'file:.' }, out: { url: << env.OUT >> }, unused: { url: << env.UNSET >>, password_file: absent } }\n\
         jobs: { a: { from: { link: here, path: in.csv }, to: { link: out, table: << vars.name >>, mode: replace } } }",
    );
    project.run(&["validate", "."]).expect(0);
    assert_mentions(&project.apply().expect(2).stderr, &["`OUT` is not set", "`NAME` is not set", "a.yaml:2:"]);
    assert_mentions(
        &project.start_apply(&[("OUT", "file:x"), ("NAME", "t")]).wait().expect(2).stderr,
        &["`to.table` cannot be used"],
    );
    assert_eq!(project.start_apply(&[("OUT", "sqlite:x.db"), ("NAME", "t")]).wait().written(), 1);
}

#[test]
fn yaml_and_toml_share_names_and_keep_defaults_to_their_file() {
    let (db, project) = (Db::new(Kind::Sqlite), Project::default());
    db.sql("create table s (id int, note text); insert into s values (1, '1.10'), (2, '1.1')");
    project.write(".hidden/broken.yaml", "{").write(".broken.yaml", "{").write("empty.yml", "# nothing yet\n");
    project.write("deep/er/links.toml", &format!("[vars]\nversion = 1.10\ncolumns = ['id']\nname = 'x.y'\n[links.db]\nurl = '{}'\n[links.lake]\nurl = 'file:lake'", db.url()));
    project.write(
        "jobs.YML",
        "\u{feff}defaults:\r\n  from: { link: db, table: s, where: note = << vars.version >> }\r\n  to: { link: db, table: << job >>, mode: Replace }\r\n\
         jobs:\r\n  plain: &plain\r\n    from: { columns: << vars.columns >> }\r\n\
         \x20 merged:\r\n    <<: *plain\r\n    parallelism: << 1 + 1 >>\r\n    to: { table: << vars.name >> }\r\n\
         ---\r\njobs:\r\n  unfiltered: { from: { where: null } }\r\n",
    );
    project.write("more.toml", "[jobs.exported]\ndepends_on = 'plain'\nfrom = { link = 'db', table = 'plain' }\nto = { link = 'lake', path = 'v<< vars.version >>.csv', mode = 'replace' }");
    project.apply().expect(0);
    assert_eq!(
        [db.rows("plain", &["id"]), db.rows("x.y", &["id"]), db.rows("unfiltered", &["id"])],
        [&["1"][..], &["1"], &["1", "2"]].map(Rows::of)
    );
    assert_eq!(std::fs::read_to_string(project.path().join("deep/er/lake/v1.10.csv")).unwrap(), "id\n1\n");
    assert_mentions(&project.apply_with(&["--var", "verison=2"]).expect(2).stderr, &["did you mean `version`?"]);
}

#[test]
fn a_chain_of_10000_jobs_overflows_no_stack() {
    let chain = |first: &str| {
        let links = (1..10_000).map(|job| format!("  j{job}: {{ depends_on: [j{}] }}\n", job - 1));
        let defaults =
            "defaults: { from: { link: db, table: absent }, to: { link: db, table: << job >>, mode: replace } }";
        format!("{LINKS}{defaults}\njobs:\n  j0: {{ {first} }}\n{}", links.collect::<String>())
    };
    assert_mentions(
        &validate(&[("a.yaml", &chain("depends_on: [j9999]"))]).expect(2).stderr,
        &["j0 -> j9999 -> j9998", "j1 -> j0"],
    );
    let project = Project::default();
    let outcome = project.write("a.yaml", &chain("")).apply();
    assert_eq!(outcome.expect(1).job("j9999")["status"], "skipped");
}

#[test]
fn what_only_looks_like_a_secret_or_a_bracket_is_left_alone() {
    let (project, links) = (Project::default(), "links: { s: { url: 'sqlite:s.db' } }\njobs:\n  config:\n");
    project.write("a.yaml", &format!("{links}    link: s\n    sql: |\n{}", "      select '{a #1}';\n".repeat(1100)));
    project.run(&["validate", "."]).expect(0);
    let to = "to: { link: s, table: hash, key: [id], mode: upsrt }";
    project.write("a.yaml", &format!("{links}    from: {{ link: s, table: t }}\n    {to}"));
    assert!(project.run(&["validate", "."]).expect(2).stderr.contains(to));
    assert!(project.run(&["validate", ".", "--password-file"]).expect(2).stderr.contains("--password-file"));
}
