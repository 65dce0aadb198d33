//! TOML into a tree.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::diagnostic::Fault;
use crate::tree::{Data, Entry, Node, Place};

/// The parser takes hundreds of bytes for each value, so what parts values is counted first.
const MOST_MARKS: usize = 1_000_000;

pub(super) fn parse(text: &str, start: Place) -> Result<Node, Fault> {
    if let Some((offset, _)) = text.match_indices([',', '=', '.', '[']).nth(MOST_MARKS) {
        let message = format!("the file has more than {MOST_MARKS} of `,`, `=`, `.` and `[`");
        return Err(Fault::at(Place { offset, ..start }, message, "split it into several"));
    }
    let table = DeTable::parse(text).map_err(|error| {
        let (span, message) = (error.span().unwrap_or(0..0), error.message());
        let help = match message.contains("duplicate") {
            true => "a key or a table may be declared only once; rename or remove one",
            false => {
                "text stands in quotes, and a backslash needs single ones; a table opens with a line like `[jobs.name]`"
            }
        };
        let also =
            message.contains("duplicate").then(|| first_use(text, &span)).flatten().map(|first| place(start, first));
        Fault { also, ..Fault::at(place(start, span), format!("this is not valid TOML: {message}"), help) }
    })?;
    Ok(Node { place: start, data: map(table.get_ref(), start) })
}

/// The parser reports only the second of two declarations. The first is the last earlier line that opens the same way.
fn first_use(text: &str, second: &Range<usize>) -> Option<Range<usize>> {
    let line = text.get(..second.start)?.rfind('\n')? + 1;
    let opening = text.get(line..second.end)?;
    let mut earlier = text[..line].rmatch_indices(opening).map(|(at, _)| at);
    let whole = |at: &usize| {
        (*at == 0 || text[..*at].ends_with('\n')) && text[at + opening.len()..].starts_with([' ', '=', ']'])
    };
    earlier.find(whole).map(|at| at + second.start - line..at + opening.len())
}

fn place(start: Place, span: Range<usize>) -> Place {
    Place { offset: span.start, length: span.len(), ..start }
}

fn map(table: &DeTable<'_>, start: Place) -> Data {
    let entries = table.iter().map(|(key, value)| Entry {
        key: key.get_ref().to_string(),
        place: place(start, key.span()),
        value: node(value, start),
    });
    Data::Map(entries.collect())
}

fn node(value: &Spanned<DeValue<'_>>, start: Place) -> Node {
    let data = match value.get_ref() {
        DeValue::String(text) => Data::Text(text.to_string()),
        DeValue::Integer(number) => Data::Number(number.to_string()),
        DeValue::Float(number) => Data::Number(number.as_str().into()),
        DeValue::Boolean(flag) => Data::Bool(*flag),
        DeValue::Datetime(moment) => Data::Text(moment.to_string()),
        DeValue::Array(items) => Data::List(items.iter().map(|item| node(item, start)).collect()),
        DeValue::Table(table) => map(table, start),
    };
    Node { place: place(start, value.span()), data }
}
