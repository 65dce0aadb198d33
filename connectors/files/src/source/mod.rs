//! The files of a path as a source: lists them and agrees on their columns.

mod filter;
mod member;
mod paths;
mod set;

use std::path::PathBuf;

use async_trait::async_trait;
use engine_contract::file_options::FileSpec;
use engine_contract::handoff::Sender;
use engine_contract::{Error, Notes, Read, Reader, Result, Selection, Shape, Source, Splits, Wanted};

use crate::condition::Condition;
use crate::formats;
use crate::pipeline::blocking;
use crate::spec::{Codec, traits};
use crate::store::{Store, Stored};
pub use member::{Given, Member, admits};
pub use set::FileSet;

pub fn unbuilt(error: arrow_schema::ArrowError) -> Error {
    Error::new(format!("cannot build a batch: {error}"))
}

pub struct FileSource {
    store: Store,
    root: PathBuf,
    set: FileSet,
    notes: Notes,
}

impl FileSource {
    pub fn new(store: Store, root: PathBuf, set: FileSet, notes: Notes) -> Self {
        Self { store, root, set, notes }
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
        if selection.filter.is_some() {
            return Err(Error::new("files cannot be filtered").help("remove `from.where`"));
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
        let (mut columns, inputs) = formats::describe(format, files, typed, &self.notes).await?;
        let own = columns.first().cloned().ok_or_else(|| Error::new(format!("`{}` has no columns", spec.path)))?;
        let given = paths::partition_columns(&self.root, &inputs, &mut columns)?;
        let first = inputs.first().cloned();
        let members = inputs.into_iter().zip(given).map(|(input, given)| Member { input, given, own: own.clone() });
        self.set = FileSet { columns: columns.clone(), well_typed: false, members: members.collect() };
        let scaled = move |first: formats::Input| {
            (u128::from(first.rough_rows()?) * u128::from(bytes)).checked_div(first.file().bytes.into())
        };
        let rows = blocking(move || Ok(first.and_then(scaled).map(|rows| rows as u64))).await?;
        Ok(Shape { columns, bytes: Some(bytes), rows, ..Shape::default() })
    }

    async fn split(&mut self, selection: &Selection, wanted: &Wanted) -> Result<Splits> {
        let splits = self.set.split(&Condition::of_bounds(&selection.bounds), wanted).await?;
        Ok(if splits.is_empty() {
            Splits::default()
        } else {
            Splits { splits, snapshot: serde_json::to_value(&self.set)? }
        })
    }
}

#[async_trait]
impl Reader for FileSource {
    async fn extract(&mut self, read: &Read, out: &mut Sender) -> Result<()> {
        let condition = Condition::of_bounds(&read.selection.bounds);
        self.set.read(read.split.as_ref(), &condition, &read.layout, out, &self.notes).await
    }

    async fn close(self: Box<Self>) {}
}
