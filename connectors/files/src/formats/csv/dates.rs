//! Dates in a job's own `date_format`, turned into ISO text and back.

use std::fmt::Write;

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, Month, NaiveDate};
use engine_contract::Value;
use engine_contract::value::parse;

pub struct DateFormat {
    items: Vec<Item<'static>>,
    /// Otherwise a time may follow the date, as in ISO text.
    timed: bool,
}

impl DateFormat {
    /// `None` unless it spells out a whole date.
    pub fn new(format: &str) -> Option<Self> {
        let items = StrftimeItems::new(format).parse_to_owned().ok()?;
        let (mut sample, mut parsed) = (String::new(), Parsed::new());
        write!(sample, "{}", DateTime::UNIX_EPOCH.format_with_items(items.iter())).ok()?;
        parse_and_remainder(&mut parsed, &sample, items.iter()).ok()?;
        parsed.to_naive_date().ok()?;
        Some(Self { items, timed: parsed.hour_mod_12().is_some() })
    }

    /// A date, a timestamp or an instant, if `text` is in this format.
    pub fn read(&self, text: &str, scratch: &mut String) -> Option<Value<'static>> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, self.items.iter()).ok()?;
        let date = parsed.to_naive_date().ok()?;
        // chrono lets `%Y` take `24` for the year 24.
        if date.year() < 1000 && !text.contains(&format!("{:04}", date.year())) {
            return None;
        }
        if self.timed {
            let moment = date.and_time(parsed.to_naive_time().ok()?).and_utc();
            let (micros, nanos) = (moment.timestamp_micros(), moment.timestamp_subsec_nanos());
            let value = match parsed.offset() {
                Some(seconds) => Value::Instant(micros - i64::from(seconds) * 1_000_000),
                None => Value::Timestamp(micros),
            };
            return (rest.is_empty() && nanos % 1000 == 0 && nanos < 1_000_000_000).then_some(value);
        }
        if rest.is_empty() {
            return Some(Value::Date(days(date)));
        }
        scratch.clear();
        write!(scratch, "{date}{rest}").ok()?;
        parse::moment(scratch).ok()
    }

    /// Replaces `out` with the value in this format. `None` if that would not read back the same.
    pub fn write(&self, value: Value<'_>, out: &mut String, scratch: &mut String) -> Option<()> {
        let micros = value.micros()?;
        out.clear();
        write!(out, "{}", DateTime::from_timestamp_micros(micros)?.format_with_items(self.items.iter())).ok()?;
        if !self.timed && !matches!(value, Value::Date(_)) {
            let mut iso = std::mem::take(scratch).into_bytes();
            iso.clear();
            value.write_text(&mut iso);
            *scratch = String::from_utf8(iso).ok()?;
            out.push_str(&scratch[scratch.find(' ')?..]);
        }
        (self.read(out, scratch).and_then(Value::micros) == Some(micros)).then_some(())
    }
}

fn days(date: NaiveDate) -> i32 {
    date.num_days_from_ce() - DateTime::UNIX_EPOCH.num_days_from_ce()
}

/// Begins like `4-Mar-24` or `March 4, 2024`.
fn names_month(text: &str) -> bool {
    let mut words = text.split([' ', ',', '-', '.', '/']).filter(|word| !word.is_empty());
    let [Some(first), Some(second), Some(third)] = [words.next(), words.next(), words.next()] else { return false };
    let is_month = |word: &str| word.parse::<Month>().is_ok();
    let is_number = |word: &str| word.len() <= 4 && word.bytes().all(|byte| byte.is_ascii_digit());
    is_number(third) && ((is_number(first) && is_month(second)) || (is_month(first) && is_number(second)))
}

/// Begins like `03/04/2024`, `3.4.24` or `4-Mar-24`.
pub fn looks_local(text: &str) -> bool {
    let date = text.trim_ascii().split(' ').next().unwrap_or_default();
    let lengths = |sign| {
        let mut parts =
            date.split(sign).map(|part: &str| part.bytes().all(|byte| byte.is_ascii_digit()).then_some(part.len()));
        Some([parts.next()??, parts.next()??, parts.next()??]).filter(|_| parts.next().is_none())
    };
    let found = ['/', '.', '-'].into_iter().find_map(lengths);
    matches!(found, Some([1 | 2, 1 | 2, 2 | 4]))
        || (matches!(found, Some([4, 1 | 2, 1 | 2])) && !date.contains('-'))
        || names_month(text)
}
