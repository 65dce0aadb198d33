//! Lets runs take turns. It only saves work: the epoch gives the safety.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use engine_contract::Result;

use crate::pipeline::blocking;
use crate::store::{Store, failed};

const POLL: Duration = Duration::from_millis(20);

/// Held while a run lasts: until the file is closed or its process dies.
pub type Lock = File;

/// No remote store has a lock that dies with its holder, so one account's runs on one machine share a local file.
fn stand_in(store: &Store, log: &Path) -> Option<PathBuf> {
    let account = tempfile::tempfile().ok()?.metadata().ok()?.uid();
    let folder = std::env::temp_dir().join(format!("engine-locks-{account}"));
    let _ = DirBuilder::new().mode(0o700).create(&folder);
    folder.symlink_metadata().ok().filter(|found| found.is_dir() && found.uid() == account)?;
    let endpoint = if let Store::S3(s3) = store { s3.endpoint() } else { String::new() };
    let place = format!("{endpoint} {}", log.iter().skip(1).collect::<PathBuf>().display());
    Some(folder.join(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(place.as_bytes()))))
}

/// `None` after the time-out, or where there is no lock to be had.
pub async fn take(store: Store, log: PathBuf, timeout: Duration) -> Result<Option<Lock>> {
    let open = move || {
        let open = |path: &Path| File::options().create(true).append(true).open(path);
        match (&store, log.join("lock")) {
            (Store::Local, path) => open(&path).map(Some).map_err(failed("open", &path)),
            _ => Ok(stand_in(&store, &log).and_then(|path| open(&path).ok())),
        }
    };
    let (Some(file), start) = (blocking(open).await?, Instant::now()) else { return Ok(None) };
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if start.elapsed() < timeout => tokio::time::sleep(POLL).await,
            Err(_) => return Ok(None),
        }
    }
}
