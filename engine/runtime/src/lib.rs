//! Runs the graph of jobs. Each job goes claim → plan → extract, hand off and load each split → publish → sweep.
//!
//! The runtime names no driver: it knows connectors only through the contract.

mod careful;
mod cluster;
mod columns;
mod design;
mod evolution;
mod executor;
mod family;
mod job;
mod mapping;
mod marks;
mod pace;
mod patience;
mod progress;
mod protocol;
mod pump;
mod ranges;
mod recipe;
mod relay;
mod report;
mod resources;
mod respell;
mod resume;
mod retyping;
mod schedule;
mod script;
mod shown;
mod sieve;
mod spread;
pub mod survey;
mod task;
mod transfer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use cluster::{Spark, work};
pub use marks::DueWindows;
pub use progress::Progress;
pub use report::{JobReport, Status};
pub use resources::LEAST_MEMORY;
pub use resume::SavedWork;
pub use schedule::{Event, Settings, apply};

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
