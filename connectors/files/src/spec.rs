//! Checks what a job says about its files, with no I/O, and works out what their names imply.

use std::path::{Component, Path, PathBuf};

use engine_contract::file_options::{Compression, CsvOptions, EmptyRows, FileSpec, Format, SequenceOptions, Storage};
use engine_contract::{Error, Mode, Result};
use serde::{Deserialize, Serialize};

use crate::formats::csv::Settings;
use crate::formats::hive_text;

/// What is particular to a format's files.
pub struct Traits {
    pub format: Format,
    /// As a manifest spells it.
    pub name: &'static str,
    /// As prose does.
    pub title: &'static str,
    /// A part file gets the first.
    extensions: &'static [&'static str],
    /// The first is the default.
    compressions: &'static [Compression],
    /// It is compressed as a whole, which its name then shows.
    packed: bool,
    /// Its files say what types their columns have.
    pub typed: bool,
}

/// What a stream of any bytes can be compressed with.
const STREAMS: &[Compression] = &[
    Compression::None,
    Compression::Gzip,
    Compression::Zstd,
    Compression::Snappy,
    Compression::Bzip2,
    Compression::Deflate,
];

const FORMATS: &[Traits] = &[
    Traits {
        format: Format::Csv,
        name: "csv",
        title: "CSV",
        extensions: &["csv", "tsv"],
        compressions: STREAMS,
        packed: true,
        typed: false,
    },
    Traits {
        format: Format::Jsonl,
        name: "jsonl",
        title: "JSON Lines",
        extensions: &["jsonl", "ndjson", "json"],
        compressions: STREAMS,
        packed: true,
        typed: false,
    },
    Traits {
        format: Format::Parquet,
        name: "parquet",
        title: "Parquet",
        extensions: &["parquet"],
        compressions: &[Compression::Snappy, Compression::None, Compression::Gzip, Compression::Zstd],
        packed: false,
        typed: true,
    },
    Traits {
        format: Format::Avro,
        name: "avro",
        title: "Avro",
        extensions: &["avro"],
        compressions: &[
            Compression::Snappy,
            Compression::None,
            Compression::Gzip,
            Compression::Deflate,
            Compression::Zstd,
            Compression::Bzip2,
        ],
        packed: false,
        typed: true,
    },
    Traits {
        format: Format::Orc,
        name: "orc",
        title: "ORC",
        extensions: &["orc"],
        compressions: &[
            Compression::None,
            Compression::Gzip,
            Compression::Deflate,
            Compression::Zstd,
            Compression::Snappy,
        ],
        packed: false,
        typed: true,
    },
    Traits {
        format: Format::HiveText,
        name: "hive_text",
        title: "Hive text",
        extensions: &["hive"],
        compressions: STREAMS,
        packed: true,
        typed: false,
    },
    Traits {
        format: Format::Sequence,
        name: "sequence",
        title: "SequenceFile",
        extensions: &["seq"],
        compressions: STREAMS,
        packed: false,
        typed: false,
    },
];

/// Each compression, its name, and the extensions that it adds to a file that is compressed as a whole.
const PACKINGS: &[(Compression, &str, &[&str])] = &[
    (Compression::None, "none", &[]),
    (Compression::Gzip, "gzip", &["gz", "gzip"]),
    (Compression::Zstd, "zstd", &["zst", "zstd"]),
    (Compression::Snappy, "snappy", &["snappy"]),
    (Compression::Bzip2, "bzip2", &["bz2", "bzip2"]),
    (Compression::Deflate, "deflate", &["deflate"]),
];

pub fn traits(format: Format) -> &'static Traits {
    FORMATS.iter().find(|traits| traits.format == format).expect("every format has a row")
}

fn packing(compression: Compression) -> (&'static str, &'static [&'static str]) {
    let found = PACKINGS.iter().find(|(own, ..)| *own == compression);
    found.map(|(_, name, extensions)| (*name, *extensions)).expect("every compression has a row")
}

fn choices(names: impl Iterator<Item = &'static str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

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
        let mut ends = name.rsplit('.').take(name.matches('.').count()).peekable();
        let packed = ends.peek().and_then(|end| PACKINGS.iter().find(|(.., extensions)| extensions.contains(end)));
        let last = ends.nth(usize::from(packed.is_some()));
        let format = last.and_then(|last| FORMATS.iter().find(|traits| traits.extensions.contains(&last)));
        Self {
            format: format.map(|traits| traits.format),
            compression: packed.map(|(compression, ..)| *compression),
            tabs: last == Some("tsv"),
        }
    }
}

/// How Hive writes a row as text, in a text file or a SequenceFile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HiveText {
    pub field: u8,
    pub collection: u8,
    pub map_key: u8,
    pub escape: Option<u8>,
    /// `serialization.escape.crlf`: a line break is written as the escape and `n` or `r`.
    pub escapes_breaks: bool,
    pub null_text: String,
    pub header_lines: u32,
    /// The rules of a table: a short row is filled with NULLs, since columns may have been added after it was written.
    pub short_rows: bool,
}

impl Default for HiveText {
    fn default() -> Self {
        let (escape, null_text) = (Some(b'\\'), "\\N".into());
        Self {
            field: 1,
            collection: 2,
            map_key: 3,
            escape,
            escapes_breaks: true,
            null_text,
            header_lines: 0,
            short_rows: false,
        }
    }
}

/// What only a job's own settings say of Hadoop's formats.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Hadoop {
    pub escape_is_given: bool,
    pub sequence: SequenceOptions,
}

/// How one file is written.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Codec {
    pub format: Format,
    pub compression: Compression,
    pub compression_is_given: bool,
    pub csv: CsvOptions,
    pub text: HiveText,
    /// For files that do not name their columns: each one's name, and its type as `to.types` or Hive spells it.
    pub schema: Vec<(String, String)>,
    /// It belongs to a Hive table, so its values take the forms that every version of Hive reads.
    pub for_hive: bool,
    pub hadoop: Hadoop,
}

impl Codec {
    /// The job's settings win over the name.
    pub fn new(spec: &FileSpec, path: &Path, side: &str) -> Result<Self> {
        let extension = Extension::of(path);
        let format = spec.format.or(extension.format).ok_or_else(|| {
            Error::new(format!("the name `{}` does not say what format it has", path.display()))
                .help(format!("set `{side}.format` to one of {}", choices(FORMATS.iter().map(|traits| traits.name))))
        })?;
        let Traits { title, compressions, .. } = traits(format);
        let compression = spec.compression.or(extension.compression).unwrap_or(compressions[0]);
        if !compressions.contains(&compression) {
            let known = choices(compressions.iter().map(|known| packing(*known).0));
            return Err(Error::new(format!("{title} has no `{}` compression", packing(compression).0))
                .help(format!("set `{side}.compression` to one of {known}")));
        }
        let (text, hadoop) = hive_text::settings(spec, format, side)?;
        let of_any = CsvOptions { empty_rows: Some(EmptyRows::Keep), ..CsvOptions::default() };
        if !matches!(format, Format::Csv | Format::HiveText | Format::Sequence)
            && spec.csv.as_ref().is_some_and(|csv| *csv != of_any)
        {
            return Err(
                Error::new(format!("`csv` settings do not apply to {title}")).help(format!("remove `{side}.csv`"))
            );
        }
        let mut csv = spec.csv.clone().unwrap_or_default();
        if extension.tabs && side == "to" {
            csv.delimiter.get_or_insert_with(|| "\t".into());
        }
        if format == Format::Csv {
            Settings::new(&csv)?;
        }
        Ok(Self {
            format,
            compression,
            compression_is_given: spec.compression.is_some(),
            csv,
            text,
            schema: spec.schema.clone(),
            for_hive: false,
            hadoop,
        })
    }

    pub fn is_nameless(&self) -> bool {
        matches!(self.format, Format::HiveText | Format::Sequence) || self.csv.header == Some(false)
    }

    /// For one file of a folder, whose name says how it is compressed.
    pub fn of_part(&self, path: &Path) -> Self {
        let compression = Extension::of(path).compression.unwrap_or(Compression::None);
        Self { compression, compression_is_given: false, ..self.clone() }
    }

    /// To read every row of a target's own files, which have these columns.
    pub fn read_back(&mut self, columns: Vec<(String, String)>) {
        self.csv.empty_rows = Some(EmptyRows::Keep);
        if self.schema.is_empty() && matches!(self.format, Format::HiveText | Format::Sequence) {
            self.schema = columns;
        }
    }

    /// The extension of a part file.
    pub fn extension(&self) -> String {
        let Traits { extensions, packed, .. } = traits(self.format);
        match packing(self.compression).1.first().filter(|_| *packed) {
            Some(packing) => format!("{}.{packing}", extensions[0]),
            None => extensions[0].into(),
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
pub struct Writing {
    /// Below the link's folder.
    pub path: PathBuf,
    pub folder: bool,
    pub codec: Codec,
}

impl Writing {
    pub fn new(spec: &FileSpec) -> Result<Self> {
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
        if let Traits { packed: false, title, extensions, .. } = traits(codec.format)
            && extension.compression.is_some()
        {
            return Err(Error::new(format!("a {title} file is compressed inside, not as a whole"))
                .help(format!("end the name in `.{}` and set `to.compression`", extensions[0])));
        }
        if extension.compression.is_some_and(|compression| compression != codec.compression) {
            return Err(contradiction("compression"));
        }
        if codec.csv.skip_rows.is_some_and(|rows| rows > 0) {
            return Err(Error::new("`csv.skip_rows` is for reading").help("remove `to.csv.skip_rows`"));
        }
        Ok(Self { path, folder: extension.format.is_none(), codec })
    }

    /// With `in_part`, a `replace` owns only some rows.
    pub fn check(&self, storage: &Storage, mode: Mode, in_part: bool) -> Result<()> {
        let folder = "leave the extension out of `to.path`, so that it names a folder, and set `to.format`";
        if mode.is_keyed() && !(self.folder && self.codec.format == Format::Parquet) {
            return Err(Error::new(format!("these files have no mode `{mode}`, which only a folder of Parquet has"))
                .help("use `replace` or `append`; or give `to.path` no extension, and set `to.format: parquet`"));
        }
        match self.folder {
            false if !storage.partition_by.is_empty() => {
                Err(Error::new("one file cannot have partitions").help(folder))
            }
            false if in_part && mode == Mode::Replace => Err(Error::new("one file cannot lose just some of its rows")
                .help(format!("use `mode: append`; or {folder}"))),
            _ => Ok(()),
        }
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
