//! What is particular to sqlite.
