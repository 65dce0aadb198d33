//! Loads a folder of manifests, checks it, and compiles it into a graph of jobs.
//!
//! Files are parsed into trees that remember positions. Each link and job is then rendered, checked against the schema
//! of its raw type in [`spec`], and resolved into a type that cannot be invalid. Every step goes on after a fault, so
//! one pass reports them all.

mod conform;
mod diagnostic;
mod graph;
mod job;
mod link;
mod mask;
mod parse;
mod project;
mod resolve;
mod select;
pub mod spec;
mod template;
mod tree;
mod url;
mod vars;

pub use diagnostic::{Diagnostic, Location};
pub use graph::Graph;
pub use job::{FromSide, Job, Origin, ToSide};
pub use link::OpenLink;
pub use project::{Options, Project, Purpose, load};
pub use template::{Marks, SqlTemplate};
