//! ORC as Spark, Hive's serde and pyarrow write it.

use super::{SCHEMA, sample};
use crate::files::Lake;

#[test]
fn every_compression_of_spark_and_hive_is_read() {
    let lake = sample();
    lake.spark(
        "for codec in ['none', 'zlib', 'snappy', 'lzo', 'lz4', 'zstd']:
    sample().write.option('compression', codec).orc(f'in/spark/{codec}')
spark.conf.set('spark.sql.orc.impl', 'hive')
sample().toDF(*[f'_col{at}' for at in range(11)]).write.orc('in/hive')",
    );
    lake.holds_sample("path: spark", 6);
    lake.holds_sample(&format!("path: hive, {SCHEMA}"), 1);
    assert_eq!(lake.rows("path: hive, schema: { id: int }"), "0\n1\n2\n3\n4\n5\n6\n7\n8\n9");
}

#[test]
fn nested_and_ancient_values_are_what_spark_shows() {
    let lake = Lake::new();
    lake.spark(
        r#"sql("""select date'0001-01-01' d, timestamp'1582-10-04 23:59:59.999999' t, timestamp_ntz'1000-01-01 00:00:00' z,
    array(1, null) a, map('k', array(named_struct('n', 1.50, 't', timestamp'1000-03-01 12:00:00'))) m""").write.orc('in/t')"#,
    );
    let row = r#"0001-01-01;1582-10-04 23:59:59.999999;1000-01-01 00:00:00;[1,null];{"k":[{"n":1.50,"t":"1000-03-01 12:00:00"}]}"#;
    assert_eq!(lake.rows("path: t"), row);
}

#[test]
fn a_timestamp_is_the_time_that_its_writers_clock_showed() {
    let times = [
        "0001-01-01 00:00:00",
        "1850-06-01 12:00:00",
        "1969-12-31 20:00:00.250000",
        "1970-01-01 03:00:00.250000",
        "2024-07-01 12:00:00.000001",
        "2200-07-01 12:00:00",
    ];
    let lake = Lake::new();
    lake.spark(&format!(
        "jvm = spark._jvm
zones, orc = jvm.java.util.TimeZone, jvm.org.apache.orc
try:
    for at, zone in enumerate(['America/Los_Angeles', 'GMT+08:00']):
        zones.setDefault(zones.getTimeZone(zone))
        schema = orc.TypeDescription.fromString('struct<t:timestamp>')
        options = orc.OrcFile.writerOptions(spark._jsc.hadoopConfiguration()).setSchema(schema)
        writer, batch = orc.OrcFile.createWriter(jvm.org.apache.hadoop.fs.Path(f'{{here}}/in/{{at}}.orc'), options), schema.createRowBatch()
        from py4j.java_gateway import get_field, set_field
        for row, text in enumerate({times:?}): get_field(batch, 'cols')[0].set(row, jvm.java.sql.Timestamp.valueOf(text))
        set_field(batch, 'size', row + 1)
        writer.addRowBatch(batch)
        writer.close()
finally:
    zones.setDefault(zones.getTimeZone('UTC'))"
    ));
    for name in ["0.orc", "1.orc"] {
        assert_eq!(lake.rows(&format!("path: {name}")), times.join("\n"));
    }
}

#[test]
fn pyarrows_files_are_split_by_stripes() {
    let lake = sample();
    lake.python(
        "from pyarrow import orc
orc.write_table(pq.read_table('in/sample.parquet'), 'in/sample.orc')
orc.write_table(pa.table({'id': [id * 7919 % 100003 for id in range(60000)]}), 'in/t.orc', stripe_size=8192)
union = pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(['a', 'b'])])
orc.write_table(pa.table({'u': union, 'i': pa.array([1000, None], pa.timestamp('ns', 'UTC')),
    'l': pa.array([[-1, -100], [None, -1500000000]], pa.list_(pa.timestamp('ns')))}), 'in/u.orc')
orc.write_table(pa.table({name: [1] for name in 'operation originalTransaction bucket rowId currentTransaction row'.split()}), 'in/acid.orc')",
    );
    lake.holds_sample("path: sample.orc", 1);
    assert_eq!(lake.split("path: t.orc"), "60000 60000");
    let before_1970 =
        r#"["1969-12-31 23:59:59.999999999","1969-12-31 23:59:59.999999900"] [null,"1969-12-31 23:59:58.500000"]"#;
    assert_eq!(lake.rows("path: u.orc, columns: [l]").replace('\n', " "), before_1970);
    assert_eq!(lake.rows("path: u.orc, columns: [u, i]"), "1;1970-01-01 00:00:00.000001+00:00\n\"b\";NULL");
    lake.copy("path: acid.orc", "path: t.csv").failed(&["ACID"]);
    let whole = lake.bytes("in/t.orc");
    lake.refuses_cuts(&whole, [0, 3, whole.len() / 2, whole.len() - 1], "cut.orc", "format: orc");
}

#[test]
fn the_lengths_of_lists_are_checked_before_room_is_made() {
    let lake = Lake::new();
    lake.python(
        "import random
from pyarrow import orc
random.seed(1)
lengths = [*range(600), *range(600, 0, -3), *[id * id for id in range(40)], *[5] * 700]
lengths += [random.choice([1, 2, 3] * 20 + [3000]) for _ in range(2000)]
for version in ['0.11', '0.12']:
    orc.write_table(pa.table({'l': [[True] * n for n in lengths]}), f'in/{version}.orc', file_version=version)
orc.write_table(pa.table({'l': [[7] * n for n in [256, 1, 258, 3]]}), 'in/t.orc')
whole, run = open('in/t.orc', 'rb').read(), bytes.fromhex('5e03 0100 0001 0102 0003')
assert whole.count(run) == 1
open('in/t.orc', 'wb').write(whole.replace(run, bytes.fromhex('7e00 0000 0100 0000 0000')))",
    );
    assert_eq!(lake.copy("path: '0.*'", "path: t.csv").written(), 2 * 3540);
    lake.copy("path: t.orc", "path: t.csv").failed(&["t.orc", "lists are longer"]);
}

#[test]
fn damage_is_no_crash() {
    let lake = sample();
    for compression in ["uncompressed", "snappy"] {
        lake.python(&format!(
            "from pyarrow import orc
t = pq.read_table('in/sample.parquet').append_column('list', [[[id, None] for id in range(10)]])
orc.write_table(t, 'in/t.orc', compression='{compression}')"
        ));
        lake.survives_damage(&lake.bytes("in/t.orc"), 60, "t.orc", "format: orc");
    }
}
