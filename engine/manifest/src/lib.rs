//! Loads a folder of manifests, checks it, and compiles it into a graph of jobs.
//!
//! Files are parsed into trees that remember positions. Each link and job is then rendered, checked against the schema
//! of its raw type in [`spec`], and resolved into a type that cannot be invalid. Every step goes on after a fault, so
//! one pass reports them all.

mod backfill;
mod changes;
mod compile;
mod conform;
mod declared;
mod diagnostic;
mod expand;
mod graph;
mod job;
mod link;
mod mask;
mod parse;
mod program;
mod project;
mod resolve;
mod rivals;
mod roles;
mod secrets;
mod select;
pub mod spec;
mod speller;
mod sql_template;
mod ssh;
mod tables;
mod template;
mod tree;
mod units;
mod url;
mod vars;
mod weighing;
mod window;

pub use backfill::{Backfill, edge as window_edge};
pub use diagnostic::{Diagnostic, Location};
pub use graph::Graph;
pub use job::{Common, FromSide, Hash, Job, Lookback, MetaColumns, NewFiles, Origin, Role, SqlJob, ToSide, Work};
pub use link::{OpenLink, open_url};
pub use mask::hide_passwords;
pub use project::{Listing, Options, Outline, Project, Purpose, load, load_text};
pub use rivals::Rivals;
pub use secrets::Secrets;
pub use sql_template::SqlTemplate;
pub use tables::Pattern;
pub use template::{Marks, WindowMarks};
pub use units::{Rate, Span};
pub use window::Window;
