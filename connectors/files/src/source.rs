//! A set of files as a source: lists them, agrees on their columns, divides them and reads them.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::file_options::FileSpec;
use engine_contract::handoff::Sender;
use engine_contract::{Error, Notes, Read, Reader, Result, Selection, Shape, Source, Splits, Wanted};
use serde::{Deserialize, Serialize};

use crate::formats::{self, Input, Section};
use crate::pipeline::blocking;
use crate::spec::{Codec, traits};
use crate::store::{Store, Stored};

/// A file, or a section of it. A split is a list of these.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Piece {
    input: usize,
    section: Option<Section>,
}

pub struct FileSource {
    store: Store,
    root: PathBuf,
    inputs: Arc<Vec<Input>>,
    notes: Notes,
}

impl FileSource {
    pub fn new(store: Store, root: PathBuf, inputs: Vec<Input>, notes: Notes) -> Self {
        Self { store, root, inputs: Arc::new(inputs), notes }
    }

    async fn list(&self, spec: &FileSpec) -> Result<Vec<(Stored, Codec)>> {
        let (store, root, spec, notes) = (self.store.clone(), self.root.clone(), spec.clone(), self.notes.clone());
        blocking(move || {
            let files = store.find(&root, &spec.path, spec.format, &notes)?.into_iter();
            files.map(|file| Codec::new(&spec, &file.path, "from").map(|codec| (file, codec))).collect()
        })
        .await
    }
}

#[async_trait]
impl Source for FileSource {
    async fn begin(&mut self, selection: &Selection, typed: bool) -> Result<Shape> {
        if selection.filter.is_some() || !selection.bounds.is_empty() {
            return Err(Error::new("files cannot be filtered").help("remove `from.where` and `from.cursor`"));
        }
        let spec = crate::source_spec(&selection.relation)?;
        let files = self.list(spec).await?;
        let bytes = files.iter().map(|(file, _)| file.bytes).sum();
        let Some(format) = files.first().map(|(_, codec)| codec.format) else {
            return Err(Error::new(format!("no file matches `{}`", self.root.join(&spec.path).display()))
                .help("check `from.path`, which is relative to the link, and `from.format`"));
        };
        if let Some((_, other)) = files.iter().find(|(_, codec)| codec.format != format) {
            let [one, other] = [format, other.format].map(|format| traits(format).title);
            return Err(Error::new(format!("`{}` holds both {one} and {other} files", spec.path))
                .help("choose some with a glob, or in a folder with `from.format`"));
        }
        let (columns, inputs) = formats::describe(format, files, typed, &self.notes).await?;
        self.inputs = Arc::new(inputs);
        let inputs = self.inputs.clone();
        let scaled = move |first: &Input| {
            (u128::from(first.rough_rows()?) * u128::from(bytes)).checked_div(first.file().bytes.into())
        };
        let rows = blocking(move || Ok(inputs.first().and_then(scaled).map(|rows| rows as u64))).await?;
        Ok(Shape { columns, bytes: Some(bytes), rows, ..Shape::default() })
    }

    async fn split(&mut self, _: &Selection, wanted: &Wanted) -> Result<Splits> {
        if wanted.by.is_some() {
            return Err(Error::new("files are split by their bytes and row groups, not by a column")
                .help("remove `from.split_by`; `parallelism` sets the number of splits"));
        }
        // One reader already uses every core, and keeps the rows in order.
        if !wanted.staged && !wanted.explicit {
            return Ok(Splits::default());
        }
        let (inputs, count) = (self.inputs.clone(), wanted.count as u64);
        let splits = blocking(move || divide(&inputs, count)).await?;
        if splits.len() < 2 {
            return Ok(Splits::default());
        }
        let splits = splits.iter().map(serde_json::to_value).collect::<Result<_, _>>()?;
        Ok(Splits { splits, snapshot: serde_json::to_value(&*self.inputs)? })
    }
}

/// At most `count` runs of consecutive pieces, of about the same size.
fn divide(inputs: &[Input], count: u64) -> Result<Vec<Vec<Piece>>> {
    let total: u64 = inputs.iter().map(|input| input.file().bytes).sum();
    let share = total.div_ceil(count).max(1);
    let mut pieces = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let sections = if input.file().bytes <= share / 2 { Vec::new() } else { input.sections(share / 8)? };
        if sections.is_empty() {
            pieces.push((Piece { input: index, section: None }, input.file().bytes));
        }
        pieces.extend(
            sections.into_iter().map(|(section, bytes)| (Piece { input: index, section: Some(section) }, bytes)),
        );
    }
    let total = pieces.iter().map(|(_, bytes)| bytes).sum::<u64>() + 1;
    let mut splits = vec![Vec::<Piece>::new(); count as usize];
    let mut before = 0;
    for (piece, bytes) in pieces {
        let split = &mut splits[((before + bytes / 2) * count / total) as usize];
        before += bytes;
        match (split.last_mut(), &piece.section) {
            (Some(Piece { input, section: Some(last) }), Some(next)) if *input == piece.input => {
                last.range.end = next.range.end;
            }
            _ => split.push(piece),
        }
    }
    splits.retain(|split| !split.is_empty());
    Ok(splits)
}

#[async_trait]
impl Reader for FileSource {
    async fn extract(&mut self, read: &Read, out: &mut Sender) -> Result<()> {
        let pieces = match &read.split {
            Some(split) => Vec::deserialize(split)?,
            None => (0..self.inputs.len()).map(|input| Piece { input, section: None }).collect(),
        };
        for Piece { input, section } in pieces {
            let input =
                self.inputs.get(input).ok_or_else(|| Error::new("a split names a file outside its snapshot"))?;
            let outcome = input.read(section, &read.layout, out, &self.notes).await;
            // A change comes first, since it would be the cause of any other error.
            let file = input.file().clone();
            blocking(move || file.check_unchanged()).await?;
            outcome?;
        }
        Ok(())
    }

    async fn close(self: Box<Self>) {}
}
