//! What the SQL connectors share: turning a selection into a statement, and a staging table into changes.

mod depot;
pub mod history;
mod idle;
mod keys;
mod lock_file;
pub mod mysql;
pub mod postgres;
pub mod reconcile;
mod region;
mod render;
mod script;
mod select;
#[cfg(test)]
mod tests;

pub use depot::{AGENDA, DepotName};
pub use idle::Idle;
pub use keys::{SeenKeys, equated_keys, missing_key, repeated_key, unmoved_rows};
pub use lock_file::LockFile;
pub use region::region;
pub use render::render;
pub use script::{Statement, statements};
pub use select::{key_ranges, select};

use std::time::Duration;

use engine_contract::{Error, Literal, Order, Reject, Result, TableName, Type};

/// The format of the `_engine` tables, which each state row records.
pub const STATE_FORMAT: i32 = 1;

/// How long a look for open transactions gives them to end.
pub const WRITERS_GRACE: Duration = Duration::from_millis(300);

/// Refuses state that a later version wrote.
pub fn check_format(format: i64) -> Result<()> {
    if format <= STATE_FORMAT.into() {
        return Ok(());
    }
    Err(Error::new(format!("the job's state has format {format}, and this version reads up to {STATE_FORMAT}"))
        .help("upgrade engine"))
}

/// The values of `rejects` as `(head, reason, row)`, in lists that each fit a statement.
pub fn reject_lists(dialect: &dyn Dialect, head: &str, rejects: &[Reject]) -> Vec<String> {
    const LIST_BYTES: usize = 256 << 10;
    let mut lists: Vec<String> = Vec::new();
    for Reject { reason, row } in rejects {
        let [reason, row] = [reason, row].map(|text| dialect.literal(&Literal::Text(text.clone())));
        let values = format!("({head}, {reason}, {row})");
        match lists.last_mut().filter(|list| list.len() + values.len() < LIST_BYTES) {
            Some(list) => list.extend([", ", &values]),
            None => lists.push(values),
        }
    }
    lists
}

/// How a database spells quotes and comments.
#[derive(Debug, Clone, Copy, Default)]
pub struct Syntax {
    /// A backslash escapes in every string.
    pub backslash_escapes: bool,
    /// `"…"` is a string, not a name.
    pub double_quoted_strings: bool,
    /// `` `…` `` is a name.
    pub backticks: bool,
    /// `[…]` is a name.
    pub brackets: bool,
    /// `#` opens a comment, and `--` opens one only before a space.
    pub hash_comments: bool,
    /// `$tag$…$tag$`, `E'…'` and nested comments.
    pub postgres_quotes: bool,
}

pub trait Dialect: Send + Sync {
    fn syntax(&self) -> Syntax;

    fn identifier(&self, name: &str) -> String;

    /// The value as a typed expression that means the same under any session setting.
    fn literal(&self, value: &Literal) -> String;

    /// A column of text, in a form that compares with a zone-less time. One with an offset counts as UTC.
    fn text_as_time(&self, column: &str) -> String {
        column.into()
    }

    /// A column, in a form that compares with this bound.
    fn bounded(&self, column: &str, _bound: &Literal) -> String {
        column.into()
    }

    /// What follows a user's query in a FROM.
    fn query_alias(&self) -> &str {
        "AS _engine_query"
    }

    /// A text, in a form that equals only the same characters.
    fn exact(&self, text: &str) -> String {
        text.into()
    }

    fn text_as_number(&self, column: &str) -> String {
        format!("CAST({column} AS DECIMAL(65,30))")
    }

    /// A column of type `ty`, in a form that sorts as the source's values do.
    fn ordered(&self, column: &str, ty: Type, order: Order) -> String {
        match (ty, order) {
            (Type::Text { .. }, Order::Time) => self.text_as_time(column),
            (Type::Text { .. }, Order::Number) => self.text_as_number(column),
            _ => column.into(),
        }
    }

    fn table(&self, table: &TableName) -> String {
        match &table.schema {
            Some(schema) => format!("{}.{}", self.identifier(schema), self.identifier(&table.name)),
            None => self.identifier(&table.name),
        }
    }
}

/// `text` between two `quote`s, with those inside doubled.
pub fn quoted(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

/// `each` of the items, joined by `separator`.
pub fn joined<T>(items: impl IntoIterator<Item = T>, separator: &str, each: impl FnMut(T) -> String) -> String {
    items.into_iter().map(each).collect::<Vec<_>>().join(separator)
}

/// The drivers do not say which file they miss.
pub fn require_tls_file(link: &str, option: &str, path: &std::path::Path) -> Result<()> {
    std::fs::File::open(path).map(drop).map_err(|cause| {
        Error::new(format!("cannot connect to link `{link}`: `{}`: {cause}", path.display()))
            .help(format!("name a certificate's or a key's file in `{option}`, relative to the manifest"))
    })
}
