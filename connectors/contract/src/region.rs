//! The part of a table that a load owns: a job's scope, and the range of a window or a backfill, or some files' rows.

use serde::{Deserialize, Serialize};

use crate::{Compare, Literal, Value};

/// Columns are positions in [`crate::Load::columns`].
#[derive(Debug, Clone, Default)]
pub struct Region {
    pub scope: Vec<(usize, Literal)>,
    pub range: Option<(usize, Range)>,
    /// A column, and the texts that it may hold, byte for byte. The load may bring rows with other texts too.
    pub among: Option<(usize, Vec<String>)>,
}

impl Region {
    pub fn is_whole(&self) -> bool {
        self.scope.is_empty() && self.range.is_none() && self.among.is_none()
    }
}

/// Values as the source has them, from `start` on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Range {
    pub start: Literal,
    pub end: Literal,
    /// `Below` or `AtMost`.
    pub until: Compare,
    /// The labels of the first window and of the one after the last. They place a date, and a text with no colon.
    pub labels: Option<(String, String)>,
}

impl Range {
    /// For the range of windows.
    pub fn holds(&self, value: Value<'_>) -> bool {
        let labelled =
            |text: &str| self.labels.as_ref().is_some_and(|(first, next)| **first <= *text && *text < **next);
        match value {
            Value::Date(_) => labelled(&value.to_string()),
            Value::Text(text) if !text.contains(':') => labelled(text),
            _ => value.micros().is_some_and(|micros| (self.start.micros()..self.end.micros()).contains(&Some(micros))),
        }
    }
}
