//! Turns the windows of a pass into reads of the source, and into a range of the target.

use engine_contract::value::calendar::DAY;
use engine_contract::{
    Bound, Compare, Error, Incremental, Literal, Mode, Notes, Range, Result, Selection, Shape, Type,
};
use engine_manifest::{Job, SqlTemplate, Window};

use super::observer::Observer;
use super::stored::Mark;
use super::windows::{Course, Windows, marks};
use super::{Part, Plan};
use crate::columns::{Columns, of_source};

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

    pub async fn plan(&self, observer: &mut Observer<'_>, course: &mut Course, mark: Mark) -> Result<Plan> {
        let Self { job, window, .. } = *self;
        let (written, link) = (window.column.as_deref().unwrap_or_default(), observer.link);
        // Such SQL picks its own rows, and the column, which may be an added one, only places them.
        let filters_itself = job.from.templates().any(SqlTemplate::uses_window);
        let column = match of_source(self.shape, "window.column", written) {
            Err(error) if filters_itself => {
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
        let day = |number: i64| Literal::Date(window.zone.wall(window.edge(number)).div_euclid(DAY) as i32);
        let select = |first: i64, last: i64, start: &Literal, end: &Literal| {
            let bounds =
                [Bound::new(&column.name, Compare::AtLeast, start), Bound::new(&column.name, Compare::Below, end)];
            let bounds = if filters_itself { Vec::new() } else { bounds.into() };
            Ok::<_, Error>(Selection { bounds, ..job.from.selection(&marks(window, link, first, last))? })
        };
        let rough = |number| if column.ty == Type::Date { day(number) } else { Literal::Instant(window.edge(number)) };
        let reads = |first, last| select(first, last, &rough(first), &rough(last)).map(Some);

        let each_alone = job.templates().any(SqlTemplate::uses_window);
        let mut windows = Windows {
            window,
            role: &job.common.role,
            mark: mark.clone(),
            each_alone,
            doubles: job.to.mode == Mode::Append,
        };
        let numbers = windows.next(observer, course, &reads).await?;
        let cuts: Vec<i64> = if each_alone || numbers.is_empty() {
            (numbers.start..=numbers.end).collect()
        } else {
            vec![numbers.start, numbers.end]
        };
        let edges: Vec<Literal> = match column.ty {
            Type::Date | Type::Instant { .. } => cuts.iter().copied().map(rough).collect(),
            _ => observer
                .walls(&Vec::from_iter(cuts.iter().map(|cut| window.edge(*cut))))
                .await?
                .into_iter()
                .map(Literal::Timestamp)
                .collect(),
        };
        let range = |first: usize, last: usize| {
            let labels = Some((window.label(cuts[first]), window.label(cuts[last])));
            (
                column.name.clone(),
                Range { start: edges[first].clone(), end: edges[last].clone(), until: Compare::Below, labels },
            )
        };
        let parts = (1..cuts.len()).map(|next| {
            Ok(Part {
                selection: select(cuts[next - 1], cuts[next], &edges[next - 1], &edges[next])?,
                marks: marks(window, link, cuts[next - 1], cuts[next]),
                check: (filters_itself && !job.to.mode.is_keyed()).then(|| range(next - 1, next)),
            })
        });
        Ok(Plan {
            parts: parts.collect::<Result<_>>()?,
            range: Some(range(0, cuts.len() - 1)),
            redoes: windows.were_loaded(&numbers, &mark),
            next: Some(windows.mark),
            ..Plan::default()
        })
    }
}
