//! Accounts with only the grants that the docs list for each piece of work.

use crate::support::{Db, Kind, Project, days_ago, warns};

/// Makes one with the database's name, the password `few` and no right, and gives it as GRANT names it.
fn weak_account(db: &Db) -> String {
    let name = &db.name;
    let account = if db.is_mysql() { format!("{name}@'127.0.0.1'") } else { name.clone() };
    db.sql(&match db.is_mysql() {
        true => format!("create user {account} identified by 'few'"),
        false => format!("create role {name} login password 'few'; revoke temporary on database {name} from public"),
    });
    account
}

fn the_documented_grants_are_needed_and_enough(kind: Kind) {
    let (source, target) = (Db::new(kind), Db::new(kind));
    let (name, is_mysql) = (&target.name, target.is_mysql());
    for db in [&source, &target] {
        db.sql("create table t (id int primary key, note varchar(9))");
    }
    source.sql("insert into t values (1, 'a'), (2, 'b')");
    let project = Project::between(&source.url(), &target.url());
    // The administrator's run makes the two state tables.
    project.job("table: t", "table: t, mode: replace").apply().succeeded();
    let account = weak_account(&target);
    project.links(&source.reader(), &format!("url: {:?}, password: few", target.url_as(name)));
    let (whole, rows) = (format!("{name}.*"), "select, insert, update, delete on");
    let on_tables = ["t", "_engine_state", "_engine_runs"].map(|table| format!("{rows} {table}")).to_vec();
    let (temporary, create) = match is_mysql {
        true => (format!("create temporary tables on {whole}"), format!("create, alter, drop, {rows} {whole}")),
        false => (format!("temporary on database {name}"), "create on schema public".into()),
    };
    for (grants, works) in [
        (on_tables, &["table: t, mode: replace", "table: t, mode: upsert"][..]),
        (vec![temporary], &["table: t, mode: update", "table: t, mode: upsert, deletes: delete"]),
        (vec![create], &["table: made, mode: replace", "table: made, mode: upsert", "table: history, mode: scd2"]),
    ] {
        source.sql("update t set note = concat(note, '+')");
        let before = target.rows("t", &["id", "note"]);
        project.job("table: t", works[0]).apply().expect(1);
        assert_eq!(target.rows("t", &["id", "note"]), before);
        target.sql(&String::from_iter(grants.iter().map(|grant| format!("grant {grant} to {account};"))));
        for to in works {
            project.job("table: t", to).apply().succeeded();
            let table = to.split([' ', ',']).nth(1).unwrap();
            assert_eq!(target.rows(table, &["id", "note"]), source.rows("t", &["id", "note"]), "{to}");
        }
    }
}

fn a_window_that_cannot_be_staged_warns_of_rows_that_move(kind: Kind) {
    let (db, day) = (Db::new(kind), days_ago(1));
    db.sql(&format!(
        "create table t (id int primary key, day date); create table u (id int, day date); insert into t values (1, '{day}')"
    ));
    let project = Project::between(&db.url(), &db.url());
    project.job("table: t", "table: made, mode: replace").apply().succeeded();
    let account = weak_account(&db);
    for table in ["u", "_engine_state", "_engine_runs"] {
        db.sql(&format!("grant select, insert, update, delete on {table} to {account}"));
    }
    project.links(&format!("url: {:?}", db.url()), &format!("url: {:?}, password: few", db.url_as(&db.name)));
    project.job_with(
        &format!("window: {{ column: day, every: 1d, first: {day} }}"),
        "table: t",
        "table: u, mode: replace",
    );
    warns(&project.apply().succeeded(), &["moved to another window", "TEMPORARY"]);
    assert_eq!(db.sql("select id from u"), "1");
}

on!(servers { the_documented_grants_are_needed_and_enough, a_window_that_cannot_be_staged_warns_of_rows_that_move });
