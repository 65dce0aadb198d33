//! Expressions between `<<` and `>>`. Each is evaluated by itself, so a result is never rendered again.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::{Arc, LazyLock};

use engine_contract::{Error, Literal, Sql, SqlPart, names};
use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{Environment, UndefinedBehavior, Value};

const LONGEST_EXPRESSION: usize = 2000;
pub(crate) const LONGEST_RESULT: usize = 4 << 20;
pub(crate) const MOST_ITEMS: usize = 100_000;

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_fuel(Some(100_000));
    jinja.add_filter("ident", |name: String| Value::from_object(Typed(SqlPart::Identifier(name))));
    // It would print every variable.
    jinja.remove_global("debug");
    jinja
});

/// A mark or an identifier, which passes through an expression with its type.
#[derive(Debug)]
struct Typed(SqlPart);

impl Object for Typed {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            SqlPart::Value(value) => write!(f, "{value}"),
            SqlPart::Identifier(text) | SqlPart::Text(text) => f.write_str(text),
            SqlPart::List(_) => Ok(()),
        }
    }
}

/// The environment. It cannot be listed, only asked by name.
#[derive(Debug)]
struct Env;

impl Object for Env {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        std::env::var(name.as_str()?).ok().map(Value::from)
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Failure {
    /// This variable is not set, or may not be read.
    NeedsEnv(String),
    Invalid {
        message: String,
        help: String,
    },
    /// A var that it uses has a fault of its own.
    Reported,
}

pub(crate) fn invalid(message: impl Into<String>, help: impl Into<String>) -> Failure {
    Failure::Invalid { message: message.into(), help: help.into() }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Expression(&'a str),
}

pub(crate) fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, Failure> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("<<") {
        if let Some(rest) = after.strip_prefix("<<") {
            pieces.push(Piece::Text(&text[..before.len() + 2]));
            text = rest;
            continue;
        }
        // In `a <<< x >>` the first sign is a comparison.
        let (before, after) = after.strip_prefix('<').map_or((before, after), |rest| (&text[..=before.len()], rest));
        let end = closing(after)
            .ok_or_else(|| invalid("this `<<` has no `>>`", "close it, or write `<<<<` for a plain `<<`"))?;
        pieces.extend([Piece::Text(before), Piece::Expression(after[..end].trim())]);
        text = &after[end + 2..];
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| !matches!(piece, Piece::Text("")));
    Ok(pieces)
}

/// The first `>>` that is not in a string.
fn closing(text: &str) -> Option<usize> {
    let (mut quote, mut escaped) = (None, false);
    text.char_indices().find_map(|(at, letter)| {
        match quote {
            None if text[at..].starts_with(">>") => return Some(at),
            None if matches!(letter, '"' | '\'') => quote = Some(letter),
            Some(open) if letter == open && !escaped => quote = None,
            _ => {}
        }
        escaped = letter == '\\' && !escaped;
        None
    })
}

/// The names that an expression can use.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scope {
    pub vars: Value,
    /// Vars that are declared but have no value.
    pub failed: Arc<BTreeMap<String, Failure>>,
    pub read_env: bool,
    pub run_id: String,
    pub job: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Marks {
    pub last_run: Literal,
    pub this_run: Literal,
}

fn root(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn used_names(expression: &str) -> Result<HashSet<String>, Failure> {
    Ok(compile(expression)?.undeclared_variables(true))
}

fn compile(expression: &str) -> Result<minijinja::Expression<'static, 'static>, Failure> {
    let help = "write an expression such as `<< vars.name >>`, or `<<<<` for a plain `<<`";
    if expression.len() > LONGEST_EXPRESSION {
        return Err(invalid(
            format!("an expression is longer than {LONGEST_EXPRESSION} bytes"),
            "put the value in a var",
        ));
    }
    JINJA.compile_expression_owned(expression.to_owned()).map_err(|error| invalid(describe(expression, &error), help))
}

fn describe(expression: &str, error: &minijinja::Error) -> String {
    format!("cannot evaluate `{expression}`: {}", error.detail().map_or(error.kind().to_string(), String::from))
}

impl Scope {
    pub fn evaluate(&self, expression: &str, marks: Option<&Marks>) -> Result<Value, Failure> {
        let compiled = compile(expression)?;
        let mut used: Vec<String> = compiled.undeclared_variables(true).into_iter().collect();
        used.sort();
        let mut unset = None;
        for name in &used {
            match (root(name), name.split('.').nth(1).unwrap_or_default()) {
                ("vars", var) if self.failed.contains_key(var) => return Err(self.failed[var].clone()),
                ("env", variable) if !self.read_env => unset = Some(variable),
                ("env", variable) if !variable.is_empty() && std::env::var(variable).is_err() => unset = Some(variable),
                _ => {}
            }
        }
        let mut names = BTreeMap::from([("vars", self.vars.clone()), ("run_id", self.run_id.as_str().into())]);
        names.insert("env", Value::from_object(Env));
        names.extend(self.job.as_deref().map(|job| ("job", job.into())));
        if let Some(Marks { last_run, this_run }) = marks {
            let typed = |mark: &Literal| Value::from_object(Typed(SqlPart::Value(mark.clone())));
            names.extend([("last_run", typed(last_run)), ("this_run", typed(this_run))]);
        }
        let known: Vec<&str> = names.keys().copied().collect();
        let result = (self.read_env || unset.is_none()).then(|| compiled.eval(names));
        let error = match result {
            Some(Ok(value)) if !value.is_undefined() => return Ok(value),
            Some(Err(error)) => Some(describe(expression, &error)),
            _ => None,
        };
        let unknown = used.iter().find_map(|name| self.unknown(name, &known));
        Err(unknown.or(unset.map(|variable| Failure::NeedsEnv(variable.into()))).unwrap_or_else(|| {
            invalid(error.unwrap_or(format!("`{expression}` has no value")), "check the expression's names and filters")
        }))
    }

    fn unknown(&self, name: &str, known: &[&str]) -> Option<Failure> {
        if let Some(var) = name.strip_prefix("vars.").map(root) {
            let declared: Vec<String> =
                self.vars.try_iter().ok()?.map(String::from).chain(self.failed.keys().cloned()).collect();
            let help = || names::suggest(var, declared.iter().map(String::as_str));
            return (!declared.iter().any(|name| name == var)).then(|| invalid(format!("unknown var `{var}`"), help()));
        }
        let name = root(name);
        if known.contains(&name) || JINJA.globals().any(|(global, _)| global == name) {
            return None;
        }
        let help = match name {
            "last_run" | "this_run" => "marks can be used only in `from.where` and `from.query`".into(),
            _ if self.vars.get_attr(name).is_ok_and(|var| !var.is_undefined()) => {
                format!("did you mean `vars.{name}`?")
            }
            _ => names::suggest(name, known.iter().copied().chain(["last_run", "this_run"])),
        };
        Some(invalid(format!("unknown name `{name}`"), help))
    }

    /// One expression as part of a longer text.
    pub fn text_of(&self, expression: &str) -> Result<String, Failure> {
        let value = self.evaluate(expression, None)?;
        match value.kind() {
            ValueKind::Bool => Ok(value.is_true().to_string()),
            ValueKind::String | ValueKind::Number | ValueKind::Plain => Ok(value.to_string()),
            _ => Err(invalid(
                format!("`{expression}` is not one value, so it cannot be part of a text"),
                "pick one, or `| join`",
            )),
        }
    }

    pub fn text(&self, pieces: &[Piece<'_>]) -> Result<String, Failure> {
        let mut text = String::new();
        for piece in pieces {
            match piece {
                Piece::Text(plain) => text.push_str(plain),
                Piece::Expression(expression) => text.push_str(&self.text_of(expression)?),
            }
            if text.len() > LONGEST_RESULT {
                return Err(too_large());
            }
        }
        Ok(text)
    }
}

pub(crate) fn too_large() -> Failure {
    invalid(format!("a template gives more than {} MiB or {MOST_ITEMS} items", LONGEST_RESULT >> 20), "make it smaller")
}

fn literal(value: &Value) -> Result<Literal, Failure> {
    if let Some(Typed(SqlPart::Value(mark))) = value.downcast_object_ref() {
        return Ok(mark.clone());
    }
    match value.kind() {
        ValueKind::None => Ok(Literal::Null),
        ValueKind::Bool => Ok(Literal::Bool(value.is_true())),
        ValueKind::Number if value.to_string().ends_with(|last: char| last.is_ascii_digit()) => {
            Ok(Literal::Number(value.to_string()))
        }
        ValueKind::String if value.len() > Some(LONGEST_RESULT) => Err(too_large()),
        ValueKind::String => Ok(Literal::Text(value.to_string())),
        _ => Err(invalid(
            "an expression in SQL gives something that is not a value",
            "give a value, or a list of values",
        )),
    }
}

fn sql_part(value: &Value) -> Result<SqlPart, Failure> {
    match (value.downcast_object_ref(), value.kind(), value.try_iter()) {
        (Some(Typed(part)), ..) => Ok(part.clone()),
        (_, ValueKind::Seq | ValueKind::Iterable, Ok(items)) => {
            let items: Vec<Literal> =
                items.take(MOST_ITEMS + 1).map(|item| literal(&item)).collect::<Result<_, _>>()?;
            if items.len() > MOST_ITEMS { Err(too_large()) } else { Ok(SqlPart::List(items)) }
        }
        _ => literal(value).map(SqlPart::Value),
    }
}

/// SQL whose expressions are evaluated, all but those that wait for the marks.
#[derive(Debug, Clone)]
pub struct SqlTemplate {
    slots: Vec<Slot>,
    scope: Scope,
}

#[derive(Debug, Clone)]
enum Slot {
    Fixed(SqlPart),
    /// It differs from run to run, or when the job is renamed.
    Late {
        expression: String,
        last_run: bool,
        this_run: bool,
    },
}

impl SqlTemplate {
    /// Also gives what went wrong, since one bad expression should not hide the next.
    pub(crate) fn compile(text: &str, scope: &Scope) -> (Self, Vec<Failure>) {
        let sample = Marks { last_run: Literal::Instant(0), this_run: Literal::Instant(0) };
        let (mut slots, mut failures) = (Vec::new(), Vec::new());
        for piece in pieces(text).map_err(|failure| failures.push(failure)).unwrap_or_default() {
            let expression = match piece {
                Piece::Text(text) => {
                    slots.push(Slot::Fixed(SqlPart::Text(text.into())));
                    continue;
                }
                Piece::Expression(expression) => expression,
            };
            let used = used_names(expression).unwrap_or_default();
            let uses = |wanted: &str| used.iter().any(|name| root(name) == wanted);
            let part = scope.evaluate(expression, Some(&sample)).and_then(|value| sql_part(&value));
            let part = part.map_err(|failure| failures.push(failure)).unwrap_or(SqlPart::Value(Literal::Null));
            slots.push(match ["last_run", "this_run", "run_id", "job"].into_iter().any(uses) {
                true => {
                    Slot::Late { expression: expression.into(), last_run: uses("last_run"), this_run: uses("this_run") }
                }
                false => Slot::Fixed(part),
            });
        }
        (Self { slots, scope: scope.clone() }, failures)
    }

    pub fn render(&self, marks: &Marks) -> Result<Sql, Error> {
        let parts = self.slots.iter().map(|slot| match slot {
            Slot::Fixed(part) => Ok(part.clone()),
            Slot::Late { expression, .. } => {
                let part = self.scope.evaluate(expression, Some(marks)).and_then(|value| sql_part(&value));
                part.map_err(|_| Error::new(format!("cannot evaluate `{expression}` with this run's marks")))
            }
        });
        parts.collect::<Result<_, _>>().map(Sql)
    }

    pub fn uses_last_run(&self) -> bool {
        self.slots.iter().any(|slot| matches!(slot, Slot::Late { last_run: true, .. }))
    }

    pub fn uses_this_run(&self) -> bool {
        self.slots.iter().any(|slot| matches!(slot, Slot::Late { this_run: true, .. }))
    }

    /// Whether `this_run` takes part in a comparison, and is not merely selected or in a comment.
    pub(crate) fn compares_this_run(&self) -> bool {
        let text = |index: Option<usize>| match index.and_then(|index| self.slots.get(index)) {
            Some(Slot::Fixed(SqlPart::Text(text))) => text.to_lowercase(),
            _ => String::new(),
        };
        let mut positions =
            (0..self.slots.len()).filter(|at| matches!(self.slots[*at], Slot::Late { this_run: true, .. }));
        positions.any(|at| {
            let (before, after) = (text(at.checked_sub(1)), text(Some(at + 1)));
            let commented = before.rsplit('\n').next().is_some_and(|line| line.contains("--"));
            let clause = after.split([',', '\n']).next().unwrap_or_default().split(" and ").next().unwrap_or_default();
            let below = before
                .rfind('<')
                .is_some_and(|sign| !before[sign..].contains('>') && !before[sign..].contains(" and "));
            let between = before.split_whitespace().any(|word| word == "and")
                && (0..at).any(|earlier| text(Some(earlier)).contains("between"));
            !commented && (below || between || (clause.contains('>') && !clause.contains(" from ")))
        })
    }

    /// What it reads, the same from run to run and however its lines are broken.
    pub fn fingerprint(&self) -> String {
        let words = self.slots.iter().map(|slot| match slot {
            Slot::Fixed(SqlPart::Text(text)) | Slot::Late { expression: text, .. } => text.split_whitespace().collect(),
            Slot::Fixed(SqlPart::Identifier(name)) => name.clone(),
            Slot::Fixed(SqlPart::Value(value)) => value.to_string(),
            Slot::Fixed(SqlPart::List(values)) => values.iter().map(|value| format!("{value},")).collect(),
        });
        words.collect()
    }
}
