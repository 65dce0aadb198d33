//! Decides, key by key, what becomes of the old rows and the new ones. The rules are those of the SQL connectors.

use engine_contract::sorter::no_scratch;
use engine_contract::value::calendar::DAY;
use engine_contract::{Error, ErrorKind, Layout, Mode, Notes, Result, Sealed};

use super::entry::{Entry, NEVER, NEW, Side, Spot, Verdict, tombstone};
use super::scan::Old;
use super::{Desk, name_key};

const KEYS_SHOWN: usize = 5;
/// Tables that were built by hand often end their open versions in 2099 or 9999.
const DISTANT: i64 = 3650 * DAY;

/// The entries of one key.
#[derive(Default)]
struct Group {
    /// The latest new row.
    new: Option<Entry>,
    /// Another that is as late, and differs.
    rival: bool,
    in_keys: bool,
    old: Vec<Entry>,
}

struct Judge<'a> {
    desk: &'a mut Desk,
    layout: &'a Layout,
    /// The destination has columns that the job lacks.
    has_extras: bool,
    /// The time of the snapshot, and the least step, as the column of stamps holds them.
    now: i64,
    tick: i64,
    sealed: Sealed,
    unmatched: Vec<Spot>,
}

pub fn judge(desk: &mut Desk, layout: &Layout, old: &Old, notes: &Notes) -> Result<Sealed> {
    let mut entries = std::mem::take(&mut desk.entries).sorted().map_err(no_scratch)?;
    let tick = tombstone(&desk.load).map_or(1, |at| layout.fields[at].ty.tick());
    let now = desk.load.now.micros().map_or(0, |now| now - now.rem_euclid(tick));
    let has_extras = old.whole.fields.len() > old.width;
    let mut judge = Judge { desk, layout, has_extras, now, tick, sealed: Sealed::default(), unmatched: Vec::new() };
    while let Some(first) = entries.take().map_err(no_scratch)? {
        let (mut group, mut next) = (Group::default(), Some(first));
        while let Some(words) = next {
            judge.admit(&mut group, Entry::of_words(words))?;
            next = entries.take_if(|words| words[..2] == first[..2]).map_err(no_scratch)?;
        }
        judge.decide(group)?;
    }
    judge.conclude(notes)
}

impl Judge<'_> {
    fn rule(&mut self, entry: &Entry, verdict: Verdict) -> Result<()> {
        let (mut source, row) = entry.spot;
        if entry.side == Side::Old {
            let fate = &mut self.desk.fates[source as usize];
            (fate.changes, fate.dropped) = (true, fate.dropped + u64::from(matches!(verdict, Verdict::Drop)));
        } else {
            source += NEW;
        }
        self.desk.verdicts.add(verdict.words((source, row))).map_err(no_scratch)
    }

    fn admit(&mut self, group: &mut Group, entry: Entry) -> Result<()> {
        match (entry.side, group.new) {
            (Side::Key, _) => group.in_keys = true,
            (Side::Old, _) => group.old.push(entry),
            (Side::New, None) => group.new = Some(entry),
            (Side::New, Some(best)) if entry.rank > best.rank => {
                (group.new, group.rival) = (Some(entry), false);
                return self.rule(&best, Verdict::Drop);
            }
            (Side::New, Some(best)) => {
                group.rival |=
                    entry.rank == best.rank && (self.desk.load.cursor.is_none() || entry.content != best.content);
                return self.rule(&entry, Verdict::Drop);
            }
        }
        Ok(())
    }

    fn decide(&mut self, group: Group) -> Result<()> {
        let Desk { shelf, load, .. } = &*self.desk;
        match group.new {
            Some(new) if group.rival => {
                let key = name_key(shelf, load, self.layout, new.spot)?;
                Err(match load.cursor {
                    Some(_) => Error::new(format!("two different rows have the same key and the same cursor: {key}"))
                        .help("add columns to `to.key`"),
                    None => Error::of(ErrorKind::RepeatedKey, format!("two rows have the same key: {key}"))
                        .help("set `from.cursor` to a column that is loaded, so that the latest wins, or add columns to `to.key`"),
                })
            }
            Some(new) if load.mode == Mode::Scd2 => self.version(&new, &group.old),
            Some(new) => self.overwrite(&new, &group.old),
            None if load.deletes.is_none() => Ok(()),
            None if group.in_keys => self.keep(&group.old),
            None => group.old.iter().filter(|old| old.owned && old.ended == NEVER).try_for_each(|old| self.remove(old)),
        }
    }

    fn overwrite(&mut self, new: &Entry, old: &[Entry]) -> Result<()> {
        let mode = self.desk.load.mode;
        if old.is_empty() && mode == Mode::Update {
            self.sealed.unmatched += 1;
            self.unmatched.extend((self.unmatched.len() < KEYS_SHOWN).then_some(new.spot));
            return self.rule(new, Verdict::Drop);
        }
        self.sealed.written += 1;
        if matches!(old, [only] if only.content == new.content) {
            return self.rule(new, Verdict::Drop);
        }
        old.iter().enumerate().try_for_each(|(nth, old)| {
            self.rule(old, if nth == 0 && self.has_extras { Verdict::Bequeath(new.spot) } else { Verdict::Drop })
        })
    }

    /// `time`, unless the version began then or later.
    fn after_beginning(&self, old: &Entry, time: i64) -> i64 {
        time.max(old.valid_from.saturating_add(self.tick))
    }

    fn version(&mut self, new: &Entry, old: &[Entry]) -> Result<()> {
        let open = || old.iter().filter(|old| old.ended == NEVER);
        if open().any(|old| old.content == new.content) {
            return self.rule(new, Verdict::Drop);
        }
        let mut begins = open().fold(new.valid_from, |time, old| self.after_beginning(old, time));
        // A row that returns with its old stamp begins now.
        if let Some(ended) = old.iter().map(|old| old.ended).max().filter(|ended| *ended > begins) {
            if ended > self.now + DISTANT {
                let name = tombstone(&self.desk.load).map_or("", |at| &self.layout.fields[at].name);
                return Err(Error::new(format!("the table has versions whose `{name}` lies in the distant future"))
                    .help(format!("an open version has NULL there: set `{name}` to NULL in those rows")));
            }
            begins = ended.max(self.now);
        }
        self.sealed.written += 1;
        open()
            .chain((begins != new.valid_from).then_some(new))
            .try_for_each(|row| self.rule(row, Verdict::Stamp(begins)))
    }

    /// The source has the key, though the load has not.
    fn keep(&mut self, old: &[Entry]) -> Result<()> {
        if old.iter().any(|old| old.ended == NEVER) {
            return Ok(());
        }
        self.sealed.missing += 1;
        let returns = self.desk.load.history.is_none();
        old.iter().filter(|_| returns).try_for_each(|old| self.rule(old, Verdict::Stamp(NEVER)))
    }

    fn remove(&mut self, old: &Entry) -> Result<()> {
        self.sealed.deleted += 1;
        let stamp = tombstone(&self.desk.load).map(|_| self.after_beginning(old, self.now));
        self.rule(old, stamp.map_or(Verdict::Drop, Verdict::Stamp))
    }

    fn conclude(self, notes: &Notes) -> Result<Sealed> {
        let (Desk { shelf, load, keys, rows, .. }, Sealed { deleted, unmatched, .. }) = (&*self.desk, &self.sealed);
        let (deleted, unmatched) = (*deleted, *unmatched);
        if deleted > 0
            && keys.unwrap_or(*rows) == 0
            && load.deletes.as_ref().is_some_and(|deletes| !deletes.allow_empty)
        {
            return Err(Error::new(format!("the source is empty, so `to.deletes` would remove all {deleted} rows"))
                .help("check the source and `from.where`; if it is meant to be empty, set `to.allow_empty: true`"));
        }
        if unmatched > 0 {
            let keys = self.unmatched.iter().map(|spot| name_key(shelf, load, self.layout, *spot));
            let (keys, more) =
                (keys.collect::<Result<Vec<_>>>()?.join("; "), if unmatched > KEYS_SHOWN as u64 { "; …" } else { "" });
            notes.warn(format!("{unmatched} row(s) matched no row of the target, and were not written: {keys}{more}"));
        }
        Ok(self.sealed)
    }
}
