//! The routes into a table that exists. It changes in one transaction, so all that hangs on it lives on.

use std::sync::Arc;

use engine_contract::handoff::Receiver;
use engine_contract::{Field, Layout, Load, Mode, Notes, Order, Prepared, Result, Sealed};
use engine_sql::SeenKeys;
use engine_sql::reconcile::no_stage;

use super::catalog::{Reference, Table};
use super::depot::Depot;
use super::matched::{Matched, match_columns};
use super::merge::{Merge, copy_winners, has_repeats, ranking};
use super::new_table::raw_name;
use super::place::Place;
use super::reconciled::{Reconciled, key_table};
use super::sink::{Sink, Slot, Template};
use super::{evolve, load};
use crate::error::{Failure, code};
use crate::session::Session;

const GRANT: &str = "CREATE TEMPORARY TABLES on the database";

enum Way {
    /// Rows are inserted as they come.
    Direct,
    /// Rows go to a temporary table, and are merged from there.
    Staged(Arc<Sink>),
    /// For an account that may create no table: rows are updated or inserted as they come.
    Unstaged(Arc<Template>, Option<SeenKeys>),
}

pub struct Existing {
    target: Arc<Sink>,
    way: Way,
    /// Where the rows wait until they are sealed, if the load has a depot.
    pub waiting: Option<Arc<Sink>>,
    /// Takes the rows from the stage, where a plain merge would not do.
    reconciled: Option<Reconciled>,
    mode: Mode,
    /// The condition for the rows that `replace` removes.
    region: String,
    /// What sorts the rows of one key.
    cursor: Option<String>,
    /// The foreign keys that are checked at the end, because statements ran without the server's own check.
    unchecked: Vec<Reference>,
    /// The table points to itself, and its rows may come in any order.
    looped: bool,
    /// An index of the table begins with a column of the key.
    indexed: bool,
    /// No column that the table stores is left out.
    whole_rows: bool,
    /// A column that is left out has no default. Only a trigger can fill it.
    lacks_required: bool,
    /// The source tells keys apart by every byte, so a key that is spelled differently is another row's.
    exact_keys: bool,
    /// The quoted name for the winners among repeated keys.
    winners: String,
}

impl Existing {
    /// The fields that `prepare` would give, and the ALTER TABLE that it would run.
    pub async fn design(
        session: &mut Session,
        place: &Place,
        load: &Load,
        notes: &Notes,
    ) -> Result<(Vec<Option<Field>>, Option<String>)> {
        let mut table = Table::read(session, place).await?;
        let alter = evolve::plan(session, place, &mut table, load, notes).await?;
        Ok((match_columns(place, &table, load, load.mode == Mode::Upsert)?.fields, alter))
    }

    pub async fn prepare(
        session: &mut Session,
        place: &Place,
        stage: &str,
        depot: Option<&Depot>,
        load: &Load,
        notes: &Notes,
    ) -> Result<(Self, Prepared)> {
        let (mode, mut table) = (load.mode, Table::read(session, place).await?);
        let alter = evolve::plan(session, place, &mut table, load, notes).await?;
        let mut inbound = Vec::new();
        if table.is_looped() || mode == Mode::Replace || load.deletes.is_some() {
            inbound = Reference::inbound(session, place).await?;
        }
        let children: Vec<_> = inbound.iter().map(Reference::as_child).collect();
        let needs_stage = load.needs_stage() || alter.is_some();
        let reconciles =
            needs_stage || (mode == Mode::Replace && !load.replaces_all() && (load.rows_move || !children.is_empty()));
        let load =
            if reconciles && !children.is_empty() { load.or_keyed_by(table.primary_key()) } else { load.clone() };
        let by_key = !reconciles && (mode == Mode::Upsert || (mode == Mode::Replace && !children.is_empty()));
        let matched = match_columns(place, &table, &load, by_key)?;
        matched.sink.set_zone(session).await?;

        let mut route = Self::direct(&table, &matched, &load, inbound, place.beside(&raw_name(stage)));
        if reconciles || matched.may_repeat() || (by_key && !matched.sink.key.is_empty()) {
            let twin = matched.sink.twin(place.beside(stage), route.cursor.is_none());
            route.way = match twin.create_temporary(session).await {
                Ok(()) => Way::Staged(Arc::new(twin)),
                Err(failure) if !failure.is_denied() => return Err(failure.into()),
                Err(_) if needs_stage => return Err(no_stage(GRANT)),
                Err(_) if mode == Mode::Replace && !matched.may_repeat() => Way::Direct,
                Err(_) => route.unstaged(&table, matched.cursor, load.order),
            };
        }
        if reconciles && load.rows_move && matches!(route.way, Way::Direct) {
            notes.warn(engine_sql::unmoved_rows(GRANT));
        }
        if let Some(depot) = depot.filter(|_| !matches!(route.way, Way::Unstaged(..))) {
            route.wait_in(session, place, depot).await?;
        }
        let mut prepared = Prepared::of(matched.fields);
        match &route.way {
            Way::Staged(stage) if reconciles => {
                let keys = key_table(session, stage, &load).await?.map(|keys| (keys, 0));
                prepared.wants_keys = keys.is_some();
                let (written, indexed, prefix) = (matched.written, route.indexed, stage.table.clone());
                route.reconciled =
                    Some(Reconciled { load, written, children, indexed, alter, keys, prefix, scratch: Vec::new() });
            }
            Way::Staged(_) => {}
            _ if route.waiting.is_some() => {}
            _ => route.begin(session, &route.region).await?,
        }
        Ok((route, prepared))
    }

    /// The route that inserts rows as they come. `unchecked` holds the foreign keys that point to the table.
    fn direct(table: &Table, matched: &Matched, load: &Load, mut unchecked: Vec<Reference>, winners: String) -> Self {
        let sink = &matched.sink;
        if table.is_looped() {
            unchecked.extend(table.references.iter().filter(|reference| !reference.is_loop()).cloned());
        }
        let loaded = |name: &String| sink.columns.iter().any(|slot| slot.name == *name);
        let left_out: Vec<_> =
            table.columns.iter().filter(|column| !column.generated && !loaded(&column.name)).collect();
        Self {
            target: Arc::new(sink.clone()),
            way: Way::Direct,
            waiting: None,
            reconciled: None,
            mode: load.mode,
            region: matched.region(load),
            cursor: matched.cursor.filter(|_| !matched.key_is_unique).map(|at| ranking(sink, at, load.order)),
            unchecked,
            // To find the rows that break a foreign key, the server has to check each.
            looped: table.is_looped() && load.careful.is_none(),
            indexed: sink.keys().any(|slot| table.indexed.contains(&slot.name)),
            whole_rows: left_out.is_empty(),
            lacks_required: left_out.iter().any(|column| column.required),
            exact_keys: load.has_exact_key(),
            winners,
        }
    }

    fn unstaged(&self, table: &Table, cursor: Option<usize>, order: Order) -> Way {
        let target = &self.target;
        let one_index = target.key_index.is_some() && table.uniques.len() == 1;
        let template = match one_index && !self.lacks_required && !target.keys().any(Slot::is_lenient) {
            true => target.insert_or_update(),
            false => target.update_or_insert(self.exact_keys),
        };
        Way::Unstaged(Arc::new(template), Some(SeenKeys::new(target.key.clone(), cursor).in_order(order)))
    }

    /// An account that may not create the depot loads without one.
    async fn wait_in(&mut self, session: &mut Session, place: &Place, depot: &Depot) -> Result<()> {
        let waiting = Sink { key: Vec::new(), ..self.target.twin(place.beside(&depot.name.table), false) };
        let definition = waiting.scratch(&session.server);
        match depot.create(session, place, &definition).await {
            Ok(()) => self.waiting = Some(Arc::new(waiting)),
            Err(failure) if failure.is_denied() => {}
            Err(failure) => return Err(failure.into()),
        }
        Ok(())
    }

    /// Where loaders write.
    pub fn sink(&self) -> &Arc<Sink> {
        self.waiting.as_ref().unwrap_or(self.first_table())
    }

    fn first_table(&self) -> &Arc<Sink> {
        if let Way::Staged(stage) = &self.way { stage } else { &self.target }
    }

    /// Opens the publishing transaction. Under `replace`, it deletes the rows that `doomed` picks.
    async fn begin(&self, session: &mut Session, doomed: &str) -> Result<()> {
        let delete = if self.mode == Mode::Replace { self.delete(doomed) } else { self.checks() };
        session.run(&format!("START TRANSACTION; {delete}")).await.map_err(|failure| self.target.explain(failure))
    }

    /// With the checks on, a DELETE would cascade into the children, even those that this account cannot see.
    fn delete(&self, doomed: &str) -> String {
        format!("SET foreign_key_checks = 0; DELETE FROM {} WHERE {doomed}; {}", self.target.table, self.checks())
    }

    fn checks(&self) -> String {
        format!("SET foreign_key_checks = {}", u8::from(!self.looped))
    }

    pub async fn load(&mut self, session: &mut Session, layout: &Arc<Layout>, input: &mut Receiver) -> Result<u64> {
        let sink = self.sink().clone();
        match &mut self.way {
            Way::Unstaged(template, seen) => load::execute(session, &sink, layout, input, template, Some(seen)).await,
            // LOAD DATA would fill the column with zeros, and say nothing.
            Way::Direct if self.lacks_required && self.waiting.is_none() => {
                load::execute(session, &sink, layout, input, &Arc::new(sink.insert()), None).await
            }
            _ => load::insert(session, &sink, layout, input).await,
        }
    }

    pub async fn load_keys(
        &mut self,
        session: &mut Session,
        layout: &Arc<Layout>,
        input: &mut Receiver,
    ) -> Result<u64> {
        let keys = self.reconciled.as_mut().and_then(|reconciled| reconciled.keys.as_mut());
        let (sink, rows) = keys.ok_or_else(super::out_of_turn)?;
        load::insert(session, sink, layout, input).await.inspect(|loaded| *rows += loaded)
    }

    pub async fn seal(&mut self, session: &mut Session, rows: u64, notes: &Notes) -> Result<Sealed> {
        if let Some(waiting) = &self.waiting {
            if let Way::Direct = self.way {
                self.begin(session, &self.region).await?;
            }
            let gather = Merge { stage: waiting, target: self.first_table() }.insert_all();
            session.run(&gather).await.map_err(|failure| self.first_table().explain(failure))?;
        }
        let sealed = match &self.way {
            Way::Direct => Sealed::of(rows),
            Way::Unstaged(_, seen) => Sealed::of(seen.as_ref().map_or(rows, SeenKeys::count)),
            Way::Staged(stage) => {
                let (stage, rows) = self.settle(session, stage, rows).await?;
                if self.mode.is_keyed() && self.exact_keys {
                    Merge { stage: &stage, target: &self.target }.refuse_respelling(session).await?;
                }
                let checks = self.checks();
                match &mut self.reconciled {
                    Some(reconciled) => reconciled.run(session, &self.target, (&stage, rows), checks, notes).await?,
                    None => self.merge(session, &stage).await.map(|()| Sealed::of(rows))?,
                }
            }
        };
        // These are the transaction's first plain reads, so they see every child that was committed before them.
        for reference in self.unchecked.iter().filter(|_| self.looped || self.reconciled.is_none()) {
            reference.verify(session, &self.target.table).await?;
        }
        Ok(sealed)
    }

    /// A table with each key once, and its rows.
    async fn settle(&self, session: &mut Session, stage: &Sink, rows: u64) -> Result<(Sink, u64)> {
        let repeats = !stage.key.is_empty()
            && stage.key_index.is_none()
            && has_repeats(session, stage, self.cursor.as_deref()).await?;
        let Some(cursor) = self.cursor.as_ref().filter(|_| repeats) else { return Ok((stage.clone(), rows)) };
        let winners = stage.twin(self.winners.clone(), true);
        winners.create_temporary(session).await?;
        copy_winners(session, stage, &winners, cursor).await.map(|rows| (winners, rows))
    }

    async fn merge(&self, session: &mut Session, stage: &Sink) -> Result<()> {
        let (merge, replace) = (Merge { stage, target: &self.target }, self.mode == Mode::Replace);
        let explain = |failure| self.target.explain(failure);
        if replace && self.unchecked.is_empty() {
            self.begin(session, &self.region).await?;
            return session.run(&merge.insert_all()).await.map_err(explain);
        }
        self.begin(session, &merge.vanished()).await?;
        match merge.update(session).await {
            // Rows may have swapped values under another unique index, which no order of updates gets past.
            Err(Failure { code: code::REPEATED_KEY, .. }) if replace && self.whole_rows => {
                session.run(&format!("{}; {}", self.delete("TRUE"), merge.insert_all())).await.map_err(explain)
            }
            Err(failure) => Err(explain(failure)),
            Ok(()) => merge.insert_missing(session, self.indexed).await.map_err(explain),
        }
    }

    /// A statement that drops the temporary tables, if there are any.
    pub fn tidy(&self) -> Option<String> {
        let Way::Staged(stage) = &self.way else { return None };
        let mut tables = vec![stage.table.as_str(), &self.winners];
        if let Some(Reconciled { keys, scratch, .. }) = &self.reconciled {
            tables.extend(keys.iter().map(|(keys, _)| &keys.table).chain(scratch).map(String::as_str));
        }
        Some(format!("DROP TEMPORARY TABLE IF EXISTS {}", tables.join(", ")))
    }
}
