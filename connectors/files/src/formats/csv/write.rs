//! Writes rows as delimited text that reads back the same.

use std::io;

use engine_contract::file_options::{CsvOptions, EmptyRows};
use engine_contract::{Batch, Error, Field, Incoming, Layout, Load, Notes, Result, Type};
use serde::{Deserialize, Serialize};

use super::header::{self, DELIMITERS};
use super::line::{Line, looks_like_preamble, refused};
use super::numbers::Spelling;
use super::records::Syntax;
use super::{Input, Settings, survey};
use crate::formats::declared::{declared, has_nanoseconds, in_source_file, spell};
use crate::formats::text::{Faults, Packing, Rows, Sink, WRITE_BYTES};
use crate::formats::{Writer, invert, records, unwritable};
use crate::pipeline::blocking;
use crate::spec::Codec;
use crate::store::{Output, Stored};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blueprint {
    options: CsvOptions,
    packing: Packing,
    syntax: Syntax,
    crlf: bool,
    names: Vec<String>,
    /// For each field of a row, the incoming column that fills it.
    order: Vec<Option<usize>>,
    existing: Option<Input>,
}

pub fn field(column: &Incoming) -> Result<Field> {
    let named = declared(column)?.or(in_source_file(column)).unwrap_or(column.source.ty);
    let textual =
        has_nanoseconds(named) || (column.declared.is_none() && matches!(named, Type::Json | Type::Interval { .. }));
    Ok(Field::new(&column.name, if textual { Type::TEXT } else { named }, spell(named)))
}

impl Blueprint {
    pub async fn new(codec: &Codec, load: &Load, existing: Option<(Stored, Codec)>) -> Result<(Self, Vec<Field>)> {
        let settings = Settings::new(&codec.csv)?;
        let mut blueprint = Self {
            options: codec.csv.clone(),
            packing: Packing::new(codec.compression, settings.encoding),
            syntax: settings.syntax(),
            crlf: false,
            names: load.columns.iter().map(|column| column.name.clone()).collect(),
            order: (0..load.columns.len()).map(Some).collect(),
            existing: None,
        };
        if let Some((file, codec)) = existing
            && let Some(input) = blocking(move || header::sniff(file, &codec, &Notes::default())).await?
        {
            blueprint.follow(input, load, settings.header).await?;
        }
        Ok((blueprint, load.columns.iter().map(field).collect::<Result<_>>()?))
    }

    /// Takes the columns and the manner of an existing file.
    async fn follow(&mut self, mut input: Input, load: &Load, header: bool) -> Result<()> {
        let shown = input.body.file.path.display().to_string();
        if header {
            self.order = invert(&load.match_columns(&shown, &input.names())?, input.width);
        } else if input.width != load.columns.len() {
            let (has, brings) = (input.width, load.columns.len());
            return Err(Error::new(format!("`{shown}` has {has} columns and no header, and the job brings {brings}"))
                .help("choose the same columns, in the same order, with `from.columns`"));
        }
        if input.may_have_decimal_commas() {
            survey::survey(&mut input).await?;
            self.options.decimal = input.spellings.contains(&Spelling::Marked(b',')).then(|| ",".into());
        }
        self.packing = Packing::new(self.packing.compression, Some(input.body.packing.encoding()));
        (self.syntax, self.crlf, self.names) = (input.syntax, input.crlf, input.names.clone());
        self.existing = Some(input);
        Ok(())
    }

    pub fn create(&self, file: Output, rewrite: bool) -> Result<CsvWriter> {
        let line = Line::new(Settings::new(&self.options)?, self.syntax, self.order.clone());
        let sink = Sink::new(&self.packing).map_err(unwritable)?;
        let mut writer = CsvWriter { blueprint: self.clone(), line, file, sink, empty_rows: 0 };
        // A reader finds the delimiter by the first row, which must show no other.
        writer.line.quote_on(&DELIMITERS);
        match self.existing.as_ref().filter(|_| rewrite) {
            Some(existing) => writer.copy(existing)?,
            None => writer.begin()?,
        }
        if writer.line.settings.header && self.order.len() > 1 {
            writer.line.quote_on(&[]);
        }
        Ok(writer)
    }
}

pub struct CsvWriter {
    blueprint: Blueprint,
    line: Line,
    file: Output,
    sink: Sink,
    empty_rows: u64,
}

impl CsvWriter {
    fn begin(&mut self) -> Result<()> {
        if self.sink.is_utf16() {
            self.line.text.extend_from_slice("\u{feff}".as_bytes());
        }
        let names = std::mem::take(&mut self.blueprint.names);
        let refused = |name: &str| Error::new(format!("cannot write the header `{name}` with these `csv` settings"));
        if self.line.settings.header {
            for at in 0..self.blueprint.order.len() {
                self.line.delimit(at);
                if let Some(name) = names.get(at) {
                    let start = self.line.text.len();
                    self.line.text.extend_from_slice(name.as_bytes());
                    let fragile = name.trim() != name || looks_like_preamble(name.as_bytes());
                    if fragile || self.line.is_special(start) {
                        self.line.quote(start).ok_or_else(|| refused(name))?;
                    }
                }
            }
            self.end_line();
        }
        self.flush_text().unwrap_or_else(|| Err(refused(&names.join(", "))))
    }

    /// Copies a file's bytes, after checking that its last row is whole. More may follow a gzip or zstd stream.
    fn copy(&mut self, existing: &Input) -> Result<()> {
        let last = existing.last_chunk()?;
        if let Some(chunk) = &last {
            let strict = Default::default();
            let (mut faults, text) = Faults::new(&existing.body, chunk, Some(&strict));
            existing.rows(&text, &mut faults, |_, _, _| Ok(()))?;
        }
        let mut end = last.and_then(|chunk| chunk.bytes.last().copied());
        if end.is_none() {
            let header_end =
                existing.body.packing.open(&existing.body.file, existing.body.start.0.saturating_sub(1))?;
            end = io::Read::bytes(io::BufReader::new(header_end)).next().transpose().map_err(unwritable)?;
        }
        io::copy(&mut existing.body.file.open()?, &mut self.file).map_err(unwritable)?;
        if end != Some(self.blueprint.syntax.newline) {
            self.end_line();
        }
        Ok(())
    }

    fn end_line(&mut self) {
        if self.blueprint.crlf {
            self.line.text.push(b'\r');
        }
        self.line.text.push(self.blueprint.syntax.newline);
    }

    /// `None` if the encoding lacks a character.
    fn flush_text(&mut self) -> Option<Result<()>> {
        let bytes = self.sink.encode(&self.line.text)?;
        let pushed = self.sink.push(&bytes).map_err(unwritable);
        self.line.text.clear();
        Some(pushed)
    }
}

impl Writer for CsvWriter {
    fn encode(&mut self, batch: &Batch, layout: &Layout) -> Result<bool> {
        let cells = batch.cells(layout)?;
        let skips_empty = self.line.settings.empty_rows == Some(EmptyRows::Skip);
        for row in 0..batch.rows {
            let start = self.line.text.len();
            let empty = self.line.row(&cells, layout, row)?;
            self.end_line();
            self.empty_rows += u64::from(empty);
            if empty && skips_empty {
                self.line.text.truncate(start);
            }
        }
        self.flush_text().unwrap_or_else(|| {
            let mut all = (0..batch.rows).flat_map(|row| (0..cells.len()).map(move |column| (row, column)));
            let lacking = |(row, column): &(usize, usize)| {
                self.sink.encode(cells[*column].get(*row).to_string().as_bytes()).is_none()
            };
            let (row, column) = all.find(lacking).unwrap_or_default();
            Err(refused(&cells, layout, row, column, "encoding"))
        })?;
        Ok(self.sink.ready().len() >= WRITE_BYTES)
    }

    fn end(&mut self) -> Result<()> {
        self.sink.end().map_err(unwritable)
    }

    fn write(&mut self) -> Result<()> {
        records::flush(self.sink.ready(), &mut self.file)
    }

    fn close(self: Box<Self>, notes: &Notes) -> Result<(Output, u64)> {
        if self.empty_rows > 0 && self.line.settings.empty_rows.is_none() && self.line.settings.null_text.is_empty() {
            notes.warn("some rows are all NULL, and so are empty in CSV; read them back with `csv.empty_rows: keep`");
        }
        Ok((self.file, if self.line.settings.empty_rows == Some(EmptyRows::Skip) { self.empty_rows } else { 0 }))
    }
}
