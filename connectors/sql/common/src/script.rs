//! Cuts the script of a `sql` job into statements.

use engine_contract::{Error, Result, Sql};

use crate::Dialect;
use crate::render::{is_word, pieces};

pub struct Statement {
    pub text: String,
    /// Its words outside quotes, in lower case.
    pub words: Vec<String>,
}

impl Statement {
    pub fn word(&self, at: usize) -> &str {
        self.words.get(at).map_or("", String::as_str)
    }

    /// Whether the count that the server gives for it is of rows that it wrote.
    pub fn writes_rows(&self) -> bool {
        let writes = |word: &str| matches!(word, "insert" | "update" | "delete" | "merge");
        writes(self.word(0))
            || matches!(self.word(0), "replace" | "create")
            || (self.word(0) == "with" && self.words.iter().any(|word| writes(word)))
    }

    /// Says which statement an error is about. Its values may be private, so only its first words are shown.
    pub fn blame(&self, number: usize, error: Error) -> Error {
        error.context(format!("statement {} (`{} {} …`)", number + 1, self.word(0), self.word(1)))
    }

    /// It stops inside the body of a trigger or a routine, whose own statements end in semicolons.
    fn is_open(&self) -> bool {
        let routine = |word: &String| matches!(word.as_str(), "trigger" | "procedure" | "function" | "event");
        let has_body = (self.word(0) == "create" && self.words.iter().take(8).any(routine))
            || (self.word(0), self.word(1)) == ("begin", "not");
        let step = |at: usize| match (self.word(at.wrapping_sub(1)), self.word(at), self.word(at + 1)) {
            (_, "end", "if" | "loop" | "while" | "repeat" | "for") | ("end", "case", _) => 0,
            (_, "end", _) => -1,
            (_, "begin" | "case", _) => 1,
            _ => 0,
        };
        has_body && (0..self.words.len()).map(step).sum::<i32>() > 0
    }

    fn begins(&self) -> bool {
        (self.word(0) == "begin" && self.word(1) != "not") || (self.word(0), self.word(1)) == ("start", "transaction")
    }

    /// It would change how the job's own transaction works.
    fn sets_transaction(&self) -> bool {
        let has = |words: &[&str]| self.words.iter().take(4).any(|word| words.contains(&word.as_str()));
        (self.word(0) == "set" && has(&["transaction", "autocommit"])) || (self.begins() && has(&["isolation", "read"]))
    }

    fn ends(&self) -> bool {
        matches!(self.word(0), "commit" | "end" | "abort")
            || (self.word(0) == "rollback" && !self.words.iter().any(|word| word == "to"))
    }
}

/// The statements of all the scripts. A BEGIN and a COMMIT around a whole script are dropped, since the job has its own.
pub fn statements(dialect: &dyn Dialect, scripts: &[Sql]) -> Result<Vec<Statement>> {
    let mut all = Vec::new();
    for script in scripts {
        let mut own: Vec<Statement> = Vec::new();
        for piece in pieces(dialect, script)? {
            let words = piece.bare.split(|letter| !is_word(letter)).filter(|word| !word.is_empty());
            let words = words.map(str::to_lowercase);
            match own.last_mut().filter(|last| last.is_open()) {
                Some(last) => {
                    last.text.extend(["; ", &piece.text]);
                    last.words.extend(words);
                }
                None => own.push(Statement { words: words.collect(), text: piece.text }),
            }
        }
        if own.iter().any(Statement::sets_transaction) {
            return Err(Error::new("the SQL sets up a transaction, and the job's own is open already")
                .help("remove the isolation level, SET TRANSACTION or SET autocommit"));
        }
        if own.first().is_some_and(Statement::begins)
            && own.pop_if(|last| matches!(last.word(0), "commit" | "end")).is_some()
        {
            own.remove(0);
        }
        if own.iter().any(|statement| statement.begins() || statement.ends()) {
            return Err(Error::new("the SQL begins or ends a transaction, so it could not commit whole with its mark")
                .help("remove BEGIN, COMMIT and ROLLBACK, or make each transaction a job of its own"));
        }
        all.append(&mut own);
    }
    Ok(all)
}
