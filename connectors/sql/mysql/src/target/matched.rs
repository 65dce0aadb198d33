//! Matches the incoming columns and their key to those of a table that exists.

use engine_contract::{Error, Field, Load, Mode, Result};
use engine_sql::{missing_key, region};

use super::catalog::Table;
use super::field::field;
use super::place::Place;
use super::sink::{Sink, Slot};
use crate::dialect::name;

pub struct Matched {
    pub sink: Sink,
    pub fields: Vec<Option<Field>>,
    pub cursor: Option<usize>,
    pub key_is_unique: bool,
    /// For each column that is written, its position among the incoming ones.
    pub written: Vec<usize>,
}

impl Matched {
    /// The condition for the table's rows that lie in the load's region.
    pub fn region(&self, load: &Load) -> String {
        region(&self.sink.dialect(), &load.region, |incoming| {
            match self.written.iter().position(|at| *at == incoming) {
                Some(at) => (name(&self.sink.columns[at].name), self.sink.columns[at].ty.logical()),
                None => (name(&load.columns[incoming].name), load.columns[incoming].source.ty),
            }
        })
    }

    /// Without a cursor, the table's own index is enough to refuse a key that comes twice.
    pub fn may_repeat(&self) -> bool {
        !self.sink.key.is_empty() && !self.key_is_unique && (self.cursor.is_some() || self.sink.key_index.is_none())
    }
}

pub fn match_columns(place: &Place, table: &Table, load: &Load, needs_key: bool) -> Result<Matched> {
    let names: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
    let matched: Vec<_> =
        load.match_columns(&place.to_string(), &names)?.iter().map(|at| &table.columns[*at]).collect();
    let written: Vec<usize> = (0..matched.len()).filter(|at| !matched[*at].generated).collect();
    let slot = |incoming: usize| written.iter().position(|at| *at == incoming);
    let key: Option<Vec<usize>> = if load.key.is_empty() && needs_key {
        table.primary_key().iter().map(|name| slot(matched.iter().position(|column| column.name == *name)?)).collect()
    } else {
        load.key.iter().map(|at| slot(*at)).collect()
    };
    let key = key.unwrap_or_default();
    if load.mode == Mode::Upsert && key.is_empty() {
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
        written,
    })
}
