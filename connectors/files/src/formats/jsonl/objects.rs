//! Cuts a chunk's lines into keys and values. `serde_json` would turn numbers into floats, and look up every key.
//!
//! Most lines have the keys of the line before, in the same order, so the text between two values is first compared
//! with what stood there last, and parsed only if it differs.

use std::collections::HashMap;

use engine_contract::{Error, Result};
use serde::de::IgnoredAny;

use super::tokens::{self, Kind};
use crate::formats::text::{Body, Faults, MOST_FIELDS, too_many_fields};

pub const ONE_A_LINE: &str = "JSON Lines has one whole object on each line";

pub struct Member<'a> {
    /// All from the value before, or the line's start, up to this value.
    lead: &'a [u8],
    /// Its position in [`Object::keys`].
    pub key: usize,
    pub kind: Kind,
    /// As written.
    pub text: &'a str,
}

/// A line that is well formed.
pub struct Object<'o, 'a> {
    pub members: &'o [Member<'a>],
    /// Those of the chunk so far, malformed lines included.
    pub keys: &'o [String],
    /// Its keys may not be those of the object before.
    pub reshaped: bool,
    pub start: usize,
}

enum Flaw {
    /// What was expected, and at which offset.
    Expected(&'static str, usize),
    Repeated(usize),
    Wide,
}

#[derive(Default)]
struct Parser<'a> {
    text: &'a str,
    newline: u8,
    /// Past `count`, those of longer lines before.
    members: Vec<Member<'a>>,
    count: usize,
    reshaped: bool,
    keys: Vec<String>,
    positions: HashMap<String, usize>,
    /// For each key, the last of the `checks` that met it.
    seen: Vec<usize>,
    checks: usize,
    /// Of the last line that needed it.
    line_end: usize,
    scratch: String,
}

/// Gives `take` each object of a chunk's text, and `faults` the lines that are none.
#[inline(always)]
pub fn each<'a>(
    body: &Body,
    text: &'a str,
    faults: &mut Faults<'_>,
    mut take: impl FnMut(Object<'_, 'a>, &mut Faults<'_>) -> Result<()>,
) -> Result<()> {
    let (mut parser, mut start) = (Parser { text, newline: body.newline, reshaped: true, ..Parser::default() }, 0);
    loop {
        if text.as_bytes().get(start) != Some(&b'{') {
            // Files that were joined leave their byte-order marks behind.
            start = text.len() - text[start..].trim_start_matches([' ', '\t', '\r', '\n', '\u{feff}']).len();
            if start == text.len() {
                return Ok(());
            }
        }
        start = match parser.object(start) {
            Ok(end) if !faults.is_invalid(end) => {
                let (reshaped, members) = (std::mem::take(&mut parser.reshaped), &parser.members[..parser.count]);
                take(Object { members, keys: &parser.keys, reshaped, start }, faults)?;
                end
            }
            outcome => {
                let end = parser.end_of_line(start);
                let error = match outcome {
                    Err(flaw @ (Flaw::Repeated(_) | Flaw::Wide)) if !faults.is_invalid(end) => {
                        parser.explain(flaw, start, end, "a line")
                    }
                    Err(flaw) if !faults.is_invalid(end) => parser
                        .explain(flaw, start, end, "a line")
                        .help(format!("correct the line: {ONE_A_LINE}; `max_rejects` sets such lines aside")),
                    _ => body.packing.invalid().help("save the file as UTF-8; or set `from.compression`"),
                };
                parser.reshaped = true;
                faults.malformed(error, start..end)?;
                end
            }
        };
    }
}

/// Parses objects that each come by themselves, and so may span lines.
#[derive(Default)]
pub struct Lone<'a>(Parser<'a>);

impl<'a> Lone<'a> {
    #[inline(always)]
    pub fn parse(&mut self, text: &'a str) -> Result<Object<'_, 'a>> {
        let parser = &mut self.0;
        // The parser takes NUL for the end of a line, and JSON has none.
        (parser.text, parser.line_end) = (text, 0);
        let flaw = match parser.object(0) {
            Ok(end) if end == text.len() && !text.ends_with('\0') => {
                let (reshaped, members) = (std::mem::take(&mut parser.reshaped), &parser.members[..parser.count]);
                return Ok(Object { members, keys: &parser.keys, reshaped, start: 0 });
            }
            Ok(end) => Flaw::Expected("the end", end - 1),
            Err(flaw) => flaw,
        };
        parser.reshaped = true;
        Err(parser.explain(flaw, 0, text.len(), "a record"))
    }
}

/// The same as `starts_with`, which for so few bytes would spend its time on the call.
#[inline(always)]
fn begins(bytes: &[u8], lead: &[u8]) -> bool {
    #[inline(always)]
    fn ends_agree<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        one.first_chunk::<N>() == other.first_chunk() && one.last_chunk::<N>() == other.last_chunk()
    }
    bytes.get(..lead.len()).is_some_and(|bytes| match lead.len() {
        4..=8 => ends_agree::<4>(bytes, lead),
        9..=16 => ends_agree::<8>(bytes, lead),
        17..=32 => ends_agree::<16>(bytes, lead),
        _ => bytes == lead,
    })
}

impl<'a> Parser<'a> {
    /// Returns where the next line begins.
    #[inline(always)]
    fn object(&mut self, start: usize) -> Result<usize, Flaw> {
        let (text, bytes, mut at, mut count) = (self.text, self.text.as_bytes(), start, 0);
        loop {
            match self.members.get(count) {
                Some(member) if begins(&bytes[at..], member.lead) => at += member.lead.len(),
                _ if count > 0 && bytes.get(at) == Some(&b'}') => break,
                _ => match self.lead(at, count)? {
                    (value, true) => at = value,
                    (close, false) => {
                        at = close;
                        break;
                    }
                },
            }
            let quick = match bytes.get(at) {
                Some(b'"') => tokens::string(bytes, at).ok(),
                _ => tokens::number(bytes, at),
            };
            let (kind, end) = match quick {
                Some(found) => found,
                None => {
                    at = self.after_spaces(at);
                    self.value(at)?
                }
            };
            let member = &mut self.members[count];
            (member.kind, member.text) = (kind, &text[at..end]);
            (at, count) = (end, count + 1);
        }
        at = self.after_spaces(at + 1);
        if bytes.get(at).is_some_and(|byte| *byte != self.newline) {
            return Err(Flaw::Expected("the end of the line", at));
        }
        self.reshaped |= std::mem::replace(&mut self.count, count) != count;
        if self.reshaped {
            self.checks += 1;
            for Member { key, .. } in &self.members[..count] {
                if std::mem::replace(&mut self.seen[*key], self.checks) == self.checks {
                    return Err(Flaw::Repeated(*key));
                }
            }
        }
        Ok(bytes.len().min(at + 1))
    }

    #[inline(always)]
    fn after_spaces(&self, at: usize) -> usize {
        let is_space = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\r' | b'\n') && **byte != self.newline;
        at + self.text.as_bytes()[at..].iter().take_while(is_space).count()
    }

    fn end_of_line(&mut self, at: usize) -> usize {
        if self.line_end <= at {
            let rest = &self.text.as_bytes()[at..];
            self.line_end = at + memchr::memchr(self.newline, rest).unwrap_or(rest.len());
        }
        self.line_end
    }

    /// Reads up to the next value and gives true, or up to the object's closing brace.
    #[inline(never)]
    fn lead(&mut self, start: usize, count: usize) -> Result<(usize, bool), Flaw> {
        let (text, bytes) = (self.text, self.text.as_bytes());
        let opening = self.after_spaces(start);
        let quote = match (bytes.get(opening), count) {
            (Some(b','), MOST_FIELDS..) => return Err(Flaw::Wide),
            (Some(b'{'), 0) | (Some(b','), 1..) => self.after_spaces(opening + 1),
            (Some(b'}'), 1..) => return Ok((opening, false)),
            _ => return Err(Flaw::Expected(if count == 0 { "`{`" } else { "`,` or `}`" }, opening)),
        };
        let (kind, end) = match bytes.get(quote) {
            Some(b'"') => tokens::string(bytes, quote).map_err(|at| self.in_string(at))?,
            Some(b'}') if count == 0 => return Ok((quote, false)),
            _ => return Err(Flaw::Expected("a key in double quotes", quote)),
        };
        let colon = self.after_spaces(end);
        if bytes.get(colon) != Some(&b':') {
            return Err(Flaw::Expected("`:`", colon));
        }
        let name = match kind {
            Kind::Plain => tokens::inside(&text[quote..end]),
            _ => tokens::unescape(&text[quote..end], &mut self.scratch)
                .ok_or(Flaw::Expected("a key without half of a surrogate pair", quote))?,
        };
        let key = self.positions.get(name).copied().unwrap_or(self.keys.len());
        if key == self.keys.len() {
            self.positions.insert(name.into(), key);
            self.keys.push(name.into());
            self.seen.push(0);
        }
        let value = self.after_spaces(colon + 1);
        let member = Member { lead: &bytes[start..value], key, kind: Kind::Null, text: "" };
        match self.members.get_mut(count) {
            Some(old) => *old = member,
            None => self.members.push(member),
        }
        self.reshaped = true;
        Ok((value, true))
    }

    #[inline(never)]
    fn value(&mut self, at: usize) -> Result<(Kind, usize), Flaw> {
        let bytes = self.text.as_bytes();
        match bytes.get(at) {
            Some(b'"') => tokens::string(bytes, at).map_err(|at| self.in_string(at)),
            Some(b'{' | b'[') => {
                let line = &bytes[at..self.end_of_line(at)];
                let mut values = serde_json::Deserializer::from_slice(line).into_iter::<IgnoredAny>();
                match values.next() {
                    Some(Err(error)) if !error.is_eof() => {
                        Err(Flaw::Expected("valid JSON", at + error.column().saturating_sub(1)))
                    }
                    Some(Ok(_)) => Ok((Kind::Nested, at + values.byte_offset())),
                    _ => Err(Flaw::Expected("more", at + line.len())),
                }
            }
            _ => tokens::word(bytes, at).or_else(|| tokens::number(bytes, at)).ok_or(Flaw::Expected("a value", at)),
        }
    }

    fn in_string(&self, at: usize) -> Flaw {
        let escape = self.text.as_bytes().get(at) == Some(&b'\\');
        Flaw::Expected(if escape { "one of JSON's escapes" } else { "an escape for the control character" }, at)
    }

    /// It shows no text but a key, since the job may have to hide the values.
    #[cold]
    fn explain(&self, flaw: Flaw, start: usize, end: usize, unit: &str) -> Error {
        let (expected, at) = match flaw {
            Flaw::Expected(expected, at) => (expected, at.min(end)),
            Flaw::Wide => return too_many_fields(),
            Flaw::Repeated(key) => {
                return Error::new(format!("an object has the key {:?} twice", self.keys[key]))
                    .help("remove or rename one of them, since a column holds one value");
            }
        };
        let bytes = self.text.as_bytes();
        let message = match at {
            _ if at == start => format!("{unit} is not a JSON object"),
            _ if bytes[at..end].trim_ascii().is_empty() => format!("{unit} ends before its JSON object does"),
            _ => {
                let character = String::from_utf8_lossy(&bytes[start..at]).chars().count() + 1;
                format!("{unit} is not valid JSON: expected {expected} at character {character}")
            }
        };
        Error::new(message)
    }
}
