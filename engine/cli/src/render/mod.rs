//! Turns results into text. Whatever a manifest or a database gave stays text in each form.

pub mod graph;
pub mod html;
pub mod markdown;
pub mod metrics;
pub mod plan;
pub mod state;
pub mod summary;
mod table;
pub mod verdict;

use console::{Style, StyledObject};
use engine_runtime::Status;
use serde::Serialize;

pub use table::Table;

pub fn json(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).unwrap_or_default()
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}min {}s", whole / 60, whole % 60),
        whole @ ..172_800 => format!("{}h {}min", whole / 3600, whole / 60 % 60),
        whole => format!("{}d {}h", whole / 86_400, whole / 3600 % 24),
    }
}

/// With escapes for the characters that would steer a terminal. Line breaks stay.
pub fn printable(text: &str) -> String {
    let each = text.chars().map(|letter| match letter.is_control() && !matches!(letter, '\n' | '\t') {
        true => letter.escape_default().to_string(),
        false => letter.into(),
    });
    each.collect()
}

pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', "\\t")
}

pub fn indented(text: &str, spaces: usize) -> String {
    Vec::from_iter(text.lines().map(|line| format!("{:spaces$}{line}", "").trim_end().to_owned())).join("\n")
}

pub fn word(status: Status) -> &'static str {
    match status {
        Status::Succeeded => "succeeded",
        Status::Failed => "failed",
        Status::Skipped => "skipped",
    }
}

/// In the colour of its meaning, if it is a word that has one and standard output takes colours.
pub fn coloured(word: &str) -> StyledObject<&str> {
    let style = match word.trim() {
        "succeeded" | "equal" | "create" => Style::new().green(),
        "failed" | "differs" | "stale" | "error" => Style::new().red(),
        "skipped" | "partial" | "alter" | "reset mark" | "later" | "warning" => Style::new().yellow(),
        _ => Style::new(),
    };
    style.apply_to(word)
}
