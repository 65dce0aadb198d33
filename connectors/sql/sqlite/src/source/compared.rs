//! Finds comparisons in a job's SQL that SQLite would get wrong without a word.
//!
//! SQLite sorts every number before all text, so `epoch_seconds > '2024-01-01'` is false for each row, and a job would
//! load nothing in silence. The operand that faces a time literal is wrapped in a function that lets only times pass.

use std::collections::BTreeSet;
use std::ops::Range;

use engine_sql::quoted;

use crate::order::TIME;

/// Words that may stand before an operand without being part of it.
const OPENERS: &str = "( , AND ELSE HAVING NOT ON OR SELECT THEN WHEN WHERE";

/// Operators that bind tighter than a comparison, and so make their neighbour part of a larger operand.
const TIGHTER: &str = "+ - * / % | || & << >> ~";

/// `sql` has no comments, as `engine_sql::render` leaves it.
pub fn check_times(sql: &str) -> String {
    if !sql.contains(TIME) {
        return sql.into();
    }
    let tokens = Tokens { sql, spans: spans(sql) };
    let literals = (2..tokens.spans.len()).filter(|at| tokens.is(*at, TIME) && tokens.is(at - 1, "COLLATE"));
    let operands: BTreeSet<(usize, usize)> = literals.filter_map(|at| tokens.facing(at - 2, at)).collect();
    let (mut out, mut done) = (String::new(), 0);
    for (first, last) in operands {
        let (start, end) = (tokens.spans[first].start, tokens.spans[last].end);
        if start >= done {
            let operand = &sql[start..end];
            let shown = quoted(&format!("`{}`", operand.trim_matches('`')), '\'');
            out.push_str(&format!("{} {TIME}({operand}, {shown})", &sql[done..start]));
            done = end;
        }
    }
    out + &sql[done..]
}

/// Whether `sql` puts `column` in order: beside `<` or `>`, before BETWEEN, or in `min`, `max` or ORDER BY.
pub fn orders_by(sql: &str, column: &str) -> bool {
    const ORDERS: &str = "< <= > >=";
    let tokens = Tokens { sql, spans: spans(sql) };
    let is_column = |at: &usize| tokens.text(*at).trim_matches(['"', '`', '[', ']']).eq_ignore_ascii_case(column);
    (4..tokens.spans.len()).filter(is_column).any(|at| {
        let before = if tokens.is(at - 1, ".") { at - 3 } else { at - 1 };
        let is_opened = |by: &str, with: &str| tokens.is(before - 1, by) && tokens.is(before, with);
        tokens.is(at + 1, ORDERS)
            || tokens.is(at + 1, "BETWEEN")
            || tokens.is(before, ORDERS)
            || (is_opened("MIN MAX", "(") && tokens.is(at + 1, ")"))
            || is_opened("ORDER", "BY")
    })
}

fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '$') || !letter.is_ascii()
}

fn spans(sql: &str) -> Vec<Range<usize>> {
    let (mut spans, mut start) = (Vec::new(), 0);
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        let run = |within: fn(char) -> bool| rest.find(|letter| !within(letter)).unwrap_or(rest.len());
        let length = match first {
            '[' => rest.find(']').map_or(rest.len(), |at| at + 1),
            '\'' | '"' | '`' => {
                let mut length = 0;
                while rest[length..].starts_with(first) {
                    length = rest[length + 1..].find(first).map_or(rest.len(), |at| length + at + 2);
                }
                length
            }
            '<' | '>' | '=' | '!' => run(|letter| "<>=!".contains(letter)),
            _ if is_word(first) => run(is_word),
            _ => 1,
        };
        if !first.is_ascii_whitespace() {
            spans.push(start..start + length);
        }
        start += length;
    }
    spans
}

struct Tokens<'a> {
    sql: &'a str,
    spans: Vec<Range<usize>>,
}

impl Tokens<'_> {
    fn text(&self, at: usize) -> &str {
        self.spans.get(at).map_or("", |span| &self.sql[span.clone()])
    }

    /// Whether the token is one of `choices`, which spaces separate.
    fn is(&self, at: usize, choices: &str) -> bool {
        choices.split(' ').any(|choice| choice.eq_ignore_ascii_case(self.text(at)))
    }

    fn is_name(&self, at: usize) -> bool {
        self.text(at).starts_with(|first| is_word(first) || "\"`[".contains(first)) && !self.is(at, OPENERS)
    }

    /// The first and last token of what the literal in `first..=last` is compared with.
    fn facing(&self, first: usize, last: usize) -> Option<(usize, usize)> {
        const COMPARISONS: &str = "< <= > >= = == <> !=";
        let before = first.checked_sub(1)?;
        if self.is(last + 1, TIGHTER) {
            None
        } else if self.is(before, COMPARISONS) || self.is(before, "BETWEEN") {
            let end = before.checked_sub(1)?;
            let end = if self.is(end, "NOT") { end.checked_sub(1)? } else { end };
            self.start_of(end).map(|start| (start, end))
        } else if self.is(before, OPENERS) && self.is(last + 1, COMPARISONS) {
            self.end_of(last + 2).map(|end| (last + 2, end))
        } else {
            None
        }
    }

    /// The parenthesis that closes the first of `tokens`, in either direction.
    fn partner(&self, mut tokens: impl Iterator<Item = usize>) -> Option<usize> {
        let mut depth = 0;
        tokens.find(|at| {
            depth += i32::from(self.is(*at, "(")) - i32::from(self.is(*at, ")"));
            depth == 0
        })
    }

    /// Where the column, call or parenthesis that ends at `end` begins, if it is a whole operand.
    fn start_of(&self, end: usize) -> Option<usize> {
        let mut start = if self.is(end, ")") { self.partner((0..=end).rev())? } else { end };
        if start < end && self.is_name(start.checked_sub(1)?) {
            start -= 1;
        }
        while self.is(start.checked_sub(1)?, ".") {
            start = start.checked_sub(2)?;
        }
        (self.is(start.checked_sub(1)?, OPENERS) && !self.is(start + 1, "SELECT WITH")).then_some(start)
    }

    /// Where the column or call that begins at `start` ends, if it is a whole operand.
    fn end_of(&self, start: usize) -> Option<usize> {
        let mut end = start;
        while self.is(end + 1, ".") {
            end += 2;
        }
        if self.is(end + 1, "(") {
            end = self.partner(end + 1..self.spans.len())?;
        }
        let whole = end < self.spans.len() && !self.is(end + 1, TIGHTER) && !self.is(end + 1, "OVER FILTER");
        (whole && self.is_name(start) && !self.is(start, "CASE")).then_some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::check_times;

    fn wrapped(condition: &str) -> Option<String> {
        let sql = format!("SELECT 1 WHERE {}", condition.replace('?', "'2024-01-01' COLLATE _engine_time"));
        let checked = check_times(&sql);
        Some(checked.split_once("_engine_time(")?.1.split_once(", '`")?.0.into())
    }

    #[test]
    fn the_operand_that_faces_a_time_is_checked() {
        for (condition, operand) in [
            ("at > ?", "at"),
            ("a = 1 and t.\"it's \"\"at\"\"\">=?", "t.\"it's \"\"at\"\"\""),
            ("coalesce(a, (b)) <= ?", "coalesce(a, (b))"),
            ("(a + 1) > ?", "(a + 1)"),
            ("at not between ? and ?", "at"),
            ("? < o.at", "o.at"),
            ("? < max(a, b) and 1", "max(a, b)"),
        ] {
            assert_eq!(wrapped(condition).as_deref(), Some(operand), "{condition}");
        }
    }

    #[test]
    fn other_uses_of_a_time_stay_as_written() {
        for condition in
            ["at > unixepoch(?)", "day || hour > ?", "case when a then b end > ?", "y = ? + 0", "? < a || b"]
        {
            assert_eq!(wrapped(condition), None, "{condition}");
        }
    }
}
