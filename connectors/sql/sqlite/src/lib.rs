//! The SQLite connector: a database file as a source and as a target.
//!
//! No job waits for a file while it holds a lock on one. A source holds a read lock from `begin` to `close`, and its
//! target does not touch its own file in between. So jobs cannot deadlock, whichever files they share.

mod catalog;
mod dialect;
mod failure;
mod file;
mod native;
mod order;
mod raw;
mod session;
mod source;
mod target;
mod types;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::file_options::Storage;
use engine_contract::{
    Addressing, Claim, Claimed, Connector, Destination, Error, ForeignKey, Inspected, Kind, Link, LinkSpec, Listed,
    Load, Loader, Mode, Notes, Oddities, PastRun, Reader, Result, Sketch, Source, Sql, TableName, Token,
};

use crate::file::Database;
use crate::source::Snapshots;

static KIND: Kind = Kind {
    name: "sqlite",
    schemes: &["sqlite"],
    addressing: Addressing::Tables,
    modes: &Mode::ALL,
    oddities: Oddities { nul_bytes: true, zero_dates: false, not_finite: true, mixed_types: true },
    native_row: None,
    zoned_sessions: false,
    reader_memory: 4 << 20,
    loader_memory: 24 << 20,
};

pub struct Sqlite;

impl Connector for Sqlite {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn open(&self, spec: LinkSpec) -> Result<Arc<dyn Link>> {
        if spec.state_schema.as_ref().is_some_and(|schema| !schema.eq_ignore_ascii_case("main")) {
            return Err(Error::new("SQLite has no schemas, so the state lives in the file itself")
                .help("remove `state_schema`"));
        }
        let database = Arc::new(Database::new(path(&spec)?, &spec));
        Ok(Arc::new(SqliteLink { database, snapshots: Arc::default() }))
    }

    fn check_target(&self, destination: &Destination, _: &Storage, _: Mode, _: bool) -> Result<()> {
        target::table_name(destination).map(drop)
    }
}

/// Everything after the scheme is the path, as written.
fn path(spec: &LinkSpec) -> Result<PathBuf> {
    let rest = spec.url.expose().split_once(':').map_or("", |(_, rest)| rest);
    let rest = rest.strip_prefix("//").unwrap_or(rest);
    if rest.is_empty() || rest.ends_with('/') || rest == ":memory:" {
        return Err(
            Error::new("the URL names no database file").help("write `sqlite:data/shop.db` or `sqlite:///abs/shop.db`")
        );
    }
    // SQLite would read a relative path that begins with `file:` as a URI.
    std::path::absolute(spec.base.join(rest)).map_err(|error| Error::new(format!("cannot resolve the path: {error}")))
}

struct SqliteLink {
    database: Arc<Database>,
    snapshots: Arc<Snapshots>,
}

#[async_trait]
impl Link for SqliteLink {
    fn identity(&self) -> String {
        String::new()
    }

    async fn source(&self, notes: Notes) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::SqliteSource::new(self.database.clone(), self.snapshots.clone(), notes)))
    }

    async fn reader(&self, snapshot: &Token, notes: Notes) -> Result<Box<dyn Reader>> {
        Ok(Box::new(source::SqliteSource::join(self.database.clone(), self.snapshots.clone(), snapshot, notes)?))
    }

    async fn claim(&self, claim: &Claim, notes: Notes) -> Result<Claimed> {
        target::claim(self.database.clone(), claim, notes).await
    }

    async fn inspect(&self, claim: &Claim, notes: Notes) -> Result<Inspected> {
        target::inspect(&self.database, claim, notes).await
    }

    async fn sketch(&self, claim: &Claim, load: &Load, notes: Notes) -> Result<Sketch> {
        target::sketch(&self.database, claim, load, &notes).await
    }

    async fn record_failure(&self, claim: &Claim, epoch: i64, run: &PastRun) -> Result<()> {
        target::record_failure(&self.database, claim, epoch, run).await
    }

    async fn loader(&self, _staging: &Token, _notes: Notes) -> Result<Box<dyn Loader>> {
        Err(Error::new("a SQLite target has only one loader"))
    }

    fn check_scripts(&self, scripts: &[Sql]) -> Result<Vec<String>> {
        target::script::check(scripts)
    }

    async fn tables(&self) -> Result<Vec<Listed>> {
        self.database.require_file()?;
        self.database.ask(catalog::tables).await
    }

    async fn foreign_keys(&self, among: &[TableName]) -> Result<Vec<ForeignKey>> {
        if self.database.require_file().is_err() {
            return Ok(Vec::new());
        }
        let names: Vec<String> = among.iter().map(dialect::flat_name).collect();
        self.database.ask(move |db| catalog::foreign_keys(db, &names)).await
    }

    async fn close(&self) {
        self.database.close().await;
    }
}
