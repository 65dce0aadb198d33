//! Reads the values of a decoded column. Nested ones become JSON.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, BinaryArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, StringArray, StringViewArray,
};
use arrow_buffer::{NullBuffer, i256};
use arrow_schema::{DataType, TimeUnit};
use engine_contract::value::calendar::DAY;
use engine_contract::{Error, Interval, Refusal, Result, Value};

use super::footer::Meaning;
use super::nanos;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;

/// A value, or what to show of one that nothing can hold.
type Read<'a> = Result<Value<'a>, (Value<'static>, Refusal)>;

/// A column, downcast once.
pub struct Values<'a> {
    nulls: Option<&'a NullBuffer>,
    kind: Kind<'a>,
}

#[derive(Clone, Copy)]
enum Clock {
    Time,
    Timestamp,
    Instant,
    Duration,
}

enum Kind<'a> {
    Null,
    Bool(&'a BooleanArray),
    Int8(&'a [i8]),
    Int16(&'a [i16]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    UInt8(&'a [u8]),
    UInt16(&'a [u16]),
    UInt32(&'a [u32]),
    UInt64(&'a [u64]),
    Float16(&'a [<Float16Type as ArrowPrimitiveType>::Native]),
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    Decimal(&'a [i128], u8),
    WideDecimal(&'a [i256], u8),
    Text(&'a StringArray),
    TextView(&'a StringViewArray),
    Bytes(&'a BinaryArray),
    BytesView(&'a BinaryViewArray),
    Fixed(&'a FixedSizeBinaryArray, Meaning),
    Date(&'a [i32]),
    Millis(&'a [i32]),
    Ticks(&'a [i64], TimeUnit, Clock),
    List(&'a [i32], Box<Values<'a>>),
    Map(&'a [i32], Box<[Values<'a>; 2]>),
    Struct(Vec<(&'a str, Values<'a>)>),
}

fn slice<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
    array.as_primitive::<T>().values()
}

impl<'a> Values<'a> {
    /// `meanings` begins at the column's first leaf.
    pub fn new(array: &'a dyn Array, meanings: &mut std::slice::Iter<'_, Meaning>) -> Result<Self> {
        let kind = match array.data_type() {
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Kind::List(list.value_offsets(), Self::new(list.values(), meanings)?.into())
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Kind::Map(
                    map.value_offsets(),
                    [Self::new(map.keys(), meanings)?, Self::new(map.values(), meanings)?].into(),
                )
            }
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let members = members.map(|(field, column)| Ok((field.name().as_str(), Self::new(column, meanings)?)));
                Kind::Struct(members.collect::<Result<_>>()?)
            }
            _ => Self::leaf(array, meanings.next().copied().unwrap_or(Meaning::Plain))?,
        };
        Ok(Self { nulls: array.nulls(), kind })
    }

    fn leaf(array: &'a dyn Array, meaning: Meaning) -> Result<Kind<'a>> {
        let moment = |zoned| if zoned { Clock::Instant } else { Clock::Timestamp };
        Ok(match array.data_type() {
            DataType::Null => Kind::Null,
            DataType::Boolean => Kind::Bool(array.as_boolean()),
            DataType::Int8 => Kind::Int8(slice::<Int8Type>(array)),
            DataType::Int16 => Kind::Int16(slice::<Int16Type>(array)),
            DataType::Int32 => Kind::Int32(slice::<Int32Type>(array)),
            DataType::Int64 => match meaning {
                Meaning::Duration(unit) => Kind::Ticks(slice::<Int64Type>(array), unit, Clock::Duration),
                Meaning::Timestamp(unit, zoned) => Kind::Ticks(slice::<Int64Type>(array), unit, moment(zoned)),
                _ => Kind::Int64(slice::<Int64Type>(array)),
            },
            DataType::UInt8 => Kind::UInt8(slice::<UInt8Type>(array)),
            DataType::UInt16 => Kind::UInt16(slice::<UInt16Type>(array)),
            DataType::UInt32 => Kind::UInt32(slice::<UInt32Type>(array)),
            DataType::UInt64 => Kind::UInt64(slice::<UInt64Type>(array)),
            DataType::Float16 => Kind::Float16(slice::<Float16Type>(array)),
            DataType::Float32 => Kind::Float32(slice::<Float32Type>(array)),
            DataType::Float64 => Kind::Float64(slice::<Float64Type>(array)),
            DataType::Decimal128(_, scale) => Kind::Decimal(slice::<Decimal128Type>(array), *scale as u8),
            DataType::Decimal256(_, scale) => Kind::WideDecimal(slice::<Decimal256Type>(array), *scale as u8),
            DataType::Utf8 => Kind::Text(array.as_string()),
            DataType::Utf8View => Kind::TextView(array.as_string_view()),
            DataType::Binary => Kind::Bytes(array.as_binary()),
            DataType::BinaryView => Kind::BytesView(array.as_binary_view()),
            DataType::FixedSizeBinary(_) => Kind::Fixed(array.as_fixed_size_binary(), meaning),
            DataType::Date32 => Kind::Date(slice::<Date32Type>(array)),
            DataType::Time32(TimeUnit::Millisecond) => Kind::Millis(slice::<Time32MillisecondType>(array)),
            DataType::Time64(unit @ TimeUnit::Microsecond) => {
                Kind::Ticks(slice::<Time64MicrosecondType>(array), *unit, Clock::Time)
            }
            DataType::Time64(unit) => Kind::Ticks(slice::<Time64NanosecondType>(array), *unit, Clock::Time),
            DataType::Timestamp(unit, zone) => {
                let ticks = match unit {
                    TimeUnit::Second => slice::<TimestampSecondType>(array),
                    TimeUnit::Millisecond => slice::<TimestampMillisecondType>(array),
                    TimeUnit::Microsecond => slice::<TimestampMicrosecondType>(array),
                    TimeUnit::Nanosecond => slice::<TimestampNanosecondType>(array),
                };
                Kind::Ticks(ticks, *unit, moment(zone.is_some()))
            }
            other => return Err(Error::new(format!("cannot read Parquet values of type {other}"))),
        })
    }

    /// A value that must be spelled out is written into `scratch`.
    #[inline(always)]
    pub fn get<'s>(&'s self, row: usize, scratch: &'s mut Vec<u8>) -> Read<'s> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(Value::Null);
        }
        Ok(match self.kind {
            Kind::Null => Value::Null,
            Kind::Bool(array) => Value::Bool(array.value(row)),
            Kind::Int8(values) => Value::Int(values[row].into()),
            Kind::Int16(values) => Value::Int(values[row].into()),
            Kind::Int32(values) => Value::Int(values[row].into()),
            Kind::Int64(values) => Value::Int(values[row]),
            Kind::UInt8(values) => Value::Int(values[row].into()),
            Kind::UInt16(values) => Value::Int(values[row].into()),
            Kind::UInt32(values) => Value::Int(values[row].into()),
            Kind::UInt64(values) => Value::UInt(values[row]),
            Kind::Float16(values) => Value::Float32(values[row].into()),
            Kind::Float32(values) => Value::Float32(values[row]),
            Kind::Float64(values) => Value::Float64(values[row]),
            Kind::Decimal(values, scale) => Value::Decimal { units: values[row], scale },
            Kind::WideDecimal(values, scale) => Value::Number(wide_decimal(values[row], scale.into(), scratch)),
            Kind::Text(array) => Value::Text(array.value(row)),
            Kind::TextView(array) => Value::Text(array.value(row)),
            Kind::Bytes(array) => Value::Bytes(array.value(row)),
            Kind::BytesView(array) => Value::Bytes(array.value(row)),
            Kind::Fixed(array, meaning) => return fixed(array.value(row), meaning, scratch),
            // DuckDB writes its infinities as the greatest value and its negation.
            Kind::Date(values) => Value::Date(if values[row] == -i32::MAX { i32::MIN } else { values[row] }),
            Kind::Millis(values) => Value::Time(i64::from(values[row]) * 1000),
            Kind::Ticks(values, unit, clock) => return clock.ticks(values[row], unit, scratch),
            Kind::List(..) | Kind::Map(..) | Kind::Struct(_) => {
                scratch.clear();
                self.write_json(row, scratch, &mut Vec::new())?;
                Value::Text(text(scratch))
            }
        })
    }

    fn write_json(
        &self,
        row: usize,
        out: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
    ) -> Result<(), (Value<'static>, Refusal)> {
        let present = self.nulls.is_none_or(|nulls| nulls.is_valid(row));
        let range = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.kind {
            Kind::List(offsets, items) if present => {
                out.push(b'[');
                for item in range(offsets) {
                    items.write_json(item, out, scratch)?;
                    out.push(b',');
                }
                close(out, b']');
            }
            Kind::Map(offsets, entries) if present => {
                out.push(b'{');
                for entry in range(offsets) {
                    let start = out.len();
                    entries[0].write_json(entry, out, scratch)?;
                    if out[start] != b'"' {
                        scratch.clear();
                        scratch.extend(out.drain(start..));
                        json_string(text(scratch), out);
                    }
                    out.push(b':');
                    entries[1].write_json(entry, out, scratch)?;
                    out.push(b',');
                }
                close(out, b'}');
            }
            Kind::Struct(members) if present => {
                out.push(b'{');
                for (name, member) in members {
                    json_string(name, out);
                    out.push(b':');
                    member.write_json(row, out, scratch)?;
                    out.push(b',');
                }
                close(out, b'}');
            }
            _ => json_scalar(self.get(row, scratch)?, out),
        }
        Ok(())
    }
}

/// Only for what this module wrote, which is UTF-8.
fn text(written: &[u8]) -> &str {
    str::from_utf8(written).unwrap_or_default()
}

fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

fn json_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a vector takes any string");
}

fn json_scalar(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Text(text) => json_string(text, out),
        Value::Bool(_) | Value::Int(_) | Value::UInt(_) | Value::Decimal { .. } | Value::Number(_) => {
            value.write_text(out)
        }
        Value::Float32(number) if number.is_finite() => value.write_text(out),
        Value::Float64(number) if number.is_finite() => value.write_text(out),
        _ => {
            // The backslash of `\x` is the only character here that needs an escape.
            out.extend_from_slice(if matches!(value, Value::Bytes(_)) { b"\"\\" } else { b"\"" });
            value.write_text(out);
            out.push(b'"');
        }
    }
}

fn wide_decimal(units: i256, scale: usize, out: &mut Vec<u8>) -> &str {
    out.clear();
    write!(out, "{units}").expect("a vector takes any number");
    let sign = usize::from(units.is_negative());
    let zeros = (scale + 1).saturating_sub(out.len() - sign);
    out.splice(sign..sign, std::iter::repeat_n(b'0', zeros));
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
    text(out)
}

fn fixed<'s>(bytes: &'s [u8], meaning: Meaning, scratch: &'s mut Vec<u8>) -> Read<'s> {
    let word = |at: usize| bytes.as_chunks().0.get(at).copied().map_or(0, u32::from_le_bytes);
    match meaning {
        Meaning::Uuid => Ok(bytes.try_into().map_or(Value::Bytes(bytes), Value::Uuid)),
        Meaning::Interval => Ok(Value::Interval(Interval {
            months: word(0) as i32,
            days: word(1) as i32,
            micros: i64::from(word(2)) * 1000,
        })),
        Meaning::Int96 => {
            let within_day = i64::from(word(1)) << 32 | i64::from(word(0));
            let days = i128::from(word(2) as i32) - JULIAN_DAY_OF_1970;
            Clock::Timestamp.nanoseconds(days * i128::from(DAY) * 1000 + i128::from(within_day), scratch)
        }
        _ => Ok(Value::Bytes(bytes)),
    }
}

impl Clock {
    fn value(self, micros: i64) -> Value<'static> {
        match self {
            Self::Time => Value::Time(micros),
            Self::Timestamp => Value::Timestamp(micros),
            Self::Instant => Value::Instant(micros),
            Self::Duration => Value::Interval(Interval { micros, ..Interval::default() }),
        }
    }

    #[inline]
    fn ticks(self, ticks: i64, unit: TimeUnit, scratch: &mut Vec<u8>) -> Read<'_> {
        let nanoseconds = match unit {
            _ if ticks.unsigned_abs() == i64::MAX as u64 && matches!(self, Self::Timestamp | Self::Instant) => {
                return Ok(self.value(if ticks < 0 { i64::MIN } else { i64::MAX }));
            }
            TimeUnit::Microsecond => return Ok(self.value(ticks)),
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Nanosecond => 1,
        };
        self.nanoseconds(i128::from(ticks) * nanoseconds, scratch)
    }

    /// With digits below the microsecond it becomes text, which only a column that keeps them accepts.
    fn nanoseconds(self, total: i128, scratch: &mut Vec<u8>) -> Read<'_> {
        // A duration is written as a sign and a size, and a moment as a floor and what follows it.
        let backwards = matches!(self, Self::Duration) && total < 0;
        let (micros, finer) =
            if backwards { (total / 1000, -total % 1000) } else { (total.div_euclid(1000), total.rem_euclid(1000)) };
        let too_far = (Value::Decimal { units: total, scale: 9 }, Refusal::OutOfRange);
        let value = self.value(micros.try_into().map_err(|_| too_far)?);
        if finer == 0 {
            return Ok(value);
        }
        nanos::write(value, finer as u32, scratch);
        if backwards && micros == 0 {
            scratch.insert(0, b'-');
        }
        Ok(Value::Text(text(scratch)))
    }
}
