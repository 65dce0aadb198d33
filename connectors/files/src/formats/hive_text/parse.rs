//! Parses rows into batches of the target's types.

use std::sync::Arc;

use engine_contract::{Batch, BatchBuilder, Error, Layout, Refusal, Result, Type, Value};
use serde::{Deserialize, Serialize};

use super::fields::is_string;
use crate::formats::columns::positions;
use crate::formats::hive_type::HiveType;
use crate::formats::records::{self, Chunk, Records, Rows};
use crate::formats::text::MOST_FIELDS;
use crate::formats::{Outlet, Section, scalars};
use crate::spec::HiveText;
use crate::store::Stored;

/// How the rows of one file are written.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Table {
    pub(super) text: HiveText,
    /// A column has a type here only if a schema gives it.
    pub(super) columns: Arc<Vec<(String, Option<HiveType>)>>,
}

/// What a field needs before the builder can read it. It is chosen once for each column.
enum Step {
    /// Nothing, but an empty one is NULL.
    Plain,
    Unescape,
    Parse(Type),
    Nested(HiveType),
}

struct Parser {
    table: Table,
    layout: Arc<Layout>,
    /// For each column of the layout, its position in a row.
    steps: Vec<(usize, Step)>,
}

impl Table {
    pub async fn read(
        &self,
        records: &impl Records,
        file: &Stored,
        section: Option<Section>,
        layout: &Arc<Layout>,
        out: &mut dyn Outlet,
    ) -> Result<()> {
        let names = Vec::from_iter(self.columns.iter().map(|(name, _)| name.as_str()));
        let positions = positions(file, &names, layout.columns.iter().map(|column| &*column.name))?;
        let step = |(column, position): (usize, usize)| {
            let (given, wanted) = (&self.columns[position].1, layout.fields[column].ty);
            // The cells of such a target carry their own types.
            let tagged = wanted == Type::Any;
            let ty = given.as_ref().map_or(if tagged { layout.columns[column].ty } else { wanted }, HiveType::ty);
            let step = match (given, ty) {
                (Some(nested), _) if !matches!(nested, HiveType::Plain(_)) => Step::Nested(nested.clone()),
                _ if is_string(ty) => Step::Unescape,
                (_, Type::Decimal { .. } | Type::Numeric | Type::Date) => Step::Plain,
                (_, Type::Int { .. }) if !tagged => Step::Plain,
                (None, _) if !tagged && ty != Type::Bytes => Step::Plain,
                _ => Step::Parse(ty),
            };
            (position, step)
        };
        let steps = positions.into_iter().enumerate().map(step).collect();
        let parser = Parser { table: self.clone(), layout: layout.clone(), steps };
        records::send_all(records.work(section, move |chunk| parser.parse(chunk)), out).await
    }

    /// Hive would drop the fields past the last column, which is how columns shift unseen.
    pub(super) fn fits(&self, fields: &[&[u8]]) -> bool {
        let mut extra = fields.iter().skip(self.columns.len());
        fields.len() == self.columns.len() || (self.text.short_rows && extra.all(|field| field.is_empty()))
    }

    #[cold]
    fn ragged(&self, fields: usize) -> Error {
        Error::new(format!("a row has {fields} field(s), where {} are expected", self.columns.len())).help(format!(
            "a value may hold a line break or the delimiter (read as {:?}) with no escape; correct the row or the \
             list of columns, or set such rows aside with `max_rejects`",
            char::from(self.text.field)
        ))
    }
}

impl Parser {
    fn parse(&self, chunk: &Chunk) -> Result<Batch> {
        let (text, mut fields, mut scratch) = (&self.table.text, Vec::new(), Vec::new());
        let mut rows = Rows::new(&self.layout, &chunk.place, chunk.rows.len());
        for row in chunk.rows() {
            text.split(row, (text.field, MOST_FIELDS), &mut fields);
            if !self.table.fits(&fields) {
                rows.malformed(self.table.ragged(fields.len()), row)?;
                continue;
            }
            let builder = &mut rows.builder;
            for (column, (position, step)) in self.steps.iter().enumerate() {
                match (fields.get(*position).filter(|field| !text.is_null(field)), step) {
                    (None, _) | (Some([]), Step::Plain) => builder.push_rare(column, Value::Null),
                    (Some(field), Step::Plain) => builder.push_text(column, field),
                    (Some(field), Step::Unescape) => builder.push_text(column, text.unescape(field, &mut scratch)),
                    (Some(field), Step::Parse(ty)) => {
                        push(builder, column, field, text.value(*ty, field, &mut scratch))
                    }
                    (Some(field), Step::Nested(ty)) => {
                        scratch.clear();
                        let written = text.write_json(ty, Some(field), 1, &mut scratch);
                        push(builder, column, field, written.map(|()| Value::Text(scalars::text(&scratch))));
                    }
                }
            }
            rows.end_row()?;
        }
        rows.finish()
    }
}

fn push(builder: &mut BatchBuilder, column: usize, field: &[u8], value: Option<Value<'_>>) {
    let mismatch = Refusal::Altered("it is not a value of the type that its file's column has");
    match value {
        Some(value) => builder.push(column, value),
        None => builder.refuse(column, str::from_utf8(field).map_or(Value::Bytes(field), Value::Text), mismatch),
    }
}
