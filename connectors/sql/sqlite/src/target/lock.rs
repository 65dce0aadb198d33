//! The lock on one destination: a file beside the database, which the system unlocks when its holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use engine_contract::{Notes, names};

const POLL: Duration = Duration::from_millis(10);

pub struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// `None` after `timeout`, or where there are no such locks. The run goes on, since the epoch gives the safety.
    pub async fn wait(database: &Path, table: &str, timeout: Duration, notes: &Notes) -> Option<Self> {
        let hash = names::stable_hash(&[&database.file_name()?.to_string_lossy(), &table.to_ascii_lowercase()]);
        let path = database.with_file_name(format!("_engine_{hash:016x}.lock"));
        let start = Instant::now();
        loop {
            if let Some(file) = attempt(&path).ok()? {
                return Some(Self { path, _file: file });
            }
            if start.elapsed() >= timeout {
                notes.warn(format!("another run still holds `{table}` after {timeout:?}, so this one takes over"));
                return None;
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn attempt(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().append(true).create(true).open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    // The last holder may have removed the file between the open and the lock.
    let locked = file.metadata()?.ino();
    Ok(path.metadata().is_ok_and(|current| current.ino() == locked).then_some(file))
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file that stays does no harm, and its next holder removes it.
        let _ = std::fs::remove_file(&self.path);
    }
}
