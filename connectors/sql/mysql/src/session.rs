//! A `mysql_async` connection with the settings that writing needs, and results read as text.

use engine_contract::{Error, Result};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};

use crate::error::Outcome;
use crate::pool::{PATIENCE, Seat};

/// Strict, with backslash escapes, and open to every date that another MySQL server can hold.
pub const SQL_MODE: &str = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,ALLOW_INVALID_DATES";

/// Settings that both drivers need. A server-wide `sql_select_limit` would cut results short in silence.
pub fn shared_settings() -> String {
    format!(
        "SET NAMES utf8mb4, autocommit = 1, completion_type = 0, sql_select_limit = 18446744073709551615, \
         sql_auto_is_null = 0, wait_timeout = {PATIENCE}, net_read_timeout = {PATIENCE}, net_write_timeout = {PATIENCE}"
    )
}

/// One row of a result, as text.
#[derive(Debug, Default, PartialEq)]
pub struct Record(pub Vec<Option<String>>);

impl Record {
    pub fn get(&self, column: usize) -> Option<&str> {
        self.0.get(column)?.as_deref()
    }

    /// Empty for NULL.
    pub fn text(&self, column: usize) -> &str {
        self.get(column).unwrap_or_default()
    }

    /// Zero for NULL.
    pub fn number(&self, column: usize) -> i64 {
        self.text(column).parse().unwrap_or_default()
    }
}

/// What one statement gave.
#[derive(Default)]
pub struct Reply {
    pub records: Vec<Record>,
    /// For an UPDATE, the rows that matched.
    pub affected: u64,
    pub warnings: u16,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Server {
    pub mariadb: bool,
    pub max_packet: usize,
    pub local_infile: bool,
    /// Names of tables and databases are compared without case.
    pub folds_names: bool,
    /// `sql_require_primary_key`, which holds for temporary tables too.
    pub requires_keys: bool,
}

impl Server {
    /// The column that an engine's table gets if it has no use for a primary key, and the server insists on one.
    pub fn spare_key(&self) -> Option<&'static str> {
        self.requires_keys.then_some("_engine_spare bigint unsigned AUTO_INCREMENT INVISIBLE PRIMARY KEY")
    }
}

pub struct Session {
    pub connection: Conn,
    pub server: Server,
    /// The server's id of this connection.
    pub id: i64,
    /// As `user@host`.
    pub account: String,
    _seat: Seat,
}

impl Session {
    pub async fn start(connection: Conn, seat: Seat) -> Result<Self> {
        let mut session = Self { connection, server: Server::default(), id: 0, account: String::new(), _seat: seat };
        let sql = format!(
            "{}, sql_mode = '{SQL_MODE}', sql_notes = 1, sql_safe_updates = 0, foreign_key_checks = 1, \
             unique_checks = 1; \
             SELECT CONNECTION_ID(), @@version, @@max_allowed_packet, @@local_infile + 0, \
             @@lower_case_table_names, CURRENT_USER() /*!80023 , @@sql_require_primary_key + 0 */",
            shared_settings()
        );
        let facts = session.record(&sql).await?.ok_or_else(|| Error::new("the server does not tell its version"))?;
        (session.id, session.account) = (facts.number(0), facts.text(5).into());
        session.server = Server {
            mariadb: facts.text(1).contains("MariaDB"),
            max_packet: facts.number(2) as usize,
            local_infile: facts.number(3) != 0,
            folds_names: facts.number(4) != 0,
            requires_keys: facts.get(6) == Some("1"),
        };
        Ok(session)
    }

    /// Undoes what a job may have set, and so finds out whether the connection lives.
    pub async fn reset(&mut self) -> Outcome<()> {
        let settings = format!("sql_mode = '{SQL_MODE}', time_zone = DEFAULT, lock_wait_timeout = DEFAULT");
        self.run(&format!("SET {settings}, foreign_key_checks = 1")).await
    }

    /// Runs statements in one round trip. The server stops at the first that fails.
    pub async fn replies(&mut self, sql: &[u8]) -> Outcome<Vec<Reply>> {
        let text = |value| match value {
            Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            _ => None,
        };
        let mut result = self.connection.query_iter(sql).await?;
        let mut replies = Vec::new();
        while result.columns().is_some() {
            let mut reply =
                Reply { records: Vec::new(), affected: result.affected_rows(), warnings: result.warnings() };
            while let Some(row) = result.next().await? {
                reply.records.push(Record(row.unwrap().into_iter().map(text).collect()));
            }
            replies.push(reply);
        }
        // The error of a later statement comes out only here.
        result.drop_result().await?;
        Ok(replies)
    }

    /// The replies to the last `N` statements.
    pub async fn last<const N: usize>(&mut self, sql: &str) -> Outcome<[Reply; N]> {
        let mut replies = self.replies(sql.as_bytes()).await?;
        let mut last = std::array::from_fn(|_| replies.pop().unwrap_or_default());
        last.reverse();
        Ok(last)
    }

    pub async fn run(&mut self, sql: &str) -> Outcome<()> {
        self.replies(sql.as_bytes()).await.map(drop)
    }

    pub async fn records(&mut self, sql: &str) -> Outcome<Vec<Record>> {
        let [reply] = self.last(sql).await?;
        Ok(reply.records)
    }

    pub async fn record(&mut self, sql: &str) -> Outcome<Option<Record>> {
        Ok(self.records(sql).await?.into_iter().next())
    }
}
