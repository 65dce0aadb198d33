//! Parses the lines of a file into batches of the target's types.

use std::collections::HashMap;
use std::sync::Arc;

use engine_contract::{Batch, BatchBuilder, Field, Layout, Refusal, Result, Type, Value};

use super::Input;
use super::objects::{self, Member, Object};
use super::tokens::{self, Kind};
use crate::formats::records::send_all;
use crate::formats::text::{Chunk, Faults, Rows, unhex};
use crate::formats::{Outlet, Section};
use crate::pipeline::Pipeline;

/// A batch has room for the keys that a line lacks too, so short lines of many columns need smaller chunks.
const MOST_CELLS: usize = 1 << 18;

/// What a column takes of a value.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// The text of a string, and any other value as it is written.
    Content,
    /// Every value as it is written.
    Json,
    Hex,
    /// For a target whose cells carry their own types.
    Typed,
}

impl Form {
    fn of(field: &Field) -> Self {
        match field.ty {
            Type::Json => Self::Json,
            Type::Text { .. } | Type::Any if field.native.to_lowercase().starts_with("json") => Self::Json,
            Type::Bytes => Self::Hex,
            Type::Any => Self::Typed,
            _ => Self::Content,
        }
    }
}

struct Parser {
    input: Input,
    layout: Arc<Layout>,
}

/// Pushes the members of objects into their columns.
pub struct Router<'a> {
    renamed: &'a HashMap<String, String>,
    /// Each column of the layout, by its name.
    columns: HashMap<&'a str, (usize, Form)>,
    /// For each of [`Object::keys`].
    routes: Vec<Option<(usize, Form)>>,
    /// The columns that objects with the keys of the last one lack.
    absent: Vec<usize>,
    filled: Vec<bool>,
    scratch: Scratch,
}

#[derive(Default)]
struct Scratch {
    text: String,
    bytes: Vec<u8>,
}

impl<'a> Router<'a> {
    pub fn new(layout: &'a Layout, renamed: &'a HashMap<String, String>) -> Self {
        let named = layout.columns.iter().zip(&layout.fields).enumerate();
        let columns = named.map(|(at, (column, field))| (&*column.name, (at, Form::of(field)))).collect();
        let (routes, absent) = (Vec::new(), Vec::from_iter(0..layout.fields.len()));
        Self { renamed, columns, routes, filled: vec![false; absent.len()], absent, scratch: Scratch::default() }
    }

    #[inline(never)]
    fn reroute(&mut self, object: &Object<'_, '_>) {
        let column = |key: &String| self.columns.get(self.renamed.get(key).unwrap_or(key).as_str()).copied();
        self.routes.extend(object.keys[self.routes.len()..].iter().map(column));
        self.filled.fill(false);
        for (column, _) in object.members.iter().filter_map(|member| self.routes[member.key]) {
            self.filled[column] = true;
        }
        self.absent.clear();
        self.absent.extend((0..self.filled.len()).filter(|column| !self.filled[*column]));
    }

    /// It leaves the row open.
    #[inline(always)]
    pub fn push(&mut self, object: &Object<'_, '_>, builder: &mut BatchBuilder) {
        if object.reshaped {
            self.reroute(object);
        }
        for member in object.members {
            let (Some((column, form)), bytes) = (self.routes[member.key], member.text.as_bytes()) else { continue };
            match (form, member.kind) {
                (Form::Content, Kind::Plain) => builder.push_text(column, &bytes[1..bytes.len() - 1]),
                (Form::Content, Kind::Integer | Kind::Fraction) => builder.push_digits(column, bytes),
                _ => push(builder, column, form, member, &mut self.scratch),
            }
        }
        self.absent.iter().for_each(|column| builder.push_rare(*column, Value::Null));
    }
}

impl Parser {
    fn parse(&self, chunk: &Chunk) -> Result<Batch> {
        let body = &self.input.body;
        let (mut faults, text) = Faults::new(body, chunk, Some(&self.layout.policy));
        let mut builder = BatchBuilder::new(&self.layout, chunk.lines as usize + 1);
        let mut router = Router::new(&self.layout, &self.input.renamed);
        objects::each(body, &text, &mut faults, |object, faults| {
            router.push(&object, &mut builder);
            builder.end_row().map_err(|error| faults.locate(error, object.start))?;
            faults.ended(&builder, object.start);
            Ok(())
        })?;
        faults.finish(builder)
    }

    /// Cuts a chunk until its batch is small enough.
    fn narrow(&self, mut chunk: Chunk) -> Vec<Chunk> {
        let most = (MOST_CELLS / self.layout.fields.len()).max(1);
        if chunk.lines as usize <= most {
            return vec![chunk];
        }
        let (bytes, mut start, mut parts) = (std::mem::take(&mut chunk.bytes), 0, Vec::new());
        let ends = memchr::memchr_iter(self.input.body.newline, &bytes).skip(most - 1).step_by(most);
        for end in ends.map(|at| at + 1).chain([bytes.len()]) {
            let (offset, lines) = (chunk.offset + start as u64, self.input.body.lines(&bytes[start..end]));
            parts.push(Chunk { bytes: bytes[start..end].into(), offset, line: chunk.line, lines });
            (start, chunk.line) = (end, chunk.line + lines);
        }
        parts
    }
}

#[inline(never)]
fn push(builder: &mut BatchBuilder, column: usize, form: Form, member: &Member<'_>, scratch: &mut Scratch) {
    const HALF: Refusal = Refusal::Altered("it holds half of a surrogate pair, which is no character");
    let Member { kind, text, .. } = *member;
    let value = match (kind, form) {
        (Kind::Null, _) => Value::Null,
        (Kind::Nested, _) | (_, Form::Json) => Value::Text(text),
        (Kind::Bool, _) => Value::Bool(text == "true"),
        (Kind::Integer, Form::Typed) => text.parse().map_or(Value::Number(text), Value::Int),
        (Kind::Integer | Kind::Fraction | Kind::Scientific | Kind::NotFinite, _) => Value::Number(text),
        (Kind::Plain | Kind::Escaped, _) => {
            let Some(content) = tokens::unescape(text, &mut scratch.text) else {
                return builder.refuse(column, Value::Text(tokens::inside(text)), HALF);
            };
            match content.strip_prefix("\\x").filter(|_| form == Form::Hex).map(|hex| unhex(hex, &mut scratch.bytes)) {
                Some(Some(bytes)) => Value::Bytes(bytes),
                Some(None) => return builder.refuse(column, Value::Text(content), Refusal::Mismatch),
                None => Value::Text(content),
            }
        }
    };
    builder.push_rare(column, value);
}

pub async fn read(input: &Input, section: Option<Section>, layout: &Arc<Layout>, out: &mut dyn Outlet) -> Result<()> {
    let parser = Arc::new(Parser { input: input.clone(), layout: layout.clone() });
    let batches = Pipeline::start(move |feed| {
        parser.input.chunks(section, |chunk| {
            parser.narrow(chunk).into_iter().try_for_each(|chunk| {
                let (parser, cells) = (parser.clone(), chunk.lines as usize * parser.layout.fields.len());
                feed.submit(chunk.bytes.len().max(cells * 4), move || parser.parse(&chunk))
            })
        })
    });
    send_all(batches, out).await
}
