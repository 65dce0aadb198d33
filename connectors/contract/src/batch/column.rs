//! Builds one Arrow array, admitting only values that its field stores unchanged.

mod quick;

use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNanoType,
    Time64MicrosecondType, TimestampMicrosecondType, UInt64Type,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, PrimitiveArray, StringArray,
};
use arrow_buffer::{IntervalMonthDayNano, NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};

use crate::value::calendar::DAY;
use crate::value::decimal::POWERS;
use crate::value::{convert, tagged};
use crate::{Field, Interval, Refusal, Type, Value};

/// A decimal column that admits NaN holds it as this, which no 38 digits reach.
pub(super) const PACKED_NAN: i128 = i128::MAX;

/// Text and bytes, end to end.
struct Heap {
    offsets: Vec<i32>,
    data: Vec<u8>,
}

impl Heap {
    #[inline(always)]
    fn close(&mut self) -> Result<(), Refusal> {
        let Ok(end) = i32::try_from(self.data.len()) else {
            self.data.truncate(self.offsets.last().map_or(0, |start| *start as usize));
            return Err(Refusal::TooLong);
        };
        self.offsets.push(end);
        Ok(())
    }
}

enum Store {
    Bool(Vec<bool>),
    /// Unsigned 64-bit values are held by their bits.
    Int(Vec<i64>),
    Float32(Vec<f32>),
    Float64(Vec<f64>),
    Decimal(Vec<i128>, u8),
    WideDecimal(Heap),
    /// Text up to this many bytes can break no limit but the one on NUL bytes.
    Text(Heap, Option<usize>),
    Bytes(Heap),
    Tagged(Heap),
    Date(Vec<i32>),
    Time(Vec<i64>),
    Moment(Vec<i64>),
    Interval(Vec<IntervalMonthDayNano>),
    Uuid(Vec<[u8; 16]>),
}

pub(super) struct ColumnBuilder {
    field: Field,
    store: Store,
    nulls: NullBufferBuilder,
    least: i128,
    most: i128,
    /// The microseconds that the field's last digit stands for.
    tick: i64,
}

impl ColumnBuilder {
    pub(super) fn new(field: &Field, rows: usize) -> Self {
        let heap = || {
            let mut offsets = Vec::with_capacity(rows + 1);
            offsets.push(0);
            let width = if let Type::Text { max_chars: Some(chars) } = field.ty { chars.min(32) as usize } else { 16 };
            Heap { offsets, data: Vec::with_capacity(rows * width) }
        };
        let store = match (field.ty, field.ty.arrow()) {
            (Type::Bool, _) => Store::Bool(Vec::with_capacity(rows)),
            (Type::Int { .. }, _) => Store::Int(Vec::with_capacity(rows)),
            (Type::Float32, _) => Store::Float32(Vec::with_capacity(rows)),
            (Type::Float64, _) => Store::Float64(Vec::with_capacity(rows)),
            (_, DataType::Decimal128(_, scale)) => Store::Decimal(Vec::with_capacity(rows), scale as u8),
            (Type::Decimal { .. } | Type::Numeric, _) => Store::WideDecimal(heap()),
            (Type::Text { .. } | Type::Json | Type::Other, _) => Store::Text(heap(), plain_length(field)),
            (Type::Bytes, _) => Store::Bytes(heap()),
            (Type::Any, _) => Store::Tagged(heap()),
            (Type::Date, _) => Store::Date(Vec::with_capacity(rows)),
            (Type::Time { .. }, _) => Store::Time(Vec::with_capacity(rows)),
            (Type::Timestamp { .. } | Type::Instant { .. }, _) => Store::Moment(Vec::with_capacity(rows)),
            (Type::Interval { .. }, _) => Store::Interval(Vec::with_capacity(rows)),
            (Type::Uuid, _) => Store::Uuid(Vec::with_capacity(rows)),
        };
        let (least, most) = match (field.limits.range, field.ty) {
            (Some((least, most)), _) => (least.into(), most.into()),
            (_, Type::Int { bits, signed: true }) => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            (_, Type::Int { bits, signed: false }) => (0, (1 << bits) - 1),
            (_, Type::Decimal { precision, .. }) if precision <= Type::PACKED_DIGITS => {
                (1 - POWERS[usize::from(precision)], POWERS[usize::from(precision)] - 1)
            }
            _ => (i128::MIN, i128::MAX),
        };
        let tick = field.ty.tick();
        Self { field: field.clone(), store, nulls: NullBufferBuilder::new(rows), least, most, tick }
    }

    /// On a refusal nothing is added.
    #[inline(always)]
    pub(super) fn push(&mut self, value: Value<'_>) -> Result<(), Refusal> {
        let Self { field, least, most, tick, .. } = self;
        if matches!(value, Value::Null) {
            return field.nullable.then(|| self.push_null()).ok_or(Refusal::Null);
        }
        if field.limits.as_written && matches!(value, Value::Text(text) if convert::respells(text, field.ty)) {
            return Err(Refusal::Respelled);
        }
        let ranged =
            |number: i128| if *least <= number && number <= *most { Ok(number) } else { Err(Refusal::OutOfRange) };
        let whole_ticks =
            |micros: i64| if *tick == 1 || micros % *tick == 0 { Ok(micros) } else { Err(Refusal::Rounded) };
        let infinity = || convert::allow_special(f64::INFINITY, &field.limits);
        match &mut self.store {
            Store::Bool(values) => values.push(convert::boolean(value)?),
            Store::Int(values) => values.push(match convert::units(value, 0) {
                Err(refusal) if field.limits.truth => convert::boolean(value).map_err(|_| refusal)?.into(),
                units => ranged(units?)? as i64,
            }),
            Store::Float32(values) => {
                let number = convert::float32(value)?;
                convert::allow_special(number.into(), &field.limits)?;
                values.push(number);
            }
            Store::Float64(values) => {
                let number = convert::float64(value)?;
                convert::allow_special(number, &field.limits)?;
                values.push(number);
            }
            Store::Decimal(values, scale) => values.push(match convert::units(value, *scale) {
                Err(Refusal::NotFinite) if !field.limits.no_nan && is_nan(value) => PACKED_NAN,
                units => ranged(units?)?,
            }),
            Store::WideDecimal(heap) => {
                convert::wide_decimal(value, field, &mut heap.data)?;
                heap.close()?;
            }
            Store::Text(heap, plain) => {
                match value {
                    Value::Text(text) if is_plain(text, *plain, field) => heap.data.extend_from_slice(text.as_bytes()),
                    _ => push_checked_text(value, field, &mut heap.data)?,
                }
                heap.close()?;
            }
            Store::Bytes(heap) => {
                heap.data.extend_from_slice(convert::bytes(&value, &field.limits)?);
                heap.close()?;
            }
            Store::Tagged(heap) => {
                if let Value::Float32(_) | Value::Float64(_) = value {
                    convert::allow_special(convert::float64(value)?, &field.limits)?;
                }
                tagged::write(value, &mut heap.data);
                heap.close()?;
            }
            Store::Date(values) => values.push(match convert::date(value)? {
                days @ (i32::MIN | i32::MAX) => infinity().map(|()| days)?,
                days => ranged(days.into())? as i32,
            }),
            Store::Time(values) => values.push(ranged(whole_ticks(convert::time(value)?)?.into())? as i64),
            Store::Moment(values) => values.push(match convert::moment(value)? {
                micros @ (i64::MIN | i64::MAX) => infinity().map(|()| micros)?,
                micros => ranged(whole_ticks(micros)?.into())? as i64,
            }),
            Store::Interval(values) => {
                let Interval { months, mut days, mut micros } = convert::interval(value)?;
                if field.limits.range.is_some() {
                    if months != 0 {
                        return Err(Refusal::OutOfRange);
                    }
                    (days, micros) = (0, ranged(i128::from(days) * i128::from(DAY) + i128::from(micros))? as i64);
                }
                let nanoseconds = whole_ticks(micros)?.checked_mul(1000).ok_or(Refusal::OutOfRange)?;
                values.push(IntervalMonthDayNano { months, days, nanoseconds });
            }
            Store::Uuid(values) => values.push(convert::uuid(value)?),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    pub(super) fn push_null(&mut self) {
        match &mut self.store {
            Store::Bool(values) => values.push(false),
            Store::Int(values) | Store::Time(values) | Store::Moment(values) => values.push(0),
            Store::Float32(values) => values.push(0.0),
            Store::Float64(values) => values.push(0.0),
            Store::Decimal(values, _) => values.push(0),
            Store::WideDecimal(heap) | Store::Text(heap, _) | Store::Bytes(heap) | Store::Tagged(heap) => {
                heap.offsets.push(heap.data.len() as i32);
            }
            Store::Date(values) => values.push(0),
            Store::Interval(values) => values.push(IntervalMonthDayNano::ZERO),
            Store::Uuid(values) => values.push([0; 16]),
        }
        self.nulls.append_null();
    }

    pub(super) fn bytes(&self) -> usize {
        match &self.store {
            Store::WideDecimal(heap) | Store::Text(heap, _) | Store::Bytes(heap) | Store::Tagged(heap) => {
                heap.data.len() + heap.offsets.len() * 4
            }
            Store::Decimal(..) | Store::Interval(_) | Store::Uuid(_) => self.nulls.len() * 16,
            _ => self.nulls.len() * 8,
        }
    }

    pub(super) fn finish(mut self) -> Result<ArrayRef, ArrowError> {
        let (ty, nulls) = (self.field.ty.arrow(), self.nulls.finish());
        Ok(match self.store {
            Store::Bool(values) => Arc::new(BooleanArray::new(values.into(), nulls)),
            Store::Int(values) => match ty {
                DataType::Int16 => primitive::<Int16Type>(values.iter().map(|n| *n as i16).collect(), nulls, ty),
                DataType::Int32 => primitive::<Int32Type>(values.iter().map(|n| *n as i32).collect(), nulls, ty),
                DataType::UInt64 => primitive::<UInt64Type>(values.iter().map(|n| *n as u64).collect(), nulls, ty),
                _ => primitive::<Int64Type>(values, nulls, ty),
            },
            Store::Float32(values) => primitive::<Float32Type>(values, nulls, ty),
            Store::Float64(values) => primitive::<Float64Type>(values, nulls, ty),
            Store::Decimal(values, _) => primitive::<Decimal128Type>(values, nulls, ty),
            Store::WideDecimal(heap) | Store::Text(heap, _) => {
                Arc::new(StringArray::try_new(OffsetBuffer::new(heap.offsets.into()), heap.data.into(), nulls)?)
            }
            Store::Bytes(heap) | Store::Tagged(heap) => {
                Arc::new(BinaryArray::try_new(OffsetBuffer::new(heap.offsets.into()), heap.data.into(), nulls)?)
            }
            Store::Date(values) => primitive::<Date32Type>(values, nulls, ty),
            Store::Time(values) => primitive::<Time64MicrosecondType>(values, nulls, ty),
            Store::Moment(values) => primitive::<TimestampMicrosecondType>(values, nulls, ty),
            Store::Interval(values) => primitive::<IntervalMonthDayNanoType>(values, nulls, ty),
            Store::Uuid(values) => Arc::new(FixedSizeBinaryArray::try_new(16, values.into_flattened().into(), nulls)?),
        })
    }
}

fn primitive<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>, ty: DataType) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty))
}

fn is_nan(value: Value<'_>) -> bool {
    convert::not_finite(value).is_some_and(f64::is_nan)
}

fn plain_length(field: &Field) -> Option<usize> {
    let limits = &field.limits;
    let max_chars = match field.ty {
        Type::Json => return None,
        Type::Text { max_chars } => max_chars.map(u64::from),
        _ => None,
    };
    let longest = max_chars.into_iter().chain(limits.max_bytes).min().map_or(usize::MAX, |bytes| bytes as usize);
    (limits.labels.is_none() && limits.fraction_digits.is_none()).then_some(longest)
}

#[inline(always)]
fn is_plain(text: &str, plain_length: Option<usize>, field: &Field) -> bool {
    let limits = &field.limits;
    plain_length.is_some_and(|longest| text.len() <= longest)
        && !(limits.no_nul && text.as_bytes().contains(&0))
        && !(limits.no_trailing_space && text.ends_with(' '))
        && (limits.max_char.is_none() || text.is_ascii())
}

#[inline(never)]
fn push_checked_text(value: Value<'_>, field: &Field, out: &mut Vec<u8>) -> Result<(), Refusal> {
    let start = out.len();
    match value {
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
        _ => value.write_text(out),
    }
    let text = str::from_utf8(&out[start..]).map_err(|_| Refusal::NotUtf8);
    text.and_then(|text| convert::check_text(text, field)).inspect_err(|_| out.truncate(start))
}
