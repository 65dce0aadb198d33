//! The `csv` settings of a job, checked and ready for use.

use encoding_rs::Encoding;
use engine_contract::file_options::{CsvOptions, EmptyRows};
use engine_contract::{Error, Result};

use super::dates::DateFormat;
use super::records::{Cell, Syntax};

/// Stands for no quote at all: UTF-8 never has this byte.
pub const NO_QUOTE: u8 = 0xFF;

pub struct Settings {
    pub(super) delimiter: Option<u8>,
    pub(super) quote: u8,
    pub(super) header: bool,
    pub(super) skip_rows: Option<u32>,
    pub(super) encoding: Option<&'static Encoding>,
    /// An EBCDIC code page, in place of that.
    pub page: Option<u16>,
    pub(super) null_text: String,
    pub(super) decimal: Option<u8>,
    pub(super) dates: Option<DateFormat>,
    pub(super) empty_rows: Option<EmptyRows>,
}

fn invalid(key: &str, value: &str, fix: &str) -> Error {
    Error::new(format!("`csv.{key}` cannot be {value:?}")).help(fix)
}

fn character(key: &str, value: &str) -> Result<u8> {
    match value.as_bytes() {
        // YAML leaves `\t` as two characters, except between double quotes.
        b"\\t" | b"tab" => Ok(b'\t'),
        [byte] if !byte.is_ascii_alphanumeric() && !matches!(byte, b'\n' | b'\r') => Ok(*byte),
        _ => Err(invalid(key, value, "give one ASCII character that is not a letter, a digit or a line break")),
    }
}

impl Settings {
    pub fn new(options: &CsvOptions) -> Result<Self> {
        let delimiter = options.delimiter.as_deref().map(|value| character("delimiter", value)).transpose()?;
        let quote = match options.quote.as_deref() {
            None => b'"',
            Some("") => NO_QUOTE,
            Some(value) => character("quote", value)?,
        };
        if quote == delimiter.unwrap_or(b',') {
            return Err(Error::new("`csv.delimiter` and `csv.quote` are the same character").help("change one of them"));
        }
        let page = options.encoding.as_deref().and_then(crate::formats::text::ebcdic::number);
        let encoding = options.encoding.as_deref().filter(|_| page.is_none()).map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                invalid(
                    "encoding",
                    label,
                    "use a name such as `utf-8`, `utf-16le`, `windows-1252`, `gbk` or `shift_jis`",
                )
            })
        });
        let null_text = options.null_text.clone().unwrap_or_default();
        if null_text.bytes().any(|byte| [delimiter.unwrap_or(b','), quote, b'\n', b'\r'].contains(&byte)) {
            return Err(invalid("null_text", &null_text, "leave out the delimiter, the quote and line breaks"));
        }
        let decimal = match options.decimal.as_deref() {
            None => None,
            Some(mark @ ("." | ",")) => mark.bytes().next(),
            Some(other) => return Err(invalid("decimal", other, "use `.` or `,`")),
        };
        let dates = options.date_format.as_deref().map(|format| {
            // chrono passes over the name of a zone.
            if format.contains("%Z") && !format.contains('z') {
                let fix = "`%Z` would drop the zone: write the name itself, such as `UTC`, or `%z` for an offset";
                return Err(invalid("date_format", format, fix));
            }
            let fix = "give a year, a month and a day in strftime's codes, such as `%d/%m/%Y` or `%m/%d/%Y %H:%M`";
            DateFormat::new(format).ok_or_else(|| invalid("date_format", format, fix))
        });
        Ok(Self {
            delimiter,
            quote,
            header: options.header.unwrap_or(true),
            skip_rows: options.skip_rows,
            encoding: encoding.transpose()?,
            page,
            null_text,
            decimal,
            dates: dates.transpose()?,
            empty_rows: options.empty_rows,
        })
    }

    /// Where no file shows another.
    pub(super) fn syntax(&self) -> Syntax {
        Syntax { delimiter: self.delimiter.unwrap_or(b','), quote: self.quote, newline: b'\n' }
    }

    #[inline(always)]
    pub(super) fn is_null(&self, cell: &Cell<'_>) -> bool {
        cell.text.len() == self.null_text.len() && cell.is_bare() && cell.text == self.null_text
    }
}
