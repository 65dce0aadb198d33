//! Connections that wait for the next job on their link.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Only a connection that finished its work cleanly is put here. It may have died since, so test it when taking it.
pub struct Idle<C>(Arc<Mutex<Vec<C>>>);

impl<C> Idle<C> {
    fn lock(&self) -> MutexGuard<'_, Vec<C>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self) -> Option<C> {
        self.lock().pop()
    }

    pub fn put(&self, connection: C) {
        self.lock().push(connection);
    }
}

impl<C> Default for Idle<C> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<C> Clone for Idle<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
