//! A set of files as a source: lists them, agrees on their columns, divides them and reads them.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::file_options::{FileSpec, Format};
use engine_contract::handoff::Sender;
use engine_contract::{Column, Error, Notes, Read, Reader, Result, Selection, Shape, Source, Splits, Wanted};
use serde::{Deserialize, Serialize};

use crate::formats::{Section, csv, parquet};
use crate::pipeline::blocking;
use crate::spec::{Codec, Extension};
use crate::store::{self, Stored};

/// One file of the snapshot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Input {
    Csv(Box<csv::Input>),
    Parquet(Stored),
}

impl Input {
    /// About how many rows there are in `bytes` of files like this one.
    fn rows_in(&self, bytes: u64) -> Option<u64> {
        const SAMPLE: u64 = 256 << 10;
        let (rows, sampled) = match self {
            Self::Parquet(file) => (parquet::rows(file).ok()?, file.bytes),
            Self::Csv(input) if Extension::of(&input.file.path).compression.is_some() => return None,
            Self::Csv(input) => {
                let mut head = Vec::new();
                std::io::Read::read_to_end(&mut std::io::Read::take(input.file.open().ok()?, SAMPLE), &mut head)
                    .ok()?;
                let lines = head.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).count();
                (lines.saturating_sub(1) as u64, head.len() as u64)
            }
        };
        Some((u128::from(rows) * u128::from(bytes)).checked_div(sampled.into())? as u64)
    }

    fn stored(&self) -> &Stored {
        match self {
            Self::Csv(input) => &input.file,
            Self::Parquet(file) => file,
        }
    }
}

/// A file, or a section of it. A split is a list of these.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Piece {
    input: usize,
    section: Option<Section>,
}

pub struct FileSource {
    root: PathBuf,
    inputs: Arc<Vec<Input>>,
    notes: Notes,
}

impl FileSource {
    pub fn new(root: PathBuf, inputs: Vec<Input>, notes: Notes) -> Self {
        Self { root, inputs: Arc::new(inputs), notes }
    }

    async fn list(&self, spec: &FileSpec) -> Result<Vec<(Stored, Codec)>> {
        let (root, spec, notes) = (self.root.clone(), spec.clone(), self.notes.clone());
        blocking(move || {
            let files = store::find(&root, &spec.path, spec.format, &notes)?.into_iter();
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
        let all = |format| files.iter().all(|(_, codec)| codec.format == format);
        let (columns, inputs): (Vec<Column>, Vec<Input>) = if all(Format::Csv) {
            let (columns, inputs) = csv::describe(files, typed, &self.notes).await?;
            (columns, inputs.into_iter().map(|input| Input::Csv(input.into())).collect())
        } else if all(Format::Parquet) {
            let files: Vec<Stored> = files.into_iter().map(|(file, _)| file).collect();
            let (compression, notes) = (spec.compression, self.notes.clone());
            blocking(move || {
                let columns = parquet::describe(&files, compression, typed, &notes)?;
                Ok((columns, files.into_iter().map(Input::Parquet).collect()))
            })
            .await?
        } else {
            return Err(Error::new(format!("`{}` holds both CSV and Parquet files", spec.path))
                .help("choose some with a glob, or in a folder with `from.format`"));
        };
        self.inputs = Arc::new(inputs);
        let inputs = self.inputs.clone();
        let rows = blocking(move || Ok(inputs.first().and_then(|first| first.rows_in(bytes)))).await?;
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
    let total: u64 = inputs.iter().map(|input| input.stored().bytes).sum();
    let share = total.div_ceil(count).max(1);
    let mut pieces = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let sections = match input {
            _ if input.stored().bytes <= share / 2 => Vec::new(),
            Input::Csv(input) => input.sections(share / 8)?,
            Input::Parquet(file) => parquet::sections(file)?,
        };
        if sections.is_empty() {
            pieces.push((Piece { input: index, section: None }, input.stored().bytes));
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
            let outcome = match input {
                Input::Csv(input) => csv::read(input, section, &read.layout, out, &self.notes).await,
                Input::Parquet(file) => parquet::read(file, section, &read.layout, out).await,
            };
            // A change comes first, since it would be the cause of any other error.
            let file = input.stored().clone();
            blocking(move || file.check_unchanged()).await?;
            outcome?;
        }
        Ok(())
    }

    async fn close(self: Box<Self>) {}
}
