//! ORC, read a stripe at a time through `orc-rust`.

mod fractions;
mod guard;
mod lengths;
mod read;
mod tail;

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::{Column, Error, Layout, Notes, Result};
use serde::{Deserialize, Serialize};

use super::columns::agree;
use super::{Outlet, Reading, Section};
use crate::spec::Codec;
use crate::store::Stored;
use tail::Tail;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    file: Stored,
    /// Those of the schema, if there is one.
    names: Vec<String>,
}

pub fn read_only() -> Error {
    Error::new("the engine reads ORC, and does not write it").help("write Parquet or Avro instead")
}

fn names(codec: &Codec) -> Vec<String> {
    codec.schema.iter().map(|(name, _)| name.clone()).collect()
}

pub fn describe(files: Vec<(Stored, Codec)>, typed: bool) -> Result<(Vec<Column>, Vec<Input>)> {
    let (columns, files) = agree(files, typed, |file, codec| {
        let tail = Tail::read(file)?;
        Ok(tail.columns(&names(codec), &tail.leaves(None, None)).into_iter().map(|(column, _)| column).collect())
    })?;
    Ok((columns, files.into_iter().map(|(file, codec)| Input { file, names: names(&codec) }).collect()))
}

#[async_trait]
impl Reading for Input {
    fn file(&self) -> &Stored {
        &self.file
    }

    fn rough_rows(&self) -> Option<u64> {
        Some(Tail::read(&self.file).ok()?.metadata.number_of_rows())
    }

    fn sections(&self, _: u64) -> Result<Vec<(Section, u64)>> {
        let (tail, mut row) = (Tail::read(&self.file)?, 1);
        let sections = (0..).zip(tail.metadata.stripe_metadatas()).map(|(index, stripe)| {
            let section = Section { range: index..index + 1, first: row };
            row += stripe.number_of_rows();
            (section, stripe.data_length())
        });
        Ok(sections.collect())
    }

    async fn read(
        &self,
        section: Option<Section>,
        layout: &Arc<Layout>,
        out: &mut dyn Outlet,
        notes: &Notes,
    ) -> Result<()> {
        read::read(self, section, layout, out, notes).await
    }
}
