//! Finds where a JSON value ends, and reads and writes strings.

use std::io::Write;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Integer,
    Fraction,
    Scientific,
    /// `NaN` and the infinities without quotes, which are not JSON, but which Python writes.
    NotFinite,
    /// A string with no backslash.
    Plain,
    Escaped,
    Nested,
}

pub const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

const ONES: u64 = u64::MAX / 255;

/// The first quote, backslash or control character from `at` on, or the end. It tests eight bytes at a time.
#[inline(always)]
fn special(bytes: &[u8], mut at: usize) -> usize {
    // The lowest bit that this sets is in the first byte that is below `bound`.
    let below = |word: u64, bound: u64| word.wrapping_sub(ONES * bound) & !word & (ONES << 7);
    while let Some(word) = bytes[at..].first_chunk().copied().map(u64::from_le_bytes) {
        // With its second bit flipped, a quote follows the control characters.
        let found = below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(b'\\')), 1);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')).count()
}

/// The string that opens at `start`, and where it ends. On failure, where it goes wrong.
#[inline(always)]
pub fn string(bytes: &[u8], start: usize) -> Result<(Kind, usize), usize> {
    let at = special(bytes, start + 1);
    if bytes.get(at) == Some(&b'"') { Ok((Kind::Plain, at + 1)) } else { escaped_string(bytes, at) }
}

#[inline(never)]
fn escaped_string(bytes: &[u8], mut at: usize) -> Result<(Kind, usize), usize> {
    loop {
        at += match &bytes[at..] {
            [b'"', ..] => return Ok((Kind::Escaped, at + 1)),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', rest @ ..] if unit(rest).is_some() => 6,
            _ => return Err(at),
        };
        at = special(bytes, at);
    }
}

fn unit(digits: &[u8]) -> Option<u16> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u16);
    digits.first_chunk::<4>()?.iter().try_fold(0, |unit, byte| Some(unit << 4 | digit(byte)?))
}

#[inline(always)]
fn after_digits(bytes: &[u8], mut at: usize) -> usize {
    while let Some(word) = bytes[at..].first_chunk().copied().map(u64::from_le_bytes) {
        let offsets = word ^ (ONES * u64::from(b'0'));
        // A carry spoils only the bytes after the first that is no digit.
        let found = (offsets.wrapping_add(ONES * 0x76) | offsets) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// The number that begins at `start`, and where it ends.
#[inline(always)]
pub fn number(bytes: &[u8], start: usize) -> Option<(Kind, usize)> {
    let digits = |from: usize| Some(after_digits(bytes, from)).filter(|end| *end > from);
    let first = start + usize::from(bytes.get(start) == Some(&b'-'));
    let (mut kind, mut at) = (Kind::Integer, digits(first)?);
    if bytes[first] == b'0' && at > first + 1 {
        return None;
    }
    if bytes.get(at) == Some(&b'.') {
        (kind, at) = (Kind::Fraction, digits(at + 1)?);
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        let signed = matches!(bytes.get(at + 1), Some(b'+' | b'-'));
        (kind, at) = (Kind::Scientific, digits(at + 1 + usize::from(signed))?);
    }
    Some((kind, at))
}

/// The word that begins at `start`, and where it ends.
pub fn word(bytes: &[u8], start: usize) -> Option<(Kind, usize)> {
    let words = [("null", Kind::Null), ("true", Kind::Bool), ("false", Kind::Bool)];
    let mut words = words.into_iter().chain(NOT_FINITE.map(|word| (word, Kind::NotFinite)));
    words.find(|(word, _)| bytes[start..].starts_with(word.as_bytes())).map(|(word, kind)| (kind, start + word.len()))
}

/// What stands between the quotes of a string.
#[inline(always)]
pub fn inside(string: &str) -> &str {
    &string[1..string.len() - 1]
}

/// The text of a string that [`string`] has taken. `None` if it holds half of a surrogate pair.
pub fn unescape<'a>(string: &str, out: &'a mut String) -> Option<&'a str> {
    out.clear();
    let mut rest = inside(string);
    while let Some((before, after)) = rest.split_once('\\') {
        out.push_str(before);
        let (character, length) = match after.as_bytes() {
            [b'u', digits @ ..] => {
                let second = digits[4..].strip_prefix(b"\\u").and_then(unit);
                let character = char::decode_utf16(unit(digits).into_iter().chain(second)).next()?.ok()?;
                (character, 6 * character.len_utf16() - 1)
            }
            [b'b', ..] => ('\u{8}', 1),
            [b'f', ..] => ('\u{c}', 1),
            [b'n', ..] => ('\n', 1),
            [b'r', ..] => ('\r', 1),
            [b't', ..] => ('\t', 1),
            other => (char::from(*other.first()?), 1),
        };
        out.push(character);
        rest = &after[length..];
    }
    out.push_str(rest);
    Some(out)
}

#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    let mut rest = text.as_bytes();
    loop {
        let (plain, after) = rest.split_at(special(rest, 0));
        out.extend_from_slice(plain);
        let Some((byte, after)) = after.split_first() else { return out.push(b'"') };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', *byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => _ = write!(out, "\\u{byte:04x}"),
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every text of up to `length` of these parts.
    fn texts(parts: &[&str], length: u32) -> impl Iterator<Item = String> {
        let count = parts.len();
        (0..count.pow(length)).map(move |number| (0..length).map(|at| parts[number / count.pow(at) % count]).collect())
    }

    #[test]
    fn numbers_are_those_of_json() {
        for text in texts(&["", "-", "+", "0", "123456789", ".", "e", "é"], 5) {
            let valid = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            assert_eq!(number(text.as_bytes(), 0).is_some_and(|(_, end)| end == text.len()), valid, "{text}");
        }
    }

    #[test]
    fn strings_are_those_of_json() {
        let parts = ["", "a !#é 😀 ", "\"", "\\", "\\n", "\\u00e9", "\\ud83d", "\\ude00", "\u{1f}", "u12"];
        for content in texts(&parts, 4) {
            let (text, mut scratch, mut written) = (format!("\"{content}\""), String::new(), Vec::new());
            let whole = string(text.as_bytes(), 0).is_ok_and(|(_, end)| end == text.len());
            let read = whole.then(|| unescape(&text, &mut scratch)).flatten();
            assert_eq!(read, serde_json::from_str::<String>(&text).ok().as_deref(), "{text}");
            write_string(&content, &mut written);
            assert_eq!(serde_json::from_slice::<String>(&written).unwrap(), content);
        }
    }
}
