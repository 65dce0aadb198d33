//! Reads stripes into batches of the target's types.

use std::sync::{Arc, mpsc};

use arrow_array::RecordBatch;
use arrow_schema::{Fields, Schema};
use engine_contract::batch::BATCH_BYTES;
use engine_contract::{Batch, Layout, Notes, Result};
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::StripeFooter;
use orc_rust::schema::RootDataType;
use orc_rust::stripe::{Stripe, StripeMetadata};
use prost::Message;

use super::Input;
use super::fractions::mend;
use super::guard::{Checked, Fault, damaged, guarded};
use super::lengths;
use super::tail::{Tail, decoded, stored, unpack};
use crate::formats::arrow::Converter;
use crate::formats::records::{CHUNK_ROWS, send_all};
use crate::formats::scalars::{Era, Shift};
use crate::formats::{Outlet, Section};
use crate::pipeline::{Feed, Pipeline};
use crate::store::Opened;

pub async fn read(
    input: &Input,
    section: Option<Section>,
    layout: &Arc<Layout>,
    out: &mut dyn Outlet,
    notes: &Notes,
) -> Result<()> {
    let (input, layout, (used, eras)) = (input.clone(), layout.clone(), mpsc::channel());
    let batches = Pipeline::start(move |feed| {
        let (tail, opened) = (Tail::read(&input.file)?, input.file.open()?);
        let Section { range, first: mut row } = section.unwrap_or(Section::WHOLE);
        for stripe in tail.metadata.stripe_metadatas().iter().take(range.end as usize).skip(range.start as usize) {
            let (zone, mut checked) = guarded(&input.file, || without_zone(&opened, &tail, stripe))?;
            let shift = Era::zone(zone.as_deref(), &input.file)?.map_or(Shift::None, Shift::Orc);
            let [plain, zoned] = [Shift::None, shift].map(|shift| Era::new(tail.is_julian(), shift).map(Arc::new));
            [&plain, &zoned].into_iter().flatten().for_each(|era| drop(used.send(era.clone())));
            let leaves = tail.leaves(plain, zoned);
            let (own, has_schema) = (tail.columns(&input.names, &leaves), !input.names.is_empty());
            let converter = Converter::new(&input.file, &own, leaves, has_schema, layout.clone())?.into();
            decode(&input, &tail, (stripe, &mut checked), converter, row, feed)?;
            row += stripe.number_of_rows();
        }
        Ok(())
    });
    send_all(batches, out).await?;
    eras.try_iter().for_each(|era| era.report(notes));
    Ok(())
}

/// Takes the writer's zone out of a stripe. `orc-rust` panics on Java's names, and knows no zone's rules after 2099.
fn without_zone(file: &Opened, tail: &Tail, stripe: &StripeMetadata) -> Result<(Option<String>, Checked), Fault> {
    let bytes = file.range(stripe.footer_offset(), stripe.footer_length() as usize)?;
    let mut footer: StripeFooter = unpack(bytes, &tail.metadata)?;
    lengths::check(file, tail, &footer, stripe.offset())?;
    let zone = footer.writer_timezone.take();
    let replaced = stored(footer.encode_to_vec(), tail.metadata.compression().is_some());
    Ok((zone, Checked { file: file.clone(), replaced: Some((stripe.footer_offset(), replaced.into())) }))
}

/// As many as the file's average row makes a batch of.
fn batch_rows(tail: &Tail) -> usize {
    let bytes = tail.footer.statistics.iter().map(|column| {
        let text = column.string_statistics.as_ref().map(|own| own.sum());
        let content = text.or(column.binary_statistics.as_ref().map(|own| own.sum())).unwrap_or(0);
        content as f64 + column.number_of_values() as f64 * 8.0
    });
    let each = bytes.sum::<f64>() / tail.metadata.number_of_rows() as f64;
    ((BATCH_BYTES as f64 / each.max(1.0)) as usize).clamp(1, CHUNK_ROWS)
}

fn decode(
    Input { file, .. }: &Input,
    tail: &Tail,
    (stripe, checked): (&StripeMetadata, &mut Checked),
    converter: Arc<Converter>,
    first_row: u64,
    feed: &Feed<Batch>,
) -> Result<()> {
    let root = tail.metadata.root_data_type();
    let indices = Vec::from_iter(converter.roots.iter().map(|at| root.children()[*at].data_type().column_index()));
    let mut open = |root: &RootDataType| -> Result<_, Fault> {
        let projected = root.project(&ProjectionMask::roots(root, indices.clone()));
        let fields: Fields = projected.create_arrow_schema(&Default::default()).fields().iter().map(decoded).collect();
        let held = Stripe::new(checked, &tail.metadata, &projected, stripe)?;
        Ok(NaiveStripeDecoder::new(held, Schema::new(fields).into(), batch_rows(tail))?)
    };
    let (mut batches, mut seconds) =
        guarded(file, || Ok((open(root)?, tail.in_seconds()?.as_ref().map(open).transpose()?)))?;
    let mut next = || {
        let Some(batch) = batches.next().transpose()? else { return Ok(None) };
        let Some(seconds) = seconds.as_mut().and_then(Iterator::next).transpose()?.filter(|_| batch.num_columns() > 0)
        else {
            return Ok(Some(batch));
        };
        let arrays = batch.columns().iter().zip(seconds.columns()).map(|(own, seconds)| mend(own, seconds));
        Ok(Some(RecordBatch::try_new(batch.schema(), arrays.collect::<Result<_, _>>()?)?))
    };
    let (mut row, mut values) = (first_row, vec![0; indices.len()]);
    while let Some(batch) = guarded(file, &mut next)? {
        for (count, array) in values.iter_mut().zip(batch.columns()) {
            *count += (array.len() - array.null_count()) as u64;
        }
        let (converter, first) = (converter.clone(), row);
        row += batch.num_rows() as u64;
        feed.submit(batch.get_array_memory_size(), move || converter.convert(&batch, first))?;
    }
    // `orc-rust` takes a damaged stream of NULLs for one with none.
    let miscounted = indices.iter().zip(values).zip(&converter.roots).any(|((index, count), at)| {
        let counted = stripe.column_statistics().get(*index).filter(|own| own.has_null());
        counted.is_some_and(|own| own.number_of_values() != count) && !tail.fields[*at].data_type().is_nested()
    });
    if miscounted || row - first_row != stripe.number_of_rows() {
        return Err(damaged(file, "a stripe does not hold the values that it counts"));
    }
    Ok(())
}
