//! Malformed rows of CSV and JSON Lines under `max_rejects`.

use std::fs;

use serde_json::Value;

use crate::support::{Db, Kind, Outcome, Project, assert_mentions};

struct Inbox {
    project: Project,
    db: Db,
}

impl Inbox {
    fn new() -> Self {
        let db = Db::new(Kind::Postgres);
        Self { project: Project::between("file:.", &db.url()), db }
    }

    fn load(&self, name: &str, bytes: impl AsRef<[u8]>, most: u32, from: &str, to: &str) -> Outcome {
        fs::write(self.project.path().join(name), bytes).unwrap();
        let keys = format!("max_rejects: {most}");
        self.project.job_with(&keys, &format!("path: {name}, {from}"), &format!("table: t, {to}")).apply()
    }

    /// The line and the text of each reject.
    fn rejects(&self) -> Vec<String> {
        let rows = self.db.sql("select row_data from _engine_rejects order by (row_data::json ->> 'line')::int");
        let shown = |row: Value| format!("{} {}", row["line"].as_str().unwrap(), row["text"].as_str().unwrap());
        rows.lines().map(|row| shown(serde_json::from_str(row).unwrap())).collect()
    }
}

#[test]
fn malformed_csv_rows_are_set_aside_and_spoil_no_type() {
    let inbox = Inbox::new();
    let good: String = (10..60_000).map(|id| format!("{id},\"a\nb\"\n")).collect();
    let text = [b"id,name\n1,a\nx,y,z\nx\ny,Zo\xeb\nz,\"b\"c\n", good.as_bytes(), b"w\r\n2,b\nv,\"cut"].concat();
    inbox.load("t.csv", &text, 0, "", "mode: replace").failed(&["t.csv, line 3", "3 field"]);
    inbox.load("t.csv", &text, 5, "", "mode: replace").failed(&["more than 5", "t.csv, line 3"]);
    let report = inbox.load("t.csv", &text, 6, "", "mode: replace").succeeded();
    assert_eq!([&report["rows_read"], &report["rows_written"], &report["rows_rejected"]], [59_998, 59_992, 6]);
    assert_eq!(inbox.db.sql("select pg_typeof(min(id)), count(distinct id) from t"), "bigint\t59992");
    assert_eq!(inbox.rejects(), ["3 x,y,z", "4 x", "5 y,Zo\\xEB", "6 z,\"b\"c", "119987 w", "119989 v,\"cut"]);
    assert_mentions(&inbox.db.sql("select reason from _engine_rejects"), &["t.csv, line 5", "not valid UTF-8"]);
}

#[test]
fn an_open_quote_cannot_take_good_rows_with_it() {
    let inbox = Inbox::new();
    for text in ["a,b\n1,\"open\n2,x\n3,y\n", "a,b\n1,\"open\n2,x\n3,\"y\"\n4,z\n"] {
        inbox.load("t.csv", text, 9, "", "mode: replace").failed(&["line 2", "quote"]);
    }
}

#[test]
fn broken_json_lines_are_set_aside_and_add_no_column() {
    let inbox = Inbox::new();
    let text = b"{\"odd\":1,\"id\":\"x\n{\"id\":1}\n[2]\n{\"id\":\"\xeb\"}\n{\"id\":3,\"id\":4}\n{\"id\":5}\n{\"id\":6";
    assert_eq!(inbox.load("t.jsonl", text, 5, "", "mode: replace").written(), 2);
    assert_eq!(inbox.db.sql("select *, pg_typeof(id) from t order by id"), "1\tbigint\n5\tbigint");
    let rejects = [r#"1 {"odd":1,"id":"x"#, "3 [2]", r#"4 {"id":"\xEB"}"#, r#"5 {"id":3,"id":4}"#, r#"7 {"id":6"#];
    assert_eq!(inbox.rejects(), rejects);
}

#[test]
fn values_that_do_not_fit_name_their_line() {
    let json = "{\"id\":1,\"n\":1}\n\n{\"id\":\"x\",\"n\":\"y\"}\n{\n{\"id\":4,\"n\":1.5}\n";
    for (name, text) in [("t.csv", "id,n\n1,1\nx,y\n3\n4,1.5\n"), ("t.jsonl", json)] {
        let inbox = Inbox::new();
        inbox.db.sql("create table t (id int, n int)");
        assert_eq!(inbox.load(name, text, 3, "", "mode: append").written(), 1);
        let reason =
            |value| inbox.db.sql(&format!("select reason from _engine_rejects where row_data like '%{value}%'"));
        assert_mentions(&reason("\"y\""), &[&format!("{name}, line 3")]);
        assert_mentions(&reason("1.5"), &[&format!("{name}, line 5")]);
    }
}

#[test]
fn a_malformed_row_shows_no_hashed_value() {
    let inbox = Inbox::new();
    let hash = "hash: { columns: [mail], key: pepper }";
    inbox.load("t.csv", "id,mail\n1,a@b.c\n2,private@b.c,3\n", 1, hash, "mode: replace").expect(0);
    assert_eq!(inbox.rejects(), ["3 ***"]);
}

#[test]
fn a_malformed_row_is_not_taken_for_a_deleted_one() {
    let (inbox, to) = (Inbox::new(), "mode: upsert, key: [id], deletes: delete");
    inbox.load("t.csv", "id,n\n1,1\n2,2\n", 1, "", to).expect(0);
    inbox.load("t.csv", "id,n\n1,1\n2,2,2\n", 1, "", to).failed(&["line 3", "to.deletes"]);
    assert_eq!(inbox.db.sql("select count(*) from t"), "2");
}
