//! Writes one stream of batches to a run's stage, each row in the folder of its partition.
//!
//! Only the first few partitions have a file open while rows come. The others' rows wait on a shelf, so memory does not grow with the
//! number of partitions, and each gets few files.

use std::sync::Arc;

use arrow_array::new_null_array;
use async_trait::async_trait;
use engine_contract::batch::unbuilt;
use engine_contract::{Batch, Layout, Notes, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::numbered::Share;
use super::router::Router;
use super::shelf::Shelf;
use super::stream::{Staging, Stream, Written};
use crate::formats::Outlet;
use crate::pipeline::blocking;

/// The shelf is emptied into files at this size.
const SHELF_BYTES: u64 = 4 << 30;
/// Partitions of up to this are written several at once, since their time goes into waiting for the store.
const SMALL_BYTES: u64 = 1 << 20;
const SMALL_AT_ONCE: usize = 8;

/// Gives a batch of the job's columns NULLs in the destination's others.
pub fn padded(batch: &Batch, whole: &Layout) -> Result<Batch> {
    let own = batch.arrow()?.columns();
    if own.len() == whole.fields.len() {
        return Ok(batch.clone());
    }
    let nulls = whole.fields[own.len()..].iter().map(|field| new_null_array(&field.ty.arrow(), batch.rows));
    Batch::of_arrays(whole, own.iter().cloned().chain(nulls).collect())
}

/// Takes whole batches.
pub struct Parts {
    staging: Arc<Staging>,
    pub share: Share,
    whole: Arc<Layout>,
    data: Arc<Layout>,
    /// Those of the first folders.
    open: Vec<Stream>,
    router: Router,
    shelf: Shelf,
    written: Written,
    notes: Notes,
}

impl Parts {
    pub fn new(staging: &Arc<Staging>, whole: &Arc<Layout>, notes: &Notes) -> Self {
        let (router, shelf, written, open) = Default::default();
        let data = whole.narrowed(&staging.scheme.data).into();
        Self {
            staging: staging.clone(),
            share: Share::default(),
            whole: whole.clone(),
            data,
            open,
            router,
            shelf,
            written,
            notes: notes.clone(),
        }
    }

    async fn push(&mut self, bucket: usize, batch: Batch) -> Result<()> {
        while self.open.len() <= bucket {
            let folder = self.router.folders.get(self.open.len()).map_or("", String::as_str);
            let mut stream = Stream::new(&self.staging, folder, &self.notes);
            stream.share = self.share.clone();
            self.open.push(stream);
        }
        let streams = self.open.len();
        self.open[bucket].push(batch, &self.data, streams).await
    }

    async fn at_shelf(&mut self, work: impl FnOnce(&mut Shelf) -> Result<()> + Send + 'static) -> Result<()> {
        let mut shelf = std::mem::take(&mut self.shelf);
        shelf.passes = self.staging.most_open;
        self.shelf = blocking(move || work(&mut shelf).map(|()| shelf)).await?;
        for (bucket, batch) in std::mem::take(&mut self.shelf.passed) {
            self.push(bucket, batch.into()).await?;
        }
        Ok(())
    }

    async fn empty_shelf(&mut self) -> Result<()> {
        self.at_shelf(Shelf::settle).await?;
        let (shelf, mut streams) = (Arc::new(std::mem::take(&mut self.shelf)), std::mem::take(&mut self.open));
        let (folders, open) = (std::mem::take(&mut self.router).folders.into_iter(), streams.len());
        streams.extend(folders.skip(open).map(|folder| Stream::new(&self.staging, &folder, &self.notes)));
        let size = |bucket| shelf.chunks(bucket).iter().map(|chunk| chunk.end - chunk.start).sum::<u64>();
        let (small, large): (Vec<_>, Vec<_>) =
            streams.into_iter().enumerate().partition(|(bucket, _)| *bucket < open || size(*bucket) <= SMALL_BYTES);
        for (streams, at_once) in [(small, SMALL_AT_ONCE), (large, 1)] {
            let each =
                streams.into_iter().map(|(bucket, stream)| unload(shelf.clone(), bucket, stream, self.data.clone()));
            let mut each = stream::iter(Vec::from_iter(each)).buffer_unordered(at_once);
            while let Some(written) = each.try_next().await? {
                self.written.add(written);
            }
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Written> {
        self.empty_shelf().await.map(|()| self.written)
    }
}

async fn unload(shelf: Arc<Shelf>, bucket: usize, mut stream: Stream, layout: Arc<Layout>) -> Result<Written> {
    for chunk in shelf.chunks(bucket) {
        let (shelf, chunk) = (shelf.clone(), chunk.clone());
        stream.push(blocking(move || shelf.get(&chunk)).await?.into(), &layout, 1).await?;
    }
    Box::pin(stream.finish()).await
}

#[async_trait]
impl Outlet for Parts {
    async fn send(&mut self, batch: Batch) -> Result<()> {
        let scheme = &self.staging.scheme;
        let data = batch.arrow()?.project(&scheme.data).map_err(unbuilt)?;
        if batch.rows == 0 {
            return Ok(());
        }
        let mut buckets = Vec::new();
        if !scheme.partition.is_empty() {
            buckets = self.router.route(&batch, &self.whole, &scheme.partition)?;
        }
        if self.router.folders.len() < 2 {
            return self.push(0, data.into()).await;
        }
        self.at_shelf(move |shelf| shelf.deal(data, &buckets)).await?;
        if self.shelf.bytes < SHELF_BYTES { Ok(()) } else { self.empty_shelf().await }
    }
}
