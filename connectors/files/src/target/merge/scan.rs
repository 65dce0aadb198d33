//! Reads of each old file as few columns as tell whether its rows matter to a merge.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::batch::digest;
use engine_contract::sorter::no_scratch;
use engine_contract::{Batch, Cells, Compare, Error, Layout, Load, Mode, Notes, Policy, Region, Result, Type, Value};

use super::entry::{Entry, NEVER, Side, Verdict, compared, tombstone};
use super::{Desk, Fate, Merge, cut_short};
use crate::condition::stands;
use crate::formats::{self, Outlet, spell};
use crate::partition;
use crate::source::{Given, Member, place_of, respelled};
use crate::spec::traits;
use crate::target::place::{Held, Place};
use crate::target::scheme::Scheme;

/// How the old files are read.
pub struct Old {
    /// Every column, by the target's names and types.
    pub whole: Arc<Layout>,
    /// How many of them the job brings.
    pub width: usize,
    data: Vec<usize>,
    partition: Vec<usize>,
}

/// A file, and one of its columns that the destination lacks, if it has any.
pub type Described = (Member, Option<String>);

impl Old {
    pub fn new(place: &Place, scheme: &Scheme, incoming: &Layout) -> Self {
        let has_types = place.registered.is_some() || traits(place.codec.format).typed;
        let mut whole = Layout { policy: Policy::default(), ..scheme.whole(incoming) };
        whole.columns = whole.fields.iter().map(|field| formats::column(&field.name, field.ty)).collect();
        for field in &mut whole.fields {
            // Rows that were appended may have no key.
            field.nullable = true;
            // Files of text are read in the types of the new rows, which must not make 123 of an old `00123`.
            field.limits.as_written = !has_types && field.ty != Type::Bytes;
        }
        Self {
            whole: whole.into(),
            width: incoming.fields.len(),
            data: scheme.data.clone(),
            partition: scheme.partition.clone(),
        }
    }

    pub async fn member(&self, place: &Place, held: &Held, notes: &Notes) -> Result<Option<Described>> {
        let (columns, mut codec) = (&self.whole.columns, place.codec_of(&held.file));
        let values = partition::pairs(Path::new(place.folder_of(&held.name))).into_iter().map(|(_, value)| value);
        let given: Given = self.partition.iter().map(|at| columns[*at].name.clone()).zip(values).collect();
        for (at, (name, text)) in self.partition.iter().zip(&given).filter(|_| place.registered.is_none()) {
            if let Some(text) = text.as_ref().filter(|text| respelled(&columns[*at], text).as_ref() != Some(text)) {
                return Err(Error::new(format!(
                    "the folder `{name}={text}` is not how a value of type {} is spelled",
                    columns[*at].native.name
                ))
                .help(format!(
                    "rename the folder; or if the engine did not write the target, set `to.types: {{ {name}: text }}`"
                )));
            }
        }
        codec.read_back(self.data.iter().map(|at| (columns[*at].name.clone(), spell(columns[*at].ty))).collect());
        let described = Member::under(columns, (held.file.clone(), codec), given, notes).await?;
        // A table no longer shows a column that it has lost.
        let is_foreign = |name: &String| place_of(name, columns).is_none() && place.registered.is_none();
        Ok(described.map(|(member, own)| (member, own.into_iter().map(|column| column.name).find(is_foreign))))
    }
}

fn region_columns(Region { scope, range, among }: &Region) -> impl Iterator<Item = usize> {
    scope.iter().map(|(at, _)| *at).chain(range.iter().map(|(at, _)| *at)).chain(among.iter().map(|(at, _)| *at))
}

fn owns<'a>(load: &Load, cell: impl Fn(usize) -> Value<'a>) -> Result<bool> {
    let is = |at: usize, compare, value| {
        Ok::<_, Error>(stands(&load.columns[at].name, cell(at), compare, value)? == Some(true))
    };
    for (at, value) in &load.region.scope {
        if !is(*at, Compare::Equal, value)? {
            return Ok(false);
        }
    }
    if let Some((at, texts)) = &load.region.among
        && !texts.iter().any(|text| cell(*at) == Value::Text(text))
    {
        return Ok(false);
    }
    Ok(match &load.region.range {
        None => true,
        Some((at, range)) if range.labels.is_some() => range.holds(cell(*at)),
        Some((at, range)) => is(*at, Compare::AtLeast, &range.start)? && is(*at, range.until, &range.end)?,
    })
}

/// One read of one file.
#[derive(Clone)]
struct Reading {
    layout: Arc<Layout>,
    /// The positions of its columns in a whole batch.
    columns: Vec<usize>,
    /// Otherwise it only looks for one of the load's keys.
    enters: bool,
    has_key: bool,
}

impl Desk {
    /// Returns whether a row may have one of the load's keys.
    fn scan(&mut self, batch: &Batch, reading: &Reading) -> Result<bool> {
        let (cells, load, matches) = (batch.cells(&reading.layout)?, &self.load, self.matches());
        let mut by_place: Vec<Option<&Cells<'_>>> = vec![None; load.columns.len()];
        reading.columns.iter().zip(&cells).for_each(|(at, cells)| by_place[*at] = Some(cells));
        let some = |columns: &[usize]| Vec::from_iter(columns.iter().filter_map(|at| by_place[*at]));
        let (key, compared, mut scratch) = (some(&load.key), some(&compared(load)), Vec::new());
        if !reading.enters {
            return Ok((0..batch.rows).any(|row| self.sieve.may_hold(digest(key.iter().copied(), row, &mut scratch))));
        }
        let file = self.fates.len() - 1;
        let fate = &mut self.fates[file];
        for row in 0..batch.rows {
            let cell = |at: usize| by_place[at].map_or(Value::Null, |cells| cells.get(row));
            let time = |at: Option<usize>| at.and_then(|at| cell(at).micros()).unwrap_or(NEVER);
            let (spot, owned) = ((file as u64, fate.rows), owns(load, cell)?);
            fate.rows += 1;
            if owned && load.mode == Mode::Replace {
                (fate.dropped, fate.changes) = (fate.dropped + 1, true);
                self.verdicts.add(Verdict::Drop.words(spot)).map_err(no_scratch)?;
            } else if matches {
                let key = digest(key.iter().copied(), row, &mut scratch);
                let meets = reading.has_key && self.sieve.may_hold(key);
                if meets || (owned && load.deletes.is_some()) {
                    let content = if meets { digest(compared.iter().copied(), row, &mut scratch) as u64 } else { 0 };
                    let (valid_from, ended) = (time(load.history.map(|history| history.from)), time(tombstone(load)));
                    let entry = Entry { key, side: Side::Old, spot, content, rank: 0, valid_from, ended, owned };
                    self.entries.add(entry.words()).map_err(no_scratch)?;
                }
            }
        }
        Ok(reading.has_key)
    }
}

struct Scan<'a> {
    merge: &'a mut Merge,
    reading: Reading,
}

#[async_trait]
impl Outlet for Scan<'_> {
    async fn send(&mut self, batch: Batch) -> Result<()> {
        if self.reading.enters || !self.reading.has_key {
            let reading = self.reading.clone();
            self.reading.has_key = self.merge.at_desk(move |desk| desk.scan(&batch, &reading)).await?;
        }
        Ok(())
    }
}

impl Merge {
    /// Returns whether the file may have one of the load's keys.
    async fn read(
        &mut self,
        old: &Old,
        member: &Member,
        mut columns: Vec<usize>,
        enters: bool,
        has_key: bool,
    ) -> Result<bool> {
        columns.sort_unstable();
        columns.dedup();
        let (layout, notes) = (Arc::new(old.whole.narrowed(&columns)), self.notes.clone());
        let mut scan = Scan { merge: self, reading: Reading { layout: layout.clone(), columns, enters, has_key } };
        member.read(None, &layout, &mut scan, &notes).await.map(|()| scan.reading.has_key)
    }

    /// Takes the next file, which may have no content.
    pub(super) async fn scan(&mut self, old: &Old, member: Option<&Member>) -> Result<()> {
        let desk = self.desk.as_mut().ok_or_else(cut_short)?;
        desk.fates.push(Fate::default());
        let Some(member) = member else { return Ok(()) };
        let (load, seeks) = (desk.load.clone(), desk.matches() && desk.rows > 0);
        let has_key = seeks && self.read(old, member, load.key.clone(), false, false).await?;
        let stamps = tombstone(&load).into_iter().chain(load.history.map(|history| history.from));
        let mut columns = Vec::from_iter(region_columns(&load.region).chain(stamps));
        if has_key {
            columns.extend(0..old.width);
        } else if load.deletes.is_some() {
            columns.extend(&load.key);
        } else if load.mode != Mode::Replace {
            return Ok(());
        }
        self.read(old, member, columns, true, has_key).await.map(drop)
    }
}
