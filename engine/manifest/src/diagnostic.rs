//! Faults in manifests, each with its position, its line and a fix.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use engine_contract::Secret;
use schemars::JsonSchema;
use serde::Serialize;

use crate::mask;
use crate::tree::Place;

const MOST_FAULTS: usize = 1000;

/// One fault. It holds no secret.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Diagnostic {
    pub message: String,
    /// Absent for a fault of the arguments.
    #[serde(flatten)]
    pub location: Option<Location>,
    /// The other place, for a name that is declared twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub also: Option<Location>,
    pub help: String,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
    #[serde(skip)]
    excerpt: String,
    /// The part of the excerpt to underline, in characters.
    #[serde(skip)]
    underline: (usize, usize),
}

impl Diagnostic {
    pub fn general(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), location: None, also: None, help: help.into() }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "error: {}", self.message)?;
        for Location { file, line, column, excerpt, underline } in self.location.iter().chain(&self.also) {
            let (indent, marks) = (" ".repeat(underline.0), "^".repeat(underline.1));
            writeln!(f, "  --> {file}:{line}:{column}\n{line:>5} | {excerpt}\n      | {indent}{marks}")?;
        }
        write!(f, "  help: {}", self.help)
    }
}

pub(crate) struct File {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fault {
    pub place: Option<Place>,
    pub message: String,
    pub help: String,
    pub also: Option<Place>,
}

impl Fault {
    pub fn at(place: Place, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { place: Some(place), ..Self::general(message, help) }
    }

    pub fn general(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { place: None, message: message.into(), help: help.into(), also: None }
    }

    pub fn twice(what: &str, name: &str, first: Place, second: Place) -> Self {
        Self {
            also: Some(first),
            ..Self::at(second, format!("{what} `{name}` is declared twice"), "rename or remove one")
        }
    }
}

/// Where each line of each file starts.
pub(crate) struct Lines(Vec<Vec<usize>>);

impl Lines {
    pub fn new(files: &[File]) -> Self {
        let starts = |file: &File| [0].into_iter().chain(file.text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self(files.iter().map(starts).collect())
    }

    pub fn number(&self, place: Place) -> usize {
        self.0[place.file].partition_point(|start| *start <= place.offset)
    }
}

/// In the order of the files. A fault in `defaults` or an anchor is found once a job, and told once.
pub(crate) fn explain(mut faults: Vec<Fault>, files: &[File], secrets: &[Secret]) -> Vec<Diagnostic> {
    faults.sort();
    faults.dedup();
    if faults.len() > MOST_FAULTS {
        let more = Fault::general(
            format!("{} more faults are not shown", faults.len() - MOST_FAULTS),
            "correct those above first",
        );
        faults.splice(MOST_FAULTS.., [more]);
    }
    let (Lines(starts), mut masked) = (Lines::new(files), HashMap::new());
    let mut locate = |place: Place| locate(place, &files[place.file], &starts[place.file], secrets, &mut masked);
    let explained = faults.into_iter().map(|fault| {
        let location = fault.place.map(&mut locate);
        let help = match location.as_ref().and_then(|location| pasted(&location.excerpt)) {
            Some(cause) => format!("{cause}; or {}", fault.help),
            None => fault.help,
        };
        Diagnostic { message: fault.message, location, also: fault.also.map(&mut locate), help }
    });
    explained.collect()
}

/// The fix for what comes along when a line is copied from a web page or a chat.
fn pasted(line: &str) -> Option<String> {
    if line.starts_with("```") {
        return Some("remove the Markdown fence, at the start and at the end of the file".into());
    }
    let unseen =
        |letter: &char| (letter.is_whitespace() && *letter != ' ') || matches!(letter, '\u{200b}' | '\u{feff}');
    let letter = u32::from(line.chars().find(unseen)?);
    Some(format!("retype the line, which holds a no-break or invisible space (U+{letter:04X})"))
}

/// `masked` keeps lines by file and number, since a long one may have many faults.
fn locate(
    place: Place,
    file: &File,
    starts: &[usize],
    secrets: &[Secret],
    masked: &mut HashMap<(usize, usize), String>,
) -> Location {
    const WIDTH: usize = 160;
    let offset = file.text.floor_char_boundary(place.offset);
    let line = starts.partition_point(|start| *start <= offset);
    let column = file.text[starts[line - 1]..offset].chars().count();
    let masked = masked.entry((place.file, line)).or_insert_with(|| {
        let length = file.text[starts[line - 1]..].lines().next().unwrap_or_default().len();
        mask::last_line(&file.text[..starts[line - 1] + length], secrets)
    });
    let skipped = column.saturating_sub(WIDTH * 3 / 4);
    let printable = |letter: char| if letter.is_control() { ' ' } else { letter };
    let excerpt: String = masked.chars().skip(skipped).take(WIDTH).map(printable).collect();
    let marked = file.text[offset..file.text.floor_char_boundary(offset + place.length)].chars().count();
    let room = excerpt.chars().count().saturating_sub(column - skipped);
    let underline = (column - skipped, marked.min(room).max(1));
    Location { file: file.path.display().to_string(), line, column: column + 1, excerpt, underline }
}
