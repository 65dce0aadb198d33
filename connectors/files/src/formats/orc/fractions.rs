//! Mends the timestamps before 1970 that pyarrow writes, whose fraction is negative.
//!
//! `orc-rust` takes the fraction for unsigned, and so adds centuries. Decoding the whole seconds again, as integers,
//! shows which values it did that to.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef, Decimal128Array, make_array};
use arrow_schema::DataType;

use super::guard::Fault;

const SECOND: i128 = 1_000_000_000;
/// 2015-01-01.
const EPOCH: i128 = 1_420_070_400;

/// `seconds` is the same column, with integers for its timestamps.
pub fn mend(array: &ArrayRef, seconds: &ArrayRef) -> Result<ArrayRef, Fault> {
    if let (DataType::Decimal128(..), DataType::Int64) = (array.data_type(), seconds.data_type()) {
        let (totals, seconds) = (array.as_primitive::<Decimal128Type>(), seconds.as_primitive::<Int64Type>());
        let mended = totals.iter().zip(seconds.values()).map(|(total, seconds)| {
            let whole = (i128::from(*seconds) + EPOCH) * SECOND;
            // The package has taken a second off those before 1970, and the fraction has 61 bits.
            let fraction = total? - whole + if whole < 0 { SECOND } else { 0 };
            if fraction < 2 * SECOND { total } else { Some(whole + i128::from((fraction as i64) << 3 >> 3)) }
        });
        return Ok(make_array(Decimal128Array::from_iter(mended).with_data_type(array.data_type().clone()).into()));
    }
    if array.data_type() == seconds.data_type() {
        return Ok(array.clone());
    }
    let (data, seconds) = (array.to_data(), seconds.to_data());
    let pairs = data.child_data().iter().zip(seconds.child_data());
    let children =
        pairs.map(|(own, seconds)| Ok(mend(&make_array(own.clone()), &make_array(seconds.clone()))?.to_data()));
    let children = children.collect::<Result<_, Fault>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}
