//! Tests of the real binary against real servers. `tests/run` starts the servers; without them these fail.

mod conformance;
mod files;
mod incremental;
mod manifests;
mod mysql;
mod postgres;
mod sqlite;
pub mod support;
