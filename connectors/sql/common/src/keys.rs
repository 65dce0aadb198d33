//! Keys that come twice in one load.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use engine_contract::batch::digest;
use engine_contract::{Batch, Error, ErrorKind, Layout, Order, Result, Value};

/// `key` reads as `id = 7`.
pub fn repeated_key(key: &str, has_cursor: bool) -> Error {
    let (message, help) = match has_cursor {
        true => ("two different rows have the same key and the same cursor", "add columns to `to.key`"),
        false => (
            "two rows have the same key",
            "set `from.cursor` to a column that is loaded, so that the latest wins, or add columns to `to.key`",
        ),
    };
    Error::of(ErrorKind::RepeatedKey, format!("{message}: {key}"))
        .help(format!("{help}; keys are compared in the target's collation"))
}

pub fn equated_keys(key: &str, fix: &str) -> Error {
    Error::new(format!("two keys that differ are one key in the target's collation: {key}"))
        .help(format!("give the key's columns {fix}, or make the keys alike with `from.query`"))
}

/// The warning for a `replace` of a range, where [`rows_move`](engine_contract::Load) and nothing can be staged.
pub fn unmoved_rows(grant: &str) -> String {
    format!(
        "this account may create no staging table, so a row that has moved to another window stays in its old one too; \
         grant it {grant}"
    )
}

pub fn missing_key() -> Error {
    Error::new("this mode needs a key, and neither the source nor the target has a primary key that is loaded")
        .help("name the columns that identify a row in `to.key`")
}

/// Settles repeated keys for an account that may create no staging table. It takes about 100 bytes a key.
pub struct SeenKeys {
    key: Vec<usize>,
    cursor: Option<usize>,
    order: Order,
    seen: HashMap<u128, Winner>,
    batches: u64,
}

struct Winner {
    rank: Rank,
    content: u128,
    batch: u64,
    row: usize,
}

#[derive(PartialEq, PartialOrd)]
enum Rank {
    Null,
    Whole(i128),
    Float(f64),
    Text(String),
}

impl Rank {
    fn of(value: Value<'_>, order: Order) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Int(number) | Value::Timestamp(number) | Value::Instant(number) => Self::Whole(number.into()),
            Value::UInt(number) => Self::Whole(number.into()),
            Value::Date(days) => Self::Whole(days.into()),
            Value::Decimal { units, .. } => Self::Whole(units),
            Value::Float32(number) => Self::Float(number.into()),
            Value::Float64(number) => Self::Float(number),
            Value::Number(text) => Self::Float(text.parse().unwrap_or(f64::NAN)),
            Value::Text(text) if order == Order::Text => Self::Text(text.into()),
            // MySQL's zero date lies below every other.
            Value::Text(text) if text.starts_with("0000-00-00") => Self::Whole(i128::MIN),
            Value::Text(text) => match (value.micros(), text.parse()) {
                (Some(micros), _) => Self::Whole(micros.into()),
                (_, Ok(number)) => Self::Float(number),
                _ => Self::Text(text.into()),
            },
            other => Self::Text(other.to_string()),
        }
    }
}

impl SeenKeys {
    /// `key` and `cursor` are positions among the layout's fields.
    pub fn new(key: Vec<usize>, cursor: Option<usize>) -> Self {
        Self { key, cursor, order: Order::Number, seen: HashMap::new(), batches: 0 }
    }

    /// Without it, a cursor that is text counts as a time or a number where it reads as one.
    pub fn in_order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// The rows of `batch` to write: one a key, and none that an earlier row beats.
    pub fn winners(&mut self, batch: &Batch, layout: &Layout) -> Result<Vec<usize>> {
        self.batches += 1;
        let cells = batch.cells(layout)?;
        let mut wins = vec![true; batch.rows];
        let mut scratch = Vec::new();
        for row in 0..batch.rows {
            let key = digest(self.key.iter().map(|column| &cells[*column]), row, &mut scratch);
            let rank = self.cursor.map_or(Rank::Null, |cursor| Rank::of(cells[cursor].get(row), self.order));
            let new = Winner { rank, content: digest(cells.iter(), row, &mut scratch), batch: self.batches, row };
            let old = match self.seen.entry(key) {
                Entry::Occupied(old) => old.into_mut(),
                Entry::Vacant(place) => {
                    place.insert(new);
                    continue;
                }
            };
            if new.rank > old.rank {
                if old.batch == self.batches {
                    wins[old.row] = false;
                }
                *old = new;
            } else if new.rank < old.rank || (self.cursor.is_some() && new.content == old.content) {
                wins[row] = false;
            } else {
                let pair = |at: &usize| format!("{} = {}", layout.fields[*at].name, cells[*at].get(row).shown());
                return Err(repeated_key(&crate::joined(&self.key, ", ", pair), self.cursor.is_some()));
            }
        }
        Ok((0..batch.rows).filter(|row| wins[*row]).collect())
    }

    /// The distinct keys so far.
    pub fn count(&self) -> u64 {
        self.seen.len() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::{Order, Rank, Value};

    #[test]
    fn a_cursor_keeps_its_order_in_the_targets_type() {
        for (order, lower, higher) in [
            (Order::Number, Value::Float32(9.0), Value::Float32(10.0)),
            (Order::Number, Value::Text("9"), Value::Text("10")),
            (Order::Text, Value::Text("10"), Value::Text("9")),
            (Order::Time, Value::Null, Value::Text("0000-00-00 00:00:00")),
            (Order::Time, Value::Text("0000-00-00 00:00:00"), Value::Text("1969-01-01 00:00:00")),
        ] {
            assert!(Rank::of(lower, order) < Rank::of(higher, order), "{lower:?} < {higher:?}");
        }
    }
}
