//! Turns SQLite's errors into the engine's, with the fix where one is known.

use std::path::Path;

use engine_contract::{Error, ErrorKind};
use rusqlite::{ErrorCode, ffi};

const MEND_ROW: &str =
    "correct the row with `from.query`, leave it out with `from.where`, or change the table's constraint";

pub type Outcome<T> = Result<T, Failure>;

/// Why work on a connection ended early.
#[derive(Debug)]
pub enum Failure {
    Sqlite(rusqlite::Error),
    Explained(Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Explained(error)
    }
}

impl Failure {
    pub fn explain(self, file: &Path) -> Error {
        let error = match self {
            Self::Explained(error) => return error,
            Self::Sqlite(error) => error,
        };
        let text = message(&error);
        if text.starts_with(crate::order::ZONED) {
            return Error::new(text)
                .help("`timezone` is for times with no offset; read this one through a link without it");
        }
        if text.starts_with(crate::order::NO_TIME) {
            return Error::new(text).help(
                "for a column of numbers, such as epoch seconds, set `from.cursor` to it and let the engine add the \
                 bounds; write other times as `YYYY-MM-DD HH:MM:SS` in `from.query`",
            );
        }
        let kind = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => ErrorKind::Passing,
            _ if is_refusal(&error) => ErrorKind::Refused,
            _ => ErrorKind::Failed,
        };
        let explained = Error::of(kind, text).detail("file", file.display().to_string());
        let help = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => {
                "another program keeps a transaction open on the file; end it, or let readers and a writer work at \
                 once with `PRAGMA journal_mode = WAL`"
            }
            Some(ErrorCode::DiskFull) => {
                "free space beside the file and in the temporary folder, or move that with `SQLITE_TMPDIR`"
            }
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => "check the permissions of the file and its folder",
            Some(ErrorCode::NotADatabase) => "check the link's `url`",
            _ if kind == ErrorKind::Refused => return Error::of(kind, message(&error)).help(MEND_ROW),
            _ => return explained,
        };
        explained.help(help)
    }
}

/// SQLite's own words, without the statement, whose values may be private.
pub fn message(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    }
}

/// Whether the table refused a row.
pub fn is_refusal(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch))
}

pub fn is_foreign_key(error: &rusqlite::Error) -> bool {
    error.sqlite_error().is_some_and(|error| error.extended_code == ffi::SQLITE_CONSTRAINT_FOREIGNKEY)
}

/// A row that `table` would not take. `row` reads as `id = 7`.
pub fn refused_row(table: &str, error: &rusqlite::Error, row: String) -> Error {
    Error::of(ErrorKind::Refused, format!("`{table}` refuses a row: {}", message(error)))
        .detail("row", row)
        .help(MEND_ROW)
}
