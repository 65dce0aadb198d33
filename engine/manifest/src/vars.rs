//! Gives `vars` their values, and carries values between manifests and templates.

use std::collections::BTreeMap;
use std::sync::Arc;

use engine_contract::names;
use minijinja::Value;
use minijinja::value::ValueKind;

use crate::diagnostic::{Fault, File};
use crate::template::{Failure, LONGEST_RESULT, MOST_ITEMS, Piece, Scope, invalid, pieces, too_large};
use crate::tree::{Data, Entry, Node, Place};

/// How long a chain of vars that use vars may be.
pub(crate) const ROUNDS: usize = 16;

/// A number only if it prints as it was written, so that `1.10` and `00123` keep their digits.
fn number_or_text(text: &str) -> Value {
    let whole = text.parse::<i128>().ok().map(Value::from);
    let number = whole.or_else(|| text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from));
    number.filter(|number| number.to_string() == text).unwrap_or_else(|| text.into())
}

/// A text that is one expression keeps that expression's type.
pub(crate) fn render(text: &str, scope: &Scope) -> Result<Value, Failure> {
    match pieces(text)?.as_slice() {
        [Piece::Expression(expression)] => scope.evaluate(expression, None),
        pieces => scope.text(pieces).map(Value::from),
    }
}

pub(crate) fn value(node: &Node, scope: &Scope) -> Result<Value, (Place, Failure)> {
    Ok(match &node.data {
        Data::Null => ().into(),
        Data::Bool(flag) => (*flag).into(),
        Data::Number(text) => number_or_text(text),
        Data::Text(text) => {
            // Going through a tree bounds the size of what vars build from each other.
            let bounded = |value| to_node(&value, node.place).map(|_| value);
            render(text, scope).and_then(bounded).map_err(|failure| (node.place, failure))?
        }
        Data::List(items) => items.iter().map(|item| value(item, scope)).collect::<Result<Vec<_>, _>>()?.into(),
        Data::Map(entries) => {
            let pairs = entries.iter().map(|entry| Ok((entry.key.clone(), value(&entry.value, scope)?)));
            pairs.collect::<Result<BTreeMap<_, _>, _>>()?.into()
        }
    })
}

pub(crate) fn to_node(value: &Value, place: Place) -> Result<Node, Failure> {
    fn convert(value: &Value, place: Place, room: &mut usize) -> Result<Node, Failure> {
        let size = value.as_str().map_or(0, str::len) + LONGEST_RESULT / MOST_ITEMS;
        *room = room.checked_sub(size).ok_or_else(too_large)?;
        let items = || value.try_iter().into_iter().flatten();
        let data = match value.kind() {
            ValueKind::Undefined | ValueKind::Invalid => {
                return Err(invalid("a template uses a name that has no value", "check its names"));
            }
            ValueKind::None => Data::Null,
            ValueKind::Bool => Data::Bool(value.is_true()),
            ValueKind::Number => Data::Number(value.to_string()),
            ValueKind::Seq | ValueKind::Iterable => {
                Data::List(items().map(|item| convert(&item, place, room)).collect::<Result<_, _>>()?)
            }
            ValueKind::Map => {
                let entries = items().map(|key| {
                    let value = convert(&value.get_item(&key).unwrap_or_default(), place, room)?;
                    Ok(Entry { key: key.to_string(), place, value })
                });
                Data::Map(entries.collect::<Result<_, _>>()?)
            }
            _ => Data::Text(value.to_string()),
        };
        Ok(Node { place, data })
    }
    convert(value, place, &mut LONGEST_RESULT.clone())
}

/// A `--var` is never a template. It takes the type of the var that it overrides.
fn overriding(text: &str, declared: Option<&Node>) -> Value {
    match (declared.map(|node| &node.data), text) {
        (Some(Data::List(items)), _) => {
            let inner = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text);
            let items_given = inner.split(',').map(str::trim).filter(|item| !item.is_empty());
            items_given.map(|item| overriding(item.trim_matches(['"', '\'']), items.first())).collect()
        }
        (Some(Data::Text(_)), _) => text.into(),
        (_, "true" | "false") => (text == "true").into(),
        _ => number_or_text(text),
    }
}

/// Puts the vars into `scope`. They may use `env` and each other.
pub(crate) fn resolve(
    declared: &[&Entry],
    given: &[(String, String)],
    files: &[File],
    scope: &mut Scope,
    faults: &mut Vec<Fault>,
) {
    let mut values = BTreeMap::new();
    for (name, text) in given {
        let entry = declared.iter().find(|entry| entry.key == *name);
        if entry.is_none() && !files.iter().any(|file| file.text.contains(&format!("vars.{name}"))) {
            let help = names::suggest(name, declared.iter().map(|entry| entry.key.as_str()));
            faults.push(Fault::general(format!("`--var` names `{name}`, which no manifest declares or uses"), help));
        }
        values.insert(name.clone(), overriding(text, entry.map(|entry| &entry.value)));
    }
    let mut waiting: Vec<&Entry> = declared.iter().copied().filter(|entry| !values.contains_key(&entry.key)).collect();
    let mut failed = BTreeMap::new();
    for round in 0..=ROUNDS {
        let unsettled = waiting.iter().map(|entry| (entry.key.clone(), Failure::Reported));
        scope.failed = Arc::new(failed.clone().into_iter().chain(unsettled).collect());
        scope.vars = values.clone().into();
        if round == ROUNDS || waiting.is_empty() {
            break;
        }
        waiting.retain(|entry| {
            match value(&entry.value, scope) {
                Ok(value) => drop(values.insert(entry.key.clone(), value)),
                Err((_, Failure::Reported)) => return true,
                Err((_, needs @ Failure::NeedsEnv(_))) => drop(failed.insert(entry.key.clone(), needs)),
                Err((place, Failure::Invalid { message, help })) => {
                    faults.push(Fault::at(place, message, help));
                    failed.insert(entry.key.clone(), Failure::Reported);
                }
            }
            false
        });
    }
    for entry in waiting {
        let help = format!("a var cannot use itself, a var with a fault, or a chain of more than {ROUNDS} vars");
        faults.push(Fault::at(entry.place, format!("var `{}` has no value", entry.key), help));
    }
}
