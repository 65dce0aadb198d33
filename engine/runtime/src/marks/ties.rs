//! Rows that share the cursor's value with a mark.
//!
//! More of them can arrive after a run, in the same second or on the same day. So a mark remembers a hash of each one
//! that is loaded, and the next run reads that value again and loads the others. Past `MOST_HASHES` it remembers only
//! their count.

use std::sync::Arc;

use engine_contract::value::calendar::{DAY, SECOND};
use engine_contract::{
    Column, Error, Field, Incremental, Layout, Literal, Notes, Read, Relation, Result, Selection, Type,
};

use super::cursor::Cursor;
use super::stored::{RESET, Ties};
use crate::sieve::{Sieve, Sifted};
use crate::task::Step;

const MOST_HASHES: u64 = 20_000;

pub(super) struct Edges {
    /// What tells one row from another in the next mark.
    identity: Vec<Column>,
    old: Option<OldEdge>,
    /// The rows at the new mark, if it has moved and they are to be hashed.
    new: Option<Selection>,
    /// What the next mark holds, unless it is the hashes of this run.
    fixed: Option<Ties>,
    held_back: bool,
}

struct OldEdge {
    selection: Selection,
    known: Vec<u64>,
    known_by: Vec<Column>,
    /// A row that looks new may be a known one that changed, and appending it would double it.
    doubtful: bool,
    /// There are more rows than were loaded.
    grew: bool,
}

impl Edges {
    /// `old` is the last mark with its rows, and `this` the next mark, which may be the same.
    pub async fn plan(
        cursor: &Cursor<'_>,
        source: &mut dyn Incremental,
        old: Option<(&Literal, Ties)>,
        last_run: &Literal,
        this: &Literal,
    ) -> Result<Self> {
        let moved = last_run != this;
        let at_this = if moved { cursor.at(this, last_run, this)? } else { cursor.at_last(this, this)? };
        let count = source.count(&at_this).await?;
        let unmoved = old.as_ref().filter(|_| !moved).map(|(_, ties)| ties.clone());
        let open = count > MOST_HASHES && is_open(source, this).await?;
        let fixed = match (count > MOST_HASHES, open) {
            (false, _) => None,
            (true, false) => Some(Ties { count, ..Ties::default() }),
            // With none of them remembered, the next run takes them all.
            (true, true) => Some(unmoved.unwrap_or(Ties::of(Vec::new(), &[]))),
        };
        let held_back = open && cursor.appends();
        if held_back {
            cursor.notes.warn(format!("{count} rows at {this} are left for a later run, since more can still arrive"));
        }
        let (identity, keyed) = identity(cursor);
        let mut edges =
            Self { identity, old: None, new: (moved && fixed.is_none()).then_some(at_this), fixed, held_back };
        match old {
            Some(_) if held_back && !moved => {}
            Some((last, ties)) => {
                let selection = cursor.at_last(last, this)?;
                let count = if moved { source.count(&selection).await? } else { count };
                let known_by: Option<Vec<Column>> = ties
                    .columns
                    .iter()
                    .map(|name| cursor.shape.columns.iter().find(|column| column.name == *name).cloned())
                    .collect();
                let grew = count > ties.count;
                // A query may hold `now()`, which changes every row in every run.
                let changeable = cursor.is_reused()
                    || (!keyed && matches!(selection.relation, Relation::Query(_)))
                    || ties.columns.iter().any(|name| cursor.columns.retyped(name).is_some());
                edges.old = match ties.known().zip(known_by) {
                    Some((known, known_by)) => {
                        Some(OldEdge { selection, known, known_by, doubtful: changeable && cursor.appends(), grew })
                    }
                    None if !grew => None,
                    None if cursor.appends() => return Err(cannot_tell(last)),
                    None => Some(OldEdge { selection, known: Vec::new(), known_by: Vec::new(), doubtful: false, grew }),
                };
            }
            None => {}
        }
        if !moved && edges.old.is_none() && edges.fixed.is_none() {
            edges.fixed = Some(Ties { count, ..Ties::default() });
        }
        Ok(edges)
    }

    /// Whether the rows at the new mark are dealt with here, and so are no part of the bulk.
    pub fn covers_top(&self) -> bool {
        self.new.is_some() || self.held_back
    }

    /// `bulk` is how the other rows are read.
    pub fn steps(&self, bulk: &Step) -> Vec<Step> {
        let layout = &bulk.read.layout;
        let mut columns = layout.columns.clone();
        let mut place = |column: &Column| {
            columns.iter().position(|placed| placed.name == column.name).unwrap_or_else(|| {
                columns.push(column.clone());
                columns.len() - 1
            })
        };
        let remember_by = Some(self.identity.iter().map(&mut place).collect());
        let old = self.old.as_ref().map(|old| {
            let sieve = Sieve {
                layout: layout.clone(),
                known: old.known.clone(),
                known_by: old.known_by.iter().map(&mut place).collect(),
                closed: old.doubtful && !old.grew,
                remember_by: remember_by.clone().filter(|_| self.new.is_none() && self.fixed.is_none()),
            };
            (&old.selection, sieve)
        });
        let new = self.new.as_ref().map(|selection| {
            (
                selection,
                Sieve { layout: layout.clone(), known: Vec::new(), known_by: Vec::new(), closed: false, remember_by },
            )
        });
        let fields = columns.iter().map(|column| Field::new(&column.name, Type::Any, &column.native.name)).collect();
        let raw = Arc::new(Layout { columns, fields, native: false, ..(**layout).clone() });
        let step = |(selection, sieve): (&Selection, Sieve)| Step {
            read: Read { selection: selection.clone(), split: None, layout: raw.clone() },
            sieve: Some(sieve),
            recipe: bulk.recipe.clone(),
        };
        old.into_iter().chain(new).map(step).collect()
    }

    pub fn conclude(self, sifted: &Sifted, notes: &Notes) -> Result<Ties> {
        if let Some(old) = self.old.filter(|old| old.doubtful && sifted.vanished > 0 && sifted.strangers > 0) {
            let mark = &old.selection.bounds[0].value;
            if old.grew {
                return Err(cannot_tell(mark));
            }
            notes.warn(format!(
                "{} of the rows at the last mark ({mark}) differ from what was loaded; they are taken as updated, and not appended again",
                sifted.strangers
            ));
        }
        let names = self.identity.into_iter().map(|column| column.name).collect();
        Ok(self.fixed.unwrap_or_else(|| Ties::of(names, &sifted.remembered)))
    }
}

/// The columns that tell rows apart, and whether they are a key. An upsert must notice any change, so it takes all.
fn identity(cursor: &Cursor<'_>) -> (Vec<Column>, bool) {
    let Cursor { columns, shape, .. } = cursor;
    let key: Vec<Column> = match shape.key.is_empty() {
        true => columns.sources(columns.key.iter().copied()),
        false => shape.columns.iter().filter(|column| shape.key.contains(&column.name)).cloned().collect(),
    };
    if cursor.appends() && !key.is_empty() && !cursor.is_reused() {
        return (key, true);
    }
    (columns.sources(0..columns.incoming.len()), false)
}

/// Whether the source's clock can still stamp a row with `value`.
async fn is_open(source: &mut dyn Incremental, value: &Literal) -> Result<bool> {
    let clock = source.clock().await?;
    let local = clock.now + i64::from(clock.offset) * SECOND;
    Ok(match *value {
        Literal::Date(days) => i64::from(days) >= local.div_euclid(DAY),
        Literal::Timestamp(micros) => micros % SECOND == 0 && micros >= local - 2 * SECOND,
        Literal::Instant(micros) => micros % SECOND == 0 && micros >= clock.now - 2 * SECOND,
        _ => false,
    })
}

fn cannot_tell(mark: &Literal) -> Error {
    Error::new(format!(
        "rows have joined those at the last mark ({mark}), and cannot be told from the ones that are loaded"
    ))
    .help(format!("use `mode: upsert`, a finer `from.cursor`, or `to.key` on a query; to go on, {RESET}"))
}
