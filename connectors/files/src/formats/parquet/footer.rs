//! Reads a file's footer, and says what each of its columns means.
//!
//! Columns are decoded in their plainest Arrow types, whatever the writer held them in. INT96 and INTERVAL are decoded
//! as their 12 bytes, because the `parquet` crate would drop nanoseconds or far years from one, and months from the other.

use std::sync::Arc;

use arrow_schema::{DataType, Schema, TimeUnit};
use engine_contract::{Error, Result, Type};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{CompressionCodec, ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type as Node, TypePtr};

use crate::store::Stored;

/// What a leaf holds, where its Arrow type does not say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Plain,
    Int96,
    Interval,
    Uuid,
    Json,
    Duration(TimeUnit),
    /// A timestamp that only the writer's Arrow schema tells from an integer, and whether it has a zone.
    Timestamp(TimeUnit, bool),
}

#[derive(Debug, Clone)]
pub struct Described {
    pub name: String,
    /// `None` for a column of nothing but NULLs, as pyarrow writes one. Times may have 9 digits.
    pub ty: Option<Type>,
    pub nullable: bool,
    /// The index of its first leaf.
    pub leaf: usize,
}

pub struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    /// The schema as the file has it.
    pub original: Arc<SchemaDescriptor>,
    /// The types that it is decoded in.
    pub schema: Arc<Schema>,
    pub meanings: Vec<Meaning>,
}

pub fn damaged(file: &Stored, error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot read `{}` as Parquet: {error}", file.path.display()))
        .help("it may be truncated or damaged, or in another format")
}

impl Footer {
    pub fn read(stored: &Stored) -> Result<Self> {
        let file = stored.open()?;
        let read = || -> Result<Self, ParquetError> {
            let metadata = Arc::new(ParquetMetaDataReader::new().parse_and_finish(&file)?);
            let original = metadata.file_metadata().schema_descr_ptr();
            let mut hints = Vec::new();
            if let Ok(hinted) = parquet_to_arrow_schema(&original, metadata.file_metadata().key_value_metadata()) {
                hinted.fields().iter().for_each(|field| leaves(field.data_type(), &mut hints));
            }
            let meanings =
                original.columns().iter().enumerate().map(|(at, leaf)| meaning(leaf, hints.get(at))).collect();
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let plain = plain(&original.root_schema_ptr())?;
            let reader = match plain == original.root_schema_ptr() {
                true => ArrowReaderMetadata::try_new(metadata, options)?,
                false => {
                    ArrowReaderMetadata::load(&file, options.with_parquet_schema(SchemaDescriptor::new(plain).into()))?
                }
            };
            Ok(Self { metadata: reader.metadata().clone(), original, schema: reader.schema().clone(), meanings })
        };
        read().map_err(|error| damaged(stored, error))
    }

    pub fn uses(&self, codec: CompressionCodec) -> bool {
        let mut chunks = self.metadata.row_groups().iter().flat_map(|group| group.columns());
        chunks.all(|chunk| chunk.compression_codec() == codec)
    }

    pub fn columns(&self) -> Vec<Described> {
        let mut all = Vec::new();
        let described = self.schema.fields().iter().map(|field| {
            let leaf = all.len();
            leaves(field.data_type(), &mut all);
            let ty = logical(field.data_type(), self.meanings.get(leaf).copied().unwrap_or(Meaning::Plain));
            Described { name: field.name().clone(), ty, nullable: field.is_nullable(), leaf }
        });
        described.collect()
    }
}

fn leaves(ty: &DataType, out: &mut Vec<DataType>) {
    match ty {
        DataType::Struct(fields) => fields.iter().for_each(|field| leaves(field.data_type(), out)),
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

fn meaning(leaf: &ColumnDescriptor, hint: Option<&DataType>) -> Meaning {
    match (leaf.logical_type_ref(), leaf.converted_type(), hint) {
        _ if leaf.physical_type() == Physical::INT96 => Meaning::Int96,
        (Some(LogicalType::Uuid), ..) => Meaning::Uuid,
        (Some(LogicalType::Json), ..) | (_, ConvertedType::JSON, _) => Meaning::Json,
        (_, ConvertedType::INTERVAL, _) => Meaning::Interval,
        (.., Some(DataType::Duration(unit))) => Meaning::Duration(*unit),
        (None, ConvertedType::NONE, Some(DataType::Timestamp(unit, zone))) => Meaning::Timestamp(*unit, zone.is_some()),
        _ => Meaning::Plain,
    }
}

/// The same tree, with INT96 and INTERVAL as bytes and ENUM as text.
fn plain(node: &TypePtr) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    if let Node::GroupType { basic_info, fields } = &**node {
        let fields = fields.iter().map(plain).collect::<Result<_, _>>()?;
        return Ok(Node::GroupType { basic_info: basic_info.clone(), fields }.into());
    }
    let leaf = |physical| Node::primitive_type_builder(info.name(), physical).with_repetition(info.repetition());
    if node.get_physical_type() == Physical::INT96 || info.converted_type() == ConvertedType::INTERVAL {
        Ok(leaf(Physical::FIXED_LEN_BYTE_ARRAY).with_length(12).build()?.into())
    } else if info.converted_type() == ConvertedType::ENUM {
        Ok(leaf(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)).build()?.into())
    } else {
        Ok(node.clone())
    }
}

fn digits(unit: TimeUnit) -> u8 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

fn logical(ty: &DataType, meaning: Meaning) -> Option<Type> {
    let moment = |unit, zoned| match zoned {
        true => Type::Instant { digits: digits(unit) },
        false => Type::Timestamp { digits: digits(unit) },
    };
    Some(match (ty, meaning) {
        (DataType::Null, _) => return None,
        _ if ty.is_nested() => Type::Json,
        (_, Meaning::Int96) => Type::Timestamp { digits: 6 },
        (_, Meaning::Interval | Meaning::Duration(_)) => Type::Interval { digits: 6 },
        (_, Meaning::Uuid) => Type::Uuid,
        (_, Meaning::Json) => Type::Json,
        (_, Meaning::Timestamp(unit, zoned)) => moment(unit, zoned),
        (DataType::Boolean, _) => Type::Bool,
        _ if ty.is_integer() => Type::Int { bits: ty.primitive_width()? as u8 * 8, signed: ty.is_signed_integer() },
        (DataType::Float16 | DataType::Float32, _) => Type::Float32,
        (DataType::Float64, _) => Type::Float64,
        (DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale), _) => {
            Type::Decimal { precision: (*precision).into(), scale: scale.unsigned_abs().into() }
        }
        (DataType::Binary | DataType::FixedSizeBinary(_), _) => Type::Bytes,
        (DataType::Date32, _) => Type::Date,
        (DataType::Time32(unit) | DataType::Time64(unit), _) => Type::Time { digits: digits(*unit) },
        (DataType::Timestamp(unit, zone), _) => moment(*unit, zone.is_some()),
        _ => Type::TEXT,
    })
}
