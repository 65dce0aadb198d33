//! Parses Sqoop text into batches of the target's types.

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::value::parse;
use engine_contract::{Batch, BatchBuilder, Column, Error, Layout, Notes, Refusal, Result, Type, Value, Zone};
use serde::{Deserialize, Serialize};

use super::delimiters::Delimiters;
use super::java;
use super::lines::{End, Lines, Scanner, Span};
use crate::formats::columns::{of_schema, positions};
use crate::formats::records::{self, Chunk, Records, Rows};
use crate::formats::text::{MOST_FIELDS, too_many_fields};
use crate::formats::{Outlet, Reading, Section, column};
use crate::spec::Codec;
use crate::store::Stored;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    lines: Lines,
    /// A column has a type here only if a schema gives it.
    columns: Arc<Vec<(String, Option<Type>)>>,
}

fn split(scanner: &Scanner, row: &[u8], fields: &mut Vec<Span>) {
    fields.clear();
    while fields.len() <= MOST_FIELDS && fields.last().is_none_or(|last| last.end == End::Field) {
        fields.push(scanner.field(row, fields.last().map_or(0, |last| last.next)));
    }
}

/// The fields of the first row.
fn width(files: &[Lines]) -> Result<usize> {
    let mut fields = Vec::new();
    for lines in files {
        lines.chunks(None, &mut |chunk| {
            if let Some(row) = chunk.rows().find(|row| !row.is_empty()) {
                split(&Scanner::new(&lines.marks), row, &mut fields);
            }
            Ok(fields.is_empty())
        })?;
        match fields.len() {
            0 => {}
            width @ ..=MOST_FIELDS => return Ok(width),
            _ => return Err(too_many_fields().detail("file", lines.file.path.display().to_string())),
        }
    }
    Err(Error::new("the files have no rows, so they have no columns").help("list the columns in `from.sqoop.columns`"))
}

pub fn describe(files: Vec<(Stored, Codec)>) -> Result<(Vec<Column>, Vec<Input>)> {
    let Some((_, first)) = files.first().cloned() else { return Ok(Default::default()) };
    let lines = |(file, codec): (Stored, Codec)| {
        Ok(Lines { file, compression: codec.compression, marks: Delimiters::of(&codec)? })
    };
    let files = files.into_iter().map(lines).collect::<Result<Vec<_>>>()?;
    let has_schema = !first.schema.is_empty();
    let columns = match first.hadoop.sqoop.and_then(|options| options.columns) {
        _ if has_schema => of_schema(&first.schema)?,
        Some(names) => names.iter().map(|name| column(name, Type::TEXT)).collect(),
        None => (1..=width(&files)?).map(|number| column(&format!("column_{number}"), Type::TEXT)).collect(),
    };
    let own = Arc::new(Vec::from_iter(columns.iter().map(|own| (own.name.clone(), has_schema.then_some(own.ty)))));
    Ok((columns, files.into_iter().map(|lines| Input { lines, columns: own.clone() }).collect()))
}

#[async_trait]
impl Reading for Input {
    fn file(&self) -> &Stored {
        &self.lines.file
    }

    fn rough_rows(&self) -> Option<u64> {
        None
    }

    fn sections(&self, _: u64) -> Result<Vec<(Section, u64)>> {
        Ok(Vec::new())
    }

    async fn read(&self, _: Option<Section>, layout: &Arc<Layout>, out: &mut dyn Outlet, _: &Notes) -> Result<()> {
        let names = Vec::from_iter(self.columns.iter().map(|(name, _)| name.as_str()));
        let positions = positions(self.file(), &names, layout.columns.iter().map(|column| &*column.name))?;
        let steps =
            positions.into_iter().zip(&layout.fields).map(|(at, field)| (at, self.columns[at].1.unwrap_or(field.ty)));
        let (scanner, zone) = (Scanner::new(&self.lines.marks), self.lines.marks.zone()?);
        let parser =
            Parser { scanner, zone, columns: self.columns.clone(), layout: layout.clone(), steps: steps.collect() };
        records::send_all(self.lines.work(None, move |chunk| parser.parse(chunk)), out).await
    }
}

struct Parser {
    scanner: Scanner,
    zone: Option<Zone>,
    columns: Arc<Vec<(String, Option<Type>)>>,
    layout: Arc<Layout>,
    /// For each column of the layout, its position in a row and the type that it is read as.
    steps: Vec<(usize, Type)>,
}

impl Parser {
    fn parse(&self, chunk: &Chunk) -> Result<Batch> {
        let (mut fields, mut plain, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
        let (marks, mut rows) = (&self.scanner.marks, Rows::new(&self.layout, &chunk.place, chunk.rows.len()));
        for row in chunk.rows() {
            if self.columns.len() > 1 && row.iter().all(|byte| b"\r\n".contains(byte)) {
                rows.skip();
                continue;
            }
            split(&self.scanner, row, &mut fields);
            if let Some(error) = self.fault(&fields) {
                rows.malformed(error, row)?;
                continue;
            }
            for (column, (position, ty)) in self.steps.iter().enumerate() {
                let written = &row[fields[*position].content.clone()];
                let text =
                    if fields[*position].has_escapes { self.scanner.unescape(written, &mut plain) } else { written };
                let is_string = matches!(
                    ty,
                    Type::Text { .. } | Type::Json | Type::Uuid | Type::Interval { .. } | Type::Other | Type::Any
                );
                let null = if is_string { &marks.null_string } else { &marks.null_other }.as_bytes();
                // Hive does not escape the backslash of its `\N`.
                if text == null || written == null || (text.is_empty() && !is_string && *ty != Type::Bytes) {
                    rows.builder.push_rare(column, Value::Null);
                } else {
                    self.push(&mut rows.builder, column, *ty, text, &mut bytes);
                }
            }
            rows.end_row()?;
        }
        rows.finish()
    }

    #[inline(always)]
    fn push(&self, builder: &mut BatchBuilder, column: usize, ty: Type, text: &[u8], bytes: &mut Vec<u8>) {
        match ty {
            Type::Bytes if java::read_bytes(text, bytes).is_some() => builder.push(column, Value::Bytes(bytes)),
            Type::Bytes => {
                let refusal = Refusal::Altered("bytes are written as pairs of hex digits, such as `0a ff`");
                builder.refuse(column, Value::Text(&String::from_utf8_lossy(text)), refusal);
            }
            Type::Instant { .. } => match str::from_utf8(text).map(parse::moment) {
                Ok(Ok(Value::Timestamp(wall))) => {
                    builder.push(column, Value::Instant(self.zone.as_ref().map_or(wall, |zone| zone.instant(wall))));
                }
                _ => builder.push_text(column, text),
            },
            _ => builder.push_text(column, text),
        }
    }

    /// Sqoop drops the fields past the last column, which is how columns shift unseen.
    fn fault(&self, fields: &[Span]) -> Option<Error> {
        let (has, width) = (fields.len(), self.columns.len());
        let name = |at: usize| &self.columns[at.min(width - 1)].0;
        if let Some(at) = fields.iter().position(|field| field.is_torn) {
            return Some(
                Error::new(format!("the field of column `{}` does not end at its closing quote", name(at)))
                    .help("check the enclosing and the escape character, or correct the row"),
            );
        }
        let place = match fields.get(width..) {
            Some(extra) if extra.iter().all(|field| field.content.is_empty()) => return None,
            Some(_) => "there is more after",
            None => "it ends before",
        };
        Some(
            Error::new(format!("a row has {has} field(s), where {width} are expected: {place} column `{}`", name(has)))
                .help(format!(
                    "check the delimiter (read as {:?}) and the list of columns; a value may hold a line break or \
                     the delimiter with no escape",
                    self.scanner.marks.field
                )),
        )
    }
}
