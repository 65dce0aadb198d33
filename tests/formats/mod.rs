//! Hadoop's formats, each written by the engine for Spark, fastavro or pyarrow to read, and the other way round.

mod avro;
mod compression;
mod hive_text;
mod orc;
mod parquet;
mod sequence;

use std::fs;

use crate::files::Lake;
use crate::support::spark;

/// The columns of the sample, for `from.schema` and for Spark.
const SCHEMA: &str = "schema: { id: int, s: string, n: 'decimal(38,10)', m: 'decimal(5,2)', big: bigint, d: double, \
                      f: float, b: boolean, day: date, at: timestamp, raw: binary }";
const COLUMNS: &str = "id int, s string, n decimal(38,10), m decimal(5,2), big bigint, d double, f float, b boolean, \
                       day date, at timestamp, raw binary";

const SAMPLE: &str = r#"
from datetime import date, datetime
from decimal import Decimal as D
texts = ['plain', '', None, 'two\nlines\r\n', 'a,b\x01c\x02', 'back\\slash\\n\\', '\\N', 'null', ' 燃气表\t"', 'x' * 300]
def column(values, ty): return pa.array((values + [None] * len(texts))[:len(texts)], ty)
pq.write_table(pa.table({
    'id': column(list(range(len(texts))), pa.int32()), 's': texts,
    'n': column([D('9' * 28 + '.' + '9' * 10), D('-0.0000000001'), D(0), D('-12345678901234567890.5')], pa.decimal128(38, 10)),
    'm': column([D('1.28'), D('-1.28'), D('-1.29'), D('999.99')], pa.decimal128(5, 2)),
    'big': column([2 ** 63 - 1, -2 ** 63, 0], pa.int64()),
    'd': column([0.1, 1e-300, float('-inf'), 1 / 3, 1e22], pa.float64()), 'f': column([0.1, 3e38], pa.float32()),
    'b': column([True, False], pa.bool_()),
    'day': column([date(2024, 2, 29), date(1600, 1, 1), date(9999, 12, 31)], pa.date32()),
    'at': column([datetime(2024, 3, 10, 2, 30, 0, 123456), datetime(1600, 1, 1), datetime(1960, 1, 1, 0, 0, 0, 500000),
        datetime(9999, 12, 31, 23, 59, 59, 999999)], pa.timestamp('us')),
    'raw': column([b'\x00\xff\n\x01', b'', b'ab'], pa.binary()),
}), 'in/sample.parquet')"#;

/// A lake with `in/sample.parquet`, whose ten rows hold what formats get wrong.
fn sample() -> Lake {
    let lake = Lake::new();
    lake.python(SAMPLE);
    lake
}

/// `sample` is the sample in Spark's types. `table` makes a table on a folder, and `shown` prints rows to compare.
const PRELUDE: &str = r#"
def shown(rows):
    texts = rows.selectExpr([f'cast({name} as string)' if name in ('day', 'at') else name for name in rows.columns])
    return sorted(map(tuple, texts.collect()), key=lambda row: row[0])
def table(folder, columns, storage):
    name = 't_' + ''.join(filter(str.isalnum, here + folder))
    sql(f"create external table {name} ({columns}) {storage} location 'file://{here}/{folder}'")
    return name
def sample():
    rows = spark.read.parquet('in/sample.parquet')
    return rows.withColumn('at', rows['at'].cast('timestamp')).coalesce(1)
ESCAPED = r"""row format serde 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'
    with serdeproperties ('escape.delim' = '\\', 'serialization.escape.crlf' = 'true')"""
"#;

impl Lake {
    #[track_caller]
    fn spark(&self, code: &str) -> String {
        spark(self.0.path(), &format!("{PRELUDE}\nCOLUMNS = '{COLUMNS}'\n{code}"))
    }

    fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.0.path().join(path)).unwrap()
    }

    /// Reads `from`, which must hold the sample `copies` times.
    #[track_caller]
    fn holds_sample(&self, from: &str, copies: usize) {
        self.copy(from, "path: back.parquet").expect(0);
        self.python(&format!(
            "a, b = pa.concat_tables([pq.read_table('in/sample.parquet')] * {copies}), pq.read_table('out/back.parquet')
a, b = a.sort_by('id'), b.sort_by('id').cast(a.schema)
for name in a.column_names: assert a[name].equals(b[name]), (name, a[name], b[name])"
        ));
    }

    /// The rows of `from` as CSV, without the header.
    #[track_caller]
    fn rows(&self, from: &str) -> String {
        self.copy(from, "path: rows.csv, csv: { header: false, null_text: NULL!, delimiter: ';', quote: \"'\" }")
            .expect(0);
        self.read("out/rows.csv").trim_end().replace("NULL!", "NULL").replace('\'', "")
    }

    /// Reads `from` in three splits, and returns how many rows, and how many different values, its first column has.
    #[track_caller]
    fn split(&self, from: &str) -> String {
        let job = self.0.job_with("parallelism: 3", from, "path: split, format: parquet, mode: replace");
        assert_eq!(job.apply().succeeded()["splits"], 3);
        self.python("print(*db.sql(\"select count(*), count(distinct #1) from 'out/split/*.parquet'\").fetchone())")
    }

    /// Cuts of `whole` at each of `lengths` are errors, and leave no target.
    #[track_caller]
    fn refuses_cuts(&self, whole: &[u8], lengths: impl IntoIterator<Item = usize>, name: &str, settings: &str) {
        for length in lengths {
            self.write(&format!("in/{name}"), &whole[..length]);
            self.copy(&format!("path: {name}, {settings}"), "path: cut.csv").failed(&[name, "truncated"]);
        }
        assert!(!self.list("out").contains(&"cut.csv".into()));
    }

    /// A byte changed in any of `tries` places gives rows or an error that names the file, and never a crash.
    #[track_caller]
    fn survives_damage(&self, whole: &[u8], tries: usize, name: &str, settings: &str) {
        let mut jobs = String::from("jobs:\n");
        for at in 0..tries {
            let mut bytes = whole.to_vec();
            bytes[at * whole.len() / tries] ^= [0xFF, 0x80, 0x01, 0x7E][at % 4];
            self.write(&format!("in/{at}-{name}"), bytes);
            jobs += &format!(
                "  j{at}: {{ from: {{ link: src, path: {at}-{name}, {settings} }}, \
                 to: {{ link: dst, path: damaged/{at}.csv, mode: replace }} }}\n"
            );
        }
        let report = self.0.write("job.yaml", &jobs).apply().expect(1).json();
        for error in report["jobs"].as_array().unwrap().iter().filter_map(|job| job["error"].as_str()) {
            assert!(error.contains(name) && !error.contains("internal error"), "{error}");
        }
    }
}
