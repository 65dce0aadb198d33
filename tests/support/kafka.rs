//! Scratch topics on the tests' broker. `kcat` reads them, and Confluent's Python client sets them up.

use std::collections::BTreeMap;
use std::process::Command;

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tempfile::TempDir;

use super::{Rows, python, setting};

const PRELUDE: &str = "
import io, struct, urllib.request, fastavro
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic
settings = {'bootstrap.servers': broker, 'log_level': 0, 'retry.backoff.ms': 10}
def administer(call, *arguments):
    admin = AdminClient(settings)
    return [future.result() for future in getattr(admin, call)(list(arguments)).values()]
def send(topic, records, producer=None):
    producer = Producer(settings) if producer is None else producer
    producer.list_topics(prefix + topic)
    for partition, key, value in records:
        producer.produce(prefix + topic, value, key, partition)
    assert producer.flush(60) == 0
def transaction(name):
    producer = Producer(settings | {'transactional.id': prefix + name})
    producer.list_topics()
    producer.init_transactions()
    producer.begin_transaction()
    return producer
def ask(path, body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(opener.open(registry + path, body and json.dumps(body).encode()))
def avro(id, schema, row):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, row)
    return struct.pack('>bI', 0, id) + out.getvalue()
";

#[derive(Debug, Deserialize)]
pub struct Record {
    pub partition: u32,
    pub key: Option<String>,
    pub payload: Option<String>,
}

pub struct Topics {
    prefix: String,
    folder: TempDir,
}

impl Default for Topics {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("t").rand_bytes(10).tempdir().unwrap();
        Self { prefix: format!("{}-", folder.path().file_name().unwrap().display()), folder }
    }
}

impl Topics {
    pub fn broker() -> String {
        format!("127.0.0.1:{}", setting("KAFKA_PORT"))
    }

    pub fn url() -> String {
        format!("kafka://{}", Self::broker())
    }

    pub fn registry() -> String {
        format!("http://127.0.0.1:{}", setting("REGISTRY_PORT"))
    }

    /// The inside of a link.
    pub fn link() -> String {
        format!("url: {:?}, schema_registry: {:?}", Self::url(), Self::registry())
    }

    pub fn name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn at(&self, name: &str) -> String {
        format!("topic: {}", self.name(name))
    }

    /// What `code` prints, with the functions of [`PRELUDE`] at hand.
    #[track_caller]
    pub fn python(&self, code: &str) -> String {
        python(self.folder.path(), &self.script(code))
    }

    pub fn script(&self, code: &str) -> String {
        let names = json!([Self::broker(), Self::registry(), self.prefix]);
        format!("broker, registry, prefix = {names}{PRELUDE}{code}")
    }

    /// `settings` is the inside of a Python dict.
    #[track_caller]
    pub fn create(&self, name: &str, partitions: u32, settings: &str) {
        self.python(&format!(
            "administer('create_topics', NewTopic(prefix + {name:?}, {partitions}, config={{{settings}}}))"
        ));
        super::eventually("the topic is there", || self.exists(name));
    }

    pub fn remove(&self, name: &str) {
        self.python(&format!("administer('delete_topics', prefix + {name:?})"));
        super::eventually("the topic is gone", || !self.exists(name));
    }

    /// `records` is a Python expression for triples of partition, key and value.
    #[track_caller]
    pub fn send(&self, name: &str, records: &str) {
        self.python(&format!("send({name:?}, {records})"));
    }

    #[track_caller]
    fn kcat(arguments: &[&str]) -> String {
        let output = Command::new("kcat").args(["-b", &Self::broker(), "-q", "-J"]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    fn all() -> Vec<String> {
        let listing: serde_json::Value = serde_json::from_str(&Self::kcat(&["-L"])).unwrap();
        listing["topics"].as_array().unwrap().iter().map(|topic| topic["topic"].as_str().unwrap().into()).collect()
    }

    pub fn exists(&self, name: &str) -> bool {
        Self::all().contains(&self.name(name))
    }

    /// Of a topic by its full name, at an isolation level.
    pub fn read(topic: &str, level: &str) -> Vec<Record> {
        let level = format!("isolation.level={level}");
        let lines = Self::kcat(&[
            "-C",
            "-e",
            "-t",
            topic,
            "-X",
            &level,
            "-X",
            "fetch.wait.max.ms=5",
            "-X",
            "topic.metadata.refresh.sparse=false",
        ]);
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn records(&self, name: &str) -> Vec<Record> {
        Self::read(&self.name(name), "read_committed")
    }

    /// Those of a topic of JSON: all, or the last of each key. `None` until a job has committed to it, since a first
    /// run that fails leaves an empty topic.
    pub fn rows(&self, name: &str, columns: &[&str], by_key: bool) -> Option<Rows> {
        let all = Some(Self::all()).filter(|all| all.contains(&self.name(name)))?;
        let (mut records, homes) = (self.records(name), format!("_engine_state.{}.", self.name(name)));
        let is_marked = |home: &String| {
            Self::read(home, "read_committed").iter().any(|record| record.key.as_deref() == Some("state"))
        };
        if records.is_empty() && !all.iter().filter(|topic| topic.starts_with(&homes)).any(is_marked) {
            return None;
        }
        if by_key {
            records = BTreeMap::from_iter(records.into_iter().map(|record| (record.key.clone(), record)))
                .into_values()
                .collect();
        }
        let row = |payload: &String| {
            let object: BTreeMap<String, &RawValue> = serde_json::from_str(payload).unwrap();
            let cell = |column: &&str| match serde_json::from_str::<Option<String>>(object[*column].get()) {
                Ok(Some(time)) if time.get(10..11) == Some("T") && time.get(13..14) == Some(":") => {
                    Some(time.replace('T', " "))
                }
                Ok(text) => text,
                Err(_) => Some(object[*column].get().into()),
            };
            columns.iter().map(cell).collect()
        };
        Some(Rows::new(records.iter().filter_map(|record| record.payload.as_ref()).map(row).collect()))
    }

    pub fn is_compacted(&self, name: &str) -> bool {
        let code = format!(
            "print(administer('describe_configs', ConfigResource('topic', prefix + {name:?}))[0]['cleanup.policy'].value)"
        );
        self.python(&code) == "compact"
    }
}
