//! Reads the values of a decoded column. Nested ones become JSON.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, BinaryArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, StringArray, StringViewArray, UnionArray,
};
use arrow_buffer::{NullBuffer, i256};
use arrow_schema::{DataType, TimeUnit};
use engine_contract::value::calendar::DAY;
use engine_contract::{Error, Interval, Result, Value};

use super::{Leaf, Meaning};
use crate::formats::scalars::{Clock, Era, JULIAN_DAY_OF_1970, Scalar, Unfit, json, text, wide_decimal};

/// A column, downcast once.
pub struct Values<'a> {
    nulls: Option<&'a NullBuffer>,
    kind: Kind<'a>,
    era: Option<&'a Era>,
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
    Seconds(&'a [i128], Clock),
    Union(&'a UnionArray, Vec<(i8, Values<'a>)>),
    List(&'a [i32], Box<Values<'a>>),
    Map(&'a [i32], Box<[Values<'a>; 2]>),
    Struct(Vec<(&'a str, Values<'a>)>),
}

fn slice<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
    array.as_primitive::<T>().values()
}

impl<'a> Values<'a> {
    /// `leaves` begins at the column's first leaf.
    pub fn new(array: &'a dyn Array, leaves: &mut std::slice::Iter<'a, Leaf>) -> Result<Self> {
        let mut era = None;
        let kind = match array.data_type() {
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Kind::List(list.value_offsets(), Self::new(list.values(), leaves)?.into())
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Kind::Map(
                    map.value_offsets(),
                    [Self::new(map.keys(), leaves)?, Self::new(map.values(), leaves)?].into(),
                )
            }
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let members = members.map(|(field, column)| Ok((field.name().as_str(), Self::new(column, leaves)?)));
                Kind::Struct(members.collect::<Result<_>>()?)
            }
            DataType::Union(fields, _) => {
                let union = array.as_union();
                let choices = fields.iter().map(|(id, _)| Ok((id, Self::new(union.child(id), leaves)?)));
                Kind::Union(union, choices.collect::<Result<_>>()?)
            }
            _ => {
                let leaf = leaves.next();
                era = leaf.and_then(|leaf| leaf.era.as_deref());
                Self::leaf(array, leaf.map_or(Meaning::Plain, |leaf| leaf.meaning))?
            }
        };
        Ok(Self { nulls: array.nulls(), kind, era })
    }

    fn leaf(array: &'a dyn Array, meaning: Meaning) -> Result<Kind<'a>> {
        Ok(match array.data_type() {
            DataType::Null => Kind::Null,
            DataType::Boolean => Kind::Bool(array.as_boolean()),
            DataType::Int8 => Kind::Int8(slice::<Int8Type>(array)),
            DataType::Int16 => Kind::Int16(slice::<Int16Type>(array)),
            DataType::Int32 => Kind::Int32(slice::<Int32Type>(array)),
            DataType::Int64 => match meaning {
                Meaning::Ticks(unit, clock) => Kind::Ticks(slice::<Int64Type>(array), unit, clock),
                _ => Kind::Int64(slice::<Int64Type>(array)),
            },
            DataType::UInt8 => Kind::UInt8(slice::<UInt8Type>(array)),
            DataType::UInt16 => Kind::UInt16(slice::<UInt16Type>(array)),
            DataType::UInt32 => Kind::UInt32(slice::<UInt32Type>(array)),
            DataType::UInt64 => Kind::UInt64(slice::<UInt64Type>(array)),
            DataType::Float16 => Kind::Float16(slice::<Float16Type>(array)),
            DataType::Float32 => Kind::Float32(slice::<Float32Type>(array)),
            DataType::Float64 => Kind::Float64(slice::<Float64Type>(array)),
            DataType::Decimal128(_, scale) => match meaning {
                Meaning::Seconds(clock) => Kind::Seconds(slice::<Decimal128Type>(array), clock),
                _ => Kind::Decimal(slice::<Decimal128Type>(array), *scale as u8),
            },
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
                Kind::Ticks(ticks, *unit, Clock::moment(zone.is_some()))
            }
            other => return Err(Error::new(format!("cannot read values of type {other}"))),
        })
    }

    /// A value that must be spelled out is written into `scratch`.
    #[inline(always)]
    pub fn get<'s>(&'s self, row: usize, scratch: &'s mut Vec<u8>) -> Scalar<'s> {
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
            Kind::Fixed(array, meaning) => return fixed(array.value(row), meaning, self.era, scratch),
            // DuckDB writes its infinities as the greatest value and its negation.
            Kind::Date(values) if values[row] == -i32::MAX => Value::Date(i32::MIN),
            Kind::Date(values) => Value::Date(self.era.map_or(Ok(values[row]), |era| era.date(values[row]))?),
            Kind::Millis(values) => Value::Time(i64::from(values[row]) * 1000),
            Kind::Ticks(values, unit, clock) => return clock.ticks(values[row], unit, self.era, scratch),
            Kind::Seconds(values, clock) => return clock.nanoseconds(values[row], self.era, scratch),
            Kind::List(..) | Kind::Map(..) | Kind::Struct(_) | Kind::Union(..) => {
                scratch.clear();
                self.write_json(row, scratch, &mut Vec::new())?;
                // A union has no NULLs but those of its choices.
                if scratch == b"null" { Value::Null } else { Value::Text(text(scratch)) }
            }
        })
    }

    fn write_json(&self, row: usize, out: &mut Vec<u8>, scratch: &mut Vec<u8>) -> Result<(), Unfit> {
        let present = self.nulls.is_none_or(|nulls| nulls.is_valid(row));
        let range = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.kind {
            Kind::List(offsets, items) if present => {
                out.push(b'[');
                for item in range(offsets) {
                    items.write_json(item, out, scratch)?;
                    out.push(b',');
                }
                json::close(out, b']');
            }
            Kind::Map(offsets, entries) if present => {
                out.push(b'{');
                for entry in range(offsets) {
                    let start = out.len();
                    entries[0].write_json(entry, out, scratch)?;
                    json::into_name(start, out);
                    entries[1].write_json(entry, out, scratch)?;
                    out.push(b',');
                }
                json::close(out, b'}');
            }
            Kind::Struct(members) if present => {
                out.push(b'{');
                for (name, member) in members {
                    json::name(name, out);
                    member.write_json(row, out, scratch)?;
                    out.push(b',');
                }
                json::close(out, b'}');
            }
            Kind::Union(union, choices) => match choices.iter().find(|(id, _)| *id == union.type_id(row)) {
                Some((_, choice)) => choice.write_json(union.value_offset(row), out, scratch)?,
                None => json::scalar(Value::Null, out),
            },
            _ => json::scalar(self.get(row, scratch)?, out),
        }
        Ok(())
    }
}

fn fixed<'s>(bytes: &'s [u8], meaning: Meaning, era: Option<&Era>, scratch: &'s mut Vec<u8>) -> Scalar<'s> {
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
            let days = i128::from(word(2) as i32) - i128::from(JULIAN_DAY_OF_1970);
            Clock::Timestamp.nanoseconds(days * i128::from(DAY) * 1000 + i128::from(within_day), era, scratch)
        }
        _ => Ok(Value::Bytes(bytes)),
    }
}
