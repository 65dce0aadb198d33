//! The routes into a table, and the marks that go with them.

use super::{on_both, pair};
use crate::support::{Db, Kind, Project};

on_both!(
    a_table_without_transactions_is_refused,
    generated_columns_and_id_zero_are_respected,
    replace_checks_children_itself,
    a_plain_account_replaces_a_parent,
    a_table_may_point_to_itself,
    keys_that_the_target_equates_are_an_error,
    upsert_needs_no_temporary_table,
    a_mark_follows_the_rows,
    a_mark_does_not_count_before_the_rename,
    missing_databases_are_created,
);

fn a_table_without_transactions_is_refused(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int)");
    target.sql("create table t (id int) engine = MyISAM; insert into t values (1)");
    project.job("table: t", "table: t, mode: replace").apply().failed(&["MyISAM", "InnoDB"]);
    assert_eq!(target.sql("select * from t"), "1");
}

fn generated_columns_and_id_zero_are_respected(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (twice int, id int primary key, v int); insert into t values (9, 0, 1), (9, 5, 2)");
    target.sql(
        "create table t (id int auto_increment primary key, v int, twice int as (v * 2), at datetime default now())",
    );
    for mode in ["append", "replace", "upsert"] {
        project.job("table: t", &format!("table: t, mode: {mode}")).apply().succeeded();
        assert_eq!(target.sql("select id, twice from t where at is not null order by id"), "0\t2\n5\t4");
    }
    target.sql("drop table t; create table t (id int, v int, twice int, needed int not null)");
    project.job("table: t", "table: t, mode: append").apply().failed(&["needed"]);
}

fn replace_checks_children_itself(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int primary key, u int); insert into t values (1, 20), (2, 10)");
    target.sql(
        "create table t (id int primary key, u int unique); insert into t values (1, 10), (2, 20), (3, 30);
         create table c (id int, constraint c_to_t foreign key (id) references t (id) on delete cascade);
         insert into c values (2)",
    );
    project.job("table: t", "table: t, mode: replace").apply().succeeded();
    source.sql("delete from t where id = 2");
    project.apply().failed(&["c_to_t", "id = 2"]);
    assert_eq!(target.sql("select * from t order by id; select * from c"), "1\t20\n2\t10\n2");
}

fn a_plain_account_replaces_a_parent(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int primary key); insert into t values (1), (2)");
    project.job("table: t", "table: t, mode: replace").apply().succeeded();
    let account = format!("{}@'127.0.0.1'", target.name);
    let grant = |table| format!("grant select, insert, update, delete on {table} to {account};");
    target.sql(&format!(
        "create table c (id int, constraint c_to_t foreign key (id) references t (id) on delete cascade);
         insert into c values (2); create table log (id int);
         create trigger logged after insert on t for each row insert into log values (new.id);
         create user {account}; {}",
        ["t", "_engine_state", "_engine_runs"].map(grant).concat()
    ));
    project.links(&format!("url: {:?}", source.url()), &format!("url: {:?}", target.url_as(&target.name)));
    assert_eq!(project.apply().written(), 2);
    assert_eq!(target.sql("select * from c; select count(*) from log"), "2\n2");
    target.sql(&format!("grant select on c to {account}"));
    source.sql("delete from t where id = 2");
    project.apply().failed(&["c_to_t"]);
    target.sql(&format!("drop user {account}"));
}

fn a_table_may_point_to_itself(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int primary key, boss int); insert into t values (1, 2), (2, null)");
    target.sql("create table t (id int primary key, boss int, constraint up foreign key (boss) references t (id))");
    for mode in ["append", "replace", "upsert"] {
        assert_eq!(project.job("table: t", &format!("table: t, mode: {mode}")).apply().written(), 2);
    }
    source.sql("insert into t values (3, 99)");
    project.apply().failed(&["`up`", "99"]);
}

fn keys_that_the_target_equates_are_an_error(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (k varchar(9) collate utf8mb4_bin primary key, v int); insert into t values ('a', 1)");
    target.sql("create table t (k varchar(9) collate utf8mb4_general_ci primary key, v int)");
    project.job("table: t, cursor: v", "table: t, mode: upsert").apply().succeeded();
    source.sql("insert into t values ('A', 2)");
    project.apply().failed(&["collation"]);
    for from in ["table: t", "query: select * from t, cursor: v"] {
        project.job_with("state_id: whole", from, "table: t, mode: upsert, key: [k]").apply().failed(&["collation"]);
    }
    assert_eq!(target.sql("select * from t"), "a\t1");
}

fn upsert_needs_no_temporary_table(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (k varchar(9), u int, v int); insert into t values ('a', 1, 1), ('b', 2, 1)");
    target.sql("create table t (k varchar(9) primary key, u int unique, v int)");
    project.job("table: t, cursor: v", "table: t, mode: upsert, key: [k]").apply().succeeded();
    let user = &target.name;
    let account = format!("{user}@'127.0.0.1'");
    target.sql(&format!("create user {account}; grant select, insert, update, delete on {user}.* to {account}"));
    project.links(&format!("url: {:?}", source.url()), &format!("url: {:?}", target.url_as(user)));
    source.sql("insert into t values ('a', 5, 3), ('a', 4, 2), ('c', 3, 2)");
    assert_eq!(project.apply().written(), 2);
    source.sql("insert into t values ('d', 2, 4)");
    project.apply().failed(&["Duplicate"]);
    assert_eq!(target.sql("select * from t order by k"), "a\t5\t3\nb\t2\t1\nc\t3\t2");
    target.sql(&format!("drop user {account}"));
}

fn a_mark_follows_the_rows(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int primary key); insert into t values (1), (2)");
    project.job("table: t, cursor: id", "table: t, mode: append");
    for (change, loaded) in [
        ("do 0", 2),
        ("alter table t add x int, force", 0),
        ("create table u select * from t; drop table t; rename table u to t", 0),
        ("delete from t", 0),
        ("drop table t; create table t (id int)", 2),
    ] {
        target.sql(change);
        assert_eq!(project.apply().written(), loaded, "{change}");
    }
}

fn a_mark_does_not_count_before_the_rename(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int primary key); insert into t values (1), (2)");
    project.job("table: t, cursor: id", "table: t, mode: append");
    project.start_apply(&[("ENGINE_FAULT", "PublishMarked:kill")]).wait().expect(137);
    target.sql("create table t (id int); insert into t values (0)");
    assert_eq!(project.apply().written(), 2);
    assert_eq!(target.sql("select count(*) from _engine_runs"), "1");
}

fn missing_databases_are_created(kind: Kind) {
    let (source, target, state) = (Db::new(kind), Db::new(kind), Db::new(kind));
    source.sql("create table t (id int); insert into t values (1)");
    source.sql(&format!("drop database {}; drop database {}", target.name, state.name));
    let project = Project::default();
    project
        .links(&format!("url: {:?}", source.url()), &format!("url: {:?}, state_schema: {}", target.url(), state.name));
    project.job("table: t", "table: t, mode: replace").apply().succeeded();
    assert_eq!(target.tables(), ["t"]);
    assert_eq!(state.tables(), ["_engine_runs", "_engine_state"]);
}
