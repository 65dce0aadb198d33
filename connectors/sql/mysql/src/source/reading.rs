//! A connection that reads, and its snapshot.

use engine_contract::{Column, Error, LinkSpec, Result, Selection, Value};
use futures_util::TryStreamExt;
use sqlx::mysql::MySqlConnection;
use sqlx::{AssertSqlSafe, Either, Executor, Row};

use super::decode::{Wire, cell};
use super::statement;
use crate::dialect::{MySqlDialect, ZONE, Zone, set_zone};
use crate::error::{Failure, Outcome};
use crate::pool::Seat;
use crate::session::{Record, shared_settings};

pub const SNAPSHOT: &str = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";

/// A `sqlx` connection, and how its session reads SQL.
pub struct Reading {
    pub connection: MySqlConnection,
    pub dialect: MySqlDialect,
    pub sql_mode: String,
    pub in_snapshot: bool,
    _seat: Seat,
}

impl Reading {
    pub async fn start(connection: MySqlConnection, seat: Seat, spec: &LinkSpec) -> Result<Self> {
        let (dialect, sql_mode) = Default::default();
        let mut reading = Self { connection, dialect, sql_mode, in_snapshot: false, _seat: seat };
        // The driver's handshake turns IGNORE_SPACE on, which the user's own client does not.
        let sql = format!(
            "{}, sql_mode = @@global.sql_mode; SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
             {} SELECT @@sql_mode, {ZONE}",
            shared_settings(),
            set_zone(spec.timezone.as_ref())
        );
        let facts = reading.record(sql).await?;
        reading.dialect = MySqlDialect::new(facts.text(0), Zone::new(facts.number(1), facts.text(2)));
        reading.sql_mode = facts.text(0).into();
        Ok(reading)
    }

    /// Runs statements in one round trip, and gives the rows of each.
    pub async fn results(&mut self, sql: String) -> Outcome<Vec<Vec<Record>>> {
        let mut steps = self.connection.fetch_many(AssertSqlSafe(sql));
        let (mut results, mut records) = (Vec::new(), Vec::new());
        while let Some(step) = steps.try_next().await? {
            match step {
                Either::Left(_) => results.push(std::mem::take(&mut records)),
                Either::Right(row) => {
                    let text = |at| cell(&row, at).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
                    records.push(Record((0..row.len()).map(text).collect()));
                }
            }
        }
        Ok(results)
    }

    pub async fn record(&mut self, sql: String) -> Result<Record> {
        let last = self.results(sql).await?.pop().and_then(|mut records| records.pop());
        last.ok_or_else(|| Error::new("the server gave no row where one was due"))
    }

    pub async fn snapshot(&mut self) -> Outcome<()> {
        if !std::mem::replace(&mut self.in_snapshot, true) {
            self.results(SNAPSHOT.into()).await?;
        }
        Ok(())
    }

    pub async fn leave_snapshot(&mut self) -> Outcome<()> {
        if std::mem::take(&mut self.in_snapshot) {
            self.results("ROLLBACK".into()).await?;
        }
        Ok(())
    }

    /// Gives `with` the value of a statement that selects one expression for `column`, in at most one row.
    pub async fn scalar<T>(&mut self, sql: String, column: &Column, with: impl FnOnce(Value<'_>) -> T) -> Result<T> {
        let rows = sqlx::query(AssertSqlSafe(sql)).fetch_all(&mut self.connection).await.map_err(Failure::from)?;
        let Some(row) = rows.first() else { return Ok(with(Value::Null)) };
        Ok(with(Wire::of(row, 0, column)?.value(cell(row, 0), &mut String::new())?))
    }

    pub async fn count(&mut self, selection: &Selection) -> Result<u64> {
        let sql = statement::select(&self.dialect, "COUNT(*)", selection, None)?;
        Ok(self.record(sql).await?.number(0) as u64)
    }
}
