//! Reads what one run of a program has sent.
//!
//! The run ends before the first row moves. So its state is known when the mark is made, and a failure loads nothing.

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::handoff::Sender;
use engine_contract::{
    Batch, Error, Journal, Layout, Notes, Position, Read, Reader, Relation, Result, Selection, Shape, Source, Splits,
    StreamSpec, Stretch, Token, Wanted,
};
use engine_files::blocking;
use serde::de::IgnoredAny;

use crate::process::{Program, masked};
use crate::{Protocol, arrow, latest, singer, stream_of};

/// Rows that can be read again and again, one read at a time.
pub trait Spool: Send + Sync {
    fn each(&self, layout: &Arc<Layout>, take: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()>;
}

pub struct Output {
    /// It has no columns if the program has not described the stream.
    pub shape: Shape,
    /// JSON as the program wrote it, so that its numbers keep their digits.
    pub state: Option<String>,
    pub spool: Arc<dyn Spool>,
}

pub struct ProgramSource {
    program: Arc<Program>,
    output: Option<Output>,
    notes: Notes,
}

impl ProgramSource {
    pub fn new(program: Arc<Program>, notes: Notes) -> Self {
        Self { program, output: None, notes }
    }

    /// Runs the program, unless it has run.
    async fn output(&mut self, stream: &StreamSpec, state: Option<&str>) -> Result<&Output> {
        let output = match (self.output.take(), self.program.protocol) {
            (Some(output), _) => output,
            (None, Protocol::Arrow) => arrow::run(&self.program, stream, state).await?,
            (None, Protocol::Singer) => singer::run(&self.program, stream, state, &self.notes).await?,
        };
        Ok(self.output.insert(output))
    }

    fn at(&self, state: Option<&str>) -> Position {
        let shown = state.map_or("no state".into(), |state| masked(state, self.program.spec.secrets.iter()));
        Position { token: serde_json::json!({ "state": state }), shown }
    }
}

#[async_trait]
impl Journal for ProgramSource {
    async fn resume(&mut self, relation: &Relation, after: Option<&Token>) -> Result<Stretch> {
        let (stream, old) = (stream_of(relation)?, after.and_then(|token| token["state"].as_str()));
        let output = self.output(stream, old).await?;
        let (has_rows, new) = (output.shape.rows != Some(0), output.state.clone());
        let new = new.as_deref().or(old);
        if has_rows && stream.appends && new == old {
            self.notes.warn("the program sent rows and no new state, so the next run may append them again");
        }
        // A first run makes the target even with no row, and a refresh empties it.
        Ok(Stretch { end: self.at(new), any: has_rows || after.is_none(), complete: false })
    }

    async fn replay(&mut self, _: &Relation, until: &Token) -> Result<Stretch> {
        self.notes
            .warn("a program cannot stop at a mark, so rows that are new since the last run count as differences");
        Ok(Stretch { end: self.at(until["state"].as_str()), any: true, complete: true })
    }

    async fn position(&mut self, _: &Relation, written: &str, _: Option<&Token>) -> Result<Position> {
        serde_json::from_str::<IgnoredAny>(written).map_err(|error| {
            Error::new(format!("a program's state is JSON, and this is not: {error}"))
                .help("write it as `engine state` shows it")
        })?;
        Ok(self.at(Some(written)))
    }
}

#[async_trait]
impl Source for ProgramSource {
    async fn begin(&mut self, selection: &Selection, _: bool) -> Result<Shape> {
        let stream = stream_of(&selection.relation)?;
        let shape = self.output(stream, None).await?.shape.clone();
        let (program, stream) = (&self.program.name, &stream.name);
        if shape.columns.is_empty() {
            let help = match self.program.protocol {
                Protocol::Arrow => "check `from.stream`, and send the columns even where there is no row",
                Protocol::Singer => "check `from.stream`; an older tap may need `catalog_flag: properties`",
            };
            return Err(
                Error::new(format!("`{program}` sent no schema with any column for stream `{stream}`")).help(help)
            );
        }
        if let Some(key) = shape.key.iter().find(|key| !shape.columns.iter().any(|column| column.name == **key)) {
            return Err(Error::new(format!(
                "`{program}` names `{key}` as a key of `{stream}`, which has no such column"
            ))
            .help("correct the program"));
        }
        Ok(shape)
    }

    async fn split(&mut self, _: &Selection, _: &Wanted) -> Result<Splits> {
        Ok(Splits::default())
    }

    fn journal(&mut self) -> Option<&mut dyn Journal> {
        Some(self)
    }
}

#[async_trait]
impl Reader for ProgramSource {
    async fn extract(&mut self, read: &Read, out: &mut Sender) -> Result<()> {
        let (stream, layout, notes) = (stream_of(&read.selection.relation)?, read.layout.clone(), self.notes.clone());
        let Output { shape, spool, .. } = self.output(stream, None).await?;
        let position = |name: &String| layout.columns.iter().position(|column| column.name == *name);
        let key: Option<Vec<usize>> = shape.key.iter().map(position).collect();
        let (key, spool) = (key.filter(|key| !key.is_empty() && !stream.appends), spool.clone());
        let (mut send, passing) = out.bridge();
        let reading = blocking(move || match key {
            Some(key) => latest::each(&*spool, &layout, &key, &notes, &mut send),
            None => spool.each(&layout, &mut send),
        });
        tokio::try_join!(passing, reading).map(drop)
    }

    async fn close(self: Box<Self>) {}
}
