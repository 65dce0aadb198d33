//! Reads the rows that share a cursor's value with a mark, and passes on only those that no run has loaded.
//!
//! They are read with their own types, so that their hashes do not depend on the target, and converted afterwards.

use std::collections::HashMap;
use std::sync::Arc;

use engine_contract::{Batch, BatchBuilder, Cells, Layout, Result};
use serde::{Deserialize, Serialize};

/// Positions are among the read's columns, which begin with those of `layout`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sieve {
    /// What the rows that pass are converted to.
    pub layout: Arc<Layout>,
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
    /// Rows that left the source and never reached the handoff, as rejects.
    pub set_aside: u64,
}

impl Sifted {
    pub fn add(&mut self, other: Self) {
        self.remembered.extend(other.remembered);
        self.vanished += other.vanished;
        self.strangers += other.strangers;
        self.set_aside += other.set_aside;
    }
}

/// A sieve at work.
pub(crate) struct Sifter<'a> {
    sieve: &'a Sieve,
    seed: u64,
    unmet: HashMap<u64, usize>,
    sifted: Sifted,
}

impl<'a> Sifter<'a> {
    pub fn new(sieve: &'a Sieve, seed: u64) -> Self {
        let mut unmet = HashMap::new();
        sieve.known.iter().for_each(|hash| *unmet.entry(*hash).or_default() += 1);
        Self { sieve, seed, unmet, sifted: Sifted::default() }
    }

    pub fn sift(&mut self, mut batch: Batch, raw: &Layout) -> Result<Batch> {
        let Self { sieve, seed, unmet, sifted } = self;
        let (rejects, cells) = (std::mem::take(&mut batch.rejects), batch.cells(raw)?);
        let (mut builder, mut scratch) = (BatchBuilder::new(&sieve.layout, batch.rows), Vec::new());
        let mut hash = |cells: &[Cells<'_>], by: &[usize], row: usize| {
            scratch.clear();
            by.iter().for_each(|column| cells[*column].write_identity(row, &mut scratch));
            xxhash_rust::xxh3::xxh3_64_with_seed(&scratch, *seed)
        };
        for row in 0..batch.rows {
            sifted.remembered.extend(sieve.remember_by.as_ref().map(|by| hash(&cells, by, row)));
            if let Some(left @ 1..) = unmet.get_mut(&hash(&cells, &sieve.known_by, row)) {
                *left -= 1;
                continue;
            }
            sifted.strangers += usize::from(!sieve.known.is_empty());
            if !sieve.closed {
                (0..sieve.layout.fields.len()).for_each(|column| builder.push_rare(column, cells[column].get(row)));
                builder.end_row()?;
            }
        }
        let mut passed = builder.finish()?;
        passed.rejects.extend(rejects);
        Ok(passed)
    }

    pub fn finish(self) -> Sifted {
        Sifted { vanished: self.unmet.values().sum(), ..self.sifted }
    }
}
