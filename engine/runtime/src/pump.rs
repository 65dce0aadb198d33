//! Runs an extractor and a loader at once. It succeeds only if the loader took every row, and never hangs on one side
//! when the other has failed.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use engine_contract::handoff::Receiver;
use engine_contract::{Error, ErrorKind, Result};
use futures_util::FutureExt;
use futures_util::future::{Either, select};

/// How long to wait for the true cause, when all that is known is that the other side stopped.
const GRACE: Duration = Duration::from_secs(5);

/// Turns a panic into an error. The box keeps nested futures small: unoptimised, they overflow a worker's stack.
pub(crate) fn guarded<T>(work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    AssertUnwindSafe(Box::pin(work)).catch_unwind().map(|outcome| outcome?)
}

/// Both results, or the first cause of failure. The other side is dropped, which stops it.
pub(crate) async fn both<A, B>(
    first: impl Future<Output = Result<A>>,
    second: impl Future<Output = Result<B>>,
) -> Result<(A, B)> {
    match select(pin!(guarded(first)), pin!(guarded(second))).await {
        Either::Left((Ok(first), second)) => Ok((first, second.await?)),
        Either::Right((Ok(second), first)) => Ok((first.await?, second)),
        Either::Left((Err(error), other)) => Err(cause(error, other).await),
        Either::Right((Err(error), other)) => Err(cause(error, other).await),
    }
}

async fn cause<T>(error: Error, other: impl Future<Output = Result<T>>) -> Error {
    if error.kind() != ErrorKind::Stopped {
        return error;
    }
    match tokio::time::timeout(GRACE, other).await {
        Ok(Err(cause)) if cause.kind() != ErrorKind::Stopped => cause,
        _ => error,
    }
}

/// Gives what each side returned, and the rows that passed.
pub(crate) async fn pump<A, B>(
    extract: impl Future<Output = Result<A>>,
    mut input: Receiver,
    load: impl AsyncFnOnce(&mut Receiver) -> Result<B>,
) -> Result<(A, B, u64)> {
    let load = async move {
        let loaded = load(&mut input).await?;
        if input.complete() {
            Ok((loaded, input.rows()))
        } else {
            Err(Error::new("the loader ended before its input did"))
        }
    };
    both(extract, load).await.map(|(extracted, (loaded, rows))| (extracted, loaded, rows))
}

#[cfg(test)]
mod tests;
