//! Spells rows so that Hive reads them back the same, or refuses them.

use engine_contract::{Batch, Error, Field, Layout, Load, Result, Type, Value};
use serde::{Deserialize, Serialize};

use super::fields::{is_string, write_base64};
use super::survey::{lacks_escapes, width};
use crate::formats::hive_type::Planned;
use crate::formats::records::{Records, inexpressible};
use crate::spec::{Codec, HiveText};
use crate::store::Stored;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Encoder {
    text: HiveText,
    /// A line break would end the row.
    in_lines: bool,
    /// For each field of a row, the incoming column that fills it, and the type that it has for Hive.
    columns: Vec<(Option<usize>, Type)>,
}

/// Why a value cannot be written, and the fix.
type Obstacle = (&'static str, &'static str);

const NEEDS_ESCAPE: &str = "write with an escape character: `hive_text.escape` for files, and for a table `ESCAPED BY` \
                            with `serialization.escape.crlf`; or use Parquet";

impl Encoder {
    /// New rows take the manner of those in `existing`.
    pub async fn new(
        codec: &Codec,
        load: &Load,
        in_lines: bool,
        existing: Option<(&impl Records, &Stored)>,
    ) -> Result<(Self, Vec<Field>)> {
        let (Planned { order, columns, fields }, mut text) = (Planned::new(codec, load)?, codec.text.clone());
        if let Some((records, file)) = existing.filter(|_| !codec.for_hive) {
            if lacks_escapes(records, codec).await? {
                text.escape = None;
            }
            if let Some(has) = width(records, &text).await?.filter(|has| *has != order.len()) {
                let (shown, brings) = (file.path.display(), order.len());
                return Err(Error::new(format!("`{shown}` has {has} columns, and the job brings {brings}")).help(
                    "choose the same columns, in the same order, with `from.columns`; check `csv.delimiter` too",
                ));
            }
        }
        let columns = order.into_iter().zip(columns.iter().map(|(_, ty)| ty.ty())).collect();
        Ok((Self { text, in_lines, columns }, fields))
    }

    /// Appends each row to `out`, and then calls `end`.
    pub fn encode(
        &self,
        batch: &Batch,
        layout: &Layout,
        out: &mut Vec<u8>,
        mut end: impl FnMut(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let (cells, text) = (batch.cells(layout)?, &self.text);
        let mut special = [false; 256];
        let breaks = (self.in_lines || text.escapes_breaks).then_some(*b"\n\r").into_iter().flatten();
        text.usual_separators().chain(text.escape).chain(breaks).for_each(|byte| special[usize::from(byte)] = true);
        for row in 0..batch.rows {
            for (at, (column, ty)) in self.columns.iter().enumerate() {
                if at > 0 {
                    out.push(text.field);
                }
                match column.map(|column| (column, cells[column].get(row))) {
                    None | Some((_, Value::Null)) => out.extend_from_slice(text.null_text.as_bytes()),
                    Some((column, value)) => self
                        .field(value, *ty, &special, out)
                        .map_err(|(why, fix)| inexpressible(batch, layout, row, column, why).help(fix))?,
                }
            }
            end(out)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn field(&self, value: Value<'_>, ty: Type, special: &[bool; 256], out: &mut Vec<u8>) -> Result<(), Obstacle> {
        let start = out.len();
        match (value, ty) {
            (Value::Bytes(bytes), _) => write_base64(bytes, out),
            // Hive's timestamps have no zone.
            (Value::Instant(micros), _) => Value::Timestamp(micros).write_text(out),
            (Value::Text(nanos), Type::Instant { .. } | Type::Timestamp { .. }) => {
                out.extend_from_slice(nanos.trim_end_matches("+00:00").as_bytes())
            }
            _ => value.write_text(out),
        }
        if out[start..].iter().fold(false, |found, byte| found | special[usize::from(*byte)]) {
            self.escape(start, ty, special, out)?;
        }
        if self.text.is_null(&out[start..]) {
            let fix = "choose another text for NULL, with `csv.null_text` or a table's `serialization.null.format`";
            return Err(("it would be read back as NULL", fix));
        }
        Ok(())
    }

    fn escape(&self, start: usize, ty: Type, special: &[bool; 256], out: &mut Vec<u8>) -> Result<(), Obstacle> {
        let escape = self.text.escape.filter(|_| is_string(ty));
        for byte in out.split_off(start) {
            match (byte, escape) {
                (b'\n' | b'\r', Some(escape)) if self.text.escapes_breaks => {
                    out.extend([escape, if byte == b'\n' { b'n' } else { b'r' }])
                }
                (b'\n' | b'\r', _) if self.in_lines => return Err(("a line break would end its row", NEEDS_ESCAPE)),
                (_, Some(escape)) if special[usize::from(byte)] => out.extend([escape, byte]),
                _ if byte != self.text.field && Some(byte) != self.text.escape => out.push(byte),
                _ if is_string(ty) => return Err(("it holds the delimiter", NEEDS_ESCAPE)),
                _ => {
                    return Err(("it holds the delimiter, and Hive has escapes only in text", "use another delimiter"));
                }
            }
        }
        Ok(())
    }
}
