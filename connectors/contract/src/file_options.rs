//! How a job names files and their format, on either side.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileSpec {
    /// Relative to the link.
    pub path: String,
    pub format: Option<Format>,
    pub compression: Option<Compression>,
    pub csv: Option<CsvOptions>,
}

/// How a target's rows lie in files.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Storage {
    /// These two are for a catalog's table. A path has its own.
    pub format: Option<Format>,
    pub compression: Option<Compression>,
    /// By their names in the target.
    pub partition_by: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Csv,
    Jsonl,
    Parquet,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Snappy,
    Bzip2,
    Deflate,
}

/// Settings for delimited text. A reader works out those that are left out, or says that it cannot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CsvOptions {
    /// The character between fields.
    pub delimiter: Option<String>,
    /// The character around a field. Default: `"`.
    pub quote: Option<String>,
    /// Whether the first row names the columns. Default: true.
    pub header: Option<bool>,
    /// Lines to pass over before the header.
    pub skip_rows: Option<u32>,
    /// The text encoding, such as `windows-1252`. Default: UTF-8, or what a byte-order mark says.
    pub encoding: Option<String>,
    /// The unquoted text that means NULL. Default: the empty field.
    pub null_text: Option<String>,
    /// The decimal separator: `.` or `,`.
    pub decimal: Option<String>,
    /// How dates are written, such as `%d/%m/%Y`.
    pub date_format: Option<String>,
    /// What becomes of rows with no value at all. Default: `skip`.
    pub empty_rows: Option<EmptyRows>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EmptyRows {
    Skip,
    Keep,
}
