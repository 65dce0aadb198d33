//! The files of a path as a source: lists them and agrees on their columns.

mod data_sets;
mod filter;
mod inbox;
mod latest;
mod member;
mod paths;
mod set;
mod union;

use std::path::PathBuf;

use async_trait::async_trait;
use engine_contract::depot::{Lasting, Moment, Need, Shared};
use engine_contract::file_options::{FileSpec, Format};
use engine_contract::handoff::Sender;
use engine_contract::{
    Column, Error, FILE_COLUMN, Inbox, Notes, Read, Reader, Result, Selection, Shape, Source, Splits, Type, Wanted,
    names,
};

use crate::condition::Condition;
use crate::formats;
use crate::pipeline::blocking;
use crate::spec::{Codec, Extension, traits};
use crate::store::{Store, Stored};
pub use member::{Given, Member, admits, respelled};
pub use set::FileSet;

pub fn place_of(name: &str, among: &[Column]) -> Option<usize> {
    names::position(name, among.iter().map(|column| &*column.name))
}

pub struct FileSource {
    store: Store,
    root: PathBuf,
    set: FileSet,
    notes: Notes,
    /// What [`Inbox`] has listed, or chosen from that.
    listed: Option<Vec<(Stored, Codec)>>,
    /// Each row names its file.
    named: bool,
    /// The job's own target.
    shunned: Option<PathBuf>,
    prefers_later: bool,
}

impl FileSource {
    pub fn new(store: Store, root: PathBuf, set: FileSet, notes: Notes) -> Self {
        Self { store, root, set, notes, listed: None, named: false, shunned: None, prefers_later: false }
    }

    /// Only this reader has the copy of a data set, and only one can tell which row of a key is the last.
    fn reads_alone(&self, selection: &Selection) -> bool {
        self.prefers_later
            || last_wins(selection)
            || self.set.members.iter().any(|member| member.input.file().is_copy())
    }

    /// With `whole_groups`, the name of a generation data group means all its generations.
    async fn find(&self, spec: &FileSpec, whole_groups: bool) -> Result<Vec<(Stored, Codec)>> {
        let (store, root, spec, notes) = (self.store.clone(), self.root.clone(), spec.clone(), self.notes.clone());
        let shunned = self.shunned.clone();
        blocking(move || {
            if let Some(found) = data_sets::find(&store, &root, &spec, whole_groups, &notes)? {
                return Ok(found);
            }
            let mut files = store.find(&root, &spec.path, spec.format, &notes)?;
            // A job may read its target on purpose, as to compact it.
            if let Some(target) = shunned.filter(|target| !inbox::lies_in(&store, &root.join(&spec.path), target)) {
                files.retain(|file| !inbox::lies_in(&store, &file.path, &target));
            }
            // Beside files of another format, a `.json` is their description.
            let is_json = |file: &Stored| file.path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
            let is_other = |file: &Stored| Extension::of(&file.path).format.is_some_and(|own| own != Format::Jsonl);
            if spec.format.is_none() && files.iter().any(is_other) {
                let passed = Vec::from_iter(files.extract_if(.., |file| is_json(file)));
                if let Some(first) = passed.first().map(|first| first.path.display()) {
                    notes.warn(format!("passed over {} `.json` file(s), such as `{first}`", passed.len()));
                }
            }
            files.into_iter().map(|file| Codec::new(&spec, &file.path, "from").map(|codec| (file, codec))).collect()
        })
        .await
    }
}

fn last_wins(selection: &Selection) -> bool {
    let options = crate::source_spec(&selection.relation).ok().and_then(|spec| spec.sqoop.as_ref());
    options.is_some_and(|options| options.last_wins == Some(true))
}

#[async_trait]
impl Source for FileSource {
    async fn begin(&mut self, selection: &Selection, typed: bool) -> Result<Shape> {
        if selection.filter.is_some() {
            return Err(Error::new("files cannot be filtered").help("remove `from.where`"));
        }
        let spec = crate::source_spec(&selection.relation)?;
        let files = match &self.listed {
            Some(chosen) => chosen.clone(),
            None => self.find(spec, false).await?,
        };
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
        let (mut columns, inputs) = match self.listed {
            _ if format == Format::Records => union::alike(formats::mainframe::describe(spec, files, &self.notes)?),
            Some(_) => union::describe(format, files, typed, &self.notes).await?,
            None => union::alike(formats::describe(format, files, typed, &self.notes).await?),
        };
        let (inputs, lacking): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
        // A new file with nothing in it must not hold up those that follow.
        let sparse = format == Format::Jsonl || (columns.is_empty() && self.listed.is_some());
        if columns.is_empty() && !sparse {
            return Err(Error::new(format!(
                "`{}` is empty, so it has no columns",
                self.root.join(&spec.path).display()
            ))
            .help("a file with no rows still needs its header; check `csv.skip_rows` too"));
        }
        let held = columns.clone();
        let mut given = paths::partition_columns(&self.root, &inputs, &mut columns, sparse.then_some(&self.notes))?;
        if held.is_empty() {
            // Rows such as `{}` get the columns of the job's last run.
            columns.clear();
        }
        if self.named {
            columns.retain(|column| column.name != FILE_COLUMN);
            columns.push(formats::column(FILE_COLUMN, Type::TEXT));
            for (input, given) in inputs.iter().zip(&mut given) {
                given.insert(0, (FILE_COLUMN.into(), Some(self.name_of(input.file()))));
            }
        }
        let flaw = inputs.iter().find_map(|input| input.flaw());
        let first = inputs.first().cloned();
        let members = inputs.into_iter().zip(given).zip(lacking).map(|((input, mut given), lacking)| {
            let own = held.iter().find(|column| !lacking.contains(&column.name)).cloned();
            given.extend(lacking.into_iter().map(|name| (name, None)));
            Member { input, given, own: own.unwrap_or_else(|| formats::column("", Type::TEXT)) }
        });
        self.set = FileSet { columns: columns.clone(), well_typed: false, members: members.collect() };
        let scaled = move |first: formats::Input| {
            (u128::from(first.rough_rows()?) * u128::from(bytes)).checked_div(first.file().bytes.into())
        };
        let rows = blocking(move || Ok(first.map_or(Some(0), scaled).map(|rows| rows as u64))).await?;
        Ok(Shape { columns, bytes: Some(bytes), rows, sparse, flaw, ..Shape::default() })
    }

    async fn split(&mut self, selection: &Selection, wanted: &Wanted) -> Result<Splits> {
        if self.reads_alone(selection) {
            return Ok(Splits::default());
        }
        let splits = self.set.split(&Condition::of_bounds(&selection.bounds), wanted).await?;
        Ok(if splits.is_empty() {
            Splits::default()
        } else {
            Splits { splits, snapshot: serde_json::to_value(&self.set)? }
        })
    }

    async fn share(&mut self, selection: &Selection) -> Result<Option<Shared>> {
        if self.reads_alone(selection) {
            return Ok(None);
        }
        Ok(Some(Shared { snapshot: serde_json::to_value(&self.set)?, moment: self.set.moment().await? }))
    }

    async fn lasting(&mut self, selection: &Selection, wanted: &Wanted, _: Need) -> Result<Option<Lasting>> {
        if self.set.moment().await? == Moment::Own {
            return Ok(None);
        }
        Ok(Some(Lasting { splits: self.set.split(&Condition::of_bounds(&selection.bounds), wanted).await?, by: None }))
    }

    fn inbox(&mut self) -> Option<&mut dyn Inbox> {
        Some(self)
    }
}

#[async_trait]
impl Reader for FileSource {
    async fn extract(&mut self, read: &Read, out: &mut Sender) -> Result<()> {
        if let Ok(spec) = crate::source_spec(&read.selection.relation) {
            formats::mainframe::equip(spec, self.set.members.iter_mut().map(|member| &mut member.input))?;
        }
        let by_row = last_wins(&read.selection) && !read.layout.key.is_empty();
        if self.prefers_later || by_row {
            return latest::read(&self.set, by_row, &read.layout, out, &self.notes).await;
        }
        let condition = Condition::of_bounds(&read.selection.bounds);
        self.set.read(read.split.as_ref(), &condition, &read.layout, out, &self.notes).await
    }

    async fn close(self: Box<Self>) {}
}
