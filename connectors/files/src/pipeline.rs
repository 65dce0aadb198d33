//! Reads chunks on a thread that may wait, works on them on rayon, and gives the results back in order.

use std::sync::Arc;

use engine_contract::{Error, Result, cpu};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinHandle;

/// The bytes of input in flight. A larger chunk travels alone.
const WINDOW: usize = 2 << 20;

type Pending<T> = (std::pin::Pin<Box<dyn Future<Output = Result<T>> + Send>>, OwnedSemaphorePermit);

pub struct Pipeline<T> {
    pending: mpsc::UnboundedReceiver<Pending<T>>,
    producer: JoinHandle<Result<()>>,
}

/// The reading thread's end of a pipeline.
pub struct Feed<T> {
    pending: mpsc::UnboundedSender<Pending<T>>,
    window: Arc<Semaphore>,
}

impl<T: Send + 'static> Feed<T> {
    /// Waits for room, then starts `work`. Fails once nobody wants the results.
    pub fn submit(&self, bytes: usize, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<()> {
        let cancelled = || Error::new("the read was cancelled");
        let room = self.window.clone().acquire_many_owned(bytes.clamp(WINDOW / 16, WINDOW) as u32);
        let permit = Handle::current().block_on(room).map_err(|_| cancelled())?;
        self.pending.send((Box::pin(cpu(work)), permit)).map_err(|_| cancelled())
    }
}

impl<T: Send + 'static> Pipeline<T> {
    pub fn start(produce: impl FnOnce(&Feed<T>) -> Result<()> + Send + 'static) -> Self {
        let (sender, pending) = mpsc::unbounded_channel();
        let feed = Feed { pending: sender, window: Arc::new(Semaphore::new(WINDOW)) };
        Self { pending, producer: tokio::task::spawn_blocking(move || produce(&feed)) }
    }

    /// `None` comes once, and only if the producer read all its input.
    pub async fn next(&mut self) -> Result<Option<T>> {
        match self.pending.recv().await {
            Some((result, _permit)) => result.await.map(Some),
            None => joined((&mut self.producer).await).map(|()| None),
        }
    }
}

/// Runs `work` where it may wait on the disk.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    joined(tokio::task::spawn_blocking(work).await)
}

fn joined<T>(outcome: Result<Result<T>, tokio::task::JoinError>) -> Result<T> {
    outcome
        .map_err(|error| error.try_into_panic().map_or_else(|_| Error::new("the run was cancelled"), Error::from))?
        .map_err(crate::store::net::recognise)
}
