//! Loads one split into a run's stage, or into a depot with its note.

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::handoff::Receiver;
use engine_contract::{Layout, Loader, Notes, Receipt, Result};

use super::numbered::Share;
use super::parts::{Parts, padded};
use super::stream::{Staging, Stream, Written};
use crate::formats::Outlet;
use crate::pipeline::blocking;

pub struct PartLoader {
    pub staging: Arc<Staging>,
    pub notes: Notes,
    /// The files of the last load.
    staged: Vec<String>,
}

impl PartLoader {
    pub fn new(staging: Arc<Staging>, notes: Notes) -> Self {
        Self { staging, notes, staged: Vec::new() }
    }
}

#[async_trait]
impl Loader for PartLoader {
    async fn load(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        let whole = Arc::new(self.staging.scheme.whole(layout));
        let (split, numbered) = (input.split, self.staging.numbered.as_ref());
        let begin = |origin| {
            let mut parts = Parts::new(&self.staging, &whole, &self.notes);
            parts.share = Share { split, origin };
            parts
        };
        let (mut parts, mut written, mut rows) = (begin(None), Written::default(), 0);
        let by_origin = numbered.is_some_and(|numbered| numbered.by_origin);
        while let Some(parcel) = input.next().await? {
            if by_origin && parcel.origin != parts.share.origin {
                written.add(std::mem::replace(&mut parts, begin(parcel.origin.clone())).finish().await?);
            }
            rows += parcel.batch.rows as u64;
            parts.send(padded(&parcel.batch, &whole)?).await?;
        }
        written.add(parts.finish().await?);
        if rows == 0 && numbered.is_some() && !by_origin {
            let mut empty = Stream::new(&self.staging, "", &self.notes);
            empty.share.split = split;
            written = empty.write_empty().await?;
        }
        self.staged = written.staged();
        Ok(Receipt { rows, output: serde_json::to_value(written)? })
    }

    async fn end_split(&mut self, split: usize, note: String) -> Result<String> {
        let (stage, staged, copy) = (self.staging.stage.clone(), std::mem::take(&mut self.staged), note.clone());
        if stage.is_depot {
            blocking(move || stage.note(split, staged, copy)).await?;
        }
        Ok(note)
    }
}
