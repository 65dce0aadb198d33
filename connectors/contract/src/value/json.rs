//! Finds what a target that parses JSON would change in a document.

use std::collections::HashSet;

use serde::de::IgnoredAny;

use super::convert::float64;
use super::{Refusal, Value};
use crate::JsonStorage;

pub(super) fn check(text: &str, storage: JsonStorage) -> Result<(), Refusal> {
    serde_json::from_str::<IgnoredAny>(text).map_err(|_| Refusal::Mismatch)?;
    if storage == JsonStorage::Verbatim {
        return Ok(());
    }
    // The text is valid, so its tokens can be told by their first byte. A parser would hide the digits of numbers.
    let mut objects: Vec<HashSet<String>> = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.bytes().next() {
        let length = match first {
            b'"' => string_length(rest),
            b'-' | b'0'..=b'9' => rest.find(|next: char| !"+-.eE0123456789".contains(next)).unwrap_or(rest.len()),
            _ => 1,
        };
        let token;
        (token, rest) = rest.split_at(length);
        match first {
            b'{' => objects.push(HashSet::new()),
            b'}' => drop(objects.pop()),
            b'"' if rest.trim_start().starts_with(':') => {
                let key = serde_json::from_str(token).map_err(|_| Refusal::Mismatch)?;
                if objects.last_mut().is_some_and(|keys| !keys.insert(key)) {
                    return Err(Refusal::Altered("that type keeps only one of its repeated keys"));
                }
            }
            b'-' | b'0'..=b'9' if storage == JsonStorage::ParsedToDoubles && !is_integer(token) => {
                float64(Value::Number(token))?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_integer(token: &str) -> bool {
    token.parse::<i64>().is_ok() || token.parse::<u64>().is_ok()
}

fn string_length(text: &str) -> usize {
    let mut escaped = true;
    let closing = text.bytes().position(|byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    });
    closing.map_or(text.len(), |closing| closing + 1)
}
