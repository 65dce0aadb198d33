//! A topic as a source: its offsets, and all that can stand between them.

use engine_contract::fault::Point;

use super::Rig;
use crate::support::{Kind, Place, Project, Rows, Topics, assert_mentions, eventually, warns};

/// Records with the ids of a Python range, dealt over the partitions.
fn numbered(ids: &str, partitions: u32) -> String {
    format!("[(n % {partitions}, str(n), json.dumps({{'id': n}})) for n in range({ids})]")
}

fn ids(range: std::ops::Range<u32>) -> Rows {
    Rows::new(range.map(|id| vec![Some(id.to_string())]).collect())
}

fn rig(partitions: u32, settings: &str) -> Rig {
    let rig = Rig::new();
    rig.topics.create("in", partitions, settings);
    rig.reads("", ("in", ""), "mode: append");
    rig
}

fn expire(rig: &Rig, partition: u32, before: u32) {
    rig.topics.python(&format!("administer('delete_records', TopicPartition(prefix + 'in', {partition}, {before}))"));
}

#[test]
fn offsets_commit_with_the_rows_in_every_target() {
    for kind in [Kind::Postgres, Kind::Mariadb, Kind::Sqlite, Kind::CsvFile, Kind::ParquetFolder, Kind::Kafka] {
        let (topics, target) = (Topics::default(), Place::new(kind));
        topics.create("in", 3, "");
        let project = Project::between(&Topics::url(), &target.url());
        project.job_with("parallelism: 3", &topics.at("in"), &format!("{}, mode: append", target.at("out")));
        assert_eq!(project.apply().written(), 0);
        let points = [Point::LoadBatch, Point::PublishMarked, Point::PublishReply];
        for (round, point) in (1..).zip(points) {
            topics.send("in", &numbered(&format!("{}, {}", round * 30 - 30, round * 30), 3));
            project.start_apply(&[("ENGINE_FAULT", &format!("{point:?}:kill"))]).wait().expect(137);
            let job = project.apply().succeeded();
            assert_eq!(job["rows_written"], if point == Point::PublishReply { 0 } else { 30 }, "{kind:?} {point:?}");
            assert!(point == Point::PublishReply || job["splits"] == 3);
        }
        assert_eq!(target.rows("out", &["id"]), Some(ids(0..90)), "{kind:?}");
    }
}

#[test]
fn a_run_stops_at_the_end_that_it_found_and_the_next_sees_new_partitions() {
    let rig = rig(1, "");
    rig.topics.send("in", &numbered("5", 1));
    let stalled = rig.project.stall_at("LoadPrepared");
    rig.topics.python("administer('create_partitions', NewPartitions(prefix + 'in', 3))");
    eventually("the partitions are there", || {
        rig.topics.python("print(len(Producer(settings).list_topics().topics[prefix + 'in'].partitions))") == "3"
    });
    rig.topics.send("in", &numbered("5, 11", 3));
    stalled.signal("CONT");
    assert_eq!(stalled.wait().written(), 5);

    let plan = rig.engine("plan", &[]).succeeded();
    assert_eq!([&plan["mark"], &plan["next_mark"]], ["0:5", "0:7,1:2,2:2"]);
    assert_eq!(plan["estimated_rows"], 6);
    assert_eq!(rig.engine("preview", &["--limit", "20"]).succeeded()["rows"].as_array().unwrap().len(), 11);
    assert_eq!(rig.engine("verify", &[]).succeeded()["source_rows"], 5);
    assert_eq!([rig.project.apply().written(), rig.project.apply().written()], [6, 0]);
    assert_eq!(rig.db.rows("back", &["id"]), ids(0..11));
    rig.db.sql("delete from back where id = 7");
    assert_eq!(rig.engine("verify", &[]).expect(1).job("copy")["differences"][0]["key"], "id = 7");
    assert_eq!(rig.project.apply_with(&["--full-refresh"]).written(), 11);
    assert_eq!(rig.db.rows("back", &["id"]), ids(0..11));
}

#[test]
fn aborted_records_are_no_rows_and_open_ones_hold_the_end_back() {
    let rig = rig(2, "");
    // It holds the open transaction, which a shared process would not.
    let producer = std::cell::RefCell::new(crate::support::Python::start());
    let produce = |code: &str| producer.borrow_mut().run(rig.project.path(), &rig.topics.script(code));
    let within = |ids: &str, end: &str| {
        produce(&format!("os.open_one = transaction('t'); send('in', {}, os.open_one); {end}", numbered(ids, 2)));
    };
    let settles = |written: u64| {
        let mut sum = 0;
        eventually("the markers arrive", || (sum += rig.project.apply().written(), sum >= written).1);
        assert_eq!(sum, written);
    };
    within("100, 104", "os.open_one.abort_transaction()");
    settles(0);
    within("4", "os.open_one.commit_transaction()");
    within("104, 108", "os.open_one.abort_transaction()");
    settles(4);
    within("4, 8", "");
    rig.topics.send("in", &numbered("8, 10", 2));
    settles(0);
    produce("os.open_one.commit_transaction(); del os.open_one");
    settles(6);
    assert_eq!(rig.db.rows("back", &["id"]), ids(0..10));
}

#[test]
fn gaps_from_compaction_are_no_loss() {
    let rig = rig(
        1,
        "'cleanup.policy': 'compact', 'segment.ms': 50, 'min.cleanable.dirty.ratio': 0, 'delete.retention.ms': 0",
    );
    rig.topics.send("in", "[(0, 'a', '{\"id\": 0}')]");
    assert_eq!(rig.project.apply().written(), 1);
    rig.topics.send("in", "[(0, 'a', json.dumps({'id': n})) for n in range(100, 0, -1)] + [(0, 'b', '{\"id\": 2}')]");
    eventually("it is compacted", || {
        rig.topics.send("in", "[(0, 'roll', None)]");
        rig.topics.records("in").iter().filter(|record| record.payload.is_some()).count() == 2
    });
    let job = rig.project.apply().succeeded();
    warns(&job, &["tombstone(s) were passed over"]);
    rig.holds("id", &["0", "1", "2"]);
    rig.engine("verify", &[]).succeeded();
}

#[test]
fn offsets_that_are_lost_stop_the_job() {
    let rig = rig(2, "");
    rig.topics.send("in", &numbered("4", 2));
    rig.project.apply().succeeded();
    rig.topics.send("in", &numbered("4, 10", 2));
    expire(&rig, 0, 2);
    expire(&rig, 1, 4);
    rig.project.apply().failed(&["offsets 2 to 3 of partition 1", "retention", "engine state --set 1:4`"]);
    rig.engine("plan", &[]).failed(&["offsets 2 to 3"]);
    let refused = rig.engine("state", &["--select", "copy", "--set", "1:3"]);
    refused.failed(&["from 4 to 5"]);
    let taken = rig.engine("state", &["--select", "copy", "--set", "1:4"]);
    assert_eq!(
        [&refused, taken.expect(0)].map(|outcome| outcome.stderr.contains("the next run appends")),
        [false, true]
    );
    assert_eq!(rig.project.apply().written(), 4);
    rig.holds("id", &["0", "1", "2", "3", "4", "6", "8", "9"]);

    // The same while a run is reading.
    rig.topics.send("in", &numbered("10, 14", 2));
    let stalled = rig.project.stall_at("LoadPrepared");
    expire(&rig, 0, 6);
    stalled.signal("CONT");
    stalled.wait().failed(&["partition 0", "deleted while"]);

    rig.topics.remove("in");
    rig.project.apply().failed(&["there is no topic"]);
    rig.topics.create("in", 2, "");
    rig.topics.send("in", &numbered("40", 2));
    rig.project.apply().failed(&["created again", "--full-refresh"]);
    assert_eq!(rig.project.apply_with(&["--full-refresh"]).written(), 40);
}

#[test]
fn the_last_record_of_a_key_wins_and_a_tombstone_deletes() {
    let rig = rig(3, "");
    let send = |records: &str| {
        rig.topics
            .send("in", &format!("[(p, str(id), v and json.dumps({{'id': id, 'v': v}})) for p, id, v in {records}]"))
    };
    rig.reads("parallelism: 3", ("in", ""), "mode: upsert, key: id, deletes: delete");
    send("[(0, 1, 'a'), (0, 1, 'b'), (1, 2, 'a'), (1, 2, None), (2, 3, None), (2, 3, 'a'), (2, 4, 'a')]");
    // A key moves when a topic gains partitions.
    send("[(0, 4, 'moved')]");
    assert_eq!(rig.project.apply().succeeded()["splits"], 3);
    rig.holds("id v", &["1|b", "3|a", "4|moved"]);
    rig.engine("verify", &[]).succeeded();
    send("[(0, 1, None)]");
    assert_eq!(rig.project.apply().succeeded()["rows_deleted"], 1);
    rig.holds("id v", &["3|a", "4|moved"]);

    expire(&rig, 2, 2);
    send("[(0, 4, None), (1, 5, 'a'), (1, 5, 'b')]");
    rig.project.apply().failed(&["expired", "to.deletes"]);
    warns(&rig.reads("", ("in", ""), "mode: upsert, key: id").apply().succeeded(), &["1 tombstone(s)"]);
    rig.holds("id v", &["3|a", "4|moved", "5|b"]);
    assert_eq!(rig.reads("", ("in", ""), "mode: replace, key: id").apply().written(), 1);
    rig.holds("id v", &["5|b"]);
}

#[test]
fn many_versions_of_many_keys_leave_the_last() {
    let rig = rig(2, "");
    rig.topics.send("in", "[(n % 2, None, json.dumps({'id': n % 100, 'v': n})) for n in range(30000)]");
    assert_eq!(rig.reads("", ("in", ""), "mode: upsert, key: id").apply().written(), 100);
    assert_eq!(rig.db.sql("select count(*) from back where v = 29900 + id"), "100");
}

#[test]
fn a_malformed_record_is_named_or_set_aside() {
    let rig = rig(1, "");
    rig.topics.send("in", r#"[(0, None, 'id=1')]"#);
    rig.project.apply().failed(&["not a JSON object", "partition 0, offset 0"]);
    rig.db.sql("create table back (id int, note text)");
    rig.topics.send(
        "in",
        r#"[(0, None, v) for v in ['{\n  "id": 1,\n  "note": "pretty"\n}\n', '{"id": 2', '', b'{"note": "\xff"}', '{"id": 3}{"id": 4}',
            '{"id": "x"}', '{"id": 5, "id": 6}', '{"id": 7}\0', '{"note": "a\nb"}', '\ufeff{"ID": 8}', '{}']]"#,
    );
    rig.reads("max_rejects: 8", ("in", ""), "mode: append").apply().failed(&["max_rejects"]);
    let job = rig.reads("max_rejects: 9", ("in", ""), "mode: append").apply().succeeded();
    assert_eq!(job["rows_rejected"], 9);
    rig.holds("id note", &["1|pretty", "8|NULL", "NULL|NULL"]);
    assert_mentions(
        &rig.db.sql("select reason, row_data from _engine_rejects"),
        &["offset 6", "id=1", "not valid UTF-8"],
    );
    assert_eq!(rig.project.apply().succeeded()["rows_read"], 0);
}

#[test]
fn a_job_can_ask_for_the_key_and_the_place() {
    let rig = rig(2, "");
    rig.topics.send("in", r#"[(1, 'k', '{"v": 1}'), (1, None, '{"v": 2, "w": 0}')]"#);
    let columns = "columns: [_engine_offset, v, _engine_key, _engine_partition, _engine_timestamp]";
    rig.reads("", ("in", columns), "mode: append, rename: { _engine_key: id }").apply().succeeded();
    rig.holds("id v _engine_partition _engine_offset", &["k|1|1|0", "NULL|2|1|1"]);
    assert_eq!(
        rig.db.sql("select count(*) from back where _engine_timestamp between now() - interval '1h' and now()"),
        "2"
    );
}

#[test]
fn a_records_row_does_not_depend_on_the_others_of_its_run() {
    let rig = rig(1, "");
    let send = |value: &str| rig.topics.send("in", &format!("[(0, None, {value:?})]"));
    rig.reads("", ("in", ""), "mode: upsert, key: id, rename: { w: note }");
    send(r#"{"id":1,"v":5,"w":"a","x":1}"#);
    rig.project.apply().succeeded();
    rig.db.sql("alter table back drop x");
    send(r#"{"id":1}"#);
    warns(&rig.project.apply().succeeded(), &["field `v`"]);
    assert_eq!(rig.db.sql("select to_json(back) from back"), r#"{"id":1,"v":null,"note":null}"#);

    let copy = Project::default();
    copy.links(&Topics::link(), &Topics::link());
    copy.job(&rig.topics.at("in"), &format!("{}, format: csv, mode: append", rig.topics.at("out"))).apply().succeeded();
    send(r#"{"w":"b","id":2}"#);
    copy.apply().succeeded();
    assert_eq!(rig.sent(), ["NULL=1,,,", "NULL=1,5,a,1", "NULL=2,,b,"]);
}
