//! Bounds the values that an expression makes on its way, and those that all expressions give.
//!
//! The template engine counts a list's slots, not what they hold. So `[range(99999)] * 99999` costs little to make,
//! and hours to print or compare. Each part of an expression that can make such a value is passed through [`weigh`].

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use minijinja::machinery::ast::{BinOpKind, CallArg, Expr};
use minijinja::machinery::{Span, parse_expr};
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};

pub(crate) const FILTER: &str = "_weighed";
const MOST_VALUES: usize = 1_000_000;
pub(crate) const MOST_IN_ALL: usize = 4_000_000;
const BYTES_A_VALUE: usize = 64;

/// How many more values this evaluation may make.
struct Room(usize);

/// What the expressions of all manifests have given so far.
#[derive(Debug, Clone, Default)]
pub(crate) struct Total(Arc<AtomicUsize>);

impl Total {
    pub fn is_exceeded(&self) -> bool {
        self.0.load(Ordering::Relaxed) > MOST_IN_ALL
    }

    pub fn add(&self, value: &Value) {
        let mut room = MOST_IN_ALL + 1;
        let weight = take(value, &mut room).map_or(MOST_IN_ALL + 1, |()| MOST_IN_ALL + 1 - room);
        self.0.fetch_add(weight, Ordering::Relaxed);
    }
}

fn take(value: &Value, room: &mut usize) -> Option<()> {
    *room = room.checked_sub(1 + value.as_str().map_or(0, str::len) / BYTES_A_VALUE)?;
    let items = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => items().try_for_each(|item| take(&item, room)),
        ValueKind::Map => items()
            .try_for_each(|key| take(&key, room).and_then(|()| take(&value.get_item(&key).unwrap_or_default(), room))),
        _ => Some(()),
    }
}

pub(crate) fn weigh(state: &mut State, value: Value) -> Result<Value, Error> {
    match take(&value, &mut state.get_or_insert_extension(Room(MOST_VALUES)).0) {
        Some(()) => Ok(value),
        None => {
            Err(Error::new(ErrorKind::InvalidOperation, format!("it makes more than {MOST_VALUES} values on its way")))
        }
    }
}

/// The same expression, with the filter in those places.
pub(crate) fn weighed(expression: &str) -> Result<String, Error> {
    let mut marks = Marks::default();
    marks.visit(&parse_expr(expression)?);
    // Inner parts were marked first, and so close first.
    marks.0.sort_by_key(|(at, _)| *at);
    let mut text = expression.to_owned();
    for (at, addition) in marks.0.iter().rev() {
        text.insert_str(*at as usize, addition);
    }
    Ok(text)
}

/// Text to insert, by offset.
#[derive(Default)]
struct Marks(Vec<(u32, String)>);

impl Marks {
    fn visit(&mut self, part: &Expr<'_>) {
        inner_parts(part).into_iter().for_each(|inner| self.visit(inner));
        match part {
            // Its span begins at its name.
            Expr::Filter(filter) => self.0.push((filter.span().end_offset, format!("|{FILTER}"))),
            Expr::BinOp(product) if matches!(product.op, BinOpKind::Mul) => self.wrap(product.span()),
            Expr::Call(call) if matches!(call.expr, Expr::Var(_)) => self.wrap(call.span()),
            Expr::List(list) => self.wrap(list.span()),
            Expr::Tuple(tuple) => self.wrap(tuple.span()),
            Expr::Map(map) => self.wrap(map.span()),
            _ => {}
        }
    }

    fn wrap(&mut self, span: Span) {
        self.0.extend([(span.start_offset, "((".into()), (span.end_offset, format!(")|{FILTER})"))]);
    }
}

fn inner_parts<'a, 's>(part: &'a Expr<'s>) -> Vec<&'a Expr<'s>> {
    let with = |first: Option<&'a Expr<'s>>, arguments: &'a [CallArg<'s>]| {
        let values = arguments.iter().map(|argument| match argument {
            CallArg::Pos(value) | CallArg::Kwarg(_, value) | CallArg::PosSplat(value) | CallArg::KwargSplat(value) => {
                value
            }
        });
        first.into_iter().chain(values).collect()
    };
    match part {
        Expr::Var(_) | Expr::Const(_) => Vec::new(),
        Expr::Slice(it) => [&it.expr].into_iter().chain(&it.start).chain(&it.stop).chain(&it.step).collect(),
        Expr::UnaryOp(it) => vec![&it.expr],
        Expr::BinOp(it) => vec![&it.left, &it.right],
        Expr::Compare(it) => [&it.expr].into_iter().chain(it.ops.iter().map(|next| &next.expr)).collect(),
        Expr::IfExpr(it) => [&it.test_expr, &it.true_expr].into_iter().chain(&it.false_expr).collect(),
        Expr::Filter(it) => with(it.expr.as_ref(), &it.args),
        Expr::Test(it) => with(Some(&it.expr), &it.args),
        Expr::Call(it) => with(Some(&it.expr), &it.args),
        Expr::GetAttr(it) => vec![&it.expr],
        Expr::GetItem(it) => vec![&it.expr, &it.subscript_expr],
        Expr::List(it) => it.items.iter().collect(),
        Expr::Tuple(it) => it.items.iter().collect(),
        Expr::Map(it) => it.keys.iter().chain(&it.values).collect(),
    }
}

#[cfg(test)]
mod tests {
    use minijinja::{Environment, Value};

    #[test]
    fn weighing_changes_no_result() {
        let mut jinja = Environment::new();
        jinja.add_filter(super::FILTER, super::weigh);
        let result =
            |text: &str| format!("{:?}", jinja.compile_expression(text).unwrap().eval(Value::from(())).unwrap());
        for expression in [
            "['é', 'b'][0] ~ ['c'] | first | upper ~ '* [1]'",
            "2 * 3 * (1 + 1) + -([4] | first) * 2 ** 2",
            "2 * [1] * 2 + [[], ()] + [(1,), (2, 3)]",
            "{'a': [1, 2], 'b': {}}.a[1:] | map('string') | join(['-'] | first)",
            "dict(a=range(2), **{'b': 1}).a | list",
            "[] | first | default('none') if 1 in [1] and 2 not in (1, 3) else 0",
            "1 is in [1] and [1] | length is odd and 0 < [1][0] < 2",
        ] {
            assert_eq!(result(&super::weighed(expression).unwrap()), result(expression), "{expression}");
        }
    }
}
