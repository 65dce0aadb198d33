//! What the metastore says of a table, and of how its files are written.

use std::fmt;
use std::path::{Path, PathBuf};

use engine_contract::file_options::{Compression, FileSpec, Format};
use engine_contract::{Error, Result, TableName};
use engine_files::table::{Codec, HiveText, Store, split_generation};
use serde::{Deserialize, Serialize};

use crate::wire::{Properties, Struct};

pub const TEXT_SERDE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";

/// In lower case, as the metastore keeps names.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Name {
    pub database: String,
    pub table: String,
}

impl Name {
    pub fn new(name: &TableName, default: &str) -> Self {
        Self { database: name.schema.as_deref().unwrap_or(default).to_lowercase(), table: name.name.to_lowercase() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

/// Each one's name, and its type as Hive spells it.
pub type Columns = Vec<(String, String)>;

fn columns(all: Vec<Struct>) -> Columns {
    all.iter().map(|column| (column.text(1), column.text(2))).collect()
}

/// The store and the folder of a location, which Hadoop writes as a URL without any escapes.
pub fn locate(location: &str) -> Result<(Store, PathBuf)> {
    // Only a local URL is decoded, and only with an authority.
    let url = match location.strip_prefix("file://") {
        Some(path) => format!("file:{}", path.strip_prefix("localhost").unwrap_or(path)),
        None if location.contains(":/") => location.into(),
        None => return Err(Error::new(format!("the location `{location}` names no file system"))),
    };
    Store::open(&url, None, Path::new("/"))
        .map_err(|error| error.context(format!("cannot use the location `{location}`")))
}

#[derive(Debug, Clone)]
pub struct Table(pub Struct);

impl Table {
    pub fn created_at(&self) -> i32 {
        self.0.number(4)
    }

    /// Its storage descriptor.
    pub fn storage(&self) -> Struct {
        self.0.inner(7)
    }

    pub fn location(&self) -> String {
        self.storage().text(2)
    }

    /// The store, and the folder that has the table's log.
    pub fn home(&self) -> Result<(Store, PathBuf)> {
        locate(split_generation(&self.location()).0)
    }

    /// Whether its files go when it is dropped, so that nobody can rely on where they lie.
    pub fn owns_files(&self) -> bool {
        self.0.text(12) == "MANAGED_TABLE"
            || self.properties().get("external.table.purge").is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
    }

    pub fn relocate(&mut self, location: &str) {
        let mut storage = self.storage();
        let mut serde = storage.inner(7);
        let mut settings = serde.properties(3);
        // Spark's own tables have it here too.
        settings.entry("path".into()).and_modify(|path| *path = location.into());
        serde.set(3, &settings);
        storage.set(7, serde);
        storage.set(2, location);
        self.0.set(7, storage);
    }

    pub fn columns(&self) -> Columns {
        columns(self.storage().structs(1))
    }

    pub fn partition_columns(&self) -> Columns {
        columns(self.0.structs(8))
    }

    pub fn properties(&self) -> Properties {
        self.0.properties(9)
    }

    /// Refuses a table whose rows are not simply those of its files.
    pub fn check(&self, name: &Name) -> Result<()> {
        let properties = self.properties();
        let property = |key: &str| properties.get(key).map(|value| value.to_lowercase());
        let provider = property("spark.sql.sources.provider").filter(|provider| provider != "hive");
        let copy = "copy it to a plain table with Hive or Spark, as with `CREATE EXTERNAL TABLE … STORED AS PARQUET AS SELECT …`";
        let is_plain = |provider: &String| {
            ["parquet", "orc", "avro"].contains(&&**provider) && self.storage().inner(7).text(2) != TEXT_SERDE
        };
        let what = match () {
            () if property("transactional").is_some_and(|flag| flag == "true") => {
                "a transactional (ACID) table, whose files hold deltas that only Hive can resolve".into()
            }
            () if self.0.text(12).ends_with("VIEW") => "a view, and the engine runs no Hive SQL".into(),
            () => {
                match property("storage_handler").or(property("table_type")).or(provider.filter(|own| !is_plain(own))) {
                    Some(owner) => format!("a table of `{owner}`, whose files the metastore does not describe"),
                    None if self.columns().is_empty() => "a table whose columns the metastore does not hold".into(),
                    None => return Ok(()),
                }
            }
        };
        Err(Error::new(format!("`{name}` is {what}")).help(copy))
    }

    /// How the files under this storage descriptor are written: the table's own, or a partition's.
    pub fn codec(&self, storage: &Struct, compression: Option<Compression>) -> Result<Codec> {
        let (serde, input) = (storage.inner(7), storage.text(3));
        let class = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
        let format = match (&*class(&serde.text(2)), &*class(&input)) {
            ("LazySimpleSerDe", "TextInputFormat") => Format::HiveText,
            ("LazySimpleSerDe", "SequenceFileInputFormat") => Format::Sequence,
            ("ParquetHiveSerDe", "MapredParquetInputFormat") => Format::Parquet,
            ("OrcSerde", "OrcInputFormat") => Format::Orc,
            ("AvroSerDe", "AvroContainerInputFormat") => Format::Avro,
            (serde, input) => {
                return Err(Error::new(format!("the table is stored by `{serde}` and `{input}`, which the engine does not know"))
                    .help("it reads tables STORED AS TEXTFILE, SEQUENCEFILE, PARQUET, ORC and AVRO; a file link reads CSV and JSON"));
            }
        };
        let spec = FileSpec { format: Some(format), compression, ..FileSpec::default() };
        let side = if compression.is_some() { "to" } else { "from" };
        let mut codec = Codec { for_hive: true, ..Codec::new(&spec, Path::new(""), side)? };
        if matches!(format, Format::HiveText | Format::Sequence) {
            codec.text = text(&serde.properties(3).into_iter().chain(self.properties()).collect())?;
        }
        codec.schema = self.columns();
        Ok(codec)
    }
}

fn text(properties: &Properties) -> Result<HiveText> {
    let get = |key: &str| properties.get(key).map(String::as_str);
    // Hive takes a number as the byte's, and of any other text the first character.
    let byte = |keys: &[&str]| {
        let written = keys.iter().find_map(|key| get(key))?;
        written.parse::<i8>().map(|byte| byte as u8).ok().or(written.chars().next().map(|first| first as u8))
    };
    let usual = [
        ("skip.footer.line.count", "0"),
        ("serialization.last.column.takes.rest", "false"),
        ("serialization.encoding", "utf-8"),
        ("line.delim", "\n"),
        ("textinputformat.record.delimiter", "\n"),
    ];
    if let Some((key, _)) =
        usual.iter().find(|(key, usual)| get(key).is_some_and(|own| !own.eq_ignore_ascii_case(usual)))
    {
        return Err(Error::new(format!("the table sets `{key}`, which the engine does not follow"))
            .help("copy it to a table without that property"));
    }
    Ok(HiveText {
        field: byte(&["field.delim", "serialization.format"]).unwrap_or(1),
        // Hive 2 misspells it.
        collection: byte(&["collection.delim", "colelction.delim"]).unwrap_or(2),
        map_key: byte(&["mapkey.delim"]).unwrap_or(3),
        escape: get("escape.delim").map(|_| byte(&["escape.delim"]).unwrap_or(b'\\')),
        escapes_breaks: get("serialization.escape.crlf").is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
        null_text: get("serialization.null.format").unwrap_or("\\N").into(),
        header_lines: get("skip.header.line.count").and_then(|lines| lines.parse().ok()).unwrap_or(0),
        short_rows: true,
    })
}
