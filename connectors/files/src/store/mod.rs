//! Where files lie. Every call but [`Store::open`] and [`Store::bind`] may wait, so it runs on a blocking thread.

mod list;
pub mod local;
mod output;
mod stored;

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use engine_contract::file_options::Format;
use engine_contract::{Error, Notes, Result, Secret};

pub use output::{HEAD_BYTES, Output, Upload};
pub use stored::{Opened, Stored};

/// Stands in a folder while a publish moves its files one by one.
pub const MOVING: &str = "_engine_moving";

#[derive(Debug, Clone)]
pub struct Store;

impl Store {
    /// The store of a URL, and the folder that the URL names. It does no I/O. A relative path starts at `base`.
    pub fn open(url: &str, _password: Option<&Secret>, base: &Path) -> Result<(Self, PathBuf)> {
        let root = base.join(local::folder_of(url)?);
        Ok((Self, std::path::absolute(root.join(".")).map_err(failed("find", &root))?.components().collect()))
    }

    /// Plain data names no store, so each [`Stored`] and stage that `read` deserialises is taken to lie in this one.
    pub fn bind<T>(&self, read: impl FnOnce() -> T) -> T {
        read()
    }

    /// The files that a source's `path` names at one moment, sorted by name. There may be none.
    pub fn find(&self, root: &Path, path: &str, format: Option<Format>, notes: &Notes) -> Result<Vec<Stored>> {
        list::find(root, path, format, notes)
    }

    /// The files in a folder that are not hidden, sorted by name. A folder that is missing has none.
    pub fn list(&self, folder: &Path, subfolders: bool) -> Result<Vec<Stored>> {
        list::visible(folder, subfolders)
    }

    /// `None` for a folder too.
    pub fn file(&self, path: &Path) -> Result<Option<Stored>> {
        let found = if_present(fs::metadata(path)).map_err(failed("read", path))?;
        Ok(found.filter(|found| found.is_file()).map(|found| Stored::described(path, &found)))
    }

    pub fn exists(&self, path: &Path) -> Result<bool> {
        Ok(path.exists())
    }

    /// The one spelling of a target below `root`, once it is known that a publish can put a file or a folder there.
    pub fn destination(&self, root: &Path, below: &Path, folder: bool) -> Result<PathBuf> {
        local::destination(root, below, folder)
    }

    /// For `plan`: the permissions that a publish to a destination lacks, and where readers can see it half made.
    pub fn review(&self, destination: &Path, _folder: bool) -> Result<(Vec<String>, Vec<String>)> {
        use rustix::fs::{Access, access};
        let parent = destination.ancestors().skip(1).find(|folder| folder.exists());
        let closed = parent.filter(|folder| access(*folder, Access::WRITE_OK).is_err());
        let nested = destination.join("_engine").is_dir();
        let caveat =
            "the folder holds another target, so files move into it one by one, and a reader can see only some";
        Ok((
            Vec::from_iter(closed.map(|folder| format!("permission to write `{}`", folder.display()))),
            Vec::from_iter(nested.then(|| caveat.into())),
        ))
    }
}

pub fn failed<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |error| Error::new(format!("cannot {verb} `{}`: {error}", path.display()))
}

pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A name that no other process or call chooses.
pub fn unique() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}
