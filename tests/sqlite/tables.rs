//! Existing tables: their constraints, triggers and children.

use super::Pair;

fn with_rows(rows: &str) -> Pair {
    let pair = Pair::of_files();
    pair.source.sql(&format!("create table t (id int, code text, n int); insert into t values {rows}"));
    pair
}

#[test]
fn a_constraint_names_the_row_and_drops_none() {
    let pair = with_rows("(1, 'a', 1), (2, 'b', 2), (3, 'a', -3)");
    for (definition, words) in [
        ("code text unique on conflict replace, n)", "UNIQUE"),
        ("code text unique on conflict ignore, n)", "UNIQUE"),
        ("code text unique on conflict rollback, n)", "UNIQUE"),
        ("code, n check (n > 0))", "CHECK"),
        ("code, n references t on delete cascade)", "foreign key"),
        (
            "code, n); create trigger no before insert on t when new.n < 0 begin select raise(rollback, 'debt'); end",
            "debt",
        ),
    ] {
        pair.target.sql(&format!(
            "drop table if exists t; create table t (id integer primary key, {definition}; insert into t values (9, 'z', 9)"
        ));
        for mode in ["replace", "append", "upsert"] {
            pair.apply("table: t", &format!("table: t, mode: {mode}")).failed(&[words, "row: id = 3"]);
            assert_eq!(pair.target.sql("select id from t"), "9", "{mode} into {definition}");
        }
    }
}

#[test]
fn triggers_keep_their_own_conflict_rules_but_may_not_skip_rows() {
    let pair = with_rows("(1, 'a', 1), (2, 'a', 2)");
    pair.target.sql(
        "create table t (id, code, n, twice as (n * 2)); create table codes (code primary key);
         create trigger note after insert on t begin insert or ignore into codes values (new.code); end",
    );
    assert_eq!(pair.apply("query: \"select *, 0 as twice from t\"", "table: t, mode: replace").written(), 2);
    assert_eq!(pair.target.sql("select sum(twice) from t; select * from codes"), "6\na");
    pair.target.sql("create trigger skip before insert on t when new.id = 2 begin select raise(ignore); end");
    pair.project.apply().failed(&["1 of 2 rows"]);
}

#[test]
fn upsert_works_with_any_index_or_none() {
    let pair = with_rows("(1, 'a', 10), (2, 'a', 20), (2, 'a', 5), (2, 'a', 20)");
    for definition in [
        ")",
        ", primary key (code, id))",
        ", primary key (id, code)) without rowid",
        "); create unique index i on t (id, code collate nocase)",
        "); create index i on t (id)",
    ] {
        pair.target.sql(&format!(
            "drop table if exists t; create table t (id int, code text, n int, note default 'new'{definition};
             insert into t values (1, 'a', 0, 'old'), (1, 'b', 0, 'old')"
        ));
        assert_eq!(pair.apply("table: t, cursor: n", "table: t, mode: upsert, key: [id, code]").written(), 2);
        let rows = pair.target.sql("select * from t order by id, code; update _engine_state set mark = null");
        assert_eq!(rows, "1\ta\t10\told\n1\tb\t0\told\n2\ta\t20\tnew", "{definition}");
    }
}

#[test]
fn keys_that_the_collation_equates_are_an_error() {
    let pair = with_rows("(1, 'a', 1), (2, 'A', 2)");
    pair.target.sql("create table t (id, code text collate nocase primary key, n)");
    pair.apply("table: t, cursor: n", "table: t, mode: upsert").failed(&["same key", "collation"]);
}

#[test]
fn replace_merges_under_children() {
    let pair = with_rows("(1, 'a', null), (3, 'c', 1), (4, 'b', 3)");
    pair.target.sql(
        "create table t (id integer primary key, code text unique, n references t on delete cascade);
         create table child (code, constraint owner foreign key (code) references t (code) on update set null on delete cascade);
         insert into t values (1, 'a', null), (2, 'x', 1), (3, 'c', 2); insert into child values ('c')",
    );
    assert_eq!(pair.apply("table: t", "table: t, mode: replace").written(), 3);
    assert_eq!(pair.target.sql("select * from t"), pair.source.sql("select * from t"));
    for change in ["update t set code = 'd' where id = 3", "delete from t where id > 1"] {
        pair.source.sql(change);
        pair.project.apply().failed(&["`owner`", "`child`", "code = \"c\""]);
    }
    assert_eq!(pair.target.sql("select * from child"), "c");
}

#[test]
fn names_are_flat_and_never_collide() {
    let pair = with_rows("(1, 'a', 1)");
    pair.apply("table: main.t", "table: raw.t, mode: replace").succeeded();
    pair.apply("table: T", "table: main.u, mode: replace").succeeded();
    let query = "query: \"select id as x, code as X from t\"";
    pair.apply(query, "table: v, mode: replace").failed(&["`x`", "`X`", "to.rename"]);
    pair.apply(query, "table: w, mode: replace, rename: { X: y }").succeeded();
    assert_eq!(pair.target.sql("select x, y from w"), "1\ta");
    assert_eq!(pair.target.tables(), ["_engine_state", "_engine_runs", "raw.t", "u", "w"]);
    pair.apply("table: tt", "table: t, mode: replace").failed(&["no table", "did you mean `t`"]);
}
