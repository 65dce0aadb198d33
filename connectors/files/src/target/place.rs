//! What a destination holds now, and whether that is what a mark vouches for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use engine_contract::{Claim, Error, Result};

use super::numbered::number_in;
use crate::partition;
use crate::pipeline::blocking;
use crate::spec::{Codec, Extension, Writing, traits};
use crate::store::{Store, Stored};

pub struct Place {
    pub store: Store,
    pub path: PathBuf,
    pub folder: bool,
    pub codec: Codec,
    pub partition_by: Vec<String>,
    /// For a catalog's table: the partition folders that it knows; the empty name for one without partitions.
    pub registered: Option<BTreeSet<String>>,
    /// The subfolder that a catalog points to: empty, or with `/` at its end.
    pub within: String,
    /// A publish that keeps no file fills another subfolder, to which the catalog can then point in one step.
    pub relocates: bool,
    /// A catalog knows the table as one that the engine has written, whatever has become of its files' names.
    pub is_known: bool,
    /// The job matches rows by key, so it may overlook no partition.
    pub is_keyed: bool,
}

/// A data file of a destination.
#[derive(Debug, Clone)]
pub struct Held {
    pub file: Stored,
    /// Its path in the folder.
    pub name: String,
}

/// The file whose columns stand for those of all.
pub fn first_with_content(files: &[Held]) -> Option<&Held> {
    files.iter().find(|held| held.file.bytes > 0)
}

impl Place {
    pub async fn of(store: &Store, root: &Path, claim: &Claim) -> Result<Arc<Self>> {
        let (store, root, partition_by) = (store.clone(), root.to_owned(), claim.storage.partition_by.clone());
        let (Writing { path, folder, codec }, is_keyed) =
            (Writing::new(crate::target_spec(&claim.destination)?)?, claim.mode.is_keyed());
        let (registered, within, relocates, is_known) = Default::default();
        blocking(move || {
            let path = store.destination(&root, &path, folder)?;
            Ok(Self { path, store, folder, codec, partition_by, registered, within, relocates, is_known, is_keyed }
                .into())
        })
        .await
    }

    /// Whether its files can be written again with other columns.
    pub fn can_grow(&self) -> bool {
        self.folder && self.registered.is_none() && traits(self.codec.format).typed && self.codec.hadoop.sqoop.is_none()
    }

    /// The partition that a file lies in.
    pub fn folder_of<'a>(&self, name: &'a str) -> &'a str {
        let end = name.match_indices('/').take(self.partition_by.len()).last();
        &name[..end.map_or(0, |(at, _)| at)]
    }

    /// Whether a reader of the destination takes this file for one of its own.
    pub fn counts(&self, held: &Held) -> bool {
        self.registered.as_ref().is_none_or(|folders| folders.contains(self.folder_of(&held.name)))
    }

    /// A folder without partitions has no say in its subfolders, but for the files that bear its `witness`.
    pub fn files(&self, witness: Option<&str>) -> Result<Vec<Held>> {
        if !self.folder {
            return Ok(Vec::from_iter(self.store.file(&self.path)?.map(|file| Held { file, name: String::new() })));
        }
        let (in_catalog, mut files) = (self.registered.is_some(), Vec::new());
        let witness = witness.filter(|witness| !witness.is_empty());
        let has_partitions = !self.partition_by.is_empty() || self.is_keyed;
        for file in self.store.list(
            self.path.join(&self.within).components().as_path(),
            in_catalog || has_partitions || witness.is_some(),
        )? {
            let below = file.path.strip_prefix(&self.path).unwrap_or(&file.path);
            let folders = below.parent().unwrap_or(Path::new(""));
            let is_own = has_partitions || witness.is_some_and(|witness| below.to_string_lossy().contains(witness));
            let depth = folders.iter().count();
            let in_place = depth == 0 || (is_own && partition::pairs(folders).len() == depth);
            let is_sqoops = self.codec.hadoop.sqoop.is_some() && below.to_str().and_then(number_in).is_some();
            let format = Extension::of(below).format.or((is_sqoops || is_hadoops(below)).then_some(self.codec.format));
            if in_catalog || (in_place && format == Some(self.codec.format)) {
                let name =
                    below.to_str().ok_or_else(|| Error::new(format!("the name of {:?} is not UTF-8", file.path)))?;
                files.push(Held { name: name.into(), file });
            }
        }
        Ok(files)
    }

    /// An older part may be compressed otherwise than the new ones.
    pub fn codec_of(&self, file: &Stored) -> Codec {
        if self.folder { self.codec.of_part(&file.path) } else { self.codec.clone() }
    }

    /// A folder's witness stands in the name of every part since it was last replaced, and one such part is enough:
    /// deleting old parts does not make a job load them again. The empty one always holds.
    pub fn shows(&self, files: &[Held], witness: &str) -> Result<bool> {
        if witness.is_empty() || (self.is_known && !files.is_empty()) {
            return Ok(true);
        }
        if self.folder {
            return Ok(files.iter().any(|held| held.name.contains(witness)));
        }
        let length = witness.split_once(':').and_then(|(length, _)| length.parse().ok()).unwrap_or(0);
        Ok(files.first().map(|held| beginning(&held.file, length)).transpose()?.is_some_and(|found| found == witness))
    }
}

/// Hive's `000000_0` and MapReduce's `part-m-00000` have no extension of their format.
fn is_hadoops(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let is_hives = name.get(..7).is_some_and(|start| start[..6].iter().all(u8::is_ascii_digit) && start[6] == b'_');
    let other = Extension::of(path).compression.is_none() && path.extension().is_some_and(|end| end != "c000");
    !other && (is_hives || name.starts_with(b"part-"))
}

/// What follows the epoch in the name of one of the engine's parts.
pub fn after_epoch(name: &str) -> Option<&str> {
    let (epoch, rest) = name.rsplit('/').next()?.strip_prefix("part-")?.split_at_checked(8)?;
    epoch.bytes().all(|byte| byte.is_ascii_digit()).then_some(rest)
}

pub fn is_own_part(name: &str) -> bool {
    after_epoch(name).is_some()
}

/// The witness of a single file that has these first bytes.
pub fn witness(head: &[u8]) -> String {
    format!("{}:{:016x}", head.len(), xxhash_rust::xxh3::xxh3_64(head))
}

pub fn beginning(file: &Stored, most: usize) -> Result<String> {
    file.head(most as u64).map(|head| witness(&head))
}

/// Hadoop's readers pass over it from above, yet take no location whose own name is hidden.
pub fn generation(epoch: u64) -> String {
    format!("_engine_{epoch}/rows/")
}

/// A table's location as the folder that has its log, and [`Place::within`].
pub fn split_generation(location: &str) -> (&str, String) {
    let location = location.trim_end_matches('/');
    let split = location.strip_suffix("/rows").and_then(|rest| rest.rsplit_once("/_engine_"));
    split.and_then(|(home, epoch)| Some((home, generation(epoch.parse().ok()?)))).unwrap_or((location, String::new()))
}
