//! Chooses the Parquet type of each incoming column, or takes it from an existing file.

use std::sync::Arc;

use arrow_schema::{DataType, Schema, TimeUnit};
use engine_contract::value::calendar::DAY;
use engine_contract::{Error, Field, Incoming, Limits, Load, Result, Type};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};
use serde::{Deserialize, Serialize};

use super::footer::{Footer, Meaning};
use crate::formats::declared::{MOST_DIGITS, declared, has_nanoseconds, in_source_file, spell};
use crate::formats::invert;
use crate::store::Stored;

/// For a decimal with no declared size: what Spark and Hive use.
const USUAL_DECIMAL: Type = Type::Decimal { precision: 38, scale: 18 };

/// A column of a new file. Times may have 3, 6 or 9 digits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewColumn {
    name: String,
    ty: Type,
    nullable: bool,
}

pub fn new_column(column: &Incoming) -> Result<(NewColumn, Field)> {
    let chosen = declared(column)?.or(in_source_file(column));
    let unit = |digits: u8| if chosen.is_some() { digits.max(3).next_multiple_of(3) } else { 6 };
    let ty = match chosen.unwrap_or(column.source.ty) {
        Type::Int { bits, signed } => Type::Int { bits: bits.max(8).next_power_of_two(), signed },
        Type::Numeric => USUAL_DECIMAL,
        Type::Decimal { precision, scale } if precision.max(scale) <= MOST_DIGITS => {
            Type::Decimal { precision: precision.max(scale), scale }
        }
        limited @ Type::Text { .. } if chosen.is_some() => limited,
        Type::Decimal { .. } | Type::Text { .. } | Type::Interval { .. } | Type::Other | Type::Any => Type::TEXT,
        Type::Time { digits } => Type::Time { digits: unit(digits) },
        Type::Timestamp { digits } => Type::Timestamp { digits: unit(digits) },
        Type::Instant { digits } => Type::Instant { digits: unit(digits) },
        other => other,
    };
    // Readers expect optional columns, and a later append may bring a NULL; but a file's own schema is kept.
    let nullable = column.source.nullable || in_source_file(column).is_none();
    Ok((NewColumn { name: column.name.clone(), ty, nullable }, Field { nullable, ..field(&column.name, ty) }))
}

fn field(name: &str, ty: Type) -> Field {
    let limits = match ty {
        Type::Float32 | Type::Float64 => Limits::default(),
        Type::Time { .. } => Limits { range: Some((0, DAY - 1)), ..Limits::default() },
        Type::Decimal { .. } | Type::Date | Type::Timestamp { .. } | Type::Instant { .. } => {
            Limits { no_nan: true, no_infinity: true, ..Limits::default() }
        }
        _ => Limits::default(),
    };
    Field { limits, ..Field::new(name, if has_nanoseconds(ty) { Type::TEXT } else { ty }, spell(ty)) }
}

/// For each column of the file the incoming column that fills it, and the field of each incoming column.
pub fn follow(file: &Stored, load: &Load) -> Result<(Vec<Option<usize>>, Vec<Field>)> {
    let (footer, shown) = (Footer::read(file)?, file.path.display().to_string());
    let own = footer.columns();
    let positions = load.match_columns(&shown, &own.iter().map(|column| &*column.name).collect::<Vec<_>>())?;
    let order = invert(&positions, own.len());
    let mut fields = Vec::new();
    for ((column, stored), filled) in own.iter().zip(footer.schema.fields()).zip(&order) {
        let (name, ty) = (&column.name, stored.data_type());
        let writable = footer.original.columns().get(column.leaf).zip(footer.meanings.get(column.leaf)).is_some_and(
            |(leaf, meaning)| {
                matches!(meaning, Meaning::Plain | Meaning::Uuid | Meaning::Json)
                    && !(ty.is_decimal() && leaf.physical_type() == Physical::BYTE_ARRAY)
                    && leaf.logical_type_ref() != Some(&LogicalType::Enum)
            },
        );
        let Some(logical) = column.ty.filter(|_| writable && !ty.is_nested() && *ty != DataType::Float16) else {
            return Err(Error::new(format!(
                "cannot append to `{shown}`: the engine does not write the type of `{name}`"
            ))
            .help("append to another path, or use `mode: replace`"));
        };
        if filled.is_none() && !column.nullable {
            return Err(Error::new(format!("`{shown}` needs a value in `{name}`, and the job has no such column"))
                .help("add the column with `from.query`, or map one to it with `to.rename`"));
        }
        let mut field = Field { nullable: column.nullable, exists: true, ..field(name, logical) };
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

pub fn descriptor(columns: &[NewColumn]) -> Result<SchemaDescriptor, ParquetError> {
    let fields =
        columns.iter().map(|column| arrow_schema::Field::new(&column.name, stored(column.ty), column.nullable));
    let converted = ArrowSchemaConverter::new().convert(&Schema::new(fields.collect::<Vec<_>>()))?;
    // Arrow's own types cannot say these two.
    let annotate = |(node, column): (&TypePtr, &NewColumn)| {
        let leaf = Node::primitive_type_builder(node.name(), node.get_physical_type());
        let leaf = leaf.with_repetition(node.get_basic_info().repetition());
        match column.ty {
            Type::Uuid => leaf.with_length(16).with_logical_type(Some(LogicalType::Uuid)).build().map(Arc::new),
            Type::Json => leaf.with_logical_type(Some(LogicalType::Json)).build().map(Arc::new),
            _ => Ok(node.clone()),
        }
    };
    let nodes = converted.root_schema().get_fields().iter().zip(columns).map(annotate).collect::<Result<_, _>>()?;
    Ok(SchemaDescriptor::new(Node::group_type_builder("schema").with_fields(nodes).build()?.into()))
}
