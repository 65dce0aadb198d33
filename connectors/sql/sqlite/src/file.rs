//! A database file: its connections, and the turns that the jobs of this process take on it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use engine_contract::value::calendar;
use engine_contract::{Error, LinkSpec, Result, Writer, Writers};
use engine_sql::{Idle, WRITERS_GRACE};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use crate::failure::Outcome;
use crate::session::Session;

/// SQLite's own locks cannot be taken over, so even a short `claim_timeout` waits this long for one.
const LEAST_PATIENCE: Duration = Duration::from_secs(30);

/// How long the end of a run waits for cancelled connections to roll back. The next to open the file can do it too.
const LAST_WAIT: Duration = Duration::from_secs(5);

pub type ReadTurn = OwnedRwLockReadGuard<()>;
pub type WriteTurn = OwnedRwLockWriteGuard<()>;

pub struct Database {
    pub path: PathBuf,
    /// The link has a `timezone` other than UTC.
    pub zoned: bool,
    pub claim_timeout: Duration,
    idle: Idle<Session>,
    /// Each open connection holds a read guard.
    open: Arc<RwLock<()>>,
}

impl Database {
    pub fn new(path: PathBuf, spec: &LinkSpec) -> Self {
        let zoned = spec.timezone.as_ref().is_some_and(|zone| zone.offset(calendar::now()) != 0 || zone.has_seasons());
        Self { path, zoned, claim_timeout: spec.claim_timeout, idle: Idle::default(), open: Arc::default() }
    }

    /// The same for every link to the file, once its folder exists.
    pub fn real_path(&self) -> PathBuf {
        let by_folder = || Some(self.path.parent()?.canonicalize().ok()?.join(self.path.file_name()?));
        self.path.canonicalize().ok().or_else(by_folder).unwrap_or_else(|| self.path.clone())
    }

    pub fn require_file(&self) -> Result<()> {
        if self.path.try_exists().unwrap_or(true) {
            return Ok(());
        }
        Err(Error::new(format!("there is no database file `{}`", self.path.display()))
            .help("check the link's `url`; a relative path starts at the folder of the manifest that declares it"))
    }

    pub fn create_folder(&self) -> Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("/"));
        std::fs::create_dir_all(folder).map_err(|error| {
            Error::new(format!("cannot create `{}`: {error}", folder.display())).help("check the link's `url`")
        })
    }

    pub async fn session(&self, create: bool) -> Result<Session> {
        if let Some(session) = self.idle.take() {
            return Ok(session);
        }
        let token = self.open.clone().read_owned().await;
        Session::open(self, create, self.claim_timeout.max(LEAST_PATIENCE), token).await
    }

    /// Reads the file's schema.
    pub async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.read_turn().await;
        self.peek(move |db| Ok(work(db)?)).await
    }

    /// Takes no turn, so it is safe for a job that holds one.
    pub async fn peek<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let session = self.session(false).await?;
        let answer = session.run(work).await?;
        self.idle.put(session);
        Ok(answer)
    }

    /// Whether another program has a write in progress, by taking the write lock for a moment.
    pub async fn writers(&self) -> Result<Writers> {
        self.require_file()?;
        let _turn = self.write_turn().await;
        let session = Session::open(self, false, WRITERS_GRACE, self.open.clone().read_owned().await).await?;
        let looked = session.run(|db| {
            let mut writers = Writers::default();
            match db.execute_batch("BEGIN IMMEDIATE; ROLLBACK").map_err(|error| (error.sqlite_error_code(), error)) {
                Ok(()) => {}
                Err((Some(ErrorCode::DatabaseBusy), _)) => {
                    writers.open.push(Writer {
                        shown: "another program's transaction on the file".into(),
                        ..Writer::default()
                    });
                }
                Err((Some(ErrorCode::ReadOnly), _)) => {
                    writers.blind = Some("this account may not write the file".into())
                }
                Err((_, error)) => return Err(error.into()),
            }
            Ok(writers)
        });
        let writers = looked.await;
        session.close().await;
        writers
    }

    /// Ends the session's work with `sql`, and keeps it for the next job.
    pub async fn release(&self, session: Session, sql: &'static str) {
        match session.run(move |db| Ok(db.execute_batch(sql)?)).await {
            Ok(()) => self.idle.put(session),
            Err(_) => session.close().await,
        }
    }

    pub async fn close(&self) {
        while let Some(session) = self.idle.take() {
            session.close().await;
        }
        let _ = tokio::time::timeout(LAST_WAIT, self.open.write()).await;
    }

    pub async fn read_turn(&self) -> ReadTurn {
        self.turns().read_owned().await
    }

    pub async fn write_turn(&self) -> WriteTurn {
        self.turns().write_owned().await
    }

    /// Jobs queue here and not on SQLite's locks, where the wait would time out and would shut other readers out.
    fn turns(&self) -> Arc<RwLock<()>> {
        static TURNS: Mutex<BTreeMap<PathBuf, Arc<RwLock<()>>>> = Mutex::new(BTreeMap::new());
        let path = self.real_path();
        TURNS.lock().unwrap_or_else(PoisonError::into_inner).entry(path).or_default().clone()
    }
}
