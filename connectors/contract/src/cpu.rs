//! Moves parsing and encoding off the threads that wait on sockets.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Error, Result};

/// Runs `work` on the rayon pool. It starts at once, so the caller can do I/O before it awaits the result.
/// `work` must not wait on I/O.
pub fn cpu<T, F>(work: F) -> impl Future<Output = Result<T>> + Send + 'static
where
    T: Send + 'static,
    F: FnOnce() -> Result<T> + Send + 'static,
{
    let (done, result) = tokio::sync::oneshot::channel();
    rayon::spawn(move || {
        let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panic.into()));
        // Nobody listens when the job was cancelled.
        let _ = done.send(outcome);
    });
    async { result.await.unwrap_or_else(|_| Err(Error::new("the worker pool shut down"))) }
}
