//! A connection, and the errors that come over it.
//!
//! Statements go by the simple protocol, several to a message, because a small job's time is its round trips.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use engine_contract::{Error, ErrorKind, Result};
use sqlx::postgres::{PgConnection, PgDatabaseError, PgRow};
use sqlx::{AssertSqlSafe, Executor, Row as _};

use crate::pooler::{Framer, Message, Within};
use crate::server::Server;

/// The key of an advisory lock that each session of the engine shares, so that a look for writers can pass them over.
pub(crate) const OWN_SESSION: i32 = 0x656e_676e;
pub(crate) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
pub(crate) const SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// Dropping it closes the connection, and the server rolls back.
pub(crate) struct Session {
    pub server: Arc<Server>,
    connection: PgConnection,
    /// Statements that ride along with the next message.
    pending: String,
    /// Set behind a pooler.
    framer: Option<Framer>,
}

pub(crate) struct Row(PgRow);

impl Row {
    pub fn optional(&self, index: usize) -> Option<&str> {
        self.0.try_get_unchecked(index).ok()
    }

    pub fn cells(&self) -> Vec<Option<String>> {
        (0..self.0.len()).map(|index| self.optional(index).map(String::from)).collect()
    }

    pub fn text(&self, index: usize) -> &str {
        self.optional(index).unwrap_or_default()
    }

    pub fn flag(&self, index: usize) -> bool {
        self.text(index) == "t"
    }

    pub fn number<T: FromStr + Default>(&self, index: usize) -> T {
        self.text(index).parse().unwrap_or_default()
    }

    pub fn json<T: serde::de::DeserializeOwned + Default>(&self, index: usize) -> Result<T> {
        Ok(self.optional(index).map(serde_json::from_str).transpose()?.unwrap_or_default())
    }
}

/// Where one message holds several queries, each names its rows in their first column.
pub(crate) fn tagged<'a>(rows: &'a [Row], tag: &'a str) -> impl Iterator<Item = &'a Row> {
    rows.iter().filter(move |row| row.text(0) == tag)
}

impl Session {
    pub fn new(server: Arc<Server>, connection: PgConnection, pending: String, framer: Option<Framer>) -> Self {
        Self { server, connection, pending, framer }
    }

    pub fn is_pooled(&self) -> bool {
        self.framer.is_some()
    }

    /// The rows of all the statements, with the server's own error.
    pub async fn attempt(&mut self, statements: &str) -> Result<Vec<Row>, sqlx::Error> {
        let text = std::mem::take(&mut self.pending) + statements;
        let Some(framer) = &self.framer else { return self.send(text).await };
        let outcome = self.send_each(framer.messages(&text)).await;
        // Its caller knows of no transaction. If this fails too, so does the next call.
        if let Some(framer) = self.framer.as_ref().filter(|framer| framer.within == Within::Frame && outcome.is_err()) {
            let _ = self.send_each(framer.messages("ROLLBACK")).await;
        }
        outcome
    }

    async fn send(&mut self, text: String) -> Result<Vec<Row>, sqlx::Error> {
        let rows = self.connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(text))).await?;
        Ok(rows.into_iter().map(Row).collect())
    }

    async fn send_each(&mut self, messages: Vec<Message>) -> Result<Vec<Row>, sqlx::Error> {
        let mut rows = Vec::new();
        for Message { text, during, after } in messages {
            let outcome = if text.is_empty() { Ok(Vec::new()) } else { self.send(text).await };
            if let Some(framer) = &mut self.framer {
                framer.within = if outcome.is_ok() { after } else { during };
            }
            rows.extend(outcome?);
        }
        Ok(rows)
    }

    pub async fn run(&mut self, statements: &str) -> Result<Vec<Row>> {
        self.attempt(statements).await.map_err(error)
    }

    /// The rows that one statement wrote, with the server's own error. Behind a pooler, a transaction has to be open.
    pub async fn change(&mut self, statement: &str) -> Result<u64, sqlx::Error> {
        if !self.pending.is_empty() {
            self.attempt("").await?;
        }
        Ok(self.connection.execute(sqlx::raw_sql(AssertSqlSafe(statement))).await?.rows_affected())
    }

    /// The same outside any transaction, after a rollback of the open one.
    pub async fn change_unframed(&mut self, statement: &str) -> Result<u64, sqlx::Error> {
        let keeps = self.framer.as_mut().and_then(|framer| framer.keeps.take());
        self.attempt("ROLLBACK").await?;
        let rows = self.change(statement).await;
        if let Some(framer) = &mut self.framer {
            framer.keeps = keeps;
        }
        rows
    }

    pub async fn first(&mut self, statements: &str) -> Result<Option<Row>> {
        Ok(self.run(statements).await?.into_iter().next())
    }

    pub async fn one(&mut self, statements: &str) -> Result<Row> {
        self.first(statements).await?.ok_or_else(|| Error::new("the server sent no row where one was due"))
    }

    /// Sends statements that return no rows with the next message.
    pub fn queue(&mut self, statements: &str) {
        self.pending.extend([statements, ";"]);
    }

    pub async fn flush(&mut self) -> Result<()> {
        if !self.pending.is_empty() {
            self.run("").await?;
        }
        Ok(())
    }

    /// For the driver's own calls. What they write outside a transaction counts only after [`Self::settle`].
    pub async fn connection(&mut self) -> Result<&mut PgConnection> {
        self.flush().await?;
        if let Some(framer) = &self.framer {
            self.send_each(framer.opening()).await.map_err(error)?;
        }
        Ok(&mut self.connection)
    }

    pub async fn settle(&mut self) -> Result<()> {
        if self.framer.as_ref().is_some_and(|framer| framer.within == Within::Frame) {
            self.run("COMMIT").await?;
        }
        Ok(())
    }

    /// Behind a pooler, keeps one of the server's processes from the next transaction on. Each begins with `first`.
    pub fn keep_process(&mut self, first: String) {
        if let Some(framer) = &mut self.framer {
            framer.keeps = Some(first);
        }
    }

    /// Commits, and gives a kept process back, so that nothing can fail once the commit has happened.
    pub async fn commit_last(&mut self) -> Result<()> {
        if self.is_pooled() {
            self.flush().await?;
        }
        if let Some(framer) = self.framer.as_mut().filter(|framer| framer.within != Within::Nothing) {
            (framer.keeps, framer.within) = (None, Within::Transaction);
        }
        self.run("COMMIT").await.map(drop)
    }

    /// Has a look for writers count this session. A transaction is open that has done nothing, and is again afterwards.
    pub fn count_as_writer(&mut self) {
        match &mut self.framer {
            Some(framer) => {
                framer.is_own = false;
                self.queue(&format!("COMMIT; {BEGIN}"));
            }
            None => self.queue(&format!("SELECT pg_advisory_unlock_shared({OWN_SESSION})")),
        }
    }

    /// Runs `last`, and keeps the connection for the next job.
    pub async fn release(mut self, last: &str) -> Result<()> {
        self.queue(last);
        self.flush().await?;
        if self.framer.as_ref().is_some_and(|framer| framer.within == Within::Frame) {
            self.commit_last().await?;
        }
        self.server.idle.put((self.connection, Instant::now()));
        Ok(())
    }
}

pub(crate) fn refusal(cause: &sqlx::Error) -> Option<&PgDatabaseError> {
    cause.as_database_error()?.try_downcast_ref()
}

/// The SQLSTATE, or nothing.
pub(crate) fn code(cause: &sqlx::Error) -> &str {
    refusal(cause).map_or("", PgDatabaseError::code)
}

pub(crate) fn error(cause: sqlx::Error) -> Error {
    const LONGEST: usize = 600;
    let Some(refusal) = refusal(&cause) else {
        let lost = matches!(cause, sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_));
        return match lost {
            true => Error::of(ErrorKind::Disconnected, format!("the connection was lost: {cause}"))
                .help("run the job again"),
            false => Error::new(cause.to_string()),
        };
    };
    let short = |text: &str| text[..text.floor_char_boundary(LONGEST)].to_owned();
    let code = refusal.code();
    let kind = match (code.get(..2).unwrap_or_default(), code) {
        ("08", _) | (_, "57P01" | "57P02" | "57P03" | "57P05" | "25P03") => ErrorKind::Disconnected,
        ("40", _) | (_, "55P03") => ErrorKind::Passing,
        (_, "23503" | "23001") if refusal.detail().is_some_and(|detail| detail.contains("referenced from")) => {
            ErrorKind::Referenced
        }
        ("22" | "23" | "P0", _) => ErrorKind::Refused,
        _ => ErrorKind::Failed,
    };
    let mut error = Error::of(kind, short(refusal.message()));
    for (label, text) in
        [(if code.starts_with("23") { "row" } else { "detail" }, refusal.detail()), ("where", refusal.r#where())]
    {
        if let Some(text) = text {
            error = error.detail(label, short(text));
        }
    }
    let help = match code {
        "42501" if refusal.message().contains("row-level security") => Some(
            "use an account that sees every row, or set `row_security: apply` on the link to take the rows that it sees",
        ),
        "08P01" if refusal.message().contains("query_wait_timeout") => {
            Some("the pool had no free connection; keep the `max_connections` of the links that use it within its size")
        }
        "57014" | "25P04" if refusal.message().contains("timeout") => {
            Some("lift the server's limit for this account, or in the URL, as `?options=-cstatement_timeout=0`")
        }
        "25006" => Some("a target has to be the primary, and a source's SQL may not write"),
        "42501" => Some("grant the link's account that privilege"),
        "42P01" | "3F000" => Some("check the name; capitals count, and a schema is written `schema.table`"),
        "55P03" => Some("another session holds or awaits a lock on the table; run the job again when it is done"),
        _ if code.starts_with("23") => {
            Some("correct the row, leave it out with `from.where`, or change the target's constraint")
        }
        _ if code.starts_with("22") => {
            Some("correct the value with `from.query`, or give the column another type (`to.types` for a new table)")
        }
        _ => refusal.hint(),
    };
    help.into_iter().fold(error, Error::help)
}
