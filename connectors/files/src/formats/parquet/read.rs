//! Reads row groups into batches of the target's types.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Schema};
use engine_contract::batch::BATCH_BYTES;
use engine_contract::{Batch, Layout, Notes, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Encoding;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::Input;
use super::footer::{Footer, damaged, guarded};
use crate::formats::arrow::Converter;
use crate::formats::records::{CHUNK_ROWS, send_all};
use crate::formats::{Outlet, Section};
use crate::pipeline::{Feed, Pipeline, blocking};

pub async fn read(
    input: &Input,
    section: Option<Section>,
    layout: &Arc<Layout>,
    out: &mut dyn Outlet,
    notes: &Notes,
) -> Result<()> {
    let (input, layout) = (input.clone(), layout.clone());
    let (input, footer) = blocking(move || Footer::read(&input.file).map(|footer| (input, footer))).await?;
    let footer = footer.with_sqoops_times(input.is_sqoops);
    let leaves = footer.leaves.clone();
    send_all(Pipeline::start(move |feed| decode(&input, &footer, section, layout, feed)), out).await?;
    leaves.iter().filter_map(|leaf| leaf.era.as_ref()).for_each(|era| era.report(notes));
    Ok(())
}

/// Pages are read as they are decoded, so this runs on the reading thread, and no column chunk is held whole.
fn decode(
    Input { file, has_schema, .. }: &Input,
    footer: &Footer,
    section: Option<Section>,
    layout: Arc<Layout>,
    feed: &Feed<Batch>,
) -> Result<()> {
    let converter = Arc::new(Converter::new(file, &footer.columns(), footer.leaves.clone(), *has_schema, layout)?);
    let roots = &converter.roots;
    let groups = footer.metadata.row_groups();
    let Section { range, first: mut row } = section.unwrap_or(Section { range: 0..groups.len() as u64, first: 1 });
    let mask = ProjectionMask::roots(footer.metadata.file_metadata().schema_descr(), roots.iter().copied());
    for (index, group) in groups.iter().enumerate().take(range.end as usize).skip(range.start as usize) {
        let chunks = group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
        let bytes: u64 = chunks.map(|(_, chunk)| decoded_size(chunk)).sum();
        let (rows, end) = (group.num_rows().unsigned_abs(), row + group.num_rows().unsigned_abs());
        let batch_rows = (BATCH_BYTES as u64 / (bytes / rows.max(1)).max(1)) as usize;
        let options = ArrowReaderOptions::new().with_schema(decoding_schema(footer, group));
        let metadata =
            ArrowReaderMetadata::try_new(footer.metadata.clone(), options).map_err(|error| damaged(file, error))?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file.open()?, metadata)
            .with_row_groups(vec![index])
            .with_projection(mask.clone())
            .with_batch_size(batch_rows.clamp(1, CHUNK_ROWS));
        let mut batches = guarded(file, || Ok(reader.build()?))?;
        while let Some(decoded) = guarded(file, || Ok(batches.next().transpose()?))? {
            for (batch, bytes) in cut(&decoded) {
                let (converter, first) = (converter.clone(), row);
                row += batch.num_rows() as u64;
                feed.submit(bytes, move || converter.convert(&batch, first))?;
            }
        }
        if row != end {
            return Err(damaged(file, "a row group does not hold the rows that the footer counts"));
        }
    }
    Ok(())
}

fn decoded_size(chunk: &ColumnChunkMetaData) -> u64 {
    let content = chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size());
    content.unsigned_abs().saturating_add(chunk.num_values().unsigned_abs().saturating_mul(8))
}

/// A dictionary can expand without bound, and not every footer says how far. Such columns are decoded as views.
fn decoding_schema(footer: &Footer, group: &RowGroupMetaData) -> Arc<Schema> {
    let fields = footer.schema.fields().iter().zip(footer.columns()).map(|(field, (_, leaf))| {
        let unbounded = group.columns().get(leaf).is_some_and(|chunk| {
            chunk.unencoded_byte_array_data_bytes().is_none()
                && chunk.encodings().any(|used| matches!(used, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY))
        });
        match field.data_type() {
            DataType::Utf8 if unbounded => (**field).clone().with_data_type(DataType::Utf8View).into(),
            DataType::Binary if unbounded => (**field).clone().with_data_type(DataType::BinaryView).into(),
            _ => field.clone(),
        }
    });
    Schema::new(fields.collect::<Vec<_>>()).into()
}

/// Cuts a batch where its views would expand too far. Each piece comes with its rough size.
fn cut(batch: &RecordBatch) -> Vec<(RecordBatch, usize)> {
    let (mut views, mut plain) = (Vec::new(), 0);
    for array in batch.columns() {
        match array.data_type() {
            DataType::Utf8View => views.push(array.as_string_view().views()),
            DataType::BinaryView => views.push(array.as_binary_view().views()),
            _ => plain += array.get_array_memory_size(),
        }
    }
    let (mut pieces, mut start, mut bytes) = (Vec::new(), 0, 0);
    for end in 1..=batch.num_rows() {
        // A view begins with its length.
        bytes += views.iter().map(|views| views[end - 1] as u32 as usize).sum::<usize>();
        if bytes >= BATCH_BYTES || end == batch.num_rows() {
            pieces.push((batch.slice(start, end - start), bytes + plain));
            (start, bytes) = (end, 0);
        }
    }
    pieces
}
