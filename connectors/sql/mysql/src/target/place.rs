//! A destination's names, and its lock.

use std::time::Duration;

use engine_contract::names::stable_hash;
use engine_contract::{Destination, Error, Notes, Result, TableName};

use crate::dialect::{name, string};
use crate::error::{Failure, Outcome, code};
use crate::pool::Pool;
use crate::session::{Server, Session};

/// Refuses a name that the server would, before any DDL is run.
pub fn check_name(text: &str, fix: &str) -> Result<()> {
    let fault = match text.chars().count() {
        0 => "is empty",
        65.. => "is longer than MySQL's 64 characters",
        _ if text.ends_with(' ') => "ends in a space, which MySQL does not allow",
        _ if text.chars().any(|c| c == '\0' || c > '\u{ffff}') => "has a character that MySQL does not allow in names",
        _ => return Ok(()),
    };
    Err(Error::new(format!("the name `{text}` {fault}")).help(format!("choose another with `{fix}`")))
}

pub fn table_of(destination: &Destination) -> Result<&TableName> {
    let table = destination.table()?;
    table.schema.iter().chain([&table.name]).try_for_each(|part| check_name(part, "to.table"))?;
    Ok(table)
}

pub struct Place {
    pub schema: String,
    pub table: String,
    /// The name of the lock, and the start of the name of every staging table.
    pub prefix: String,
}

impl Place {
    pub fn new(pool: &Pool, table: &TableName, server: Server) -> Result<Self> {
        let schema = table.schema.as_ref().or(pool.options.database.as_ref()).ok_or_else(|| {
            Error::new(format!("table `{table}` is in no database"))
                .help("name a database in the link's URL, or write `database.table`")
        })?;
        let fold = |text: &String| if server.folds_names { text.to_lowercase() } else { text.clone() };
        let (schema, table) = (fold(schema), fold(&table.name));
        Ok(Self { prefix: format!("_engine_{:016x}_", stable_hash(&[&schema, &table])), schema, table })
    }

    /// The quoted name of a table beside the destination.
    pub fn beside(&self, table: &str) -> String {
        format!("{}.{}", name(&self.schema), name(table))
    }

    pub fn quoted(&self) -> String {
        self.beside(&self.table)
    }

    /// Picks a table beside the destination out of `information_schema`.
    pub fn catalog_row(&self, table: &str) -> String {
        format!("table_schema = {} AND table_name = {}", string(&self.schema), string(table))
    }

    /// The name in InnoDB's own dictionary, where it needs no encoding.
    pub fn innodb_name(&self) -> Option<String> {
        let plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        (plain(&self.schema) && plain(&self.table)).then(|| format!("'{}/{}'", self.schema, self.table))
    }

    /// A query for the staging tables beside the destination.
    pub fn leftovers(&self) -> String {
        let (schema, prefix) = (string(&self.schema), self.prefix.replace('_', "\\_"));
        format!(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = {schema} AND table_name LIKE '{prefix}%'"
        )
    }

    pub async fn lock(&self, session: &mut Session, patience: Duration) -> Result<()> {
        take_lock(session, &self.prefix, &format!("`{self}`"), patience).await
    }

    pub async fn try_lock(&self, session: &mut Session) -> Outcome<bool> {
        let answer = session.record(&format!("SELECT GET_LOCK('{}', 0)", self.prefix)).await?;
        Ok(answer.is_some_and(|answer| answer.number(0) == 1))
    }

    /// Ends connection `id` if it still holds the lock, and says whether it did. An id alone could be a stranger's
    /// after the server has restarted.
    pub async fn evict(&self, session: &mut Session, id: i64) -> Outcome<bool> {
        let holder = session.record(&format!("SELECT IS_USED_LOCK('{}')", self.prefix)).await?;
        let holds = holder.is_some_and(|holder| holder.number(0) == id);
        if holds {
            kill(session, id).await?;
        }
        Ok(holds)
    }

    /// Returns once connection `id` can no longer publish.
    pub async fn outlast(&self, session: &mut Session, id: i64) -> Outcome<()> {
        while self.evict(session, id).await? {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    /// A table that stays is no reason to fail.
    pub async fn sweep(&self, session: &mut Session, stage: &str, notes: &Notes) {
        if let Err(failure) = self.drop_stage(session, stage).await {
            notes.warn(format!("cannot drop the staging table `{stage}`: {}", failure.message));
        }
    }

    /// Drops a staging table, ending any stalled loader that is in the way.
    pub async fn drop_stage(&self, session: &mut Session, stage: &str) -> Outcome<()> {
        let drop = |wait| {
            let table = self.beside(stage);
            format!("SET lock_wait_timeout = {wait}; DROP TABLE IF EXISTS {table}; SET lock_wait_timeout = DEFAULT")
        };
        match session.run(&drop(1)).await {
            Err(Failure { code: code::LOCK_TIMEOUT, .. }) => {}
            outcome => return outcome,
        }
        let loaders = format!(
            "SELECT id FROM information_schema.processlist \
             WHERE (info LIKE 'LOAD DATA%' OR info LIKE 'INSERT INTO%') AND LOCATE({}, LEFT(info, 400))",
            string(stage)
        );
        for loader in session.records(&loaders).await? {
            kill(session, loader.number(0)).await?;
        }
        session.run(&drop(30)).await
    }
}

/// Waits `patience` for a lock, and then ends the connection that holds it.
pub async fn take_lock(session: &mut Session, lock: &str, what: &str, patience: Duration) -> Result<()> {
    let mut seconds = patience.as_secs_f64().ceil().min(1e6);
    loop {
        let sql = format!("SELECT GET_LOCK('{lock}', {seconds}), IS_USED_LOCK('{lock}')");
        let answer = session.record(&sql).await?.unwrap_or_default();
        if answer.number(0) == 1 {
            return Ok(());
        }
        if answer.get(1).is_some() {
            let holder = answer.number(1);
            kill(session, holder).await.map_err(|failure| {
                Error::from(failure)
                    .context(format!("another run holds {what}, and cannot be ended"))
                    .help(format!("wait for it, or have an administrator run `KILL {holder}`"))
            })?;
        }
        // The lock is freed only after the holder has rolled back.
        seconds = seconds.max(1.0);
    }
}

async fn kill(session: &mut Session, id: i64) -> Outcome<()> {
    match session.run(&format!("KILL {id}")).await {
        Err(Failure { code: code::NO_SUCH_THREAD, .. }) => Ok(()),
        outcome => outcome,
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.schema, self.table)
    }
}
