//! Reads `from.where`. No server runs it, so it is the part of Hive's SQL that compares columns with values.

use std::iter::Peekable;
use std::str::Chars;

use engine_contract::value::parse;
use engine_contract::{Column, Compare, Error, Literal, Result, Selection, Value, names};
use engine_files::table::{Condition, Test, stands};
use engine_sql::{Dialect, Syntax, quoted};
use glob::Pattern;

const DEEPEST: usize = 100;

struct HiveDialect;

impl Dialect for HiveDialect {
    fn syntax(&self) -> Syntax {
        Syntax { backslash_escapes: true, double_quoted_strings: true, backticks: true, ..Syntax::default() }
    }

    fn identifier(&self, name: &str) -> String {
        quoted(name, '`')
    }

    fn literal(&self, value: &Literal) -> String {
        match value.finite() {
            Literal::Null => "NULL".into(),
            Literal::Text(text) => quoted(&text.replace('\\', r"\\"), '\''),
            time @ (Literal::Date(_) | Literal::Timestamp(_) | Literal::Instant(_)) => format!("TIMESTAMP '{time}'"),
            plain => plain.to_string(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
enum Token {
    /// A keyword, a name or a sign, in lower case.
    Word(String),
    Name(String),
    Value(Literal),
}

fn unreadable(problem: String) -> Error {
    Error::new(format!("cannot use `from.where` on a Hive table: {problem}")).help(
        "compare columns with values, by =, <>, <, <=, >, >=, IN, BETWEEN, LIKE and IS NULL, and join those by AND, OR \
         and NOT; there are no functions",
    )
}

/// Takes the next letters only if they are so many digits.
fn digits(letters: &mut Peekable<Chars<'_>>, count: usize, radix: u32) -> Option<u32> {
    let mut ahead = letters.clone();
    let number = (0..count).try_fold(0, |number: u32, _| Some(number * radix + ahead.next()?.to_digit(radix)?))?;
    *letters = ahead;
    Some(number)
}

/// What Hive reads where `first` follows a backslash.
fn unescaped(first: char, letters: &mut Peekable<Chars<'_>>) -> Result<char> {
    let code = match first {
        'u' => digits(letters, 4, 16),
        '0' => digits(letters, 2, 8),
        '1' => digits(letters, 2, 8).map(|low| 0o100 + low),
        _ => None,
    };
    match code {
        Some(code) => char::from_u32(code).ok_or_else(|| unreadable(format!("`\\u{code:04X}` is half a character"))),
        None => Ok("0bnrtZ".find(first).map_or(first, |at| ['\0', '\x08', '\n', '\r', '\t', '\x1a'][at])),
    }
}

fn tokens(text: &str) -> Result<Vec<Token>> {
    let (mut letters, mut tokens) = (text.chars().peekable(), Vec::new());
    while let Some(first) = letters.next() {
        let mut word = String::new();
        if matches!(first, '\'' | '"' | '`') {
            while let Some(letter) =
                letters.next().filter(|letter| *letter != first || letters.next_if_eq(&first).is_some())
            {
                match (letter == '\\' && first != '`').then(|| letters.next()).flatten() {
                    Some(wild @ ('%' | '_')) => word.extend(['\\', wild]),
                    Some(escaped) => word.push(unescaped(escaped, &mut letters)?),
                    None => word.push(letter),
                }
            }
            tokens.push(if first == '`' { Token::Name(word) } else { Token::Value(Literal::Text(word)) });
        } else if !first.is_whitespace() {
            let is_word = |letter: &char| letter.is_alphanumeric() || "_.".contains(*letter);
            let is_sign = |letter: &char| "<>=!".contains(*letter);
            let goes_on = if is_sign(&first) {
                is_sign
            } else if is_word(&first) || first == '-' {
                is_word
            } else {
                |_: &char| false
            };
            word.extend([first].into_iter().chain(std::iter::from_fn(|| letters.next_if(goes_on))));
            let is_number = word.ends_with(|last: char| last.is_ascii_digit()) && word.parse::<f64>().is_ok();
            tokens.push(if is_number { Token::Value(Literal::Number(word)) } else { Token::Word(word.to_lowercase()) });
        }
    }
    Ok(tokens)
}

enum Operand {
    Column(String),
    Value(Literal),
}

struct Parser<'a> {
    rest: &'a [Token],
    columns: &'a [Column],
    depth: usize,
}

fn unless(negated: bool, condition: Condition) -> Condition {
    if negated { Condition::Not(condition.into()) } else { condition }
}

fn compare(left: &Operand, how: Compare, right: Operand) -> Result<Condition> {
    let turned = match how {
        Compare::Below => Compare::Above,
        Compare::AtMost => Compare::AtLeast,
        Compare::Equal => Compare::Equal,
        Compare::AtLeast => Compare::AtMost,
        Compare::Above => Compare::Below,
    };
    Ok(match (left, right) {
        (Operand::Column(name), Operand::Value(value)) => Condition::Test(name.clone(), Test::Compare(how, value)),
        (Operand::Value(value), Operand::Column(name)) => Condition::Test(name, Test::Compare(turned, value.clone())),
        (Operand::Value(one), Operand::Value(other)) => Condition::Known(stands("where", one.value(), how, &other)?),
        (Operand::Column(one), Operand::Column(other)) => {
            return Err(unreadable(format!("it compares `{one}` with `{other}`")));
        }
    })
}

/// SQL's `%` and `_`, as a glob.
fn pattern(like: &str) -> Result<Pattern> {
    let (mut glob, mut letters) = (String::new(), like.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '%' if glob.ends_with('*') => {}
            '%' => glob.push('*'),
            '_' => glob.push('?'),
            '\\' => glob.push_str(&Pattern::escape(&letters.next().unwrap_or('\\').to_string())),
            _ => glob.push_str(&Pattern::escape(&letter.to_string())),
        }
    }
    Pattern::new(&glob).map_err(|error| unreadable(error.to_string()))
}

impl Parser<'_> {
    fn takes(&mut self, word: &str) -> bool {
        let found = matches!(self.rest.first(), Some(Token::Word(own)) if own == word);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn stuck(&self) -> Error {
        unreadable(match self.rest.first() {
            Some(Token::Word(word) | Token::Name(word)) => format!("it cannot read `{word}` there"),
            Some(Token::Value(value)) => format!("it cannot read `{value}` there"),
            None => "it ends too early".into(),
        })
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        if self.takes(word) { Ok(()) } else { Err(self.stuck()) }
    }

    fn separated(&mut self, by: &str, mut each: impl FnMut(&mut Self) -> Result<Condition>) -> Result<Vec<Condition>> {
        let mut all = vec![each(self)?];
        while self.takes(by) {
            all.push(each(self)?);
        }
        Ok(all)
    }

    fn condition(&mut self) -> Result<Condition> {
        self.separated("or", |own| own.separated("and", Self::factor).map(Condition::All)).map(Condition::Any)
    }

    fn factor(&mut self) -> Result<Condition> {
        self.depth += 1;
        let rest = self.rest;
        let factor = match rest {
            _ if self.depth > DEEPEST => Err(unreadable(format!("it is nested more than {DEEPEST} deep"))),
            [_, Token::Value(_), Token::Word(close), ..] if close == ")" => self.test(),
            _ if self.takes("not") => self.factor().map(|inner| unless(true, inner)),
            _ if self.takes("(") => self.condition().and_then(|inner| self.expect(")").map(|()| inner)),
            _ => self.test(),
        };
        self.depth -= 1;
        factor
    }

    fn operand(&mut self) -> Result<Operand> {
        let (operand, taken) = match self.rest {
            [Token::Value(value), ..] => (Operand::Value(value.clone()), 1),
            [Token::Word(open), Token::Value(value), Token::Word(close), ..] if open == "(" && close == ")" => {
                (Operand::Value(value.clone()), 3)
            }
            [Token::Word(ty), Token::Value(Literal::Text(text)), ..] if ty == "date" || ty == "timestamp" => {
                let time = parse::moment(text).ok().and_then(Literal::from_value);
                (Operand::Value(time.ok_or_else(|| unreadable(format!("`{text}` is no {ty}")))?), 2)
            }
            [Token::Word(word), ..] if word == "null" => (Operand::Value(Literal::Null), 1),
            [Token::Word(word), ..] if word == "true" || word == "false" => {
                (Operand::Value(Literal::Bool(word == "true")), 1)
            }
            [Token::Word(name), Token::Word(open), ..] if open == "(" => {
                return Err(unreadable(format!("it calls `{name}`")));
            }
            [Token::Word(name) | Token::Name(name), ..] => (Operand::Column(column(name, self.columns)?), 1),
            [] => return Err(self.stuck()),
        };
        self.rest = &self.rest[taken..];
        Ok(operand)
    }

    fn test(&mut self) -> Result<Condition> {
        let left = self.operand()?;
        let signs = [
            ("=", Compare::Equal),
            ("==", Compare::Equal),
            ("<>", Compare::Equal),
            ("!=", Compare::Equal),
            ("<", Compare::Below),
            ("<=", Compare::AtMost),
            (">=", Compare::AtLeast),
            (">", Compare::Above),
        ];
        if let Some((sign, how)) = signs.into_iter().find(|(sign, _)| self.takes(sign)) {
            return Ok(unless(["<>", "!="].contains(&sign), compare(&left, how, self.operand()?)?));
        }
        let (is, negated) = (self.takes("is"), self.takes("not"));
        let test = match &left {
            Operand::Column(name) if is => self.expect("null").map(|()| Condition::Test(name.clone(), Test::IsNull))?,
            Operand::Value(value) if is => {
                self.expect("null").map(|()| Condition::Known(Some(value.value() == Value::Null)))?
            }
            _ if self.takes("in") => {
                self.expect("(")?;
                let choices = self.separated(",", |own| compare(&left, Compare::Equal, own.operand()?))?;
                self.expect(")").map(|()| Condition::Any(choices))?
            }
            _ if self.takes("between") => {
                let from = compare(&left, Compare::AtLeast, self.operand()?)?;
                self.expect("and")?;
                Condition::All(vec![from, compare(&left, Compare::AtMost, self.operand()?)?])
            }
            Operand::Column(name) if self.takes("like") => match self.operand()? {
                Operand::Value(Literal::Text(like)) => Condition::Test(name.clone(), Test::Like(pattern(&like)?)),
                _ => return Err(unreadable("LIKE needs a text".into())),
            },
            _ if negated => return Err(self.stuck()),
            _ => compare(&left, Compare::Equal, Operand::Value(Literal::Bool(true)))?,
        };
        Ok(unless(negated, test))
    }
}

fn column(name: &str, columns: &[Column]) -> Result<String> {
    let all = || columns.iter().map(|column| &*column.name);
    let at = names::position(name, all()).ok_or_else(|| {
        Error::new(format!("`from.where` names `{name}`, and there is no such column"))
            .help(names::suggest(name, all()))
    })?;
    Ok(columns[at].name.clone())
}

/// The selection's filter and its bounds.
pub fn condition(selection: &Selection, columns: &[Column]) -> Result<Condition> {
    let mut all = vec![Condition::of_bounds(&selection.bounds)];
    if let Some(filter) = &selection.filter {
        let tokens = tokens(&engine_sql::render(&HiveDialect, filter)?)?;
        let mut parser = Parser { rest: &tokens, columns, depth: 0 };
        all.push(parser.condition()?);
        if !parser.rest.is_empty() {
            return Err(parser.stuck());
        }
    }
    Ok(Condition::All(all))
}
