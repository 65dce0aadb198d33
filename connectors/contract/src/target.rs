//! The writing half of the contract: claim, prepare, load, seal, publish, sweep.
//!
//! Why it is safe: nothing that a run writes counts before `publish`, and `publish` makes the rows and the mark
//! count in one atomic step, on condition that the epoch raised by this run's claim still stands. A run that dies
//! earlier leaves only garbage, which the next claim sweeps. A run that stalls and wakes finds a later epoch and fails.
//! The lock that a claim waits for only saves wasted work.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::file_options::FileSpec;
use crate::handoff::Receiver;
use crate::{Column, Error, Field, Layout, Mode, Result, TableName, Token, names};

#[derive(Debug, Clone, PartialEq)]
pub enum Destination {
    Table(TableName),
    Files(FileSpec),
}

#[derive(Debug, Clone)]
pub struct Claim {
    /// The name that the job's state is kept under. State is per job and destination; the lock is per destination.
    pub state_id: String,
    pub run_id: String,
    pub destination: Destination,
    /// `Replace` under `--full-refresh` too.
    pub mode: Mode,
}

pub struct Claimed {
    pub target: Box<dyn Target>,
    /// The mark that this job last published, unless the rows that it vouches for are gone: the destination is
    /// missing, or was dropped and made again, or another job has replaced its rows since.
    pub mark: Option<String>,
    /// The state ids of other jobs that hold a valid mark on this destination.
    pub neighbours: Vec<String>,
    /// The destination exists, and its columns keep their types.
    pub typed: bool,
}

/// A column on its way to the target.
#[derive(Debug, Clone)]
pub struct Incoming {
    /// Its name in the target, after `to.rename`.
    pub name: String,
    pub source: Column,
    /// From `to.types`: a type in the target's own words, for a column that the engine creates.
    pub declared: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Load {
    pub columns: Vec<Incoming>,
    /// Positions in `columns` of `to.key`, or else of the source's primary key. A table that the engine creates gets it
    /// as its primary key. It is empty under `append`, and may be under `replace`. Under `upsert`, empty means the
    /// existing table's own primary key.
    pub key: Vec<usize>,
    /// The key is the source's primary key, so no two rows share it, in the source's own collation.
    pub key_is_unique: bool,
    /// Among rows with one key, the highest value of this column wins. Without it they are an error that names the
    /// key, as are rows that tie on it and differ.
    pub cursor: Option<usize>,
    /// The rough size of the source, where known.
    pub bytes: Option<u64>,
    /// How many loaders the runtime could run at once.
    pub loaders: usize,
}

impl Load {
    /// For each incoming column, its position among the columns of an existing destination.
    pub fn match_columns(&self, destination: &str, existing: &[&str]) -> Result<Vec<usize>> {
        let mut taken = BTreeMap::new();
        let matched = self.columns.iter().map(|column| {
            let name = &column.name;
            let position = names::position(name, existing.iter().copied()).ok_or_else(|| {
                let near = names::nearest(name, existing.iter().copied());
                Error::new(format!("`{destination}` has no column `{name}`")).help(format!(
                    "add the column, leave it out with `from.columns`, or map it with `to.rename`{}",
                    near.map(|near| format!(" (to `{near}`?)")).unwrap_or_default()
                ))
            })?;
            match taken.insert(position, name) {
                Some(other) => Err(collision(other, name)),
                None => Ok(position),
            }
        });
        matched.collect()
    }

    /// Refuses two names that `fold` makes the same, as the target would.
    pub fn refuse_collisions(&self, fold: impl Fn(&str) -> String) -> Result<()> {
        let mut seen = BTreeMap::new();
        for column in &self.columns {
            if let Some(other) = seen.insert(fold(&column.name), &column.name) {
                return Err(collision(other, &column.name));
            }
        }
        Ok(())
    }
}

fn collision(first: &str, second: &str) -> Error {
    Error::new(format!("columns `{first}` and `{second}` would be one column in the target"))
        .help("give one of them another name with `to.rename`, or in the query")
}

#[derive(Debug, Clone)]
pub struct Prepared {
    /// What the target can store, for each incoming column. `None` leaves out one that the target computes itself.
    pub fields: Vec<Option<Field>>,
    /// The loader also takes batches in the source's native form. Only between links of one kind.
    pub native: bool,
    /// With this, [`crate::Link::loader`] gives more loaders. Without it, all rows go to the target's own.
    pub staging: Option<Token>,
}

/// Proof that one stream was loaded whole.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Receipt {
    /// As counted by the target.
    pub rows: u64,
    /// What the publisher needs to find the output.
    pub output: Token,
}

#[async_trait]
pub trait Loader: Send {
    /// Writes batches until `input` gives `None`, where no reader can see them yet. It drops each parcel once that is
    /// written, before it asks for the next. A staged loader may be called again, for another task.
    async fn load(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt>;

    /// Gives the connection back. Called only when no call was cut short, and never on a [`Target`].
    async fn close(self: Box<Self>) {}
}

#[derive(Debug, Clone)]
pub struct Publish {
    /// Opaque to the target. `None` clears the stored mark.
    pub mark: Option<String>,
    pub rows_read: u64,
    pub rows_written: u64,
}

/// The coordinator's hold on a destination. It is also the first loader.
///
/// The future of `prepare`, `load` or `seal` may be dropped at any await, and `abort` follows.
#[async_trait]
pub trait Target: Loader {
    /// Chooses the route and each column's representation, and makes the table or the staging area.
    async fn prepare(&mut self, load: &Load) -> Result<Prepared>;

    /// Does the slow work that is left, such as merging and indexing, still unseen. The source is closed by now.
    /// Returns the rows written: inserted or updated, each key counted once.
    async fn seal(&mut self, receipts: &[Receipt]) -> Result<u64>;

    /// Makes rows and mark visible and durable in one step, if the epoch still stands ([`Error::fenced`] if not).
    /// Creating or replacing the destination voids the marks of other jobs on it in the same step.
    async fn publish(&mut self, publish: &Publish) -> Result<()>;

    /// After `publish` ended in [`crate::ErrorKind::Disconnected`]: whether this run committed. It asks on a new
    /// connection, once the old one can no longer commit, and the answer holds even if later runs have published.
    async fn published(&mut self) -> Result<bool>;

    /// After a publish: finishes what is left, removes this run's leftovers and releases the lock.
    async fn sweep(self: Box<Self>) -> Result<()>;

    /// Instead of a publish: rolls back, removes this run's leftovers and releases the lock, promptly even if a
    /// statement is still running. It never undoes a publish, nor touches what belongs to a later epoch.
    async fn abort(self: Box<Self>) -> Result<()>;
}
