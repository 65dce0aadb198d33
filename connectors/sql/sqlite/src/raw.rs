//! The connector's only unsafe code: sqlx's connection as a rusqlite one, and an INSERT that copies no value.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};
use std::ptr;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, Result, ffi};
use sqlx::sqlite::LockedSqliteHandle;

/// Lends the connection to `work`. sqlx sends each row across a thread, which is too slow for bulk work.
pub fn lend<T>(handle: &mut LockedSqliteHandle<'_>, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
    // SAFETY: the lock keeps the handle open and sqlx's own thread away from it for as long as the wrapper lives, and
    // a wrapper made by `from_handle` does not close it.
    let mut connection = unsafe { Connection::from_handle(handle.as_raw_handle().as_ptr()) }?;
    work(&mut connection)
}

/// A statement that returns no rows. rusqlite has SQLite allocate a copy of each text that it binds.
pub struct Insert<'db> {
    db: &'db Connection,
    statement: *mut ffi::sqlite3_stmt,
}

impl<'db> Insert<'db> {
    pub fn prepare(db: &'db Connection, sql: &str) -> Result<Self> {
        let sql = CString::new(sql)?;
        let mut insert = Self { db, statement: ptr::null_mut() };
        // SAFETY: the connection is open, and `sql` ends in a NUL.
        let code =
            unsafe { ffi::sqlite3_prepare_v2(db.handle(), sql.as_ptr(), -1, &mut insert.statement, ptr::null_mut()) };
        insert.expect(code, ffi::SQLITE_OK)?;
        Ok(insert)
    }

    #[inline]
    pub fn run<'v>(&mut self, values: impl Iterator<Item = ValueRef<'v>>) -> Result<()> {
        let statement = self.statement;
        // SAFETY: the statement is live and reset. Text and blobs outlive this call, and are unbound before it returns.
        // An empty slice has a pointer that is not null, so it is bound as empty and not as NULL.
        unsafe {
            let borrowed = ffi::SQLITE_STATIC();
            let bound = values.zip(1..).try_for_each(|(value, at)| {
                let code = match value {
                    ValueRef::Null => ffi::sqlite3_bind_null(statement, at),
                    ValueRef::Integer(number) => ffi::sqlite3_bind_int64(statement, at, number),
                    ValueRef::Real(number) => ffi::sqlite3_bind_double(statement, at, number),
                    ValueRef::Text(text) => {
                        let (start, utf8) = (text.as_ptr().cast(), ffi::SQLITE_UTF8 as u8);
                        ffi::sqlite3_bind_text64(statement, at, start, text.len() as u64, borrowed, utf8)
                    }
                    ValueRef::Blob(blob) => {
                        ffi::sqlite3_bind_blob64(statement, at, blob.as_ptr().cast(), blob.len() as u64, borrowed)
                    }
                };
                self.expect(code, ffi::SQLITE_OK)
            });
            let outcome = bound.and_then(|()| self.expect(ffi::sqlite3_step(statement), ffi::SQLITE_DONE));
            ffi::sqlite3_reset(statement);
            ffi::sqlite3_clear_bindings(statement);
            outcome
        }
    }

    #[inline]
    fn expect(&self, code: c_int, wanted: c_int) -> Result<()> {
        if code == wanted {
            return Ok(());
        }
        // SAFETY: the connection is open, and its message is copied before the next call on it.
        let message = unsafe { CStr::from_ptr(ffi::sqlite3_errmsg(self.db.handle())) }.to_string_lossy().into_owned();
        Err(Error::SqliteFailure(ffi::Error::new(code), Some(message)))
    }
}

impl Drop for Insert<'_> {
    fn drop(&mut self) {
        // SAFETY: the statement is not used again, and a null one is allowed.
        unsafe { ffi::sqlite3_finalize(self.statement) };
    }
}
