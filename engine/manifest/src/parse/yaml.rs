//! YAML into trees. This is the only module that knows `serde_yaml`.
//!
//! Its values carry no position and its numbers lose their digits, so each document is walked twice. The first walk
//! learns the shape. The second asks for each scalar as a string, which gives the text as written, borrowed from the
//! file: the borrow's address is the position.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};

use crate::diagnostic::Fault;
use crate::tree::{Data, Entry, Node, Place};

/// The parser takes quadratic time over open brackets, so their depth is checked first.
const DEEPEST: usize = 1000;
/// What a file may grow to through aliases, counting text by its bytes and each value as `VALUE_COST`.
const LARGEST_EXPANSION: usize = 64 << 20;
const VALUE_COST: usize = 64;
const TOO_LARGE: &str = "its aliases expand to too much";

pub(super) fn parse(text: &str, start: Place, faults: &mut Vec<Fault>) -> Result<Vec<Node>, Fault> {
    refuse_deep_brackets(text, start)?;
    let budget = Cell::new(LARGEST_EXPANSION);
    let mut documents = Vec::new();
    // The iterator never ends after an error, so the first one returns.
    for (first, second) in serde_yaml::Deserializer::from_str(text).zip(serde_yaml::Deserializer::from_str(text)) {
        let broken = |error| explain(&error, text, start);
        let shape = Shaper(&budget).deserialize(first).map_err(broken)?;
        let mut document = Placer { shape: &shape, text, near: start }.deserialize(second).map_err(broken)?;
        merge(&mut document, faults);
        documents.push(document);
    }
    Ok(documents)
}

/// A bracket in a string or a comment closes none that was opened outside it.
fn refuse_deep_brackets(text: &str, start: Place) -> Result<(), Fault> {
    let (mut depth, mut last, mut is_escaped) = (0usize, b' ', false);
    // The byte that ends the string or the comment, and the depth at which it began.
    let mut inside: Option<(u8, usize)> = None;
    let mut block_end = 0;
    for (offset, byte) in text.bytes().enumerate() {
        match (inside, byte) {
            _ if offset < block_end => continue,
            (None, b'\n') if depth == 0 => block_end = offset + block_length(text, offset),
            (Some((end, outer)), _) if byte == end && !is_escaped => (inside, depth) = (None, outer),
            (None, b'"' | b'\'') if depth > 0 && (b"[{,:".contains(&last) || last == byte) => {
                inside = Some((byte, depth))
            }
            (None, b'#') if depth > 0 && text.as_bytes()[offset - 1].is_ascii_whitespace() => {
                inside = Some((b'\n', depth))
            }
            (_, b'[' | b'{') => depth += 1,
            (_, b']' | b'}') => depth = depth.saturating_sub(1).max(inside.map_or(0, |(_, outer)| outer)),
            _ => {}
        }
        is_escaped = !is_escaped && byte == b'\\' && matches!(inside, Some((b'"', _)));
        last = if byte.is_ascii_whitespace() { last } else { byte };
        if depth > DEEPEST {
            let message = format!("more than {DEEPEST} brackets are open here");
            return Err(Fault::at(
                Place { offset, ..start },
                message,
                "close them; a manifest nests only a few levels",
            ));
        }
    }
    Ok(())
}

/// How many bytes follow a line's end as its block of text, if it opens one with `|` or `>`.
fn block_length(text: &str, line_end: usize) -> usize {
    let (line, indent) =
        (text[..line_end].rsplit('\n').next().unwrap_or_default(), |line: &str| line.len() - line.trim_start().len());
    let opening = line.trim_end().trim_end_matches(['-', '+']);
    let opens = (opening.ends_with(": |") || opening.ends_with(": >"))
        && !line.contains('#')
        && !line.trim_start().starts_with('-');
    let lines = text[line_end + 1..].split_inclusive('\n');
    lines.take_while(|next| opens && (next.trim().is_empty() || indent(next) > indent(line))).map(str::len).sum()
}

fn explain(error: &serde_yaml::Error, text: &str, start: Place) -> Fault {
    let offset = error.location().map_or(0, |location| {
        let line: usize = text.split_inclusive('\n').take(location.line() - 1).map(str::len).sum();
        line + text[line..].chars().take(location.column() - 1).map(char::len_utf8).sum::<usize>()
    });
    let message = error.to_string();
    let (message, help) = if message.contains("repetition limit") || message.contains(TOO_LARGE) {
        (TOO_LARGE, "use fewer aliases of aliases; `defaults` shares settings among jobs")
    } else if message.contains("recursion limit") {
        ("it nests too deeply", "a manifest nests only a few levels, and an anchor cannot hold its own alias")
    } else if message.contains("invalid value: string") {
        // It would repeat the value.
        ("a value does not fit its `!!` tag", "remove the tag, or put quotes around a value that starts with `!`")
    } else if message.contains("mapping values") {
        (message.as_str(), "put quotes around a value that holds `: `, and check the indentation")
    } else if message.contains("cannot start any token") || message.contains("tab") {
        (
            message.as_str(),
            "indent with spaces, not tabs, and put quotes around a value that starts with `@`, `%` or a backtick",
        )
    } else if message.contains("anchor") || message.contains("alias") || message.contains("tag") {
        (message.as_str(), "put quotes around a value that starts with `*`, `&` or `!`")
    } else {
        (message.as_str(), "check the indentation, and that each quote and bracket before here is closed")
    };
    Fault::at(Place { offset, ..start }, format!("this is not valid YAML: {message}"), help)
}

enum Shape {
    Null,
    Bool(bool),
    Number,
    Text,
    List(Vec<Shape>),
    Map(Vec<Shape>),
}

#[derive(Clone, Copy)]
struct Shaper<'a>(&'a Cell<usize>);

impl Shaper<'_> {
    fn spend<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        self.0.set(self.0.get().checked_sub(bytes).ok_or_else(|| E::custom(TOO_LARGE))?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Shaper<'_> {
    type Value = Shape;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Shape, D::Error> {
        self.spend(VALUE_COST)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! numbers {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, _: $type) -> Result<Shape, E> {
            Ok(Shape::Number)
        })*
    };
}

impl<'de> Visitor<'de> for Shaper<'_> {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    numbers!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_none<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Shape, E> {
        Ok(Shape::Bool(flag))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Shape, E> {
        self.spend(text.len()).map(|()| Shape::Text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Shape, A::Error> {
        let mut values = Vec::new();
        while let Some(key) = entries.next_key_seed(self)? {
            if matches!(key, Shape::List(_) | Shape::Map(_)) {
                return Err(de::Error::custom(
                    "a key must be plain text; expressions are written `<< … >>`, not `{{ … }}`",
                ));
            }
            values.push(entries.next_value_seed(self)?);
        }
        Ok(Shape::Map(values))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Shape, A::Error> {
        Err(de::Error::custom("a `!` opens a tag, and manifests have none"))
    }
}

#[derive(Clone, Copy)]
struct Placer<'a> {
    shape: &'a Shape,
    text: &'a str,
    /// The position of a value that cannot be borrowed, such as a block of lines: its key's.
    near: Place,
}

impl<'de> DeserializeSeed<'de> for Placer<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        match self.shape {
            Shape::Null => deserializer.deserialize_ignored_any(self),
            Shape::List(_) | Shape::Map(_) => deserializer.deserialize_any(self),
            _ => deserializer.deserialize_str(self),
        }
    }
}

impl<'de> Visitor<'de> for Placer<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node { place: self.near, data: Data::Null })
    }

    fn visit_str<E>(self, scalar: &str) -> Result<Node, E> {
        let offset = scalar.as_ptr().addr().checked_sub(self.text.as_ptr().addr()).filter(|at| *at < self.text.len());
        let place = offset.map_or(self.near, |offset| Place { offset, length: scalar.len(), ..self.near });
        let data = match self.shape {
            Shape::Bool(flag) if scalar == flag.to_string() => Data::Bool(*flag),
            Shape::Number => Data::Number(scalar.into()),
            _ => Data::Text(scalar.into()),
        };
        Ok(Node { place, data })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut nodes = Vec::new();
        if let Shape::List(shapes) = self.shape {
            for shape in shapes {
                nodes.extend(items.next_element_seed(Self { shape, ..self })?);
            }
        }
        Ok(Node { place: self.near, data: Data::List(nodes) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        if let Shape::Map(shapes) = self.shape {
            for shape in shapes {
                let Some(key) = pairs.next_key_seed(Self { shape: &Shape::Text, ..self })? else { break };
                let value = pairs.next_value_seed(Self { shape, near: key.place, ..self })?;
                entries.push(Entry { key: key.scalar().unwrap_or_default().into(), place: key.place, value });
            }
        }
        Ok(Node { place: self.near, data: Data::Map(entries) })
    }
}

/// Applies merge keys, and reports keys that stand twice.
fn merge(node: &mut Node, faults: &mut Vec<Fault>) {
    if let Data::List(items) = &mut node.data {
        items.iter_mut().for_each(|item| merge(item, faults));
    }
    let Data::Map(entries) = &mut node.data else { return };
    let (mut places, mut merged) = (HashMap::new(), Vec::new());
    for mut entry in std::mem::take(entries) {
        merge(&mut entry.value, faults);
        if entry.key == "<<" {
            merged.extend(if let Data::List(maps) = entry.value.data { maps } else { vec![entry.value] });
        } else if let Some(first) = places.get(&entry.key) {
            faults.push(Fault::twice("key", &entry.key, *first, entry.place));
        } else {
            places.insert(entry.key.clone(), entry.place);
            entries.push(entry);
        }
    }
    for map in merged {
        let Data::Map(others) = map.data else {
            faults.push(Fault::at(map.place, "`<<:` merges maps, and this is none", "write `<<: *anchor`"));
            continue;
        };
        entries.extend(others.into_iter().filter(|other| places.insert(other.key.clone(), other.place).is_none()));
    }
}
