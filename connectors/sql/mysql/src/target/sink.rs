//! A table that rows are written into, and the statements that write them.

use engine_contract::{Error, ErrorKind, Type};
use engine_sql::{joined, repeated_key};
use serde::{Deserialize, Serialize};

use super::create::{KEY_BYTES, unit, width};
use crate::dialect::{MySqlDialect, Zone, name, names, spelling};
use crate::error::{Failure, Outcome, code};
use crate::session::{Server, Session};
use crate::sql_type::SqlType;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    pub ty: SqlType,
    pub nullable: bool,
}

impl Slot {
    /// Its collation takes some texts that differ as equal, if only by their trailing spaces.
    pub fn is_lenient(&self) -> bool {
        let exact = |collation: &String| collation.ends_with("nopad_bin") || collation.ends_with("0900_bin");
        self.ty.is_text() && !self.ty.collation.as_ref().is_some_and(exact)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sink {
    /// Quoted.
    pub table: String,
    /// One for each field of the layout.
    pub columns: Vec<Slot>,
    /// Positions in `columns`.
    pub key: Vec<usize>,
    /// The unique index of the table that is on exactly the key.
    pub key_index: Option<String>,
    /// Microseconds by which the server's zone is always ahead of UTC. Without it, TIMESTAMPs need a session in UTC.
    pub offset: Option<i64>,
}

/// Literal text, and the places for a row's values.
#[derive(Clone)]
pub enum Piece {
    Text(String),
    Value(usize),
}

/// A statement for many rows: the head, the rows with the separator between them, and the tail.
#[derive(Clone, Default)]
pub struct Template {
    pub head: String,
    pub row: Vec<Piece>,
    pub separator: u8,
    pub tail: String,
}

impl Sink {
    pub fn list(&self) -> String {
        names(self.columns.iter().map(|slot| &slot.name))
    }

    pub fn keys(&self) -> impl Iterator<Item = &Slot> {
        self.key.iter().map(|at| &self.columns[*at])
    }

    pub fn key_list(&self) -> String {
        names(self.keys().map(|slot| &slot.name))
    }

    /// The positions of the columns that an update sets. A key is among them if its spelling can change, or if it
    /// might stamp itself by ON UPDATE.
    pub fn updated(&self) -> Vec<usize> {
        let drifts = |slot: &Slot| slot.is_lenient() || matches!(slot.ty.base.as_str(), "timestamp" | "datetime");
        let changes = |at: &usize| !self.key.contains(at) || drifts(&self.columns[*at]);
        (0..self.columns.len()).filter(changes).collect()
    }

    /// The session is left in the server's zone where it can be, since defaults and triggers call `now()`.
    pub async fn set_zone(&self, session: &mut Session) -> Outcome<()> {
        if self.offset.is_none() && self.columns.iter().any(|slot| slot.ty.base == "timestamp") {
            session.run("SET time_zone = '+00:00'").await?;
        }
        Ok(())
    }

    /// Writes an instant as the session's wall clock.
    pub fn dialect(&self) -> MySqlDialect {
        MySqlDialect::new("", Zone { offset: self.offset.unwrap_or(0), fixed: true })
    }

    fn can_index_key(&self) -> bool {
        let bytes: Option<u32> = self.keys().map(|slot| width(&slot.ty)).sum();
        !self.key.is_empty() && bytes.is_some_and(|bytes| bytes <= KEY_BYTES)
    }

    /// The same columns in another table. Its primary key is the key if `unique`, and if an index can hold that.
    pub fn twin(&self, table: String, unique: bool) -> Self {
        let keyed = unique && self.can_index_key();
        let mut twin = Self { table, key_index: keyed.then(|| "PRIMARY".into()), ..self.clone() };
        for slot in twin.columns.iter_mut().filter(|slot| !slot.ty.has_exact_labels()) {
            slot.ty = SqlType { collation: slot.ty.collation.take(), ..SqlType::new("varchar", &[255]) };
        }
        twin
    }

    /// What follows `CREATE TABLE`.
    pub fn definition(&self) -> String {
        self.scratch(&Server::default())
    }

    /// The same for a table that no user sees.
    pub fn scratch(&self, server: &Server) -> String {
        let mut parts = Vec::from_iter(server.spare_key().filter(|_| self.key_index.is_none()).map(String::from));
        parts.extend(self.columns.iter().map(|Slot { name: column, ty, nullable }| {
            format!("{} {ty} {}", name(column), if *nullable { "NULL" } else { "NOT NULL" })
        }));
        if self.key_index.is_some() {
            parts.push(format!("PRIMARY KEY ({})", self.key_list()));
        } else if !self.key.is_empty() {
            let share = (KEY_BYTES / self.key.len() as u32).min(512);
            let part = |slot: &Slot| match width(&slot.ty) {
                Some(bytes) if bytes <= share => name(&slot.name),
                _ => format!("{}({})", name(&slot.name), (share / unit(&slot.ty)).min(63)),
            };
            parts.push(format!("KEY ({})", joined(self.keys(), ", ", part)));
        }
        format!("{} ({}) ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4", self.table, parts.join(",\n  "))
    }

    pub async fn create_temporary(&self, session: &mut Session) -> Outcome<()> {
        let definition = self.scratch(&session.server);
        session.run(&format!("CREATE TEMPORARY TABLE {definition}")).await
    }

    pub fn load_data(&self) -> String {
        let mut conversions = Vec::new();
        let targets = joined(self.columns.iter().enumerate(), ", ", |(at, slot)| {
            let conversion = match slot.ty.logical() {
                Type::Bytes => format!("UNHEX(@v{at})"),
                _ if slot.ty.base == "bit" => format!("CAST(@v{at} AS UNSIGNED)"),
                _ => return name(&slot.name),
            };
            conversions.push(format!("{} = {conversion}", name(&slot.name)));
            format!("@v{at}")
        });
        let set = if conversions.is_empty() { "" } else { " SET " };
        let (table, conversions) = (&self.table, conversions.join(", "));
        // The server reads bytes quicker than characters, and a column of UTF-8 still checks them.
        let takes_bytes = |Slot { ty, .. }: &Slot| match ty.logical() {
            Type::Text { .. } => ty.is_text() && ty.labels.is_empty() && ty.encoding() == "utf8mb4",
            other => !matches!(other, Type::Json | Type::Uuid | Type::Other),
        };
        let encoding = if self.columns.iter().all(takes_bytes) { "binary" } else { "utf8mb4" };
        format!(
            "LOAD DATA LOCAL INFILE 'engine' INTO TABLE {table} CHARACTER SET {encoding} ({targets}){set}{conversions}"
        )
    }

    fn values(&self) -> impl Iterator<Item = Piece> {
        (0..self.columns.len()).flat_map(|at| [Piece::Text(",".into()), Piece::Value(at)]).skip(1)
    }

    pub fn insert(&self) -> Template {
        let row = [Piece::Text("(".into())].into_iter().chain(self.values()).chain([Piece::Text(")".into())]);
        let head = format!("INSERT INTO {} ({}) VALUES ", self.table, self.list());
        Template { head, row: row.collect(), separator: b',', tail: String::new() }
    }

    /// Safe only if the key is the table's one unique index: it would update a row that matches on any.
    pub fn insert_or_update(&self) -> Template {
        let set = joined(&self.columns, ", ", |slot| format!("{0} = VALUES({0})", name(&slot.name)));
        Template { tail: format!(" ON DUPLICATE KEY UPDATE {set}"), ..self.insert() }
    }

    /// Two statements a row. With `exact`, a row whose key is spelled differently is not updated.
    pub fn update_or_insert(&self, exact: bool) -> Template {
        let mut row = vec![Piece::Text(format!("UPDATE {} SET", self.table))];
        for (at, slot) in self.columns.iter().enumerate() {
            let comma = if at == 0 { "" } else { "," };
            row.extend([Piece::Text(format!("{comma} {} = ", name(&slot.name))), Piece::Value(at)]);
        }
        row.push(Piece::Text(" WHERE TRUE".into()));
        for (at, slot) in self.key.iter().zip(self.keys()) {
            row.extend([Piece::Text(format!(" AND {} = ", name(&slot.name))), Piece::Value(*at)]);
            if exact && slot.is_lenient() {
                let test = format!(" AND {} = _binary", spelling(&name(&slot.name)));
                row.extend([Piece::Text(test), Piece::Value(*at)]);
            }
        }
        row.push(Piece::Text(format!("; INSERT INTO {} ({}) SELECT ", self.table, self.list())));
        row.extend(self.values().chain([Piece::Text(" FROM DUAL WHERE ROW_COUNT() = 0".into())]));
        Template { row, separator: b';', ..Template::default() }
    }

    /// Puts the error or the warning of a write in the job's words.
    pub fn explain(&self, failure: Failure) -> Error {
        let clash = failure.message.strip_prefix("Duplicate entry '").and_then(|rest| rest.rsplit_once("' for key '"));
        let on_key =
            |(_, index): &(&str, &str)| index.trim_end_matches('\'').rsplit('.').next() == self.key_index.as_deref();
        if let Some((entry, _)) = clash.filter(on_key) {
            let values = entry.splitn(self.key.len(), '-');
            let pair = |(slot, value): (&Slot, &str)| format!("{} = {value}", slot.name);
            return repeated_key(&joined(self.keys().zip(values), ", ", pair), false);
        }
        let help = match failure.code {
            _ if failure.lost || failure.code == code::PACKET_TOO_LARGE => return failure.into(),
            _ if failure.kind() == ErrorKind::Passing => return failure.into(),
            _ if failure.is_denied() => "grant this account SELECT, INSERT, UPDATE and DELETE on the table",
            code::REPEATED_KEY => "two rows would share a value of that unique index; correct them, or change `to.key`",
            _ => "correct the row with `from.query`, leave it out with `from.where`, or alter the table",
        };
        Error::from(failure).context("the server refused a row").help(help)
    }
}
