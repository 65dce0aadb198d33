//! Hides passwords in the lines that diagnostics show. It works on text, because the line may not parse.

use engine_contract::{Secret, names};

const LONGEST_LOOK_BACK: usize = 200;

/// Whether a key is, or is a slip for, one that holds a secret.
pub(crate) fn is_secret_key(key: &str) -> bool {
    let key = key.to_lowercase();
    let telling = ["pass", "pwd", "secret", "token"].iter().any(|word| key.contains(word));
    (telling || names::nearest(&key, ["password"]).is_some()) && !key.ends_with("file")
}

/// The lines that enclose the last of `text`: those that are indented less, or else TOML's header.
fn enclosing(text: &str) -> Vec<&str> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = text.rsplit('\n').take(LONGEST_LOOK_BACK);
    let mut least = lines.next().map_or(0, indent);
    let mut found = Vec::from_iter(lines.clone().find(|line| line.starts_with('[')));
    found.extend(lines.filter(|line| !line.trim().is_empty()).filter(|line| {
        let encloses = indent(line) < least;
        least = least.min(indent(line));
        encloses
    }));
    found
}

fn in_key(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Where the value of the first secret key begins. Any setting of a program may be one, as is the key of a hash.
fn secret_value(line: &str, within: &[&str]) -> Option<usize> {
    let is_below = |key: &str| {
        let ends = |outer: &str| {
            outer
                .trim_end()
                .strip_suffix([':', ']'])
                .map(|keys| keys.split(|next| !in_key(next)).any(|word| word == key))
        };
        within.iter().any(|outer| ends(outer) == Some(true))
    };
    let (of_link, mut in_hash, mut rest) = (!is_below("jobs"), is_below("hash"), line);
    let in_config = of_link && is_below("config");
    while let Some(start) = rest.find(in_key) {
        let (word, after) =
            rest[start..].split_at(rest[start..].find(|next| !in_key(next)).unwrap_or(rest.len() - start));
        let value = after.trim_start_matches(['"', '\'', ' ', '\t']);
        // A key whose colon was forgotten still opens its line.
        let opens_line = rest.len() == line.len() && !value.is_empty();
        let is_secret =
            || in_config || (of_link && word == "config") || (in_hash && word == "key") || is_secret_key(word);
        if word.len() <= 64 && (value.starts_with([':', '=']) || opens_line) && is_secret() {
            return Some(line.len() - value.strip_prefix([':', '=']).unwrap_or(value).trim_start().len());
        }
        (rest, in_hash) = (after, in_hash || (word == "hash" && value.starts_with([':', '=', '.'])));
    }
    None
}

/// The last line of `text`, with a star for each character that may belong to a secret, so that columns stay where they are.
pub(crate) fn last_line(text: &str, secrets: &[Secret]) -> String {
    let (mut lines, within, mut hidden) = (text.rsplit('\n'), enclosing(text), Vec::new());
    let (line, previous) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    if let Some(start) = secret_value(line, &within) {
        let value = line[start..].trim_matches(['"', '\'', ' ', '}']);
        let reference = value.strip_prefix("<<").and_then(|inner| inner.strip_suffix(">>")).map(str::trim);
        let plain = |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || "._".contains(letter));
        if !reference.is_some_and(|name| name.contains('.') && plain(name)) {
            hidden.push(start..line.len());
        }
    }
    let opens_text = |outer: &str| {
        let start = secret_value(outer, &within).filter(|_| outer.trim() != "config:");
        start.is_some_and(|start| outer[start..].trim_matches(['|', '>', '-', '"', '\'', ' ', '\r']).is_empty())
    };
    if opens_text(previous) || within.iter().any(|outer| outer.contains(['|', '>']) && opens_text(outer)) {
        hidden.push(line.len() - line.trim_start().len()..line.len());
    }
    if let Some(at) = line.rfind('@') {
        // With a broken scheme, the password still follows the last colon of its word.
        let word = line[..at].rfind(' ').map_or(0, |space| space + 1);
        let colon = match line[..at].find("://") {
            Some(scheme) => line[scheme + 3..at].find(':').map(|colon| scheme + 3 + colon),
            None => line[word..at].find(':').map(|colon| word + colon),
        };
        hidden.extend(colon.map(|colon| colon + 1..at));
    }
    for secret in secrets.iter().map(Secret::expose).filter(|secret| secret.len() >= 4) {
        hidden.extend(line.match_indices(secret).map(|(start, _)| start..start + secret.len()));
    }
    line.char_indices()
        .map(|(at, letter)| if hidden.iter().any(|range| range.contains(&at)) { '*' } else { letter })
        .collect()
}

/// For a message that repeats what a user typed: hides the password in each word that looks like a URL or a setting.
pub fn hide_passwords(text: &str) -> String {
    text.split_inclusive(char::is_whitespace)
        .map(|word| {
            let bare = word.trim_end();
            if bare.contains([':', '=']) { last_line(bare, &[]) + &word[bare.len()..] } else { word.into() }
        })
        .collect()
}
