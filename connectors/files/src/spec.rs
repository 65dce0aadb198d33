//! Checks what a job says about its files, with no I/O, and works out what their names imply.

use std::path::{Component, Path, PathBuf};

use engine_contract::file_options::{Compression, CsvOptions, EmptyRows, FileSpec, Format};
use engine_contract::{Error, Mode, Result};
use serde::{Deserialize, Serialize};

use crate::formats::csv::Settings;

/// What the end of a file's name says.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extension {
    pub format: Option<Format>,
    pub compression: Option<Compression>,
    tabs: bool,
}

impl Extension {
    pub fn of(path: impl AsRef<Path>) -> Self {
        let name = path.as_ref().file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (stem, compression) = match name.rsplit_once('.') {
            Some((stem, "gz" | "gzip")) => (stem, Some(Compression::Gzip)),
            Some((stem, "zst" | "zstd")) => (stem, Some(Compression::Zstd)),
            _ => (name.as_str(), None),
        };
        let last = stem.rsplit_once('.').map(|(_, last)| last);
        let format = match last {
            Some("csv" | "tsv") => Some(Format::Csv),
            Some("parquet") => Some(Format::Parquet),
            _ => None,
        };
        Self { format, compression, tabs: last == Some("tsv") }
    }
}

/// How one file is written.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Codec {
    pub format: Format,
    pub compression: Compression,
    pub csv: CsvOptions,
}

impl Codec {
    /// The job's settings win over the name.
    pub fn new(spec: &FileSpec, path: &Path, side: &str) -> Result<Self> {
        let extension = Extension::of(path);
        let format = spec.format.or(extension.format).ok_or_else(|| {
            Error::new(format!("the name `{}` does not say what format it has", path.display()))
                .help(format!("set `{side}.format` to `csv` or `parquet`"))
        })?;
        let usual = if format == Format::Parquet { Compression::Snappy } else { Compression::None };
        let compression = spec.compression.or(extension.compression).unwrap_or(usual);
        if format == Format::Csv && compression == Compression::Snappy {
            return Err(Error::new("CSV has no `snappy` compression")
                .help(format!("set `{side}.compression` to `gzip`, `zstd` or `none`")));
        }
        let of_parquet = CsvOptions { empty_rows: Some(EmptyRows::Keep), ..CsvOptions::default() };
        if format == Format::Parquet && spec.csv.as_ref().is_some_and(|csv| *csv != of_parquet) {
            return Err(Error::new("`csv` settings do not apply to Parquet").help(format!("remove `{side}.csv`")));
        }
        let mut csv = spec.csv.clone().unwrap_or_default();
        if extension.tabs && side == "to" {
            csv.delimiter.get_or_insert_with(|| "\t".into());
        }
        Settings::new(&csv)?;
        Ok(Self { format, compression, csv })
    }

    /// The extension of a part file.
    pub fn extension(&self) -> &'static str {
        match (self.format, self.compression) {
            (Format::Parquet, _) => "parquet",
            (Format::Csv, Compression::Gzip) => "csv.gz",
            (Format::Csv, Compression::Zstd) => "csv.zst",
            (Format::Csv, _) => "csv",
        }
    }
}

pub fn check_source(spec: &FileSpec) -> Result<()> {
    if spec.path.trim().is_empty() {
        return Err(
            Error::new("`from.path` is empty").help("name a file, a folder or a glob; `.` is the link's folder")
        );
    }
    match spec.format.or(Extension::of(&spec.path).format) {
        Some(_) => Codec::new(spec, spec.path.as_ref(), "from").map(drop),
        // The names of the files in the folder will tell.
        None => Settings::new(&spec.csv.clone().unwrap_or_default()).map(drop),
    }
}

/// Where and how a job writes.
#[derive(Debug, Clone)]
pub struct Output {
    /// Below the link's folder.
    pub path: PathBuf,
    pub folder: bool,
    pub codec: Codec,
}

impl Output {
    pub fn new(spec: &FileSpec, mode: Mode) -> Result<Self> {
        if mode == Mode::Upsert {
            return Err(Error::new("files have no mode `upsert`").help("set `to.mode` to `replace` or `append`"));
        }
        let path = path_below_link(&spec.path)?;
        let extension = Extension::of(&path);
        let codec = Codec::new(spec, &path, "to")?;
        let contradiction = |key: &str| {
            Error::new(format!("`to.{key}` is not what the name `{}` says", spec.path))
                .help(format!("change the extension, or remove `to.{key}`"))
        };
        if extension.format.is_some_and(|format| format != codec.format) {
            return Err(contradiction("format"));
        }
        if extension.compression.is_some() && codec.format == Format::Parquet {
            return Err(Error::new("a Parquet file is compressed inside, not as a whole")
                .help("end the name in `.parquet` and set `to.compression`"));
        }
        if extension.compression.is_some_and(|compression| compression != codec.compression) {
            return Err(contradiction("compression"));
        }
        if codec.csv.skip_rows.is_some_and(|rows| rows > 0) {
            return Err(Error::new("`csv.skip_rows` is for reading").help("remove `to.csv.skip_rows`"));
        }
        Ok(Self { path, folder: extension.format.is_none(), codec })
    }
}

fn path_below_link(written: &str) -> Result<PathBuf> {
    let refuse = |problem: &str, fix: &str| Err(Error::new(format!("`to.path` is `{written}`, {problem}")).help(fix));
    let mut path = PathBuf::new();
    for component in Path::new(written).components() {
        match component {
            Component::CurDir => {}
            Component::Normal(name) if name.as_encoded_bytes().starts_with(b"_engine") => {
                return refuse("but names that begin with `_engine` are the engine's own", "choose another name");
            }
            Component::Normal(name) => path.push(name),
            _ => return refuse("which could lead out of its link", "write a relative path without `..`"),
        }
    }
    if path.to_string_lossy().trim().is_empty() {
        return refuse("which is the link's own folder", "name a file or a folder in it, or point the link higher up");
    }
    if written.contains('*') {
        return refuse("which is a pattern", "name one file, or a folder");
    }
    Ok(path)
}
