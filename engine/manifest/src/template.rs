//! Expressions between `<<` and `>>`. Each is evaluated by itself, so a result is never rendered again.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::{Arc, LazyLock};

use engine_contract::{Literal, SqlPart, names};
use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{Environment, UndefinedBehavior, Value};

use crate::secrets::Private;
use crate::weighing;

const LONGEST_EXPRESSION: usize = 2000;
pub(crate) const LONGEST_RESULT: usize = 4 << 20;
pub(crate) const MOST_ITEMS: usize = 100_000;

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_fuel(Some(100_000));
    jinja.add_filter("ident", |name: String| Value::from_object(Typed(SqlPart::Identifier(name))));
    jinja.add_filter(weighing::FILTER, weighing::weigh);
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
    /// The vars whose values come from the environment.
    pub private_vars: Arc<BTreeMap<String, Failure>>,
    pub private: Private,
    pub total: weighing::Total,
    pub run_id: String,
    /// Those of `job`, `item`, `schema` and `table` that have a value here.
    pub own: BTreeMap<&'static str, Value>,
    /// No job is at hand, so an expression with such a name has no value, and that is no fault.
    pub in_defaults: bool,
}

#[derive(Debug, Clone)]
pub struct Marks {
    pub last_run: Literal,
    pub this_run: Literal,
    pub window: Option<WindowMarks>,
}

#[derive(Debug, Clone)]
pub struct WindowMarks {
    pub start: Literal,
    pub end: Literal,
    pub label: String,
}

impl Marks {
    pub const NULL: Self = Self { last_run: Literal::Null, this_run: Literal::Null, window: None };

    pub fn new(last_run: &Literal, this_run: &Literal) -> Self {
        Self { last_run: last_run.clone(), this_run: this_run.clone(), window: None }
    }
}

pub(crate) fn root(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

pub(crate) fn used_names(expression: &str) -> Result<HashSet<String>, Failure> {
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
    weighing::weighed(expression)
        .and_then(|text| JINJA.compile_expression_owned(text))
        .map_err(|error| invalid(describe(expression, &error), help))
}

fn describe(expression: &str, error: &minijinja::Error) -> String {
    format!("cannot evaluate `{expression}`: {}", error.detail().map_or(error.kind().to_string(), String::from))
}

impl Scope {
    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.own.insert(name, value.into());
        self
    }

    /// Whether an expression with this name in it draws on the environment.
    pub fn is_private(&self, name: &str) -> bool {
        match (root(name), name.split('.').nth(1)) {
            ("vars", Some(var)) => self.private_vars.contains_key(var),
            ("vars", None) => !self.private_vars.is_empty(),
            (root, _) => root == "env",
        }
    }

    /// While manifests are loaded. The result may be kept, so it counts towards their limit.
    pub fn evaluate(&self, expression: &str, marks: Option<&Marks>) -> Result<Value, Failure> {
        if self.total.is_exceeded() {
            let message = format!("the templates of all manifests give more than {} values", weighing::MOST_IN_ALL);
            return Err(invalid(message, "make them smaller, or load fewer manifests at once"));
        }
        self.evaluate_again(expression, marks).inspect(|value| self.total.add(value))
    }

    pub fn evaluate_again(&self, expression: &str, marks: Option<&Marks>) -> Result<Value, Failure> {
        let compiled = compile(expression)?;
        let mut used: Vec<String> = compiled.undeclared_variables(true).into_iter().collect();
        used.sort();
        let mut unset = None;
        for name in &used {
            match (root(name), name.split('.').nth(1).unwrap_or_default()) {
                ("vars", var) if self.failed.contains_key(var) => return Err(self.failed[var].clone()),
                ("job" | "item" | "schema" | "table", _) if self.in_defaults => return Err(Failure::Reported),
                ("env", variable) if !self.read_env => unset = Some(variable),
                ("env", variable) if !variable.is_empty() && std::env::var(variable).is_err() => unset = Some(variable),
                _ => {}
            }
        }
        let mut names = BTreeMap::from([("vars", self.vars.clone()), ("run_id", self.run_id.as_str().into())]);
        names.insert("env", Value::from_object(Env));
        names.extend(self.own.clone());
        if let Some(Marks { last_run, this_run, window }) = marks {
            let typed = |mark: &Literal| Value::from_object(Typed(SqlPart::Value(mark.clone())));
            names.extend([("last_run", typed(last_run)), ("this_run", typed(this_run))]);
            if let Some(WindowMarks { start, end, label }) = window {
                let parts = [("start", typed(start)), ("end", typed(end)), ("label", label.as_str().into())];
                names.insert("window", BTreeMap::from(parts.map(|(name, value)| (name.to_owned(), value))).into());
            }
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
        if let Some(part) = name.strip_prefix("window.").map(root).filter(|_| known.contains(&"window")) {
            let parts = ["start", "end", "label"];
            return (!parts.contains(&part))
                .then(|| invalid(format!("unknown name `{name}`"), names::suggest(part, parts)));
        }
        let name = root(name);
        if known.contains(&name) || JINJA.globals().any(|(global, _)| global == name) {
            return None;
        }
        let help = match name {
            "last_run" | "this_run" => "marks can be used only in SQL and in `to.add_columns`".into(),
            "window" => "it needs the job's `window` key, and can be used only in SQL and in `to.add_columns`".into(),
            "item" => "it needs the job's `for_each`".into(),
            "schema" | "table" => "it needs `from.tables`".into(),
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

pub(crate) fn literal(value: &Value) -> Result<Literal, Failure> {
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

pub(crate) fn sql_part(value: &Value) -> Result<SqlPart, Failure> {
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
