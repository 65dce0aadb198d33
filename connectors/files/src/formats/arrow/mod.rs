//! What Parquet and ORC share: both are decoded into Arrow arrays, which become batches of the target's types.

mod convert;
mod values;

use std::sync::Arc;

use arrow_schema::{DataType, TimeUnit};
use engine_contract::Type;

use super::scalars::{Clock, Era};
pub use convert::Converter;

/// What a leaf holds, where its Arrow type does not say.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Meaning {
    #[default]
    Plain,
    Int96,
    Interval,
    Uuid,
    Json,
    /// An integer that counts these.
    Ticks(TimeUnit, Clock),
    /// A decimal that counts seconds, with nine digits after the point.
    Seconds(Clock),
}

/// A column that holds no other.
#[derive(Debug, Clone, Default)]
pub struct Leaf {
    pub meaning: Meaning,
    pub era: Option<Arc<Era>>,
}

/// Appends the types of the leaves below `ty`, in their order.
pub fn leaves(ty: &DataType, out: &mut Vec<DataType>) {
    match ty {
        DataType::Struct(fields) => fields.iter().for_each(|field| leaves(field.data_type(), out)),
        DataType::Union(fields, _) => fields.iter().for_each(|(_, field)| leaves(field.data_type(), out)),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => leaves(item.data_type(), out),
        DataType::Dictionary(_, values) => leaves(values, out),
        leaf => out.push(leaf.clone()),
    }
}

/// The columns of a file, each with the index of its first leaf.
pub fn columns(fields: &arrow_schema::Fields, known: &[Leaf]) -> Vec<(super::columns::Described, usize)> {
    let mut all = Vec::new();
    let described = fields.iter().map(|field| {
        let leaf = all.len();
        leaves(field.data_type(), &mut all);
        let ty = logical(field.data_type(), known.get(leaf).map_or(Meaning::Plain, |leaf| leaf.meaning));
        (super::columns::Described { name: field.name().clone(), ty, nullable: field.is_nullable() }, leaf)
    });
    described.collect()
}

fn logical(ty: &DataType, meaning: Meaning) -> Option<Type> {
    Some(match (ty, meaning) {
        (DataType::Null, _) => return None,
        _ if ty.is_nested() => Type::Json,
        (_, Meaning::Int96) => Type::Timestamp { digits: 6 },
        (_, Meaning::Interval) => Type::Interval { digits: 6 },
        (_, Meaning::Uuid) => Type::Uuid,
        (_, Meaning::Json) => Type::Json,
        (_, Meaning::Ticks(unit, clock)) => clock.ty(unit),
        (_, Meaning::Seconds(clock)) => clock.ty(TimeUnit::Microsecond),
        (DataType::Boolean, _) => Type::Bool,
        _ if ty.is_integer() => Type::Int { bits: ty.primitive_width()? as u8 * 8, signed: ty.is_signed_integer() },
        (DataType::Float16 | DataType::Float32, _) => Type::Float32,
        (DataType::Float64, _) => Type::Float64,
        (DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale), _) => {
            Type::Decimal { precision: (*precision).into(), scale: scale.unsigned_abs().into() }
        }
        (DataType::Binary | DataType::FixedSizeBinary(_), _) => Type::Bytes,
        (DataType::Date32, _) => Type::Date,
        (DataType::Time32(unit) | DataType::Time64(unit), _) => Clock::Time.ty(*unit),
        (DataType::Timestamp(unit, zone), _) => Clock::moment(zone.is_some()).ty(*unit),
        _ => Type::TEXT,
    })
}
