//! Runs the graph of jobs. Each job goes claim → plan → extract, hand off and load each split → publish → sweep.
//!
//! The runtime names no driver: it knows connectors only through the contract.

mod columns;
mod executor;
mod job;
mod marks;
mod pump;
mod report;
mod resources;
mod schedule;
mod sieve;
mod task;

pub use report::{JobReport, Status};
pub use resources::LEAST_MEMORY;
pub use schedule::{Event, Settings, apply};
