//! Holds the digest of every row of both sides, and pairs them by key.
//!
//! Digests go to a temporary file, 24 bytes a row. They are sorted only if the totals differ.

use std::io;

use engine_contract::sorter::Sorter;

use super::DifferenceKind;
use super::digest::Digest;

const MOST_TIES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Source,
    Target,
    /// A row of the source that lies past the mark.
    Pending,
}

/// The key, then the side and the rank, then the row.
pub(super) fn entry(side: Side, Digest { key, row, rank }: Digest) -> [u64; 3] {
    [key, (side as u64) << 62 | rank >> 2, row]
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
    entries: Sorter<3>,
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

impl Ledger {
    pub fn new() -> Self {
        Self { entries: Sorter::default(), totals: Default::default() }
    }

    pub fn add(&mut self, side: Side, entries: &[[u64; 3]]) -> io::Result<()> {
        entries.iter().for_each(|entry| self.totals[side as usize].add(entry[2]));
        entries.iter().try_for_each(|entry| self.entries.add(*entry))
    }

    /// Calls `differs` with each key on which the sides do not agree.
    pub fn compare(self, rules: Rules, mut differs: impl FnMut(u64, DifferenceKind, u64)) -> io::Result<()> {
        if self.totals[Side::Source as usize] == self.totals[Side::Target as usize] {
            return Ok(());
        }
        let mut entries = self.entries.sorted()?;
        let mut conclude =
            |group: &Group| group.judge(rules).into_iter().for_each(|(kind, rows)| differs(group.key, kind, rows));
        let mut group = Group::default();
        while let Some([key, tag, row]) = entries.take()? {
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
