//! Any database that has an ODBC driver, as a source and as a target.
//!
//! What differs between databases is data, in `dialect`. Nothing else names one.

mod address;
mod catalog;
mod db;
mod dialect;
mod driver;
mod session;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod types;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use engine_contract::file_options::Storage;
use engine_contract::{
    Addressing, Claim, Claimed, Connector, Destination, Error, ForeignKey, Inspected, Kind, Link, LinkSpec, Listed,
    Load, Loader, Mode, Notes, Oddities, PastRun, Reader, Result, Sketch, Source, Sql, TableName, Token,
};
use tokio::sync::watch;

use crate::address::Address;
use crate::dialect::{Dialect, Speech};
use crate::driver::Width;
use crate::session::Session;

/// How long the program waits at its end for drivers to disconnect.
const CLOSING: Duration = Duration::from_secs(3);

static KIND: Kind = Kind {
    name: "odbc",
    schemes: &["odbc"],
    addressing: Addressing::Tables,
    modes: &Mode::ALL,
    oddities: Oddities { nul_bytes: true, zero_dates: false, not_finite: true, mixed_types: false },
    native_row: None,
    zoned_sessions: false,
    reader_memory: 12 << 20,
    loader_memory: 8 << 20,
};

pub struct Odbc;

impl Connector for Odbc {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn open(&self, spec: LinkSpec) -> Result<Arc<dyn Link>> {
        let (address, spoken, alive) = (Address::new(&spec)?, OnceLock::new(), watch::Sender::new(()));
        Ok(Arc::new(OdbcLink(Arc::new(Place { spec, address, spoken, alive, turns: Default::default() }))))
    }

    fn check_target(&self, destination: &Destination, _: &Storage, _: Mode, _: bool) -> Result<()> {
        destination.table().map(drop)
    }
}

/// What a link's connections share.
struct Place {
    spec: LinkSpec,
    address: Address,
    /// Known after the first connection.
    spoken: OnceLock<(Speech, Width)>,
    /// Each connection's thread holds a receiver.
    alive: watch::Sender<()>,
    turns: target::Turns,
}

impl Place {
    fn dialect(&self) -> Option<&'static Dialect> {
        self.spoken.get().map(|(speech, _)| speech.dialect)
    }
}

struct OdbcLink(Arc<Place>);

#[async_trait]
impl Link for OdbcLink {
    fn identity(&self) -> String {
        self.0.address.identity()
    }

    async fn source(&self, notes: Notes) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::OdbcSource::new(&self.0, None, notes)))
    }

    async fn reader(&self, snapshot: &Token, notes: Notes) -> Result<Box<dyn Reader>> {
        Ok(Box::new(source::OdbcSource::new(&self.0, snapshot.as_str(), notes)))
    }

    async fn claim(&self, claim: &Claim, notes: Notes) -> Result<Claimed> {
        target::claim(&self.0, claim, notes).await
    }

    async fn inspect(&self, claim: &Claim, _: Notes) -> Result<Inspected> {
        let claim = claim.clone();
        Session::once(&self.0, move |db| target::inspect(db, &claim)).await
    }

    async fn sketch(&self, claim: &Claim, load: &Load, notes: Notes) -> Result<Sketch> {
        let (claim, load) = (claim.clone(), load.clone());
        Session::once(&self.0, move |db| target::sketch(db, &claim, &load, &notes)).await
    }

    async fn record_failure(&self, claim: &Claim, epoch: i64, run: &PastRun) -> Result<()> {
        let (claim, run) = (claim.clone(), run.clone());
        Session::once(&self.0, move |db| target::record_failure(db, &claim, epoch, &run)).await
    }

    async fn loader(&self, _staging: &Token, _: Notes) -> Result<Box<dyn Loader>> {
        Err(Error::new("an ODBC target has one loader"))
    }

    fn check_scripts(&self, scripts: &[Sql]) -> Result<Vec<String>> {
        self.0.spoken.get().map_or(Ok(Vec::new()), |(speech, _)| target::check_scripts(speech, scripts))
    }

    async fn tables(&self) -> Result<Vec<Listed>> {
        Session::once(&self.0, catalog::tables).await
    }

    async fn foreign_keys(&self, among: &[TableName]) -> Result<Vec<ForeignKey>> {
        let among = among.to_vec();
        Session::once(&self.0, move |db| catalog::foreign_keys(db, &among)).await
    }

    async fn close(&self) {
        // A driver that is still at work would meet the exit handlers of its libraries.
        let _ = tokio::time::timeout(CLOSING, self.0.alive.closed()).await;
    }
}
