//! One connection on a thread of its own, so that no statement or wait for a lock blocks the async workers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use engine_contract::{Error, Result};
use rusqlite::Connection;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection as _, SqliteConnection};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::failure::Outcome;
use crate::file::Database;
use crate::{order, raw};

/// The instructions that a statement runs between two looks at whether it is still wanted.
const STEPS: i32 = 20_000;

type Work = Box<dyn FnOnce(&Connection) + Send>;

/// Dropping a session, or one of its futures, stops its statement. Closing the connection then rolls back.
pub struct Session {
    queue: mpsc::Sender<Work>,
    cancel: Cancel,
    closed: oneshot::Receiver<()>,
    file: PathBuf,
}

/// Raises the flag when it is dropped.
struct Cancel(Option<Arc<AtomicBool>>);

impl Drop for Cancel {
    fn drop(&mut self) {
        if let Some(flag) = &self.0 {
            flag.store(true, Ordering::Relaxed);
        }
    }
}

fn gone() -> Error {
    Error::new("the connection to the SQLite file has ended")
}

impl Session {
    /// `patience` bounds each wait for another program's lock. `token` is dropped once the connection is closed.
    pub async fn open(
        database: &Database,
        create: bool,
        patience: Duration,
        token: impl Send + 'static,
    ) -> Result<Self> {
        let (file, zoned) = (&database.path, database.zoned);
        let cannot_open = |error: &dyn std::fmt::Display| {
            Error::new(format!("cannot open `{}`: {error}", file.display()))
                .help("check the link's `url`, and the permissions of the file and its folder")
        };
        let options = SqliteConnectOptions::new().filename(file).create_if_missing(create).disable_statement_logging();
        let mut connection = options.connect().await.map_err(|error| cannot_open(&error))?;
        let (queue, inbox) = mpsc::channel();
        let (closing, closed) = oneshot::channel();
        let cancelled = Arc::new(AtomicBool::new(false));
        let cancel = Cancel(Some(cancelled.clone()));
        let runtime = Handle::current();
        let thread = std::thread::Builder::new().name("sqlite".into()).spawn(move || {
            serve(&runtime, &mut connection, inbox, cancelled, patience, zoned);
            // The last connection removes the write-ahead log. Of two that close at once, neither would be the last.
            static CLOSING: Mutex<()> = Mutex::new(());
            let _alone = CLOSING.lock().unwrap_or_else(PoisonError::into_inner);
            let _ = runtime.block_on(connection.close());
            drop((token, closing));
        });
        thread.map_err(|error| cannot_open(&error))?;
        Ok(Self { queue, cancel, closed, file: file.into() })
    }

    /// Calls from several tasks run one after the other.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let work = move |db: &Connection| {
            let outcome = catch_unwind(AssertUnwindSafe(|| work(db)));
            // Nobody listens when the job was cancelled.
            let _ = reply.send(outcome.unwrap_or_else(|panic| Err(Error::from(panic).into())));
        };
        self.queue.send(Box::new(work)).map_err(|_| gone())?;
        let mut on_drop = Cancel(self.cancel.0.clone());
        let outcome = answer.await.map_err(|_| gone())?;
        on_drop.0 = None;
        outcome.map_err(|failure| failure.explain(&self.file))
    }

    /// Returns once the file is free.
    pub async fn close(self) {
        let Self { queue, cancel, closed, .. } = self;
        drop((queue, cancel));
        let _ = closed.await;
    }
}

/// Runs work until the session is dropped. If the set-up fails, the dropped inbox tells the session.
fn serve(
    runtime: &Handle,
    connection: &mut SqliteConnection,
    inbox: mpsc::Receiver<Work>,
    cancelled: Arc<AtomicBool>,
    patience: Duration,
    zoned: bool,
) {
    let Ok(mut handle) = runtime.block_on(connection.lock_handle()) else { return };
    let flag = cancelled.clone();
    handle.set_progress_handler(STEPS, move || !flag.load(Ordering::Relaxed));
    let mut since = Instant::now();
    let keep_waiting = move |attempt: i32| {
        if attempt == 0 {
            since = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(attempt.clamp(1, 20) as u64));
        !cancelled.load(Ordering::Relaxed) && since.elapsed() < patience
    };
    let _ = raw::lend(&mut handle, |db| {
        db.busy_handler(Some(keep_waiting))?;
        order::register(db, zoned)?;
        inbox.into_iter().for_each(|work| work(db));
        Ok(())
    });
}
