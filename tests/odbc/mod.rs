//! What is particular to ODBC. The conformance suite and the incremental tests run through its drivers too.

mod jobs;
mod links;
mod sources;
mod values;
