//! Parquet as Spark and Hive's serde write it.

use super::sample;
use crate::files::{Lake, warnings};
use crate::support::assert_mentions;

/// Writes `rows` by Spark, by Spark in its legacy forms, and by Hive's serde.
const WRITERS: &str = "
rows.write.parquet('in/spark')
spark.conf.set('spark.sql.parquet.writeLegacyFormat', 'true')
for kind in ['datetime', 'int96']: spark.conf.set(f'spark.sql.parquet.{kind}RebaseModeInWrite', 'LEGACY')
rows.write.parquet('in/legacy')
spark.conf.set('spark.sql.hive.convertMetastoreParquet', 'false')
columns = ', '.join(f'{name} {ty}' for name, ty in rows.dtypes)
rows.write.insertInto(table('in/hive', columns, 'stored as parquet'))
";
const FOLDERS: [&str; 3] = ["spark", "legacy", "hive"];

#[test]
fn int96_and_decimals_are_read_and_followed() {
    let lake = sample();
    lake.spark(&format!("rows = sample(){WRITERS}"));
    lake.python(
        "import glob, shutil
for name in ['spark', 'legacy', 'hive']:
    [part] = glob.glob(f'in/{name}/part*')
    assert pq.read_metadata(part).schema.column(9).physical_type == 'INT96'
    os.makedirs(f'out/all/{name}')
    for path in [f'out/all/{name}/part-0.parquet', f'out/all/{name}.parquet']: shutil.copy(part, path)",
    );
    for name in FOLDERS {
        lake.holds_sample(&format!("path: {name}, format: parquet"), 1);
        for path in [format!("all/{name}"), format!("all/{name}.parquet")] {
            lake.copy("path: sample.parquet", &format!("path: {path}, format: parquet, mode: append")).expect(0);
        }
    }
    lake.holds_sample("path: ../out/all", 12);
    lake.spark(
        "got, wanted = shown(spark.read.option('recursiveFileLookup', 'true').parquet('out/all')), shown(sample())
assert got == [row for row in wanted for _ in range(12)], got
spark.conf.set('spark.sql.hive.convertMetastoreParquet', 'false')
assert shown(spark.table(table('out/all/hive', COLUMNS, 'stored as parquet'))) == got[::6]",
    );
    lake.write("in/old.csv", "id,day\n1,1500-01-01\n");
    lake.copy("path: old.csv", "path: all/legacy.parquet, mode: append").failed(&["1500-01-01", "Julian"]);
}

#[test]
fn nested_and_ancient_values_are_what_their_writer_shows() {
    let lake = Lake::new();
    lake.spark(&format!(
        r#"rows = sql("""select date'0001-01-01' d, timestamp'1582-10-04 23:59:59.999999' t, array(1, null) a,
    map('k', array(named_struct('n', 1.50, 't', timestamp'1000-03-01 12:00:00'))) m, named_struct('d', date'1500-02-28') s"""){WRITERS}
spark.conf.set('spark.sql.session.timeZone', 'America/Los_Angeles')
for kind in ['INT96', 'TIMESTAMP_MICROS']:
    spark.conf.set('spark.sql.parquet.outputTimestampType', kind)
    sql("select timestamp'0001-01-02 00:00:00Z' a, timestamp'1850-06-01 00:00:00Z' b, timestamp'1950-06-01 00:00:00Z' c").write.parquet(f'in/{{kind}}')"#
    ));
    let row = r#"0001-01-01;1582-10-04 23:59:59.999999;[1,null];{"k":[{"n":1.50,"t":"1000-03-01 12:00:00"}]};{"d":"1500-02-28"}"#;
    for name in FOLDERS {
        assert_eq!(lake.rows(&format!("path: {name}, format: parquet")), row, "{name}");
    }
    assert_mentions(&warnings(&lake.0.apply()), &["Julian"]);
    for kind in ["INT96", "TIMESTAMP_MICROS"] {
        let read = lake.rows(&format!("path: {kind}")).replace("+00:00", "");
        assert_eq!(read, "0001-01-02 00:00:00;1850-06-01 00:00:00;1950-06-01 00:00:00");
    }
}

#[test]
fn a_decimal_in_more_bytes_than_it_needs_is_followed() {
    let lake = Lake::new();
    lake.python("db.sql(\"copy (select 1.5::decimal(20,2) n) to 'out/t.parquet'\")");
    lake.write("in/t.csv", "n\n-2.25\n").copy("path: t.csv", "path: t.parquet, mode: append").expect(0);
    assert_eq!(
        lake.python("print(*db.sql(\"select list(n::text order by n desc) from 'out/t.parquet'\").fetchone()[0])"),
        "1.50 -2.25"
    );
}

#[test]
fn a_schema_finds_columns_by_name_in_files_of_any_age() {
    let lake = Lake::new();
    lake.python(
        "pq.write_table(pa.table({'ID': [1], 'gone': [0]}), 'in/a.parquet')
pq.write_table(pa.table({'new': ['x'], 'id': [2]}), 'in/b.parquet')",
    );
    assert_eq!(lake.rows("path: ., schema: { id: int, new: string }"), "1;NULL\n2;x");
    assert_eq!(lake.rows("path: ., schema: { new: string }"), "NULL\nx");
    lake.copy("path: ., schema: { di: int }", "path: t.csv").failed(&["`di`", "no file"]);
}

#[test]
fn a_damaged_file_is_no_crash() {
    let lake = Lake::new();
    let row = |id: usize| {
        let quarters = if id.is_multiple_of(5) { String::new() } else { format!("{:?}", id as f64 / 4.0) };
        format!("{id},{},{quarters}\n", "ab".repeat(id % 4))
    };
    lake.write("in/t.csv", format!("id,s,d\n{}", String::from_iter((0..40).map(row))));
    lake.copy("path: t.csv", "path: t.parquet, compression: none").expect(0);
    lake.survives_damage(&lake.bytes("out/t.parquet"), 400, "t.parquet", "format: parquet");
}
