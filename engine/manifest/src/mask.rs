//! Hides passwords in the lines that diagnostics show. It works on text, because the line may not parse.

use engine_contract::{Secret, names};

/// Whether a key is, or is a slip for, one that holds a secret.
pub(crate) fn is_secret_key(key: &str) -> bool {
    let key = key.to_lowercase();
    let telling = ["pass", "pwd", "secret", "token"].iter().any(|word| key.contains(word));
    (telling || names::nearest(&key, ["password"]).is_some()) && !key.ends_with("file")
}

/// Where the value of the first secret key begins.
fn secret_value(line: &str) -> Option<usize> {
    let in_key = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut rest = line;
    while let Some(start) = rest.find(in_key) {
        let (word, after) =
            rest[start..].split_at(rest[start..].find(|next| !in_key(next)).unwrap_or(rest.len() - start));
        let value = after.trim_start_matches(['"', '\'', ' ', '\t']);
        // A key whose colon was forgotten still opens its line.
        let opens_line = rest.len() == line.len() && !value.is_empty();
        if word.len() <= 64 && (value.starts_with([':', '=']) || opens_line) && is_secret_key(word) {
            return Some(line.len() - value.strip_prefix([':', '=']).unwrap_or(value).trim_start().len());
        }
        rest = after;
    }
    None
}

/// `line` with a star for each character that may belong to a secret, so that columns stay where they are.
pub(crate) fn line(line: &str, previous: &str, secrets: &[Secret]) -> String {
    let mut hidden = Vec::new();
    if let Some(start) = secret_value(line) {
        let value = line[start..].trim_matches(['"', '\'', ' ', '}']);
        let reference = value.strip_prefix("<<").and_then(|inner| inner.strip_suffix(">>")).map(str::trim);
        let plain = |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || "._".contains(letter));
        if !reference.is_some_and(|name| name.contains('.') && plain(name)) {
            hidden.push(start..line.len());
        }
    }
    if secret_value(previous).is_some_and(|start| previous[start..].trim_matches(['|', '>', '-', '"', ' ']).is_empty())
    {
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
