//! Reading JSON Lines as people and programs write it.

use super::Lake;
use crate::support::{Db, Kind, Outcome, Project};

const CLEAN: &str = r#"{"id":1,"name":"Zoë 😀","price":1.50,"day":"2024-03-04"}
{"id":2,"name":"a \"b\"","price":1234.25,"day":null}
"#;
const LOADED: &str = "id int64, name string, price decimal128(18, 2), day date32[day]\n\
                      1|Zoë 😀|1.50|2024-03-04\n2|a \"b\"|1234.25|NULL";

fn load(lake: &Lake, text: impl AsRef<[u8]>) -> Outcome {
    lake.write("in/t.jsonl", text).copy("path: t.jsonl", "path: t.parquet")
}

#[test]
fn untidy_files_load_like_the_clean_one() {
    let lake = Lake::new();
    let utf16 = |order: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(order).collect();
    let texts = [
        CLEAN.into(),
        CLEAN.replace('{', "\u{feff}{"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().into(),
        format!("\n{}", CLEAN.replace('\n', " \n\n\t\n ")),
        CLEAN.replace("\":", "\" :\t").replace(',', " , ").replace('{', "{ ").replace('}', " }"),
        CLEAN.replace(":1234", ":  1234").replace(":null", ": null"),
        CLEAN.replace('ë', "\\u00EB").replace('😀', "\\ud83d\\ude00").replace("\"id\":2", "\"\\u0069d\":2"),
        CLEAN.replace(",\"day\":null", ""),
        CLEAN.replace("\"id\":2,", "").replace("null", "null,\"id\":2"),
        CLEAN.replace("\"id\":2", "\"ID\":2").replace("\"name\":\"Z", "\" name \":\"Z"),
        CLEAN.replace("1234.25", "1.23425E+3"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        load(&lake, &bytes).expect(0);
        assert_eq!(lake.loaded(), LOADED, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn inference_changes_no_value() {
    let lake = Lake::new();
    let columns = [
        ("zip", r#""00123""#, r#""4""#, "string", "00123", "4"),
        ("long", "-9223372036854775808", "0", "int64", "-9223372036854775808", "0"),
        ("big", "9223372036854775808", "1", "decimal128(38, 0)", "9223372036854775808", "1"),
        (
            "fine",
            "0.12345678901234567891",
            "7",
            "decimal128(38, 20)",
            "0.12345678901234567891",
            "7.00000000000000000000",
        ),
        ("vast", &"9".repeat(40), "1", "string", &"9".repeat(40), "1"),
        ("wide", "1e300", "5e-324", "double", "1e+300", "5e-324"),
        ("nan", "NaN", "0.1", "double", "nan", "0.1"),
        ("local", r#""03/04/2024""#, "null", "string", "03/04/2024", "NULL"),
        (
            "at",
            r#""2024-03-10T02:30:00.000001""#,
            r#""2024-03-11""#,
            "timestamp[us]",
            "2024-03-10 02:30:00.000001",
            "2024-03-11 00:00:00",
        ),
        (
            "zoned",
            r#""2024-01-01T01:00:00+01:00""#,
            "null",
            "timestamp[us, tz=UTC]",
            "2024-01-01 00:00:00+00:00",
            "NULL",
        ),
        ("nanos", r#""2024-01-01T00:00:00.123456789""#, "null", "string", "2024-01-01T00:00:00.123456789", "NULL"),
        ("time", r#""23:59:59""#, "null", "time64[us]", "23:59:59", "NULL"),
        ("flag", "true", "false", "bool", "True", "False"),
        ("word", r#""null""#, r#""""#, "string", "null", ""),
        (
            "deep",
            r#"{"a": [1.10, {"b":"}"}], "a":2}"#,
            "[]",
            "extension<arrow.json>",
            r#"{"a": [1.10, {"b":"}"}], "a":2}"#,
            "[]",
        ),
        ("mixed", "1.0", r#""1""#, "extension<arrow.json>", "1.0", r#""1""#),
        ("none", "null", "null", "string", "NULL", "NULL"),
    ];
    let first = columns.map(|column| format!("\"{}\":{}", column.0, column.1)).join(",");
    let second = columns.map(|column| format!("\"{}\":{}", column.0, column.2)).join(",");
    load(&lake, format!("{{{first}}}\n{{{second}}}\n")).expect(0);
    let types = columns.map(|column| format!("{} {}", column.0, column.3)).join(", ");
    let rows = [columns.map(|column| column.4), columns.map(|column| column.5)].map(|row| row.join("|"));
    assert_eq!(lake.loaded(), format!("{types}\n{}", rows.join("\n")));
}

#[test]
fn keys_and_types_come_from_every_line_of_every_file() {
    let lake = Lake::new();
    lake.write("in/d/1.ndjson", format!("{}{{\"late\":true,\"a\":0.125}}\n", "{\"a\":1}\n".repeat(200_000)));
    lake.write("in/d/2.json", "{}\n{\"last\":\"x\"}\n").write("in/d/3.jsonl", "");
    let job = lake.0.job_with("parallelism: 3", "path: d", "path: t, format: parquet, mode: replace");
    assert_eq!(job.apply().succeeded()["splits"], 3);
    let check = "print(*pq.read_table('out/t').schema.names)
print(*db.sql(\"select count(*), sum(a), count(late), count(last) from 'out/t/*.parquet'\").fetchone())";
    assert_eq!(lake.python(check), "a late last\n200003 200000.125 1 1");
}

#[test]
fn spellings_that_share_an_object_are_two_columns() {
    let lake = Lake::new();
    load(&lake, "{\"A\":1}\n{\"a\":2,\"A\":3,\"\":4}\n").expect(0);
    assert_eq!(lake.loaded(), "A int64, a int64, column_3 int64\n1|NULL|NULL\n3|2|4");
}

#[test]
fn short_lines_of_many_keys_keep_their_values() {
    let lake = Lake::new();
    let lines = |keys: usize| String::from_iter((0..3 * keys).map(|row| format!("{{\"k{}\":{row}}}\n", row % keys)));
    assert_eq!(load(&lake, lines(400)).written(), 1200);
    let check = "print(all(c.drop_null().to_pylist() == [i, i + 400, i + 800] for i, c in enumerate(pq.read_table('out/t.parquet'))))";
    assert_eq!(lake.python(check), "True");
    load(&lake, lines(10_001)).failed(&["over 10000 different keys"]);
}

#[test]
fn faults_name_their_line_and_cause() {
    let lake = Lake::new();
    let deep = format!("{{\"a\":{}}}", "[".repeat(100_000));
    let cases: [(&[u8], &[&str]); 17] = [
        (b"[{\"a\":1},{\"a\":2}]", &["JSON array", "jq"]),
        (b"\n[\n  {\"a\":1}\n]\n", &["line 2", "JSON array"]),
        (b"{\n  \"a\": 1\n}\n", &["pretty-printed", "jq"]),
        (b"{\"a\":1}\n\n{\"a\":", &["line 3", "ends before"]),
        (b"{\"a\":1}\n{\"a\":[1,\n2]}\n", &["line 2", "ends before"]),
        (b"{\"a\":1}\n7\n", &["line 2", "not a JSON object"]),
        (b"{\"a\":1}{\"a\":2}\n", &["line 1", "the end of the line at character 8"]),
        (b"{\"a\":1,}\n", &["a key in double quotes"]),
        (b"{\"a\":007}\n", &["expected a value"]),
        (b"{\"a\":[1,,2]}\n", &["not valid JSON"]),
        (b"{\"a\":\"C:\\dir\"}\n", &["escapes"]),
        (b"{\"a\":1,\"b\":1}\n{\"a\":1,\"a\":2}\n", &["line 2", "\"a\" twice"]),
        (b"{\"a\":\"x\"}\n{\"a\":\"Zo\xeb\"}\n", &["line 2", "UTF-8"]),
        (b"{\"a\":\"x\"}\n{\"a\":\"\\ud83d!\"}\n", &["line 2", "surrogate", "`a`"]),
        (b"{\0\"\0a\0", &["UTF-16"]),
        (deep.as_bytes(), &["line 1"]),
        (b"\n", &["no column"]),
    ];
    for (text, words) in cases {
        load(&lake, text).failed(words);
        assert_eq!(lake.list("out"), ["_engine"]);
    }
}

#[test]
fn what_duckdb_and_pyarrow_write_is_read() {
    let lake = Lake::new();
    lake.python(
        "db.sql(\"copy (select i, i / 7 as f, 'é' || chr(10) || i as s, {'l': [i]} as n from range(30000) t(i)) to 'in/t.json'\")
for codec, end in [('gzip', 'gz'), ('zstd', 'zst'), ('bz2', 'bz2')]:
    with pa.CompressedOutputStream(f'in/t.jsonl.{end}', codec) as f: f.write(open('in/t.json', 'rb').read())",
    );
    let check = "rows = pq.read_table('out/t.parquet').to_pylist()
print([dict(row, n=json.loads(row['n'])) for row in rows] == [json.loads(line) for line in open('in/t.json')])";
    for name in ["t.json", "t.jsonl.gz", "t.jsonl.zst", "t.jsonl.bz2"] {
        lake.copy(&format!("path: {name}"), "path: t.parquet, types: { f: double }").expect(0);
        assert_eq!(lake.python(check), "True", "{name}");
        lake.python(&format!(
            "os.truncate('in/{name}', os.path.getsize('in/{name}') - 3) if '{name}' != 't.json' else 0"
        ));
    }
    lake.copy("path: t.jsonl.gz", "path: t.parquet").failed(&["t.jsonl.gz", "truncated"]);
}

#[test]
fn a_stray_json_file_does_not_spoil_a_folder_of_csv() {
    let lake = Lake::new();
    lake.write("in/d/a.csv", "id\n1\n").write("in/d/about.json", "{\n\"rows\": 1\n}");
    crate::support::warns(&lake.copy("path: d", "path: t.csv").succeeded(), &["about.json"]);
}

fn a_table_gives_the_types_and_gains_late_keys(kind: Kind) {
    let db = Db::new(kind);
    db.sql("create table t (id int primary key, code varchar(9), price decimal(9,2), doc json)");
    let project = Project::between("file:.", &db.url());
    let filler: String = (3..30_000).map(|id| format!("{{\"ID\":{id},\"code\":null}}\n")).collect();
    // MariaDB's JSON is a column of text.
    let doc = if kind == Kind::Mariadb { "{}" } else { "\"x\"" };
    let first = format!(r#"{{"ID":1,"code":1.50,"price":"2.5","doc":{doc}}}"#);
    project.write("t.jsonl", &format!("{first}\n{filler}{{\"id\":2,\"code\":\"007\",\"doc\":[1],\"late\":5}}\n"));
    project.job("path: t.jsonl", "table: t, mode: upsert, on_new_column: fail").apply().failed(&["`late`"]);
    assert_eq!(project.job("path: t.jsonl", "table: t, mode: upsert").apply().written(), 29_999);
    let rows = db.sql("select code, round(price * 2), late + 1 from t where id < 3 order by id").replace(".0", "");
    assert_eq!(rows, "1.50\t5\tNULL\n007\tNULL\t6");
    assert_eq!(db.sql("select doc from t where id < 3 order by id"), format!("{doc}\n[1]"));
    project.run(&["verify", "."]).expect(0);
}

on!(a_table_gives_the_types_and_gains_late_keys);
