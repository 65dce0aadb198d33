//! Annotations and the step summary of GitHub Actions.

use std::io::Write;

pub fn is_active() -> bool {
    std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true")
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

/// `place` is a file, a line and a column.
pub fn annotation(level: &str, place: Option<(&str, usize, usize)>, message: &str) -> String {
    let properties = place.map(|(file, line, column)| {
        let root = std::env::var("GITHUB_WORKSPACE").unwrap_or(".".into());
        let file = std::path::Path::new(file);
        let file = file.strip_prefix(root).or(file.strip_prefix(".")).unwrap_or(file).display().to_string();
        format!(" file={},line={line},col={column}", data(&file).replace(':', "%3A").replace(',', "%2C"))
    });
    format!("::{level}{}::{}", properties.unwrap_or_default(), data(message))
}

/// The runner obeys a line that looks like one of its commands, and a value in a message may.
pub fn inert(text: &str) -> String {
    let lines = text
        .split('\n')
        .map(|line| if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line.into() });
    Vec::from_iter(lines).join("\n").replace("##[", "## [")
}

pub fn add_to_summary(markdown: &str) -> std::io::Result<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") else { return Ok(()) };
    writeln!(std::fs::File::options().create(true).append(true).open(path)?, "{markdown}\n")
}
