//! Columns that the `parquet` crate cannot write from Arrow: INT96, and decimals in more bytes than they need.
//!
//! Their pages are those of fixed-size bytes, so they are encoded as such and then given their true descriptor.

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as Node, TypePtr};

/// The fewest bytes that hold a decimal of this many digits, with its sign.
pub fn decimal_bytes(precision: i32) -> i32 {
    ((f64::from(precision) * 10f64.log2() + 1.0) / 8.0).ceil() as i32
}

/// The schema that a flat one is encoded under.
pub fn stand_in(schema: &SchemaDescriptor) -> Result<SchemaDescriptor, ParquetError> {
    let node = |node: &TypePtr| {
        let info = node.get_basic_info();
        let length = match **node {
            Node::PrimitiveType { physical_type: Physical::INT96, .. } => 12,
            Node::PrimitiveType { physical_type: Physical::FIXED_LEN_BYTE_ARRAY, type_length, precision, .. }
                if info.converted_type() == ConvertedType::DECIMAL && type_length != decimal_bytes(precision) =>
            {
                type_length
            }
            _ => return Ok(node.clone()),
        };
        let bytes = Node::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY);
        bytes.with_repetition(info.repetition()).with_length(length).build().map(TypePtr::new)
    };
    let nodes = schema.root_schema().get_fields().iter().map(node).collect::<Result<_, _>>()?;
    Ok(SchemaDescriptor::new(Node::group_type_builder(schema.name()).with_fields(nodes).build()?.into()))
}

/// Statistics are left out, since bytes sort otherwise than what they stand for.
pub fn relabel(chunk: &ColumnChunkMetaData, column: ColumnDescPtr) -> Result<ColumnChunkMetaData, ParquetError> {
    if *chunk.column_descr() == *column {
        return Ok(chunk.clone());
    }
    ColumnChunkMetaData::builder(column)
        .set_compression_codec(chunk.compression_codec())
        .set_encodings_mask(*chunk.encodings_mask())
        .set_num_values(chunk.num_values())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_dictionary_page_offset(chunk.dictionary_page_offset())
        .set_data_page_offset(chunk.data_page_offset())
        .build()
}
