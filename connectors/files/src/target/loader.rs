//! Writes one stream of batches to a file of its own in a run's stage.

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::handoff::Receiver;
use engine_contract::{Layout, Loader, Notes, Receipt, Result, cpu};
use serde::{Deserialize, Serialize};

use crate::commit::{Move, Stage};
use crate::formats::{Blueprint, Writer, unwritable};
use crate::pipeline::blocking;
use crate::store;

#[derive(Debug, Serialize, Deserialize)]
pub struct Staging {
    pub stage: Stage,
    pub blueprint: Blueprint,
    /// The new file begins with the rows of the existing one.
    pub rewrite: bool,
    /// In a folder: how the name of a part begins, and how it ends.
    pub naming: Option<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Written {
    pub file: Move,
    pub witness: String,
}

/// The output of a receipt.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Part {
    pub files: Vec<Written>,
    pub left_out: u64,
}

pub struct PartLoader {
    staging: Arc<Staging>,
    notes: Notes,
}

impl PartLoader {
    pub fn new(staging: Staging, notes: Notes) -> Self {
        Self { staging: Arc::new(staging), notes }
    }

    pub async fn write_empty(&self) -> Result<Written> {
        let (name, writer) = self.create().await?;
        self.complete(name, writer).await.map(|(written, _)| written)
    }

    async fn create(&self) -> Result<(String, Box<dyn Writer>)> {
        let staging = self.staging.clone();
        blocking(move || {
            let name = staging.naming.as_ref().map(|(start, end)| format!("{start}-{}-{end}", store::unique()));
            let output = staging.stage.create(name.as_deref())?;
            Ok((name.unwrap_or_default(), staging.blueprint.create(output, staging.rewrite)?))
        })
        .await
    }

    async fn complete(&self, name: String, mut writer: Box<dyn Writer>) -> Result<(Written, u64)> {
        let mut writer = cpu(move || writer.end().map(|()| writer)).await?;
        let notes = self.notes.clone();
        blocking(move || {
            let (output, left_out) = writer.write().and_then(|()| writer.close(&notes))?;
            let (staged, head) = output.finish().map_err(unwritable)?;
            Ok((Written { file: Move { staged, name }, witness: super::place::witness(&head) }, left_out))
        })
        .await
    }
}

#[async_trait]
impl Loader for PartLoader {
    async fn load(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        let mut next = input.next().await?;
        if next.is_none() {
            return Ok(Receipt { rows: 0, output: serde_json::to_value(Part::default())? });
        }
        let (name, mut writer) = self.create().await?;
        let mut rows = 0;
        while let Some(parcel) = next {
            rows += parcel.batch.rows as u64;
            let layout = layout.clone();
            let encode = move || {
                // The whole parcel moves here, so its permit lasts as long as its batch.
                let parcel = parcel;
                writer.encode(&parcel.batch, &layout).map(|due| (writer, due))
            };
            let (mut encoded, due) = cpu(encode).await?;
            writer = if due { blocking(move || encoded.write().map(|()| encoded)).await? } else { encoded };
            next = input.next().await?;
        }
        let (written, left_out) = self.complete(name, writer).await?;
        let part = Part { files: vec![written], left_out };
        Ok(Receipt { rows, output: serde_json::to_value(part)? })
    }
}
