//! A PostgreSQL primary of its own with a streaming replica, which `tests/setup/servers` starts and stops.

use std::process::Command;

use tempfile::TempDir;

use super::eventually;

pub struct Replica {
    folder: TempDir,
    /// The primary's and the replica's.
    ports: Vec<String>,
}

fn servers(action: &str, folder: &TempDir) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/setup/servers");
    let output = Command::new(script).arg(action).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn psql(port: &str, sql: &str) -> String {
    let output = Command::new("psql")
        .args(["-XAqt", "-h", "127.0.0.1", "-U", "postgres", "-p", port, "-c", sql])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

impl Replica {
    pub fn start() -> Self {
        let mut replica = Self { folder: TempDir::new().unwrap(), ports: Vec::new() };
        replica.ports = servers("replica", &replica.folder).split_whitespace().map(String::from).collect();
        replica
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.ports[1])
    }

    /// Returns once the replica has replayed the statements.
    pub fn on_primary(&self, sql: &str) {
        psql(&self.ports[0], sql);
        let replayed =
            format!("select pg_last_wal_replay_lsn() >= '{}'", psql(&self.ports[0], "select pg_current_wal_lsn()"));
        eventually("the replica catches up", || psql(&self.ports[1], &replayed) == "t");
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        servers("stop", &self.folder);
    }
}
