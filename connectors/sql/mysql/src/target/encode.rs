//! Writes the rows of a batch as the text of LOAD DATA, or as the literals of SQL.

use engine_contract::value::parse;
use engine_contract::{Batch, Cells, Error, ErrorKind, Layout, Result, Type, Value};

use super::field::{is_quirky, objection};
use super::sink::Sink;
use crate::sql_type::SqlType;

/// How one column's values are written, chosen before the first row.
struct Codec<'a> {
    cells: Cells<'a>,
    /// The type to check each value against, where the field does not say it all.
    quirky: Option<&'a SqlType>,
    /// Microseconds from UTC to the wall clock that the server expects.
    shift: i64,
    /// The values are instants as text, or zero dates.
    instant_text: bool,
}

pub struct Rows<'a> {
    layout: &'a Layout,
    codecs: Vec<Codec<'a>>,
}

/// Appends `bytes`, with a backslash before each that `special` picks.
#[inline(always)]
fn escape(bytes: &[u8], special: impl Fn(u8) -> bool, out: &mut Vec<u8>) {
    // With no early exit, this is vectorised.
    if !bytes.iter().fold(false, |found, byte| found | special(*byte)) {
        return out.extend_from_slice(bytes);
    }
    for byte in bytes {
        match *byte {
            plain if !special(plain) => out.push(plain),
            b'\0' => out.extend_from_slice(b"\\0"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            other => out.extend_from_slice(&[b'\\', other]),
        }
    }
}

impl Codec<'_> {
    /// Appends a value that needs no escapes.
    #[inline(always)]
    fn plain(&self, value: Value<'_>, out: &mut Vec<u8>) {
        match value {
            Value::Bool(flag) => out.push(b'0' + u8::from(flag)),
            // As text, a lone 0 is the year 2000.
            Value::Int(0) if self.quirky.is_some() => out.extend_from_slice(b"0000"),
            // The server parses a double and then narrows it, which could round a FLOAT's shortest digits twice.
            Value::Float32(number) => Value::Float64(number.into()).write_text(out),
            Value::Instant(micros) => Value::Timestamp(micros + self.shift).write_text(out),
            _ => value.write_text(out),
        }
    }
}

impl<'a> Rows<'a> {
    pub fn new(sink: &'a Sink, layout: &'a Layout, batch: &'a Batch) -> Result<Self> {
        let codecs = batch.cells(layout)?.into_iter().enumerate().map(|(at, cells)| {
            let ty = &sink.columns[at].ty;
            let zoned = matches!(layout.columns[at].ty, Type::Instant { .. });
            Codec {
                cells,
                quirky: is_quirky(ty).then_some(ty),
                shift: if ty.base == "timestamp" { sink.offset.unwrap_or(0) } else { 0 },
                instant_text: zoned && layout.fields[at].ty == Type::Other,
            }
        });
        Ok(Self { layout, codecs: codecs.collect() })
    }

    pub fn name(&self, row: usize) -> String {
        self.layout.name_row(|column| self.codecs[column].cells.get(row).shown())
    }

    #[inline(always)]
    fn value(&self, column: usize, row: usize) -> Result<Value<'a>> {
        let codec = &self.codecs[column];
        let value = codec.cells.get(row);
        if let Some(reason) = codec.quirky.and_then(|ty| objection(ty, value)) {
            return Err(self.refusal(column, row, reason));
        }
        Ok(match value {
            Value::Text(text) if codec.instant_text => parse::moment(text).unwrap_or(value),
            _ => value,
        })
    }

    #[cold]
    fn refusal(&self, column: usize, row: usize, reason: &str) -> Error {
        let (value, field) = (self.codecs[column].cells.get(row).shown(), &self.layout.fields[column]);
        let fix = if field.exists { "alter the column" } else { "use `to.types`" };
        Error::of(ErrorKind::Refused, format!("cannot store {value} in column {field}: {reason}"))
            .detail("row", self.name(row))
            .help(format!(
                "{fix} to give `{}` a type that holds the value, or correct the value with `from.query`",
                field.name
            ))
    }

    /// Appends a line for LOAD DATA. Bytes are in hex, since the file as a whole is UTF-8.
    #[inline]
    pub fn line(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        const HEX: &[u8; 16] = b"0123456789abcdef";
        for (column, codec) in self.codecs.iter().enumerate() {
            match self.value(column, row)? {
                Value::Null => out.extend_from_slice(b"\\N"),
                Value::Text(text) => escape(text.as_bytes(), |byte| matches!(byte, b'\\' | b'\t' | b'\n' | 0), out),
                Value::Bytes(bytes) => {
                    out.reserve(2 * bytes.len() + 1);
                    out.extend(
                        bytes.iter().flat_map(|byte| [HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]),
                    );
                }
                other => codec.plain(other, out),
            }
            out.push(if column + 1 == self.codecs.len() { b'\n' } else { b'\t' });
        }
        Ok(())
    }

    #[inline]
    pub fn literal(&self, column: usize, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let (codec, value) = (&self.codecs[column], self.value(column, row)?);
        let special = |byte| matches!(byte, b'\\' | b'\'' | 0);
        match value {
            Value::Null
            | Value::Bool(_)
            | Value::Int(_)
            | Value::UInt(_)
            | Value::Decimal { .. }
            | Value::Number(_) => {
                codec.plain(value, out);
                return Ok(());
            }
            Value::Text(text) => {
                out.push(b'\'');
                escape(text.as_bytes(), special, out);
            }
            Value::Bytes(bytes) => {
                out.extend_from_slice(b"_binary'");
                escape(bytes, special, out);
            }
            _ => {
                out.push(b'\'');
                codec.plain(value, out);
            }
        }
        out.push(b'\'');
        Ok(())
    }
}
