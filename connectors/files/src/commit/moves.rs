//! Moves the files of a publish from its stage into place, in one step where the disk allows it.
//!
//! Any step may be the last before a crash, so the moves can be made again from wherever they stopped.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::store::local::{self, sync_folder};
use crate::store::{MOVING, if_present};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Move {
    /// From [`crate::store::Output::finish`].
    pub staged: String,
    /// Its path in the folder, with `/` after each partition, which no other publish uses.
    pub name: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moves {
    #[default]
    Nothing,
    /// The destination is one file, and this staged one takes its place.
    File(String),
    Folder {
        add: Vec<Move>,
        remove: BTreeSet<String>,
        /// The new files only continue older ones, so they lapse with a folder that was deleted.
        continues: bool,
    },
}

impl Moves {
    pub(super) fn make(&self, stage: &Path, destination: &Path) -> io::Result<()> {
        let parent = destination.parent().unwrap_or(destination);
        match self {
            Self::Nothing => return Ok(()),
            Self::File(staged) => {
                if let Some(old) = if_present(fs::metadata(destination))? {
                    if_present(copy_access(&old, &stage.join(staged)))?;
                }
                if_present(fs::rename(stage.join(staged), destination))?;
            }
            Self::Folder { continues: true, .. } if !destination.exists() => return Ok(()),
            Self::Folder { add, remove, .. } => {
                Folder { stage, next: &stage.join("next"), destination, add, remove }.publish()?;
                if_present(sync_folder(destination))?;
            }
        }
        sync_folder(parent)
    }
}

fn copy_access(old: &fs::Metadata, new: &Path) -> io::Result<()> {
    // Only root may give a file away, and only a member may choose its group.
    let _ = chown(new, Some(old.uid()), Some(old.gid())).or_else(|_| chown(new, None, Some(old.gid())));
    fs::set_permissions(new, old.permissions())
}

struct Folder<'a> {
    stage: &'a Path,
    /// What the folder is to become; after an exchange, what it was.
    next: &'a Path,
    destination: &'a Path,
    add: &'a [Move],
    remove: &'a BTreeSet<String>,
}

impl Folder<'_> {
    fn publish(&self) -> io::Result<()> {
        match fs::create_dir(self.next) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        for file in self.add {
            if_present(fs::rename(self.stage.join(&file.staged), self.next.join(&file.name)))?;
        }
        let waiting: Vec<&Move> = self.add.iter().filter(|file| self.next.join(&file.name).exists()).collect();
        if self.destination.join(MOVING).exists() {
            return self.one_by_one(&waiting);
        }
        if waiting.is_empty() {
            return Ok(());
        }
        if !self.destination.exists() {
            sync_folder(self.next)?;
            return fs::rename(self.next, self.destination);
        }
        if let ([only], true) = (self.add, self.remove.is_empty()) {
            return fs::rename(self.next.join(&only.name), self.destination.join(&only.name));
        }
        match self.exchange() {
            Ok(linked) => self.bring_back_latecomers(&linked),
            // A folder inside it cannot be linked, and some file systems have no exchange.
            Err(_) => {
                File::create(self.stage.join(MOVING))?;
                fs::rename(self.stage.join(MOVING), self.destination.join(MOVING))?;
                sync_folder(self.destination)?;
                self.one_by_one(&waiting)
            }
        }
    }

    fn kept(&self, folder: &Path) -> io::Result<BTreeSet<OsString>> {
        let removed = |name: &OsString| name.to_str().is_some_and(|name| self.remove.contains(name));
        Ok(local::names(folder)?.into_iter().filter(|name| !removed(name)).collect())
    }

    /// Links every file that stays into the next folder, then swaps the two. Returns the names linked.
    fn exchange(&self) -> io::Result<BTreeSet<OsString>> {
        for stale in local::names(self.next)? {
            if !self.add.iter().any(|file| *file.name == stale) {
                fs::remove_file(self.next.join(stale))?;
            }
        }
        let kept = self.kept(self.destination)?;
        for name in &kept {
            fs::hard_link(self.destination.join(name), self.next.join(name))?;
        }
        copy_access(&fs::metadata(self.destination)?, self.next)?;
        sync_folder(self.next)?;
        local::exchange(self.next, self.destination)?;
        Ok(kept)
    }

    /// Another program may have added a file between the linking and the exchange.
    fn bring_back_latecomers(&self, linked: &BTreeSet<OsString>) -> io::Result<()> {
        let old = self.kept(self.next)?;
        old.difference(linked).try_for_each(|name| fs::rename(self.next.join(name), self.destination.join(name)))
    }

    fn one_by_one(&self, waiting: &[&Move]) -> io::Result<()> {
        for (index, name) in self.remove.iter().enumerate() {
            if_present(fs::rename(self.destination.join(name), self.stage.join(format!("{index}.old"))))?;
        }
        for file in waiting {
            fs::rename(self.next.join(&file.name), self.destination.join(&file.name))?;
        }
        sync_folder(self.destination)?;
        fs::rename(self.destination.join(MOVING), self.stage.join(MOVING))
    }
}
