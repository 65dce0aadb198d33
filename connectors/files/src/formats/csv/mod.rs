//! Delimited text. A reader sniffs the top of a file, surveys all of it for types, and then parses it in chunks.

mod dates;
mod header;
mod line;
mod numbers;
mod read;
mod records;
mod rows;
mod settings;
mod survey;
mod write;

use engine_contract::file_options::CsvOptions;
use engine_contract::{Column, Notes, Result, Type};
use serde::{Deserialize, Serialize};

use super::columns::match_set;
use super::text::Body;
use crate::pipeline::blocking;
use crate::spec::Codec;
use crate::store::Stored;
pub use line::Line;
use numbers::Spelling;
pub use read::Lone;
use records::Syntax;
pub use settings::Settings;
use survey::Evidence;
pub use write::{Blueprint, field};

/// A file, and all that was worked out about how it is written.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    body: Body,
    options: CsvOptions,
    syntax: Syntax,
    crlf: bool,
    names: Vec<String>,
    /// The fields of a row. Those past the names are what a spreadsheet pads rows with, and must be empty.
    width: usize,
    /// Every field is quoted, or follows a space, so the file has no way to write a bare empty one. A blank field is
    /// then NULL in a column that is not text.
    blank_is_null: bool,
    /// How each column writes its numbers.
    spellings: Vec<Spelling>,
}

impl Input {
    fn names(&self) -> Vec<&str> {
        self.names.iter().map(String::as_str).collect()
    }

    /// Only the whole file can show whether `1.234` stands among decimal commas.
    fn may_have_decimal_commas(&self) -> bool {
        self.options.decimal.is_none() && self.syntax.delimiter != b','
    }
}

/// The columns of a set of files, and those of the files that have any content.
pub async fn describe(files: Vec<(Stored, Codec)>, typed: bool, notes: &Notes) -> Result<(Vec<Column>, Vec<Input>)> {
    let sniff_notes = notes.clone();
    let mut inputs: Vec<Input> = blocking(move || {
        files.into_iter().filter_map(|(file, codec)| header::sniff(file, &codec, &sniff_notes).transpose()).collect()
    })
    .await?;
    let Some(first) = inputs.first().cloned() else { return Ok(Default::default()) };
    let mut evidence = vec![Evidence::default(); first.names.len()];
    for input in &mut inputs {
        let positions = match_set(&input.body.file, &input.names(), &first.names())?;
        if !typed || input.may_have_decimal_commas() {
            let found = survey::survey(input).await?;
            evidence.iter_mut().zip(positions).for_each(|(all, position)| all.merge(&found[position]));
        }
    }
    let column = |(name, evidence): (String, Evidence)| {
        let ty = if typed { Type::TEXT } else { evidence.ty() };
        // Values stay out of these, since the job may have to hide them.
        if evidence.has_local_dates() && !typed && ty == Type::TEXT {
            notes.warn(format!(
                "`{name}` holds dates, and is read as text because day and month are never guessed; \
                 set `csv.date_format`, such as `%d/%m/%Y`, `%m/%d/%Y` or `%d-%b-%Y`"
            ));
        } else if let Some(place) = evidence.odd_one().filter(|_| !typed && ty == Type::TEXT) {
            notes.warn(format!(
                "`{name}` holds mostly numbers or times, and is read as text because of its value at {place}; \
                 correct it, or set `csv.null_text` if it means no value"
            ));
        }
        super::column(&name, ty)
    };
    Ok((first.names.into_iter().zip(evidence).map(column).collect(), inputs))
}
