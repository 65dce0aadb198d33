//! Chooses the Parquet type of each incoming column, or takes it from an existing file.

use std::sync::Arc;

use arrow_schema::{DataType, Schema, TimeUnit};
use engine_contract::{Field, Incoming, Load, Result, Type};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};
use serde::{Deserialize, Serialize};

use super::footer::Footer;
use super::raw::decimal_bytes;
use crate::formats::arrow::Meaning;
use crate::formats::declared::{finite_field, in_source_file, in_typed_file, start_at};
use crate::formats::hive_type::Planned;
use crate::formats::sqoop::{Record, is_millis};
use crate::formats::{invert, unappendable, unfilled};
use crate::store::Stored;

/// A column of a new file. Times may have 3, 6 or 9 digits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewColumn {
    name: String,
    ty: Type,
    nullable: bool,
}

pub fn sqoop_columns(record: &Record) -> Vec<NewColumn> {
    let column = |(name, field): (&String, &Field)| {
        let ty = match field.ty {
            ty if is_millis(ty) => Type::INT64,
            Type::Numeric => Type::TEXT,
            ty => ty,
        };
        NewColumn { name: name.clone(), ty, nullable: true }
    };
    record.names.iter().zip(&record.fields).map(column).collect()
}

pub fn new_column(column: &Incoming) -> Result<(NewColumn, Field)> {
    let (ty, nullable) = in_typed_file(column)?;
    Ok((NewColumn { name: column.name.clone(), ty, nullable }, Field { nullable, ..finite_field(&column.name, ty) }))
}

/// Hive finds a table's columns in a file by name, so those that nothing fills are left out.
pub fn hive_columns(Planned { order, columns, .. }: &Planned) -> (Vec<NewColumn>, Vec<Option<usize>>) {
    let filled = columns.iter().zip(order).filter(|(_, filled)| filled.is_some());
    filled.map(|((name, ty), filled)| (NewColumn { name: name.clone(), ty: ty.ty(), nullable: true }, *filled)).unzip()
}

/// For each column of the file the incoming column that fills it, and the field of each incoming column.
pub fn follow(file: &Stored, load: &Load) -> Result<(Vec<Option<usize>>, Vec<Field>)> {
    let (footer, shown) = (Footer::read(file)?, file.path.display().to_string());
    let own = footer.columns();
    let positions = load.match_columns(&shown, &own.iter().map(|(column, _)| &*column.name).collect::<Vec<_>>())?;
    let order = invert(&positions, own.len());
    let mut fields = Vec::new();
    for (((column, leaf), stored), filled) in own.iter().zip(footer.schema.fields()).zip(&order) {
        let (name, ty, known) =
            (&column.name, stored.data_type(), footer.leaves.get(*leaf).cloned().unwrap_or_default());
        let plain_from = known.era.as_ref().map(|era| era.plain_from());
        let writable = footer.original.columns().get(*leaf).is_some_and(|leaf| {
            matches!(known.meaning, Meaning::Plain | Meaning::Uuid | Meaning::Json | Meaning::Int96)
                && !(ty.is_decimal() && leaf.physical_type() == Physical::BYTE_ARRAY)
                && leaf.logical_type_ref() != Some(&LogicalType::Enum)
                && plain_from != Some(None)
        });
        let Some(logical) = column.ty.filter(|_| writable && !ty.is_nested() && *ty != DataType::Float16) else {
            return Err(unappendable(&shown, name));
        };
        if filled.is_none() && !column.nullable {
            return Err(unfilled(&shown, name));
        }
        // INT96 says nothing of a zone, and has room for nanoseconds.
        let logical = match filled.map(|at| in_source_file(&load.columns[at]).unwrap_or(load.columns[at].source.ty)) {
            Some(own @ (Type::Instant { digits: 6.. } | Type::Timestamp { digits: 9 }))
                if known.meaning == Meaning::Int96 =>
            {
                own
            }
            _ => logical,
        };
        let mut field = Field { nullable: column.nullable, exists: true, ..finite_field(name, logical) };
        if let Some(first) = plain_from.flatten() {
            start_at(first, &mut field);
        }
        if let (Type::Bytes, DataType::FixedSizeBinary(bytes)) = (logical, ty) {
            (field.limits.min_bytes, field.limits.max_bytes) = (Some(*bytes as u64), Some(*bytes as u64));
        }
        fields.push(field);
    }
    Ok((order, positions.into_iter().map(|position| fields[position].clone()).collect()))
}

fn stored(ty: Type) -> DataType {
    let unit = |digits| match digits {
        ..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    };
    match ty {
        Type::Int { bits: 8, signed: true } => DataType::Int8,
        Type::Int { bits: 8, signed: false } => DataType::UInt8,
        Type::Int { bits: 16, signed: false } => DataType::UInt16,
        Type::Int { bits: 32, signed: false } => DataType::UInt32,
        Type::Decimal { precision, scale } if precision > Type::PACKED_DIGITS => {
            DataType::Decimal256(precision as u8, scale as i8)
        }
        Type::Time { digits: ..=3 } => DataType::Time32(TimeUnit::Millisecond),
        Type::Time { digits } => DataType::Time64(unit(digits)),
        Type::Timestamp { digits } => DataType::Timestamp(unit(digits), None),
        Type::Instant { digits } => DataType::Timestamp(unit(digits), Some("UTC".into())),
        other => other.arrow(),
    }
}

pub fn descriptor(columns: &[NewColumn], for_hive: bool) -> Result<SchemaDescriptor, ParquetError> {
    let fields =
        columns.iter().map(|column| arrow_schema::Field::new(&column.name, stored(column.ty), column.nullable));
    let converted = ArrowSchemaConverter::new().convert(&Schema::new(fields.collect::<Vec<_>>()))?;
    // Arrow's own types cannot say these.
    let annotate = |(node, column): (&TypePtr, &NewColumn)| {
        let repetition = node.get_basic_info().repetition();
        let held_as = |physical| Node::primitive_type_builder(node.name(), physical).with_repetition(repetition);
        let leaf = held_as(node.get_physical_type());
        match column.ty {
            Type::Timestamp { .. } | Type::Instant { .. } if for_hive => held_as(Physical::INT96).build().map(Arc::new),
            Type::Decimal { precision, scale } if for_hive => held_as(Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(decimal_bytes(precision.into()))
                .with_logical_type(node.get_basic_info().logical_type_ref().cloned())
                .with_precision(precision.into())
                .with_scale(scale.into())
                .build()
                .map(Arc::new),
            Type::Uuid => leaf.with_length(16).with_logical_type(Some(LogicalType::Uuid)).build().map(Arc::new),
            Type::Json => leaf.with_logical_type(Some(LogicalType::Json)).build().map(Arc::new),
            _ => Ok(node.clone()),
        }
    };
    let nodes = converted.root_schema().get_fields().iter().zip(columns).map(annotate).collect::<Result<_, _>>()?;
    Ok(SchemaDescriptor::new(Node::group_type_builder("schema").with_fields(nodes).build()?.into()))
}
