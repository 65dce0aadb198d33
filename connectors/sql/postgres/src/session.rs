//! Connections, and the errors that come over them.
//!
//! Statements go by the simple protocol, several to a message, because a small job's time is its round trips.

use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use engine_contract::{Error, ErrorKind, LinkSpec, Result, RowSecurity, names};
use engine_sql::Idle;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgDatabaseError, PgRow, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, Row as _};
use tokio::sync::OnceCell;
use url::Url;

use crate::dialect::text;
use crate::zone;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A connection that was idle for less is not tested before use.
const FRESH: Duration = Duration::from_secs(1);
/// The key of an advisory lock that each session of the engine shares, so that a look for writers can pass them over.
pub(crate) const OWN_SESSION: i32 = 0x656e_676e;
const TOO_MANY_CONNECTIONS: &str = "53300";
const OPTIONS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "application_name",
    "options",
    "connect_timeout",
];

pub(crate) struct Server {
    pub spec: LinkSpec,
    url: Url,
    connect_timeout: Duration,
    options: OnceLock<Result<PgConnectOptions>>,
    zone: OnceCell<String>,
    idle: Idle<(PgConnection, Instant)>,
}

impl Server {
    pub fn new(spec: LinkSpec) -> Result<Self> {
        let form = "write `postgres://user@host:5432/database`";
        // libpq takes an account with no host, and the URL parser does not.
        let written = spec.url.expose();
        let mut url = match written.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.split_once("@/")?)))
        {
            Some((scheme, (user, rest))) => {
                Url::parse(&format!("{scheme}:///{rest}{}user={user}", if rest.contains('?') { '&' } else { '?' }))
            }
            None => Url::parse(written),
        }
        .map_err(|error| Error::new(format!("this is not a PostgreSQL URL: {error}")).help(form))?;
        if url.cannot_be_a_base() || !url.has_authority() {
            return Err(Error::new("this is not a PostgreSQL URL").help(form));
        }
        let mut connect_timeout = CONNECT_TIMEOUT;
        let options: Vec<(String, String)> = url.query_pairs().into_owned().collect();
        url.set_query(None);
        for (key, value) in options {
            match key.as_str() {
                "connect_timeout" => {
                    let seconds = value
                        .parse()
                        .map_err(|_| Error::new("`connect_timeout` is not a number").help("give it in seconds"))?;
                    connect_timeout = if seconds == 0 { Duration::MAX } else { Duration::from_secs(seconds) };
                }
                "sslmode" if PgSslMode::from_str(&value).is_err() => {
                    let modes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
                    return Err(Error::new("the URL has an unknown `sslmode`").help(names::suggest(&value, modes)));
                }
                "sslrootcert" if value == "system" => {}
                "sslrootcert" | "sslcert" | "sslkey" => {
                    url.query_pairs_mut().append_pair(&key, &spec.base.join(value).to_string_lossy());
                }
                known if OPTIONS.contains(&known) => _ = url.query_pairs_mut().append_pair(&key, &value),
                _ => return Err(Error::new("the URL has an unknown option").help(names::suggest(&key, OPTIONS))),
            }
        }
        let zone = OnceCell::new_with(spec.timezone.as_ref().map(zone::setting).or_else(|| std::env::var("PGTZ").ok()));
        Ok(Self { spec, url, connect_timeout, options: OnceLock::new(), zone, idle: Idle::default() })
    }

    /// Made at the first connection, since this reads `PG*` variables and `.pgpass`.
    fn options(&self) -> Result<&PgConnectOptions> {
        let options = self.options.get_or_init(|| {
            let mut options = PgConnectOptions::from_url(&self.url).map_err(error)?.disable_statement_logging();
            if let Some(password) = &self.spec.password {
                options = options.password(password.expose());
            }
            let name = options.get_application_name().unwrap_or("engine").to_owned();
            // Poolers refuse `extra_float_digits` at start-up, so it is set later.
            Ok(options.application_name(&name).extra_float_digits(None).statement_cache_capacity(0))
        });
        options.as_ref().map_err(Clone::clone)
    }

    pub fn database(&self) -> String {
        self.options()
            .map(|options| options.get_database().unwrap_or(options.get_username()).into())
            .unwrap_or_default()
    }

    pub async fn session(self: &Arc<Self>) -> Result<Session> {
        while let Some((mut connection, since)) = self.idle.take() {
            if since.elapsed() < FRESH
                || matches!(tokio::time::timeout(self.connect_timeout, connection.ping()).await, Ok(Ok(())))
            {
                return Ok(Session { server: self.clone(), connection, pending: String::new() });
            }
        }
        let connected = tokio::time::timeout(self.connect_timeout, self.connect(self.options()?)).await;
        let silence = |_| Err(std::io::Error::other("it did not answer in time").into());
        let (connection, zone) = connected.unwrap_or_else(silence).map_err(|cause| {
            // A refused login stays refused, unless the server is full or starting.
            let passes = matches!(cause, sqlx::Error::Io(_)) || code(&cause).starts_with(['5', '0']);
            let kind = if passes { ErrorKind::Disconnected } else { ErrorKind::Failed };
            let cause = cause.as_database_error().map_or(cause.to_string(), |refusal| refusal.message().into());
            Error::of(kind, format!("cannot connect to link `{}`: {cause}", self.spec.name))
                .help("check its `url` and its password, and that the server is running")
        })?;
        Ok(Session { server: self.clone(), connection, pending: self.settings(zone) })
    }

    /// The zone takes a login of its own, once. It runs beside the first real one, unless connections are scarce.
    async fn connect(&self, options: &PgConnectOptions) -> Result<(PgConnection, &str), sqlx::Error> {
        if self.spec.max_connections.is_none() && !self.zone.initialized() {
            match tokio::join!(options.connect(), self.zone(options)) {
                (Ok(connection), Ok(zone)) => return Ok((connection, zone)),
                (Err(cause), _) if code(&cause) != TOO_MANY_CONNECTIONS => return Err(cause),
                (Ok(connection), _) => connection.close().await?,
                _ => {}
            }
            // The server counts a closed connection for a moment longer.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let zone = self.zone(options).await?;
        Ok((options.connect().await?, zone))
    }

    async fn zone(&self, options: &PgConnectOptions) -> Result<&str, sqlx::Error> {
        let ask = async {
            match zone::of_server(options).await? {
                Some(zone) => Ok(zone),
                None => Err(options.connect().await.err().unwrap_or(sqlx::Error::Protocol("a login failed".into()))),
            }
        };
        Ok(self.zone.get_or_try_init(move || ask).await?)
    }

    fn settings(&self, zone: &str) -> String {
        let row_security = if self.spec.row_security == RowSecurity::Apply { "on" } else { "off" };
        format!(
            "BEGIN; SET standard_conforming_strings = on; SET extra_float_digits = 3; SET intervalstyle = postgres;
             SET bytea_output = hex; SET row_security = {row_security}; SET client_min_messages = error;
             SET idle_in_transaction_session_timeout = 0; SET timezone = {}; SELECT WHERE pg_advisory_lock_shared({OWN_SESSION}) IS NULL;
             SELECT WHERE CASE WHEN current_setting('client_connection_check_interval', true) IS NOT NULL AND version() !~ 'Visual C|mingw'
                  THEN set_config('client_connection_check_interval', '250', false) IS NULL END;
             COMMIT;",
            text(zone)
        )
    }

    pub async fn close(&self) {
        while let Some((connection, _)) = self.idle.take() {
            // It is closed either way.
            let _ = connection.close().await;
        }
    }
}

/// Dropping it closes the connection, and the server rolls back.
pub(crate) struct Session {
    pub server: Arc<Server>,
    connection: PgConnection,
    /// Statements that ride along with the next message.
    pending: String,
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
    /// The rows of all the statements, with the server's own error.
    pub async fn attempt(&mut self, statements: &str) -> Result<Vec<Row>, sqlx::Error> {
        let message = std::mem::take(&mut self.pending) + statements;
        let rows = self.connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(message))).await?;
        Ok(rows.into_iter().map(Row).collect())
    }

    pub async fn run(&mut self, statements: &str) -> Result<Vec<Row>> {
        self.attempt(statements).await.map_err(error)
    }

    /// The rows that one statement wrote, with the server's own error.
    pub async fn change(&mut self, statement: &str) -> Result<u64, sqlx::Error> {
        if !self.pending.is_empty() {
            self.attempt("").await?;
        }
        Ok(self.connection.execute(sqlx::raw_sql(AssertSqlSafe(statement))).await?.rows_affected())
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

    pub async fn connection(&mut self) -> Result<&mut PgConnection> {
        if !self.pending.is_empty() {
            self.run("").await?;
        }
        Ok(&mut self.connection)
    }

    /// Runs `last`, and keeps the connection for the next job.
    pub async fn release(mut self, last: &str) -> Result<()> {
        self.queue(last);
        self.connection().await?;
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
        ("08", _) | (_, "57P01" | "57P02" | "57P03" | "57P05") => ErrorKind::Disconnected,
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
