//! Hive's `column=value` folders, both ways.

use std::path::Path;

use percent_encoding::percent_decode_str;

pub const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// Appends a name or a value as Hive spells it in a path.
pub fn escape(text: &str, out: &mut String) {
    for letter in text.chars() {
        match letter {
            '\0'..' '
            | '\x7f'
            | '"'
            | '#'
            | '%'
            | '\''
            | '*'
            | '/'
            | ':'
            | '='
            | '?'
            | '\\'
            | '{'
            | '['
            | ']'
            | '^' => {
                out.push_str(&format!("%{:02X}", letter as u8));
            }
            _ => out.push(letter),
        }
    }
}

fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), String::from)
}

/// The column and the value that a folder's name gives, if it is a partition's.
pub fn pair(folder: &str) -> Option<(String, Option<String>)> {
    let (column, value) = folder.split_once('=').filter(|(column, _)| !column.is_empty())?;
    Some((unescape(column), (value != NULL_FOLDER).then(|| unescape(value))))
}

/// The same for each such folder in a path, outermost first.
pub fn pairs(folders: &Path) -> Vec<(String, Option<String>)> {
    folders.iter().filter_map(|folder| pair(folder.to_str()?)).collect()
}
