//! What is particular to postgres.
