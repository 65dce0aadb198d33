//! Builds a batch row by row. This is the one place where a value meets its target's type.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};

use super::column::ColumnBuilder;
use super::{Batch, Cells, Layout, Reject, unbuilt};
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

const HIDDEN: &str = "***";

struct Refused {
    row: usize,
    column: usize,
    shown: String,
    /// The whole value, for a reject.
    text: Option<String>,
    refusal: Refusal,
}

impl BatchBuilder {
    /// `rows` is a guess, to size the buffers.
    pub fn new(layout: &Arc<Layout>, rows: usize) -> Self {
        let columns = layout.fields.iter().map(|field| ColumnBuilder::new(field, rows)).collect();
        Self { layout: layout.clone(), columns, rows: 0, refused: Vec::new() }
    }

    /// Only the common cases are inlined. They take a value's parts in registers, where a whole one goes through memory.
    #[inline(always)]
    pub fn push(&mut self, column: usize, value: Value<'_>) {
        let builder = &mut self.columns[column];
        let taken = match value {
            Value::Int(number) => builder.take_number(number.into(), 0),
            Value::Decimal { units, scale } => builder.take_number(units, scale),
            Value::Float64(number) => builder.take_float(number),
            Value::Text(text) => builder.take_text(text.as_bytes()),
            Value::Number(digits) => builder.take_digits(digits.as_bytes()),
            Value::Date(days) => builder.take_date(days),
            Value::Timestamp(micros) | Value::Instant(micros) => builder.take_moment(micros),
            _ => None,
        };
        if taken.is_none() {
            self.push_rare(column, value);
        }
    }

    /// Pushes bytes that should be text. Those that are not fit only a column of bytes.
    #[inline(always)]
    pub fn push_text(&mut self, column: usize, bytes: &[u8]) {
        if self.columns[column].take_text(bytes).is_none() {
            self.push_rare(column, str::from_utf8(bytes).map_or(Value::Bytes(bytes), Value::Text));
        }
    }

    /// Pushes a decimal that is written in ASCII.
    #[inline(always)]
    pub fn push_digits(&mut self, column: usize, digits: &[u8]) {
        if self.columns[column].take_digits(digits).is_none() {
            self.push_rare(column, str::from_utf8(digits).map_or(Value::Bytes(digits), Value::Number));
        }
    }

    /// The same as `push`, without growing the caller's hot loop.
    #[inline(never)]
    pub fn push_rare(&mut self, column: usize, value: Value<'_>) {
        if let Err(refusal) = self.columns[column].push(value) {
            self.refuse(column, value, refusal);
        }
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
        let shown = if refusal == Refusal::ZeroDate { value.to_string() } else { value.shown() };
        let text = (policy.set_aside && value != Value::Null).then(|| value.to_string());
        self.refused.push(Refused { row: self.rows, column, shown, text, refusal });
    }

    /// After an error the builder is spent.
    #[inline]
    pub fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        if self.refused.is_empty() || self.layout.policy.set_aside {
            return Ok(());
        }
        let arrays = self.arrays()?;
        Err(self.explain(&self.cells(&arrays)?, &self.refused))
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many values have not fitted. Each row with any becomes one reject, in their order.
    #[inline]
    pub fn refusals(&self) -> usize {
        self.refused.len()
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(ColumnBuilder::bytes).sum()
    }

    pub fn finish(mut self) -> Result<Batch> {
        let arrays = self.arrays()?;
        if self.refused.is_empty() {
            return Batch::of_arrays(&self.layout, arrays);
        }
        let (cells, mut kept, mut rejects) = (self.cells(&arrays)?, vec![true; self.rows], Vec::new());
        for refused in self.refused.chunk_by(|first, second| first.row == second.row) {
            let row = refused[0].row;
            let text = |column: usize| match refused.iter().find(|refused| refused.column == column) {
                _ if self.layout.hides(column) => Some(HIDDEN.into()),
                Some(refused) => refused.text.clone(),
                None => {
                    Some(cells[column].get(row)).filter(|value| *value != Value::Null).map(|value| value.to_string())
                }
            };
            let named =
                self.layout.fields.iter().enumerate().map(|(column, field)| (field.name.as_str(), text(column)));
            rejects.push(Reject::new(&self.explain(&cells, refused), named));
            kept[row] = false;
        }
        let kept = BooleanArray::from(kept);
        let arrays: Result<_, _> = arrays.iter().map(|array| arrow_select::filter::filter(array, &kept)).collect();
        Ok(Batch { rejects, ..Batch::of_arrays(&self.layout, arrays.map_err(unbuilt)?)? })
    }

    fn arrays(&mut self) -> Result<Vec<ArrayRef>> {
        self.columns.drain(..).map(|column| column.finish().map_err(unbuilt)).collect()
    }

    fn cells<'a>(&self, arrays: &'a [ArrayRef]) -> Result<Vec<Cells<'a>>> {
        arrays.iter().zip(&self.layout.fields).map(|(array, field)| Cells::new(array, field.ty)).collect()
    }

    /// `refused` holds the refusals of one row.
    #[cold]
    fn explain(&self, cells: &[Cells<'_>], refused: &[Refused]) -> Error {
        let Refused { row, column, refusal, .. } = refused[0];
        let shown = |column: usize| match refused.iter().find(|refused| refused.column == column) {
            _ if self.layout.hides(column) => HIDDEN.into(),
            Some(refused) => refused.shown.clone(),
            None => cells[column].get(row).shown(),
        };
        let field = &self.layout.fields[column];
        Error::new(format!("cannot store {} in column {field}: {refusal}", shown(column)))
            .detail("row", self.layout.name_row(shown))
            .help(fix(refusal, field, &self.layout.policy.link))
    }
}

fn fix(refusal: Refusal, field: &Field, link: &str) -> String {
    let name = &field.name;
    match refusal {
        Refusal::ZeroDate => format!("set `zero_dates: to_null` on link `{link}` to load such dates as NULL"),
        Refusal::NulByte => format!("set `nul_bytes: strip` on link `{link}` to load such text without them"),
        Refusal::Null => format!(
            "give `{name}` a value in the source, or on a database with `from.query`, where `from.where` can also leave such rows out; \
             a key column can never be NULL, and another one can be made nullable in the target"
        ),
        Refusal::Respelled => format!(
            "to keep it, alter the column to text, or have the target made anew with `to.types: {{ {name}: text }}`; \
             to convert the source's values, name the column's present type in `to.types`"
        ),
        _ if field.exists => format!(
            "alter the column to a type that holds the value, or correct the value in the source, or on a database with `from.query`; \
             `to.types` sets the type of `{name}` where the engine creates the target"
        ),
        Refusal::NotUtf8 => format!("give `{name}` a binary type with `to.types`"),
        _ if matches!(field.ty, Type::Text { .. }) => format!("give `{name}` a wider type with `to.types`"),
        _ => {
            format!("give `{name}` a type that holds the value with `to.types`, such as `to.types: {{ {name}: text }}`")
        }
    }
}
