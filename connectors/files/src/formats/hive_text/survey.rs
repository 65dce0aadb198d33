//! Reads whole files to find what nobody has said of them: their columns' types, and whether they have escapes.

use std::sync::Arc;

use engine_contract::value::decimal::Digits;
use engine_contract::{Column, Error, Notes, Result, Type};

use super::Table;
use crate::formats::column;
use crate::formats::columns::of_schema;
use crate::formats::hive_type::listed;
use crate::formats::records::{Chunk, Records};
use crate::formats::text::types::{self, Extent};
use crate::formats::text::{MOST_FIELDS, too_many_fields};
use crate::pipeline::blocking;
use crate::spec::{Codec, HiveText};

/// What every value of a column is. It merges in any order, so it cannot depend on the chunks.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Evidence {
    Nothing,
    /// And whether any is NaN or infinite.
    Number(Extent, bool),
    Is(Type),
}

impl Evidence {
    const TEXT: Self = Self::Is(Type::TEXT);

    /// Only the spellings that Java writes count.
    fn of(field: &[u8]) -> Self {
        let Ok(text) = str::from_utf8(field) else { return Self::TEXT };
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let length = unsigned.len() as u32;
        match unsigned.as_bytes() {
            _ if text == "true" || text == "false" => Self::Is(Type::Bool),
            _ if text == "NaN" || unsigned == "Infinity" => Self::Number(Extent::default(), true),
            [_, _, _, _, b'-', _, _, b'-', _, _, ..] => {
                Self::Is(types::timed(types::iso_moment(text)).unwrap_or(Type::TEXT))
            }
            [b'0', b'0'..=b'9', ..] => Self::TEXT,
            _ if text == "-0" => Self::TEXT,
            [b'0'..=b'9', ..] if unsigned.bytes().all(|byte| byte.is_ascii_digit()) => {
                let beyond_int64 = text.parse::<i64>().is_err();
                Self::Number(Extent { whole: length, digits: length, beyond_int64, ..Extent::default() }, false)
            }
            [b'0'..=b'9', .., b'0'..=b'9'] if text.contains('.') || text.contains("e-") || text.contains("e+") => {
                Digits::parse(text).map_or(Self::TEXT, |number| {
                    let (whole, scale) = (number.whole_digits() as u32, number.scale as u32);
                    let (digits, exponent) = (number.digits.len().max(1) as u32, text.contains(['e', 'E']));
                    Self::Number(Extent { whole, scale, digits, marked: true, exponent, ..Extent::default() }, false)
                })
            }
            _ => Self::TEXT,
        }
    }

    fn merge(&mut self, other: Self) {
        *self = match (*self, other) {
            (Self::Nothing, known) | (known, Self::Nothing) => known,
            (Self::Number(mut extent, special), Self::Number(more, also)) => {
                extent.merge(more);
                Self::Number(extent, special || also)
            }
            (one, another) if one == another => one,
            _ => Self::TEXT,
        }
    }

    fn ty(self) -> Type {
        match self {
            Self::Nothing => Type::TEXT,
            Self::Number(extent, not_finite) => extent.ty(not_finite),
            Self::Is(ty) => ty,
        }
    }
}

/// Whether a row of the file shows that its writer knew no escapes.
pub async fn lacks_escapes(records: &impl Records, codec: &Codec) -> Result<bool> {
    if codec.for_hive || codec.text.short_rows || codec.hadoop.escape_is_given {
        return Ok(false);
    }
    let text = codec.text.clone();
    let mut chunks = records.work(None, move |chunk| Ok(chunk.rows().any(|row| text.has_stray_escape(row))));
    while let Some(found) = chunks.next().await? {
        if found {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The fields of the first row.
pub async fn width(records: &impl Records, text: &HiveText) -> Result<Option<usize>> {
    let (records, text) = (records.clone(), text.clone());
    blocking(move || {
        let mut width = None;
        records.chunks(None, &mut |chunk| {
            let mut fields = Vec::new();
            text.split(chunk.rows().next().unwrap_or_default(), (text.field, MOST_FIELDS), &mut fields);
            if fields.len() > MOST_FIELDS {
                return Err(chunk.place.locate(too_many_fields(), 0));
            }
            width = Some(fields.len());
            Ok(false)
        })?;
        Ok(width)
    })
    .await
}

fn observe(table: &Table, chunk: &Chunk) -> Vec<Evidence> {
    let (mut columns, mut fields) = (vec![Evidence::Nothing; table.columns.len()], Vec::new());
    for row in chunk.rows() {
        table.text.split(row, (table.text.field, MOST_FIELDS), &mut fields);
        // The read proper reports a ragged row.
        for (column, field) in columns.iter_mut().zip(&fields).filter(|_| table.fits(&fields)) {
            if *column != Evidence::TEXT && !table.text.is_null(field) {
                column.merge(Evidence::of(field));
            }
        }
    }
    columns
}

/// The columns of a set of files, and how to read each file.
pub async fn tables(files: &[(impl Records, Codec)], typed: bool, notes: &Notes) -> Result<(Vec<Column>, Vec<Table>)> {
    let mut unescaped = false;
    for (records, codec) in files {
        unescaped = unescaped || lacks_escapes(records, codec).await?;
    }
    if unescaped {
        notes.warn(
            "a backslash in the files escapes nothing, so each one is read as it stands; \
             set `hive_text.escape` to \"\" or '\\' to say which it is",
        );
    }
    let text = |codec: &Codec| HiveText { escape: codec.text.escape.filter(|_| !unescaped), ..codec.text.clone() };
    if let Some((_, first)) = files.first().filter(|(_, codec)| !codec.schema.is_empty()) {
        let table = |(_, codec): &(_, Codec)| {
            let columns = listed(&codec.schema)?.into_iter().map(|(name, ty)| (name, Some(ty)));
            Ok(Table { text: text(codec), columns: Arc::new(columns.collect()) })
        };
        return Ok((of_schema(&first.schema)?, files.iter().map(table).collect::<Result<_>>()?));
    }
    let mut found = None;
    for (records, codec) in files {
        if found.is_none() {
            found = width(records, &text(codec)).await?;
        }
    }
    let width = found.ok_or_else(|| {
        Error::new("the files have no rows, so they have no columns").help("list the columns in `from.schema`")
    })?;
    let names = Arc::new(Vec::from_iter((1..=width).map(|number| (format!("column_{number}"), None))));
    let tables = Vec::from_iter(files.iter().map(|(_, codec)| Table { text: text(codec), columns: names.clone() }));
    let mut evidence = vec![Evidence::Nothing; width];
    for ((records, _), table) in files.iter().zip(tables.clone()).filter(|_| !typed) {
        let mut chunks = records.work(None, move |chunk| Ok(observe(&table, chunk)));
        while let Some(found) = chunks.next().await? {
            evidence.iter_mut().zip(found).for_each(|(all, found)| all.merge(found));
        }
    }
    let columns = names.iter().zip(evidence).map(|((name, _), evidence)| column(name, evidence.ty()));
    Ok((columns.collect(), tables))
}
