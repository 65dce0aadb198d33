//! Asks a source what its clocks show, and how far its open transactions let a mark move.
//!
//! Why it is safe: a candidate is taken first, then the open transactions are listed, and the snapshot comes last. A row
//! at or below the candidate belongs to a transaction that had ended, and is in the snapshot, or to one that is listed.

use engine_contract::value::calendar::{DAY, SECOND};
use engine_contract::{Column, Error, Incremental, Literal, Notes, Result, Selection, Watch, Writer};
use engine_manifest::OpenLink;

use super::stored::Pending;

const MOST_PENDING: usize = 8;
/// A transaction that has written to the table may have given its rows any stamp this old.
const RECENT: i64 = 2 * DAY;
/// Clocks change on a multiple of this, and go back by at most four of them.
const HALF_HOUR: i64 = 1800 * SECOND;
const INSTANTS_A_QUERY: usize = 500;

pub(crate) struct Observer<'a> {
    pub source: &'a mut dyn Incremental,
    pub link: &'a OpenLink,
    pub notes: &'a Notes,
    /// The job can load a row now and again later. Otherwise it leaves recent rows for the next run.
    pub rereads: bool,
    /// The statements of a `sql` job.
    pub script: String,
}

/// What a job reads if its mark moves to this value, and `last_run` in that SQL.
pub(crate) type Passing<'a> = &'a (dyn Fn(&Literal) -> Result<(Option<Selection>, Literal)> + Sync);

/// Why a candidate cannot become the mark yet.
pub(super) struct Held {
    /// The highest candidate of an earlier run that is safe by now.
    pub settled: Option<Literal>,
    pub pending: Vec<Pending>,
    pub writers: Vec<Writer>,
    /// The instant before which the source's clock can stamp no further row, if that is known.
    pub before: Option<i64>,
    /// When `settled` was the highest value.
    settled_at: Option<i64>,
    now: i64,
}

impl Held {
    /// The instant before which no stamp can join the committed rows.
    pub fn quiet_before(&self) -> Option<i64> {
        let writing = self.writers.iter().any(|writer| writer.writing);
        self.before.map(|before| if writing { before.min(self.now - RECENT) } else { before })
    }

    /// The instant up to which the target is complete. A job that leaves committed rows out knows less.
    pub fn horizon(&self, leaves_rows: bool) -> i64 {
        let quiet = (!leaves_rows).then(|| self.quiet_before().unwrap_or(self.now - RECENT));
        quiet.max(self.settled_at).unwrap_or(i64::MIN)
    }
}

impl<'a> Observer<'a> {
    pub fn new(source: &'a mut dyn Incremental, link: &'a OpenLink, notes: &'a Notes, rereads: bool) -> Self {
        Self { source, link, notes, rereads, script: String::new() }
    }

    /// What the clocks of the source's zone-less columns show at these instants.
    pub async fn raw_walls(&mut self, instants: &[i64]) -> Result<Vec<i64>> {
        if let Some(zone) = &self.link.timezone {
            return Ok(instants.iter().map(|instant| zone.wall(*instant)).collect());
        }
        let mut walls = Vec::new();
        for instants in instants.chunks(INSTANTS_A_QUERY) {
            walls.extend(self.source.wall_clock(instants).await?);
        }
        Ok(walls)
    }

    /// The same, but never falling: where clocks go back, it stands at the start of the repeated time until that is over.
    pub async fn walls(&mut self, instants: &[i64]) -> Result<Vec<i64>> {
        let walls =
            self.raw_walls(&Vec::from_iter(instants.iter().flat_map(|instant| and_soon_after(*instant)))).await?;
        Ok(walls.chunks(5).filter_map(|walls| walls.iter().copied().min()).collect())
    }

    /// When those clocks show `wall`.
    pub async fn instant(&mut self, wall: i64) -> Result<i64> {
        let mut instant = wall;
        for _ in 0..2 {
            instant = instant.saturating_add(wall.saturating_sub(self.raw_walls(&[instant]).await?[0]));
        }
        Ok(instant)
    }

    async fn look(
        &mut self,
        passing: Passing<'_>,
        value: &Literal,
        cursor: Option<&Column>,
        among: Option<&[String]>,
    ) -> Result<engine_contract::Writers> {
        let (selection, last) = passing(value)?;
        let marks = (last != Literal::Null).then_some((&last, value));
        self.source.writers(Watch { selection: selection.as_ref(), script: &self.script, cursor, marks, among }).await
    }

    /// Whether none of these transactions can still commit a row up to `value`.
    pub(super) async fn is_clear(
        &mut self,
        passing: Passing<'_>,
        value: &Literal,
        cursor: Option<&Column>,
        writers: &[String],
    ) -> Result<bool> {
        Ok(self.look(passing, value, cursor, Some(writers)).await?.open.is_empty())
    }

    /// `None` if the mark may move to `candidate`. The source has no snapshot afterwards.
    pub(super) async fn hold(
        &mut self,
        passing: Passing<'_>,
        candidate: &Literal,
        cursor: Option<&Column>,
        earlier: &[Pending],
    ) -> Result<Option<Held>> {
        let (found, lag) = (self.look(passing, candidate, cursor, None).await?, self.link.safety_lag);
        if let Some(why) = &found.unordered {
            if !self.rereads {
                return Err(Error::new(format!("`append` would lose rows: {why}")).help(
                    "change the sequence, use a time as the cursor, or use `mode: upsert` with `from.lookback`",
                ));
            }
            self.notes.warn(format!("{why}; until then only `from.lookback` catches a row with a lower id"));
        }
        if let Some(why) = found.blind.as_ref().filter(|_| lag.is_none()) {
            self.notes.warn(format!(
                "{why}, so open transactions cannot be seen and a row that commits late can be missed; \
                 set `safety_lag` on link `{}`, or `from.lookback`",
                self.link.policy.link
            ));
        }
        if found.open.is_empty() && lag.is_none() && (found.replayed.is_none() || cursor.is_some()) {
            return Ok(None);
        }
        let now = self.source.clock().await?.now;
        let aged = found.replayed.unwrap_or(now) - lag.unwrap_or(0);
        let mut passed = earlier.len();
        while let Some(Pending { value, seen_at, writers }) = passed.checked_sub(1).map(|last| &earlier[last]) {
            if *seen_at <= aged && (found.open.is_empty() || self.is_clear(passing, value, cursor, writers).await?) {
                break;
            }
            passed -= 1;
        }
        // The oldest are the nearest to being safe.
        let mut pending: Vec<Pending> = earlier[passed..].iter().take(MOST_PENDING - 1).cloned().collect();
        pending.push(Pending {
            value: candidate.clone(),
            seen_at: now,
            writers: found.open.iter().map(|writer| writer.id.clone()).collect(),
        });
        let before = found.open.iter().try_fold(aged, |before, writer| Some(before.min(writer.began?)));
        Ok(Some(Held {
            settled: earlier[..passed].last().map(|earlier| earlier.value.clone()),
            settled_at: earlier[..passed].last().map(|earlier| earlier.seen_at),
            now,
            pending,
            writers: found.open,
            before,
        }))
    }

    /// Says why `what` stays behind. A lag that only costs a second read is not worth a word.
    pub(super) fn report(&self, held: &Held, what: &str) {
        let cause = match &held.writers[..] {
            [] if self.rereads => return,
            [] => "the link's `safety_lag`, or a replica's delay,".into(),
            [writer] => format!("{}, which is still open,", writer.shown),
            [writer, others @ ..] => format!("{}, with {} more that are still open,", writer.shown, others.len()),
        };
        let fate = if self.rereads { "loaded now, and read again by the next run" } else { "left for the next run" };
        self.notes.warn(format!("{cause} holds back {what}; recent rows are {fate}"));
    }
}

fn and_soon_after(instant: i64) -> [i64; 5] {
    std::array::from_fn(|step| {
        if step == 0 { instant } else { (instant.div_euclid(HALF_HOUR) + step as i64).saturating_mul(HALF_HOUR) }
    })
}

/// An instant for a job's SQL, where the session cannot be given the link's zone. It bounds rows from above if `last`.
pub(super) fn in_sql(link: &OpenLink, instant: i64, last: bool) -> Literal {
    match link.timezone.as_ref().filter(|_| !link.kind.zoned_sessions && ![i64::MIN, i64::MAX].contains(&instant)) {
        Some(zone) => {
            let walls = and_soon_after(instant + i64::from(last)).map(|instant| zone.wall(instant));
            Literal::Timestamp(walls.into_iter().min().unwrap_or(instant) - i64::from(last))
        }
        None => Literal::Instant(instant),
    }
}
