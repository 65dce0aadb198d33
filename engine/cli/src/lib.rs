//! The command line of engine.
