//! Writes a table. Whatever the route, rows and mark become visible at one COMMIT on the coordinator's connection.

mod copy;
mod depot;
mod encode;
mod evolve;
mod fields;
mod inbound;
mod lock;
mod merge;
mod route;
pub mod script;
mod sequences;
mod sketch;
mod staged;
mod state;
mod twin;

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::depot::{Saved, Terms};
use engine_contract::fault::{self, Point};
use engine_contract::handoff::Receiver;
use engine_contract::{
    Claim, Claimed, Error, ErrorKind, Layout, Load, Loader, Notes, PastRun, Prepared, Publish, Receipt, Result, Sealed,
    Sql, Target,
};
use engine_sql::DepotName;

pub(crate) use copy::StagedLoader;
use depot::Depot;
pub(crate) use depot::look as look_at_depot;
use route::{Plan, Route};
pub(crate) use sketch::{inspect, sketch};
use state::{Seen, State, Void};

use crate::catalog::Table;
use crate::server::Server;
use crate::session::{BEGIN, Session, error};

struct PgTarget {
    server: Arc<Server>,
    /// `None` once the connection is given up.
    session: Option<Session>,
    state: State,
    careful: bool,
    /// A job's own statements ran, and may have changed the session.
    soiled: bool,
    committed: bool,
    existing: Option<Table>,
    void: Void,
    plan: Option<Plan>,
    /// A table that outlives a rollback, from just before it is created.
    staging: Option<String>,
    /// The same.
    depot: Option<Depot>,
    spares_depot: bool,
    notes: Notes,
}

pub(crate) async fn claim(mut session: Session, claim: &Claim, notes: Notes) -> Result<Claimed> {
    let mut state = State::lock(&mut session, claim).await?;
    let Seen { found, table, fresh } = state.claim(&mut session).await?;
    let (void, server) = (if fresh { Void::OfOlderTables } else { Void::None }, session.server.clone());
    let target = PgTarget {
        server,
        session: Some(session),
        state,
        careful: false,
        soiled: false,
        committed: false,
        existing: table,
        void,
        plan: None,
        staging: None,
        depot: None,
        spares_depot: false,
        notes,
    };
    Ok(Claimed { target: Box::new(target), found })
}

pub(crate) async fn record_failure(mut session: Session, claim: &Claim, epoch: i64, run: &PastRun) -> Result<()> {
    let (mut state, _) = State::resolve(&mut session, claim, false).await?;
    state.epoch = epoch;
    session.release(&format!("{} {} ON CONFLICT DO NOTHING", state.prune(), state.insert_run(run))).await
}

fn out_of_order() -> Error {
    Error::new("the target was called out of order")
}

impl PgTarget {
    fn prepared(&mut self) -> Result<(&mut Session, &State, &mut Plan)> {
        let (session, plan) = self.session.as_mut().zip(self.plan.as_mut()).ok_or_else(out_of_order)?;
        Ok((session, &self.state, plan))
    }

    async fn choose_route(&mut self, load: &Load, terms: Option<Terms>) -> Result<Prepared> {
        let session = self.session.as_mut().ok_or_else(out_of_order)?;
        let resumed = self.state.kept.take_if(|_| terms.is_some_and(|terms| terms.resumes));
        if let Some(kept) = self.state.kept.take() {
            depot::discard(session, &self.state, &kept).await?;
            session.queue(&format!("COMMIT; {BEGIN}"));
        }
        self.depot = terms.map(|terms| {
            let name = resumed.unwrap_or_else(|| DepotName::new(&self.state.prefix, &self.state.state_id, terms.keeps));
            Depot::new(&self.state, &name, terms)
        });
        // A depot's stage has to outlast a commit.
        self.state.may_create_temporary &= !(session.is_pooled() && self.depot.is_some());
        let (state, depot) = (&self.state, self.depot.as_ref());
        let (plan, prepared) = match &mut self.existing {
            Some(table) => {
                // A label is of use only once it has committed.
                let labels = evolve::new_labels(session, table, load, &self.notes).await?;
                if !labels.is_empty() {
                    session.run(&format!("{}; COMMIT; {BEGIN}", labels.join("; "))).await?;
                }
                route::into_existing(session, state, table, depot, load, &self.notes).await?
            }
            None => {
                let is_staged = load.loaders > 1 && depot.is_none();
                self.staging = is_staged.then(|| format!("{}.{}", state.schema, state.scratch("")));
                route::into_new(session, state, self.staging.as_deref(), depot, load).await?
            }
        };
        if plan.has_depot() {
            session.run("COMMIT").await?;
        } else {
            self.depot = None;
        }
        if load.replaces_all() || self.existing.is_none() {
            self.void = Void::All;
        }
        (self.careful, self.plan) = (load.careful.is_some(), Some(plan));
        Ok(prepared)
    }
}

#[async_trait]
impl Loader for PgTarget {
    async fn load(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        let careful = self.careful;
        let (session, _, plan) = self.prepared()?;
        if let Route::Merge { merge, stage: None } = &plan.route {
            return merge.load_unstaged(session, layout, input).await;
        }
        if !careful {
            return plan.copy.load(session, layout, input).await;
        }
        session.run("SAVEPOINT _engine_batch").await?;
        let loaded = plan.copy.load(session, layout, input).await;
        if loaded.as_ref().is_err_and(|error| error.kind() == ErrorKind::Refused) {
            session.queue("ROLLBACK TO _engine_batch");
        }
        session.queue("RELEASE _engine_batch");
        loaded
    }

    async fn begin_split(&mut self, split: usize) -> Result<Option<String>> {
        let (session, _, plan) = self.prepared()?;
        plan.copy.begin_split(session, split).await
    }

    async fn end_split(&mut self, split: usize, note: String) -> Result<String> {
        let (session, _, plan) = self.prepared()?;
        plan.copy.end_split(session, split, note).await
    }
}

#[async_trait]
impl Target for PgTarget {
    async fn prepare(&mut self, load: &Load) -> Result<Prepared> {
        self.choose_route(load, None).await
    }

    async fn saved(&mut self) -> Result<Option<Saved>> {
        let Some((session, kept)) = self.session.as_mut().zip(self.state.kept.as_ref()) else { return Ok(None) };
        depot::saved(session, &self.state, kept).await
    }

    async fn prepare_depot(&mut self, load: &Load, terms: Terms) -> Result<(Prepared, bool)> {
        let prepared = self.choose_route(load, Some(terms).filter(|_| self.state.may_create)).await?;
        Ok((prepared, self.depot.is_some()))
    }

    async fn save(&mut self, agenda: &str) -> Result<()> {
        let (session, depot) = self.session.as_mut().zip(self.depot.as_ref()).ok_or_else(out_of_order)?;
        depot.save(session, agenda).await
    }

    fn spare_depot(&mut self) {
        self.spares_depot = true;
    }

    async fn load_keys(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        let (session, _, Plan { route: Route::Staged(staged), .. }) = self.prepared()? else {
            return Err(out_of_order());
        };
        staged.load_keys(session, layout, input).await
    }

    async fn seal(&mut self, receipts: &[Receipt]) -> Result<Sealed> {
        let (notes, staging, depot) = (self.notes.clone(), self.staging.clone(), self.depot.clone());
        let (session, state, plan) = self.prepared()?;
        let mut sealed = Sealed::of(receipts.iter().map(|receipt| receipt.rows).sum());
        let mut filled = state.table.as_str();
        depot.iter().for_each(|depot| depot.close(session));
        if let Route::Direct { delete: Some(delete) } = &plan.route {
            session.queue(delete);
        }
        if let Some(gather) = &plan.gather {
            let (staged, taken) = (sealed.written, session.change(gather).await.map_err(error)?);
            if taken < staged {
                notes.warn(format!(
                    "the target counted {taken} of {staged} rows; a trigger has dropped or diverted the others"
                ));
            }
            sealed.written = taken;
        }
        match &plan.route {
            Route::Create { merge } => {
                if let Some(staging) = staging {
                    session.queue(&format!("{BEGIN}; ALTER TABLE {staging} RENAME TO {}", state.name));
                }
                if let Some(depot) = depot {
                    session.queue(&format!("ALTER TABLE {} RENAME TO {}", depot.table, state.name));
                }
                if let Some(merge) = merge {
                    sealed.written -= merge.add_primary_key(session).await?;
                }
            }
            Route::Direct { .. } => {}
            Route::Twin(twin) => {
                twin.build_indexes(session).await?;
                filled = &twin.table;
            }
            Route::Merge { merge, stage } => sealed.written -= merge.finish(session, stage.as_deref()).await?,
            Route::Staged(staged) => sealed = staged.finish(session, state, sealed.written, &notes).await?,
        }
        sequences::advance(session, &state.table, filled, &plan.counted, &notes).await?;
        Ok(sealed)
    }

    async fn execute(&mut self, scripts: &[Sql]) -> Result<u64> {
        self.soiled = true;
        script::run(self.session.as_mut().ok_or_else(out_of_order)?, scripts, &mut self.committed, &self.notes).await
    }

    fn has_committed(&self) -> bool {
        self.committed
    }

    async fn publish(&mut self, publish: &Publish) -> Result<()> {
        let session = self.session.as_mut().ok_or_else(out_of_order)?;
        if let Some(Plan { route: Route::Twin(twin), .. }) = &self.plan {
            twin.swap(session, &self.state).await?;
        }
        self.depot.iter().for_each(|depot| session.queue(&depot.drop_statement()));
        // Only a publish that moves no rows has not dealt with it, and the mark that it was made for changes.
        if let Some(kept) = &self.state.kept {
            depot::discard(session, &self.state, kept).await?;
        }
        self.state.write(session, publish, self.void).await?;
        fault::hit(Point::PublishMarked)?;
        session.commit_last().await
    }

    async fn published(&mut self) -> Result<bool> {
        self.session = None;
        let mut session = self.server.session().await?;
        let published = self.state.was_published(&mut session).await?;
        self.session = Some(session);
        Ok(published)
    }

    async fn sweep(self: Box<Self>) -> Result<()> {
        fault::hit(Point::SweepDone)?;
        let (mut session, unlock) = (self.session.ok_or_else(out_of_order)?, self.state.lock.release());
        if self.soiled { session.run(&unlock).await.map(drop) } else { session.release(&unlock).await }
    }

    /// The connection may be in mid-statement, so it is closed: the server then rolls back and frees the lock.
    async fn abort(mut self: Box<Self>) -> Result<()> {
        self.session = None;
        let depot = self.depot.as_ref().filter(|_| !self.spares_depot);
        let mut staging = Vec::from_iter(self.staging.clone());
        if self.depot.is_some() && !self.state.may_create_temporary {
            staging.extend(["", "_k"].into_iter().filter_map(|suffix| Some(self.state.workspace(suffix)?.1)));
        }
        if staging.is_empty() && depot.is_none() {
            return Ok(());
        }
        let mut session = self.server.session().await?;
        session.queue(BEGIN);
        // A later run may have resumed a depot that is kept.
        let is_own = depot.is_none_or(|depot| !depot.terms.keeps) || self.state.hold_epoch(&mut session).await?;
        let tables = depot.iter().filter(|_| is_own).flat_map(|depot| [&depot.table, &depot.ledger]);
        for table in tables.chain(&staging) {
            self.state.drop_staging(&mut session, table).await?;
        }
        session.release("COMMIT").await
    }
}
