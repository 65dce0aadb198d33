//! A job that has passed every check.

use std::collections::BTreeMap;

use engine_contract::file_options::FileSpec;
use engine_contract::{Destination, Mode, Relation, Result, Selection, TableName};

use crate::{Marks, SqlTemplate};

#[derive(Debug, Clone)]
pub struct Job {
    pub name: String,
    /// As written. The job's state is kept under [`Job::state_id`].
    pub state_id: Option<String>,
    pub parallelism: Option<usize>,
    pub from: FromSide,
    pub to: ToSide,
}

#[derive(Debug, Clone)]
pub struct FromSide {
    pub link: String,
    pub origin: Origin,
    pub columns: Option<Vec<String>>,
    pub filter: Option<SqlTemplate>,
    pub cursor: Option<String>,
    pub split_by: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Origin {
    Table(TableName),
    Query(SqlTemplate),
    Files(FileSpec),
}

#[derive(Debug, Clone)]
pub struct ToSide {
    pub link: String,
    pub destination: Destination,
    pub mode: Mode,
    pub key: Option<Vec<String>>,
    pub rename: BTreeMap<String, String>,
    pub types: BTreeMap<String, String>,
}

impl Job {
    pub fn state_id(&self) -> &str {
        self.state_id.as_deref().unwrap_or(&self.name)
    }
}

impl FromSide {
    pub fn templates(&self) -> impl Iterator<Item = &SqlTemplate> {
        let query = if let Origin::Query(query) = &self.origin { Some(query) } else { None };
        query.into_iter().chain(&self.filter)
    }

    /// Whether a run reads only what is new since the last.
    pub fn is_incremental(&self) -> bool {
        self.cursor.is_some() || self.templates().any(SqlTemplate::uses_last_run)
    }

    pub fn selection(&self, marks: &Marks) -> Result<Selection> {
        let relation = match &self.origin {
            Origin::Table(table) => Relation::Table(table.clone()),
            Origin::Query(query) => Relation::Query(query.render(marks)?),
            Origin::Files(files) => Relation::Files(files.clone()),
        };
        let filter = self.filter.as_ref().map(|filter| filter.render(marks)).transpose()?;
        Ok(Selection { relation, filter, bounds: Vec::new() })
    }
}

impl ToSide {
    /// The same for two jobs that write the same table or path through the same link.
    pub fn address(&self) -> (String, String) {
        let place = match &self.destination {
            Destination::Table(table) => table.to_string(),
            Destination::Files(files) => files.path.trim_start_matches("./").trim_end_matches('/').into(),
        };
        (self.link.clone(), place)
    }
}
