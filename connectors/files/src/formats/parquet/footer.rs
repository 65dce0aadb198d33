//! Reads a file's footer, and says what each of its columns means.
//!
//! Columns are decoded in their plainest Arrow types, whatever the writer held them in. INT96 and INTERVAL are decoded
//! as their 12 bytes, because the `parquet` crate would drop nanoseconds or far years from one, and months from the other.

use std::sync::Arc;

use arrow_schema::{DataType, Schema, TimeUnit};
use engine_contract::{Error, Result};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{CompressionCodec, ConvertedType, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type as Node, TypePtr};

use crate::formats::arrow::{self, Leaf, Meaning};
use crate::formats::columns::Described;
use crate::formats::panics::{self, Fault};
use crate::formats::records;
use crate::formats::scalars::Clock;
use crate::store::Stored;

pub const AVRO_SCHEMA: &str = "parquet.avro.schema";

pub struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    /// The schema as the file has it.
    pub original: Arc<SchemaDescriptor>,
    /// The types that it is decoded in.
    pub schema: Arc<Schema>,
    pub leaves: Vec<Leaf>,
}

pub fn damaged(file: &Stored, error: impl std::fmt::Display) -> Error {
    records::damaged(file, "Parquet", error)
}

pub fn guarded<T>(file: &Stored, decode: impl FnOnce() -> Result<T, Fault>) -> Result<T> {
    panics::catch(decode).map_err(|error| damaged(file, error))
}

impl Footer {
    pub fn read(stored: &Stored) -> Result<Self> {
        let file = stored.open()?;
        let read = || -> Result<Self, Fault> {
            let metadata = Arc::new(match super::claims::checked_footer(&file)? {
                Some(footer) => ParquetMetaDataReader::decode_metadata(&footer)?,
                None => ParquetMetaDataReader::new().parse_and_finish(&file)?,
            });
            let is_miscounted = |group: &RowGroupMetaData| {
                let mut flat = group.columns().iter().filter(|chunk| chunk.column_descr().max_rep_level() == 0);
                group.num_rows() < 0 || (group.num_rows() == 0 && flat.any(|chunk| chunk.num_values() > 0))
            };
            if metadata.row_groups().iter().any(is_miscounted) {
                return Err("a row group does not hold the rows that the footer counts".into());
            }
            let original = metadata.file_metadata().schema_descr_ptr();
            let mut hints = Vec::new();
            if let Ok(hinted) = parquet_to_arrow_schema(&original, metadata.file_metadata().key_value_metadata()) {
                hinted.fields().iter().for_each(|field| arrow::leaves(field.data_type(), &mut hints));
            }
            let leaves = original
                .columns()
                .iter()
                .enumerate()
                .map(|(at, leaf)| Leaf { meaning: meaning(leaf, hints.get(at)), era: None });
            let leaves = leaves.collect();
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let plain = plain(&original.root_schema_ptr())?;
            let reader = match plain == original.root_schema_ptr() {
                true => ArrowReaderMetadata::try_new(metadata, options)?,
                false => {
                    ArrowReaderMetadata::load(&file, options.with_parquet_schema(SchemaDescriptor::new(plain).into()))?
                }
            };
            Ok(Self { metadata: reader.metadata().clone(), original, schema: reader.schema().clone(), leaves })
        };
        let mut footer = guarded(stored, read)?;
        footer.find_eras(stored)?;
        Ok(footer)
    }

    /// Sqoop's dates and times are plain numbers, which only the Avro schema in the footer explains.
    pub fn with_sqoops_times(mut self, is_sqoops: bool) -> Self {
        let pairs = self.metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let mut schemas = pairs.filter(|pair| is_sqoops && [AVRO_SCHEMA, "avro.schema"].contains(&&*pair.key));
        let schema = schemas.find_map(|pair| serde_json::from_str::<serde_json::Value>(pair.value.as_ref()?).ok());
        for field in schema.iter().flat_map(|schema| schema["fields"].as_array()).flatten() {
            let clock = match field["sqlType"].as_str() {
                Some("91" | "93") => Clock::Timestamp,
                Some("92") => Clock::Time,
                _ => continue,
            };
            for (column, leaf) in self.original.columns().iter().zip(&mut self.leaves) {
                let is_plain =
                    column.physical_type() == Physical::INT64 && column.converted_type() == ConvertedType::NONE;
                if is_plain && field["name"] == column.path().string() {
                    leaf.meaning = Meaning::Ticks(TimeUnit::Millisecond, clock);
                }
            }
        }
        self
    }

    pub fn uses(&self, codec: CompressionCodec) -> bool {
        let mut chunks = self.metadata.row_groups().iter().flat_map(|group| group.columns());
        chunks.all(|chunk| chunk.compression_codec() == codec)
    }

    /// Each with the index of its first leaf.
    pub fn columns(&self) -> Vec<(Described, usize)> {
        arrow::columns(self.schema.fields(), &self.leaves)
    }
}

fn meaning(leaf: &ColumnDescriptor, hint: Option<&DataType>) -> Meaning {
    match (leaf.logical_type_ref(), leaf.converted_type(), hint) {
        _ if leaf.physical_type() == Physical::INT96 => Meaning::Int96,
        (Some(LogicalType::Uuid), ..) => Meaning::Uuid,
        (Some(LogicalType::Json), ..) | (_, ConvertedType::JSON, _) => Meaning::Json,
        (_, ConvertedType::INTERVAL, _) => Meaning::Interval,
        (.., Some(DataType::Duration(unit))) => Meaning::Ticks(*unit, Clock::Duration),
        (None, ConvertedType::NONE, Some(DataType::Timestamp(unit, zone))) => {
            Meaning::Ticks(*unit, Clock::moment(zone.is_some()))
        }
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
