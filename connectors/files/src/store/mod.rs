//! The local disk: opening a file as it was when listed, and the few calls that make a change durable.

mod list;

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use engine_contract::{Error, Result};
use serde::{Deserialize, Serialize};

pub use list::{data_files, find};

/// Stands in a folder while a publish moves its files one by one.
pub const MOVING: &str = "_engine_moving";

pub fn failed<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |error| Error::new(format!("cannot {verb} `{}`: {error}", path.display()))
}

/// One version of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    pub path: PathBuf,
    pub bytes: u64,
    inode: u64,
    modified: (i64, i64),
}

impl Stored {
    pub fn at(path: &Path) -> Result<Self> {
        Ok(Self::described(path, &fs::metadata(path).map_err(failed("read", path))?))
    }

    fn described(path: &Path, metadata: &Metadata) -> Self {
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        Self { path: path.into(), bytes: metadata.len(), inode: metadata.ino(), modified }
    }

    pub fn open(&self) -> Result<File> {
        let file = if_present(File::open(&self.path)).map_err(failed("read", &self.path))?;
        let file = file.ok_or_else(|| self.changed())?;
        let metadata = file.metadata().map_err(failed("read", &self.path))?;
        if Self::described(&self.path, &metadata) == *self { Ok(file) } else { Err(self.changed()) }
    }

    pub fn check_unchanged(&self) -> Result<()> {
        self.open().map(drop)
    }

    fn changed(&self) -> Error {
        Error::new(format!("`{}` changed while it was being read", self.path.display()))
            .help("run the job again once the file is complete")
    }
}

pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The names in a folder, sorted. A folder that is missing has none.
pub fn names(folder: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let entries = if_present(fs::read_dir(folder))?.into_iter().flatten();
    let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// Makes the names in a folder survive a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub fn create_folders(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

/// Swaps two folders in one step, where the file system can.
pub fn exchange(first: &Path, second: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, first, CWD, second, RenameFlags::EXCHANGE)?)
}

/// A name that no other process or call chooses.
pub fn unique() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

/// The file at `path`, or with a missing end what it would be, with every symbolic link followed.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    match (if_present(path.canonicalize())?, path.parent(), path.file_name()) {
        (Some(real), ..) => Ok(real),
        (None, Some(parent), Some(name)) => Ok(resolve(parent)?.join(name)),
        _ => Err(ErrorKind::NotFound.into()),
    }
}
