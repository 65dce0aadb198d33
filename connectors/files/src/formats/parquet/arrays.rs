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

use super::nanos;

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
        _ => return Err((0, Refusal::Mismatch)),
    })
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
