//! Waits for the lock on one destination.

use std::path::Path;
use std::time::{Duration, Instant};

use engine_contract::Notes;
use engine_sql::LockFile;

const POLL: Duration = Duration::from_millis(10);

/// `None` after `timeout`, or where there are no such locks. The run goes on, since the epoch gives the safety.
pub async fn wait(database: &Path, table: &str, timeout: Duration, notes: &Notes) -> Option<LockFile> {
    let start = Instant::now();
    loop {
        if let Some(file) = LockFile::attempt(database, table).ok()? {
            return Some(file);
        }
        if start.elapsed() >= timeout {
            notes.warn(format!("another run still holds `{table}` after {timeout:?}, so this one takes over"));
            return None;
        }
        tokio::time::sleep(POLL).await;
    }
}
