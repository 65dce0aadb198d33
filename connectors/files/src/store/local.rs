//! The local disk: the few calls that make a change durable.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use engine_contract::{Error, Result};

use super::{Upload, failed, if_present};

pub fn folder_of(url: &str) -> Result<PathBuf> {
    let malformed = || {
        Error::new("the URL of a file link names no local folder")
            .help("write `file:data` for a folder beside the manifest, or `file:///abs/data` with three slashes")
    };
    let (_, rest) =
        url.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file")).ok_or_else(malformed)?;
    let Some(rest) = rest.strip_prefix("//") else { return Ok(rest.into()) };
    let path = Some(rest.strip_prefix("localhost").unwrap_or(rest)).filter(|path| path.starts_with('/'));
    let path = percent_encoding::percent_decode_str(path.ok_or_else(malformed)?).decode_utf8();
    Ok(path.map_err(|_| malformed())?.as_ref().into())
}

/// The names in a folder, sorted. A folder that is missing has none.
pub fn names(folder: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let entries = if_present(fs::read_dir(folder))?.into_iter().flatten();
    let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// Makes the names in a folder survive a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub fn create_folders(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

/// Swaps two folders in one step, where the file system can.
pub fn exchange(first: &Path, second: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, first, CWD, second, RenameFlags::EXCHANGE)?)
}

/// The file at `path`, or with a missing end what it would be, with every symbolic link followed.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    match (if_present(path.canonicalize())?, path.parent(), path.file_name()) {
        (Some(real), ..) => Ok(real),
        (None, Some(parent), Some(name)) => Ok(resolve(parent)?.join(name)),
        _ => Err(ErrorKind::NotFound.into()),
    }
}

pub fn destination(root: &Path, below: &Path, folder: bool) -> Result<PathBuf> {
    use std::os::unix::fs::MetadataExt;
    let written = root.join(below);
    let refuse = |problem: &str, fix: &str| Err(Error::new(format!("`{}` {problem}", written.display())).help(fix));
    let root = resolve(root).map_err(failed("find", root))?;
    let path = resolve(&written).map_err(failed("find", &written))?;
    let Some(parent) = path.parent().filter(|parent| parent.starts_with(&root)) else {
        return refuse("leads out of its link, by a symbolic link", "declare a link for the place that it leads to");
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
    Ok(path)
}

/// A file in a run's stage.
pub struct Staged {
    pub file: File,
    pub name: String,
}

impl io::Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Staged {
    fn finish(self: Box<Self>) -> io::Result<String> {
        self.file.sync_all().map(|()| self.name)
    }
}
