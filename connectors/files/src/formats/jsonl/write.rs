//! Writes each row as a JSON object with every key, on one line.

use std::io;

use engine_contract::{Batch, Cells, Field, Incoming, Layout, Load, Notes, Result, Type, Value};
use serde::{Deserialize, Serialize};

use super::{Input, objects, tokens};
use crate::formats::declared::{declared, has_nanoseconds, in_source_file, spell};
use crate::formats::text::{Faults, Packing, Rows, Sink, WRITE_BYTES};
use crate::formats::{Writer, records, unwritable};
use crate::pipeline::blocking;
use crate::spec::Codec;
use crate::store::{Output, Stored};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blueprint {
    packing: Packing,
    names: Vec<String>,
    existing: Option<Input>,
}

pub fn field(column: &Incoming) -> Result<Field> {
    let named = declared(column)?.or(in_source_file(column)).unwrap_or(column.source.ty);
    let textual = has_nanoseconds(named) || (column.declared.is_none() && matches!(named, Type::Interval { .. }));
    Ok(Field::new(&column.name, if textual { Type::TEXT } else { named }, spell(named)))
}

impl Blueprint {
    /// Each line names its keys, so rows that are added need not have those of the `existing` file.
    pub async fn new(codec: &Codec, load: &Load, existing: Option<(Stored, Codec)>) -> Result<(Self, Vec<Field>)> {
        load.refuse_collisions(str::to_owned)?;
        let existing = blocking(move || existing.map(|(file, codec)| Input::sniff(file, &codec)).transpose()).await?;
        let names = load.columns.iter().map(|column| column.name.clone()).collect();
        let blueprint = Self { packing: Packing::new(codec.compression, None), names, existing };
        Ok((blueprint, load.columns.iter().map(field).collect::<Result<_>>()?))
    }

    pub fn create(&self, file: Output, rewrite: bool) -> Result<JsonWriter> {
        let existing = self.existing.as_ref().filter(|_| rewrite);
        let encoding = existing.map(|existing| existing.body.packing.encoding());
        let mut writer = JsonWriter {
            file,
            sink: Sink::new(&Packing::new(self.packing.compression, encoding)).map_err(unwritable)?,
            members: Members::new(self.names.iter().map(String::as_str).enumerate()),
            newline: existing.map_or(b'\n', |existing| existing.body.newline),
            text: Vec::new(),
        };
        existing.map(|existing| writer.copy(existing)).transpose()?;
        Ok(writer)
    }
}

/// The columns of an object, each with what stands before its value.
pub struct Members(Vec<(usize, Vec<u8>)>);

impl Members {
    pub fn new<'a>(columns: impl Iterator<Item = (usize, &'a str)>) -> Self {
        let lead = |(nth, (column, name))| {
            let mut lead = vec![if nth == 0 { b'{' } else { b',' }];
            tokens::write_string(name, &mut lead);
            lead.push(b':');
            (column, lead)
        };
        Self(columns.enumerate().map(lead).collect())
    }

    #[inline(always)]
    pub fn write(&self, cells: &[Cells<'_>], layout: &Layout, row: usize, out: &mut Vec<u8>) {
        for (column, lead) in &self.0 {
            out.extend_from_slice(lead);
            write_value(cells[*column].get(row), matches!(layout.fields[*column].ty, Type::Json), out);
        }
        out.push(b'}');
    }
}

pub struct JsonWriter {
    file: Output,
    sink: Sink,
    members: Members,
    newline: u8,
    text: Vec<u8>,
}

impl JsonWriter {
    /// Copies a file's bytes, after checking that its last line is whole.
    fn copy(&mut self, existing: &Input) -> Result<()> {
        if let Some(chunk) = existing.last_chunk()? {
            let strict = Default::default();
            let (mut faults, text) = Faults::new(&existing.body, &chunk, Some(&strict));
            objects::each(&existing.body, &text, &mut faults, |_, _| Ok(()))?;
            self.text.extend((chunk.bytes.last() != Some(&self.newline)).then_some(self.newline));
        }
        io::copy(&mut existing.body.file.open()?, &mut self.file).map(drop).map_err(unwritable)
    }
}

#[inline(always)]
fn write_value(value: Value<'_>, is_json: bool, out: &mut Vec<u8>) {
    let is_number = |digits: &str| tokens::number(digits.as_bytes(), 0).is_some_and(|(_, end)| end == digits.len());
    let start = out.len();
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        // The builder has checked the document, so its line breaks lie outside its strings.
        Value::Text(text) if is_json => {
            out.extend(text.trim_ascii().bytes().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
        }
        Value::Text(text) => tokens::write_string(text, out),
        Value::Bool(_) | Value::Int(_) | Value::UInt(_) | Value::Decimal { .. } => value.write_text(out),
        Value::Float32(number) if number.is_finite() => value.write_text(out),
        Value::Float64(number) if number.is_finite() => value.write_text(out),
        Value::Number(digits) if is_number(digits) => value.write_text(out),
        Value::Number(text) => tokens::write_string(text, out),
        // These need no escape but for the backslash of `\x`.
        _ => {
            out.extend_from_slice(if matches!(value, Value::Bytes(_)) { b"\"\\" } else { b"\"" });
            value.write_text(out);
            if matches!(value, Value::Timestamp(_) | Value::Instant(_))
                && let Some(space) = out[start..].iter_mut().find(|byte| **byte == b' ')
            {
                *space = b'T';
            }
            out.push(b'"');
        }
    }
}

impl Writer for JsonWriter {
    fn encode(&mut self, batch: &Batch, layout: &Layout) -> Result<bool> {
        let cells = batch.cells(layout)?;
        for row in 0..batch.rows {
            self.members.write(&cells, layout, row, &mut self.text);
            self.text.push(self.newline);
        }
        let bytes = self.sink.encode(&self.text).ok_or_else(|| unwritable("its encoding lacks a character"))?;
        self.sink.push(&bytes).map_err(unwritable)?;
        self.text.clear();
        Ok(self.sink.ready().len() >= WRITE_BYTES)
    }

    fn end(&mut self) -> Result<()> {
        self.sink.end().map_err(unwritable)
    }

    fn write(&mut self) -> Result<()> {
        records::flush(self.sink.ready(), &mut self.file)
    }

    fn close(self: Box<Self>, _: &Notes) -> Result<(Output, u64)> {
        Ok((self.file, 0))
    }
}
