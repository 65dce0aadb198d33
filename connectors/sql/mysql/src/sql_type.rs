//! A column type in MySQL's words. It is parsed and then written afresh, so no text of a user reaches DDL as it is.

use std::fmt;

use engine_contract::{Column, Native, Token, Type};
use engine_sql::{joined, quoted};
use serde::{Deserialize, Serialize};

use crate::KIND;
use crate::session::Record;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SqlType {
    /// In lower case, such as `varchar`.
    pub base: String,
    pub sizes: Vec<u32>,
    pub labels: Vec<String>,
    pub unsigned: bool,
    pub zerofill: bool,
    pub charset: Option<String>,
    pub collation: Option<String>,
}

const SHAPES: [&str; 9] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
    "geomcollection",
];

fn word(rest: &mut &str) -> Option<String> {
    let text = rest.trim_start();
    let (word, after) =
        text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()));
    *rest = after;
    (!word.is_empty()).then(|| word.to_ascii_lowercase())
}

fn eat(rest: &mut &str, symbol: char) -> bool {
    rest.trim_start().strip_prefix(symbol).map(|after| *rest = after).is_some()
}

/// What follows an opening quote, up to the closing one.
fn label(rest: &mut &str) -> Option<String> {
    let (mut label, mut letters) = (String::new(), rest.chars());
    loop {
        label.push(match letters.next()? {
            '\'' if letters.as_str().starts_with('\'') => letters.next()?,
            '\'' => break,
            '\\' => match letters.next()? {
                'n' => '\n',
                'r' => '\r',
                '0' => '\0',
                other => other,
            },
            other => other,
        });
    }
    *rest = letters.as_str();
    Some(label)
}

impl SqlType {
    pub fn new(base: &str, sizes: &[u32]) -> Self {
        Self { base: base.into(), sizes: sizes.into(), ..Self::default() }
    }

    pub fn parse(mut rest: &str) -> Option<Self> {
        let rest = &mut rest;
        let mut ty = Self { base: word(rest)?, ..Self::default() };
        if eat(rest, '(') {
            loop {
                if eat(rest, '\'') {
                    ty.labels.push(label(rest)?);
                } else {
                    ty.sizes.push(word(rest)?.parse().ok()?);
                }
                if !eat(rest, ',') {
                    break;
                }
            }
            eat(rest, ')').then_some(())?;
        }
        while let Some(next) = word(rest) {
            match next.as_str() {
                "signed" => {}
                "unsigned" => ty.unsigned = true,
                "zerofill" => (ty.unsigned, ty.zerofill) = (true, true),
                "character" if word(rest)? == "set" => ty.charset = Some(word(rest)?),
                "charset" => ty.charset = Some(word(rest)?),
                "collate" => ty.collation = Some(word(rest)?),
                _ => return None,
            }
        }
        (rest.is_empty() && (ty.labels.is_empty() || ty.sizes.is_empty())).then_some(ty)
    }

    /// As the catalog gives it, where MariaDB may add a comment.
    fn of_catalog(text: &str, collation: Option<&str>) -> Self {
        let parsed = Self::parse(text).or_else(|| Self::parse(text.split("/*").next()?));
        let collation = collation.filter(|name| *name != "binary" && word(&mut &**name).as_deref() == Some(name));
        Self { collation: collation.map(String::from), ..parsed.unwrap_or_else(|| Self::new("longtext", &[])) }
    }

    /// The type of a source's column, if that source is of this kind.
    pub fn of_column(column: &Column) -> Option<Self> {
        let Native { kind, name, detail } = &column.native;
        (kind == KIND.name).then(|| Self::of_catalog(name, detail.as_str()))
    }

    pub fn column(&self, name: &str, nullable: bool) -> Column {
        let detail = self.collation.clone().map_or(Token::Null, Token::String);
        let native = Native { kind: KIND.name.into(), name: self.bare(), detail };
        Column { name: name.into(), ty: self.logical(), nullable, native }
    }

    /// Without its character set and collation.
    pub fn bare(&self) -> String {
        Self { charset: None, collation: None, ..self.clone() }.to_string()
    }

    pub fn size(&self, at: usize) -> Option<u32> {
        self.sizes.get(at).copied()
    }

    pub fn encoding(&self) -> &str {
        self.charset.as_deref().or_else(|| self.collation.as_deref()?.split('_').next()).unwrap_or("utf8mb4")
    }

    /// The most bytes that one character takes.
    pub fn char_bytes(&self) -> u32 {
        match self.encoding() {
            "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030" => 4,
            "utf8" | "utf8mb3" | "ujis" | "eucjpms" => 3,
            "ucs2" | "big5" | "gbk" | "gb2312" | "sjis" | "cp932" | "euckr" => 2,
            _ => 1,
        }
    }

    /// The bytes that a TEXT or a BLOB holds.
    pub fn capacity(&self) -> Option<u64> {
        match self.base.strip_suffix("text").or_else(|| self.base.strip_suffix("blob"))? {
            "tiny" => Some(255),
            "" => Some(65_535),
            "medium" => Some(16_777_215),
            _ => Some(u32::MAX.into()),
        }
    }

    /// The catalog prints `?` for a character beyond the Basic Multilingual Plane.
    pub fn has_exact_labels(&self) -> bool {
        self.char_bytes() < 4 || !self.labels.iter().any(|label| label.contains('?'))
    }

    pub fn is_text(&self) -> bool {
        matches!(self.logical(), Type::Text { .. }) && !self.base.starts_with("inet")
    }

    pub fn is_shape(&self) -> bool {
        SHAPES.contains(&self.base.as_str())
    }

    /// [`Type::Other`] for a type that is not known.
    pub fn logical(&self) -> Type {
        let int = |bits| Type::Int { bits, signed: !self.unsigned };
        let digits = self.size(0).unwrap_or(0).min(6) as u8;
        let lengths = self.labels.iter().map(|label| label.chars().count() as u32);
        match self.base.as_str() {
            "tinyint" => int(8),
            "smallint" | "year" => int(16),
            "mediumint" | "int" => int(32),
            "bigint" => int(64),
            "bit" => match self.size(0).unwrap_or(1) {
                1 => Type::Bool,
                bits => Type::Int { bits: bits.clamp(8, 64).next_power_of_two() as u8, signed: false },
            },
            "float" => Type::Float32,
            "double" => Type::Float64,
            "decimal" => Type::Decimal {
                precision: self.size(0).unwrap_or(10).clamp(1, 100) as u16,
                scale: self.size(1).unwrap_or(0).min(100) as u16,
            },
            "char" | "varchar" => Type::Text { max_chars: Some(self.size(0).unwrap_or(1).max(1)) },
            "enum" => Type::Text { max_chars: lengths.max().max(Some(1)) },
            "set" => Type::Text { max_chars: Some(lengths.map(|length| length + 1).sum()) },
            "inet4" | "inet6" => Type::Text { max_chars: Some(45) },
            "tinytext" | "text" | "mediumtext" | "longtext" => Type::TEXT,
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" => Type::Bytes,
            "date" => Type::Date,
            "time" => Type::Interval { digits },
            "datetime" => Type::Timestamp { digits },
            "timestamp" => Type::Instant { digits },
            "uuid" => Type::Uuid,
            "json" => Type::Json,
            _ if self.is_shape() => Type::Bytes,
            _ => Type::Other,
        }
    }
}

/// For a session with backslash escapes.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.labels.iter().map(|label| quoted(&label.replace('\\', "\\\\").replace('\0', "\\0"), '\''));
        let arguments = joined(self.sizes.iter().map(u32::to_string).chain(labels), ",", |text| text);
        let parts = [
            Some(self.base.clone()),
            (!arguments.is_empty()).then(|| format!("({arguments})")),
            self.unsigned.then(|| " unsigned".into()),
            self.zerofill.then(|| " zerofill".into()),
            self.charset.as_ref().map(|name| format!(" CHARACTER SET {name}")),
            self.collation.as_ref().map(|name| format!(" COLLATE {name}")),
        ];
        parts.iter().flatten().try_for_each(|part| f.write_str(part))
    }
}

/// A column of a table or a view.
#[derive(Debug, Clone)]
pub struct TableColumn {
    pub name: String,
    pub ty: SqlType,
    pub nullable: bool,
    pub generated: bool,
    /// An INSERT has to give it a value.
    pub required: bool,
}

impl TableColumn {
    /// From a row of `SHOW FULL COLUMNS`.
    pub fn new(shown: &Record) -> Self {
        let (nullable, extra) = (shown.text(3) == "YES", shown.text(6));
        let generated = extra.contains(" GENERATED") && !extra.contains("DEFAULT_GENERATED");
        Self {
            name: shown.text(0).into(),
            ty: SqlType::of_catalog(shown.text(1), shown.get(2)),
            nullable,
            generated,
            required: !nullable && !generated && shown.get(5).is_none() && !extra.contains("auto_increment"),
        }
    }
}
