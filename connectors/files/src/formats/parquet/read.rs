//! Reads row groups into batches of the target's types.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Schema};
use engine_contract::batch::BATCH_BYTES;
use engine_contract::{Batch, BatchBuilder, Field, Layout, Limits, Result, Type};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Encoding;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::footer::{Described, Footer, Meaning, damaged};
use super::values::Values;
use crate::formats::columns::positions;
use crate::formats::{Outlet, Section};
use crate::pipeline::{Feed, Pipeline};
use crate::store::Stored;

const MOST_ROWS: usize = 8192;

pub async fn read(file: &Stored, section: Option<Section>, layout: &Arc<Layout>, out: &mut dyn Outlet) -> Result<()> {
    let (file, layout) = (file.clone(), layout.clone());
    let mut batches = Pipeline::start(move |feed| decode(Converter::new(file, layout)?.into(), section, feed));
    while let Some(batch) = batches.next().await? {
        out.send(batch).await?;
    }
    Ok(())
}

/// Pages are read as they are decoded, so this runs on the reading thread, and no column chunk is held whole.
fn decode(converter: Arc<Converter>, section: Option<Section>, feed: &Feed<Batch>) -> Result<()> {
    let Converter { file, footer, roots, .. } = &*converter;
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
            .with_batch_size(batch_rows.clamp(1, MOST_ROWS));
        for decoded in reader.build().map_err(|error| damaged(file, error))? {
            for (batch, bytes) in cut(&decoded.map_err(|error| damaged(file, error))?) {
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
    let fields = footer.schema.fields().iter().zip(footer.columns()).map(|(field, column)| {
        let unbounded = group.columns().get(column.leaf).is_some_and(|chunk| {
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

struct Converter {
    file: Stored,
    footer: Footer,
    layout: Arc<Layout>,
    /// The columns that are decoded, in the file's order.
    roots: Vec<usize>,
    /// For each column of the layout, its position among those.
    columns: Vec<(usize, Described)>,
}

impl Converter {
    fn new(file: Stored, layout: Arc<Layout>) -> Result<Self> {
        let footer = Footer::read(&file)?;
        let own = footer.columns();
        let names: Vec<&str> = own.iter().map(|column| &*column.name).collect();
        let positions = positions(&file, &names, layout.columns.iter().map(|column| &*column.name))?;
        let mut roots = positions.clone();
        roots.sort_unstable();
        roots.dedup();
        let columns = positions.iter().map(|at| (roots.partition_point(|root| root < at), own[*at].clone())).collect();
        Ok(Self { file, footer, layout, roots, columns })
    }

    fn convert(&self, decoded: &RecordBatch, first_row: u64) -> Result<Batch> {
        let mut arrays: Vec<ArrayRef> = self.columns.iter().map(|(at, _)| decoded.column(*at).clone()).collect();
        let passes = |column: usize| {
            let described = &self.columns[column].1;
            let plain = matches!(self.footer.meanings.get(described.leaf), Some(Meaning::Plain | Meaning::Uuid));
            plain && passes(&arrays[column], described.ty, &self.layout.fields[column])
        };
        let rebuilt: Vec<usize> = (0..arrays.len()).filter(|column| !passes(*column)).collect();
        if !rebuilt.is_empty() {
            let mut part = self.layout.only(&rebuilt);
            part.policy.set_aside = false;
            let Ok(built) = self.build(&arrays, &rebuilt, &part.into(), first_row) else {
                // Only the whole layout can name the row, or set it aside.
                return self.build(&arrays, &Vec::from_iter(0..arrays.len()), &self.layout, first_row);
            };
            rebuilt.iter().zip(built.arrow()?.columns()).for_each(|(column, array)| arrays[*column] = array.clone());
        }
        Batch::of_arrays(&self.layout, arrays)
    }

    fn build(&self, arrays: &[ArrayRef], columns: &[usize], layout: &Arc<Layout>, first_row: u64) -> Result<Batch> {
        let values = |column: &usize| {
            let meanings = self.footer.meanings.get(self.columns[*column].1.leaf..).unwrap_or_default();
            Values::new(&arrays[*column], &mut meanings.iter())
        };
        let values = columns.iter().map(values).collect::<Result<Vec<_>>>()?;
        let rows = arrays.first().map_or(0, |array| array.len());
        let (mut builder, mut scratch) = (BatchBuilder::new(layout, rows), Vec::new());
        for row in 0..rows {
            for (column, values) in values.iter().enumerate() {
                match values.get(row, &mut scratch) {
                    Ok(value) => builder.push(column, value),
                    Err((shown, refusal)) => builder.refuse(column, shown, refusal),
                }
            }
            let place = || format!("{}, row {}", self.file.path.display(), first_row + row as u64);
            builder.end_row().map_err(|error| error.detail("file", place()))?;
        }
        builder.finish()
    }
}

/// Whether the builder would give this array back as it is.
fn passes(array: &ArrayRef, ty: Option<Type>, field: &Field) -> bool {
    if *array.data_type() != field.ty.arrow() || (!field.nullable && array.null_count() > 0) {
        return false;
    }
    let limits = &field.limits;
    // The outermost values stand for infinities, which the builder judges.
    let within = |outermost: i64| {
        let (least, most) = limits.range.unwrap_or((i64::MIN, i64::MAX));
        least.max(1 - outermost)..=most.min(outermost - 1)
    };
    match field.ty {
        Type::Text { max_chars } if ty == Some(Type::TEXT) => {
            let texts = array.as_string::<i32>();
            let longest = max_chars.map(u64::from).into_iter().chain(limits.max_bytes).min();
            !limits.no_trailing_space
                && limits.labels.is_none()
                && longest.is_none_or(|most| texts.offsets().lengths().all(|length| length as u64 <= most))
                && !(limits.no_nul && memchr::memchr(0, texts.value_data()).is_some())
                && (limits.max_char.is_none() || texts.is_ascii())
        }
        _ if ty != Some(field.ty) => false,
        Type::Date => {
            let range = within(i32::MAX.into());
            array.as_primitive::<Date32Type>().values().iter().all(|days| range.contains(&i64::from(*days)))
        }
        Type::Timestamp { .. } | Type::Instant { .. } => {
            let range = within(i64::MAX);
            array.as_primitive::<TimestampMicrosecondType>().values().iter().all(|micros| range.contains(micros))
        }
        Type::Bool | Type::Uuid => true,
        Type::Int { .. } | Type::Decimal { .. } => limits.range.is_none(),
        Type::Float32 | Type::Float64 | Type::Bytes => *limits == Limits::default(),
        _ => false,
    }
}
