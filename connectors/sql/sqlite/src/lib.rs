//! The SQLite connector of engine.
