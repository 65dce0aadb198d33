//! A file or a folder as a target: ties a format's writers to the commit log.

mod loader;
mod place;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use engine_contract::fault::{self, Point};
use engine_contract::file_options::Format;
use engine_contract::handoff::Receiver;
use engine_contract::{
    Claim, Claimed, Error, Layout, Load, Loader, Mode, Notes, Prepared, Publish, Receipt, Result, Sealed, Sql, Target,
};
use serde::Deserialize;

use crate::commit::{Epoch, Log, Moves, State};
use crate::formats::Blueprint;
use crate::pipeline::blocking;
use crate::spec::Output;
use crate::store::Stored;
pub use loader::PartLoader;
use loader::{Part, Staging};
use place::Place;

pub struct FileTarget {
    place: Arc<Place>,
    state_id: String,
    epoch: Epoch,
    /// What still holds of the log's state after this run: nothing, if it replaces the output.
    state: State,
    /// The file that this run's rows are added to, or whose columns they take.
    existing: Option<Stored>,
    loader: Option<PartLoader>,
    moves: Moves,
    committed: bool,
    notes: Notes,
    _lock: Option<File>,
}

impl FileTarget {
    pub async fn claim(root: &Path, claim: &Claim, timeout: Duration, notes: Notes) -> Result<Claimed> {
        let output = Output::new(crate::target_spec(&claim.destination)?, claim.mode)?;
        let (root, mode) = (root.to_owned(), claim.mode);
        let (place, log) = blocking(move || {
            let place = Place::new(&root, output, mode)?;
            Log::open(&place.path).map(|log| (Arc::new(place), log))
        })
        .await?;
        let lock = log.lock(timeout).await?;
        fault::hit(Point::ClaimLocked)?;

        let (claimed, run_id) = (place.clone(), claim.run_id.clone());
        let (epoch, mut state, intact, first) = blocking(move || {
            let (epoch, state) = log.claim(&run_id)?;
            let intact = state.witness.as_deref().map_or(Ok(false), |witness| claimed.shows(witness))?;
            Ok((epoch, state, intact, claimed.first_file()?))
        })
        .await?;
        if !intact && state.marks.contains_key(&claim.state_id) && first.is_some() {
            let shown = place.path.display();
            notes.warn(format!("`{shown}` is not the output that this job left, so the job starts from the beginning"));
        }
        if !intact {
            state = State::default();
        }
        let mark = state.marks.get(&claim.state_id).cloned();
        let neighbours = state.marks.keys().filter(|id| **id != claim.state_id).cloned().collect();
        let (state, existing) = if mode == Mode::Append { (state, first) } else { (State::default(), None) };
        let typed = existing.is_some() && place.codec.format == Format::Parquet;
        let address = place.path.display().to_string();
        let target = Self {
            place,
            state_id: claim.state_id.clone(),
            epoch,
            state,
            existing,
            loader: None,
            moves: Moves::Nothing,
            committed: false,
            notes,
            _lock: lock,
        };
        Ok(Claimed { target: Box::new(target), address, mark, neighbours, typed, table: None, columns: None })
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

    async fn plan_moves(&mut self, mut staged: Vec<String>) -> Result<()> {
        // With no rows, a file is still needed to show the columns, or to vouch for the mark of a folder.
        let unseen = if self.place.folder { self.state.witness.is_none() } else { self.existing.is_none() };
        if staged.is_empty() && unseen {
            staged.push(self.loader()?.write_empty().await?);
        }
        let (place, epoch) = (self.place.clone(), self.epoch.clone());
        let (existing, witness) = (self.existing.clone(), self.state.witness.clone());
        let (moves, witness) = blocking(move || place.moves(&epoch, staged, existing.as_ref(), witness)).await?;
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
        load.refuse_collisions(str::to_owned)?;
        let existing = self.existing.as_ref().map(|file| (file.clone(), self.place.codec_of(file)));
        let prepared = Blueprint::new(&self.place.codec, load, existing).await;
        let (blueprint, fields) = self.blame(prepared).await?;
        let rewrite = !self.place.folder && self.existing.is_some();
        let staging = Staging { stage: self.epoch.stage(), blueprint, rewrite };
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
        let planned = self.plan_moves(parts.into_iter().filter_map(|part| part.name).collect()).await;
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
        let (epoch, moves) = (self.epoch.clone(), std::mem::take(&mut self.moves));
        // Until the outcome is known, an abort must spare the stage.
        self.committed = true;
        let outcome = blocking(move || epoch.commit(state, &moves).map(|()| epoch.finish(&moves))).await;
        self.committed = outcome.is_ok();
        outcome?
    }

    /// A local disk loses no reply, so this run knows.
    async fn published(&mut self) -> Result<bool> {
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
