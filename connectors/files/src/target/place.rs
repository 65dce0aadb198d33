//! What a destination holds now, whether that is what a mark vouches for, and the moves that change it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use engine_contract::file_options::Compression;
use engine_contract::{Claim, Error, Field, Load, Mode, Result};

use crate::commit::{Epoch, Move, Moves};
use crate::formats::Blueprint;
use crate::pipeline::blocking;
use crate::spec::{Codec, Extension, Output};
use crate::store::{self, Stored, failed, if_present};

/// One file is recognised by this much of its beginning, so that a copy or a restored backup keeps its mark.
const WITNESS_BYTES: u64 = 4096;

pub struct Place {
    pub path: PathBuf,
    pub folder: bool,
    pub codec: Codec,
    mode: Mode,
}

impl Place {
    pub async fn of(root: &Path, claim: &Claim) -> Result<Arc<Self>> {
        let (root, mode) = (root.to_owned(), claim.mode);
        let output = Output::new(crate::target_spec(&claim.destination)?, mode)?;
        blocking(move || Self::new(&root, output, mode).map(Arc::new)).await
    }

    /// `existing` is the file that rows are added to, or whose columns they take.
    pub async fn blueprint(&self, load: &Load, existing: Option<&Stored>) -> Result<(Blueprint, Vec<Field>)> {
        load.refuse_collisions(str::to_owned)?;
        Blueprint::new(&self.codec, load, existing.map(|file| (file.clone(), self.codec_of(file)))).await
    }

    fn new(root: &Path, output: Output, mode: Mode) -> Result<Self> {
        let Output { path, folder, codec } = output;
        let written = root.join(path);
        let refuse = |problem: &str, fix: &str| Err(Error::new(format!("`{}` {problem}", written.display())).help(fix));
        let root = store::resolve(root).map_err(failed("find", root))?;
        let path = store::resolve(&written).map_err(failed("find", &written))?;
        let Some(parent) = path.parent().filter(|parent| parent.starts_with(&root)) else {
            return refuse(
                "leads out of its link, by a symbolic link",
                "declare a link for the place that it leads to",
            );
        };
        if let Some(found) = if_present(fs::metadata(&path)).map_err(failed("read", &path))? {
            if folder && !found.is_dir() {
                return refuse("is a file, but a name without a format's extension means a folder", "change `to.path`");
            }
            if !folder && !found.is_file() {
                return refuse("is not a file, but a name with a format's extension means one", "change `to.path`");
            }
            if folder && fs::metadata(parent).map_err(failed("read", parent))?.dev() != found.dev() {
                return refuse("is a mount point, so files cannot be moved into it", "write to a folder inside it");
            }
        }
        Ok(Self { path, folder, codec, mode })
    }

    fn parts(&self) -> Result<Vec<String>> {
        store::data_files(&self.path, self.codec.format)
    }

    /// The first data file that has any content.
    pub fn first_file(&self) -> Result<Option<Stored>> {
        let paths = match self.folder {
            true => self.parts()?.iter().map(|name| self.path.join(name)).collect(),
            false => Vec::from_iter(self.path.exists().then(|| self.path.clone())),
        };
        let mut files = paths.iter().map(|path| Stored::at(path));
        files.find(|file| !file.as_ref().is_ok_and(|file| file.bytes == 0)).transpose()
    }

    /// An older part may be compressed otherwise than the new ones.
    fn codec_of(&self, file: &Stored) -> Codec {
        let named = Extension::of(&file.path).compression.unwrap_or(Compression::None);
        Codec { compression: if self.folder { named } else { self.codec.compression }, ..self.codec.clone() }
    }

    /// A folder's witness stands in the name of every part since it was last replaced, and one such part is enough:
    /// deleting old parts does not make a job load them again.
    pub fn shows(&self, witness: &str) -> Result<bool> {
        if self.folder {
            return Ok(self.parts()?.iter().any(|name| name.contains(witness)));
        }
        let length = witness.split_once(':').and_then(|(length, _)| length.parse().ok());
        Ok(self.path.exists() && beginning(&self.path, length.unwrap_or(0))? == witness)
    }

    /// The moves that publish the staged files, and the witness of the result.
    pub fn moves(
        &self,
        epoch: &Epoch,
        staged: Vec<String>,
        existing: Option<&Stored>,
        witness: Option<String>,
    ) -> Result<(Moves, String)> {
        if !self.folder {
            existing.map(Stored::check_unchanged).transpose()?;
            return match staged.as_slice() {
                [] => Ok((Moves::Nothing, beginning(&self.path, WITNESS_BYTES)?)),
                [only] => Ok((Moves::File(only.clone()), beginning(&epoch.stage().join(only), WITNESS_BYTES)?)),
                _ => Err(Error::new("several loaders wrote to one file")),
            };
        }
        let continues = witness.is_some();
        let witness = witness.unwrap_or_else(store::unique);
        let name = |index| format!("part-{:08}-{index:04}-{witness}.{}", epoch.number, self.codec.extension());
        let add = staged.into_iter().enumerate().map(|(index, staged)| Move { staged, name: name(index) }).collect();
        let remove = if self.mode == Mode::Replace { self.parts()? } else { Vec::new() };
        Ok((Moves::Folder { add, remove: remove.into_iter().collect(), continues }, witness))
    }
}

fn beginning(path: &Path, most: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)).map_err(failed("read", path))?;
    Ok(format!("{}:{:016x}", bytes.len(), xxhash_rust::xxh3::xxh3_64(&bytes)))
}
