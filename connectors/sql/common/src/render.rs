//! Joins a user's SQL with its values, so that no value can ever become SQL.
//!
//! The text is scanned for the quote that each value stands in. Comments and a final `;` are dropped, so the result can
//! be put between parentheses.

use engine_contract::{Error, Literal, Result, Sql, SqlPart};

use crate::{Dialect, Syntax, joined};

#[derive(Clone, Copy)]
enum Item<'a> {
    Char(char),
    Part(&'a SqlPart),
}

struct Renderer<'a> {
    dialect: &'a dyn Dialect,
    syntax: Syntax,
    rest: &'a [Item<'a>],
    out: String,
    /// What of `out` stands outside quotes and comments.
    bare: String,
    /// It is the body of a routine, whose semicolons stay.
    is_body: bool,
}

/// What lies between two semicolons.
pub(crate) struct Piece {
    pub text: String,
    pub bare: String,
}

pub fn render(dialect: &dyn Dialect, sql: &Sql) -> Result<String> {
    let mut pieces = pieces(dialect, sql)?;
    if pieces.len() > 1 {
        return Err(Error::new("the SQL holds more than one statement").help("keep one SELECT"));
    }
    Ok(pieces.pop().map(|piece| piece.text).unwrap_or_default())
}

pub(crate) fn pieces(dialect: &dyn Dialect, sql: &Sql) -> Result<Vec<Piece>> {
    let mut items = Vec::new();
    for part in &sql.0 {
        match part {
            SqlPart::Text(text) => items.extend(text.chars().map(Item::Char)),
            _ => items.push(Item::Part(part)),
        }
    }
    let (out, bare) = Default::default();
    let pieces = Renderer { dialect, syntax: dialect.syntax(), rest: &items, out, bare, is_body: false }.run()?;
    if pieces.iter().any(|piece| piece.text.contains('\0')) {
        return Err(Error::new("the SQL or one of its values holds a NUL byte").help("remove it"));
    }
    Ok(pieces)
}

const CHECK: &str = "check the job's `from.query`, `from.where` or `sql`";

fn unclosed(what: &str) -> Error {
    Error::new(format!("the SQL has {what} that is never closed")).help(CHECK)
}

pub(crate) fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '$'
}

/// The value as it reads inside quotes.
fn bare(part: &SqlPart) -> Result<String> {
    match part {
        SqlPart::Text(text) | SqlPart::Identifier(text) => Ok(text.clone()),
        SqlPart::Value(Literal::Null) | SqlPart::List(_) => {
            Err(Error::new("a list or a null stands inside quotes in the SQL").help("take the quotes away"))
        }
        SqlPart::Value(value) => Ok(value.to_string()),
    }
}

impl<'a> Renderer<'a> {
    fn run(mut self) -> Result<Vec<Piece>> {
        let (mut depth, mut pieces) = (0usize, Vec::new());
        loop {
            if self.skip_comment()? {
                self.out.push(' ');
                self.bare.push(' ');
                continue;
            }
            let Some(item) = self.next() else { break };
            match item {
                Item::Char(';') if self.is_body => self.out.push(';'),
                Item::Char(';') if depth > 0 => {
                    return Err(Error::new("the SQL has a `;` between parentheses").help(CHECK));
                }
                Item::Char(';') => pieces.extend(self.end_piece()),
                Item::Char(quote @ ('\'' | '"')) => self.quoted(quote, quote)?,
                Item::Char('`') if self.syntax.backticks => self.quoted('`', '`')?,
                Item::Char('[') if self.syntax.brackets => self.quoted('[', ']')?,
                Item::Char('$') if self.syntax.postgres_quotes && !self.out.ends_with(is_word) => self.dollar()?,
                Item::Char(other) => {
                    depth += usize::from(other == '(');
                    depth = depth
                        .checked_sub(usize::from(other == ')'))
                        .ok_or_else(|| Error::new("the SQL has a `)` with no `(`").help(CHECK))?;
                    self.out.push(other);
                    self.bare.push(other);
                }
                Item::Part(part) => self.typed(part),
            }
        }
        pieces.extend(self.end_piece());
        if depth > 0 { Err(unclosed("a `(`")) } else { Ok(pieces) }
    }

    fn end_piece(&mut self) -> Option<Piece> {
        let (text, bare) = (std::mem::take(&mut self.out), std::mem::take(&mut self.bare));
        (!text.trim().is_empty()).then(|| Piece { text: text.trim().into(), bare })
    }

    fn next(&mut self) -> Option<Item<'a>> {
        self.rest.split_off_first().copied()
    }

    fn peek(&self, ahead: usize) -> Option<char> {
        if let Item::Char(letter) = self.rest.get(ahead)? { Some(*letter) } else { None }
    }

    fn at(&self, text: &str) -> bool {
        text.chars().enumerate().all(|(ahead, letter)| self.peek(ahead) == Some(letter))
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.rest = &self.rest[text.chars().count()..];
        }
        found
    }

    fn skip_comment(&mut self) -> Result<bool> {
        let hashes = self.syntax.hash_comments;
        let dashes =
            self.at("--") && (!hashes || self.rest.len() == 2 || self.peek(2).is_some_and(char::is_whitespace));
        if dashes || (hashes && self.at("#")) {
            while !matches!(self.next(), None | Some(Item::Char('\n'))) {}
            return Ok(true);
        }
        // Hints and MySQL's versioned comments mean something to the server.
        let meaningful = self.at("/*+") || (hashes && (self.at("/*!") || self.at("/*M!")));
        let mut text = String::from("/*");
        if !self.eat("/*") {
            return Ok(false);
        }
        let mut depth = 1;
        while depth > 0 {
            if self.eat("*/") {
                depth -= 1;
            } else if self.syntax.postgres_quotes && self.eat("/*") {
                depth += 1;
            } else if let Item::Char(letter) = self.next().ok_or_else(|| unclosed("a comment"))? {
                text.push(letter);
            }
        }
        if meaningful {
            self.out.push_str(&format!("{text}*/"));
        }
        Ok(true)
    }

    fn typed(&mut self, part: &SqlPart) {
        let literal = |value: &Literal| match value {
            // After a minus, a sign would open a comment.
            Literal::Number(digits) if digits.starts_with('-') => format!("({digits})"),
            _ => self.dialect.literal(value),
        };
        let text = match part {
            SqlPart::Value(value) => literal(value),
            SqlPart::List(values) if values.is_empty() => "NULL".into(),
            SqlPart::List(values) => joined(values, ", ", literal),
            SqlPart::Identifier(name) | SqlPart::Text(name) => self.dialect.identifier(name),
        };
        // The spaces keep a word in front from becoming a prefix of the literal, such as `E` or `x`.
        self.out.push_str(&format!(" {text} "));
    }

    /// Whether a type's name stands before this quote, as in `date '…'`. Only a plain string may follow one.
    fn after_type_name(&self) -> bool {
        let word = self.out.trim_end().rsplit(|letter| !is_word(letter)).next().unwrap_or_default().to_lowercase();
        matches!(word.as_str(), "date" | "timestamp" | "timestamptz" | "datetime" | "zone")
    }

    /// Whether a string that opens here is run as SQL.
    fn before_code(&self) -> bool {
        let bare = self.bare.to_lowercase();
        let mut words = bare.split(|letter| !is_word(letter)).filter(|word| !word.is_empty());
        let (first, last) =
            (words.clone().next(), words.next_back().filter(|_| self.out.trim_end().ends_with(is_word)));
        match self.syntax.postgres_quotes {
            true => first == Some("do") || matches!(last, Some("as" | "execute")),
            false => last == Some("immediate") || (first, last) == (Some("prepare"), Some("from")),
        }
    }

    fn quoted(&mut self, open: char, close: char) -> Result<()> {
        let string = open == '\'' || (open == '"' && self.syntax.double_quoted_strings);
        if let [Item::Part(part), Item::Char(last), rest @ ..] = self.rest
            && string
            && *last == close
            && self.peek(2) != Some(close)
            && !self.after_type_name()
            // Text and numbers stay in their quotes, where the server gives them the type of what they meet.
            && !matches!(part, SqlPart::Identifier(_) | SqlPart::Value(Literal::Text(_) | Literal::Number(_)))
        {
            self.rest = rest;
            self.typed(part);
            return Ok(());
        }
        let prefixed = self.out.strip_suffix(['e', 'E']).is_some_and(|before| !before.ends_with(is_word));
        let backslashes = string && (self.syntax.backslash_escapes || (self.syntax.postgres_quotes && prefixed));
        let is_code = string && self.before_code();
        self.out.push(open);
        let mut escaped = false;
        loop {
            match self.next().ok_or_else(|| unclosed("a quote"))? {
                Item::Char(letter) => {
                    self.out.push(letter);
                    if letter == close && !escaped {
                        if open == '[' || !self.eat(&close.to_string()) {
                            return Ok(());
                        }
                        self.out.push(close);
                    }
                    escaped = backslashes && letter == '\\' && !escaped;
                }
                Item::Part(_) if escaped || open == '[' => {
                    return Err(Error::new("an expression follows a backslash, or stands in brackets, in the SQL")
                        .help("double the backslash, or write a name as `<< name | ident >>`"));
                }
                Item::Part(_) if is_code => {
                    return Err(Error::new("an expression stands in a string that is run as SQL")
                        .help("put the code between `$$`, or pass the value with USING"));
                }
                Item::Part(part) => {
                    let text = if backslashes { bare(part)?.replace('\\', "\\\\") } else { bare(part)? };
                    self.out.push_str(&text.replace(close, &format!("{close}{close}")));
                }
            }
        }
    }

    /// A dollar-quoted string is written again as a plain literal, since a value could hold its closing tag. In the
    /// body of a DO block or a routine, values are typed as they are anywhere else.
    fn dollar(&mut self) -> Result<()> {
        let tag: String =
            (0..).map_while(|ahead| self.peek(ahead).filter(|next| is_word(*next) && *next != '$')).collect();
        if tag.starts_with(|first: char| first.is_ascii_digit()) || !self.eat(&format!("{tag}$")) {
            self.out.push('$');
            return Ok(());
        }
        let (closing, all, mut length) = (format!("${tag}$"), self.rest, 0);
        while !self.eat(&closing) {
            self.next().ok_or_else(|| unclosed("a dollar quote"))?;
            length += 1;
        }
        let (rest, (out, bare_words)) = (&all[..length], Default::default());
        let text = if self.before_code() && rest.iter().any(|item| matches!(item, Item::Part(_))) {
            let body = Renderer { rest, out, bare: bare_words, is_body: true, ..*self }.run()?;
            body.into_iter().map(|piece| piece.text).collect()
        } else {
            let each = rest.iter().map(|item| match item {
                Item::Char(letter) => Ok(letter.to_string()),
                Item::Part(part) => bare(part),
            });
            each.collect::<Result<_>>()?
        };
        self.typed(&SqlPart::Value(Literal::Text(text)));
        Ok(())
    }
}
