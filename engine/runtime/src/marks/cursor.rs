//! Marks that are values of a column: a run reads past the last mark, up to the highest value that is safe.

use engine_contract::value::calendar::{self, DAY, SECOND};
use engine_contract::{
    Bound, Column, Compare, Error, ErrorKind, Incremental, Literal, Mode, Notes, Order, Result, Selection, Shape, Type,
};
use engine_manifest::spec::DeletePolicy;
use engine_manifest::{Job, Marks};

use super::given::is_below;
use super::observer::Observer;
use super::stored::{Mark, Pending, RESET, Ties};
use super::ties::Edges;
use super::{Part, Plan};
use crate::columns::Columns;

pub(super) struct Cursor<'a> {
    pub job: &'a Job,
    pub column: &'a Column,
    pub shape: &'a Shape,
    pub columns: &'a Columns,
    pub notes: &'a Notes,
}

/// What is known of a run's range before its snapshot is taken.
pub(super) struct Survey {
    mark: Mark,
    from_start: bool,
    last_run: Literal,
    past: Vec<Bound>,
    /// The highest value so far, or `Null` if nothing is new.
    candidate: Literal,
    /// The value to which the mark may move, or `Null`.
    safe: Literal,
    pending: Vec<Pending>,
    /// If the mark is held back: the instant up to which the target will be complete.
    pub horizon: Option<i64>,
    /// The source has given up its snapshot.
    pub stale: bool,
}

impl Cursor<'_> {
    pub async fn survey(&self, observer: &mut Observer<'_>, mut mark: Mark, mut from_start: bool) -> Result<Survey> {
        let (lowest, highest) = self.extremes()?;
        if !self.fits(&mark)? || (self.is_reused() && !self.reused_id_holds(observer.source, mark.last()).await?) {
            (mark, from_start) = (mark.moved_to(Literal::Null, Vec::new()), true);
        }
        let lower = match mark.last() {
            Some(last) => Some((Compare::Above, last.clone())),
            None => self.start(observer).await?,
        };
        let past: Vec<Bound> =
            lower.iter().map(|(compare, value)| Bound { or_null: from_start, ..self.bound(*compare, value) }).collect();
        let last_run = lower.map_or(lowest, |(_, value)| value);
        let up_to = |compare, value: &Literal| {
            self.selection(&last_run, &highest, [past.clone(), vec![self.bound(compare, value)]].concat())
        };

        let candidate = observer.source.top(&self.selection(&last_run, &highest, past.clone())?, self.column).await?;
        self.check_top(&candidate)?;
        let stale =
            candidate != Literal::Null && !(observer.source.has_one_writer() && observer.link.safety_lag.is_none());
        let (mut safe, mut pending, mut horizon) = (candidate.clone(), Vec::new(), None);
        let passing = |value: &Literal| Ok((Some(up_to(Compare::AtMost, value)?), Literal::Null));
        // A source that was filled anew may not have reached the mark from before a refresh.
        mark.pending.retain(|earlier| !(earlier.is_floor() && is_below(&candidate, &earlier.value)));
        if stale && let Some(held) = observer.hold(&passing, &candidate, Some(self.column), &mark.pending).await? {
            safe = held.settled.clone().unwrap_or(Literal::Null);
            // A transaction that has written may have brought stamps of its own.
            let before = held.before.filter(|_| !held.writers.iter().any(|writer| writer.writing));
            if let Some(before) =
                before.filter(|_| !matches!(candidate, Literal::Text(_)) && candidate.micros().is_some())
            {
                let (compare, bound) = self.below(observer, &candidate, before).await?;
                if candidate.micros() < bound.micros() || (candidate == bound && compare == Compare::AtMost) {
                    safe = candidate.clone();
                } else if safe.micros() < bound.micros() {
                    safe = just_below(&bound).filter(|_| compare == Compare::Below).unwrap_or(bound);
                }
            }
            if safe.micros().is_some() && safe.micros() <= last_run.micros() {
                safe = Literal::Null;
            }
            if safe != candidate {
                observer.report(&held, "the mark");
                horizon = Some(held.horizon(self.appends() && (before.is_none() || candidate.micros().is_none())));
                pending = held.pending;
            }
        }
        Ok(Survey { mark, from_start, last_run, past, candidate, safe, pending, horizon, stale })
    }

    /// The lower bound that `from.start` gives.
    pub async fn start(&self, observer: &mut Observer<'_>) -> Result<Option<(Compare, Literal)>> {
        let Some(start) = &self.job.from.start else { return Ok(None) };
        let start = self.literal(observer, "`from.start`", start).await?;
        Ok(Some((if start.micros().is_some() { Compare::AtLeast } else { Compare::Above }, start)))
    }

    /// The bound for the values that were stamped before an instant, in a column of whole seconds too.
    async fn below(&self, observer: &mut Observer<'_>, like: &Literal, instant: i64) -> Result<(Compare, Literal)> {
        let instant = instant - instant.rem_euclid(SECOND);
        let mut wall = observer.walls(&[instant]).await?[0];
        if observer.link.timezone.is_none() && observer.link.safety_lag.is_none() {
            // The column may hold UTC on a server that does not, and the transaction's end frees the mark anyway.
            wall = wall.min(instant);
        }
        Ok(match like {
            Literal::Instant(_) => (Compare::Below, Literal::Instant(instant)),
            Literal::Date(_) => (Compare::AtMost, Literal::Date(wall.div_euclid(DAY) as i32)),
            _ => (Compare::Below, Literal::Timestamp(wall)),
        })
    }

    pub async fn plan(&self, source: &mut dyn Incremental, survey: Survey) -> Result<Plan> {
        let Survey { mark, from_start, mut last_run, mut past, candidate, safe, pending, .. } = survey;
        let (last, (lowest, highest)) = (mark.last(), self.extremes()?);
        let this = Some(&safe).filter(|safe| **safe != Literal::Null).or(last).cloned();
        let rereads = self.job.to.mode.is_keyed();
        let reach = if rereads && candidate != Literal::Null { Some(&candidate) } else { this.as_ref() };
        let this_run = reach.unwrap_or(&last_run).clone();

        // No row can join a value that is a key, so only other cursors need to know the rows at a mark.
        let unique = self.shape.key == [self.column.name.as_str()] && !self.is_reused();
        let mut next = mark.moved_to(this.clone().unwrap_or(Literal::Null), pending);
        let mut edges = None;
        if let Some(lookback) = self.job.from.lookback {
            let back = self.look_back(last.unwrap_or(&candidate), lookback)?;
            if last.is_some() {
                (past, last_run) = (vec![self.bound(Compare::AtLeast, &back)], back);
            }
            next.ties = Some(Ties::of(Vec::new(), &[]));
        } else if let Some(this) = this.as_ref().filter(|_| !unique) {
            let since = if last.is_none() && last_run == *this { &lowest } else { &last_run };
            edges = Some(Edges::plan(self, source, last.zip(mark.ties.clone()), since, this).await?);
        }
        let upper = if edges.as_ref().is_some_and(Edges::covers_top) { Compare::Below } else { Compare::AtMost };
        let top = Bound { or_null: from_start, ..self.bound(upper, this.as_ref().or(reach).unwrap_or(&Literal::Null)) };
        let marks = Marks::new(&last_run, &this_run);
        let mut parts = vec![self.part(&marks, [past, vec![top]].concat())?];
        // Finding deletes needs every row that the snapshot has a key for.
        let deletes = self.job.to.deletes != DeletePolicy::Ignore;
        if let Some(this) = this.as_ref().filter(|this| deletes || **this != this_run) {
            parts.push(self.part(&marks, vec![self.bound(Compare::Above, this)])?);
        }
        let keys = Some(self.part(&Marks::new(&lowest, &highest), Vec::new())?);
        Ok(Plan { parts, edges, keys, from_start, order: Order::of(&candidate), next: Some(next), ..Plan::default() })
    }

    pub fn part(&self, marks: &Marks, bounds: Vec<Bound>) -> Result<Part> {
        Part::new(self.job, marks.clone(), bounds)
    }

    pub fn appends(&self) -> bool {
        self.job.to.mode == Mode::Append
    }

    pub fn is_reused(&self) -> bool {
        self.shape.reused_id.as_ref() == Some(&self.column.name)
    }

    pub fn bound(&self, compare: Compare, value: &Literal) -> Bound {
        Bound::new(&self.column.name, compare, value)
    }

    pub fn selection(&self, last_run: &Literal, this_run: &Literal, bounds: Vec<Bound>) -> Result<Selection> {
        Ok(self.part(&Marks::new(last_run, this_run), bounds)?.selection)
    }

    /// The rows whose cursor is `value`, given these marks in the job's own SQL.
    pub fn at(&self, value: &Literal, last_run: &Literal, this_run: &Literal) -> Result<Selection> {
        self.selection(last_run, this_run, vec![self.bound(Compare::Equal, value)])
    }

    /// The same for the old mark, which the job's own `> last_run` must not hide.
    pub fn at_last(&self, last: &Literal, this_run: &Literal) -> Result<Selection> {
        self.at(last, &just_below(last).map_or_else(|| self.extremes().map(|(lowest, _)| lowest), Ok)?, this_run)
    }

    /// Values below and above every row.
    pub fn extremes(&self) -> Result<(Literal, Literal)> {
        let nines = "9".repeat(38);
        Ok(match self.column.ty {
            // Past the integers, so that arithmetic on them cannot overflow.
            Type::Int { .. } => {
                (Literal::Number((-1i128 << 64).to_string()), Literal::Number((1i128 << 64).to_string()))
            }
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
                return Err(Error::new(format!("column `{name}` ({}) cannot be a cursor", native.name)).help(
                    "set `from.cursor` to a timestamp, a date, an integer, a decimal or a text that only grows",
                ));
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
        let now = calendar::now();
        if micros == i64::MAX {
            return Err(Error::new(message).help("leave such rows out with `from.where`"));
        } else if micros > now + 2 * DAY {
            self.notes.warn(message);
        }
        Ok(())
    }

    /// Why the mark no longer divides the loaded rows from the others, if they now sort otherwise.
    pub fn misfit(&self, mark: &Mark) -> Option<String> {
        let Column { name, native, .. } = self.column;
        let retyped = self
            .columns
            .retyped(name)
            .filter(|_| mark.last().is_some() && mark.set_as.as_ref() != Some(&native.name))?;
        Some(format!("cursor `{name}` has changed {}", retyped.change))
    }

    fn fits(&self, mark: &Mark) -> Result<bool> {
        let Some(message) = self.misfit(mark) else { return Ok(true) };
        if self.appends() {
            return Err(Error::of(ErrorKind::StaleMark, format!("{message}, so the mark needs a reset"))
                .help(format!("{RESET}, or say how far it has loaded with `engine state --set`")));
        }
        self.notes.warn(format!("{message}, so every row is read again"));
        Ok(false)
    }

    /// Whether the mark can be trusted. Once the row at the mark is gone, new rows may have taken ids below it.
    async fn reused_id_holds(&self, source: &mut dyn Incremental, last: Option<&Literal>) -> Result<bool> {
        let name = &self.column.name;
        self.notes.warn(format!(
            "cursor `{name}` has no AUTOINCREMENT, so a row that takes the id of a deleted one can be missed; \
             declare it AUTOINCREMENT, or use a timestamp as the cursor"
        ));
        let Some(last) = last else {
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

fn just_below(value: &Literal) -> Option<Literal> {
    Some(match value {
        Literal::Date(days) => Literal::Date(days.saturating_sub(1)),
        Literal::Timestamp(micros) => Literal::Timestamp(micros.saturating_sub(1)),
        Literal::Instant(micros) => Literal::Instant(micros.saturating_sub(1)),
        Literal::Number(digits) => Literal::Number(digits.parse::<i128>().ok()?.saturating_sub(1).to_string()),
        _ => return None,
    })
}
