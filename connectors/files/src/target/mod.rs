//! A file or a folder as a target: ties a format's writers to the commit log.

mod loader;
mod look;
mod lore;
mod merge;
mod numbered;
mod parts;
mod place;
mod prepare;
mod rejects;
mod router;
mod scheme;
mod shelf;
mod stream;
mod swap;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use engine_contract::depot::{Saved, Terms};
use engine_contract::fault::{self, Point};
use engine_contract::handoff::Receiver;
use engine_contract::value::calendar;
use engine_contract::{
    Claim, Error, ErrorKind, Found, Layout, Load, Loader, Notes, PastRun, Prepared, Publish, Receipt, Result, Sealed,
    Sql, Target, Token,
};
use serde::Deserialize;

use crate::commit::{Depot, Epoch, Lock, Log, Moves, State};
use crate::pipeline::blocking;
use crate::store::Store;
pub use loader::PartLoader;
pub use look::{Look, record_failure, saved};
pub use lore::Lore;
use merge::Merge;
pub use merge::entry::rank;
use place::Held;
pub use place::{Place, split_generation};
pub use scheme::Catalogued;
use stream::Written;
use swap::Swap;
pub use swap::{Relocation, Touched};

/// A claim on a destination's log, whose last publish is in place.
pub struct Hold {
    epoch: Epoch,
    pub state: State,
    lock: Option<Lock>,
}

impl Hold {
    pub async fn take(store: Store, path: PathBuf, claim: &Claim, timeout: Duration) -> Result<Self> {
        let log = blocking(move || Log::open(&store, &path)).await?;
        let (lock, run_id) = (log.lock(timeout).await?, claim.run_id.clone());
        fault::hit(Point::ClaimLocked)?;
        let (epoch, state) = blocking(move || log.claim(&run_id)).await?;
        Ok(Self { epoch, state, lock })
    }
}

/// What `prepare` has decided.
struct Work {
    loader: PartLoader,
    merge: Option<Merge>,
    swap: Swap,
}

pub struct FileTarget {
    place: Arc<Place>,
    state_id: String,
    epoch: Epoch,
    /// What still holds of the log's state after this run: nothing, if it replaces the output.
    state: State,
    former: Option<String>,
    files: Vec<Held>,
    is_in_doubt: bool,
    work: Option<Work>,
    /// Set if it outlives the run. Otherwise the stage serves as one.
    depot: Option<Depot>,
    spares_depot: bool,
    moves: Moves,
    /// Known once it is sealed.
    pub touched: Touched,
    /// `None` after a commit whose reply was lost.
    committed: Option<bool>,
    notes: Notes,
    _lock: Option<Lock>,
}

impl FileTarget {
    /// `intact` is as for [`Look::new`].
    pub async fn new(
        place: Arc<Place>,
        Hold { epoch, state, lock }: Hold,
        claim: &Claim,
        intact: Option<bool>,
        notes: Notes,
    ) -> Result<(Self, Found)> {
        let Look { state, former, files, found, is_in_doubt } = Look::new(&place, claim, state, intact, &notes).await?;
        let found = Found { epoch: epoch.number as i64, ..found };
        let target = Self {
            place,
            state_id: claim.state_id.clone(),
            epoch,
            state: State { news: None, ..state },
            former,
            files,
            is_in_doubt,
            work: None,
            depot: None,
            spares_depot: false,
            moves: Moves::Nothing,
            touched: Touched::default(),
            committed: Some(false),
            notes,
            _lock: lock,
        };
        Ok((target, found))
    }

    /// Has the publish carry this, for whoever finishes it.
    pub fn announce(&mut self, news: Token) {
        self.state.news = Some(news);
    }

    /// The first half of a publish, which decides.
    pub async fn commit(&mut self, publish: &Publish) -> Result<()> {
        if !publish.rejects.is_empty() {
            let (epoch, id, publish) = (self.epoch.clone(), self.state_id.clone(), publish.clone());
            let staged = blocking(move || rejects::stage(&epoch, &id, &publish)).await;
            let staged = self.blame(staged).await?;
            let Moves::Folder { add, .. } = &mut self.moves else {
                return Err(Error::new("one file has no place for rejects"));
            };
            add.push(staged);
        }
        let mut state = self.state.clone();
        // A mark that is set by hand speaks for files that the engine need not have written.
        if !self.files.is_empty() {
            state.witness.get_or_insert_default();
        }
        for (all, own) in [(&mut state.marks, &publish.mark), (&mut state.columns, &publish.columns)] {
            match own {
                Some(own) => all.insert(self.state_id.clone(), own.clone()),
                None => all.remove(&self.state_id),
            };
        }
        state.add_run(&self.state_id, PastRun { ended_at: calendar::now(), ..publish.run.clone() });
        let (epoch, moves) = (self.epoch.clone(), self.moves.clone());
        self.committed = None;
        let outcome = blocking(move || epoch.commit(state, &moves)).await;
        let is_lost = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Disconnected);
        self.committed = (!is_lost).then_some(outcome.is_ok());
        outcome
    }

    pub async fn is_committed(&mut self) -> Result<bool> {
        let (epoch, known) = (self.epoch.clone(), self.committed);
        Ok(*self.committed.insert(blocking(move || known.map_or_else(|| epoch.committed(), Ok)).await?))
    }

    /// The second half.
    pub async fn move_files(&mut self) -> Result<()> {
        let (epoch, moves) = (self.epoch.clone(), self.moves.clone());
        blocking(move || epoch.finish(&moves)).await
    }

    fn work(&mut self) -> Result<&mut Work> {
        self.work.as_mut().ok_or_else(|| Error::new("a file target was loaded before it was prepared"))
    }

    /// A later claim takes the stage away, and is then the cause of whatever failed.
    async fn blame<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let epoch = self.epoch.clone();
        match outcome {
            Err(_) if blocking(move || epoch.overtaken()).await.unwrap_or(false) => Err(Error::fenced()),
            outcome => outcome,
        }
    }

    async fn conclude(&mut self, receipts: &[Receipt]) -> Result<Sealed> {
        let (place, files, notes) = (self.place.clone(), std::mem::take(&mut self.files), self.notes.clone());
        let Work { loader, merge, swap } = self.work()?;
        let (mut written, mut gone) = (Written::default(), Vec::new());
        let mut sealed = Sealed::of(receipts.iter().map(|receipt| receipt.rows).sum());
        match merge.take() {
            Some(merge) => (sealed, written, gone) = merge.conclude(&place, &files).await?,
            None => receipts
                .iter()
                .try_for_each(|receipt| Written::deserialize(&receipt.output).map(|more| written.add(more)))?,
        }
        if written.left_out > 0 {
            notes.warn(format!("left out {} row(s) with no value at all, as `csv.empty_rows` says", written.left_out));
            sealed.written = sealed.written.saturating_sub(written.left_out);
        }
        // Sqoop's empty parts would pile up in a folder that gains nothing.
        if loader.staging.numbered.is_some()
            && receipts.iter().all(|receipt| receipt.rows == 0)
            && gone.is_empty()
            && !files.is_empty()
        {
            written.files.clear();
        }
        let (moves, witness, touched) = swap.plan(loader, written, gone).await?;
        if let (Some(depot), Moves::Folder { add, .. }) = (self.depot.clone(), &moves) {
            let (epoch, staged) = (self.epoch.clone(), Vec::from_iter(add.iter().map(|file| file.staged.clone())));
            blocking(move || epoch.adopt(&depot, &staged)).await?;
        }
        (self.moves, self.state.witness, self.touched) = (moves, Some(witness), touched);
        Ok(sealed)
    }
}

#[async_trait]
impl Loader for FileTarget {
    async fn load(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        match self.work()? {
            Work { merge: Some(merge), .. } => merge.take_rows(layout, input).await,
            Work { loader, .. } => loader.load(layout, input).await,
        }
    }

    async fn end_split(&mut self, split: usize, note: String) -> Result<String> {
        self.work()?.loader.end_split(split, note).await
    }
}

#[async_trait]
impl Target for FileTarget {
    async fn prepare(&mut self, load: &Load) -> Result<Prepared> {
        Ok(self.prepare_as(load, None, None).await?.0)
    }

    async fn saved(&mut self) -> Result<Option<Saved>> {
        let (epoch, Some(depot)) = (self.epoch.clone(), self.epoch.depots_of(&self.state_id).pop()) else {
            return Ok(None);
        };
        blocking(move || epoch.saved(&depot)).await
    }

    async fn prepare_depot(&mut self, load: &Load, terms: Terms) -> Result<(Prepared, bool)> {
        self.prepare_as(load, None, Some(terms)).await
    }

    async fn save(&mut self, agenda: &str) -> Result<()> {
        let (epoch, depot, agenda) = (self.epoch.clone(), self.depot.clone(), agenda.to_owned());
        blocking(move || depot.iter().try_for_each(|depot| epoch.save(depot, &agenda))).await
    }

    fn spare_depot(&mut self) {
        self.spares_depot = true;
    }

    async fn load_keys(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        let merge = self.work()?.merge.as_mut().ok_or_else(|| Error::new("this load takes no keys"))?;
        merge.take_keys(layout, input).await
    }

    async fn seal(&mut self, receipts: &[Receipt]) -> Result<Sealed> {
        let sealed = self.conclude(receipts).await;
        self.blame(sealed).await
    }

    async fn execute(&mut self, scripts: &[Sql]) -> Result<u64> {
        if scripts.is_empty() { Ok(0) } else { Err(Error::new("a link that holds files runs no statements")) }
    }

    async fn publish(&mut self, publish: &Publish) -> Result<()> {
        self.commit(publish).await?;
        self.move_files().await
    }

    fn never_hangs(&self) -> bool {
        true
    }

    async fn published(&mut self) -> Result<bool> {
        if !self.is_committed().await? {
            return Ok(false);
        }
        self.move_files().await.map(|()| true)
    }

    async fn sweep(self: Box<Self>) -> Result<()> {
        let epoch = self.epoch.clone();
        blocking(move || epoch.sweep()).await?;
        fault::hit(Point::SweepDone)
    }

    async fn abort(self: Box<Self>) -> Result<()> {
        let (epoch, depot) = (self.epoch.clone(), self.depot.clone().filter(|_| !self.spares_depot));
        // While the outcome is not known, the stage has to stay.
        if self.committed != Some(false) {
            return Ok(());
        }
        blocking(move || epoch.discard().and_then(|()| depot.iter().try_for_each(|depot| epoch.give_up(depot)))).await
    }
}
