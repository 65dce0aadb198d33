//! Marks that are instants on the source's clock.
//!
//! A column of whole seconds stamps a row at 10:00:00.9 as 10:00:00. So a mark is always the last microsecond of a
//! second that is over, and no row that is stamped later can fall below it.

use std::time::{Duration, Instant};

use engine_contract::value::calendar::SECOND;
use engine_contract::value::parse;
use engine_contract::{Error, Literal, Notes, Result, Selection, Shape, Type, Value, names};
use engine_manifest::{Job, Lookback, Marks, SqlTemplate};

use super::observer::{Observer, in_sql};
use super::stored::Mark;

pub(crate) struct Timed<'a> {
    pub start: Option<&'a str>,
    pub lookback: Option<Lookback>,
    /// The mark covers all that was written before this, for which it waits a second at most.
    pub ready_since: Instant,
    /// The job uses `last_run`, so its mark must pass no row.
    pub remembers: bool,
}

fn whole_seconds(instant: i64) -> i64 {
    instant - instant.rem_euclid(SECOND) - 1
}

/// A time that a user wrote. One with no zone is in that of the source's zone-less columns.
pub(super) async fn instant(observer: &mut Observer<'_>, text: &str) -> Result<i64> {
    match parse::moment(text.trim()) {
        Ok(Value::Instant(instant)) => Ok(instant),
        Ok(wall) => observer.instant(wall.micros().unwrap_or_default()).await,
        Err(_) => {
            Err(Error::new(format!("`{text}` is not a date or a time")).help("write one such as `2024-01-31 09:00`"))
        }
    }
}

/// `last_run` of a first run. A row at the very start is loaded.
pub(super) async fn start(observer: &mut Observer<'_>, start: Option<&str>) -> Result<i64> {
    let Some(start) = start else { return Ok(i64::MIN) };
    Ok(instant(observer, start).await?.saturating_sub(1))
}

impl Timed<'_> {
    /// The marks for the job's SQL, and the one to store. `reads` gives what the job selects under some marks.
    pub async fn marks(
        &self,
        observer: &mut Observer<'_>,
        mark: Mark,
        reads: &(dyn Fn(&Marks) -> Result<Option<Selection>> + Sync),
    ) -> Result<(Marks, Mark)> {
        let last = match mark.last().and_then(Literal::micros) {
            Some(last) => last,
            None => start(observer, self.start).await?,
        };
        let waited = self.ready_since.elapsed().as_micros() as i64;
        let mut now = observer.source.clock().await?.now;
        let into_second = now.rem_euclid(SECOND);
        if into_second >= waited {
            tokio::time::sleep(Duration::from_micros((SECOND - into_second + 1000) as u64)).await;
            now = observer.source.clock().await?.now;
        }
        // A clock that was set back must not take the mark with it.
        let candidate = whole_seconds(now).max(last);
        let link = observer.link;
        let marks = |last: i64, this: i64| Marks::new(&in_sql(link, last, true), &in_sql(link, this, true));
        let passing = |this: &Literal| {
            let marks = marks(last, this.micros().unwrap_or(candidate));
            Ok((reads(&marks)?, marks.last_run))
        };
        let (mut safe, mut pending) = (candidate, Vec::new());
        if self.remembers
            && let Some(held) = observer.hold(&passing, &Literal::Instant(candidate), None, &mark.pending).await?
        {
            let known = held.settled.as_ref().and_then(Literal::micros).max(held.before.map(whole_seconds));
            safe = known.unwrap_or(last).clamp(last, candidate);
            if safe < candidate {
                observer.report(&held, "the mark");
                pending = held.pending;
            }
        }
        let back = match self.lookback {
            Some(Lookback::Time(span)) if mark.last().is_some() => span.micros(),
            _ => 0,
        };
        let marks = marks(last.saturating_sub(back), if observer.rereads { candidate } else { safe });
        Ok((marks, mark.moved_to(Literal::Instant(safe), pending)))
    }
}

/// A server may compare a number or a date with a time without a word, and then the job misses rows.
pub(super) fn check_columns(job: &Job, shape: &Shape, notes: &Notes) -> Result<()> {
    for name in job.from.templates().flat_map(SqlTemplate::compared_with_last_run) {
        let at = names::position(name, shape.columns.iter().map(|column| column.name.as_str()));
        let fix = format!("set `from.cursor: {name}`, and let the engine add the bounds");
        match at.map(|at| shape.columns[at].ty) {
            Some(Type::Int { .. } | Type::Decimal { .. } | Type::Numeric) => {
                return Err(Error::new(format!("`{name}` holds numbers, and `last_run` is a time")).help(fix));
            }
            Some(Type::Date) => notes
                .warn(format!("`{name}` holds dates, so a row that arrives on the day of a run can be missed; {fix}")),
            _ => {}
        }
    }
    Ok(())
}
