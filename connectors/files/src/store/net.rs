//! What the remote stores share: threads for their clients, and one way to report a failed connection.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use engine_contract::{Error, ErrorKind as Kind};
use tokio::runtime::{Builder, Runtime};

const LOST: &str = "no working connection to the server";

/// It is never shut down, so a call that outlives a cancelled job finds it still there.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().min(4));
    Builder::new_multi_thread().worker_threads(threads).enable_all().build().expect("the system has threads left")
});

pub fn wait<T>(limit: Duration, call: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let outcome = RUNTIME.block_on(async { tokio::time::timeout(limit, call).await });
    outcome.unwrap_or_else(|_| Err(lost(format!("it did not answer within {limit:?}"))))
}

/// The call may or may not have taken effect, and a later one may succeed.
pub fn lost(cause: impl Display) -> io::Error {
    io::Error::new(ErrorKind::ConnectionAborted, format!("{LOST}: {cause}"))
}

pub fn is_lost(error: &io::Error) -> bool {
    error.kind() == ErrorKind::ConnectionAborted
}

/// Gives a store's error its kind and its fix again, since the formats' libraries pass on only its text.
pub fn recognise(error: Error) -> Error {
    match error.kind() {
        Kind::Failed if error.message().contains(LOST) => error
            .as_kind(Kind::Disconnected)
            .help("check the link's URL and the server; `retries` lets a job try again"),
        Kind::Failed if error.message().contains(Error::fenced().message()) => Error::fenced(),
        _ => error,
    }
}

/// An error whose fix [`super::failed`] keeps.
pub fn refusal(problem: impl Into<String>, fix: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, Error::new(problem).help(fix))
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[allow(
    deprecated,
    reason = "ring is the one provider that builds with only a C compiler, and the databases use it too"
)]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
