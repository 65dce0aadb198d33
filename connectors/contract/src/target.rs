//! The writing half of the contract: claim, prepare, load, seal, publish, sweep.
//!
//! Why it is safe: nothing that a run writes counts before `publish`, and `publish` makes the rows and the mark
//! count in one atomic step, on condition that the epoch raised by this run's claim still stands. A run that dies
//! earlier leaves only garbage, which the next claim sweeps. A run that stalls and wakes finds a later epoch and fails.
//! The lock that a claim waits for only saves wasted work.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::depot::{Saved, Terms};
use crate::file_options::{FileSpec, Storage};
use crate::handoff::Receiver;
use crate::{Error, Field, Found, Layout, Load, Mode, PastRun, Reject, Result, Sql, TableName, Token, TopicSpec};

#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a job has one")]
pub enum Destination {
    Table(TableName),
    Files(FileSpec),
    Topic(TopicSpec),
}

impl Destination {
    /// For a database, which has nothing else.
    pub fn table(&self) -> Result<&TableName> {
        match self {
            Self::Table(table) => Ok(table),
            _ => Err(Error::new("a database has no files").help("use `to.table`")),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Claim {
    /// The name that the job's state is kept under. State is per job and destination; the lock is per destination.
    pub state_id: String,
    pub run_id: String,
    pub destination: Destination,
    pub storage: Storage,
    /// `Replace` under `--full-refresh` too.
    pub mode: Mode,
    /// The destination only names the state of a job that runs statements. No table has to be there for its mark.
    pub nominal: bool,
    /// The publish may carry rejects.
    pub rejects: bool,
    /// The run id may have been used before.
    pub once: bool,
}

pub struct Claimed {
    pub target: Box<dyn Target>,
    pub found: Found,
}

#[derive(Debug, Clone)]
pub struct Prepared {
    /// What the target can store, for each incoming column. `None` leaves out one that the target computes itself.
    pub fields: Vec<Option<Field>>,
    /// The loader also takes batches in the source's native form. Only between links of one kind.
    pub native: bool,
    /// With this, [`crate::Link::loader`] gives more loaders. Without it, all rows go to the target's own.
    pub staging: Option<Token>,
    /// [`Target::load_keys`] is due.
    pub wants_keys: bool,
}

impl Prepared {
    /// With one loader, which takes no native rows and no keys.
    pub fn of(fields: Vec<Option<Field>>) -> Self {
        Self { fields, native: false, staging: None, wants_keys: false }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Sealed {
    /// Rows inserted or updated, each key counted once.
    pub written: u64,
    /// Rows removed, stamped as deleted, or closed because they left.
    pub deleted: u64,
    /// Under `update`: the rows whose key the table lacks.
    pub unmatched: u64,
    /// Keys from [`Target::load_keys`] for which neither the table nor this load had a living row.
    pub missing: u64,
    pub rejects: Vec<Reject>,
}

impl Sealed {
    pub fn of(written: u64) -> Self {
        Self { written, ..Self::default() }
    }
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

    /// In a depot, before a split's `load`. If an attempt has finished the split, it may give that one's note, and then
    /// no other call for the split follows.
    async fn begin_split(&mut self, _split: usize) -> Result<Option<String>> {
        Ok(None)
    }

    /// In a depot, after the `load`. Returns the note that counts, which is another attempt's if that came first. A
    /// loader whose receipts name output of their own may return each attempt's.
    async fn end_split(&mut self, _split: usize, note: String) -> Result<String> {
        Ok(note)
    }

    /// Gives the connection back. Called only when no call was cut short, and never on a [`Target`].
    async fn close(self: Box<Self>) {}
}

#[derive(Debug, Clone, Default)]
pub struct Publish {
    /// Opaque to the target. `None` clears the stored mark.
    pub mark: Option<String>,
    /// The source's columns, opaque too.
    pub columns: Option<String>,
    /// For `_engine_rejects`.
    pub rejects: Vec<Reject>,
    /// For the history.
    pub run: PastRun,
}

/// The coordinator's hold on a destination. It is also the first loader.
///
/// The future of `prepare`, `load` or `seal` may be dropped at any await, and `abort` follows.
#[async_trait]
pub trait Target: Loader {
    /// Chooses the route and each column's representation, and makes the table or the staging area.
    async fn prepare(&mut self, load: &Load) -> Result<Prepared>;

    /// What an earlier run of this job has saved, unless the job has published since.
    async fn saved(&mut self) -> Result<Option<Saved>> {
        Ok(None)
    }

    /// Instead of `prepare`. With `true`, [`Prepared::staging`] names a depot; otherwise it has prepared as usual. Both
    /// methods discard saved work that they do not resume.
    async fn prepare_depot(&mut self, load: &Load, _terms: Terms) -> Result<(Prepared, bool)> {
        Ok((self.prepare(load).await?, false))
    }

    /// Stores in a new depot what a later run needs to go on with it.
    async fn save(&mut self, _agenda: &str) -> Result<()> {
        Ok(())
    }

    /// Has `abort` leave the depot for the next run.
    fn spare_depot(&mut self) {}

    /// Takes every key that the source has, in a layout of just the key's columns, in its order.
    async fn load_keys(&mut self, _layout: &Arc<Layout>, _input: &mut Receiver) -> Result<Receipt> {
        Err(Error::new("this target cannot delete rows"))
    }

    /// Does the slow work that is left, such as merging and indexing, still unseen. The source is closed by now.
    async fn seal(&mut self, receipts: &[Receipt]) -> Result<Sealed>;

    /// Instead of all the above: runs scripts in the publishing transaction, as far as the database allows, and returns
    /// the rows that they changed. With none, the publish carries just a mark.
    async fn execute(&mut self, scripts: &[Sql]) -> Result<u64>;

    /// Whether statements of `execute` have committed by themselves, so that running them again is not safe.
    fn has_committed(&self) -> bool {
        false
    }

    /// Makes rows and mark visible and durable in one step, if the epoch still stands ([`Error::fenced`] if not).
    /// Creating or replacing the destination voids the marks of other jobs on it in the same step.
    async fn publish(&mut self, publish: &Publish) -> Result<()>;

    /// Whether `publish` ends by itself when a server falls silent. If not, it is dropped soon after the job's `timeout`.
    fn never_hangs(&self) -> bool {
        false
    }

    /// After `publish` was dropped or ended in [`crate::ErrorKind::Disconnected`]: whether this run committed. It asks
    /// on a new connection, once the old one can no longer commit, and the answer holds even if later runs have published.
    async fn published(&mut self) -> Result<bool>;

    /// After a publish: finishes what is left, removes this run's leftovers and releases the lock.
    async fn sweep(self: Box<Self>) -> Result<()>;

    /// Instead of a publish: rolls back, removes this run's leftovers and releases the lock, promptly even if a
    /// statement is still running. It never undoes a publish, nor touches what belongs to a later epoch.
    async fn abort(self: Box<Self>) -> Result<()>;
}
