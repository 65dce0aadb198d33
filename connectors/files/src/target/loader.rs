//! Writes one stream of batches to a file of its own in a run's stage.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::handoff::Receiver;
use engine_contract::{Error, Layout, Loader, Notes, Receipt, Result, cpu};
use serde::{Deserialize, Serialize};

use crate::formats::{Blueprint, Writer};
use crate::pipeline::blocking;
use crate::store::{self, failed, if_present};

#[derive(Debug, Serialize, Deserialize)]
pub struct Staging {
    pub stage: PathBuf,
    pub blueprint: Blueprint,
    /// The new file begins with the rows of the existing one.
    pub rewrite: bool,
}

/// The output of a receipt.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Part {
    /// `None` if there were no rows.
    pub name: Option<String>,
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

    pub async fn write_empty(&self) -> Result<String> {
        let (name, writer) = self.create().await?;
        self.complete(writer).await.map(|_| name)
    }

    async fn create(&self) -> Result<(String, Box<dyn Writer>)> {
        let staging = self.staging.clone();
        blocking(move || {
            // No data extension, so that no reader's glob finds it.
            let name = format!("{}.staged", store::unique());
            let path = staging.stage.join(&name);
            let file = if_present(File::create_new(&path)).map_err(failed("create", &path))?;
            Ok((name, staging.blueprint.create(file.ok_or_else(Error::fenced)?, staging.rewrite)?))
        })
        .await
    }

    async fn complete(&self, mut writer: Box<dyn Writer>) -> Result<u64> {
        let mut writer = cpu(move || writer.end().map(|()| writer)).await?;
        let notes = self.notes.clone();
        blocking(move || writer.write().and_then(|()| writer.close(&notes))).await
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
        let part = Part { name: Some(name), left_out: self.complete(writer).await? };
        Ok(Receipt { rows, output: serde_json::to_value(part)? })
    }
}
