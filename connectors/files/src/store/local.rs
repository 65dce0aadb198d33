//! The local disk: its calls as a store, and those that make a change durable.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use engine_contract::{Error, Result};

use super::backend::{Backend, Children, Folders, Node, Shape, put_by_upload};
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

pub fn destination(root: &Path, written: &Path) -> Result<PathBuf> {
    let refuse = |problem: &str, fix: &str| Err(Error::new(format!("`{}` {problem}", written.display())).help(fix));
    let root = resolve(root).map_err(failed("find", root))?;
    let path = resolve(written).map_err(failed("find", written))?;
    let Some(parent) = path.parent().filter(|parent| parent.starts_with(&root)) else {
        return refuse("leads out of its link, by a symbolic link", "declare a link for the place that it leads to");
    };
    if let Some(found) = if_present(fs::metadata(&path)).map_err(failed("read", &path))?
        && found.is_dir()
        && fs::metadata(parent).map_err(failed("read", parent))?.dev() != found.dev()
    {
        return refuse("is a mount point, so files cannot be moved into it", "write to a folder inside it");
    }
    Ok(path)
}

/// The nearest folder above `path` that exists, unless it may be written.
pub fn closed_parent(path: &Path) -> Option<&Path> {
    use rustix::fs::{Access, access};
    let parent = path.ancestors().skip(1).find(|folder| folder.exists());
    parent.filter(|folder| access(*folder, Access::WRITE_OK).is_err())
}

pub fn node(found: &Metadata) -> Node {
    let shape = match found.file_type() {
        kind if kind.is_dir() => Shape::Folder,
        kind if kind.is_file() => Shape::File,
        _ => Shape::Special,
    };
    let modified = found.mtime().saturating_mul(1_000_000) + found.mtime_nsec() / 1000;
    Node {
        shape,
        link: false,
        bytes: found.len(),
        modified,
        version: format!("{}.{}", found.ino(), found.mtime_nsec()),
    }
}

pub struct Local;

impl Backend for Local {
    fn stat(&self, path: &Path) -> io::Result<Option<Node>> {
        match fs::metadata(path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotADirectory | ErrorKind::InvalidFilename) => Ok(None),
            found => Ok(if_present(found)?.as_ref().map(node)),
        }
    }

    fn children(&self, folder: &Path) -> io::Result<Children> {
        let child = |entry: fs::DirEntry| {
            let found = fs::metadata(entry.path()).as_ref().map(node).unwrap_or_default();
            (entry.file_name(), Node { link: entry.file_type().is_ok_and(|kind| kind.is_symlink()), ..found })
        };
        if_present(fs::read_dir(folder))?.into_iter().flatten().map(|entry| entry.map(child)).collect()
    }

    fn canonical(&self, folder: &Path) -> io::Result<PathBuf> {
        Ok(if_present(folder.canonicalize())?.unwrap_or_else(|| folder.into()))
    }

    fn get(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn put(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        put_by_upload(self, path, bytes)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_all(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir_all(folder)
    }
}

impl Folders for Local {
    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        Ok(Box::new(Staged { file: File::create(path)?, name: super::output::name(path) }))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn create_folders(&self, folder: &Path) -> io::Result<()> {
        let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(folder)?;
        folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
    }
}

struct Staged {
    file: File,
    name: String,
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
