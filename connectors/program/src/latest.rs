//! Keeps the last row of each key, since a row that changes during a run may be sent twice.

use std::io;
use std::sync::Arc;

use arrow_array::BooleanArray;
use engine_contract::batch::{digest, unbuilt};
use engine_contract::sorter::{Sorted, Sorter, no_scratch};
use engine_contract::{Batch, Layout, Notes, Result, Value};

use crate::source::Spool;

pub fn each(
    spool: &dyn Spool,
    layout: &Arc<Layout>,
    key: &[usize],
    notes: &Notes,
    take: &mut dyn FnMut(Batch) -> Result<()>,
) -> Result<()> {
    let (mut displaced, count) = displaced(hashes(spool, layout, key)?).map_err(no_scratch)?;
    if count == 0 {
        return spool.each(layout, take);
    }
    notes.warn(format!("{count} row(s) gave way to a later row with the same key"));
    let mut first = 0;
    spool.each(layout, &mut |batch| {
        let numbers = first..first + batch.rows as u64;
        first = numbers.end;
        let kept = numbers.map(|number| Ok(displaced.take_if(|[next]| *next == number)?.is_none()));
        let kept = BooleanArray::from(kept.collect::<io::Result<Vec<bool>>>().map_err(no_scratch)?);
        let rows = arrow_select::filter::filter_record_batch(batch.arrow()?, &kept).map_err(unbuilt)?;
        take(Batch { rejects: batch.rejects, ..rows.into() })
    })
}

/// Each row's key as a hash, and its number. All columns are read, so that both reads set the same rows aside.
fn hashes(spool: &dyn Spool, layout: &Arc<Layout>, key: &[usize]) -> Result<Sorter<3>> {
    let (mut sorter, mut number, mut scratch) = (Sorter::default(), 0, Vec::new());
    spool.each(layout, &mut |batch| {
        let cells = batch.cells(layout)?;
        for row in 0..batch.rows {
            let own = key.iter().map(|column| &cells[*column]);
            // NULL equals no other key.
            if own.clone().all(|cells| cells.get(row) != Value::Null) {
                let hash = digest(own, row, &mut scratch);
                sorter.add([(hash >> 64) as u64, hash as u64, number]).map_err(no_scratch)?;
            }
            number += 1;
        }
        Ok(())
    })?;
    Ok(sorter)
}

/// The numbers of the rows whose key comes again, and how many they are.
fn displaced(hashes: Sorter<3>) -> io::Result<(Sorted<1>, u64)> {
    let (mut hashes, mut numbers, mut count) = (hashes.sorted()?, Sorter::default(), 0);
    while let Some(mut entry) = hashes.take()? {
        while let Some(later) = hashes.take_if(|next| next[..2] == entry[..2])? {
            numbers.add([entry[2]])?;
            (entry, count) = (later, count + 1);
        }
    }
    Ok((numbers.sorted()?, count))
}
