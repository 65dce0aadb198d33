//! Decides what a pass of a job reads and how it loads that. `apply` carries the result out, and `plan` shows it.

use engine_contract::depot::Moment;
use engine_contract::file_options::Format;
use engine_contract::value::calendar;
use engine_contract::{
    Bound, Claim, Deletes, Destination, Error, FILE_COLUMN, Found, Literal, Load, Mode, Notes, Region, Result, Shape,
    Source, Splits, TableName, Type, Wanted, names,
};
use engine_manifest::spec::DeletePolicy;
use engine_manifest::{Job, Marks, OpenLink, Role, Work};

use crate::columns::Columns;
use crate::evolution;
use crate::job::Pass;
use crate::marks::{self, Observer, Plan, Reading};
use crate::resources::Permits;

/// Below this, more connections cost more than they gain.
pub(crate) const BYTES_A_SPLIT: u64 = 8 << 20;
pub(crate) const MOST_CHOSEN_SPLITS: usize = 8;

pub(crate) fn claim(pass: &Pass<'_>, work: &Work) -> Claim {
    let (common, job, settings) = (work.common(), work.moving(), &pass.run.settings);
    let nominal =
        || TableName { schema: None, name: format!("_engine_sql_{:016x}", names::stable_hash(&[common.state_id()])) };
    Claim {
        state_id: common.state_id().into(),
        run_id: settings.run_id.clone(),
        destination: job.map_or_else(|| Destination::Table(nominal()), |job| job.to.destination.clone()),
        storage: job.map(|job| job.to.storage.clone()).unwrap_or_default(),
        mode: match job {
            // A change of the mark must leave a file's rows where they are.
            _ if matches!(common.role, Role::Reopen(_) | Role::Mark(_)) => Mode::Append,
            Some(job) if pass.start.empty_first && can_replace(job) => Mode::Replace,
            _ => job.map_or(Mode::Append, |job| job.to.mode),
        },
        nominal: job.is_none(),
        rejects: job.is_some_and(|job| job.max_rejects > 0),
        once: settings.once && !matches!(common.role, Role::Reopen(_) | Role::Mark(_)),
    }
}

/// History and tombstones cannot be loaded again, `update` owns no rows, and a topic gives none back.
fn can_replace(job: &Job) -> bool {
    !matches!(job.to.mode, Mode::Scd2 | Mode::Update) && job.to.deletes != DeletePolicy::Soft && !job.to.is_topic()
}

/// Keeps a source of files from reading what the job has written.
pub(crate) fn shun_target(job: &Job, found: &Found, source: &mut dyn Source) {
    if let (Destination::Files(_), Some(inbox)) = (&job.to.destination, source.inbox()) {
        inbox.shun(&found.address);
    }
}

/// Fixes the source's snapshot. Also returns whether the source may have left out inferring its types.
pub(crate) async fn describe(
    pass: &Pass<'_>,
    job: &Job,
    found: &Found,
    source: &mut dyn Source,
    marks: &Marks,
) -> Result<(Shape, Columns, bool)> {
    let (selection, mut typed) = (job.from.selection(marks)?, found.typed);
    loop {
        let mut shape = source.begin(&selection, typed).await?;
        let flaw = shape.flaw.take();
        flaw.clone().filter(|_| job.max_rejects == 0).map_or(Ok(()), Err)?;
        if shape.sparse {
            evolution::complete(&mut shape.columns, job, found, &pass.notes).map_err(|error| match flaw {
                Some(flaw) => flaw.help("correct it: the job has no columns until it has a row that can be read"),
                None => error,
            })?;
            let lacks_json = match &job.to.destination {
                Destination::Files(files) => files.lacks_json(),
                Destination::Topic(topic) => topic.format != Format::Jsonl,
                Destination::Table(_) => false,
            };
            if lacks_json {
                // Otherwise a string would keep its quotes only beside values of other kinds.
                for column in shape.columns.iter_mut().filter(|column| column.ty == Type::Json) {
                    (column.ty, column.native.name) = (Type::TEXT, "text".into());
                }
            }
        }
        let mut columns = Columns::plan(job, &shape, found, &pass.start, marks)?;
        columns.inferred = evolution::inferred(job, &columns.incoming, found)?;
        columns.retyped = evolution::retyped(job, &columns, found)?;
        if !(typed && columns.gains_source_column) {
            return Ok((shape, columns, typed));
        }
        typed = false;
    }
}

pub(crate) struct Design<'a> {
    pub job: &'a Job,
    pub found: Found,
    pub shape: Shape,
    pub columns: Columns,
    pub plan: Plan,
    /// The claim's.
    pub mode: Mode,
}

impl<'a> Design<'a> {
    /// With no parts in its plan, no window or file is due.
    pub async fn new(
        pass: &mut Pass<'_>,
        job: &'a Job,
        mode: Mode,
        found: Found,
        source: &mut dyn Source,
    ) -> Result<Self> {
        let run = pass.run;
        if (found.mark.is_none() || pass.restarts()) && mode == Mode::Append {
            marks::refuse_orphans(job, &found.neighbours, &run.project)?;
        }
        if run.settings.full_refresh && mode == Mode::Append && job.to.is_topic() && found.columns.is_some() {
            return Err(Error::new("a topic cannot take its records back, so a refresh would add each row again")
                .help("delete the topic first; or, to send the rows again, run `engine state --reset`"));
        }
        if job.to.mode == Mode::Update && found.table.is_none() {
            return Err(Error::new("`update` changes only rows that exist, and there is no such table")
                .help("check `to.table`, or use `mode: upsert`"));
        }
        shun_target(job, &found, source);
        let reading = Reading::open(job, &run.project.links[&job.from.link], &found, source, pass).await?;
        let (shape, columns, plan) = if reading.idle {
            (Shape::default(), Columns::default(), reading.idle_plan())
        } else {
            let (shape, columns, typed) = describe(pass, job, &found, source, reading.marks()).await?;
            let plan = reading.plan(source, &shape, typed, &columns, pass).await?;
            (shape, columns, plan)
        };
        if plan.parts.is_empty() && run.settings.full_refresh && found.mark.is_some() {
            let unit = match job.from.new_files {
                Some(_) => "file",
                None if job.from.follows_journal() => "record",
                None => "window",
            };
            return Err(Error::new(format!("no {unit} can be loaded yet, so a refresh leaves the target as it is"))
                .help(format!("run it again once a {unit} is due")));
        }
        Ok(Self { job, found, shape, columns, plan, mode })
    }

    /// What the target is asked to do.
    pub async fn load(&mut self, pass: &Pass<'_>, source: &mut dyn Source) -> Result<Load> {
        let (run, job, notes, mut dropped) = (pass.run, self.job, &pass.notes, Vec::new());
        if let Some(table) = self.found.table.as_ref().filter(|_| pass.start.ahead_without.is_none()) {
            dropped = evolution::compare(
                self.found.columns.as_deref(),
                &mut self.columns.incoming,
                table,
                &job.from.origin,
                notes,
            )?;
        }
        if self.found.exists && (self.mode != Mode::Replace || (job.has_mark() && !run.settings.full_refresh)) {
            let [from, to] = [&job.from.link, &job.to.link].map(|name| run.project.links[name].kind.name);
            crate::retyping::check(job, &self.columns, from == to, notes)?;
        }
        let wanted = self.wanted(pass);
        // Staged lanes are the dearer kind, so they tell how many loaders there can be.
        let loaders = 1 + run.resources.more_lanes(job, wanted.count - 1, true, wanted.explicit).len();
        let now = self.now(&run.project.links[&job.from.link], source, notes).await?;
        let mut load = Load { dropped, loaders, ..self.plain_load(pass, now)? };
        // A row that changes between two readers' moments is met below the mark, and again past it.
        if load.key_is_unique
            && self.follows_cursor()
            && self.plan.parts.len() > 1
            && wanted.explicit
            && wanted.count > 1
        {
            let shared = source.share(&self.plan.parts[0].selection).await?;
            load.key_is_unique = shared.is_some_and(|shared| shared.moment != Moment::Own);
        }
        Ok(load)
    }

    /// The splits, and the lanes beside the first that read them.
    pub async fn split(
        &self,
        pass: &Pass<'_>,
        source: &mut dyn Source,
        staged: bool,
    ) -> Result<(Splits, Vec<Permits>)> {
        let wanted = self.wanted(pass);
        let mut lanes = pass.run.resources.more_lanes(self.job, wanted.count - 1, staged, wanted.explicit);
        let splits = match if wanted.explicit { wanted.count } else { 1 + lanes.len() } {
            1 => Splits::default(),
            count => source.split(&self.plan.parts[0].selection, &Wanted { count, staged, ..wanted }).await?,
        };
        lanes.truncate(splits.splits.len().saturating_sub(1));
        Ok((splits, lanes))
    }

    /// The bounds of each split, under `from.ranges`.
    pub async fn ranges(&self, pass: &Pass<'_>) -> Result<Option<Vec<Vec<Bound>>>> {
        let Wanted { count, by, .. } = self.wanted(pass);
        let name = by.as_ref().or(self.shape.key.first());
        let column = self.shape.columns.iter().find(|column| Some(&column.name) == name);
        let Some(keys) = &self.job.from.ranges else { return Ok(None) };
        let Some(column) = column.filter(|_| count > 1 || keys.query.is_some()) else {
            return Ok(Some(vec![Vec::new()]));
        };
        let link = &pass.run.project.links[&self.job.from.link];
        crate::ranges::cut((self.job, keys), link, &self.plan.overview()[0], column, count).await
    }

    /// Whether its mark is a value of the cursor, which this pass moves.
    pub fn follows_cursor(&self) -> bool {
        self.columns.cursor.is_some() && self.job.common.window.is_none() && self.job.common.role == Role::Apply
    }

    /// The rows of the whole source, if the pass reads them all.
    pub fn rough_rows(&self) -> Option<u64> {
        self.shape
            .rows
            .filter(|_| self.reads_whole_shape() && self.job.from.filter.is_none() && self.job.from.start.is_none())
    }

    /// The same in bytes, whatever its filter leaves out.
    pub fn rough_bytes(&self) -> u64 {
        self.shape.bytes.filter(|_| self.reads_whole_shape()).unwrap_or(0)
    }

    /// A journal describes only what is new.
    fn reads_whole_shape(&self) -> bool {
        self.plan.from_start || self.job.from.follows_journal()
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

    /// For one loader, and a table that does not change its columns.
    pub fn plain_load(&self, pass: &Pass<'_>, now: Literal) -> Result<Load> {
        let Self { job, columns, plan, .. } = self;
        let soft = columns.deleted_at;
        let mode = match self.mode {
            _ if pass.start.ahead_without.is_some() => Mode::Upsert,
            _ if plan.redoes && can_replace(job) && plan.keys.is_none() => Mode::Replace,
            mode => mode,
        };
        if plan.redoes && mode == Mode::Append && job.to.is_topic() {
            return Err(Error::new("windows that were sent are due again, and the topic would hold their rows twice")
                .help("use `mode: upsert`, or count them as done with `engine state --set`"));
        }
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
        let among = plan.replaced.first().map(|_| columns.position(FILE_COLUMN).map(|at| (at, plan.replaced.clone())));
        let deletes = mode.is_keyed()
            && (job.to.deletes != DeletePolicy::Ignore || prunes)
            && pass.start.ahead_without.is_none()
            && (removes || !plan.redoes);
        let keyed = job.to.mode != Mode::Append || job.to.is_topic();
        Ok(Load {
            mode,
            columns: columns.incoming.clone(),
            dropped: Vec::new(),
            key: if keyed { columns.key.clone() } else { Vec::new() },
            key_is_unique: keyed && columns.key_is_unique,
            cursor: columns.cursor_position(),
            order: plan.order,
            rows_move: range.is_some() && (job.to.mode.is_keyed() || (keyed && columns.key_is_unique)),
            region: Region { scope: columns.scope.clone(), range: range.transpose()?, among: among.transpose()? },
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

    pub fn wanted(&self, pass: &Pass<'_>) -> Wanted {
        let most = pass.run.resources.cores.min(MOST_CHOSEN_SPLITS);
        // What is new since the last run is a small part of the table, whatever the table's size.
        let bytes = self.shape.bytes.filter(|_| self.reads_whole_shape() && self.job.rate_limit.is_none());
        let by_size = bytes.map_or(1, |bytes| (bytes / BYTES_A_SPLIT).clamp(1, most as u64) as usize);
        let by = self.columns.split_by.clone();
        let count = self.job.parallelism.unwrap_or(if by.is_some() { most.max(2) } else { by_size });
        Wanted { count, explicit: self.job.parallelism.is_some() || by.is_some(), by, staged: false }
    }
}
