//! SequenceFiles, against Hadoop's and Hive's classes in Spark, and against the bytes of Sqoop's records.

use super::{SCHEMA, sample};
use crate::files::Lake;
use crate::support::{Db, Kind, Project};

const CODECS: [(&str, &str); 4] = [("deflate", "Default"), ("gzip", "Gzip"), ("bzip2", "BZip2"), ("snappy", "Snappy")];

#[test]
fn hive_reads_our_rows_and_we_read_its_under_every_codec() {
    let lake = sample();
    lake.copy("path: sample.parquet", "path: ours, format: sequence, mode: append").expect(0);
    for (compression, _) in CODECS {
        for unit in ["block", "record"] {
            let to =
                format!("path: ours, format: sequence, compression: {compression}, sequence: {{ compress: {unit} }}");
            lake.copy("path: sample.parquet", &format!("{to}, mode: append")).expect(0);
        }
    }
    lake.spark(&format!(
        "ours, theirs = (table(folder, COLUMNS, f'{{ESCAPED}} stored as sequencefile') for folder in ['out/ours', 'in/hive'])
got, wanted = shown(spark.table(ours)), shown(sample())
assert got == [row for row in wanted for _ in range(9)], got
sample().write.insertInto(theirs)
hadoop, conf = spark._jvm.org.apache.hadoop, spark._jsc.hadoopConfiguration()
files, key, value = hadoop.io.SequenceFile, hadoop.io.IntWritable(7), hadoop.io.Text()
[part] = [name for name in os.listdir('in/hive') if name.startswith('part')]
fs = hadoop.fs.FileSystem.getLocal(conf)
for _, name in {CODECS:?}:
    for unit in ['BLOCK', 'RECORD']:
        codec = hadoop.io.compress.CompressionCodecFactory(conf).getCodecByName(name + 'Codec')
        reader = files.Reader(fs, hadoop.fs.Path(f'{{here}}/in/hive/{{part}}'), conf)
        path, kind = hadoop.fs.Path(f'{{here}}/in/hadoop/{{name}}{{unit}}.seq'), files.CompressionType.valueOf(unit)
        writer = files.createWriter(fs, conf, path, key.getClass(), value.getClass(), kind, codec)
        while reader.next(hadoop.io.BytesWritable(), value):
            writer.append(key, value)
            writer.sync()
        writer.close()"
    ));
    lake.holds_sample(&format!("path: hive, format: sequence, {SCHEMA}"), 1);
    lake.holds_sample(&format!("path: hadoop, {SCHEMA}"), 8);
    lake.holds_sample(&format!("path: ../out/ours, {SCHEMA}"), 9);
}

#[test]
fn a_zstd_block_is_four_frames() {
    let lake = Lake::new();
    lake.write("in/t.csv", "id,s\n1,a\n").copy("path: t.csv", "path: t.seq, compression: zstd").expect(0);
    let parts = lake.python(
        r#"import cramjam
whole = open('out/t.seq', 'rb').read()
block = whole.rsplit(whole.split(b'Codec')[1][4:20], 1)[1]
assert b'\x01\x01\x2corg.apache.hadoop.io.compress.ZStandardCodec' in whole
rest = block[1:]
while rest:
    print(bytes(cramjam.zstd.decompress(rest[1:1 + rest[0]])).hex(), end=' ')
    rest = rest[1 + rest[0]:]"#,
    );
    assert_eq!(parts, "04 00000000 04 03310161");
    assert_eq!(lake.rows("path: ../out/t.seq"), "1;a");
}

/// A file of Sqoop's, with each record given in hex.
fn sqoop_file(records: &[&str]) -> Vec<u8> {
    let mut file = b"SEQ\x06\x21org.apache.hadoop.io.LongWritable\x06orders\0\0\0\0\0\0sixteen bytes...".to_vec();
    for (key, record) in (0u64..).zip(records) {
        let digits = record.replace(' ', "");
        let value = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap());
        file.extend([8 + value.len() as u32, 8].map(u32::to_be_bytes).as_flattened());
        file.extend(key.to_be_bytes().into_iter().chain(value));
    }
    file
}

#[test]
fn sqoops_records_are_read_and_written_byte_for_byte() {
    let lake = Lake::new();
    let theirs = sqoop_file(&[
        "00 00000007  00 02 c3a9  00 00000002 01 ffffffffffffff6a  00 3fc00000  00 01  00 0000000005265c00 \
         00 fffffffffffffe0c 1dcd68e8  00 00000000000003e9  00 00000001 ff",
        "00 fffffff9  00 00  00 00000002 00 15 313030303030303030303030303030303030303030  01 01 01 01 01 01",
    ]);
    lake.write("in/t.seq", &theirs);
    let from = "path: t.seq, schema: { id: int, s: string, n: 'decimal(30,2)', f: float, b: boolean, day: date, \
                at: timestamp, t: time, raw: binary }";
    let rows = "7;é;-1.50;1.5;true;1970-01-02;1969-12-31 23:59:59.500001;00:00:01.001000;\\xff\n\
                -7;;1000000000000000000.00;NULL;NULL;NULL;NULL;NULL;NULL";
    assert_eq!(lake.rows(from), rows);
    let to = "path: t.seq, sequence: { record_class: orders }, mode: append";
    lake.copy(from, to).expect(0);
    let (ours, marker) = (lake.bytes("out/t.seq"), 51..67);
    assert_eq!([&ours[..marker.start], &ours[marker.end..]], [&theirs[..marker.start], &theirs[marker.end..]]);
    lake.copy(from, to).expect(0);
    assert_eq!(lake.rows(&from.replace("t.seq", "../out/t.seq")), [rows; 2].join("\n"));

    lake.copy("path: t.seq", "path: t.csv").failed(&["\"orders\"", "from.schema"]);
    lake.copy(&from.replace("id: int", "id: bigint"), "path: t.csv").failed(&["does not match", "t.seq, row 1"]);
    lake.copy(&format!("{from}, columns: [id]"), to).failed(&["do not have the job's columns"]);
    lake.copy(from, "path: t.seq, mode: append").failed(&["\"orders\"", "record_class"]);
}

#[test]
fn a_record_that_does_not_match_can_be_a_reject() {
    let db = Db::new(Kind::Postgres);
    let project = Project::between("file:.", &db.url());
    std::fs::write(project.path().join("t.seq"), sqoop_file(&["00 00000001", "00 0002", "00 00000003"])).unwrap();
    let job = project.job_with("max_rejects: 1", "path: t.seq, schema: { id: int }", "table: t, mode: replace");
    assert_eq!(job.apply().succeeded()["rows_rejected"], 1);
    assert_eq!(db.sql("select id from t order by id"), "1\n3");
}

#[test]
fn files_are_split_at_their_markers_and_never_read_short() {
    let lake = Lake::new();
    let text: String = (0..12_000).map(|id| format!("{id},{id:x>90}\n")).collect();
    lake.write("in/t.csv", format!("id,s\n{text}"));
    for compression in ["none", "snappy"] {
        lake.copy("path: t.csv", &format!("path: t.seq, compression: {compression}")).expect(0);
        assert_eq!(lake.split("path: ../out/t.seq"), "12000 12000");
        let whole = lake.bytes("out/t.seq");
        lake.refuses_cuts(&whole, [0, 30, whole.len() - 50, whole.len() - 1], "cut.seq", "format: sequence");
        lake.write("out/cut.seq", &whole[..whole.len() - 1]);
        lake.copy("path: t.csv", "path: cut.seq, mode: append").failed(&["cut.seq", "truncated"]);
    }
}

#[test]
fn damage_is_no_crash() {
    let lake = sample();
    for settings in ["sequence: { record_class: t }", "compression: snappy"] {
        lake.copy("path: sample.parquet", &format!("path: t.seq, {settings}")).expect(0);
        lake.survives_damage(&lake.bytes("out/t.seq"), 40, "t.seq", SCHEMA);
    }
}
