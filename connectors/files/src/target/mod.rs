//! A file or a folder as a target: ties a format's writers to the commit log.

mod loader;
mod look;
mod place;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use engine_contract::fault::{self, Point};
use engine_contract::handoff::Receiver;
use engine_contract::value::calendar;
use engine_contract::{
    Claim, Claimed, Error, Found, Layout, Load, Loader, Mode, Notes, PastRun, Prepared, Publish, Receipt, Result,
    Sealed, Sql, Target,
};
use serde::Deserialize;

use crate::commit::{Epoch, Lock, Log, Moves, State};
use crate::pipeline::blocking;
use crate::store::{self, Store, Stored};
pub use loader::PartLoader;
use loader::{Part, Staging, Written};
use look::Look;
pub use look::{inspect, record_failure, sketch};
use place::Place;

pub struct FileTarget {
    place: Arc<Place>,
    state_id: String,
    epoch: Epoch,
    /// What still holds of the log's state after this run: nothing, if it replaces the output.
    state: State,
    /// The file that this run's rows are added to, or whose columns they take.
    existing: Option<Stored>,
    /// Stands in the name of each new part.
    witness: String,
    loader: Option<PartLoader>,
    moves: Moves,
    committed: bool,
    notes: Notes,
    _lock: Option<Lock>,
}

impl FileTarget {
    pub async fn claim(store: &Store, root: &Path, claim: &Claim, timeout: Duration, notes: Notes) -> Result<Claimed> {
        let place = Place::of(store, root, claim).await?;
        let (store, path) = (store.clone(), place.path.clone());
        let log = blocking(move || Log::open(&store, &path)).await?;
        let lock = log.lock(timeout).await?;
        fault::hit(Point::ClaimLocked)?;

        let (claimed, own, warnings) = (place.clone(), claim.clone(), notes.clone());
        let (epoch, Look { mut state, existing, found }) = blocking(move || {
            let (epoch, state) = log.claim(&own.run_id)?;
            Ok((epoch, Look::new(&claimed, &own, state, false, &warnings)?))
        })
        .await?;
        if claim.mode != Mode::Append {
            state = State { runs: state.runs, ..State::default() };
        }
        let found = Found { epoch: epoch.number as i64, ..found };
        let target = Self {
            place,
            state_id: claim.state_id.clone(),
            epoch,
            witness: state.witness.clone().unwrap_or_else(store::unique),
            state,
            existing,
            loader: None,
            moves: Moves::Nothing,
            committed: false,
            notes,
            _lock: lock,
        };
        Ok(Claimed { target: Box::new(target), found })
    }

    fn loader(&mut self) -> Result<&mut PartLoader> {
        self.loader.as_mut().ok_or_else(|| Error::new("a file target was loaded before it was prepared"))
    }

    /// A later claim takes the stage away, and is then the cause of whatever failed.
    async fn blame<T>(&self, outcome: Result<T>) -> Result<T> {
        let epoch = self.epoch.clone();
        match outcome {
            Err(_) if blocking(move || epoch.overtaken()).await.unwrap_or(false) => Err(Error::fenced()),
            outcome => outcome,
        }
    }

    async fn plan_moves(&mut self, mut staged: Vec<Written>) -> Result<()> {
        // With no rows, a file is still needed to show the columns, or to vouch for the mark of a folder.
        let unseen = if self.place.folder { self.state.witness.is_none() } else { self.existing.is_none() };
        if staged.is_empty() && unseen {
            staged.push(self.loader()?.write_empty().await?);
        }
        let (place, continues) = (self.place.clone(), self.state.witness.is_some());
        let (existing, witness) = (self.existing.clone(), self.witness.clone());
        let (moves, witness) = blocking(move || place.moves(staged, existing.as_ref(), witness, continues)).await?;
        (self.moves, self.state.witness) = (moves, Some(witness));
        Ok(())
    }
}

#[async_trait]
impl Loader for FileTarget {
    async fn load(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        self.loader()?.load(layout, input).await
    }
}

#[async_trait]
impl Target for FileTarget {
    async fn prepare(&mut self, load: &Load) -> Result<Prepared> {
        let prepared = self.place.blueprint(load, self.existing.as_ref()).await;
        let (blueprint, fields) = self.blame(prepared).await?;
        let rewrite = !self.place.folder && self.existing.is_some();
        let ending = format!("{}.{}", self.witness, self.place.codec.extension());
        let naming = self.place.folder.then(|| (format!("part-{:08}", self.epoch.number), ending));
        let staging = Staging { stage: self.epoch.stage(), blueprint, rewrite, naming };
        let token = self.place.folder.then(|| serde_json::to_value(&staging)).transpose()?;
        self.loader = Some(PartLoader::new(staging, self.notes.clone()));
        Ok(Prepared {
            fields: fields.into_iter().map(Some).collect(),
            native: false,
            staging: token,
            wants_keys: false,
        })
    }

    async fn seal(&mut self, receipts: &[Receipt]) -> Result<Sealed> {
        let parts = receipts.iter().map(|receipt| Part::deserialize(&receipt.output));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        let left_out: u64 = parts.iter().map(|part| part.left_out).sum();
        if left_out > 0 {
            self.notes.warn(format!("left out {left_out} row(s) with no value at all, as `csv.empty_rows` says"));
        }
        let planned = self.plan_moves(parts.into_iter().flat_map(|part| part.files).collect()).await;
        self.blame(planned).await?;
        Ok(Sealed::of(receipts.iter().map(|receipt| receipt.rows).sum::<u64>() - left_out))
    }

    async fn execute(&mut self, scripts: &[Sql]) -> Result<u64> {
        if scripts.is_empty() { Ok(0) } else { Err(Error::new("a file link runs no statements")) }
    }

    async fn publish(&mut self, publish: &Publish) -> Result<()> {
        let mut state = self.state.clone();
        match &publish.mark {
            Some(mark) => state.marks.insert(self.state_id.clone(), mark.clone()),
            None => state.marks.remove(&self.state_id),
        };
        state.add_run(&self.state_id, PastRun { ended_at: calendar::now(), ..publish.run.clone() });
        let (epoch, moves) = (self.epoch.clone(), self.moves.clone());
        // Until the outcome is known, an abort must spare the stage.
        self.committed = true;
        let outcome = blocking(move || epoch.commit(state, &moves).map(|()| epoch.finish(&moves))).await;
        self.committed = outcome.is_ok();
        outcome?
    }

    async fn published(&mut self) -> Result<bool> {
        let (epoch, moves, known) = (self.epoch.clone(), self.moves.clone(), self.committed);
        // Until the outcome is known, an abort must spare the stage.
        self.committed = true;
        self.committed = blocking(move || {
            let committed = known || epoch.committed()?;
            committed.then(|| epoch.finish(&moves)).transpose().map(|_| committed)
        })
        .await?;
        Ok(self.committed)
    }

    async fn sweep(self: Box<Self>) -> Result<()> {
        let epoch = self.epoch.clone();
        blocking(move || epoch.sweep()).await?;
        fault::hit(Point::SweepDone)
    }

    async fn abort(self: Box<Self>) -> Result<()> {
        let epoch = self.epoch.clone();
        if self.committed { Ok(()) } else { blocking(move || epoch.discard()).await }
    }
}
