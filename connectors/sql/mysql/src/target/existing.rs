//! The routes into a table that exists. It changes in one transaction, so all that hangs on it lives on.

use std::sync::Arc;

use engine_contract::handoff::Receiver;
use engine_contract::{Error, Field, Layout, Load, Mode, Prepared, Result};
use engine_sql::{SeenKeys, missing_key};

use super::catalog::{Reference, Table};
use super::field::field;
use super::load;
use super::merge::{Merge, copy_winners, has_repeats};
use super::new_table::raw_name;
use super::place::Place;
use super::sink::{Sink, Slot, Template};
use crate::error::{Failure, code};
use crate::session::Session;
use crate::sql_type::SqlType;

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
    mode: Mode,
    cursor: Option<usize>,
    /// The foreign keys that are checked at the end, because statements ran without the server's own check.
    unchecked: Vec<Reference>,
    /// The table points to itself, and its rows may come in any order.
    looped: bool,
    /// No column that the table stores is left out.
    whole_rows: bool,
    /// A column that is left out has no default. Only a trigger can fill it.
    lacks_required: bool,
    /// The source tells keys apart by every byte, so a key that is spelled differently is another row's.
    exact_keys: bool,
    /// The quoted name for the winners among repeated keys.
    winners: String,
}

/// The incoming columns, matched to the table's.
struct Matched {
    sink: Sink,
    fields: Vec<Option<Field>>,
    cursor: Option<usize>,
    key_is_unique: bool,
}

fn match_columns(place: &Place, table: &Table, load: &Load, mode: Mode, needs_key: bool) -> Result<Matched> {
    let names: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
    let matched: Vec<_> =
        load.match_columns(&place.to_string(), &names)?.iter().map(|at| &table.columns[*at]).collect();
    // For each column that is written, its position among the incoming ones.
    let written: Vec<usize> = (0..matched.len()).filter(|at| !matched[*at].generated).collect();
    let slot = |incoming: usize| written.iter().position(|at| *at == incoming);
    let key: Option<Vec<usize>> = match table.uniques.iter().find(|unique| unique.name == "PRIMARY") {
        Some(primary) if load.key.is_empty() && needs_key => {
            primary.columns.iter().map(|name| slot(matched.iter().position(|column| column.name == *name)?)).collect()
        }
        _ => load.key.iter().map(|at| slot(*at)).collect(),
    };
    let key = key.unwrap_or_default();
    if mode == Mode::Upsert && key.is_empty() {
        return Err(missing_key());
    }
    if written.is_empty() {
        return Err(
            Error::new(format!("`{place}` computes every column that the job reads")).help("check `from.columns`")
        );
    }
    let (mut columns, mut fields) = (Vec::new(), vec![None; matched.len()]);
    for (position, at) in written.iter().enumerate() {
        let column = matched[*at];
        let nullable = column.nullable && !key.contains(&position);
        fields[*at] =
            Some(Field { nullable, exists: true, ..field(&column.name, &column.ty, &load.columns[*at].source)? });
        columns.push(Slot { name: column.name.clone(), ty: column.ty.clone(), nullable });
    }
    let on_key = |names: &[String]| names.len() == key.len() && key.iter().all(|at| names.contains(&columns[*at].name));
    let key_index = table.uniques.iter().find(|unique| on_key(&unique.columns)).map(|unique| unique.name.clone());
    let offset = table.zone.fixed.then_some(table.zone.offset);
    let sink = Sink { table: place.quoted(), columns, key, key_index, offset };
    Ok(Matched {
        sink,
        fields,
        cursor: load.cursor.and_then(slot),
        key_is_unique: load.key_is_unique && !load.key.is_empty(),
    })
}

impl Existing {
    pub async fn prepare(
        session: &mut Session,
        place: &Place,
        stage: &str,
        load: &Load,
        mode: Mode,
    ) -> Result<(Self, Prepared)> {
        let table = Table::read(session, place).await?;
        let looped = table.references.iter().any(Reference::is_loop);
        let mut unchecked = Vec::new();
        if looped || mode == Mode::Replace {
            unchecked = Reference::inbound(session, place).await?;
        }
        let by_key = mode == Mode::Upsert || (mode == Mode::Replace && !unchecked.is_empty());
        if looped {
            unchecked.extend(table.references.iter().filter(|reference| !reference.is_loop()).cloned());
        }
        let Matched { sink, fields, cursor, key_is_unique } = match_columns(place, &table, load, mode, by_key)?;
        let loaded = |name: &String| sink.columns.iter().any(|slot| slot.name == *name);
        let left_out: Vec<_> =
            table.columns.iter().filter(|column| !column.generated && !loaded(&column.name)).collect();
        let lenient = |at: &usize| {
            let collation = SqlType::of_column(&load.columns[*at].source).map(|ty| ty.collation.unwrap_or_default());
            collation.is_some_and(|collation| collation.ends_with("_ci"))
        };
        let mut route = Self {
            way: Way::Direct,
            mode,
            cursor: cursor.filter(|_| !key_is_unique),
            unchecked,
            looped,
            whole_rows: left_out.is_empty(),
            lacks_required: left_out.iter().any(|column| column.required),
            exact_keys: !load.key.iter().any(lenient),
            winners: place.beside(&raw_name(stage)),
            target: Arc::new(sink),
        };
        let target = &route.target;
        // Without a cursor, the table's own index is enough to refuse a key that comes twice.
        let may_repeat = !key_is_unique && (cursor.is_some() || target.key_index.is_none());
        if !target.key.is_empty() && (by_key || may_repeat) {
            let twin = target.twin(place.beside(stage), route.cursor.is_none());
            route.way = match session.run(&format!("CREATE TEMPORARY TABLE {}", twin.definition())).await {
                Ok(()) => Way::Staged(Arc::new(twin)),
                Err(failure) if !failure.is_denied() => return Err(failure.into()),
                Err(_) if mode == Mode::Replace && !may_repeat => Way::Direct,
                Err(_) => {
                    let one_index = target.key_index.is_some() && table.uniques.len() == 1;
                    let template = match one_index && !route.lacks_required && !target.keys().any(Slot::is_lenient) {
                        true => target.insert_or_update(),
                        false => target.update_or_insert(route.exact_keys),
                    };
                    Way::Unstaged(Arc::new(template), Some(SeenKeys::new(target.key.clone(), cursor)))
                }
            };
        }
        if !matches!(route.way, Way::Staged(_)) {
            route.begin(session, "TRUE").await?;
        }
        Ok((route, Prepared { fields, native: false, staging: None }))
    }

    pub fn sink(&self) -> &Arc<Sink> {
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
            Way::Direct if self.lacks_required => {
                load::execute(session, &sink, layout, input, &Arc::new(sink.insert()), None).await
            }
            _ => load::insert(session, &sink, layout, input).await,
        }
    }

    pub async fn seal(&self, session: &mut Session, rows: u64) -> Result<u64> {
        let written = match &self.way {
            Way::Direct => rows,
            Way::Unstaged(_, seen) => seen.as_ref().map_or(rows, SeenKeys::count),
            Way::Staged(stage) => self.settle_and_merge(session, stage, rows).await?,
        };
        // These are the transaction's first plain reads, so they see every child that was committed before them.
        for reference in &self.unchecked {
            reference.verify(session).await?;
        }
        Ok(written)
    }

    async fn settle_and_merge(&self, session: &mut Session, stage: &Sink, rows: u64) -> Result<u64> {
        let repeats = stage.key_index.is_none() && has_repeats(session, stage, self.cursor).await?;
        let Some(cursor) = self.cursor.filter(|_| repeats) else {
            return self.merge(session, stage).await.map(|()| rows);
        };
        let winners = stage.twin(self.winners.clone(), true);
        session.run(&format!("CREATE TEMPORARY TABLE {}", winners.definition())).await?;
        let rows = copy_winners(session, stage, &winners, cursor).await?;
        self.merge(session, &winners).await.map(|()| rows)
    }

    async fn merge(&self, session: &mut Session, stage: &Sink) -> Result<()> {
        let (merge, replace) = (Merge { stage, target: &self.target }, self.mode == Mode::Replace);
        let explain = |failure| self.target.explain(failure);
        if replace && self.unchecked.is_empty() {
            self.begin(session, "TRUE").await?;
            return session.run(&merge.insert_all()).await.map_err(explain);
        }
        if !replace && self.exact_keys {
            merge.refuse_respelling(session).await?;
        }
        self.begin(session, &merge.vanished()).await?;
        match merge.update(session).await {
            // Rows may have swapped values under another unique index, which no order of updates gets past.
            Err(Failure { code: code::REPEATED_KEY, .. }) if replace && self.whole_rows => {
                session.run(&format!("{}; {}", self.delete("TRUE"), merge.insert_all())).await.map_err(explain)
            }
            Err(failure) => Err(explain(failure)),
            Ok(()) => merge.insert_missing(session).await.map_err(explain),
        }
    }

    /// A statement that drops the temporary tables, if there are any.
    pub fn tidy(&self) -> Option<String> {
        let Way::Staged(stage) = &self.way else { return None };
        Some(format!("DROP TEMPORARY TABLE IF EXISTS {}, {}", stage.table, self.winners))
    }
}
