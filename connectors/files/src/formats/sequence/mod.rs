//! Hadoop's SequenceFile. Its keys mean nothing here, and each value is a row: of Hive text, or one of Sqoop's records.

mod container;
mod sqoop;
mod wire;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::{Column, Error, Layout, Notes, Result, Type};
use serde::{Deserialize, Serialize};

use super::columns::of_schema;
use super::hive_text::{Table, tables};
use super::hive_type::listed;
use super::{Outlet, Reading, Section};
use crate::pipeline::blocking;
use crate::spec::Codec;
use crate::store::Stored;
use container::Container;
pub use write::Blueprint;

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Content {
    Text(Table),
    Sqoop(Vec<(String, Type)>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    container: Container,
    content: Content,
}

pub async fn describe(
    mut files: Vec<(Stored, Codec)>,
    typed: bool,
    notes: &Notes,
) -> Result<(Vec<Column>, Vec<Input>)> {
    let schema = files.first().map(|(_, codec)| codec.schema.clone()).unwrap_or_default();
    // Hive leaves a file of no bytes for a task that had no rows.
    files.retain(|(file, codec)| file.bytes > 0 || !codec.for_hive);
    let open = |(file, codec)| Ok((Container::open(file)?, codec));
    let files: Vec<_> = blocking(move || files.into_iter().map(open).collect::<Result<_>>()).await?;
    let (texts, records): (Vec<_>, Vec<_>) = files.into_iter().partition(|(own, _)| own.header.holds_text());
    let refuse = |own: &Container, problem: &str, fix: &str| {
        let (shown, class) = (own.file.path.display(), &own.header.value_class);
        Err(Error::new(format!("`{shown}` holds values of the class {class:?}, {problem}")).help(fix))
    };
    match records.first() {
        None if texts.is_empty() => {}
        None => {
            let (columns, tables) = tables(&texts, typed, notes).await?;
            let input = |((container, _), table)| Input { container, content: Content::Text(table) };
            return Ok((columns, texts.into_iter().zip(tables).map(input).collect()));
        }
        Some((own, _)) if own.header.value_class.starts_with("org.apache.hadoop.") => {
            return refuse(own, "which the engine does not read", "it reads `Text`, and the records that Sqoop writes");
        }
        Some((own, _)) if !texts.is_empty() => return refuse(own, "and other files hold text", "narrow `from.path`"),
        Some((own, _)) if schema.is_empty() => {
            let fix =
                "list the columns of Sqoop's table in their order, as in `from.schema: { id: int, name: string }`";
            return refuse(own, "and does not say what columns they have", fix);
        }
        Some(_) => {}
    }
    let content = Content::Sqoop(listed(&schema)?.into_iter().map(|(name, ty)| (name, ty.ty())).collect());
    let inputs = records.into_iter().map(|(container, _)| Input { container, content: content.clone() });
    Ok((of_schema(&schema)?, inputs.collect()))
}

#[async_trait]
impl Reading for Input {
    fn file(&self) -> &Stored {
        &self.container.file
    }

    fn rough_rows(&self) -> Option<u64> {
        None
    }

    fn sections(&self, bytes: u64) -> Result<Vec<(Section, u64)>> {
        self.container.sections(bytes)
    }

    async fn read(
        &self,
        section: Option<Section>,
        layout: &Arc<Layout>,
        out: &mut dyn Outlet,
        notes: &Notes,
    ) -> Result<()> {
        match &self.content {
            Content::Text(table) => table.read(&self.container, self.file(), section, layout, out).await,
            Content::Sqoop(columns) => sqoop::read(&self.container, columns, section, layout, out, notes).await,
        }
    }
}
