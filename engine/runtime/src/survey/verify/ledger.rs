//! Holds the digest of every row of both sides, and pairs them by key.
//!
//! Digests go to a temporary file, 24 bytes a row. They are sorted, in runs that are then merged, only if the totals differ.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use super::DifferenceKind;
use super::digest::Digest;

const ENTRY: usize = 24;
const RUN_BYTES: usize = ENTRY << 18;
/// For all the runs together, while they are merged.
const MERGE_BYTES: usize = 8 << 20;
const MOST_TIES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Source,
    Target,
    /// A row of the source that lies past the mark.
    Pending,
}

/// The key, then the side and the rank, then the row. As bytes, it sorts in that order.
pub(super) fn entry(side: Side, Digest { key, row, rank }: Digest) -> [u8; ENTRY] {
    let mut bytes = [0; ENTRY];
    for (place, word) in bytes.as_chunks_mut().0.iter_mut().zip([key, (side as u64) << 62 | rank >> 2, row]) {
        *place = word.to_be_bytes();
    }
    bytes
}

fn words(entry: &[u8; ENTRY]) -> [u64; 3] {
    std::array::from_fn(|at| u64::from_be_bytes(entry.as_chunks().0[at]))
}

/// Rows, and the sum of their hashes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Total {
    pub rows: u64,
    sum: u64,
}

impl Total {
    pub fn add(&mut self, hash: u64) {
        (self.rows, self.sum) = (self.rows + 1, self.sum.wrapping_add(hash));
    }
}

pub(super) struct Ledger {
    file: SpooledTempFile,
    /// By side.
    pub totals: [Total; 3],
}

/// The rows of one key.
#[derive(Default)]
struct Group {
    key: u64,
    totals: [Total; 3],
    /// The highest rank in the source, and the first rows that have it.
    latest: (u64, Vec<u64>),
    /// The lowest rank in the source.
    earliest: Option<u64>,
    /// The target's last row that ranks below that.
    older: Option<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub keyed: bool,
    pub latest_wins: bool,
    /// The target keeps a key's older versions, each once.
    pub keeps_versions: bool,
}

impl Group {
    /// `None` if the sides agree, or the key is pending. Otherwise also the rows concerned.
    fn judge(&self, rules: Rules) -> Option<(DifferenceKind, u64)> {
        let [source, target, pending] = self.totals;
        let has_latest = rules.latest_wins && target.rows == 1 && self.latest.1.contains(&target.sum);
        if pending.rows > 0 || has_latest || source == target {
            return None;
        }
        Some(match (source.rows, target.rows) {
            (_, 0) if rules.latest_wins => (DifferenceKind::Missing, 1),
            (1.., 1..) if rules.keyed && (rules.latest_wins || source.rows == target.rows) => {
                (DifferenceKind::Changed, 1)
            }
            (ours, theirs) if ours > theirs => (DifferenceKind::Missing, ours - theirs),
            (ours, theirs) => (DifferenceKind::Extra, theirs - ours),
        })
    }
}

/// A sorted run, and the part of it that is in memory, last entry first.
struct Run {
    unread: std::ops::Range<u64>,
    buffer: Vec<[u8; ENTRY]>,
}

impl Ledger {
    pub fn new() -> Self {
        Self { file: SpooledTempFile::new(RUN_BYTES), totals: Default::default() }
    }

    pub fn add(&mut self, side: Side, entries: &[[u8; ENTRY]]) -> io::Result<()> {
        entries.iter().for_each(|entry| self.totals[side as usize].add(words(entry)[2]));
        self.file.write_all(entries.as_flattened())
    }

    fn read(&mut self, start: u64, bytes: usize) -> io::Result<Vec<[u8; ENTRY]>> {
        let mut entries = vec![[0; ENTRY]; bytes / ENTRY];
        self.file.seek(SeekFrom::Start(start))?;
        self.file.read_exact(entries.as_flattened_mut()).map(|()| entries)
    }

    fn sort_runs(&mut self) -> io::Result<Vec<Run>> {
        let (length, mut runs) = (self.file.seek(SeekFrom::End(0))?, Vec::new());
        for start in (0..length).step_by(RUN_BYTES) {
            let end = length.min(start + RUN_BYTES as u64);
            let mut entries = self.read(start, (end - start) as usize)?;
            entries.sort_unstable_by_key(words);
            self.file.seek(SeekFrom::Start(start))?;
            self.file.write_all(entries.as_flattened())?;
            runs.push(Run { unread: start..end, buffer: Vec::new() });
        }
        Ok(runs)
    }

    fn next(&mut self, run: &mut Run, share: usize) -> io::Result<Option<[u64; 3]>> {
        if run.buffer.is_empty() && !run.unread.is_empty() {
            let bytes = (run.unread.end - run.unread.start).min((share * ENTRY) as u64);
            run.buffer = self.read(run.unread.start, bytes as usize)?;
            run.buffer.reverse();
            run.unread.start += bytes;
        }
        Ok(run.buffer.pop().as_ref().map(words))
    }

    /// Calls `differs` with each key on which the sides do not agree.
    pub fn compare(mut self, rules: Rules, mut differs: impl FnMut(u64, DifferenceKind, u64)) -> io::Result<()> {
        if self.totals[Side::Source as usize] == self.totals[Side::Target as usize] {
            return Ok(());
        }
        let (mut runs, mut heads) = (self.sort_runs()?, BinaryHeap::new());
        let share = (MERGE_BYTES / ENTRY / runs.len().max(1)).max(16);
        for (at, run) in runs.iter_mut().enumerate() {
            heads.extend(self.next(run, share)?.map(|entry| Reverse((entry, at))));
        }
        let mut conclude =
            |group: &Group| group.judge(rules).into_iter().for_each(|(kind, rows)| differs(group.key, kind, rows));
        let mut group = Group::default();
        while let Some(Reverse(([key, tag, row], at))) = heads.pop() {
            heads.extend(self.next(&mut runs[at], share)?.map(|entry| Reverse((entry, at))));
            if key != group.key {
                conclude(&group);
                group = Group { key, ..Group::default() };
            }
            let (side, rank) = ((tag >> 62) as usize, tag << 2);
            if side == Side::Source as usize {
                group.earliest.get_or_insert(rank);
            }
            let is_older = side == Side::Target as usize && Some(rank) < group.earliest;
            if rules.keeps_versions && is_older && group.older.replace(row) != Some(row) {
                continue;
            }
            group.totals[side].add(row);
            if rules.latest_wins && side == Side::Source as usize {
                if tag != group.latest.0 {
                    group.latest = (tag, Vec::new());
                }
                if group.latest.1.len() < MOST_TIES {
                    group.latest.1.push(row);
                }
            }
        }
        conclude(&group);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_paired_across_runs_on_disk() {
        const ROWS: u64 = 300_000;
        let row = |side, id: u64, value: u64| {
            entry(side, Digest { key: id.wrapping_mul(0x9e37_79b9_7f4a_7c15), row: id * 2 + value, rank: 0 })
        };
        let mut ledger = Ledger::new();
        ledger.add(Side::Source, &Vec::from_iter((1..ROWS).map(|id| row(Side::Source, id, 0)))).unwrap();
        let target = (2..=ROWS).rev().map(|id| row(Side::Target, id, u64::from(id == 7 || id == 8)));
        ledger.add(Side::Target, &Vec::from_iter(target)).unwrap();
        ledger.add(Side::Pending, &[row(Side::Pending, 8, 0)]).unwrap();
        let mut found = Vec::new();
        ledger
            .compare(Rules { keyed: true, latest_wins: false, keeps_versions: false }, |_, kind, rows| {
                found.push((kind, rows))
            })
            .unwrap();
        found.sort();
        assert_eq!(
            found,
            [DifferenceKind::Missing, DifferenceKind::Extra, DifferenceKind::Changed].map(|kind| (kind, 1))
        );
    }
}
