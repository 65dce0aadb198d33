//! Avro, against fastavro and Java's library in Spark.

use super::sample;
use crate::files::{Lake, warnings};
use crate::support::assert_mentions;

const CODECS: [(&str, &str); 5] =
    [("none", "null"), ("gzip", "deflate"), ("snappy", "snappy"), ("zstd", "zstandard"), ("bzip2", "bzip2")];

/// Writes `rows` under a record of `fields`, which are pairs of a name and a type.
fn write(lake: &Lake, path: &str, fields: &str, rows: &str, settings: &str) {
    lake.python(&format!(
        "import fastavro, uuid
from datetime import date, time
from decimal import Decimal as D
def logical(plain, name, **more): return dict(type=plain, logicalType=name, **more)
fields = [dict(name=name, type=ty, **dict(more)) for name, ty, *more in {fields}]
rows = [dict(zip([field['name'] for field in fields], row)) for row in {rows}]
with open('{path}', 'wb') as out: fastavro.writer(out, dict(type='record', name='a.Top', fields=fields), rows, {settings})"
    ));
}

#[test]
fn every_codec_goes_both_ways() {
    let lake = sample();
    for (compression, codec) in CODECS {
        for _ in 0..2 {
            let to = format!("path: ours/{codec}.avro, compression: {compression}, mode: append");
            lake.copy("path: sample.parquet", &to).expect(0);
        }
        lake.python(&format!(
            "import fastavro
reader, rows = fastavro.reader(open('out/ours/{codec}.avro', 'rb')), pq.read_table('in/sample.parquet').to_pylist()
got = list(reader)
assert reader.codec == '{codec}' and got == rows * 2, got
with open('in/{codec}.avro', 'wb') as out: fastavro.writer(out, reader.writer_schema, got[:10], '{codec}', sync_interval=99)"
        ));
    }
    lake.holds_sample("path: '*.avro'", 5);
    let counts = lake.spark(
        "avro = spark._jvm.org.apache.avro
for name in os.listdir('out/ours'):
    if name.endswith('.avro'):
        reader = avro.file.DataFileReader(spark._jvm.java.io.File(f'{here}/out/ours/{name}'), avro.generic.GenericDatumReader())
        print(sum(row.get('id') for row in iter(lambda: reader.next() if reader.hasNext() else None, None)), end=' ')",
    );
    assert_eq!(counts, "90 90 90 90 90");
}

#[test]
fn what_hives_serde_writes_is_read() {
    let lake = Lake::new();
    let columns = "c varchar(5), n decimal(20,2), d date, t timestamp, m map<string,array<tinyint>>";
    lake.spark(&format!(
        r#"name = table('in/t', '{columns}', 'stored as avro')
sql(f"insert into {{name}} select 'a', -1.5, date'2024-01-02', timestamp'2024-01-02 03:04:05.678', map('k', array(1Y, null))")"#
    ));
    assert_eq!(
        lake.rows("path: t, format: avro"),
        r#"a;-1.50;2024-01-02;2024-01-02 03:04:05.678000+00:00;{"k":[1,null]}"#
    );
}

#[test]
fn logical_and_nested_types_are_read() {
    let lake = Lake::new();
    let fields = "[('e', dict(type='enum', name='E', symbols=['A', 'B'])), ('again', ['a.E', 'null']),
        ('x', logical('fixed', 'decimal', precision=60, scale=2, size=40) | dict(name='X')), ('u', logical('string', 'uuid')),
        ('t', logical('int', 'time-millis')), ('i', logical('long', 'timestamp-nanos')), ('odd', logical('long', 'unknown')),
        ('span', logical('fixed', 'duration', size=12) | dict(name='S')), ('wide', ['int', 'long']), ('mixed', ['null', 'string', 'int']),
        ('m', dict(type='map', values=dict(type='array', items=['null', logical('int', 'date')]))),
        ('list', dict(type='record', name='L', fields=[dict(name='b', type='bytes'), dict(name='next', type=['null', 'L'])]))]";
    let rows = "[('B', None, D('-' + '9' * 58 + '.01'), uuid.UUID(int=7), time(1, 2, 3, 4000), 1, 5, bytes([1, 0, 0, 0] * 3), 2 ** 40, mixed,
        {'k': [date(2024, 1, 2), None]}, dict(b=b'\\1', next=dict(b=b'', next=None))) for mixed in ['a', 1, None]]";
    write(&lake, "in/t.avro", fields, rows, "");
    let row = |mixed: &str| {
        format!(
            "B;NULL;-{}.01;00000000-0000-0000-0000-000000000007;01:02:03.004000;1970-01-01 00:00:00.000000001+00:00;5;\
             1 mon 1 day 00:00:00.001000;1099511627776;{mixed};{}",
            "9".repeat(58),
            r#"{"k":["2024-01-02",null]};{"b":"\\x01","next":{"b":"\\x","next":null}}"#
        )
    };
    assert_eq!(lake.rows("path: t.avro"), ["\"a\"", "1", "NULL"].map(row).join("\n"));
    assert_eq!(lake.rows("path: t.avro, columns: [wide, e]"), ["1099511627776;B"; 3].join("\n"));
    lake.copy("path: t.avro", "path: t.avro").expect(0);
    assert_eq!(lake.rows("path: ../out/t.avro"), lake.rows("path: t.avro"));
}

#[test]
fn sqoops_files_give_their_dates_and_decimals_back_and_take_more() {
    let lake = Lake::new();
    let fields = "[(name, ['null', ty], ('sqlType', code), ('columnName', column)) for name, ty, code, column in
        [('unit_price', 'string', '2', 'unit price'), ('made', 'long', '91', 'made'), ('at', 'long', '93', 'at')]]";
    write(&lake, "out/t.avro", fields, "[('0.10', 86400000, 1500)]", "");
    lake.write("in/t.csv", "made,unit price\n2024-01-31,7.5\n")
        .copy("path: t.csv", "path: t.avro, mode: append")
        .expect(0);
    assert_eq!(lake.rows("path: ../out/t.avro"), "0.10;1970-01-02;1970-01-01 00:00:01.500000\n7.5;2024-01-31;NULL");
    assert_eq!(
        lake.rows("path: ../out/t.avro, schema: { made: bigint, unit_price: string }"),
        "86400000;0.10\n1706659200000;7.5"
    );
}

#[test]
fn a_writers_marks_say_what_its_times_mean() {
    let lake = Lake::new();
    let fields = "[('d', logical('int', 'date')), ('t', logical('long', 'timestamp-millis'))]";
    for (marks, row) in [
        ("", "0001-01-01;1970-01-01 00:00:00+00:00"),
        ("'org.apache.spark.version': '2.4.8'", "0001-01-03;1970-01-01 00:00:00+00:00"),
        ("'writer.proleptic': 'true', 'writer.time.zone': 'Asia/Shanghai'", "0001-01-01;1970-01-01 08:00:00+00:00"),
    ] {
        write(&lake, "in/t.avro", fields, "[(-719162, 0)]", &format!("metadata={{{marks}}}"));
        assert_eq!(lake.rows("path: t.avro"), row);
    }
}

#[test]
fn append_keeps_the_schema_that_is_there() {
    let lake = Lake::new();
    lake.write("out/t/_SUCCESS", "");
    let fields =
        "[('e', dict(type='enum', name='E', symbols=['A', 'B'])), ('tags', ['null', dict(type='array', items='int')]),
        ('n', [logical('fixed', 'decimal', precision=4, scale=2, size=9) | dict(name='N'), 'null'])]";
    write(&lake, "out/t/first.avro", fields, "[('A', [1], None)]", "");
    let append = |text: &str| lake.write("in/t.csv", text).copy("path: t.csv", "path: t, format: avro, mode: append");
    append("n,e\n-1.5,B\n").expect(0);
    let read = "import fastavro, glob
print(*[tuple(row.values()) for part in sorted(glob.glob('out/t/*.avro')) for row in fastavro.reader(open(part, 'rb'))])";
    assert_eq!(lake.python(read), "('A', [1], None) ('B', None, Decimal('-1.50'))");
    append("e\nC\n").failed(&["\"C\"", "labels"]);
    append("n\n1\n").failed(&["needs a value in `e`"]);
    append("e,tags\nA,[]\n").failed(&["cannot append", "`tags`"]);
}

#[test]
fn names_that_avro_does_not_allow_come_back() {
    let lake = Lake::new();
    lake.write("in/t.csv", "a b,a_b,1st,名\n1,2,3,4\n");
    assert_mentions(&warnings(&lake.copy("path: t.csv", "path: t.avro")), &["`a b`", "`a_b_`", "to.rename"]);
    let names = lake.python("import fastavro; print(*next(fastavro.reader(open('out/t.avro', 'rb'))))");
    assert_eq!(names, "a_b_ a_b _1st _u540D");
    lake.copy("path: t.csv", "path: t.avro, mode: append").expect(0);
    lake.copy("path: ../out/t.avro", "path: t.csv").expect(0);
    assert_eq!(lake.read("out/t.csv"), "a b,a_b,1st,名\n1,2,3,4\n1,2,3,4\n");
}

#[test]
fn blocks_of_any_size_are_split_and_never_read_short() {
    let lake = Lake::new();
    let (fields, rows) = ("[('id', 'long'), ('s', 'string')]", "[(id, 'text') for id in range(70000)]");
    write(&lake, "in/one.avro", fields, rows, "sync_interval=2 ** 30");
    assert_eq!(lake.copy("path: one.avro", "path: t.csv").written(), 70_000);
    write(&lake, "in/t.avro", fields, rows, "'deflate'");
    assert_eq!(lake.split("path: t.avro"), "70000 70000");
    let whole = lake.bytes("in/t.avro");
    lake.refuses_cuts(&whole, [0, 20, whole.len() / 2, whole.len() - 16, whole.len() - 1], "cut.avro", "format: avro");
    lake.write("out/cut.avro", &whole[..whole.len() - 1]);
    lake.copy("path: t.avro", "path: cut.avro, mode: append").failed(&["cut.avro", "truncated"]);

    write(&lake, "in/t.avro", "[('id', 'long')]", "[(1,), (2,)]", "");
    for (count, words) in [(2, "more than the rows"), (6, "does not match")] {
        let mut bytes = lake.bytes("in/t.avro");
        let at = bytes.len() - 20;
        bytes[at] = count;
        lake.write("in/count.avro", bytes).copy("path: count.avro", "path: t.csv").failed(&[words]);
    }
}

#[test]
fn damage_is_no_crash() {
    let lake = sample();
    lake.copy("path: sample.parquet", "path: t.avro, compression: none").expect(0);
    lake.survives_damage(&lake.bytes("out/t.avro"), 60, "t.avro", "format: avro");
}
