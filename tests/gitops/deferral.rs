//! Plans of jobs that read what an earlier job changes.

use super::engine;
use crate::support::{Kind, Pair, assert_mentions};

#[test]
fn a_job_waits_only_for_what_a_parent_can_make() {
    let pair = Pair::new(Kind::Postgres, "create table t (id int, name text); create table base (id int)");
    pair.prepare("create table grown (id int); create schema raw; create table raw.old (id int)");
    let sql = "truncate table base; select 1 as id into fresh";
    pair.project.write("prepare.yaml", &format!("jobs: {{ prepare: {{ link: src, sql: {sql} }} }}"));
    pair.project.write(
        "jobs.yaml",
        "defaults: { depends_on: [prepare, made], from: { link: dst }, to: { link: dst, table: << job >>, mode: replace } }
jobs:
  made: { depends_on: [], from: { link: src, table: t }, to: { table: raw.made } }
  grown: { depends_on: [], from: { link: src, table: t } }
  typo: { from: { link: src, table: base, columns: [nmae] } }
  no_match: { from: { tables: [nowhere.*] }, to: { table: a_<< table >> } }
  other_schema: { from: { table: wrong.made } }
  other_database: { from: { link: src, table: made } }
  selected: { from: { link: src, table: fresh } }
  matched: { from: { tables: [raw.m*] }, to: { table: b_<< table >> } }
  wider: { depends_on: grown, from: { table: grown } }
  more: { from: { tables: [raw.*] }, to: { table: c_<< table >> } }",
    );
    let outcome = engine(&pair.project, "plan", &[]);
    for job in ["typo", "no_match", "other_schema", "other_database"] {
        let plan = outcome.expect(1).job(job);
        assert_eq!([&plan["status"], &plan["change"]], ["failed", "none"], "{job}");
    }
    assert_eq!(["selected", "matched"].map(|job| outcome.job(job)["status"].clone()), ["skipped"; 2]);
    assert_mentions(&outcome.job("wider")["caveats"].to_string(), &["job `grown`"]);
    assert_mentions(&outcome.job("more.raw.old")["caveats"].to_string(), &["`raw.made`"]);
}
