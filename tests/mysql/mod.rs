//! What is particular to mysql.
