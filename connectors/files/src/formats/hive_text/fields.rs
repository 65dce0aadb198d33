//! Separators, escapes and the spelling of plain values.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use engine_contract::value::parse;
use engine_contract::{Type, Value};

use crate::spec::HiveText;

/// The separators below the third, which a table cannot set. Tables use five of them, unless they ask for more.
const DEEPER: &[u8] = &[4, 5, 6, 7, 8, 11, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 28, 29, 30, 31];
const USUAL_LEVELS: usize = 8;

/// Hive 4 leaves the padding out.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The types that Hive holds as strings, and so escapes.
pub fn is_string(ty: Type) -> bool {
    use Type::{Any, Interval, Json, Other, Text, Time, Uuid};
    matches!(ty, Text { .. } | Json | Other | Any | Uuid | Time { .. } | Interval { .. })
}

impl HiveText {
    pub(super) fn separators(&self) -> impl Iterator<Item = u8> {
        [self.field, self.collection, self.map_key].into_iter().chain(DEEPER.iter().copied())
    }

    pub(super) fn usual_separators(&self) -> impl Iterator<Item = u8> {
        self.separators().take(USUAL_LEVELS)
    }

    /// Replaces `parts` with what stands between the separators that are not escaped. Past `most`, the rest is one more.
    #[inline(always)]
    pub(super) fn split<'a>(&self, bytes: &'a [u8], (separator, most): (u8, usize), parts: &mut Vec<&'a [u8]>) {
        parts.clear();
        let (mut start, mut escaped) = (0, usize::MAX);
        for at in memchr::memchr2_iter(separator, self.escape.unwrap_or(separator), bytes) {
            if at == escaped {
                continue;
            }
            if bytes[at] == separator {
                parts.push(&bytes[start..at]);
                start = at + 1;
                if parts.len() == most {
                    break;
                }
            } else {
                escaped = at + 1;
            }
        }
        parts.push(&bytes[start..]);
    }

    #[inline(always)]
    pub(super) fn is_null(&self, field: &[u8]) -> bool {
        field == self.null_text.as_bytes()
    }

    /// Hive reads an escaped `n` or `r` as a line break even where it would not write one so.
    #[inline(always)]
    pub(super) fn unescape<'a>(&self, field: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let Some(escape) = self.escape.filter(|escape| field.contains(escape)) else { return field };
        scratch.clear();
        let mut bytes = field.iter().copied();
        while let Some(byte) = bytes.next() {
            scratch.push(match (byte == escape).then(|| bytes.next()).flatten() {
                Some(b'n') => b'\n',
                Some(b'r') => b'\r',
                escaped => escaped.unwrap_or(byte),
            });
        }
        scratch
    }

    /// Whether a row has an escape that no writer of escapes would have left there.
    pub(super) fn has_stray_escape(&self, row: &[u8]) -> bool {
        let Some(escape) = self.escape else { return false };
        let separates = |byte: &u8| self.separators().any(|separator| separator == *byte);
        let mut escaped = usize::MAX;
        memchr::memchr_iter(escape, row).any(|at| {
            if at == escaped {
                return false;
            }
            escaped = at + 1;
            let is_null = row[..at].last().is_none_or(separates)
                && row[at..]
                    .strip_prefix(self.null_text.as_bytes())
                    .is_some_and(|rest| rest.first().is_none_or(separates));
            !is_null && !row.get(at + 1).is_some_and(|next| [escape, b'n', b'r'].contains(next) || separates(next))
        })
    }

    /// A field that is not NULL. `None` if it is no value of the type. A decimal is not checked.
    pub(super) fn value<'a>(&self, ty: Type, field: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
        if ty == Type::Bytes {
            scratch.clear();
            // Hive takes what is not base64 as the bytes themselves.
            return Some(Value::Bytes(if BASE64.decode_vec(field, scratch).is_ok() { scratch } else { field }));
        }
        if is_string(ty) {
            return str::from_utf8(self.unescape(field, scratch)).ok().map(Value::Text);
        }
        let text = str::from_utf8(field).ok()?.trim_ascii();
        let overflowed = |infinite: bool| infinite && text.ends_with(|last: char| last.is_ascii_digit());
        Some(match ty {
            _ if text.is_empty() => Value::Null,
            Type::Bool => Value::Bool(parse::boolean(text).ok()?),
            Type::Int { .. } => text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::UInt)).ok()?,
            Type::Float32 => Value::Float32(text.parse().ok().filter(|float: &f32| !overflowed(float.is_infinite()))?),
            Type::Float64 => Value::Float64(text.parse().ok().filter(|float: &f64| !overflowed(float.is_infinite()))?),
            Type::Decimal { .. } | Type::Numeric => Value::Number(text),
            _ => match (parse::moment(text), ty) {
                (Ok(Value::Timestamp(micros)), Type::Instant { .. }) => Value::Instant(micros),
                (Ok(moment), _) => moment,
                // The builder says why, or keeps the nanoseconds.
                (Err(_), _) => Value::Text(text),
            },
        })
    }
}

pub fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(BASE64.encode(bytes).as_bytes());
}
