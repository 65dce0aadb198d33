//! Other ways into a target than its own `load`.

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::handoff::{self, Receiver};
use engine_contract::{Batch, ErrorKind, Layout, Loader, Receipt, Reject, Result, Target, Value};

use crate::relay::Context;

/// Finds the rows that the target's staging table refuses, by loading ever smaller parts of a batch.
pub(crate) struct Careful<'a> {
    pub target: &'a mut dyn Target,
    pub context: &'a Context,
}

impl Careful<'_> {
    async fn load_one(&mut self, layout: &Arc<Layout>, batch: Batch) -> Result<Receipt> {
        let (mut sender, mut receiver) = handoff::channel(&self.context.budget);
        sender.send(batch).await?;
        sender.end().await?;
        self.target.load(layout, &mut receiver).await
    }
}

#[async_trait]
impl Loader for Careful<'_> {
    async fn load(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        let mut total = Receipt::default();
        while let Some(parcel) = input.next().await? {
            let mut parts = vec![(0, parcel.batch.rows)];
            while let Some((start, end)) = parts.pop() {
                match self.load_one(layout, parcel.batch.slice(start..end)?).await {
                    Ok(receipt) => total.rows += receipt.rows,
                    Err(error) if error.kind() != ErrorKind::Refused => return Err(error),
                    Err(_) if end - start > 1 => {
                        parts.extend([(start.midpoint(end), end), (start, start.midpoint(end))])
                    }
                    Err(error) => {
                        let cells = parcel.batch.cells(layout)?;
                        let values = cells
                            .iter()
                            .map(|cells| cells.get(start))
                            .map(|value| (value != Value::Null).then(|| value.to_string()));
                        let reject =
                            Reject::new(&error, layout.fields.iter().map(|field| field.name.as_str()).zip(values));
                        self.context.rejects.as_ref().map(|all| all.add(vec![reject])).transpose()?;
                    }
                }
            }
        }
        Ok(total)
    }
}

/// Takes the source's keys as if they were rows.
pub(crate) struct KeyLoader<'a>(pub &'a mut dyn Target);

#[async_trait]
impl Loader for KeyLoader<'_> {
    async fn load(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        self.0.load_keys(layout, input).await
    }
}
