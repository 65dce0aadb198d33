//! What is particular to files.
