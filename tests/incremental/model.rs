//! Random inserts, updates, deletes, open transactions and failed runs, against a model of each mode.

use std::collections::{BTreeMap, BTreeSet};

use engine_contract::fault::Point;

use super::history::assert_sound;
use super::{Pair, dialect};
use crate::support::{Kind, Rows};

const STEPS: usize = 14;
const JOBS: &str = "defaults: { from: { link: src, table: t, cursor: stamp }, to: { link: dst, table: << job >> } }
jobs:
  by_id: { from: { table: log, cursor: id }, to: { mode: append } }
  by_stamp: { from: { table: log }, to: { mode: append } }
  replaced: { from: { cursor: null }, to: { mode: replace } }
  upserted: { to: { mode: upsert } }
  updated: { from: { cursor: null }, to: { mode: update } }
  mirrored: { to: { mode: upsert, deletes: delete, allow_empty: true } }
  softly: { to: { mode: upsert, deletes: soft, allow_empty: true } }
  t: { to: { mode: scd2, deletes: delete, allow_empty: true } }
";

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}

type Table = BTreeMap<u64, u64>;
/// A key with its new value, or with none for a delete.
type Change = (u64, Option<u64>);

/// What the source has committed, and what the runs have seen of it. Each value is written once.
#[derive(Default)]
struct Model {
    source: Table,
    last_seen: Table,
    versions: BTreeSet<(u64, u64)>,
}

fn rows<'a>(pairs: impl IntoIterator<Item = (&'a u64, &'a u64)>) -> Rows {
    Rows::new(pairs.into_iter().map(|(id, value)| vec![Some(id.to_string()), Some(value.to_string())]).collect())
}

impl Model {
    fn commit(&mut self, (id, value): Change) {
        match value {
            Some(value) => self.source.insert(id, value),
            None => self.source.remove(&id),
        };
    }

    fn statements(&self, (id, value): Change) -> String {
        let change = match (value, self.source.contains_key(&id)) {
            (None, _) => format!("delete from t where id = {id}"),
            (Some(value), true) => format!("update t set v = {value}, stamp = NOW where id = {id}"),
            (Some(value), false) => format!("insert into t values ({id}, {value}, NOW)"),
        };
        format!("{change}; insert into log (v, stamp) values ({id}, NOW)")
    }

    fn check_after_a_run(&mut self, pair: &Pair, context: &str) {
        self.last_seen.extend(&self.source);
        self.versions.extend(self.source.iter().map(|(id, value)| (*id, *value)));
        let fixed: Table = (0..4).map(|id| (id, self.last_seen.get(&id).copied().unwrap_or(0))).collect();
        for (table, expected) in [
            ("replaced", rows(&self.source)),
            ("mirrored", rows(&self.source)),
            ("living", rows(&self.source)),
            ("open_versions", rows(&self.source)),
            ("upserted", rows(&self.last_seen)),
            ("softly", rows(&self.last_seen)),
            ("updated", rows(&fixed)),
            ("t", rows(self.versions.iter().map(|(id, value)| (id, value)))),
        ] {
            assert_eq!(pair.target.rows(table, &["id", "v"]), expected, "`{table}`, {context}");
        }
    }
}

fn every_mode_matches_its_model(kind: Kind) {
    let seed = std::env::var("ENGINE_TEST_SEED").map_or(kind as u64 + 1, |seed| seed.parse().unwrap());
    let pair = Pair::new(
        kind,
        "create table t (id int primary key, v int, stamp STAMP); create table log (id SERIAL, v int, stamp STAMP)",
    );
    pair.prepare("create table updated (id int primary key, v int, stamp STAMP); insert into updated (id, v) values (0, 0), (1, 0), (2, 0), (3, 0)");
    pair.project.write("jobs.yaml", JOBS).apply().expect(0);
    pair.prepare("create view living as select * from softly where deleted_at is null; create view open_versions as select * from t where valid_to is null");
    let (mut dice, mut model, mut values) = (Dice(seed), Model::default(), 1..);
    let mut sessions = [(); 2].map(|()| (pair.source.session(), None::<Change>));
    for step in 0..STEPS {
        for _ in 0..3 {
            let change = (dice.below(8), values.next().filter(|_| dice.below(4) > 0));
            // A change must not wait for a lock: on a row, on the gap where it would be, or on all of a SQLite file.
            let blocked =
                sessions.iter().flat_map(|(_, open)| open).any(|(id, _)| *id == change.0 || kind == Kind::Sqlite)
                    || (change.1.is_none() && !model.source.contains_key(&change.0));
            let sql = dialect(&pair.source, &model.statements(change));
            match (sessions.get_mut(dice.below(4) as usize), blocked) {
                (Some((session, open @ Some(_))), _) => {
                    let commits = dice.below(4) > 0;
                    session.sql(if commits { "commit" } else { "rollback" });
                    open.take().filter(|_| commits).into_iter().for_each(|change| model.commit(change));
                }
                (_, true) => {}
                (Some((session, open)), _) => {
                    session.sql(&format!("begin; {sql}"));
                    *open = Some(change);
                }
                (None, _) => {
                    pair.source.sql(&sql);
                    model.commit(change);
                }
            }
        }
        if dice.below(2) == 0 {
            let fault =
                format!("{:?}:{}", Point::ALL[dice.below(10) as usize], ["kill", "error"][dice.below(2) as usize]);
            pair.project.start_apply(&[("ENGINE_FAULT", &fault)]).wait();
        }
        pair.project.apply_with(&["--jobs", "8"]).expect(0);
        model.check_after_a_run(&pair, &format!("at step {step} of ENGINE_TEST_SEED={seed}"));
    }
    for (mut session, open) in sessions {
        if let Some(change) = open {
            session.sql("commit");
            model.commit(change);
        }
    }
    pair.project.apply().expect(0);
    model.check_after_a_run(&pair, &format!("at the end of ENGINE_TEST_SEED={seed}"));
    assert_sound(&pair, "x.id = y.id");
    for table in ["by_id", "by_stamp"] {
        assert_eq!(
            pair.target.rows(table, &["id", "v"]),
            pair.source.rows("log", &["id", "v"]),
            "`{table}` of ENGINE_TEST_SEED={seed}"
        );
    }
}

on!(every_mode_matches_its_model);
