//! Finds the files that a path names: one file, a folder or a glob.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use engine_contract::file_options::Format;
use engine_contract::{Error, Notes, Result};
use glob::Pattern;

use super::local::names;
use super::{MOVING, Store, Stored, failed};
use crate::spec::Extension;

/// How often, and how far apart, a listing is tried while its files are changing.
const TRIES: u32 = 40;
const PAUSE: Duration = Duration::from_millis(50);

/// Hidden files, and by Hadoop's convention `_SUCCESS`, `_temporary` and `_engine`, but not the partition `_id=7`.
fn is_hidden(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".") || (name.starts_with(b"_") && !name.contains(&b'='))
}

pub fn visible(folder: &Path, subfolders: bool) -> Result<Vec<Stored>> {
    let mut files = Vec::new();
    for name in names(folder).map_err(failed("list", folder))?.into_iter().filter(|name| !is_hidden(name)) {
        let path = folder.join(name);
        if subfolders && path.is_dir() && !path.is_symlink() {
            files.append(&mut visible(&path, true)?);
        } else {
            files.extend(Store.file(&path)?);
        }
    }
    Ok(files)
}

/// The files of one moment, sorted by name.
pub fn find(root: &Path, path: &str, format: Option<Format>, notes: &Notes) -> Result<Vec<Stored>> {
    let whole = root.join(path);
    let list = || Listing { format, notes, files: BTreeSet::new() }.run(root, path);
    let mut problem = Error::new(format!("the files of `{}` keep changing", whole.display()))
        .help("run the job again once they are complete");
    for _ in 0..TRIES {
        // A listing takes time, so it counts only if a second one agrees and neither met a publish under way.
        let first = list()?;
        if let Some(folder) = first.iter().find(|file| file.ends_with(MOVING)).and_then(|marker| marker.parent()) {
            problem = Error::new(format!("a publish into `{}` is unfinished", folder.display()))
                .help("run the job that writes the folder again; it finishes the publish first");
        } else {
            let at = |file: &PathBuf| Ok(Stored::described(file, &file.metadata().map_err(failed("read", file))?));
            let stored: Result<Vec<_>> = first.iter().map(at).collect();
            if list()? == first {
                return stored;
            }
        }
        std::thread::sleep(PAUSE);
    }
    Err(problem)
}

struct Listing<'a> {
    format: Option<Format>,
    notes: &'a Notes,
    files: BTreeSet<PathBuf>,
}

impl Listing<'_> {
    /// The data files, and the marker of each unfinished publish in a folder that was searched.
    fn run(mut self, root: &Path, path: &str) -> Result<BTreeSet<PathBuf>> {
        let literal = root.join(path);
        if literal.exists() {
            self.add(literal)?;
            return Ok(self.files);
        }
        let pattern = Path::new(&Pattern::escape(&root.to_string_lossy())).join(path);
        let matches = glob::glob(&pattern.to_string_lossy()).map_err(|error| {
            Error::new(format!("no file is named `{}`, and that is not a glob: {}", literal.display(), error.msg))
        })?;
        let markers = glob::glob(&pattern.with_file_name(MOVING).to_string_lossy());
        self.files.extend(markers.into_iter().flatten().flatten().filter(|marker| marker.is_file()));
        let spelled = Path::new(path).iter().filter(|part| is_hidden(part));
        let spelled: Vec<_> = spelled.filter_map(|part| Pattern::new(part.to_str()?).ok()).collect();
        let shown = |name: &OsStr| !is_hidden(name) || spelled.iter().any(|part| part.matches_path(name.as_ref()));
        for found in matches {
            let found = found.map_err(|error| Error::new(format!("cannot list files: {error}")))?;
            if found.strip_prefix(root).unwrap_or(&found).iter().all(shown) {
                self.add(found)?;
            } else if !found.iter().any(|name| name == "_engine") {
                self.report_hidden(&found);
            }
        }
        Ok(self.files)
    }

    fn add(&mut self, path: PathBuf) -> Result<()> {
        if !path.is_dir() {
            if path.exists() && !path.is_file() {
                return Err(Error::new(format!("`{}` is not a regular file", path.display()))
                    .help("save the data to a file first: the engine reads its input more than once"));
            }
            self.files.insert(path);
            return Ok(());
        }
        let mut all = Vec::new();
        self.walk(&path, &mut BTreeSet::new(), &mut all)?;
        let named = |file: &PathBuf| match (self.format, Extension::of(file).format) {
            (Some(wanted), Some(format)) => wanted == format,
            (Some(_), None) => file.extension().is_none(),
            (None, format) => format.is_some(),
        };
        let (mut data, mut others): (Vec<_>, Vec<_>) = all.into_iter().partition(named);
        if data.is_empty() {
            (data, others) = others.into_iter().partition(|file| Extension::of(file).format.is_none());
        }
        if let Some(other) = others.first() {
            let (count, other) = (others.len(), other.display());
            self.notes.warn(format!("passed over {count} file(s) with another extension, such as `{other}`"));
        }
        self.files.extend(data);
        Ok(())
    }

    fn walk(&mut self, folder: &Path, seen: &mut BTreeSet<PathBuf>, files: &mut Vec<PathBuf>) -> Result<()> {
        // A symbolic link may lead to a folder a second time.
        if !seen.insert(folder.canonicalize().map_err(failed("list", folder))?) {
            return Ok(());
        }
        for name in names(folder).map_err(failed("list", folder))? {
            let path = folder.join(&name);
            if name == MOVING {
                self.files.insert(path);
            } else if is_hidden(&name) {
                self.report_hidden(&path);
            } else if path.is_dir() {
                self.walk(&path, seen, files)?;
            } else if path.is_file() || !path.exists() {
                files.push(path);
            }
        }
        Ok(())
    }

    fn report_hidden(&self, path: &Path) {
        let name = path.file_name().unwrap_or_default();
        if name.as_encoded_bytes().starts_with(b"_") && Extension::of(name).format.is_some() {
            self.notes.warn(format!("passed over `{}`, since its name begins with `_`", path.display()));
        }
    }
}
