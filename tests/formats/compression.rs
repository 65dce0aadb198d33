//! Whole streams, as Hadoop's codecs write and read them.

use crate::files::Lake;

const CODECS: [(&str, &str); 4] = [("gzip", "gz"), ("bzip2", "bz2"), ("snappy", "snappy"), ("deflate", "deflate")];

#[test]
fn hadoop_reads_our_streams_and_we_read_its() {
    let lake = Lake::new();
    let text: String = (0..20_000).map(|id| format!("{id},this is row {id}\n")).collect();
    lake.write("in/t.csv", format!("id,name\n{text}"));
    for (_, extension) in CODECS {
        // The second append starts another stream in the file.
        for _ in 0..2 {
            lake.copy("path: t.csv", &format!("path: ours/t.csv.{extension}, mode: append")).expect(0);
        }
    }
    let counts = lake.spark(&format!(
        "for codec, _ in {CODECS:?}: spark.read.text('in/t.csv').write.option('compression', codec).text(f'in/{{codec}}')
print(*spark.read.text('out/ours').selectExpr('count(*)', 'count(distinct value)').first())"
    ));
    assert_eq!(counts, "160004 20001");
    assert_eq!(lake.copy("path: ../out/ours", "path: back.csv").written(), 160_000);
    for (codec, extension) in CODECS {
        lake.copy(&format!("path: {codec}, format: csv"), "path: back.csv").expect(0);
        assert_eq!(lake.read("out/back.csv"), lake.read("in/t.csv"));
        let whole = lake.bytes(&format!("out/ours/t.csv.{extension}"));
        lake.refuses_cuts(
            &whole,
            [3, whole.len() / 4, whole.len() - 1],
            &format!("cut.csv.{extension}"),
            "format: csv",
        );
    }
}

#[test]
fn a_snappy_block_may_come_in_pieces_and_cannot_claim_any_size() {
    let lake = Lake::new();
    lake.write("in/t.hive.snappy", b"\0\0\0\x04\0\0\0\x04\x02\x04a\n\0\0\0\x04\x02\x04b\n\0\0\0\0");
    assert_eq!(lake.rows("path: t.hive.snappy"), "a\nb");
    lake.write("in/t.hive.snappy", b"\x07\0\0\0\0\0\0\x06\x80\x80\x80\x38\0a");
    lake.copy("path: t.hive.snappy", "path: t.csv").failed(&["t.hive.snappy", "impossible length"]);
}
