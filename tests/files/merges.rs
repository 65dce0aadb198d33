//! Keyed modes, deletes and scopes on a folder of Parquet.

use super::from_postgres;
use crate::support::{Db, Kind, Project, Rows, assert_mentions, warns};

const FOLDER: &str = "path: t, format: parquet";

/// The same job writes a PostgreSQL table, whose rows the folder has to match after each round of seeded changes.
fn follows_a_table(from: &str, to: &str, columns: &str) {
    let (source, lake) =
        from_postgres("create table t (id int primary key, k int, note text, seen timestamp); create sequence ticks");
    let oracle = Db::new(Kind::Postgres);
    let twin = Project::between(&source.url(), &oracle.url());
    twin.job(from, &format!("table: t, {to}"));
    let stamp = "timestamp '2024-01-01' + nextval('ticks') * interval '1 s'";
    for round in 0..6 {
        source.sql(&format!(
            "select setseed(0.{round});
             delete from t where random() < 0.15;
             update t set k = (random() * 3)::int, seen = {stamp} where random() < 0.1;
             update t set note = (array['', 'x', null])[1 + (random() * 2)::int], seen = {stamp} where random() < 0.2;
             insert into t select n, nullif(n % 4, 3), 'x', {stamp} from generate_series(1, 60) n where random() < 0.3
             on conflict do nothing"
        ));
        let ours = lake.copy(from, &format!("{FOLDER}, partition_by: [k], {to}")).succeeded();
        let theirs = twin.apply().succeeded();
        for count in ["rows_written", "rows_deleted"] {
            assert_eq!(ours[count], theirs[count], "{count} in round {round}");
        }
        oracle.sql(&format!("drop view if exists v; create view v as select {columns} from t"));
        let names = Vec::from_iter(columns.split(", ").filter_map(|column| column.rsplit(' ').next()));
        assert_eq!(lake.dataset(columns), oracle.rows("v", &names), "round {round}");
        oracle.sql("drop view v");
    }
    if to.contains("deletes") {
        lake.0.run(&["verify", "."]).expect(0);
    }
}

#[test]
fn upsert_follows_a_table() {
    follows_a_table("table: t, cursor: seen", "mode: upsert", "id, k, note, seen");
}

#[test]
fn deletes_follow_a_table() {
    follows_a_table("table: t, cursor: seen", "mode: upsert, deletes: delete", "id, k, note, seen");
    follows_a_table("table: t", "mode: upsert, deletes: delete", "id, k, note, seen");
}

#[test]
fn soft_deletes_follow_a_table() {
    follows_a_table(
        "table: t, cursor: seen",
        "mode: upsert, deletes: soft",
        "id, k, note, deleted_at is null as alive",
    );
}

#[test]
fn scd2_follows_a_table() {
    follows_a_table("table: t, cursor: seen", "mode: scd2", "id, k, note, valid_from, valid_to");
    follows_a_table("table: t", "mode: scd2, deletes: delete", "id, k, note, valid_to is null as is_open");
}

#[test]
fn only_files_with_a_changed_row_are_written_again() {
    let (db, lake) = from_postgres("create table t (id int primary key, note text)");
    let upsert = || lake.copy("table: t", &format!("{FOLDER}, mode: upsert, deletes: delete")).succeeded();
    for first in [1, 11, 21] {
        db.sql(&format!("insert into t select n, 'old' from generate_series({first}, {first} + 9) n"));
        upsert();
    }
    let before = lake.parts();
    upsert();
    assert_eq!((before.len(), &lake.parts()), (3, &before));

    db.sql("update t set note = 'new' where id = 15; delete from t where id > 20");
    assert_eq!(upsert()["rows_deleted"], 10);
    let after = lake.parts();
    assert_eq!((after.len(), &after[0], before.contains(&after[1])), (2, &before[0], false));
    assert_eq!(lake.dataset("id, note"), db.rows("t", &["id", "note"]));

    db.sql("delete from t");
    lake.copy("table: t", &format!("{FOLDER}, mode: upsert, deletes: delete")).failed(&["all 20 rows", "allow_empty"]);
    lake.copy("table: t", &format!("{FOLDER}, mode: upsert, deletes: delete, allow_empty: true")).succeeded();
    assert_eq!(lake.dataset("id"), Rows::of(&[]));
}

#[test]
fn more_rows_than_fit_one_run_of_the_sort_are_merged() {
    let (db, lake) = from_postgres(
        "create table t (id int primary key, v int); insert into t select n, 0 from generate_series(1, 60000) n",
    );
    let upsert = || lake.copy("table: t", &format!("{FOLDER}, mode: upsert, deletes: delete")).succeeded();
    upsert();
    db.sql("update t set v = 1 where id % 3 = 0; delete from t where id % 7 = 0");
    upsert();
    assert_eq!(lake.dataset("id, v"), db.rows("t", &["id", "v"]));
}

#[test]
fn a_repeated_key_is_settled_by_the_cursor() {
    let (db, lake) = from_postgres(
        "create table t (id int, n int, note text); insert into t values (1, 1, 'a'), (1, 3, 'c'), (1, 2, 'b'), (2, 1, 'x')",
    );
    let to = format!("{FOLDER}, mode: upsert, key: [id]");
    lake.copy("table: t", &to).failed(&["same key", "id = 1"]);
    assert_eq!(lake.copy("table: t, cursor: n", &to).written(), 2);
    assert_eq!(lake.dataset("id, note"), Rows::of(&["1|c", "2|x"]));
    db.sql("insert into t values (2, 4, 'y'), (2, 4, 'z')");
    lake.0.apply().failed(&["same key and the same cursor", "id = 2"]);
    db.sql("update t set id = null where note = 'z'");
    lake.0.apply().failed(&["`id`", "needs a value"]);
    assert_eq!(lake.dataset("id, note"), Rows::of(&["1|c", "2|x"]));
}

#[test]
fn columns_come_and_go_and_no_value_is_lost() {
    let (db, lake) = from_postgres(
        "create table t (id int primary key, a text, b numeric(5,2)); insert into t values (1, 'a', 1.5), (2, 'b', 2.5)",
    );
    let run = |from: &str, mode: &str| lake.copy(from, &format!("{FOLDER}, mode: {mode}"));
    run("table: t", "update").failed(&["no such table"]);
    run("table: t", "upsert").succeeded();
    db.sql(
        "alter table t drop b, add c int; update t set a = 'new', c = 7 where id = 2; insert into t values (3, 'c', 8)",
    );
    run("table: t", "upsert, on_new_column: fail").failed(&["no column `c`"]);
    warns(&run("table: t, where: id > 1", "upsert").succeeded(), &["`c` is added", "`b` no longer comes"]);
    assert_eq!(lake.dataset("id, a, b, c"), Rows::of(&["1|a|1.50|NULL", "2|new|2.50|7", "3|c|NULL|8"]));

    let report = run("query: 'select n as id, 0 as c from generate_series(2, 4) n'", "update, key: [id]").succeeded();
    assert_eq!([&report["rows_written"], &report["rows_unmatched"]], [2, 1]);
    warns(&report, &["id = 4"]);
    assert_eq!(lake.dataset("id, a, b, c"), Rows::of(&["1|a|1.50|NULL", "2|new|2.50|0", "3|c|NULL|0"]));
}

#[test]
fn a_folder_that_pyarrow_wrote_is_merged_or_left_alone() {
    let (_db, lake) = from_postgres("create table t (id int primary key, note text); insert into t values (2, 'new')");
    lake.python(
        "os.makedirs('out/t')
pq.write_table(pa.table({'note': ['a', 'b'], 'ID': [1, 2]}), 'out/t/a.parquet')
pq.write_table(pa.table({'note': ['c', 'd'], 'ID': [2, 3], 'more': [1, 2]}), 'out/t/b.parquet')",
    );
    let upsert = || lake.copy("table: t", &format!("{FOLDER}, mode: upsert"));
    upsert().failed(&["b.parquet", "`more`"]);
    assert_eq!(lake.parts(), ["a.parquet", "b.parquet"]);
    lake.python("pq.write_table(pq.read_table('out/t/b.parquet').drop_columns('more'), 'out/t/b.parquet')");
    upsert().succeeded();
    assert_eq!(lake.dataset("id, note"), Rows::of(&["1|a", "2|new", "3|d"]));
}

#[test]
fn scoped_jobs_share_a_folder() {
    let (db, lake) = from_postgres("create table t (id int primary key); insert into t values (1), (2)");
    let jobs = |mode: &str| {
        let to = format!("{FOLDER}, mode: {mode}, scope: {{ shard: '<< item >>' }}");
        lake.0.job_with("for_each: [a, b]", "table: t", &to)
    };
    jobs("replace").apply().expect(0);
    db.sql("update t set id = 3 where id = 1");
    lake.0.apply_with(&["--select", "copy.a"]).expect(0);
    assert_eq!(lake.dataset("shard, id"), Rows::of(&["a|2", "a|3", "b|1", "b|2"]));
    db.sql("delete from t where id = 2");
    jobs("upsert, deletes: delete").apply_with(&["--select", "copy.b"]).expect(0);
    assert_eq!(lake.dataset("shard, id"), Rows::of(&["a|2", "a|3", "b|3"]));
    lake.0.run(&["verify", ".", "--select", "copy.b"]).expect(0);
}

#[test]
fn a_merge_that_is_killed_anywhere_leaves_each_row_once() {
    let (db, lake) = from_postgres(
        "create table t (id int primary key, k int, v int); insert into t select n, n % 3, 0 from generate_series(1, 30) n",
    );
    lake.copy("table: t", &format!("{FOLDER}, mode: upsert, deletes: delete, partition_by: [k]")).succeeded();
    for point in engine_contract::fault::Point::ALL {
        let old = db.rows("t", &["id", "k", "v"]);
        db.sql("update t set k = (k + 1) % 4, v = v + 1 where id % 2 = 0; delete from t where id = (select max(id) from t)");
        lake.0.start_apply(&[("ENGINE_FAULT", &format!("{point:?}:kill"))]).wait().expect(137);
        let new = db.rows("t", &["id", "k", "v"]);
        assert!([&old, &new].contains(&&lake.dataset("id, k, v")), "{point:?}");
        lake.0.apply().succeeded();
        assert_eq!(lake.dataset("id, k, v"), new, "{point:?}");
    }
}

#[test]
fn other_files_have_no_keyed_modes() {
    let (_db, lake) = from_postgres("select");
    for to in ["path: t.parquet, mode: upsert", "path: t, format: csv, mode: scd2"] {
        assert_mentions(&lake.copy("table: t", to).expect(2).stdout, &["only a folder of Parquet"]);
    }
}

#[test]
fn rejects_are_published_with_a_folder() {
    let lake = super::Lake::new();
    lake.write("in/t.csv", "id,n\n1,1\n2,x\n3\n4,4\n");
    let job = |most: u32| {
        let to = format!("{FOLDER}, mode: upsert, key: [id], types: {{ n: int }}");
        lake.0.job_with(&format!("max_rejects: {most}"), "path: t.csv", &to).apply()
    };
    job(1).failed(&["max_rejects"]);
    assert_eq!(lake.parts(), [""; 0]);
    assert_eq!(job(2).succeeded()["rows_rejected"], 2);
    assert_eq!(lake.dataset("id, n"), Rows::of(&["1|1", "4|4"]));
    let read = "print(db.sql(\"select reason from read_json('out/t/_engine_rejects/*')\").fetchall())";
    assert_mentions(&lake.python(read), &["line 3", "line 4"]);
    assert_eq!(lake.0.apply().succeeded()["rows_rejected"], 2);
    assert_eq!(lake.list("out/t/_engine_rejects").len(), 2);
}
