//! The folders of a store as one listing saw them. Each is asked for once, and many at a time.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use engine_contract::Result;

use super::backend::{Backend, Node, in_parallel};
use super::failed;

/// Hidden files, and by Hadoop's convention `_SUCCESS`, `_temporary` and `_engine`, but not the partition `_id=7`.
pub fn is_hidden(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".") || (name.starts_with(b"_") && !name.contains(&b'='))
}

pub struct Tree<'a> {
    backend: &'a dyn Backend,
    folders: HashMap<PathBuf, BTreeMap<OsString, Node>>,
}

impl<'a> Tree<'a> {
    pub fn new(backend: &'a dyn Backend) -> Self {
        Self { backend, folders: HashMap::new() }
    }

    /// Sorted by name.
    pub fn children(&mut self, folder: &Path) -> Result<Vec<(OsString, Node)>> {
        self.fetch(&[folder.into()])?;
        Ok(self.folders[folder].clone().into_iter().collect())
    }

    pub fn fetch(&mut self, folders: &[PathBuf]) -> Result<()> {
        let new: Vec<&PathBuf> = folders.iter().filter(|folder| !self.folders.contains_key(*folder)).collect();
        let list = |folder: &&PathBuf| self.backend.children(folder).map_err(failed("list", folder));
        for (folder, children) in new.iter().zip(in_parallel(self.backend.width(), &new, list)?) {
            self.folders.insert((*folder).clone(), children.into_iter().collect());
        }
        Ok(())
    }

    /// Fetches ahead all that a walk from `top` meets, unless it follows a link.
    pub fn fetch_below(&mut self, top: &Path) -> Result<()> {
        let known = self.folders.contains_key(top);
        let all = if known { None } else { self.backend.descendants(top).map_err(failed("list", top))? };
        if let Some(files) = all {
            self.folders.insert(top.into(), BTreeMap::new());
            for (path, file) in files {
                let (mut folder, mut names) = (top.to_owned(), path.split('/').peekable());
                while let Some(name) = names.next() {
                    let node = if names.peek().is_some() { Node::folder() } else { file.clone() };
                    self.folders.entry(folder.clone()).or_default().insert(name.into(), node);
                    folder.push(name);
                }
            }
            return Ok(());
        }
        let mut level = vec![top.to_owned()];
        while !level.is_empty() {
            self.fetch(&level)?;
            let inner = |folder: &PathBuf| {
                let children = self.folders[folder].iter();
                let inner = children.filter(|(name, node)| node.is_folder() && !node.link && !is_hidden(name));
                inner.map(|(name, _)| folder.join(name)).collect::<Vec<_>>()
            };
            level = level.iter().flat_map(inner).collect();
        }
        Ok(())
    }
}
