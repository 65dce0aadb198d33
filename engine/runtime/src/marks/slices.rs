//! Turns the windows of a pass into reads of the source, and into a range of the target.

use std::ops::Range as Numbers;

use engine_contract::value::calendar::DAY;
use engine_contract::{
    Bound, Column, Compare, Error, Incremental, Literal, Mode, Notes, Range, Result, Selection, Shape, Type,
};
use engine_manifest::{Job, Marks, SqlTemplate, Window};

use super::observer::Observer;
use super::stored::Mark;
use super::windows::{Course, Windows, marks};
use super::{Part, Plan};
use crate::columns::{Columns, of_source};

#[derive(Clone, Copy)]
pub(super) struct Slices<'a> {
    pub job: &'a Job,
    pub window: &'a Window,
    pub shape: &'a Shape,
    pub columns: &'a Columns,
}

impl Slices<'_> {
    pub async fn warn_of_nulls(&self, source: &mut dyn Incremental, plan: &Plan, notes: &Notes) -> Result<()> {
        let Some(Part { selection, .. }) = plan.parts.first() else { return Ok(()) };
        let Some(Bound { column, .. }) = selection.bounds.first() else { return Ok(()) };
        if of_source(self.shape, "window.column", column)?.nullable {
            let nulls = source.count(&Selection { bounds: vec![Bound::is_null(column)], ..selection.clone() }).await?;
            if nulls > 0 {
                notes.warn(format!("{nulls} row(s) have NULL in `{column}`, so no window loads them"));
            }
        }
        Ok(())
    }

    /// Such SQL picks its own rows, and the column, which may be an added one, only places them.
    fn filters_itself(&self) -> bool {
        self.job.from.templates().any(SqlTemplate::uses_window)
    }

    fn each_alone(&self) -> bool {
        self.job.templates().any(SqlTemplate::uses_window)
    }

    fn column(&self) -> Result<&Column> {
        let (window, written) = (self.window, self.window.column.as_deref().unwrap_or_default());
        let column = match of_source(self.shape, "window.column", written) {
            Err(error) if self.filters_itself() => {
                self.columns.position(written).map(|at| &self.columns.incoming[at].source).map_err(|_| error)?
            }
            column => column?,
        };
        let is_time =
            matches!(column.ty, Type::Timestamp { .. } | Type::Instant { .. } | Type::Text { .. } | Type::Any);
        if !(is_time || (column.ty == Type::Date && window.has_whole_days())) {
            return Err(Error::new(format!(
                "the values of column `{}` ({}) cannot place a row in a window of this length",
                column.name, column.native.name
            ))
            .help("set `window.column` to times, or to dates if the windows are whole days; convert epoch numbers in `from.query`"));
        }
        Ok(column)
    }

    /// An edge as a date or as an instant, whichever is nearer to the column's type.
    fn rough(&self, column: &Column, number: i64) -> Literal {
        let edge = self.window.edge(number);
        if column.ty == Type::Date {
            Literal::Date(self.window.zone.wall(edge).div_euclid(DAY) as i32)
        } else {
            Literal::Instant(edge)
        }
    }

    fn select(&self, column: &Column, marks: &Marks, start: &Literal, end: &Literal) -> Result<Selection> {
        let bounds = [Bound::new(&column.name, Compare::AtLeast, start), Bound::new(&column.name, Compare::Below, end)];
        let bounds = if self.filters_itself() { Vec::new() } else { bounds.into() };
        Ok(Selection { bounds, ..self.job.from.selection(marks)? })
    }

    pub async fn plan(&self, observer: &mut Observer<'_>, course: &mut Course, mark: Mark) -> Result<Plan> {
        let (Self { job, window, .. }, column, link) = (*self, self.column()?, observer.link);
        let reads = |first, last| {
            self.select(
                column,
                &marks(window, link, first, last),
                &self.rough(column, first),
                &self.rough(column, last),
            )
            .map(Some)
        };
        let (each_alone, doubles) = (self.each_alone(), job.to.mode == Mode::Append);
        let mut windows = Windows { window, role: &job.common.role, mark: mark.clone(), each_alone, doubles };
        let numbers = windows.next(observer, course, &reads).await?;
        let (parts, range) = self.parts(observer, numbers.clone()).await?;
        Ok(Plan {
            parts,
            range: Some(range),
            redoes: windows.were_loaded(&numbers, &mark),
            next: Some(windows.mark),
            ..Plan::default()
        })
    }

    /// The reads of these windows, and the column and range that they cover.
    pub async fn parts(
        &self,
        observer: &mut Observer<'_>,
        numbers: Numbers<i64>,
    ) -> Result<(Vec<Part>, (String, Range))> {
        let (window, column, link) = (self.window, self.column()?, observer.link);
        let cuts: Vec<i64> = match self.each_alone() || numbers.is_empty() {
            true => (numbers.start..=numbers.end).collect(),
            false => vec![numbers.start, numbers.end],
        };
        let edges: Vec<Literal> = match column.ty {
            Type::Date | Type::Instant { .. } => cuts.iter().map(|cut| self.rough(column, *cut)).collect(),
            _ => {
                let walls = observer.walls(&Vec::from_iter(cuts.iter().map(|cut| window.edge(*cut)))).await?;
                walls.into_iter().map(Literal::Timestamp).collect()
            }
        };
        let range = |first: usize, last: usize| {
            let labels = Some((window.label(cuts[first]), window.label(cuts[last])));
            (
                column.name.clone(),
                Range { start: edges[first].clone(), end: edges[last].clone(), until: Compare::Below, labels },
            )
        };
        let parts = (1..cuts.len()).map(|next| {
            let marks = marks(window, link, cuts[next - 1], cuts[next]);
            let check = (self.filters_itself() && !self.job.to.mode.is_keyed()).then(|| range(next - 1, next));
            Ok(Part { selection: self.select(column, &marks, &edges[next - 1], &edges[next])?, marks, check })
        });
        Ok((parts.collect::<Result<_>>()?, range(0, cuts.len() - 1)))
    }
}
