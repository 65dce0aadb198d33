//! Marks that are values of a column: a run reads past the last mark, up to the highest value in its snapshot.

use std::time::{SystemTime, UNIX_EPOCH};

use engine_contract::value::calendar::DAY;
use engine_contract::{
    Bound, Column, Compare, Error, Incremental, Literal, Mode, Notes, Result, Selection, Shape, Type,
};
use engine_manifest::{Job, Marks};

use super::Plan;
use super::stored::{Mark, RESET};
use super::ties::Edges;
use crate::columns::Columns;

pub(super) struct Cursor<'a> {
    pub job: &'a Job,
    pub column: &'a Column,
    pub shape: &'a Shape,
    pub columns: &'a Columns,
    pub notes: &'a Notes,
}

impl Cursor<'_> {
    pub async fn plan(
        &self,
        source: &mut dyn Incremental,
        mut previous: Option<Mark>,
        fingerprint: String,
    ) -> Result<Plan> {
        let (lowest, highest) = self.extremes()?;
        if self.is_reused() && !self.reused_id_holds(source, previous.as_ref()).await? {
            previous = None;
        }
        let from_start = previous.is_none();
        let last = previous.as_ref().map(|mark| mark.last_run.clone()).filter(|last| *last != Literal::Null);
        let last_run = last.clone().unwrap_or(lowest);
        let past: Vec<Bound> = last.iter().map(|last| self.bound(Compare::Above, last)).collect();

        let top = source.top(&self.selection(&last_run, &highest, past.clone())?, self.column).await?;
        self.check_top(&top)?;
        let this = Some(top.clone()).filter(|top| *top != Literal::Null).or(last.clone());
        let this_run = this.clone().unwrap_or(last_run.clone());

        // No row can join a value that is a key, so only other cursors need to know the rows at a mark.
        let unique = self.shape.key == [self.column.name.as_str()] && !self.is_reused();
        let edges = match &this {
            Some(this) if !unique => {
                let old = last.as_ref().zip(previous.and_then(|mark| mark.ties));
                Some(Edges::plan(self, source, old, &last_run, this).await?)
            }
            _ => None,
        };
        let upper = if edges.as_ref().is_some_and(Edges::covers_top) { Compare::Below } else { Compare::AtMost };
        let bounds = past.into_iter().chain([Bound { or_null: from_start, ..self.bound(upper, &top) }]).collect();
        let next = Mark::new(fingerprint, this.unwrap_or(Literal::Null));
        Ok(Plan { selection: self.selection(&last_run, &this_run, bounds)?, edges, next: Some(next) })
    }

    pub fn appends(&self) -> bool {
        self.job.to.mode == Mode::Append
    }

    pub fn is_reused(&self) -> bool {
        self.shape.reused_id.as_ref() == Some(&self.column.name)
    }

    fn bound(&self, compare: Compare, value: &Literal) -> Bound {
        Bound { column: self.column.name.clone(), compare, value: value.clone(), or_null: false }
    }

    fn selection(&self, last_run: &Literal, this_run: &Literal, bounds: Vec<Bound>) -> Result<Selection> {
        let marks = Marks { last_run: last_run.clone(), this_run: this_run.clone() };
        Ok(Selection { bounds, ..self.job.from.selection(&marks)? })
    }

    /// The rows whose cursor is `value`, given these marks in the job's own SQL.
    pub fn at(&self, value: &Literal, last_run: &Literal, this_run: &Literal) -> Result<Selection> {
        self.selection(last_run, this_run, vec![self.bound(Compare::Equal, value)])
    }

    /// The same for the old mark, which the job's own `> last_run` must not hide.
    pub fn at_last(&self, last: &Literal, this_run: &Literal) -> Result<Selection> {
        let just_below = match last {
            Literal::Date(days) => Literal::Date(days.saturating_sub(1)),
            Literal::Timestamp(micros) => Literal::Timestamp(micros.saturating_sub(1)),
            Literal::Instant(micros) => Literal::Instant(micros.saturating_sub(1)),
            Literal::Number(digits) => match digits.parse::<i128>() {
                Ok(whole) => Literal::Number(whole.saturating_sub(1).to_string()),
                Err(_) => Literal::Number(format!("-{}", "9".repeat(38))),
            },
            _ => self.extremes()?.0,
        };
        self.at(last, &just_below, this_run)
    }

    /// Values below and above every row.
    fn extremes(&self) -> Result<(Literal, Literal)> {
        let nines = "9".repeat(38);
        Ok(match self.column.ty {
            Type::Int { .. } => (Literal::Number(i64::MIN.to_string()), Literal::Number(u64::MAX.to_string())),
            Type::Decimal { .. } | Type::Numeric | Type::Float64 => {
                (Literal::Number(format!("-{nines}")), Literal::Number(nines))
            }
            Type::Date => (Literal::Date(i32::MIN), Literal::Date(i32::MAX)),
            Type::Timestamp { .. } => (Literal::Timestamp(i64::MIN), Literal::Timestamp(i64::MAX)),
            Type::Instant { .. } => (Literal::Instant(i64::MIN), Literal::Instant(i64::MAX)),
            Type::Text { .. } => (Literal::Text(String::new()), Literal::Text(format!("zzzzzzzz{}", char::MAX))),
            // SQLite sorts numbers below text.
            Type::Any => (Literal::Number(format!("-{nines}")), Literal::Text(char::MAX.into())),
            _ => {
                let Column { name, native, .. } = self.column;
                return Err(Error::new(format!("column `{name}` ({}) cannot be a cursor", native.name))
                    .help("set `from.cursor` to a timestamp, a date, a number or a text that only grows"));
            }
        })
    }

    /// A mark in the future would hide every row until then.
    fn check_top(&self, top: &Literal) -> Result<()> {
        let micros = match *top {
            Literal::Date(days) => i64::from(days).saturating_mul(DAY),
            Literal::Timestamp(micros) | Literal::Instant(micros) => micros,
            _ => return Ok(()),
        };
        let message = format!(
            "cursor `{}` reaches {top}, so rows that come later with a lower value cannot be seen",
            self.column.name
        );
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64;
        if micros == i64::MAX {
            return Err(Error::new(message).help("leave such rows out with `from.where`"));
        } else if micros > now + 2 * DAY {
            self.notes.warn(message);
        }
        Ok(())
    }

    /// Whether the mark can be trusted. Once the row at the mark is gone, new rows may have taken ids below it.
    async fn reused_id_holds(&self, source: &mut dyn Incremental, previous: Option<&Mark>) -> Result<bool> {
        let name = &self.column.name;
        self.notes.warn(format!(
            "cursor `{name}` has no AUTOINCREMENT, so a row that takes the id of a deleted one can be missed; \
             declare it AUTOINCREMENT, or use a timestamp as the cursor"
        ));
        let Some(last) = previous.map(|mark| &mark.last_run).filter(|last| **last != Literal::Null) else {
            return Ok(true);
        };
        // The job's filter may have stopped admitting the row, which frees no id.
        let present = source.count(&Selection { filter: None, ..self.at_last(last, last)? }).await? > 0;
        if !present && self.appends() {
            return Err(Error::new(format!(
                "the row with {name} = {last} is gone, so new rows may have reused ids below the mark"
            ))
            .help(format!("declare `{name}` AUTOINCREMENT, or use `mode: upsert`; to go on, {RESET}")));
        }
        Ok(present)
    }
}
