//! Parses the rows of a file into batches of the target's types.

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::file_options::EmptyRows;
use engine_contract::{Batch, BatchBuilder, Error, Layout, Notes, Refusal, Result, Type, Value};

use super::numbers::{self, Spelling};
use super::records::{Cell, Records};
use super::{Input, Settings, dates};
use crate::formats::columns::positions;
use crate::formats::text::{Chunk, Faults, Rows, unhex};
use crate::formats::{Outlet, Reading, Section};
use crate::pipeline::Pipeline;
use crate::store::Stored;

/// What a cell needs before the builder can read it. It is chosen once for each column.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    None,
    Number(u8),
    Unclear,
    Date,
    Hex,
    /// For a target whose cells carry their own types.
    Integer,
}

struct Parser {
    blank_is_null: bool,
    settings: Settings,
    layout: Arc<Layout>,
    /// For each column of the layout, its position in a row.
    columns: Vec<(usize, Step)>,
    keeps_blanks: Vec<bool>,
}

#[derive(Default)]
struct Scratch {
    content: String,
    text: String,
    bytes: Vec<u8>,
}

/// What a reader has to report.
#[derive(Default)]
struct Remarks {
    /// Rows with no value at all.
    skipped: u64,
    first_skipped: Option<u64>,
    /// The line of the last row, if that looks like a spreadsheet's total.
    total: Option<u64>,
}

fn is_total(row: &str) -> bool {
    let label = row.trim_start_matches(['"', ',', ';', '\t', '|']).split(['"', ',', ';', '\t', '|', ':']).next();
    let words = ["total", "totals", "grand total", "sum"];
    label.is_some_and(|label| words.iter().any(|word| word.eq_ignore_ascii_case(label.trim())))
}

fn is_numeric(ty: Type) -> bool {
    matches!(ty, Type::Int { .. } | Type::Float32 | Type::Float64 | Type::Decimal { .. } | Type::Numeric)
}

fn is_dated(ty: Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp { .. } | Type::Instant { .. })
}

impl Parser {
    /// `positions` place the layout's columns in a row, and `spellings` are those of a row's fields.
    fn new(settings: Settings, layout: &Arc<Layout>, positions: Vec<usize>, spellings: &[Spelling]) -> Self {
        let type_of = |column: usize| match layout.fields[column].ty {
            Type::Any => layout.columns[column].ty,
            wanted => wanted,
        };
        let is_text = |column| matches!(type_of(column), Type::Text { .. } | Type::Bytes | Type::Any);
        let keeps_blanks = (0..positions.len()).map(is_text).collect();
        let step = |column: usize, position: usize| {
            let (wanted, ty) = (layout.fields[column].ty, type_of(column));
            match spellings[position] {
                Spelling::Marked(mark) if is_numeric(ty) => Step::Number(mark),
                Spelling::Unclear if is_numeric(ty) => Step::Unclear,
                _ if wanted == Type::Any && ty == Type::INT64 => Step::Integer,
                _ if is_dated(ty) && settings.dates.is_some() => Step::Date,
                _ if ty == Type::Bytes => Step::Hex,
                _ => Step::None,
            }
        };
        let columns = positions.into_iter().enumerate().map(|(column, at)| (at, step(column, at))).collect();
        Self { blank_is_null: false, settings, layout: layout.clone(), columns, keeps_blanks }
    }

    fn parse(&self, input: &Input, chunk: &Chunk) -> Result<(Batch, Remarks)> {
        // A long row has few lines for its size, and a quoted one may have very many.
        let rows = (chunk.lines as usize + 1).min((1 << 18) / input.width + 1);
        let (mut builder, mut scratch) = (BatchBuilder::new(&self.layout, rows), Scratch::default());
        let (mut faults, text) = Faults::new(&input.body, chunk, Some(&self.layout.policy));
        let (mut remarks, mut last) = (Remarks::default(), None);
        input.rows(&text, &mut faults, |row, start, faults| {
            let ended = match row {
                Some(cells) => {
                    last = Some(start);
                    self.row(&mut builder, cells, &mut scratch)
                        .and_then(|()| builder.end_row().map_err(|error| self.advise(error, cells)))
                }
                None if self.settings.empty_rows == Some(EmptyRows::Keep) => {
                    (0..self.columns.len()).for_each(|column| builder.push_rare(column, Value::Null));
                    builder.end_row()
                }
                None => {
                    remarks.skipped += 1;
                    remarks.first_skipped.get_or_insert_with(|| faults.line(start));
                    Ok(())
                }
            };
            faults.ended(&builder, start);
            ended.map_err(|error| faults.locate(error, start))
        })?;
        let total = last.filter(|start| is_total(&text[*start..]));
        remarks.total = total.map(|start| chunk.line + input.body.lines(&chunk.bytes[..start]));
        Ok((faults.finish(builder)?, remarks))
    }

    #[inline(always)]
    fn row(&self, builder: &mut BatchBuilder, cells: &[Cell<'_>], scratch: &mut Scratch) -> Result<()> {
        for (column, (position, step)) in self.columns.iter().enumerate() {
            let cell = &cells[*position];
            let is_blank = self.blank_is_null && !self.keeps_blanks[column] && cell.text.trim_ascii().is_empty();
            if self.settings.is_null(cell) || is_blank {
                builder.push_rare(column, Value::Null);
            } else if *step == Step::None {
                builder.push(column, Value::Text(cell.content(self.settings.quote, &mut scratch.content)));
            } else {
                self.push_respelled(builder, column, cell, scratch)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn push_respelled(
        &self,
        builder: &mut BatchBuilder,
        column: usize,
        cell: &Cell<'_>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let text = cell.content(self.settings.quote, &mut scratch.content);
        let value = match self.columns[column].1 {
            Step::Number(mark) => numbers::plain(text, mark, &mut scratch.text).map(Value::Text),
            Step::Unclear if text.contains(['.', ',']) => return Err(self.unclear(column, text)),
            Step::Date => {
                let local =
                    self.settings.dates.as_ref().and_then(|format| format.read(text.trim_ascii(), &mut scratch.text));
                local.or(Some(Value::Text(text)))
            }
            Step::Hex => match text.strip_prefix("\\x") {
                Some(digits) => unhex(digits, &mut scratch.bytes).map(Value::Bytes),
                None => Some(Value::Text(text)),
            },
            Step::Integer => text.trim_ascii().parse().ok().map(Value::Int),
            Step::None | Step::Unclear => Some(Value::Text(text)),
        };
        match value {
            Some(value) => builder.push_rare(column, value),
            None => builder.refuse(column, Value::Text(text), Refusal::Mismatch),
        }
        Ok(())
    }

    #[cold]
    fn unclear(&self, column: usize, text: &str) -> Error {
        let name = &self.layout.columns[column].name;
        Error::new(format!("cannot tell whether {text:?} in column `{name}` has a decimal comma or a decimal point"))
            .help(format!(
                "set `csv.decimal` to \",\" or \".\"; or keep it as written with `to.types: {{ {name}: text }}`"
            ))
    }

    /// Where a refused row has a cell in a local spelling, the fix is a `csv` setting.
    #[cold]
    fn advise(&self, error: Error, cells: &[Cell<'_>]) -> Error {
        let advice = self.columns.iter().zip(&self.layout.fields).find_map(|((position, step), field)| {
            let (cell, name) = (&cells[*position], &field.name);
            let text = cell.text.trim_ascii();
            let number = |mark| numbers::measure(text, mark).is_some();
            let misread = match step {
                Step::Number(mark) => !number(*mark) && (number(b'.') || number(b',')),
                _ => text.contains(',') && (number(b'.') || number(b',')),
            };
            let unread =
                || self.settings.dates.as_ref().and_then(|format| format.read(text, &mut String::new())).is_none();
            if is_numeric(field.ty) && misread {
                Some(format!("set `csv.decimal` to the decimal separator of `{name}`: \",\" or \".\""))
            } else if is_dated(field.ty) && dates::looks_local(text) && unread() {
                Some(format!("day and month are never guessed: set `csv.date_format` for `{name}`, such as `%d/%m/%Y`"))
            } else if (is_numeric(field.ty) || is_dated(field.ty)) && cell.is_bare() && !self.settings.is_null(cell) {
                let missing = ["NULL", "null", "\\N", "NA", "N/A", "None"].contains(&text);
                missing.then(|| format!("if `{text}` means no value, set `csv.null_text: '{text}'`"))
            } else {
                None
            }
        });
        match advice {
            Some(advice) => error.help(advice),
            None => error,
        }
    }
}

/// Parses rows that each come by themselves.
pub struct Lone<'a> {
    parser: Parser,
    width: usize,
    cells: Vec<Cell<'a>>,
    scratch: Scratch,
}

impl<'a> Lone<'a> {
    /// `positions` place the layout's columns among the `width` fields of a row.
    pub fn new(settings: Settings, layout: &Arc<Layout>, positions: Vec<usize>, width: usize) -> Self {
        let spellings = vec![settings.decimal.map_or(Spelling::Plain, Spelling::Marked); width];
        let parser = Parser::new(settings, layout, positions, &spellings);
        Self { parser, width, cells: Vec::new(), scratch: Scratch::default() }
    }

    /// It leaves the row open, and has pushed nothing if it fails.
    pub fn push(&mut self, text: &'a str, builder: &mut BatchBuilder) -> Result<()> {
        let text = if text.is_empty() { "\n" } else { text };
        let mut records = Records::new(text, self.parser.settings.syntax());
        records.next(&mut self.cells)?;
        if records.at < text.len() {
            return Err(Error::new("a record holds more than one row"));
        }
        if self.cells.len() != self.width {
            let (fields, width) = (self.cells.len(), self.width);
            return Err(Error::new(format!("a record has {fields} field(s), where `from.schema` lists {width}")));
        }
        self.parser.row(builder, &self.cells, &mut self.scratch)
    }
}

#[async_trait]
impl Reading for Input {
    fn file(&self) -> &Stored {
        &self.body.file
    }

    fn flaw(&self) -> Option<Error> {
        self.body.surveyed.flaw.clone()
    }

    fn rough_rows(&self) -> Option<u64> {
        self.body.rough_rows()
    }

    fn sections(&self, bytes: u64) -> Result<Vec<(Section, u64)>> {
        self.divide(bytes)
    }

    async fn read(
        &self,
        section: Option<Section>,
        layout: &Arc<Layout>,
        out: &mut dyn Outlet,
        notes: &Notes,
    ) -> Result<()> {
        let positions = positions(&self.body.file, &self.names(), layout.columns.iter().map(|column| &*column.name))?;
        let parser = Parser::new(Settings::new(&self.options)?, layout, positions, &self.spellings);
        let shared = Arc::new((Parser { blank_is_null: self.blank_is_null, ..parser }, self.clone()));
        let mut batches = Pipeline::start(move |feed| {
            shared.1.chunks(section, |chunk| {
                let shared = shared.clone();
                feed.submit(chunk.bytes.len(), move || shared.0.parse(&shared.1, &chunk))
            })
        });
        let (mut all, shown) = (Remarks::default(), self.body.file.path.display());
        while let Some((batch, remarks)) = batches.next().await? {
            let first_skipped = all.first_skipped.or(remarks.first_skipped);
            all = Remarks { skipped: all.skipped + remarks.skipped, first_skipped, ..remarks };
            out.send(batch).await?;
        }
        if let Some(line) = all.first_skipped {
            notes.warn(format!(
                "`{shown}`: skipped {} empty row(s), the first at line {line}; \
                 `csv.empty_rows: keep` loads them as NULLs",
                all.skipped
            ));
        }
        if let Some(line) = all.total {
            notes.warn(format!(
                "`{shown}`: line {line} looks like a total, and is read as a row; remove it if it is one"
            ));
        }
        Ok(())
    }
}
