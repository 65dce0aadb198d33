//! Writing CSV that reads back the same.

use super::{Lake, warnings};
use crate::support::assert_mentions;

const TABLE: &str = r#"
from datetime import date, datetime
from decimal import Decimal
texts = ['', None, 'null', '\\N', 'a,b;c\td|e', 'x\r\ny\r', '"', "'", ' pad ', '=1+1', '\x01', 'Zoë', '\\.']
n = len(texts)
pq.write_table(pa.table({
    'id': range(n), 'a "b"; c': texts, 'price': pa.array([Decimal('-1234.50')] * n, pa.decimal128(18, 2)),
    'day': [date(2024, 4, 3)] * n, 'at': [datetime(2024, 4, 3, 1, 2, 3, 4)] * n, 'raw': [b'\0\xff', b''] + [None] * (n - 2),
}), 'in/t.parquet')"#;

#[test]
fn every_setting_reads_back_the_same() {
    let lake = Lake::new();
    lake.python(TABLE);
    let cases = [
        ("t.csv", ""),
        ("t.tsv", ""),
        ("t.csv.gz", "null_text: '\\N'"),
        ("t.csv.zst", "delimiter: ';', decimal: ',', date_format: '%d.%m.%Y'"),
        ("t.csv", "decimal: ',', quote: \"'\", encoding: windows-1252"),
        ("t.csv", "encoding: utf-16le, date_format: '%m/%d/%Y %H:%M:%S%.f'"),
    ];
    for (name, settings) in cases {
        let keys = |folder| format!("path: {folder}{name}, csv: {{ {settings} }}");
        lake.copy("path: t.parquet", &keys("")).expect(0);
        let day = if settings.contains("%H") { ", day: date" } else { "" };
        lake.copy(&keys("../out/"), &format!("path: t.parquet, types: {{ raw: binary{day} }}")).expect(0);
        let same = "print(pq.read_table('in/t.parquet').equals(pq.read_table('out/t.parquet')))";
        assert_eq!(lake.python(same), "True", "{name} {settings}\n{}", lake.loaded());
    }
}

#[test]
fn other_programs_read_what_is_written() {
    let lake = Lake::new();
    lake.python(TABLE);
    for compression in ["none", "gzip", "zstd"] {
        lake.copy("path: t.parquet", &format!("path: t, format: csv, compression: {compression}")).expect(0);
        let same = "import pyarrow.csv
[part] = os.listdir('out/t')
options = pa.csv.ConvertOptions(null_values=[''], strings_can_be_null=True, quoted_strings_can_be_null=False)
t = pa.csv.read_csv('out/t/' + part, parse_options=pa.csv.ParseOptions(newlines_in_values=True), convert_options=options)
print(t.select([0, 1, 3]).equals(pq.read_table('in/t.parquet').select([0, 1, 3])))";
        assert_eq!(lake.python(same), "True");
    }
}

#[test]
fn rows_of_nulls_are_written_with_a_warning() {
    let lake = Lake::new();
    lake.python("pq.write_table(pa.table({'a': [None, 'x;y', '', ' ', None]}), 'in/t.parquet')");
    assert_mentions(&warnings(&lake.copy("path: t.parquet", "path: t.csv")), &["empty_rows: keep"]);
    lake.copy("path: ../out/t.csv, csv: { empty_rows: keep }", "path: t.parquet").expect(0);
    assert_eq!(lake.loaded(), "a string\nNULL\nx;y\n\n \nNULL");
    assert_eq!(lake.copy("path: t.parquet", "path: t.csv, csv: { empty_rows: skip, header: false }").written(), 3);
    assert_eq!(lake.read("out/t.csv"), "\"x;y\"\n\"\"\n\" \"\n");
}

#[test]
fn a_value_that_the_settings_cannot_express_is_refused() {
    let lake = Lake::new();
    lake.write("in/t.csv", "id,name,at\n7,\"中,文\",2024-01-01 10:11:12\n");
    for (setting, value) in [("encoding", "latin1"), ("quote", "''"), ("date_format", "'%d/%m/%Y %H:%M'")] {
        let to = format!("path: t.csv, csv: {{ {setting}: {value} }}");
        lake.copy("path: t.csv", &to).failed(&["id = 7", &format!("csv.{setting}")]);
    }
    assert_eq!(lake.list("out"), ["_engine"]);
}

#[test]
fn append_follows_the_existing_file() {
    let lake = Lake::new();
    lake.write("in/t.csv", "id,price\n2,2.5\n").write("out/t.csv", "\u{feff}Price;note;ID\r\n1,5;x;1");
    lake.copy("path: t.csv", "path: t.csv, mode: append").expect(0);
    assert_eq!(lake.read("out/t.csv"), "\u{feff}Price;note;ID\r\n1,5;x;1\r\n2,5;;2\r\n");

    for old in ["id,price", "id,price\n"] {
        lake.write("out/t.csv", old).copy("path: t.csv", "path: t.csv, mode: append").expect(0);
        assert_eq!(lake.read("out/t.csv"), "id,price\n2,2.5\n");
    }
    lake.write("out/t.csv", "id\n1\n").copy("path: t.csv", "path: t.csv, mode: append").failed(&["no column `price`"]);
    lake.write("out/t.csv", "id,price\n1,\"2\n").copy("path: t.csv", "path: t.csv, mode: append").failed(&["quote"]);

    for _ in 0..2 {
        lake.copy("path: t.csv", "path: t.csv.gz, mode: append").expect(0);
    }
    assert_eq!(lake.python("print(db.sql(\"select count(*) from 'out/t.csv.gz'\").fetchone()[0])"), "2");
}

#[test]
fn a_first_value_is_not_taken_for_a_preamble() {
    let lake = Lake::new();
    for value in ["sep=", "\u{feff}x"] {
        lake.write("in/t.csv", format!("a,b\n{value},\ny,z\n"));
        lake.copy("path: t.csv", "path: t.csv, csv: { header: false }").expect(0);
        lake.copy("path: ../out/t.csv, csv: { header: false }", "path: back.csv").expect(0);
        assert_eq!(lake.read("out/back.csv").replace('"', ""), format!("column_1,column_2\n{value},\ny,z\n"));
    }
}
