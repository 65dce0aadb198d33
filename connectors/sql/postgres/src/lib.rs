//! PostgreSQL as a source and a target. Rows move by COPY, undecoded between two PostgreSQL servers.

mod catalog;
mod dialect;
mod session;
mod source;
mod target;
mod types;
mod user_types;
mod zone;

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::{
    Addressing, Claim, Claimed, Connector, ForeignKey, Kind, Link, LinkSpec, Listed, Loader, Mode, Notes, Reader,
    Result, Source, TableName, Token,
};

use session::Server;

const KIND: Kind = Kind {
    name: "postgres",
    schemes: &["postgres", "postgresql"],
    addressing: Addressing::Tables,
    modes: &Mode::ALL,
    zoned_sessions: true,
    reader_memory: 3 << 20,
    loader_memory: 3 << 20,
};

pub struct Postgres;

impl Connector for Postgres {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn open(&self, spec: LinkSpec) -> Result<Arc<dyn Link>> {
        Ok(Arc::new(PostgresLink(Arc::new(Server::new(spec)?))))
    }
}

struct PostgresLink(Arc<Server>);

#[async_trait]
impl Link for PostgresLink {
    fn identity(&self) -> String {
        self.0.database()
    }

    async fn source(&self, _: Notes) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::PgSource::new(self.0.session().await?)))
    }

    async fn reader(&self, snapshot: &Token, _: Notes) -> Result<Box<dyn Reader>> {
        Ok(Box::new(source::PgSource::join(self.0.session().await?, snapshot).await?))
    }

    async fn claim(&self, claim: &Claim, notes: Notes) -> Result<Claimed> {
        target::claim(self.0.session().await?, claim, notes).await
    }

    async fn loader(&self, staging: &Token, _: Notes) -> Result<Box<dyn Loader>> {
        Ok(Box::new(target::StagedLoader::new(self.0.session().await?, staging)?))
    }

    async fn tables(&self) -> Result<Vec<Listed>> {
        catalog::tables(self.0.session().await?).await
    }

    async fn foreign_keys(&self, among: &[TableName]) -> Result<Vec<ForeignKey>> {
        catalog::foreign_keys(self.0.session().await?, among).await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}
