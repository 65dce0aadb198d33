//! Turns a batch's array into the Arrow type that its Parquet column is written from.
//!
//! The builder has already checked each value against the column's field, so the narrowing casts here are exact.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{ArrayRef, FixedSizeBinaryArray, PrimitiveArray};
use arrow_buffer::i256;
use arrow_schema::{DataType, TimeUnit};
use engine_contract::Refusal;
use engine_contract::value::calendar::DAY;

use crate::formats::scalars::{JULIAN_DAY_OF_1970, nanos};

/// The row of a value that does not fit, and why.
type Refused = (usize, Refusal);

pub fn to_stored(array: &ArrayRef, stored: &DataType) -> Result<ArrayRef, Refused> {
    use DataType::{Time32, Time64, Timestamp, Utf8};
    let mut scratch = String::new();
    Ok(match (array.data_type(), stored) {
        (from, to) if from == to => array.clone(),
        (DataType::Int16, DataType::Int8) => map::<Int16Type, Int8Type>(array, stored, |number| number as i8),
        (DataType::Int16, DataType::UInt8) => map::<Int16Type, UInt8Type>(array, stored, |number| number as u8),
        (DataType::Int32, DataType::UInt16) => map::<Int32Type, UInt16Type>(array, stored, |number| number as u16),
        (DataType::Int64, DataType::UInt32) => map::<Int64Type, UInt32Type>(array, stored, |number| number as u32),
        (DataType::Decimal128(..), DataType::Decimal256(..)) => {
            map::<Decimal128Type, Decimal256Type>(array, stored, i256::from_i128)
        }
        (Time64(_), Time32(_)) => {
            map::<Time64MicrosecondType, Time32MillisecondType>(array, stored, |micros| (micros / 1000) as i32)
        }
        (Timestamp(..), Timestamp(TimeUnit::Millisecond, _)) => {
            map::<TimestampMicrosecondType, TimestampMillisecondType>(array, stored, |micros| micros / 1000)
        }
        (Utf8, Time64(TimeUnit::Nanosecond)) => {
            parse::<Time64NanosecondType>(array, stored, |text| nanos::read(text, true, &mut scratch))?
        }
        (Utf8, Timestamp(TimeUnit::Nanosecond, _)) => {
            parse::<TimestampNanosecondType>(array, stored, |text| nanos::read(text, false, &mut scratch))?
        }
        // A wide decimal is text with exactly the column's scale.
        (Utf8, DataType::Decimal256(..)) => parse::<Decimal256Type>(array, stored, |text| {
            scratch.clear();
            scratch.extend(text.split('.'));
            i256::from_string(&scratch)
        })?,
        (DataType::Binary, DataType::FixedSizeBinary(bytes)) => {
            let fixed = FixedSizeBinaryArray::try_from_sparse_iter_with_size(array.as_binary::<i32>().iter(), *bytes);
            Arc::new(fixed.map_err(|_| (0, Refusal::Mismatch))?)
        }
        (Timestamp(..), DataType::FixedSizeBinary(12)) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>().values();
            fixed(array, 12, micros.iter().flat_map(|micros| int96(*micros, 0)).collect())
        }
        (Utf8, DataType::FixedSizeBinary(12)) => {
            let nanos = parse::<Int64Type>(array, &DataType::Int64, |text| nanos::read(text, false, &mut scratch))?;
            let nanos = nanos.as_primitive::<Int64Type>().values().iter();
            fixed(array, 12, nanos.flat_map(|nanos| int96(nanos.div_euclid(1000), nanos.rem_euclid(1000))).collect())
        }
        (DataType::Decimal128(..), DataType::FixedSizeBinary(bytes @ ..=32)) => {
            let units = array.as_primitive::<Decimal128Type>().values().iter();
            let wide = |units: &i128| i256::from_i128(*units).to_be_bytes().into_iter().skip(32 - *bytes as usize);
            fixed(array, *bytes, units.flat_map(wide).collect())
        }
        _ => return Err((0, Refusal::Mismatch)),
    })
}

fn fixed(like: &ArrayRef, width: i32, bytes: Vec<u8>) -> ArrayRef {
    Arc::new(FixedSizeBinaryArray::new(width, bytes.into(), like.nulls().cloned()))
}

/// The nanoseconds of the day, and then the Julian day.
fn int96(micros: i64, nanos: i64) -> impl Iterator<Item = u8> {
    let day = (micros.div_euclid(DAY) + JULIAN_DAY_OF_1970) as i32;
    (micros.rem_euclid(DAY) * 1000 + nanos).to_le_bytes().into_iter().chain(day.to_le_bytes())
}

fn map<F: ArrowPrimitiveType, T: ArrowPrimitiveType>(
    array: &ArrayRef,
    stored: &DataType,
    convert: impl Fn(F::Native) -> T::Native,
) -> ArrayRef {
    Arc::new(array.as_primitive::<F>().unary::<_, T>(convert).with_data_type(stored.clone()))
}

fn parse<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    stored: &DataType,
    mut read: impl FnMut(&str) -> Option<T::Native>,
) -> Result<ArrayRef, Refused> {
    let texts = array.as_string::<i32>().iter().enumerate();
    let values = texts
        .map(|(row, text)| text.map_or(Ok(Default::default()), |text| read(text).ok_or((row, Refusal::OutOfRange))));
    let values = values.collect::<Result<Vec<_>, _>>()?;
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), array.nulls().cloned()).with_data_type(stored.clone())))
}
