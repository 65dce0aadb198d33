//! The decoders of ORC and Parquet panic on some damaged bytes, which is a fault of the file like any other.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local!(static EXPECTED: Cell<bool> = const { Cell::new(false) });

pub type Fault = Box<dyn std::error::Error>;

/// Runs `decode`. A panic in it becomes an error, and is not printed.
pub fn catch<T>(decode: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !EXPECTED.get() {
                usual(panic);
            }
        }));
    });
    EXPECTED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    EXPECTED.set(false);
    outcome.unwrap_or_else(|_| Err("its bytes cannot be decoded".into()))
}
