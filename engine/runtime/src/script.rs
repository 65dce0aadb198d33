//! One pass of a `sql` job, up to its publish.

use engine_contract::fault::{self, Point};
use engine_contract::{Claim, Destination, Literal, Mode, Publish, Result, Sealed, TableName, names};
use engine_manifest::{Marks, Role, SqlJob, SqlTemplate};

use crate::job::{Pass, Ready};
use crate::marks::{self, Mark, Observer, Windows};

pub(crate) async fn prepare(pass: &mut Pass<'_>, job: &SqlJob) -> Result<Ready> {
    let (run, common) = (pass.run, &job.common);
    let link = &run.project.links[&job.link];
    let name = format!("_engine_sql_{:016x}", names::stable_hash(&[common.state_id()]));
    let claim = Claim {
        state_id: common.state_id().into(),
        run_id: run.settings.run_id.clone(),
        destination: Destination::Table(TableName { schema: None, name }),
        mode: Mode::Append,
        nominal: true,
        rejects: false,
    };
    let found = pass.claim(link, &claim).await?;
    fault::hit(Point::ClaimDone)?;
    // Statements are edited freely, so all that a mark has to match is its kind.
    let fingerprint = if common.window.is_some() { "windows" } else { "clock" };
    let stored = found.mark.as_deref().filter(|_| !run.settings.full_refresh && job.needs_clock());
    let previous = stored.map(|text| Mark::parse(text, fingerprint)).transpose()?;
    if let Role::Reopen(spans) = &common.role {
        return marks::reopen(pass, previous, spans, None).await;
    }

    let (mut each, mut next, mut more) = (vec![Marks::new(&Literal::Null, &Literal::Null)], None, false);
    if job.needs_clock() {
        let (mut source, notes) = (link.link.source(pass.notes.clone()).await?, pass.notes.clone());
        // Statements cannot be assumed to be safe to run twice.
        let mut observer = Observer::new(marks::incremental(source.as_mut())?, link, &notes, false);
        observer.script = job.scripts.iter().map(SqlTemplate::text).collect();
        let mark = previous.clone().unwrap_or_else(|| Mark::new(fingerprint.into(), Literal::Null));
        if let Some(window) = &common.window {
            let mut windows = Windows { window, role: &common.role, mark, each_alone: true, doubles: false };
            let numbers = windows.next(&mut observer, &mut pass.course, &|_, _| Ok(None)).await?;
            each = numbers.map(|number| marks::window_marks(window, link, number, number + 1)).collect();
            (next, more) = (Some(windows.mark), pass.course.has_more());
        } else {
            let remembers = job.scripts.iter().any(SqlTemplate::uses_last_run);
            let reading = marks::Timed { start: None, lookback: None, ready_since: pass.start.ready_since, remembers };
            let (marks, mark) = reading.marks(&mut observer, mark, &|_| Ok(None)).await?;
            pass.course.stop_at(mark.horizon());
            (each, next) = (vec![marks], remembers.then_some(mark));
        }
        source.close().await;
    }
    let scripts = each.iter().flat_map(|marks| job.scripts.iter().map(|script| script.render(marks)));
    let scripts: Vec<_> = scripts.collect::<Result<_>>()?;
    let written = pass.target()?.execute(&scripts).await?;
    fault::hit(Point::PublishSealed)?;
    let publish =
        Publish { mark: next.map(|mark| mark.text()).transpose()?, rows_written: written, ..Publish::default() };
    Ok(Ready { publish: Some(publish), sealed: Sealed::of(written), more })
}
