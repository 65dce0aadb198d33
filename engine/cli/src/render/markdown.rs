//! Text that Markdown shows as it is.

use super::{one_line, printable};

pub fn text(text: &str) -> String {
    let letters = Vec::from_iter(one_line(text).chars());
    let is_word = |at: usize| letters.get(at).is_some_and(|letter| letter.is_alphanumeric());
    let each = letters.iter().enumerate().map(|(at, letter)| match letter {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        // A comment would notify whoever has that name.
        '@' => "@&#8203;".into(),
        '_' if is_word(at.wrapping_sub(1)) && is_word(at + 1) => "_".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => format!("\\{letter}"),
        other => other.to_string(),
    });
    each.collect()
}

/// Between fences that nothing inside can close.
pub fn block(language: &str, text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", printable(text))
}
