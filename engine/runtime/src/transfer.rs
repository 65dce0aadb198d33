//! One pass of a job that moves rows, up to its publish, which it asks for only with a receipt for every task.

use std::sync::PoisonError;

use engine_contract::fault::{self, Point};
use engine_contract::value::calendar;
use engine_contract::{
    Claim, Deletes, Error, Literal, Load, Loader, Mode, Notes, Publish, Region, Result, Shape, Source, Splits, Wanted,
};
use engine_manifest::spec::DeletePolicy;
use engine_manifest::{Job, OpenLink, Role, SqlTemplate};

use crate::careful::{Careful, KeyLoader};
use crate::columns::Columns;
use crate::evolution;
use crate::executor::Executor;
use crate::job::{Found, Pass, Ready};
use crate::mapping::Mapping;
use crate::marks::{self, Observer, Plan, Reading};
use crate::relay::{Context, Rejects};
use crate::task::{Done, Task};

/// Below this, more connections cost more than they gain.
const BYTES_A_SPLIT: u64 = 8 << 20;
const MOST_CHOSEN_SPLITS: usize = 8;

pub(crate) async fn prepare(pass: &mut Pass<'_>, job: &Job) -> Result<Ready> {
    let (run, notes) = (pass.run, pass.notes.clone());
    let (from, to) = (&run.project.links[&job.from.link], &run.project.links[&job.to.link]);
    let claim = Claim {
        state_id: job.common.state_id().into(),
        run_id: run.settings.run_id.clone(),
        destination: job.to.destination.clone(),
        mode: if pass.start.empty_first && can_replace(job) { Mode::Replace } else { job.to.mode },
        nominal: false,
        rejects: job.max_rejects > 0,
    };
    if let Role::Reopen(spans) = &job.common.role {
        let found = pass.claim(to, &claim).await?;
        let previous = marks::previous(job, from, found.mark.as_deref())?;
        return marks::reopen(pass, previous, spans, found.columns).await;
    }
    let (found, source) = tokio::join!(pass.claim(to, &claim), from.link.source(notes.clone()));
    let (found, mut source) = (found?, source?);
    fault::hit(Point::ClaimDone)?;

    run.rivals.lock().unwrap_or_else(PoisonError::into_inner).admit(job, &found.address)?;
    if (found.mark.is_none() || pass.restarts()) && claim.mode == Mode::Append {
        marks::refuse_orphans(job, &found.neighbours, &run.project)?;
    }
    if job.to.mode == Mode::Update && found.table.is_none() {
        return Err(Error::new("`update` changes only rows that exist, and there is no such table")
            .help("check `to.table`, or use `mode: upsert`"));
    }
    let reading = Reading::open(job, from, &found, source.as_mut(), pass).await?;
    let (selection, mut typed) = (reading.selection_to_describe()?, found.typed);
    let mut shape = source.begin(&selection, typed).await?;
    let mut columns = Columns::plan(job, &shape, found.table.as_ref(), &pass.start, reading.marks())?;
    if columns.gains_source_column {
        // The source may have left out inferring its types.
        typed = false;
        shape = source.begin(&selection, typed).await?;
        columns = Columns::plan(job, &shape, found.table.as_ref(), &pass.start, reading.marks())?;
    }
    let plan = reading.plan(source.as_mut(), &shape, typed, &columns, pass).await?;
    if plan.parts.is_empty() {
        source.close().await;
        if pass.restarts() && found.mark.is_some() {
            return Err(Error::new("no window can be loaded yet, so the refresh left the target as it was")
                .help("run it again once a window is due"));
        }
        return marks::publish_alone(pass, found.table.is_some().then_some(plan.next).flatten(), found.columns).await;
    }
    Transfer { job, found, shape, columns, plan, mode: claim.mode }.run(pass, source).await
}

/// History and tombstones cannot be loaded again, and `update` owns no rows.
fn can_replace(job: &Job) -> bool {
    !matches!(job.to.mode, Mode::Scd2 | Mode::Update) && job.to.deletes != DeletePolicy::Soft
}

struct Transfer<'a> {
    job: &'a Job,
    found: Found,
    shape: Shape,
    columns: Columns,
    plan: Plan,
    mode: Mode,
}

impl Transfer<'_> {
    async fn run(mut self, pass: &mut Pass<'_>, mut source: Box<dyn Source>) -> Result<Ready> {
        let (run, job, notes) = (pass.run, self.job, pass.notes.clone());
        let (from, to) = (&run.project.links[&job.from.link], &run.project.links[&job.to.link]);
        let goes_ahead = pass.start.ahead_without.is_some();
        let mut remembered = self.found.columns.take();
        let mut dropped = Vec::new();
        if let Some(table) = self.found.table.as_ref().filter(|_| !goes_ahead) {
            dropped =
                evolution::compare(remembered.as_deref(), &mut self.columns.incoming, table, &job.from.origin, &notes)?;
        }
        if !goes_ahead {
            remembered = Some(evolution::remember(&self.columns.incoming)?);
        }
        let wanted = self.wanted(pass);
        // Staged lanes are the dearer kind, so they tell how many loaders there can be.
        let loaders = 1 + run.resources.more_lanes(job, wanted.count - 1, true, wanted.explicit).len();
        let now = self.now(from, source.as_mut(), &notes).await?;
        let load = Load { dropped, loaders, ..self.load(pass, now)? };
        let mut prepared = pass.target()?.prepare(&load).await?;
        fault::hit(Point::LoadPrepared)?;
        prepared.native &= !pass.careful;
        let staging = prepared.staging.take().filter(|_| !pass.careful);
        let mapping = self.columns.mapping(&prepared, job, &from.policy, &notes)?;

        let mut lanes = run.resources.more_lanes(job, wanted.count - 1, staging.is_some(), wanted.explicit);
        let count = if wanted.explicit { wanted.count } else { 1 + lanes.len() };
        let Splits { splits, snapshot } = match count {
            1 => Splits::default(),
            _ => {
                source
                    .split(&self.plan.parts[0].selection, &Wanted { count, staged: staging.is_some(), ..wanted })
                    .await?
            }
        };
        let tasks = self.tasks(splits, &mapping, &load.now)?;
        pass.report.splits = pass.report.splits.max(tasks.len());
        lanes.truncate(tasks.len() - 1);

        let rejects = Rejects::new(job.max_rejects, pass.report.rows_rejected);
        let context = Context::new(job, &run.resources.budget, &rejects);
        let executor = Executor {
            from: from.link.clone(),
            to: to.link.clone(),
            snapshot,
            staging,
            context: context.clone(),
            notes: notes.clone(),
        };
        let (careful, target) = (pass.careful, pass.target()?);
        let mut wrapped = Careful { target, context: &context };
        let loader: &mut dyn Loader = if careful { &mut wrapped } else { wrapped.target };
        let Done { receipts, rows_read, sifted } = executor.run(tasks, source.as_mut(), loader, lanes).await?;
        if prepared.wants_keys {
            let keys = self.plan.keys.as_ref().unwrap_or(&self.plan.parts[0]);
            let mapping = mapping.only(&self.columns.key)?;
            let task = Task { steps: vec![mapping.step(keys, &load.now)?], layout: mapping.layout };
            task.run(source.as_mut(), &mut KeyLoader(pass.target()?), &context.for_keys()).await?;
        }
        source.close().await;
        let rows_read = rows_read + sifted.set_aside;
        pass.report.rows_read += rows_read;
        fault::hit(Point::LoadDone)?;

        let guarded = job.to.deletes != DeletePolicy::Ignore && !job.to.allow_empty;
        if guarded && load.replaces_all() && self.found.table.is_some() && rows_read == 0 {
            return Err(Error::new("the source is empty, so the refresh would remove all rows")
                .help("check the source and `from.where`; if it is meant to be empty, set `to.allow_empty: true`"));
        }
        let taken: u64 = receipts.iter().map(|receipt| receipt.rows).sum();
        if !load.mode.is_keyed() && load.key.is_empty() && !careful && taken + sifted.set_aside < rows_read {
            notes.warn(format!(
                "the target counted {taken} of {rows_read} rows; a trigger has dropped or diverted the others"
            ));
        }
        let (could_reread, redoes) = (self.could_reread(pass), self.plan.redoes);
        let mark = if goes_ahead { self.found.mark } else { self.plan.next_mark(&sifted, &notes)? };
        let mut sealed = pass.target()?.seal(&receipts).await?;
        fault::hit(Point::PublishSealed)?;
        if sealed.missing > 0 && could_reread {
            notes.warn(format!(
                "{} row(s) that the target lacks lie behind the mark, so every row was read again",
                sealed.missing
            ));
            (pass.reread, pass.report.rows_read) = (true, pass.report.rows_read - rows_read);
            return Ok(Ready { more: true, ..Ready::default() });
        }
        if sealed.missing > 0 && !redoes && job.from.start.is_none() && job.to.mode != Mode::Update && !pass.reread {
            notes.warn(format!(
                "{} key(s) of the source have no row in the target; for a rejected row or one that came back with an old cursor, use `engine backfill`",
                sealed.missing
            ));
        }
        rejects.add(std::mem::take(&mut sealed.rejects))?;
        let rejects = if goes_ahead { Vec::new() } else { rejects.take() };
        let publish = Publish { mark, columns: remembered, rejects, rows_read, rows_written: sealed.written };
        Ok(Ready { publish: Some(publish), sealed, more: pass.course.has_more() })
    }

    /// Whether every key of the source ought to be in the target by now.
    fn could_reread(&self, pass: &Pass<'_>) -> bool {
        let Job { from, to, max_rejects, .. } = self.job;
        let leaves_rows_out =
            from.start.is_some() || *max_rejects > 0 || from.templates().any(SqlTemplate::uses_this_run);
        !leaves_rows_out && to.mode != Mode::Update && !self.plan.from_start && !self.plan.redoes && !pass.reread
    }

    /// The source's time, in the form of the job's stamps, where it has any.
    async fn now(&self, link: &OpenLink, source: &mut dyn Source, notes: &Notes) -> Result<Literal> {
        match (source.incremental(), self.columns.stamp_is_zoned) {
            (_, None) => Ok(Literal::Null),
            (None, _) => Ok(Literal::Instant(calendar::now())),
            (Some(source), Some(zoned)) => {
                let mut observer = Observer::new(source, link, notes, true);
                let now = observer.source.clock().await?.now;
                Ok(if zoned { Literal::Instant(now) } else { Literal::Timestamp(observer.raw_walls(&[now]).await?[0]) })
            }
        }
    }

    fn load(&self, pass: &Pass<'_>, now: Literal) -> Result<Load> {
        let Self { job, columns, plan, .. } = self;
        let soft = columns.deleted_at;
        let mode = match self.mode {
            _ if pass.start.ahead_without.is_some() => Mode::Upsert,
            _ if plan.redoes && can_replace(job) && plan.keys.is_none() => Mode::Replace,
            mode => mode,
        };
        // A backfill removes the rows of its range that have vanished, by key where it has the keys.
        let prunes = plan.redoes && (soft.is_some() || (mode == Mode::Upsert && plan.keys.is_some()));
        let removes = mode == Mode::Replace || prunes;
        if removes
            && job.to.mode != Mode::Replace
            && plan.redoes
            && job.to.scope.is_empty()
            && !self.found.neighbours.is_empty()
        {
            let other = &self.found.neighbours[0];
            return Err(Error::new(format!(
                "job `{other}` writes this table too, and replacing a range would delete its rows"
            ))
            .help("give each job its own `to.scope`"));
        }
        let range = plan
            .range
            .clone()
            .filter(|_| removes && !pass.start.empty_first)
            .map(|(column, range)| columns.position(&column).map(|at| (at, range)));
        let deletes = mode.is_keyed()
            && (job.to.deletes != DeletePolicy::Ignore || prunes)
            && pass.start.ahead_without.is_none()
            && (removes || !plan.redoes);
        let keyed = job.to.mode != Mode::Append;
        Ok(Load {
            mode,
            columns: columns.incoming.clone(),
            dropped: Vec::new(),
            key: if keyed { columns.key.clone() } else { Vec::new() },
            key_is_unique: keyed && columns.key_is_unique,
            cursor: columns.cursor_position(),
            order: plan.order,
            rows_move: range.is_some() && (job.to.mode.is_keyed() || (keyed && columns.key_is_unique)),
            region: Region { scope: columns.scope.clone(), range: range.transpose()? },
            // A row that is rejected is still in the source.
            deletes: deletes.then_some(Deletes {
                soft,
                own_keys: plan.keys.is_some() || job.max_rejects > 0,
                allow_empty: job.to.allow_empty || plan.redoes,
            }),
            history: columns.history,
            now,
            careful: pass.careful.then_some(job.max_rejects),
            bytes: self.shape.bytes.filter(|_| plan.from_start),
            loaders: 1,
        })
    }

    fn wanted(&self, pass: &Pass<'_>) -> Wanted {
        let most = pass.run.resources.cores.min(MOST_CHOSEN_SPLITS);
        // What is new since the last run is a small part of the table, whatever the table's size.
        let bytes = self.shape.bytes.filter(|_| self.plan.from_start && self.job.rate_limit.is_none());
        let by_size = bytes.map_or(1, |bytes| (bytes / BYTES_A_SPLIT).clamp(1, most as u64) as usize);
        let by = self.columns.split_by.clone();
        let count = self.job.parallelism.unwrap_or(if by.is_some() { most.max(2) } else { by_size });
        Wanted { count, explicit: self.job.parallelism.is_some() || by.is_some(), by, staged: false }
    }

    /// The first part is split. The others, and the rows at the marks, go with its last split.
    fn tasks(&self, splits: Vec<engine_contract::Token>, mapping: &Mapping<'_>, now: &Literal) -> Result<Vec<Task>> {
        let steps = self.plan.parts.iter().map(|part| mapping.step(part, now));
        let mut steps = steps.collect::<Result<Vec<_>>>()?;
        let first = steps.remove(0);
        steps.extend(self.plan.edge_steps(&first));
        let splits = if splits.is_empty() { vec![None] } else { splits.into_iter().map(Some).collect() };
        let task = |split| {
            let mut step = first.clone();
            step.read.split = split;
            Task { steps: vec![step], layout: mapping.layout.clone() }
        };
        let mut tasks: Vec<Task> = splits.into_iter().map(task).collect();
        tasks.last_mut().into_iter().for_each(|last| last.steps.append(&mut steps));
        Ok(tasks)
    }
}
