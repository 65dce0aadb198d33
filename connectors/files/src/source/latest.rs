//! Reads a set of files without the rows whose keys a later file has too, or under `sqoop.last_wins` a later row.
//!
//! Both reads take whole rows, so that they reject the same ones, and a row that is rejected displaces no other.

use std::sync::{Arc, Mutex};

use arrow_array::BooleanArray;
use async_trait::async_trait;
use engine_contract::batch::{digest, unbuilt};
use engine_contract::sorter::{Sorted, Sorter, no_scratch};
use engine_contract::{Batch, Layout, Notes, Result};

use super::FileSet;
use crate::formats::Outlet;
use crate::pipeline::blocking;
use crate::store::net::locked;

struct Keys {
    layout: Arc<Layout>,
    /// The two halves of a key's hash, how many files follow the row's, and its number among all rows.
    entries: Arc<Mutex<Sorter<4>>>,
    files_left: u64,
    /// Each row counts as a file of its own.
    by_row: bool,
    rows: u64,
}

#[async_trait]
impl Outlet for Keys {
    async fn send(&mut self, batch: Batch) -> Result<()> {
        let (layout, entries, file, first) = (self.layout.clone(), self.entries.clone(), self.files_left, self.rows);
        let by_row = self.by_row;
        self.rows += batch.rows as u64;
        blocking(move || {
            let (cells, mut entries, mut key) = (batch.cells(&layout)?, locked(&entries), Vec::new());
            for row in 0..batch.rows {
                let hash = digest(layout.key.iter().map(|at| &cells[*at]), row, &mut key);
                let number = first + row as u64;
                entries
                    .add([(hash >> 64) as u64, hash as u64, if by_row { !number } else { file }, number])
                    .map_err(no_scratch)?;
            }
            Ok(())
        })
        .await
    }
}

/// The numbers of the rows that give way, and how many they are.
fn displaced(entries: Sorter<4>) -> std::io::Result<(Sorted<1>, u64)> {
    let (mut entries, mut rows, mut count) = (entries.sorted()?, Sorter::default(), 0);
    while let Some(latest) = entries.take()? {
        while let Some([.., file, row]) = entries.take_if(|entry| entry[..2] == latest[..2])? {
            // A key that the last file has twice is for the target to refuse.
            if file != latest[2] {
                rows.add([row])?;
                count += 1;
            }
        }
    }
    Ok((rows.sorted()?, count))
}

struct Skip<'a> {
    displaced: Arc<Mutex<Sorted<1>>>,
    rows: u64,
    out: &'a mut dyn Outlet,
}

#[async_trait]
impl Outlet for Skip<'_> {
    async fn send(&mut self, batch: Batch) -> Result<()> {
        let (displaced, first, end) = (self.displaced.clone(), self.rows, self.rows + batch.rows as u64);
        self.rows = end;
        let batch = blocking(move || {
            let (mut displaced, mut kept) = (locked(&displaced), vec![true; batch.rows]);
            while let Some([row]) = displaced.take_if(|[row]| *row < end).map_err(no_scratch)? {
                kept[(row - first) as usize] = false;
            }
            let rows = arrow_select::filter::filter_record_batch(batch.arrow()?, &BooleanArray::from(kept));
            Ok(Batch { rejects: batch.rejects, ..Batch::from(rows.map_err(unbuilt)?) })
        });
        self.out.send(batch.await?).await
    }
}

pub async fn read(
    set: &FileSet,
    by_row: bool,
    layout: &Arc<Layout>,
    out: &mut dyn Outlet,
    notes: &Notes,
) -> Result<()> {
    let mut keys =
        Keys { layout: layout.clone(), entries: Arc::default(), files_left: set.members.len() as u64, by_row, rows: 0 };
    for member in &set.members {
        keys.files_left -= 1;
        member.read(None, layout, &mut keys, notes).await?;
    }
    let entries = std::mem::take(&mut *locked(&keys.entries));
    let (displaced, count) = blocking(move || displaced(entries).map_err(no_scratch)).await?;
    if count > 0 {
        let later = if by_row { "that comes later" } else { "in a file whose name comes later" };
        notes.warn(format!("{count} row(s) gave way to a row with the same key {later}"));
    }
    let mut skip = Skip { displaced: Arc::new(displaced.into()), rows: 0, out };
    for member in &set.members {
        member.read(None, layout, &mut skip, notes).await?;
    }
    Ok(())
}
