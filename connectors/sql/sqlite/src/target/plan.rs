//! Decides, before the first row, how each column is stored and by which route the rows reach the table.

use engine_contract::{Error, Field, Incoming, Limits, Load, Mode, Notes, Prepared, Result, Type};
use engine_sql::{joined, missing_key, quoted};

use super::evolve::Evolution;
use super::existing::Existing;
use super::store::Slot;
use crate::KIND;
use crate::catalog::TableColumn;
use crate::dialect::ident;
use crate::order::{NUMBER, TIME};
use crate::types::{self, Affinity};

/// A column that is loaded. The stage calls it `c0`, `c1`… by its position.
pub struct Loaded {
    pub name: String,
    pub declared: String,
    pub source: Type,
    /// Its position among the incoming columns.
    pub incoming: usize,
    pub slot: Slot,
}

/// Columns that identify a row.
#[derive(Clone, Default, PartialEq)]
pub struct Key {
    /// Positions among the loaded columns, each with the collation in which the table compares it.
    pub parts: Vec<(usize, String)>,
    /// The table has a unique index on just these.
    pub indexed: bool,
}

pub struct Plan {
    pub name: String,
    pub mode: Mode,
    /// As it is once it has followed the source's columns.
    pub existing: Option<Existing>,
    pub evolution: Evolution,
    pub load: Load,
    /// The shared statements write it.
    pub reconciles: bool,
    pub columns: Vec<Loaded>,
    /// The job's key.
    pub key: Key,
    pub key_is_unique: bool,
    pub cursor: Option<usize>,
    /// The key by which rows meet the table's own. Without it they are only inserted.
    pub merge_by: Option<Key>,
}

impl Plan {
    pub fn new(name: &str, mut existing: Option<Existing>, load: &Load, notes: &Notes) -> Result<(Self, Prepared)> {
        let (mode, evolution) = (load.mode, Evolution::plan(existing.as_mut(), load, notes)?);
        let reconciles = existing.is_some() && (load.needs_stage() || (mode == Mode::Replace && !load.replaces_all()));
        let load = &match existing.as_ref().filter(|existing| reconciles && !existing.inbound.is_empty()) {
            Some(Existing { table, .. }) => load.or_keyed_by(&table.primary_key_names()),
            None => load.clone(),
        };
        let found: Vec<Option<&TableColumn>> = match &existing {
            Some(Existing { table, .. }) => {
                let names: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
                load.match_columns(name, &names)?.into_iter().map(|at| Some(&table.columns[at])).collect()
            }
            None => {
                load.refuse_collisions(str::to_ascii_lowercase)?;
                vec![None; load.columns.len()]
            }
        };
        let (mut columns, mut fields, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for (incoming, found) in load.columns.iter().zip(found) {
            let stored = found.is_none_or(|column| !column.generated);
            let (column, field) = stored.then(|| loaded(places.len(), incoming, found)).transpose()?.unzip();
            places.push(stored.then_some(columns.len()));
            columns.extend(column);
            fields.push(field);
        }
        if columns.is_empty() {
            return Err(Error::new(format!("`{name}` computes every loaded column itself")).help("load another one"));
        }
        let mut plan = Self {
            name: name.into(),
            mode,
            existing,
            evolution,
            load: load.clone(),
            reconciles,
            columns,
            key: Key::default(),
            key_is_unique: load.key_is_unique && !load.key.is_empty(),
            cursor: load.cursor.and_then(|at| places[at]),
            merge_by: None,
        };
        match load.key.iter().map(|at| places[*at]).collect::<Option<Vec<_>>>() {
            Some(key) => plan.choose_keys(&key)?,
            None if mode == Mode::Replace => plan.choose_keys(&[])?,
            None => {
                return Err(Error::new(format!("`{name}` computes a column of the key itself"))
                    .help("name columns that are stored in `to.key`"));
            }
        }
        for (field, column) in fields.iter_mut().flatten().zip(&plan.columns) {
            field.nullable = column.slot.nullable;
        }
        let native = fields.iter().flatten().all(|field| field.ty == Type::Any)
            && load.columns.iter().all(|column| column.source.native.kind == KIND.name);
        let wants_keys = plan.wants_keys();
        Ok((plan, Prepared { fields, native, staging: None, wants_keys }))
    }

    fn choose_keys(&mut self, given: &[usize]) -> Result<()> {
        self.key = self.key_of(given);
        if let Some(existing) = &self.existing {
            let table = &existing.table;
            let primary = self.loaded_key(table.primary_key.iter().map(|at| &table.columns[*at].name));
            let given = (!given.is_empty()).then(|| self.key.clone());
            if self.reconciles {
                self.merge_by = given;
            } else if self.mode == Mode::Upsert {
                self.key = given.or(primary).unwrap_or_default();
                self.merge_by = Some(self.key.clone());
            } else if self.mode == Mode::Replace && existing.has_children() {
                let pointed_to = existing.inbound.iter().find_map(|key| self.loaded_key(&key.parent_columns));
                self.merge_by = given.clone().filter(|key| key.indexed).or(primary).or(pointed_to).or(given);
            }
        }
        if self.mode == Mode::Upsert && self.key.parts.is_empty() {
            return Err(missing_key());
        }
        for (at, _) in self.key.parts.iter().chain(self.merge_by.iter().flat_map(|key| &key.parts)) {
            self.columns[*at].slot.nullable = false;
        }
        Ok(())
    }

    /// The key of these columns of the table, if all are loaded.
    fn loaded_key<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Option<Key> {
        let places: Vec<usize> = names.into_iter().map(|name| self.position(name)).collect::<Option<_>>()?;
        (!places.is_empty()).then(|| self.key_of(&places))
    }

    fn key_of(&self, places: &[usize]) -> Key {
        let table = self.existing.as_ref().map(|existing| &existing.table);
        let index = table.and_then(|table| {
            table.unique.iter().filter(|index| index.len() == places.len()).find_map(|index| {
                let part = |(at, collation): &(usize, String)| {
                    let place = self.position(&table.columns[*at].name).filter(|place| places.contains(place))?;
                    Some((place, collation.clone()))
                };
                index.iter().map(part).collect::<Option<Vec<_>>>()
            })
        });
        let collation = |place: usize| {
            let column = table.and_then(|table| table.columns.get(table.position(&self.columns[place].name)?));
            column.map_or("BINARY", |column| &column.collation).to_string()
        };
        let indexed = index.is_some();
        let mut key =
            Key { parts: index.unwrap_or_else(|| places.iter().map(|at| (*at, collation(*at))).collect()), indexed };
        // The table's index compares text, and would take a value that is spelled anew for another.
        for (at, collation) in key.parts.iter_mut().filter(|_| table.is_some()) {
            let Loaded { name, declared, source, .. } = &self.columns[*at];
            let by_value = match source {
                Type::Numeric if Affinity::of(declared) == Affinity::Text => NUMBER,
                _ if self.existing.iter().any(|existing| existing.odd_times.contains(name)) => TIME,
                _ => continue,
            };
            (*collation, key.indexed) = (by_value.into(), false);
        }
        key
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// Whether a unique index begins with a column of the key, in its collation.
    pub fn has_key_index(&self) -> bool {
        let Some(Existing { table, .. }) = &self.existing else { return false };
        table.unique.iter().filter_map(|index| index.first()).any(|(at, collation)| {
            self.position(&table.columns[*at].name).is_some_and(|at| self.key.parts.contains(&(at, collation.clone())))
        })
    }

    pub fn wants_keys(&self) -> bool {
        self.reconciles && self.load.deletes.as_ref().is_some_and(|deletes| deletes.own_keys)
    }

    /// The position of an incoming column among the loaded ones.
    pub fn place_of(&self, incoming: usize) -> Option<usize> {
        self.columns.iter().position(|column| column.incoming == incoming)
    }

    /// `OR FAIL` overrides a table's `ON CONFLICT`, which would drop rows, and needs no statement journal. It overrides
    /// the clauses inside triggers too, so a table that has those gets it only where it must.
    pub fn on_conflict(&self) -> &'static str {
        let has_own_rules = |existing: &Existing| existing.has_triggers && !existing.resolves_conflicts;
        if self.existing.as_ref().is_some_and(has_own_rules) { "" } else { "OR FAIL" }
    }

    pub fn sql_name(&self) -> String {
        format!("main.{}", ident(&self.name))
    }

    /// The stage can be defined just like the new table, and then SQLite copies its records without decoding them.
    pub fn has_twin(&self) -> bool {
        self.existing.is_none() && (self.key.parts.is_empty() || self.key_is_unique)
    }

    /// The columns and key of a new table, under the names that `name` gives.
    pub fn definition(&self, name: impl Fn(usize) -> String) -> String {
        let mut lines = Vec::new();
        for (at, Loaded { declared, slot, .. }) in self.columns.iter().enumerate() {
            let ty = spelled(declared);
            lines.push(
                format!("{} {ty}", name(at)).trim_end().to_string() + if slot.nullable { "" } else { " NOT NULL" },
            );
        }
        if !self.key.parts.is_empty() {
            let version = self.load.history.and_then(|history| self.place_of(history.from));
            lines.push(format!(
                "PRIMARY KEY ({})",
                joined(self.key.parts.iter().map(|(at, _)| *at).chain(version), ", ", &name)
            ));
        }
        format!("(\n  {}\n)", lines.join(",\n  "))
    }
}

/// The declared type of a column that the engine creates.
pub fn declared(incoming: &Incoming) -> Result<String> {
    match incoming.declared.as_deref().map(str::trim) {
        Some(asked) if !types::is_plain(asked) => {
            Err(Error::new(format!("`{asked}` is not a SQLite type, for column `{}`", incoming.name))
                .help("in `to.types`, write just a type, such as `text` or `decimal_text(20,4)`"))
        }
        Some(asked) => Ok(asked.into()),
        None if incoming.source.native.kind == KIND.name => Ok(incoming.source.native.name.clone()),
        None => Ok(types::created(incoming.source.ty)),
    }
}

/// A declared type as DDL.
pub fn spelled(declared: &str) -> String {
    if declared.is_empty() || types::is_plain(declared) { declared.into() } else { quoted(declared, '"') }
}

fn loaded(position: usize, incoming: &Incoming, found: Option<&TableColumn>) -> Result<(Loaded, Field)> {
    let source = &incoming.source;
    let from_sqlite = source.native.kind == KIND.name;
    let (asked, created) = (incoming.declared.as_deref().map(str::trim), declared(incoming)?);
    let declared = found.map_or(created, |column| column.declared.clone());
    let meant = types::logical(&declared);
    // Values travel in their own type wherever the column's would let the builder drop a leading zero.
    let ty = match meant {
        Some(ty) if asked.is_some_and(|asked| asked.eq_ignore_ascii_case(&declared)) => ty,
        _ if from_sqlite && declared.eq_ignore_ascii_case(&source.native.name) => Type::Any,
        Some(ty) if types::holds_digits(&declared) => ty,
        _ if from_sqlite => Type::Any,
        Some(ty) if matches!(source.ty, Type::Text { .. }) && is_parsed(ty) => ty,
        _ if matches!(source.ty, Type::Text { .. } | Type::Json | Type::Other) => Type::TEXT,
        _ => source.ty,
    };
    let name = found.map_or(&incoming.name, |column| &column.name).clone();
    let slot = Slot {
        affinity: Affinity::of(&declared),
        number: meant.filter(|ty| types::is_number(*ty)),
        keeps_text: from_sqlite,
        nullable: found.map_or(source.nullable, |column| !column.not_null),
    };
    let shown = if declared.is_empty() { "no type" } else { &declared };
    let no_nan = matches!(ty, Type::Float32 | Type::Float64) && slot.affinity != Affinity::Text;
    let limits = Limits { no_nan, ..Limits::default() };
    let field = Field { exists: found.is_some(), limits, ..Field::new(&name, ty, shown) };
    Ok((Loaded { name, declared, source: source.ty, incoming: position, slot }, field))
}

/// Text for a column of this type is parsed, so that a value has one spelling, whichever run loads it.
fn is_parsed(ty: Type) -> bool {
    matches!(
        ty,
        Type::Bool | Type::Date | Type::Time { .. } | Type::Timestamp { .. } | Type::Instant { .. } | Type::Uuid
    )
}
