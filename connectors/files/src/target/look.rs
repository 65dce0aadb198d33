//! What the log and the files say of a job, with or without a claim.

use std::path::Path;

use engine_contract::value::calendar;
use engine_contract::{
    Claim, Found, Inspected, Load, Mode, Notes, PastRun, Prepared, Result, RunOutcome, Sketch, Token,
};

use super::place::Place;
use crate::commit::{Log, State};
use crate::pipeline::blocking;
use crate::spec::traits;
use crate::store::{Store, Stored};

pub struct Look {
    /// Without the marks of an output that is gone.
    pub state: State,
    /// The file that this run's rows are added to, or whose columns they take.
    pub existing: Option<Stored>,
    pub found: Found,
}

impl Look {
    /// `unfinished` says that the output which the marks vouch for is not all in place yet.
    pub fn new(place: &Place, claim: &Claim, mut state: State, unfinished: bool, notes: &Notes) -> Result<Self> {
        let intact = unfinished || state.witness.as_deref().map_or(Ok(false), |witness| place.shows(witness))?;
        let (first, address) = (place.first_file()?, place.path.display().to_string());
        if !intact && state.marks.contains_key(&claim.state_id) && first.is_some() {
            notes.warn(format!(
                "`{address}` is not the output that this job left, so the job starts from the beginning"
            ));
        }
        if !intact {
            state = State { runs: state.runs, ..State::default() };
        }
        let existing = first.filter(|_| claim.mode == Mode::Append);
        let mut runs = state.runs.get(&claim.state_id).into_iter().flatten();
        let found = Found {
            address,
            exists: place.store.exists(&place.path)?,
            mark: state.marks.get(&claim.state_id).cloned(),
            neighbours: state.marks.keys().filter(|id| **id != claim.state_id).cloned().collect(),
            typed: existing.is_some() && traits(place.codec.format).typed,
            succeeded_at: runs
                .find(|run| run.run_id == claim.run_id && run.outcome == RunOutcome::Succeeded)
                .map(|run| run.ended_at),
            ..Found::default()
        };
        Ok(Self { state, existing, found })
    }
}

pub async fn inspect(store: &Store, root: &Path, claim: &Claim, notes: Notes) -> Result<Inspected> {
    let (place, claim) = (Place::of(store, root, claim).await?, claim.clone());
    blocking(move || {
        let (state, unfinished) = Log::at(&place.store, &place.path).look()?;
        let Look { mut state, found, .. } = Look::new(&place, &claim, state, unfinished, &notes)?;
        Ok(Inspected { found, runs: state.runs.remove(&claim.state_id).unwrap_or_default(), unreadable: None })
    })
    .await
}

pub async fn sketch(store: &Store, root: &Path, claim: &Claim, load: &Load) -> Result<Sketch> {
    let place = Place::of(store, root, claim).await?;
    let looked = place.clone();
    let (first, (lacking, caveats)) =
        blocking(move || Ok((looked.first_file()?, looked.store.review(&looked.path, looked.folder)?))).await?;
    let (_, fields) = place.blueprint(load, first.as_ref().filter(|_| claim.mode == Mode::Append)).await?;
    let staging = place.folder.then_some(Token::Null);
    let prepared = Prepared { staging, ..Prepared::of(fields.into_iter().map(Some).collect()) };
    Ok(Sketch { lacking, caveats, ..Sketch::new(prepared) })
}

pub async fn record_failure(store: &Store, root: &Path, claim: &Claim, epoch: i64, run: &PastRun) -> Result<()> {
    let (place, id) = (Place::of(store, root, claim).await?, claim.state_id.clone());
    let run = PastRun { ended_at: calendar::now(), ..run.clone() };
    blocking(move || Log::at(&place.store, &place.path).record_failure(epoch, &id, &run)).await
}
