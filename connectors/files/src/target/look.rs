//! What the log and the files say of a job, with or without a claim.

use std::path::Path;

use engine_contract::file_options::Format;
use engine_contract::value::calendar;
use engine_contract::{
    Claim, Found, Inspected, Load, Mode, Notes, PastRun, Prepared, Result, RunOutcome, Sketch, Token,
};
use rustix::fs::{Access, access};

use super::place::Place;
use crate::commit::{Log, State};
use crate::pipeline::blocking;
use crate::store::Stored;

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
            exists: place.path.exists(),
            mark: state.marks.get(&claim.state_id).cloned(),
            neighbours: state.marks.keys().filter(|id| **id != claim.state_id).cloned().collect(),
            typed: existing.is_some() && place.codec.format == Format::Parquet,
            succeeded_at: runs
                .find(|run| run.run_id == claim.run_id && run.outcome == RunOutcome::Succeeded)
                .map(|run| run.ended_at),
            ..Found::default()
        };
        Ok(Self { state, existing, found })
    }
}

pub async fn inspect(root: &Path, claim: &Claim, notes: Notes) -> Result<Inspected> {
    let (place, claim) = (Place::of(root, claim).await?, claim.clone());
    blocking(move || {
        let (state, unfinished) = Log::at(&place.path).look()?;
        let Look { mut state, found, .. } = Look::new(&place, &claim, state, unfinished, &notes)?;
        Ok(Inspected { found, runs: state.runs.remove(&claim.state_id).unwrap_or_default(), unreadable: None })
    })
    .await
}

pub async fn sketch(root: &Path, claim: &Claim, load: &Load) -> Result<Sketch> {
    let place = Place::of(root, claim).await?;
    let looked = place.clone();
    let (first, nested, closed) = blocking(move || {
        let folder = looked.path.ancestors().skip(1).find(|folder| folder.exists());
        let nested = std::fs::read_dir(&looked.path).into_iter().flatten().flatten().any(|entry| entry.path().is_dir());
        Ok((
            looked.first_file()?,
            nested,
            folder.filter(|folder| access(*folder, Access::WRITE_OK).is_err()).map(Path::to_owned),
        ))
    })
    .await?;
    let (_, fields) = place.blueprint(load, first.as_ref().filter(|_| claim.mode == Mode::Append)).await?;
    let staging = place.folder.then_some(Token::Null);
    let mut sketch = Sketch::new(Prepared { staging, ..Prepared::of(fields.into_iter().map(Some).collect()) });
    sketch.lacking.extend(closed.map(|folder| format!("permission to write `{}`", folder.display())));
    if nested {
        sketch
            .caveats
            .push("the folder has subfolders, so files move into it one by one, and a reader can see only some".into());
    }
    Ok(sketch)
}

pub async fn record_failure(root: &Path, claim: &Claim, epoch: i64, run: &PastRun) -> Result<()> {
    let (place, id) = (Place::of(root, claim).await?, claim.state_id.clone());
    let run = PastRun { ended_at: calendar::now(), ..run.clone() };
    blocking(move || Log::at(&place.path).record_failure(epoch, &id, &run)).await
}
