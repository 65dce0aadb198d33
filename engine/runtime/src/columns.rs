//! Decides which columns the target gets, under which names, and where the values of each come from.

use std::collections::HashSet;

use engine_contract::{
    Column, Error, FILE_COLUMN, Found, History, Incoming, Literal, Mode, Native, Outline, Result, Shape, Token, Type,
    names,
};
use engine_manifest::spec::{DeletePolicy, NewColumns};
use engine_manifest::{Job, Marks, SqlTemplate};

use crate::job::Start;
use crate::retyping::Retyped;

const HASH: Type = Type::Text { max_chars: Some(64) };

#[derive(Clone)]
pub(crate) enum Origin {
    Source,
    Hashed(Column),
    /// A column of the scope that the source has too, and must agree on.
    Scoped(Literal),
    Fixed(Literal),
    Added(SqlTemplate),
    /// `valid_from`.
    Began,
}

#[derive(Default)]
pub(crate) struct Columns {
    pub incoming: Vec<Incoming>,
    pub origins: Vec<Origin>,
    /// These four hold positions in `incoming`.
    pub key: Vec<usize>,
    pub scope: Vec<(usize, Literal)>,
    pub deleted_at: Option<usize>,
    pub history: Option<History>,
    pub key_is_unique: bool,
    /// It need not be among those that move.
    pub cursor: Option<Column>,
    pub split_by: Option<String>,
    /// Whether the times that the engine writes are instants, if it writes any.
    pub stamp_is_zoned: Option<bool>,
    /// The table exists, and lacks one of the source's columns.
    pub gains_source_column: bool,
    /// See [`crate::evolution::inferred`].
    pub inferred: Vec<String>,
    pub retyped: Vec<Retyped>,
}

fn find<'a>(setting: &str, wanted: &str, among: impl Iterator<Item = &'a str> + Clone) -> Result<usize> {
    names::position(wanted, among.clone()).ok_or_else(|| {
        Error::new(format!("`{setting}` names `{wanted}`, and there is no such column"))
            .help(names::suggest(wanted, among))
    })
}

pub(crate) fn of_source<'a>(shape: &'a Shape, setting: &str, wanted: &str) -> Result<&'a Column> {
    find(setting, wanted, shape.columns.iter().map(|column| column.name.as_str())).map(|at| &shape.columns[at])
}

/// A column that no source describes.
pub(crate) fn made(name: &str, ty: Type, nullable: bool) -> Column {
    Column {
        name: name.into(),
        ty,
        nullable,
        native: Native { kind: "engine".into(), name: String::new(), detail: Token::Null },
    }
}

fn type_of(value: &Literal) -> Type {
    match value {
        Literal::Bool(_) => Type::Bool,
        Literal::Number(digits) if digits.parse::<i64>().is_ok() => Type::INT64,
        Literal::Number(_) => Type::Numeric,
        Literal::Date(_) => Type::Date,
        Literal::Timestamp(_) => Type::Timestamp { digits: 6 },
        Literal::Instant(_) => Type::Instant { digits: 6 },
        Literal::Null | Literal::Text(_) => Type::TEXT,
    }
}

impl Columns {
    /// `marks` give the added columns their types.
    pub fn plan(job: &Job, shape: &Shape, found: &Found, start: &Start, marks: &Marks) -> Result<Self> {
        let (table, mut seen) = (found.table.as_ref(), HashSet::new());
        if let Some(twice) = shape.columns.iter().find(|column| !seen.insert(&column.name)) {
            return Err(Error::new(format!("the source has two columns named `{}`", twice.name))
                .help("give one of them an alias"));
        }
        let source = |setting, name: &Option<String>| {
            name.as_ref().map(|name| of_source(shape, setting, name).cloned()).transpose()
        };
        let mut columns = Self {
            cursor: source("from.cursor", &job.from.cursor)?,
            split_by: source("from.split_by", &job.from.split_by)?.map(|column| column.name),
            ..Self::default()
        };
        columns.read(job, shape)?;
        columns.supply(job, marks)?;
        for (name, declared) in &job.to.types {
            let at = find("to.types", name, columns.names())?;
            columns.incoming[at].declared = Some(declared.clone());
        }
        if let Some(table) = table {
            columns.meet(job, table, start.ahead_without.as_deref().unwrap_or_default())?;
        } else if job.to.is_topic() && job.to.on_new_column != NewColumns::Add {
            // A topic's columns are those that the job has sent.
            let mut sent = crate::evolution::loaded(found)?;
            if !sent.is_empty() {
                sent.extend(columns.incoming.iter().filter(|column| column.supplied).map(|column| column.name.clone()));
                columns.meet(job, &Outline { columns: sent, ..Outline::default() }, &[])?;
            }
        }
        let place = |name: &String| names::position(name, columns.names());
        let meta = &job.to.meta_columns;
        let scope = job.to.scope.iter().filter_map(|(name, value)| Some((place(name)?, value.clone()))).collect();
        let deleted_at = place(&meta.deleted_at).filter(|_| job.to.deletes == DeletePolicy::Soft);
        let history = place(&meta.valid_from).zip(place(&meta.valid_to)).filter(|_| job.to.mode == Mode::Scd2);
        (columns.scope, columns.deleted_at, columns.history) =
            (scope, deleted_at, history.map(|(from, to)| History { from, to }));
        columns.choose_key(job, shape, table, job.to.mode.is_keyed() || start.ahead_without.is_some())?;
        Ok(columns)
    }

    fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.incoming.iter().map(|column| column.name.as_str())
    }

    fn by_source_name(&self, name: &str) -> Option<usize> {
        self.incoming.iter().position(|column| !column.supplied && column.source.name == name)
    }

    /// The source's columns, as it describes them.
    pub fn sources(&self, among: impl IntoIterator<Item = usize>) -> Vec<Column> {
        let source = |at: usize| match &self.origins[at] {
            Origin::Source | Origin::Scoped(_) => Some(self.incoming[at].source.clone()),
            Origin::Hashed(column) => Some(column.clone()),
            _ => None,
        };
        among.into_iter().filter_map(source).collect()
    }

    /// By its name in the source.
    pub fn retyped(&self, name: &str) -> Option<&Retyped> {
        self.retyped.iter().find(|column| column.name == name)
    }

    pub fn is_inferred(&self, name: &str) -> bool {
        names::position(name, self.inferred.iter().map(String::as_str)).is_some()
    }

    pub fn cursor_position(&self) -> Option<usize> {
        self.by_source_name(&self.cursor.as_ref()?.name)
    }

    /// Of the column that places a row in a window or a range, by its name in the source or else in the target.
    pub fn position(&self, name: &str) -> Result<usize> {
        self.by_source_name(name).or_else(|| names::position(name, self.names())).ok_or_else(|| {
            Error::new(format!("`{name}` is not loaded, so the rows of a range cannot be found in the target"))
                .help("load that column too")
        })
    }

    fn read(&mut self, job: &Job, shape: &Shape) -> Result<()> {
        let mut moving: Vec<&Column> = match &job.from.columns {
            Some(chosen) => chosen.iter().map(|name| of_source(shape, "from.columns", name)).collect::<Result<_>>()?,
            None if shape.hides_columns => {
                return Err(Error::new("the account is denied some of the source's columns")
                    .help("grant it SELECT on the whole table, or name the columns to read in `from.columns`"));
            }
            None => shape.columns.iter().collect(),
        };
        if job.names_files() && moving.iter().all(|column| column.name != FILE_COLUMN) {
            moving.extend(shape.columns.iter().find(|column| column.name == FILE_COLUMN));
        }
        for name in &job.from.exclude_columns {
            match of_source(shape, "from.exclude_columns", name) {
                Ok(excluded) => moving.retain(|column| column.name != excluded.name),
                Err(_) if job.from.one_of_many => {}
                Err(error) => return Err(error),
            }
        }
        if moving.is_empty() {
            return Err(Error::new("the job reads no column").help("check what `from` names"));
        }
        (self.incoming, self.origins) =
            moving.into_iter().map(|column| (Incoming::new(column.clone()), Origin::Source)).unzip();
        for (old, new) in &job.to.rename {
            let at = find("to.rename", old, self.incoming.iter().map(|column| column.source.name.as_str()))?;
            self.incoming[at].name = new.clone();
        }
        for name in job.from.hash.iter().flat_map(|hash| &hash.columns) {
            let column = of_source(shape, "from.hash.columns", name)?;
            if let Some(at) = self.by_source_name(&column.name) {
                (self.incoming[at].source, self.origins[at]) =
                    (made(&column.name, HASH, column.nullable), Origin::Hashed(column.clone()));
            }
        }
        Ok(())
    }

    /// Adds the columns whose values come from the manifest or the engine.
    fn supply(&mut self, job: &Job, marks: &Marks) -> Result<()> {
        for (name, value) in &job.to.scope {
            match names::position(name, self.names()).filter(|at| matches!(self.origins[*at], Origin::Source)) {
                Some(at) => self.origins[at] = Origin::Scoped(value.clone()),
                None => self.push("to.scope", made(name, type_of(value), false), Origin::Fixed(value.clone()))?,
            }
        }
        for (name, value) in &job.to.add_columns {
            self.push("to.add_columns", made(name, type_of(&value.value(marks)?), true), Origin::Added(value.clone()))?;
        }
        let (meta, instant) = (&job.to.meta_columns, Type::Instant { digits: 6 });
        if job.to.deletes == DeletePolicy::Soft {
            self.stamp_is_zoned = Some(true);
            self.push("to.meta_columns", made(&meta.deleted_at, instant, true), Origin::Fixed(Literal::Null))?;
        }
        if job.to.mode == Mode::Scd2 {
            let zoned = !self
                .cursor
                .as_ref()
                .is_some_and(|cursor| matches!(cursor.ty, Type::Timestamp { .. } | Type::Text { .. } | Type::Any));
            let ty = if zoned { instant } else { Type::Timestamp { digits: 6 } };
            self.stamp_is_zoned = Some(zoned);
            self.push("to.meta_columns", made(&meta.valid_from, ty, false), Origin::Began)?;
            self.push("to.meta_columns", made(&meta.valid_to, ty, true), Origin::Fixed(Literal::Null))?;
        }
        Ok(())
    }

    fn push(&mut self, setting: &str, column: Column, origin: Origin) -> Result<()> {
        if names::position(&column.name, self.names()).is_some() {
            return Err(Error::new(format!("the job would write two columns named `{}`", column.name)).help(format!(
                "choose another name in `{setting}`, or use `to.rename` or `from.exclude_columns` on the source's"
            )));
        }
        self.incoming.push(Incoming { supplied: true, ..Incoming::new(column) });
        self.origins.push(origin);
        Ok(())
    }

    /// Applies `to.on_new_column`.
    fn meet(&mut self, job: &Job, table: &Outline, left_out: &[String]) -> Result<()> {
        let existing = || table.columns.iter().map(String::as_str);
        let is_in_order =
            |(at, column): (usize, &Incoming)| names::position(&column.name, existing()).is_none_or(|own| own == at);
        if job.to.storage.sqoop.as_ref().is_some_and(|sqoop| sqoop.by_position == Some(true))
            && self.incoming.len() == table.columns.len()
            && self.incoming.iter().enumerate().all(is_in_order)
        {
            let own = self.incoming.iter_mut().zip(existing()).filter(|(column, _)| !column.supplied);
            own.for_each(|(column, name)| column.name = name.into());
        }
        for at in (0..self.incoming.len()).rev() {
            let Incoming { name, supplied, .. } = &self.incoming[at];
            let found = names::position(name, existing()).map(|at| &table.columns[at]);
            let lacking = || Error::new(format!("the target has no column `{name}`"));
            let leaves = match (found, job.to.on_new_column, &self.origins[at]) {
                (Some(found), ..) => left_out.contains(found),
                _ if job.names_files() && self.incoming[at].source.name == FILE_COLUMN => false,
                (None, _, Origin::Began) => {
                    return Err(lacking().help(
                        "`scd2` needs a table with versions: use a new one, or name its columns in `to.meta_columns`",
                    ));
                }
                (None, NewColumns::Fail, _) => {
                    let near =
                        names::nearest(name, existing()).map(|near| format!(" (to `{near}`?)")).unwrap_or_default();
                    return Err(lacking().help(format!(
                        "add it, map it with `to.rename`{near}, leave it out with `from.exclude_columns`, or change `to.on_new_column`"
                    )));
                }
                (None, NewColumns::Ignore, Origin::Source | Origin::Hashed(_)) => true,
                _ => {
                    self.gains_source_column |= !supplied;
                    false
                }
            };
            if leaves {
                self.incoming.remove(at);
                self.origins.remove(at);
            }
        }
        Ok(())
    }

    fn choose_key(&mut self, job: &Job, shape: &Shape, table: Option<&Outline>, needed: bool) -> Result<()> {
        let source_key: Vec<usize> =
            shape.key.iter().map(|name| self.by_source_name(name)).collect::<Option<_>>().unwrap_or_default();
        let named =
            |name: &String| find("to.key", name, self.names()).or_else(|error| self.by_source_name(name).ok_or(error));
        let mut key: Vec<usize> = match (&job.to.key, table) {
            (Some(key), _) => key.iter().map(named).collect::<Result<_>>()?,
            (None, Some(table)) if needed && source_key.is_empty() => table
                .primary_key
                .iter()
                .map(|name| names::position(name, self.names()))
                .collect::<Option<_>>()
                .unwrap_or_default(),
            (None, _) => source_key.clone(),
        };
        key.retain(|at| self.history.is_none_or(|history| history.from != *at));
        if key.is_empty() && needed {
            return Err(Error::new(format!(
                "`{}` needs a key, and neither the source nor the target has a primary key that is loaded",
                job.to.mode
            ))
            .help("name the columns that identify a row in `to.key`"));
        }
        self.key_is_unique = !source_key.is_empty() && source_key.iter().all(|column| key.contains(column));
        // Two shards may use the same ids.
        if !key.is_empty() {
            self.key = self.scope.iter().map(|(at, _)| *at).filter(|at| !key.contains(at)).collect();
        }
        self.key.append(&mut key);
        Ok(())
    }
}
