//! A field with expressions that have to wait for a run's marks or window.

use engine_contract::{Error, Literal, Sql, SqlPart};

use crate::template::{Failure, Piece, Scope, pieces, root, sql_part, used_names};
use crate::{Marks, WindowMarks};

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
        window: bool,
    },
}

impl SqlTemplate {
    /// Also gives what went wrong, since one bad expression should not hide the next.
    pub(crate) fn compile(text: &str, scope: &Scope, windowed: bool) -> (Self, Vec<Failure>) {
        let time = Literal::Instant(0);
        let window =
            windowed.then(|| WindowMarks { start: time.clone(), end: time.clone(), label: "1970-01-01".into() });
        let sample = Marks { window, ..Marks::new(&time, &time) };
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
            if used.iter().any(|name| scope.is_private(name)) {
                scope.private.add(&part);
            }
            slots.push(match ["last_run", "this_run", "window", "run_id", "job"].into_iter().any(uses) {
                true => Slot::Late {
                    expression: expression.into(),
                    last_run: uses("last_run"),
                    this_run: uses("this_run"),
                    window: uses("window"),
                },
                false => Slot::Fixed(part),
            });
        }
        (Self { slots, scope: scope.clone() }, failures)
    }

    pub fn render(&self, marks: &Marks) -> Result<Sql, Error> {
        let parts = self.slots.iter().map(|slot| match slot {
            Slot::Fixed(part) => Ok(part.clone()),
            Slot::Late { expression, .. } => {
                let part = self.scope.evaluate_again(expression, Some(marks)).and_then(|value| sql_part(&value));
                part.map_err(|_| Error::new(format!("cannot evaluate `{expression}` with this run's marks")))
            }
        });
        parts.collect::<Result<_, _>>().map(Sql)
    }

    pub(crate) fn constant(value: Literal) -> Self {
        Self { slots: vec![Slot::Fixed(SqlPart::Value(value))], scope: Scope::default() }
    }

    /// As the value of a column: one expression keeps its type, and anything else is text.
    pub fn value(&self, marks: &Marks) -> Result<Literal, Error> {
        let Sql(parts) = self.render(marks)?;
        if let [SqlPart::Value(value)] = &parts[..] {
            return Ok(value.clone());
        }
        let text = |part| match part {
            SqlPart::Text(text) | SqlPart::Identifier(text) => Ok(text),
            SqlPart::Value(value) => Ok(value.to_string()),
            SqlPart::List(_) => Err(Error::new("a column's value cannot be a list").help("pick one item, or `| join`")),
        };
        parts.into_iter().map(text).collect::<Result<_, _>>().map(Literal::Text)
    }

    /// Whether it gives another value in each run.
    pub fn varies_by_run(&self) -> bool {
        let has_id = |slot: &Slot| matches!(slot, Slot::Late { expression, .. } if expression.contains("run_id"));
        self.uses_marks() || self.slots.iter().any(has_id)
    }

    pub fn uses_window(&self) -> bool {
        self.slots.iter().any(|slot| matches!(slot, Slot::Late { window: true, .. }))
    }

    pub fn uses_marks(&self) -> bool {
        self.uses_last_run() || self.uses_this_run()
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

    /// Without its values.
    pub fn text(&self) -> String {
        let words = self.slots.iter().map(|slot| match slot {
            Slot::Fixed(SqlPart::Text(text) | SqlPart::Identifier(text)) => text,
            _ => "",
        });
        words.flat_map(|text| [text, " "]).collect()
    }

    /// The names that stand right before a `>` or `>=` with `last_run` alone after it.
    pub fn compared_with_last_run(&self) -> Vec<&str> {
        let compared = |pair: &[Slot]| match pair {
            [Slot::Fixed(SqlPart::Text(_)), Slot::Late { expression, .. }] => expression.trim() == "last_run",
            _ => false,
        };
        let pairs = self.slots.windows(2).filter(|pair| compared(pair));
        let names = pairs.filter_map(|pair| {
            let Slot::Fixed(SqlPart::Text(before)) = &pair[0] else { return None };
            let operand = before.trim_end_matches([' ', '\n', '\'']).trim_end_matches('=').strip_suffix('>')?;
            let operand = operand.trim_end().trim_end_matches(['"', '`']);
            operand.rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_').next()
        });
        names.collect()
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
