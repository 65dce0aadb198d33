//! Values from the environment, and hashed ones, in what the commands print and store.

use crate::support::{Kind, Pair, assert_mentions};

#[test]
fn a_value_from_the_environment_is_in_no_output() {
    let pair = Pair::new(Kind::Postgres, "create table t (id int primary key, v text); insert into t values (1, 'a')");
    pair.project.write("vars.yaml", "vars: { token: << env.TOKEN >> }");
    let said = |command: &str| {
        let outcome = pair.project.start(&[command, "."], &[("TOKEN", "hunter-one,hunter-two")]).wait();
        let text = outcome.stdout + &outcome.stderr;
        assert!(!text.to_lowercase().contains("hunter"), "{text}");
        text
    };
    pair.project.job("table: t, where: id = << vars.token | upper >>", "table: t, mode: replace");
    for command in ["plan", "apply", "history", "preview"] {
        assert_mentions(&said(command), &["***"]);
    }
    assert!(!pair.target.sql("select lower(error) from _engine_runs").contains("hunter"));
    pair.project.job(r#"table: t, where: "v in (<< env.TOKEN | split(',') >>)""#, "table: t, mode: replace");
    assert_mentions(&said("plan"), &["('***', '***')"]);

    pair.project.job("query: 'select id, << env.TOKEN >> as v from t'", "table: t, mode: replace");
    said("apply");
    pair.prepare("update t set v = ''");
    assert_mentions(&said("verify"), &["***"]);
    assert_mentions(&said("preview"), &["***"]);
    pair.project.job("table: t", "table: t, mode: replace, add_columns: { token: << env.TOKEN >> }");
    assert_mentions(&said("preview"), &["***"]);
}

#[test]
fn the_server_quotes_no_hashed_value() {
    let pair = Pair::new(Kind::Postgres, "create table t (ssn text); insert into t values ('hidden-1')");
    let from = "query: 'select ssn, ssn::int as n from t', hash: { columns: ssn, key: k }";
    let outcome = pair.project.job(from, "table: t, mode: replace").apply();
    outcome.failed(&["22P02"]);
    assert!(!(outcome.stdout + &outcome.stderr).contains("hidden-1"));
}
