//! `replace` and `upsert` in a live schema.

use super::{dump, pair};
use crate::support::{Db, Project};

/// Large enough to be replaced through a twin, where that is possible.
fn live() -> (Db, Db, Project) {
    let (source, target, project) = pair();
    source.sql(
        "create table t as select g as id, g::text as code, repeat('x', 300) as pad from generate_series(1, 30000) g",
    );
    target.sql(&format!(
        "create role {0}; create role {0}_owner; alter default privileges grant delete on tables to {0};
         create table t (id serial constraint own_name primary key, code text collate \"C\" not null check (code <> ''), pad text,
           extra int default 7, constraint coded unique (code) deferrable initially deferred) with (fillfactor = 90);
         create index \"By Pad\" on t (lower(pad)) where id < 10; alter table t owner to {0}_owner;
         revoke all on t from {0}; grant select on t to {0} with grant option; grant insert on t to public;
         comment on table t is 'it''s live'; comment on column t.pad is 'pad'; comment on index \"By Pad\" is 'index';
         comment on constraint coded on t is 'constraint'; insert into t (code) values ('old')",
        target.name
    ));
    project.job("table: t", "table: t, mode: replace");
    (source, target, project)
}

fn schema(db: &Db) -> Vec<String> {
    let arguments = [
        "-h",
        "127.0.0.1",
        "-U",
        "postgres",
        "-p",
        &db.port().to_string(),
        "--schema-only",
        "-T",
        "_engine*",
        &db.name,
    ];
    let output = std::process::Command::new("pg_dump").args(arguments).output().unwrap();
    assert!(output.status.success());
    let mut lines: Vec<String> = String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .filter(|line| !line.starts_with('\\'))
        .map(String::from)
        .collect();
    lines.sort();
    lines
}

#[test]
fn all_that_hangs_on_a_table_lives_on() {
    for (more, swapped) in [
        ("select 1", true),
        ("create view v as select id from t", false),
        (
            "create function f() returns trigger language plpgsql as 'begin return new; end'; create trigger g before insert on t for each row execute function f()",
            false,
        ),
        ("create policy p on t using (true)", false),
        ("create publication p for all tables", false),
        ("grant update (pad) on t to public", false),
        ("create function f(t) returns int language sql as 'select 1'", false),
        ("create statistics s on id, code from t", false),
    ] {
        let (_source, target, project) = live();
        target.sql(more);
        let (before, oid) = (schema(&target), target.sql("select 't'::regclass::oid"));
        let mut older = target.session();
        older.sql("begin isolation level repeatable read; select 1");
        assert_eq!(project.apply().written(), 30_000);
        assert_eq!(schema(&target), before, "{more}");
        assert_eq!(target.sql("select 't'::regclass::oid") != oid, swapped, "{more}");
        assert_eq!(older.sql("select count(*) from t"), if swapped { "30000" } else { "1" }, "{more}");
        assert_eq!(target.sql("insert into t (code) values ('next') returning id, extra"), "30001\t7");
    }
}

#[test]
fn a_swap_gives_way_to_a_long_reader_and_to_a_new_view() {
    for meanwhile in ["begin; select count(*) from t", "create view v as select id from t"] {
        let (_source, target, project) = live();
        let running = project.stall_at("PublishSealed");
        let mut other = target.session();
        assert_eq!(other.sql("select count(*) from t"), "1");
        other.sql(meanwhile);
        let before = schema(&target);
        running.signal("CONT");
        assert_eq!(running.wait().written(), 30_000);
        assert_eq!((schema(&target), other.sql("select count(*) from t")), (before, "30000".into()));
    }
}

#[test]
fn a_kill_in_the_swap_leaves_the_old_table() {
    let (_source, target, project) = live();
    let before = schema(&target);
    project.start_apply(&[("ENGINE_FAULT", "PublishMarked:kill")]).wait().expect(137);
    assert_eq!((schema(&target), target.sql("select code from t")), (before, "old".into()));
}

#[test]
fn a_table_that_refers_to_itself_is_loaded_in_any_order() {
    let (source, target, project) = pair();
    let table = "create table t (id int primary key, boss int references t on delete cascade, at int)";
    source.sql(&format!("{table}; insert into t values (1, 3, 1), (2, 1, 1), (3, null, 2)"));
    target.sql(table);
    project.job("table: t, cursor: at", "table: t, mode: append").apply().succeeded();
    target.sql("create table child (id int references t on delete cascade); insert into child values (2)");
    source.sql("insert into t values (4, null, 3); update t set boss = 4 where id = 2; delete from t where id = 1");
    project.job("table: t", "table: t, mode: replace").apply().succeeded();
    assert_eq!((dump(&target, "t"), dump(&target, "child")), (dump(&source, "t"), "(2)".into()));
}

#[test]
fn a_parent_is_replaced_by_an_account_that_may_create_nothing() {
    let (source, target, project) = pair();
    source.sql("create table t (id int primary key, doc json, bits bit(2)); insert into t values (1, '{\"a\":  \"\\\\\"}', '01'), (3, null, null)");
    project.job("table: t", "table: t, mode: replace").apply().succeeded();
    let role = &target.name;
    target.sql(&format!(
        "insert into t values (2); create table child (id int references t on delete cascade); insert into child values (1);
         create role {role} login password 'secret'; revoke temporary on database {role} from public;
         grant select, insert, update, delete on all tables in schema public to {role}"
    ));
    project.links(&format!("url: {:?}", source.url()), &format!("url: {:?}, password: secret", target.url_as(role)));
    assert_eq!(project.apply().written(), 2);
    assert_eq!((dump(&target, "t"), dump(&target, "child")), (dump(&source, "t"), "(1)".into()));
    source.sql("delete from t where id = 1");
    project.apply().failed(&["child_id_fkey", "id = 1"]);
}

#[test]
fn a_table_can_be_replaced_from_itself() {
    let (source, _target, project) = pair();
    source.sql("create table t as select g, repeat('x', 300) pad from generate_series(1, 30000) g");
    project.links(&format!("url: {:?}", source.url()), &format!("url: {:?}", source.url()));
    assert_eq!(project.job("table: t, where: g % 2 = 0", "table: t, mode: replace").apply().written(), 15_000);
    assert_eq!(source.sql("select count(*), min(g) from t"), "15000\t2");
}

#[test]
fn an_upsert_finds_a_row_in_a_table_that_inherits() {
    let pair = crate::support::Pair::new(
        crate::support::Kind::Postgres,
        "create table t (id int primary key, v text); insert into t values (1, 'new')",
    );
    pair.prepare("create table t (id int primary key, v text); create table heir () inherits (t); insert into heir values (1, 'old')");
    pair.project.job("table: t", "table: t, mode: upsert").apply().succeeded();
    pair.mirrors("t", "id v");
}
