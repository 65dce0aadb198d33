//! What the log and the files say of a job, with or without a claim.

use std::sync::Arc;

use engine_contract::depot::Saved;
use engine_contract::value::calendar;
use engine_contract::{
    Claim, Error, Found, Inspected, Load, Mode, Notes, Outline, PastRun, Result, RunOutcome, Sketch, Token,
};

use super::lore::Lore;
use super::place::{Held, Place, first_with_content};
use super::scheme::{self, Before, Catalogued, Scheme};
use crate::commit::{Log, State};
use crate::pipeline::blocking;
use crate::spec::traits;

pub struct Look {
    /// Without the marks of an output that is gone.
    pub state: State,
    /// The witness of the last publish, even then.
    pub former: Option<String>,
    pub files: Vec<Held>,
    /// The job's mark is void, yet the folder has rows, which may be the same ones in other files.
    pub is_in_doubt: bool,
    pub found: Found,
}

impl Look {
    /// `intact` says whether the output that the marks vouch for is there, where the files do not tell.
    pub async fn new(
        place: &Arc<Place>,
        claim: &Claim,
        mut state: State,
        intact: Option<bool>,
        notes: &Notes,
    ) -> Result<Self> {
        let (looked, former) = (place.clone(), state.witness.clone());
        let witness = former.clone();
        let (files, shown, exists) = blocking(move || {
            let mut files = looked.files(witness.as_deref())?;
            files.retain(|held| looked.counts(held));
            let shown = witness.map_or(Ok(false), |witness| looked.shows(&files, &witness))?;
            let exists = !files.is_empty() || looked.store.exists(&looked.path)?;
            Ok((files, shown, exists))
        })
        .await?;
        let (first, address) = (first_with_content(&files), place.path.display().to_string());
        let is_intact = intact.unwrap_or(shown);
        let lost_mark = !is_intact && state.marks.contains_key(&claim.state_id) && first.is_some();
        if lost_mark {
            notes.warn(format!(
                "`{address}` is not the output that this job left, so the job starts from the beginning"
            ));
        }
        if !is_intact {
            state = State { runs: state.runs, ..State::default() };
        }
        let keeps_types = first.is_some() && claim.mode != Mode::Replace && traits(place.codec.format).typed;
        let mut table = None;
        if let Some(first) = first.filter(|_| keeps_types && place.can_grow()) {
            let own = scheme::columns_of(place, first).await?.into_iter().map(|column| column.name);
            table = Some(Outline { columns: own.chain(place.partition_by.clone()).collect(), ..Outline::default() });
        }
        let mut runs = state.runs.get(&claim.state_id).into_iter().flatten();
        let found = Found {
            address,
            exists,
            table,
            mark: state.marks.get(&claim.state_id).cloned(),
            columns: state.columns.get(&claim.state_id).cloned(),
            neighbours: state.marks.keys().filter(|id| **id != claim.state_id).cloned().collect(),
            typed: keeps_types && Lore::of(&state)?.partitions.len() == place.partition_by.len(),
            succeeded_at: runs
                .find(|run| run.run_id == claim.run_id && run.outcome == RunOutcome::Succeeded)
                .map(|run| run.ended_at),
            ..Found::default()
        };
        Ok(Self { state, former, files, found, is_in_doubt: lost_mark && place.folder })
    }

    /// Without a claim. `lost` judges by the state whether the output is gone, whatever its files say.
    pub async fn at(
        place: &Arc<Place>,
        claim: &Claim,
        lost: impl FnOnce(&State) -> Option<bool>,
        notes: &Notes,
    ) -> Result<Self> {
        let log = Log::at(&place.store, &place.path);
        let (state, unfinished) = blocking(move || log.look()).await?;
        let intact = if unfinished { Some(true) } else { lost(&state).map(|lost| !lost) };
        Self::new(place, claim, state, intact, notes).await
    }

    pub fn inspected(mut self, claim: &Claim) -> Inspected {
        let runs = self.state.runs.remove(&claim.state_id).unwrap_or_default();
        Inspected { found: self.found, runs, unreadable: None }
    }

    pub async fn sketch(&self, place: &Arc<Place>, load: &Load, table: Option<Catalogued<'_>>) -> Result<Sketch> {
        refuse_doubling(self.is_in_doubt, load)?;
        let looked = place.clone();
        let (lacking, caveats) = blocking(move || looked.store.review(&looked.path, looked.folder)).await?;
        let (scheme, mut prepared) =
            Scheme::new(place, load, Before { files: &self.files, lore: &Lore::of(&self.state)?, table }).await?;
        prepared.staging = (place.folder && !scheme.merges).then_some(Token::Null);
        Ok(Sketch { lacking, caveats, ..Sketch::new(prepared) })
    }
}

pub fn refuse_doubling(is_in_doubt: bool, load: &Load) -> Result<()> {
    if !is_in_doubt || load.mode != Mode::Append {
        return Ok(());
    }
    Err(Error::new(
        "the parts that this job wrote are gone and other files are there, so `append` could double their rows",
    )
    .help("use `--full-refresh`; or if the rows were only compacted, set the mark again with `engine state`"))
}

pub async fn record_failure(place: &Place, claim: &Claim, epoch: i64, run: &PastRun) -> Result<()> {
    let (log, id) = (Log::at(&place.store, &place.path), claim.state_id.clone());
    let run = PastRun { ended_at: calendar::now(), ..run.clone() };
    blocking(move || log.record_failure(epoch, &id, &run)).await
}

pub async fn saved(place: &Place, claim: &Claim) -> Result<Option<Saved>> {
    let (log, id) = (Log::at(&place.store, &place.path), claim.state_id.clone());
    blocking(move || log.saved_by(&id)).await
}
