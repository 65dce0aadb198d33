//! File formats: how rows become bytes and back. Nothing here knows of the commit log.

mod arrow;
mod avro;
pub mod columns;
mod compression;
pub mod csv;
mod declared;
pub mod hive_text;
mod hive_type;
pub mod ipc;
mod jsonl;
pub mod mainframe;
pub mod message;
mod orc;
mod panics;
pub mod parquet;
mod reading;
mod records;
mod scalars;
mod sequence;
pub mod sqoop;
mod text;
mod writing;

use engine_contract::{Column, Native, Token, Type};

pub use declared::{declared, hive_type, in_source_file, spell};
pub use reading::{Input, Outlet, Reading, Section, describe};
pub use writing::{Blueprint, Writer, unwritable};
use writing::{invert, unappendable, unfilled};

fn native(name: impl Into<String>, detail: Token) -> Native {
    Native { kind: crate::KIND.name.into(), name: name.into(), detail }
}

/// A column that no file describes.
pub fn column(name: &str, ty: Type) -> Column {
    Column { name: name.into(), ty, nullable: true, native: native(spell(ty), Token::Null) }
}
