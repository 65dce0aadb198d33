//! What a source of files offers so that a job can load each of them once.

use async_trait::async_trait;

use crate::Result;
use crate::file_options::FileSpec;

/// The column that holds the [`Arrival::name`] of each row's file.
pub const FILE_COLUMN: &str = "_engine_file";

#[derive(Debug, Clone)]
pub struct Arrival {
    /// Its path below the link.
    pub name: String,
    pub bytes: u64,
    /// Microseconds since 1970.
    pub modified: i64,
    /// What else the store knows that changes with the file.
    pub version: String,
}

/// Positions are among the files of the last listing. A file that changes after that is an error wherever it is read.
#[async_trait]
pub trait Inbox: Send {
    /// Leaves the files of a target, by its [`crate::Found::address`], out of every listing of a path around it.
    fn shun(&mut self, address: &str);

    /// Makes a read leave out each row whose [`crate::Layout::key`] a later file has too.
    fn prefer_later(&mut self);

    /// The files that there are now, in the order in which they would be read. There may be none.
    async fn list(&mut self, spec: &FileSpec) -> Result<Vec<Arrival>>;

    /// A fingerprint of a file's content, which marks keep, so it is the same in every version.
    async fn digest(&mut self, file: usize) -> Result<String>;

    /// Makes [`crate::Source::begin`] take just these files. With `named`, they gain a [`FILE_COLUMN`].
    fn choose(&mut self, files: &[usize], named: bool);
}
