//! `scd2`: a changed row closes its open version, and opens the next at the same instant.
//!
//! Each version of a key begins after the one before it, whatever the source's stamps say.

use engine_contract::{History, Result};

use super::{Desk, NEW, Reconcile, Slot};
use crate::joined;

impl Reconcile<'_> {
    /// `time`, unless the table's version began then or later.
    pub(super) fn after_beginning(&self, from: &Slot, time: &str) -> String {
        let began = format!("{}.{}", self.table, from.sql);
        let next = self.grammar.just_after(from, &began);
        format!("CASE WHEN {began}{} >= {time} THEN {next} ELSE {time} END", from.collate)
    }

    /// `changes` is a scratch table like the stage. Returns how many versions it opened.
    pub(super) async fn write_versions(
        &self,
        desk: &mut dyn Desk,
        rows: &str,
        changes: &str,
        history: History,
    ) -> Result<u64> {
        let Self { grammar, table, .. } = *self;
        let (from, to) = (self.slot(history.from), self.slot(history.to));
        let is_open = format!("{} AND {table}.{} IS NULL", self.same_key(table, NEW), to.sql);
        let compared: Vec<&Slot> =
            self.slots.iter().filter(|slot| !self.load.columns[slot.incoming].supplied).collect();
        let values = joined(&self.slots, ", ", |slot| match format!("{NEW}.{}", slot.sql) {
            time if slot.incoming == history.from => self.after_beginning(from, &time),
            value => value,
        });
        let changed = format!(
            "SELECT {values} FROM {rows} AS {NEW} LEFT JOIN {table} ON {is_open} WHERE {table}.{} IS NULL OR ({})",
            self.slot(self.load.key[0]).sql,
            grammar.differs(table, &compared)
        );
        desk.change(&format!("DELETE FROM {changes}")).await?;
        if desk.change(&grammar.insert(changes, &self.names(), &changed)).await? == 0 {
            return Ok(0);
        }
        // A row that returns with its old stamp begins now.
        let (ended, now) = (format!("{table}.{}{}", to.sql, to.collate), grammar.stamp(from, &self.load.now));
        let overlaps =
            format!("FROM {table} WHERE {} AND {ended} > {changes}.{}", self.same_key(table, changes), from.sql);
        let later = format!("(SELECT CASE WHEN max({ended}) > {now} THEN max({ended}) ELSE {now} END {overlaps})");
        desk.change(&grammar.update(changes, None, &[(from, later)], &format!("EXISTS (SELECT 1 {overlaps})"))).await?;

        desk.change(&grammar.update(table, Some(changes), &[(to, format!("{NEW}.{}", from.sql))], &is_open)).await?;
        desk.change(&self.insert(changes, "TRUE")).await
    }
}
