//! Parquet as pyarrow and DuckDB write and read it.

use super::Lake;

const TYPES: &str = r#"
from decimal import Decimal as D
import uuid
columns = {f'{t}': pa.array([0, None, 2 ** (t.bit_width - ('u' not in str(t))) - 1], t) for t in
    [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]}
columns |= {f'{t}': pa.array([-1001, None, 1234567891], t) for unit in ['ms', 'us', 'ns'] for t in
    [pa.timestamp(unit), pa.timestamp(unit, 'UTC')]}
columns |= {f'{t}': pa.array([0, None, 1234567], t) for t in [pa.time32('ms'), pa.time64('us'), pa.time64('ns'), pa.date32()]}
columns |= {f'{t}': pa.array([0.1, None, float('-inf')], t) for t in [pa.float32(), pa.float64()]}
columns |= {
    'small': pa.array([D('-0.05'), None, D('1.5')], pa.decimal128(5, 2)),
    'wide': pa.array([D('-0.05'), None, D('9' * 70 + '.123456')], pa.decimal256(76, 6)),
    'text': ['', None, 'é'], 'bytes': [b'', None, b'\xff'], 'flag': [True, None, False],
    'uuid': pa.array([uuid.UUID(int=7).bytes, None, bytes(16)], pa.uuid()), 'json': pa.array(['{"a": 1}', None, '2'], pa.json_()),
}
t = pa.table(columns)
t = t.append_column(pa.field('required', pa.int64(), False), [[1, 2, 3]])
pq.write_table(t, 'in/t.parquet')"#;

#[test]
fn parquet_to_parquet_keeps_types_and_values() {
    let lake = Lake::new();
    lake.python(TYPES);
    let compare = |path: &str, copies: usize| {
        lake.python(&format!(
            "a, b = pa.concat_tables([pq.read_table('in/t.parquet')] * {copies}), pq.read_table('out/{path}')
assert a.schema == b.schema, (a.schema, b.schema)
for name in a.column_names: assert a[name].equals(b[name]), (name, a[name], b[name])"
        ))
    };
    for (path, format) in [("t.parquet", ""), ("t", ", format: parquet")] {
        for copies in 1..=2 {
            lake.copy("path: t.parquet", &format!("path: {path}{format}, mode: append")).expect(0);
            compare(path, copies);
        }
    }
    lake.python("import shutil; shutil.copy('in/t.parquet', 'out/theirs.parquet')");
    lake.copy("path: t.parquet", "path: theirs.parquet, mode: append").expect(0);
    compare("theirs.parquet", 2);
}

#[test]
fn arrow_only_and_nested_types_are_read() {
    let lake = Lake::new();
    lake.python(
        r#"
from datetime import date
pq.write_table(pa.table({
    'dictionary': pa.array(['a']).dictionary_encode(), 'large': pa.array(['b'], pa.large_string()),
    'view': pa.array(['c'], pa.string_view()), 'half': pa.array([1.5]).cast(pa.float16()), 'nothing': pa.nulls(1),
    'fixed': pa.array([b'ab'], pa.binary(2)), 'span': pa.array([-1500], pa.duration('ms')),
    'list': [[1, None]], 'struct': [{'d': date(2024, 1, 2), 'b': b'\1', 'l': [], 's': '"'}],
    'map': pa.array([[(1, float('nan'))]], pa.map_(pa.int8(), pa.float64())),
}), 'in/t.parquet', compression='brotli')"#,
    );
    lake.copy("path: t.parquet", "path: t.parquet").expect(0);
    let row = r#"a|b|c|1.5|NULL|b'ab'|-00:00:01.5|[1,null]|{"d":"2024-01-02","b":"\\x01","l":[],"s":"\""}|{"1":"NaN"}"#;
    assert_eq!(lake.loaded().lines().nth(1), Some(row.replace("01.5", "01.500000").as_str()));
    lake.python("import shutil; shutil.copy('in/t.parquet', 'out/t.parquet')");
    lake.copy("path: t.parquet", "path: t.parquet, mode: append").failed(&["cannot append"]);
}

#[test]
fn what_duckdb_writes_is_read() {
    let lake = Lake::new();
    lake.python(
        r#"db.sql("""copy (select interval '14 months 3 days 4.5 seconds' i, uuid '00000000-0000-0000-0000-000000000007' u,
        '-infinity'::date d, 'infinity'::timestamp t, 'x'::enum('x') e, 1.5::decimal(4,1) n, 'same' s from range(1000))
        to 'in/t.parquet' (compression lz4)""")"#,
    );
    lake.copy("path: t.parquet", "path: t.csv").expect(0);
    let row =
        "1 year 2 mons 3 days 00:00:04.500000,00000000-0000-0000-0000-000000000007,-infinity,infinity,x,1.5,same\n";
    assert_eq!(lake.read("out/t.csv"), format!("i,u,d,t,e,n,s\n{}", row.repeat(1000)));
    lake.copy("path: t.parquet", "path: t.parquet").failed(&["-infinity", "`d`", "row 1", "to.types"]);
}

#[test]
fn no_digit_of_a_time_is_dropped() {
    let lake = Lake::new();
    let int96 = |values: &str| {
        lake.python(&format!(
            "from datetime import datetime
pq.write_table(pa.table({{'at': {values}}}), 'in/t.parquet', use_deprecated_int96_timestamps=True)"
        ))
    };
    int96("[datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999999)]");
    lake.copy("path: t.parquet", "path: t.parquet").expect(0);
    assert_eq!(lake.loaded(), "at timestamp[us]\n0001-01-01 00:00:00\n9999-12-31 23:59:59.999999");

    int96("pa.array([1], pa.timestamp('ns'))");
    lake.copy("path: t.parquet", "path: t.parquet").failed(&["00:00:00.000000001", "digits would be lost", "to.types"]);
    lake.copy("path: t.parquet", "path: t.parquet, types: { at: 'timestamp[ns]' }").expect(0);
    lake.copy("path: ../out/t.parquet", "path: t.csv").expect(0);
    assert_eq!(lake.read("out/t.csv"), "at\n1970-01-01 00:00:00.000000001\n");
}

#[test]
fn declared_types_and_compression_are_heeded() {
    let lake = Lake::new();
    lake.write("in/t.csv", "a,b,c,d,e\n1.5,1.50,007,2024-01-02,2\n");
    let types = "types: { a: double, b: 'varchar(4)', c: smallint, d: timestamptz, e: 'NUMERIC(50, 1)' }";
    for (setting, name) in [("", "SNAPPY"), ("none", "UNCOMPRESSED"), ("gzip", "GZIP"), ("zstd", "ZSTD")] {
        let compression = if setting.is_empty() { String::new() } else { format!(", compression: {setting}") };
        lake.copy("path: t.csv", &format!("path: t.parquet, {types}{compression}")).expect(0);
        assert_eq!(lake.python("print(pq.read_metadata('out/t.parquet').row_group(0).column(0).compression)"), name);
    }
    let expected = "a double, b string, c int16, d timestamp[us, tz=UTC], e decimal256(50, 1)";
    assert_eq!(lake.loaded(), format!("{expected}\n1.5|1.50|7|2024-01-02 00:00:00+00:00|2.0"));
    lake.copy("path: t.csv", "path: t.csv, types: { a: bigint }").failed(&["1.5", "`a`"]);
    lake.copy("path: t.csv", "path: t.parquet, types: { a: money }").failed(&["money", "decimal(p,s)"]);
}

#[test]
fn a_set_is_matched_by_name_and_split_by_row_groups() {
    let lake = Lake::new();
    lake.python(
        "pq.write_table(pa.table({'id': pa.array(range(9000), pa.int32()), 'x': ['a'] * 9000}), 'in/a.parquet', row_group_size=500)
pq.write_table(pa.table({'X': pa.nulls(1), 'id': [2 ** 40]}), 'in/b.parquet')",
    );
    let job = lake.0.job_with("parallelism: 3", "path: ., columns: [x, id]", "path: t, format: parquet, mode: replace");
    assert_eq!(job.apply().succeeded()["splits"], 3);
    let totals = "print(db.sql(\"select count(distinct id), count(x), max(id) from 'out/**/*.parquet'\").fetchone())";
    assert_eq!(lake.python(totals), "(9001, 9000, 1099511627776)");

    lake.python("pq.write_table(pa.table({'x': [1], 'id': [1]}), 'in/b.parquet')");
    lake.copy("path: .", "path: t.csv").failed(&["`x`", "b.parquet"]);
    lake.python("os.truncate('in/a.parquet', 5000)");
    lake.copy("path: a.parquet", "path: t.csv").failed(&["a.parquet", "truncated"]);
}
