//! What a destination holds now, whether that is what a mark vouches for, and the moves that change it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use engine_contract::file_options::Compression;
use engine_contract::{Claim, Error, Field, Load, Mode, Result};

use super::loader::Written;
use crate::commit::Moves;
use crate::formats::Blueprint;
use crate::pipeline::blocking;
use crate::spec::{Codec, Extension, Writing};
use crate::store::{HEAD_BYTES, Store, Stored, failed};

pub struct Place {
    pub store: Store,
    pub path: PathBuf,
    pub folder: bool,
    pub codec: Codec,
    mode: Mode,
}

impl Place {
    pub async fn of(store: &Store, root: &Path, claim: &Claim) -> Result<Arc<Self>> {
        let (store, root, mode) = (store.clone(), root.to_owned(), claim.mode);
        let Writing { path, folder, codec } = Writing::new(crate::target_spec(&claim.destination)?, mode)?;
        blocking(move || Ok(Self { path: store.destination(&root, &path, folder)?, store, folder, codec, mode }.into()))
            .await
    }

    /// `existing` is the file that rows are added to, or whose columns they take.
    pub async fn blueprint(&self, load: &Load, existing: Option<&Stored>) -> Result<(Blueprint, Vec<Field>)> {
        load.refuse_collisions(str::to_owned)?;
        Blueprint::new(&self.codec, load, existing.map(|file| (file.clone(), self.codec_of(file)))).await
    }

    fn parts(&self) -> Result<Vec<Stored>> {
        if !self.folder {
            return Ok(Vec::from_iter(self.store.file(&self.path)?));
        }
        let mut files = self.store.list(&self.path, false)?;
        files.retain(|file| Extension::of(&file.path).format == Some(self.codec.format));
        Ok(files)
    }

    fn name(&self, file: &Stored) -> Result<String> {
        let name = file.path.strip_prefix(&self.path).ok().and_then(Path::to_str);
        name.map(String::from).ok_or_else(|| Error::new(format!("the name of {:?} is not UTF-8", file.path)))
    }

    /// The first data file that has any content.
    pub fn first_file(&self) -> Result<Option<Stored>> {
        Ok(self.parts()?.into_iter().find(|file| file.bytes > 0))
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
            return Ok(self.parts()?.iter().any(|file| file.path.to_string_lossy().contains(witness)));
        }
        let length = witness.split_once(':').and_then(|(length, _)| length.parse().ok());
        Ok(self.beginning(length.unwrap_or(0))?.is_some_and(|found| found == witness))
    }

    fn beginning(&self, most: usize) -> Result<Option<String>> {
        let Some(file) = self.store.file(&self.path)? else { return Ok(None) };
        let mut head = Vec::new();
        file.open()?.take(most as u64).read_to_end(&mut head).map_err(failed("read", &self.path))?;
        Ok(Some(witness(&head)))
    }

    /// The moves that publish the staged files, and the witness of the result.
    pub fn moves(
        &self,
        staged: Vec<Written>,
        existing: Option<&Stored>,
        witness: String,
        continues: bool,
    ) -> Result<(Moves, String)> {
        if !self.folder {
            existing.map(Stored::check_unchanged).transpose()?;
            return match staged.as_slice() {
                [] => Ok((Moves::Nothing, self.beginning(HEAD_BYTES)?.unwrap_or_default())),
                [only] => Ok((Moves::File(only.file.staged.clone()), only.witness.clone())),
                _ => Err(Error::new("several loaders wrote to one file")),
            };
        }
        let add = staged.into_iter().map(|written| written.file).collect();
        let remove = if self.mode == Mode::Replace { self.parts()? } else { Vec::new() };
        let remove = remove.iter().map(|file| self.name(file)).collect::<Result<_>>()?;
        Ok((Moves::Folder { add, remove, continues }, witness))
    }
}

pub fn witness(head: &[u8]) -> String {
    format!("{}:{:016x}", head.len(), xxhash_rust::xxh3::xxh3_64(head))
}
