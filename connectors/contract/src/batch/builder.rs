//! Builds a batch row by row. This is the one place where a value meets its target's type.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use super::column::ColumnBuilder;
use super::{Batch, Cells, Layout};
use crate::{Error, Field, NulBytes, Refusal, Result, Type, Value, ZeroDates};

/// Push one value into each column, then call [`BatchBuilder::end_row`].
///
/// Values are converted exactly to the field's type; text is parsed. A value that does not fit is reported when its row
/// ends, since the row's key may come later.
pub struct BatchBuilder {
    layout: Arc<Layout>,
    columns: Vec<ColumnBuilder>,
    rows: usize,
    refused: Vec<Refused>,
}

struct Refused {
    column: usize,
    value: String,
    refusal: Refusal,
}

impl BatchBuilder {
    /// `rows` is a guess, to size the buffers.
    pub fn new(layout: &Arc<Layout>, rows: usize) -> Self {
        let columns = layout.fields.iter().map(|field| ColumnBuilder::new(field, rows)).collect();
        Self { layout: layout.clone(), columns, rows: 0, refused: Vec::new() }
    }

    #[inline(always)]
    pub fn push(&mut self, column: usize, value: Value<'_>) {
        if let Err(refusal) = self.columns[column].push(value) {
            self.refuse(column, value, refusal);
        }
    }

    /// Pushes bytes that should be text. Those that are not fit only a column of bytes.
    #[inline(always)]
    pub fn push_text(&mut self, column: usize, bytes: &[u8]) {
        match str::from_utf8(bytes) {
            Ok(text) => self.push(column, Value::Text(text)),
            Err(_) => self.push_rare(column, Value::Bytes(bytes)),
        }
    }

    /// The same as `push`, without growing the caller's hot loop.
    #[inline(never)]
    pub fn push_rare(&mut self, column: usize, value: Value<'_>) {
        self.push(column, value);
    }

    /// Stands in for a push, when the source itself finds that the value cannot be delivered.
    #[cold]
    pub fn refuse(&mut self, column: usize, value: Value<'_>, mut refusal: Refusal) {
        let (policy, builder) = (&self.layout.policy, &mut self.columns[column]);
        let stripped;
        let remedy = match refusal {
            Refusal::ZeroDate if policy.zero_dates == ZeroDates::ToNull => Some(Value::Null),
            Refusal::NulByte if policy.nul_bytes == NulBytes::Strip => {
                stripped = match value {
                    Value::Bytes(bytes) => String::from_utf8_lossy(bytes).replace('\0', ""),
                    _ => value.to_string().replace('\0', ""),
                };
                Some(Value::Text(&stripped))
            }
            _ => None,
        };
        match remedy.map(|value| builder.push(value)) {
            Some(Ok(())) => return,
            Some(Err(again)) => refusal = again,
            None => {}
        }
        builder.push_null();
        let value = if refusal == Refusal::ZeroDate { value.to_string() } else { value.shown() };
        self.refused.push(Refused { column, value, refusal });
    }

    /// After an error the builder is spent.
    #[inline]
    pub fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        if self.refused.is_empty() { Ok(()) } else { Err(self.explain()) }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(ColumnBuilder::bytes).sum()
    }

    pub fn finish(self) -> Result<Batch> {
        let fields = self.layout.fields.iter();
        let schema = fields.map(|field| arrow_schema::Field::new(&field.name, field.ty.arrow(), field.nullable));
        let schema = Arc::new(Schema::new(schema.collect::<Vec<_>>()));
        let arrays: Result<_, _> = self.columns.into_iter().map(ColumnBuilder::finish).collect();
        let batch = arrays.and_then(|arrays| RecordBatch::try_new(schema, arrays));
        batch.map(Batch::from).map_err(|error| Error::new(format!("cannot build a batch: {error}")))
    }

    #[cold]
    fn explain(&mut self) -> Error {
        let arrays: Vec<_> = self.columns.drain(..).map(ColumnBuilder::finish).collect();
        let row = self.layout.name_row(|column| {
            let refused = self.refused.iter().find(|refused| refused.column == column);
            let stored = || {
                let cells = Cells::new(arrays[column].as_ref().ok()?, self.layout.fields[column].ty).ok()?;
                Some(cells.get(self.rows - 1).shown())
            };
            refused.map(|refused| refused.value.clone()).or_else(stored).unwrap_or_default()
        });
        let Refused { column, value, refusal } = &self.refused[0];
        let field = &self.layout.fields[*column];
        Error::new(format!("cannot store {value} in column {field}: {refusal}")).detail("row", row).help(fix(
            *refusal,
            field,
            &self.layout.policy.link,
        ))
    }
}

fn fix(refusal: Refusal, field: &Field, link: &str) -> String {
    let name = &field.name;
    match refusal {
        Refusal::ZeroDate => format!("set `zero_dates: to_null` on link `{link}` to load such dates as NULL"),
        Refusal::NulByte => format!("set `nul_bytes: strip` on link `{link}` to load such text without them"),
        Refusal::Null => format!(
            "give `{name}` a value with `from.query`, or leave such rows out with `from.where`; \
             a key column can never be NULL, and another one can be made nullable in the target"
        ),
        _ if field.exists => format!(
            "alter the column to a type that holds the value, or correct the value with `from.query`; \
             `to.types` sets the type of `{name}` where the engine creates the target"
        ),
        Refusal::NotUtf8 => format!("give `{name}` a binary type with `to.types`"),
        _ if matches!(field.ty, Type::Text { .. }) => format!("give `{name}` a wider type with `to.types`"),
        _ => {
            format!("give `{name}` a type that holds the value with `to.types`, such as `to.types: {{ {name}: text }}`")
        }
    }
}
