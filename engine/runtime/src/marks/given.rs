//! Values of a cursor that the user gives: `from.start`, `from.lookback`, and the range of a backfill.

use engine_contract::value::calendar::DAY;
use engine_contract::value::parse;
use engine_contract::{Compare, Error, Literal, Order, Range, Result, Type, Value};
use engine_manifest::{Lookback, Marks};

use super::Plan;
use super::cursor::Cursor;
use super::observer::Observer;
use super::stored::Mark;
use super::ties::Edges;

impl Cursor<'_> {
    /// Reads the range again, and leaves the mark where it is.
    pub async fn backfill(
        &self,
        observer: &mut Observer<'_>,
        mark: Option<Mark>,
        from: &str,
        to: &str,
    ) -> Result<Plan> {
        let (start, mut end) =
            (self.literal(observer, "`--from`", from).await?, self.literal(observer, "`--to`", to).await?);
        if !is_below(&start, &end) {
            return Err(Error::new("`--to` is not after `--from`").help("`--from` is included, and `--to` is not"));
        }
        let ((lowest, highest), mut until, mut edges) = (self.extremes()?, Compare::Below, None);
        let last = mark.as_ref().and_then(Mark::last);
        // The next run would append the rows past the mark once more.
        if self.appends() && last.is_none_or(|last| is_below(last, &end)) {
            let Some(last) = last.filter(|last| !is_below(last, &start)) else {
                return Err(Error::new("the job has not loaded that range yet").help("run `engine apply`"));
            };
            self.notes.warn(format!("rows past the mark ({last}) are left for `engine apply`"));
            (end, until) = (last.clone(), Compare::AtMost);
            if mark.as_ref().is_some_and(|mark| mark.ties.is_some()) {
                edges = Some(Edges::plan(self, observer.source, None, &lowest, last).await?);
            }
        }
        let upper = if edges.as_ref().is_some_and(Edges::covers_top) { Compare::Below } else { until };
        let parts = vec![self.part(
            &Marks::new(&lowest, &highest),
            vec![self.bound(Compare::AtLeast, &start), self.bound(upper, &end)],
        )?];
        // A row whose cursor has left the range has not vanished.
        let keys =
            self.job.to.mode.is_keyed().then(|| self.part(&Marks::new(&lowest, &highest), Vec::new())).transpose()?;
        let order = Order::of(&start);
        let range = Some((self.column.name.clone(), Range { start, end, until, labels: None }));
        Ok(Plan { parts, edges, keys, order, range, redoes: true, next: mark, ..Plan::default() })
    }

    /// A value of the cursor that a user wrote. A time with no zone is in that of the source's zone-less columns.
    pub async fn literal(&self, observer: &mut Observer<'_>, setting: &str, text: &str) -> Result<Literal> {
        let (text, (lowest, highest)) = (text.trim(), self.extremes()?);
        let like = match self.column.ty {
            // Only the values tell what such a column holds.
            Type::Text { .. } | Type::Any => {
                observer.source.top(&self.selection(&lowest, &highest, Vec::new())?, self.column).await?
            }
            _ => lowest,
        };
        let moment = parse::moment(text).ok();
        let value = match (like, moment, moment.and_then(Value::micros)) {
            (Literal::Number(_), ..) => {
                Literal::from_value(Value::Number(text)).filter(|_| text.parse::<f64>().is_ok())
            }
            (Literal::Date(_), _, Some(micros)) if micros % DAY == 0 => Some(Literal::Date((micros / DAY) as i32)),
            (Literal::Instant(_), Some(Value::Instant(instant)), _) => Some(Literal::Instant(instant)),
            (Literal::Instant(_), _, Some(wall)) => Some(Literal::Instant(observer.instant(wall).await?)),
            (Literal::Timestamp(_), Some(Value::Instant(instant)), _) => {
                Some(Literal::Timestamp(observer.walls(&[instant]).await?[0]))
            }
            (Literal::Timestamp(_), _, Some(wall)) => Some(Literal::Timestamp(wall)),
            (Literal::Text(_) | Literal::Null, ..) => Some(Literal::Text(text.into())),
            _ => None,
        };
        value.ok_or_else(|| {
            Error::new(format!(
                "{setting} is `{text}`, which is not a value of cursor `{}` ({})",
                self.column.name, self.column.native.name
            ))
            .help("write a number, a date or a time such as `2024-01-31 09:00`, whichever the cursor holds")
        })
    }

    pub fn look_back(&self, last: &Literal, lookback: Lookback) -> Result<Literal> {
        let (name, unit) =
            (&self.column.name, if matches!(last, Literal::Number(_)) { "a plain number" } else { "a duration" });
        Ok(match (last, lookback) {
            (Literal::Null, _) => Literal::Null,
            (Literal::Date(days), Lookback::Time(span)) => {
                Literal::Date(days.saturating_sub(((span.micros() + DAY - 1) / DAY) as i32))
            }
            (Literal::Timestamp(micros), Lookback::Time(span)) => {
                Literal::Timestamp(micros.saturating_sub(span.micros()))
            }
            (Literal::Instant(micros), Lookback::Time(span)) => Literal::Instant(micros.saturating_sub(span.micros())),
            (Literal::Number(digits), Lookback::Count(count)) => match digits.parse::<i128>() {
                Ok(whole) => Literal::Number(whole.saturating_sub(count.into()).to_string()),
                Err(_) => {
                    Literal::Number((digits.parse::<f64>().unwrap_or_default() - count as f64).floor().to_string())
                }
            },
            _ => {
                return Err(Error::new(format!(
                    "`from.lookback` cannot be taken from {last}, the value of cursor `{name}`"
                ))
                .help(format!("write {unit}; a cursor of text can have none")));
            }
        })
    }
}

pub(super) fn is_below(first: &Literal, second: &Literal) -> bool {
    match (first, second) {
        (Literal::Number(first), Literal::Number(second)) => match (first.parse::<i128>(), second.parse::<i128>()) {
            (Ok(first), Ok(second)) => first < second,
            _ => first.parse::<f64>().ok() < second.parse().ok(),
        },
        (Literal::Text(first), Literal::Text(second)) => first < second,
        _ => first.micros() < second.micros(),
    }
}
