//! Marks, windows, deletes, history and the rest of a load that needs no repair, on every kind of database.

mod backfill;
mod columns;
mod examples;
mod history;
mod keys;
mod late;
mod many;
mod model;
mod patience;
mod refresh;
mod refusals;
mod rejects;
mod removal;
mod retyping;
mod scripts;
mod windows;
mod zones;

use crate::support::{Pair, days_ago, dialect, warns};
