//! Manifests, the graph and the command line.

mod apply;
mod shipped;
mod validate;
