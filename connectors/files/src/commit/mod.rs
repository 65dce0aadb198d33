//! The commit log of one destination, kept beside it in `_engine/NAME.state/`.
//!
//! Why it is safe: the log is a row of numbered entries, and an entry is linked into place only if its number is free.
//! A claim takes the next number, which is its epoch. Its publish needs the number after that, so any claim in between
//! fences it. The publish entry holds the marks and the moves together, and decides: before it, output lies in the
//! run's stage, where no reader looks; after it, whoever comes first makes the moves, and a claim does so before it
//! takes a number.
//!
//! Each entry holds the whole state, so older ones are deleted, which frees their numbers. A run that stalled cannot
//! use one: its entry is linked from its stage, and a claim removes the older stages before any entry. A claim that
//! took a freed number sees a higher one, and starts again.

mod exchange;
mod moves;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use engine_contract::fault::{self, Point};
use engine_contract::{Error, PastRun, RUNS_KEPT, Result};
use serde::{Deserialize, Serialize};

use crate::pipeline::blocking;
use crate::store::{self, Output, Store, failed, if_present, local};
pub use moves::{Move, Moves};

const VERSION: u32 = 1;
const FAILURE: &str = ".failure";
/// Each failed try means that another run got ahead, so this many are not needed in practice.
const TRIES: usize = 100;
const LOCK_POLL: Duration = Duration::from_millis(20);

/// What is remembered of a destination.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// By state id.
    pub marks: BTreeMap<String, String>,
    /// How to recognise the output that the marks vouch for.
    pub witness: Option<String>,
    /// By state id, oldest first. They outlive the output.
    pub runs: BTreeMap<String, Vec<PastRun>>,
    /// By state id: the source's columns at the last publish.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, String>,
    /// What a catalog has to learn of the last publish.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub news: Option<serde_json::Value>,
}

impl State {
    pub fn add_run(&mut self, state_id: &str, run: PastRun) {
        let runs = self.runs.entry(state_id.into()).or_default();
        runs.push(run);
        runs.drain(..runs.len().saturating_sub(RUNS_KEPT as usize));
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Entry {
    version: u32,
    run_id: String,
    state: State,
    /// Only in a publish: its stage, and what leaves it.
    publish: Option<(String, Moves)>,
}

#[derive(Debug, Clone)]
pub struct Log {
    folder: PathBuf,
    destination: PathBuf,
}

impl Log {
    /// It creates nothing.
    pub fn at(_store: &Store, destination: &Path) -> Self {
        let mut name = destination.file_name().unwrap_or_default().to_owned();
        name.push(".state");
        Self { folder: destination.with_file_name("_engine").join(name), destination: destination.into() }
    }

    pub fn open(store: &Store, destination: &Path) -> Result<Self> {
        let log = Self::at(store, destination);
        local::create_folders(&log.folder).map_err(failed("create", &log.folder))?;
        Ok(log)
    }

    /// The state without a claim, and whether the last publish has moves left to make.
    pub fn look(&self) -> Result<(State, bool)> {
        let last = (0..TRIES).find_map(|_| self.last().transpose()).unwrap_or_else(|| Err(Error::fenced()));
        let (_, Entry { mut state, publish, .. }) = last?;
        self.add_failures(&mut state)?;
        let names = self.names()?;
        Ok((state, publish.is_some_and(|(stage, _)| names.iter().any(|name| name.starts_with(&stage)))))
    }

    /// A run that has failed may write no entry, so its failure waits in a file of its own for the next claim.
    pub fn record_failure(&self, epoch: i64, state_id: &str, run: &PastRun) -> Result<()> {
        let path = self.folder.join(format!("{epoch:012}{FAILURE}"));
        fs::write(&path, serde_json::to_vec(&(state_id, run))?).map_err(failed("write", &path))
    }

    /// Returns their files. One that is only half written is passed over.
    fn add_failures(&self, state: &mut State) -> Result<Vec<PathBuf>> {
        let paths: Vec<PathBuf> =
            self.names()?.iter().filter(|name| name.ends_with(FAILURE)).map(|name| self.folder.join(name)).collect();
        for (id, run) in
            paths.iter().filter_map(|path| serde_json::from_slice::<(String, PastRun)>(&fs::read(path).ok()?).ok())
        {
            if !state.runs.get(&id).is_some_and(|runs| runs.contains(&run)) {
                state.add_run(&id, run);
            }
        }
        Ok(paths)
    }

    /// The lock lasts until the file is closed or its process dies. `None` after the time-out, or on a file system
    /// without locks: the epoch gives the safety.
    pub async fn lock(&self, timeout: Duration) -> Result<Option<Lock>> {
        let path = self.folder.join("lock");
        let open = move || File::options().create(true).append(true).open(&path).map_err(failed("open", &path));
        let (file, start) = (blocking(open).await?, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::WouldBlock) if start.elapsed() < timeout => tokio::time::sleep(LOCK_POLL).await,
                Err(_) => return Ok(None),
            }
        }
    }

    /// Finishes the last publish, raises the epoch and sweeps what older runs left.
    pub fn claim(&self, run_id: &str) -> Result<(Epoch, State)> {
        for _ in 0..TRIES {
            let Some((last, entry)) = self.last()? else { continue };
            if let Some((stage, moves)) = &entry.publish {
                self.finish(stage, moves)?;
            }
            let number = last + 1;
            let stage = format!("stage-{number}-{}", store::unique());
            let epoch = Epoch { log: self.clone(), number, stage, run_id: run_id.into() };
            fs::create_dir(epoch.folder()).map_err(failed("create", &epoch.folder()))?;
            let mut entry = Entry { version: VERSION, run_id: run_id.into(), state: entry.state, publish: None };
            let failures = self.add_failures(&mut entry.state)?;
            if epoch.draft(number, &entry)? && epoch.link(number)? && !epoch.overtaken()? {
                self.sync()?;
                epoch.sweep_older()?;
                failures
                    .iter()
                    .try_for_each(|path| if_present(fs::remove_file(path)).map(drop).map_err(failed("remove", path)))?;
                return Ok((epoch, entry.state));
            }
            epoch.discard()?;
        }
        Err(Error::fenced())
    }

    fn entry_path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number:012}.entry"))
    }

    fn names(&self) -> Result<Vec<String>> {
        let names = local::names(&self.folder).map_err(failed("list", &self.folder))?;
        Ok(names.into_iter().filter_map(|name| name.into_string().ok()).collect())
    }

    fn numbers(&self) -> Result<Vec<u64>> {
        Ok(self.names()?.iter().filter_map(|name| name.strip_suffix(".entry")?.parse().ok()).collect())
    }

    /// `None` if a later run deleted the entry just now.
    fn last(&self) -> Result<Option<(u64, Entry)>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Some(number) = self.numbers()?.into_iter().max() else { return Ok(Some((0, Entry::default()))) };
        let path = self.entry_path(number);
        let Some(bytes) = if_present(fs::read(&path)).map_err(failed("read", &path))? else { return Ok(None) };
        let damaged = |error: serde_json::Error| {
            Error::new(format!("the commit log entry `{}` is damaged: {error}", path.display()))
                .help(format!("delete `{}`, then run with `--full-refresh`", self.folder.display()))
        };
        if serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.version > VERSION {
            return Err(
                Error::new(format!("`{}` was written by a newer engine", path.display())).help("upgrade engine")
            );
        }
        Ok(Some((number, serde_json::from_slice(&bytes).map_err(damaged)?)))
    }

    fn sync(&self) -> Result<()> {
        local::sync_folder(&self.folder).map_err(failed("sync", &self.folder))
    }

    /// Makes the moves of a publish, unless its stage is gone, which means that they are made.
    ///
    /// Every move passes through the stage. Renaming that first cuts off any other run that is making them.
    fn finish(&self, stage: &str, moves: &Moves) -> Result<()> {
        for attempt in 0..TRIES {
            let Some(found) = self.names()?.into_iter().find(|name| name.starts_with(stage)) else { return Ok(()) };
            let own = self.folder.join(format!("{stage}.{}", store::unique()));
            let outcome =
                fs::rename(self.folder.join(found), &own).and_then(|()| exchange::make(moves, &own, &self.destination));
            match outcome {
                Ok(()) if self.remove_stage(&own)? => return Ok(()),
                Err(error) if own.exists() || error.kind() != ErrorKind::NotFound => {
                    return Err(failed("move committed files to", &self.destination)(error)
                        .help("remove the cause and run the job again; it finishes this publish first"));
                }
                // Two runs that both take over at once would cut each other off for good.
                _ => std::thread::sleep(Duration::from_millis(attempt as u64)),
            }
        }
        Err(Error::new(format!("other runs keep taking over the publish to `{}`", self.destination.display())))
    }

    /// Whether it was there. The rename is the one step that ends a stage, even while its run still writes.
    fn remove_stage(&self, stage: &Path) -> Result<bool> {
        let dead = self.folder.join(format!("dead-{}", store::unique()));
        let renamed = if_present(fs::rename(stage, &dead)).map_err(failed("remove", stage))?;
        // The next claim tries again.
        let _ = fs::remove_dir_all(dead);
        Ok(renamed.is_some())
    }

    fn remove_entries_before(&self, number: u64) -> Result<()> {
        for path in self.numbers()?.into_iter().filter(|old| *old < number).map(|old| self.entry_path(old)) {
            if_present(fs::remove_file(&path)).map_err(failed("remove", &path))?;
        }
        Ok(())
    }
}

/// Held while a run lasts.
pub type Lock = File;

/// Where a run's loaders write. It is plain data.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stage(PathBuf);

impl Stage {
    /// A file that a publish may move to `name` in the folder, or with no name to the destination itself.
    pub fn create(&self, _name: Option<&str>) -> Result<Output> {
        // No data extension, so that no reader's glob finds it.
        let name = format!("{}.staged", store::unique());
        let path = self.0.join(&name);
        let file = if_present(File::create_new(&path)).map_err(failed("create", &path))?;
        Ok(Output::new(local::Staged { file: file.ok_or_else(Error::fenced)?, name }))
    }
}

/// One run's claim on a destination.
#[derive(Debug, Clone)]
pub struct Epoch {
    log: Log,
    pub number: u64,
    stage: String,
    run_id: String,
}

impl Epoch {
    /// The folder for this run's output. Nothing may create it again once a later claim has removed it.
    fn folder(&self) -> PathBuf {
        self.log.folder.join(&self.stage)
    }

    pub fn stage(&self) -> Stage {
        Stage(self.folder())
    }

    pub fn overtaken(&self) -> Result<bool> {
        Ok(self.log.numbers()?.into_iter().any(|number| number > self.number))
    }

    /// The step that decides. After `Ok`, and only then, the run is published and [`Epoch::finish`] is due.
    pub fn commit(&self, state: State, moves: &Moves) -> Result<()> {
        let publish = Some((self.stage.clone(), moves.clone()));
        let entry = Entry { version: VERSION, run_id: self.run_id.clone(), state, publish };
        let stage = self.folder();
        let drafted = self.draft(self.number + 1, &entry)?
            && if_present(local::sync_folder(&stage)).map_err(failed("sync", &stage))?.is_some();
        fault::hit(Point::PublishMarked)?;
        if drafted && self.link(self.number + 1)? { Ok(()) } else { Err(Error::fenced()) }
    }

    /// After a `commit` whose reply was lost: whether it counts. A local disk loses no reply.
    pub fn committed(&self) -> Result<bool> {
        Ok(false)
    }

    /// Makes a commit durable, and then visible.
    pub fn finish(&self, moves: &Moves) -> Result<()> {
        self.log.sync()?;
        self.log.finish(&self.stage, moves)
    }

    /// After a publish: only its entry is still needed.
    pub fn sweep(&self) -> Result<()> {
        self.log.remove_entries_before(self.number + 1)
    }

    /// Instead of a commit.
    pub fn discard(&self) -> Result<()> {
        self.log.remove_stage(&self.folder()).map(drop)
    }

    fn draft_path(&self, number: u64) -> PathBuf {
        self.folder().join(format!("{number}.draft"))
    }

    /// False if the stage is gone.
    fn draft(&self, number: u64, entry: &Entry) -> Result<bool> {
        let (path, bytes) = (self.draft_path(number), serde_json::to_vec(entry)?);
        let write = || -> io::Result<()> {
            let mut file = File::create_new(&path)?;
            file.write_all(&bytes)?;
            file.sync_all()
        };
        Ok(if_present(write()).map_err(failed("write", &path))?.is_some())
    }

    /// False if the number is taken or the stage is gone.
    fn link(&self, number: u64) -> Result<bool> {
        let path = self.log.entry_path(number);
        match fs::hard_link(self.draft_path(number), &path) {
            Ok(()) => Ok(true),
            Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => Ok(false),
            Err(error) => Err(failed("create", &path)(error).help("the file system must have hard links")),
        }
    }

    fn sweep_older(&self) -> Result<()> {
        let epoch_of = |name: &str| name.strip_prefix("stage-")?.split('-').next()?.parse::<u64>().ok();
        for name in self.log.names()? {
            if name.starts_with("dead-") || epoch_of(&name).is_some_and(|epoch| epoch < self.number) {
                self.log.remove_stage(&self.log.folder.join(name))?;
            }
        }
        self.log.remove_entries_before(self.number)
    }
}
