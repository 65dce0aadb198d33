//! Reads the rows that share a cursor's value with a mark, and passes on only those that no run has loaded.
//!
//! They are read with their own types, so that their hashes do not depend on the target, and converted afterwards.

use std::collections::HashMap;
use std::sync::Arc;

use engine_contract::handoff::{self, Sender};
use engine_contract::{Batch, BatchBuilder, Cells, Layout, Read, Reader, Result};
use serde::{Deserialize, Serialize};

use crate::pump::pump;

/// Positions are among the read's columns, which begin with those of the task.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Sieve {
    /// The hashes of the rows that are loaded, one for each, over the columns `known_by`.
    pub known: Vec<u64>,
    pub known_by: Vec<usize>,
    /// Pass no row, and only look.
    pub closed: bool,
    /// Hash every row over these columns, for the next mark.
    pub remember_by: Option<Vec<usize>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sifted {
    pub remembered: Vec<u64>,
    /// Known rows that were not met again.
    pub vanished: usize,
    /// Rows that were not known, of a sieve that knew some.
    pub strangers: usize,
}

impl Sifted {
    pub fn add(&mut self, other: Self) {
        self.remembered.extend(other.remembered);
        self.vanished += other.vanished;
        self.strangers += other.strangers;
    }
}

fn hash(cells: &[Cells<'_>], by: &[usize], row: usize, scratch: &mut Vec<u8>) -> u64 {
    scratch.clear();
    by.iter().for_each(|column| cells[*column].write_identity(row, scratch));
    xxhash_rust::xxh3::xxh3_64(scratch)
}

impl Sieve {
    pub async fn extract(
        &self,
        reader: &mut dyn Reader,
        read: &Read,
        layout: &Arc<Layout>,
        out: &mut Sender,
    ) -> Result<Sifted> {
        let (mut raw, receiver) = handoff::channel(out.budget());
        let extract = async move {
            reader.extract(read, &mut raw).await?;
            raw.end().await
        };
        let (mut sifted, mut unmet) = (Sifted::default(), HashMap::<u64, usize>::new());
        self.known.iter().for_each(|hash| *unmet.entry(*hash).or_default() += 1);
        pump(extract, receiver, async |input| {
            while let Some(parcel) = input.next().await? {
                let passed = self.sift(&parcel.batch, &read.layout, layout, &mut unmet, &mut sifted)?;
                drop(parcel);
                out.send(passed).await?;
            }
            Ok(())
        })
        .await?;
        Ok(Sifted { vanished: unmet.values().sum(), ..sifted })
    }

    fn sift(
        &self,
        batch: &Batch,
        raw: &Layout,
        layout: &Arc<Layout>,
        unmet: &mut HashMap<u64, usize>,
        sifted: &mut Sifted,
    ) -> Result<Batch> {
        let cells = batch.cells(raw)?;
        let (mut builder, mut scratch) = (BatchBuilder::new(layout, batch.rows), Vec::new());
        for row in 0..batch.rows {
            sifted.remembered.extend(self.remember_by.as_ref().map(|by| hash(&cells, by, row, &mut scratch)));
            if let Some(left @ 1..) = unmet.get_mut(&hash(&cells, &self.known_by, row, &mut scratch)) {
                *left -= 1;
                continue;
            }
            sifted.strangers += usize::from(!self.known.is_empty());
            if !self.closed {
                (0..layout.fields.len()).for_each(|column| builder.push_rare(column, cells[column].get(row)));
                builder.end_row()?;
            }
        }
        builder.finish()
    }
}
