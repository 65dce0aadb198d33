//! Tests of the real binary against real servers. `tests/run` starts the servers; without them these fail.

#[macro_use]
pub mod support;

mod campaign;
mod conformance;
mod deployments;
mod files;
mod formats;
mod gitops;
mod hardening;
mod hive;
mod incremental;
#[cfg(feature = "kafka")]
mod kafka;
mod mainframe;
mod manifests;
mod manual;
mod mysql;
mod odbc;
mod packages;
mod postgres;
mod programs;
mod resume;
mod spark;
mod sqlite;
mod sqoop;
mod stored;
mod stores;
