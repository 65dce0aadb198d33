//! Marks that a user sets or resets by hand.

use engine_contract::value::calendar;
use engine_contract::{Error, Found, Literal, Mode, Result, Source};
use engine_manifest::{Job, SqlJob, Window, window_edge};

use super::cursor::Cursor;
use super::spans::Spans;
use super::{Mark, Observer, clock, incremental, journal, observe, sample_marks, stored};
use crate::job::Pass;
use crate::{design, script};

/// The windows before `value` are done, and the others due. Those that were loaded replace their rows.
fn of_windows(
    pass: &Pass<'_>,
    window: &Window,
    found: &Found,
    fingerprint: String,
    value: Option<&str>,
) -> Result<Mark> {
    let edge =
        value.map(|text| window_edge(text, window)).transpose().map_err(|(why, help)| Error::new(why).help(help))?;
    if edge.is_some_and(|edge| edge > calendar::now()) {
        pass.notes.warn("windows that have yet to end now count as done, and will not be loaded");
    }
    let old = found.mark.as_deref().and_then(|text| Mark::read(text).ok());
    let mut mark = Mark::new(fingerprint, Literal::Null);
    mark.done = Spans::of(window.edge(0), edge.unwrap_or(i64::MIN));
    mark.redo = old.map(|old| old.done.with(&old.redo).without(&mark.done)).unwrap_or_default();
    Ok(mark)
}

pub(crate) async fn given_to_job(
    pass: &Pass<'_>,
    job: &Job,
    found: &Found,
    source: &mut dyn Source,
    value: Option<&str>,
) -> Result<Option<Mark>> {
    if !found.exists || (found.table.is_none() && found.mark.is_none()) {
        let help = "run the job first; `from.start` or `window.first` says where it begins";
        return Err(Error::new("the job has loaded nothing that a mark could vouch for").help(help));
    }
    let fingerprint = stored::fingerprint(job, &pass.run.project.links[&job.from.link].link.identity());
    if let Some(window) = &job.common.window {
        return of_windows(pass, window, found, fingerprint, value).map(Some);
    }
    let mark = match value {
        Some(value) => Some(of_value(pass, job, found, source, fingerprint, value).await?),
        None => None,
    };
    if job.to.mode == Mode::Append {
        let due = if job.from.new_files.is_some() { "every file again" } else { "every row past the new mark" };
        pass.notes
            .warn(format!("the next run appends {due}, even one that the target has; `--full-refresh` doubles none"));
    }
    Ok(mark)
}

async fn of_value(
    pass: &Pass<'_>,
    job: &Job,
    found: &Found,
    source: &mut dyn Source,
    fingerprint: String,
    value: &str,
) -> Result<Mark> {
    let (link, notes) = (&pass.run.project.links[&job.from.link], &pass.notes);
    if job.from.follows_journal() {
        return journal::given(job, &Mark::new(fingerprint, Literal::Null), found, source, value).await;
    }
    let (shape, columns, _) = design::describe(pass, job, found, source, &sample_marks(job, link, found.typed)).await?;
    let mut observer = observe(job, link, source, notes)?;
    let last_run = match &columns.cursor {
        Some(column) => {
            Cursor { job, column, shape: &shape, columns: &columns, notes }
                .literal(&mut observer, "`--set`", value)
                .await?
        }
        None => Literal::Instant(clock::instant(&mut observer, value).await?),
    };
    let mut mark = Mark::new(fingerprint, last_run);
    mark.set_as = columns.cursor.map(|cursor| cursor.native.name);
    Ok(mark)
}

pub(crate) async fn given_to_script(
    pass: &Pass<'_>,
    job: &SqlJob,
    found: &Found,
    value: Option<&str>,
) -> Result<Option<Mark>> {
    let (link, fingerprint) = (&pass.run.project.links[&job.link], script::fingerprint(job).into());
    if let Some(window) = &job.common.window {
        return of_windows(pass, window, found, fingerprint, value).map(Some);
    }
    let Some(value) = value else { return Ok(None) };
    let mut source = link.link.source(pass.notes.clone()).await?;
    let instant =
        clock::instant(&mut Observer::new(incremental(source.as_mut())?, link, &pass.notes, false), value).await?;
    source.close().await;
    Ok(Some(Mark::new(fingerprint, Literal::Instant(instant))))
}
