//! Paths, names and the commands that only look, which work alike on every store.

use std::fs;

use super::{Rig, on_servers};
use crate::support::{Server, assert_mentions, python};

on_servers! {
    a_source_is_a_file_a_folder_or_a_glob: s3 S3, hdfs Hdfs, sftp Sftp, ftp Ftp, ftps Ftps;
    odd_names_work: s3 S3, hdfs Hdfs, sftp Sftp, plain_sftp PlainSftp, ftp Ftp, ftps Ftps;
    a_listing_has_several_pages: s3 S3, hdfs Hdfs, sftp Sftp;
    a_file_that_changes_is_an_error: s3 S3, hdfs Hdfs, sftp Sftp, ftp Ftp, ftps Ftps;
    wide_parquet_is_read_in_ranges: s3 S3, hdfs Hdfs, sftp Sftp, ftp Ftp, ftps Ftps;
    partitions_come_and_go: s3 S3, hdfs Hdfs, sftp Sftp, ftp Ftp;
    looking_writes_nothing: s3 S3, hdfs Hdfs, sftp Sftp, ftps Ftps;
}

fn a_source_is_a_file_a_folder_or_a_glob(server: Server) {
    let rig = Rig::new(server);
    rig.remote.write([("d/a[1].csv", "id,x\n1,a\n"), ("d/sub/b.csv", "X;id\nb;2\n"), ("d/README.md", "no")]);
    rig.remote
        .write([".c.csv", "_c.csv", "_SUCCESS", "_engine/c.csv", ".git/c.csv"].map(|name| (format!("d/{name}"), "x")));
    assert_mentions(&rig.receive("d").succeeded()["warnings"].to_string(), &["README.md", "_c.csv"]);
    assert_eq!(rig.received(), "id,x\n1,a\n2,b\n");
    for (path, rows) in
        [("d/a[1].csv", 1), ("d/*.csv", 1), ("**/*.csv", 2), ("d/s?b", 1), ("./*/sub/b.csv", 1), (".", 2)]
    {
        assert_eq!(rig.receive(path).written(), rows, "{path}");
    }
    for path in ["missing.csv", "d/*.parquet", "no/such/*.csv"] {
        rig.receive(path).failed(&["no file matches", "://", path]);
    }
    let url = rig.remote.url();
    rig.sending(&url, "t.csv", "path: d/README.md, format: csv, mode: append").apply(&[]).failed(&["is a file"]);
}

fn odd_names_work(server: Server) {
    let rig = Rig::new(server);
    for folder in ["a b/订单 50%", "x%2Fy+z#1?/-l;t & 'u'"] {
        for _ in 0..2 {
            let to = format!("path: {folder:?}, format: csv, mode: replace");
            rig.sending(&rig.remote.url(), "t.csv", &to).apply(&[]).succeeded();
        }
        let names = rig.remote.names(folder);
        assert!(matches!(&names[..], [name] if name.starts_with(&format!("{folder}/part-"))), "{names:?}");
        assert_eq!(rig.receive(folder).written(), 1);
    }
    rig.remote.write([("in/a=b 数.csv", "id\n7\n")]);
    rig.receive("in/*.csv").succeeded();
    assert_eq!(rig.received(), "id\n7\n");
}

fn a_listing_has_several_pages(server: Server) {
    let (rig, count) = (Rig::new(server), if server == Server::S3 { 1010 } else { 110 });
    // Hidden files fill the first page.
    rig.remote.write((0..count).map(|index| (format!("d/.{index}.crc"), "")).chain([("d/z.csv".into(), "id\n9\n")]));
    for path in ["d", "d/*.csv"] {
        assert_eq!(rig.receive(path).written(), 1);
    }
    rig.sending(&rig.remote.url(), "t.csv", "path: d, format: csv, mode: replace").apply(&[]).succeeded();
    assert_eq!(rig.remote.names("d/").iter().filter(|name| name.ends_with(".csv")).count(), 1);
}

fn a_file_that_changes_is_an_error(server: Server) {
    let rig = Rig::new(server);
    for next in ["id\n1\n2\n3\n", "id\n"] {
        rig.remote.write([("t.csv", "id\n1\n2\n")]);
        let running = rig.receiving(&rig.remote.url(), "path: t.csv").project.stall_at("LoadPrepared");
        rig.remote.write([("t.csv", next)]);
        running.signal("CONT");
        running.wait().failed(&["t.csv", "changed"]);
    }
    assert!(!rig.project.path().join("local/got.csv").exists());
}

fn wide_parquet_is_read_in_ranges(server: Server) {
    let rig = Rig::new(server);
    let code = "import random
t = pa.table({f'c{i}': [random.randbytes(2000) for _ in range(900)] for i in range(7)})
pq.write_table(t, 'local/t.parquet', row_group_size=600, write_batch_size=20, data_page_size=30000, use_dictionary=False)";
    python(rig.project.path(), code);
    rig.remote.write([("t.parquet", fs::read(rig.project.path().join("local/t.parquet")).unwrap())]);
    let url = format!("url: {:?}", rig.remote.url());
    rig.project.links(&url, &url).job("path: t.parquet", "path: copy.parquet, compression: none, mode: replace");
    rig.apply(&[]).succeeded();
    let copy = rig.remote.fetch("copy.parquet").join("copy.parquet");
    let code = format!("print(pq.read_table('local/t.parquet').equals(pq.read_table({copy:?})))");
    assert_eq!(python(rig.project.path(), &code), "True");
}

fn partitions_come_and_go(server: Server) {
    let rig = Rig::new(server);
    let load = |rows: &str, mode: &str| {
        let to = format!("path: out, format: csv, partition_by: [day, region], mode: {mode}");
        rig.sending(&rig.remote.url(), "t.csv", &to).project.write("local/t.csv", &format!("id,day,region\n{rows}"));
        rig.apply(&[]).succeeded();
        let folder = |name: String| name.rsplit_once('/').unwrap().0.to_owned();
        Vec::from_iter(rig.remote.names("out/").into_iter().map(folder)).join(" ")
    };
    assert_eq!(load("1,1,a\n2,1,b\n", "replace"), "out/day=1/region=a out/day=1/region=b");
    load("3,2,a\n4,2,x/y\n", "append");
    load("5,3,a\n", "append");
    assert_eq!(rig.rows("out/day=2/region=a"), ["3"]);
    assert_eq!([rig.receive("out").written(), rig.receive("out/day=2/region=x%2Fy").written()], [5, 1]);
    rig.remote.write([("out/day=3/region=a/.part.crc", ""), ("out/day=3/_SUCCESS", "")]);
    assert_eq!(load("6,1,b\n7,4,a\n", "replace"), "out/day=1/region=b out/day=4/region=a");
    assert_eq!((rig.rows("out/"), rig.remote.leftovers()), (vec!["6".into(), "7".into()], Vec::new()));
    assert!(!rig.remote.fetch("out/").join("out/day=2").exists());
}

fn looking_writes_nothing(server: Server) {
    let rig = Rig::new(server);
    let run = |command: &str, code: i32| rig.start(&[command, "."], &[]).wait().expect(code).stdout.clone();
    rig.sending(&rig.remote.url(), "t.csv", "path: out, format: csv, mode: replace");
    assert_mentions(&run("plan", 0), &["1 to create"]);
    assert_eq!(rig.remote.names(""), [""; 0]);
    rig.apply(&[]).succeeded();
    let before = rig.remote.names("");
    assert_mentions(&run("plan", 0), &["one by one"]);
    assert_mentions(&run("status", 0), &["copy"]);
    run("verify", 0);
    rig.project.write("local/t.csv", "id\n2\n");
    run("verify", 1);
    assert_eq!(rig.remote.names(""), before);

    rig.project.start_apply(&[("ENGINE_FAULT", "LoadDone:error")]).wait().expect(1);
    assert_mentions(&run("history", 0), &["succeeded", "injected fault"]);
}
