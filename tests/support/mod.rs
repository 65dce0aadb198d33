//! Scratch projects, scratch places to keep rows, and independent clients that read them back.

mod cluster;
mod db;
mod dice;
mod extra;
mod hive;
mod kafka;
#[macro_use]
mod pair;
mod place;
mod proxy;
mod python;
mod remote;
mod spark;
mod zos;

pub use cluster::Cluster;
pub use db::Db;
pub use dice::{Dice, number};
pub use engine_conformance::{Outcome, Rows, Running, Session, assert_mentions, eventually, setting, signal};
pub use extra::{Extra, Replica, output};
pub use hive::Hive;
pub use kafka::Topics;
pub use pair::{Pair, days_ago, dialect, warns};
pub use place::{Kind, Place, walk};
pub use proxy::{Cut, Proxy};
pub use python::{Python, python};
pub use remote::{Remote, Server, ssh_key};
pub use spark::{hive_port, spark};
pub use zos::{Zos, ebcdic};

pub type Project = engine_conformance::Project<Place>;

impl engine_conformance::Program for Place {
    const PATH: &'static str = env!("CARGO_BIN_EXE_engine");
}
