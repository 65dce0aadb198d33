//! The files of a snapshot: divides them into splits, and reads them.

use std::sync::Arc;

use engine_contract::depot::Moment;
use engine_contract::names::stable_hash;
use engine_contract::{Column, Error, Layout, Notes, Result, Token, Wanted};
use serde::{Deserialize, Serialize};

use super::Member;
use super::filter::Filter;
use crate::condition::Condition;
use crate::formats::{Input, Outlet, Section};
use crate::pipeline::blocking;
use crate::store::Stored;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileSet {
    pub columns: Vec<Column>,
    /// The columns' types hold every value, so a row can be filtered before the target's types judge it.
    pub well_typed: bool,
    pub members: Vec<Member>,
}

/// A file, or a section of it. A split is a list of these.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Piece {
    member: usize,
    section: Option<Section>,
}

impl FileSet {
    /// The members that may have a row which passes.
    fn matching(&self, condition: &Condition) -> Result<Vec<usize>> {
        let each = self.members.iter().enumerate().map(|(at, member)| {
            super::member::admits(&member.given, &self.columns, condition)
                .map(|passes| (passes != Some(false)).then_some(at))
        });
        each.filter_map(Result::transpose).collect()
    }

    /// Nothing shows whether a data set has changed.
    pub async fn moment(&self) -> Result<Moment> {
        let files = Vec::from_iter(self.members.iter().map(|member| member.input.file().clone()));
        if files.iter().any(|file| file.data_set.is_some()) {
            return Ok(Moment::Own);
        }
        let set = serde_json::to_string(self)?;
        let versions = blocking(move || Ok(String::from_iter(files.iter().map(Stored::strict_version)))).await?;
        Ok(Moment::Pinned(format!("{:016x}", stable_hash(&[&set, &versions]))))
    }

    /// There are none if it is best read whole.
    pub async fn split(&self, condition: &Condition, wanted: &Wanted) -> Result<Vec<Token>> {
        if wanted.by.is_some() {
            return Err(Error::new("files are split by their bytes and row groups, not by a column")
                .help("remove `from.split_by`; `parallelism` sets the number of splits"));
        }
        // One reader already uses every core, and keeps the rows in order.
        if !wanted.staged && !wanted.explicit {
            return Ok(Vec::new());
        }
        let inputs =
            Vec::from_iter(self.matching(condition)?.into_iter().map(|at| (at, self.members[at].input.clone())));
        let count = wanted.count as u64;
        let splits = blocking(move || divide(&inputs, count)).await?;
        Ok(splits.iter().filter(|_| splits.len() > 1).map(serde_json::to_value).collect::<Result<_, _>>()?)
    }

    pub async fn read(
        &self,
        split: Option<&Token>,
        condition: &Condition,
        layout: &Arc<Layout>,
        out: &mut dyn Outlet,
        notes: &Notes,
    ) -> Result<()> {
        let pieces = match split {
            Some(split) => Vec::deserialize(split)?,
            None => (0..self.members.len()).map(|member| Piece { member, section: None }).collect(),
        };
        for Piece { member, section } in pieces {
            let member =
                self.members.get(member).ok_or_else(|| Error::new("a split names a file outside its snapshot"))?;
            out.begin(member.input.file());
            match super::member::admits(&member.given, &self.columns, condition)? {
                Some(true) => member.read(section, layout, out, notes).await?,
                Some(false) => {}
                None => {
                    let mut filter = Filter::new(self, condition, layout, out)?;
                    member.read(section, &filter.read.clone(), &mut filter, notes).await?;
                }
            }
        }
        Ok(())
    }
}

/// At most `count` runs of consecutive pieces, of about the same size.
fn divide(inputs: &[(usize, Input)], count: u64) -> Result<Vec<Vec<Piece>>> {
    let total: u64 = inputs.iter().map(|(_, input)| input.file().bytes).sum();
    let share = total.div_ceil(count).max(1);
    let mut pieces = Vec::new();
    for (index, input) in inputs {
        let sections = if input.file().bytes <= share / 2 { Vec::new() } else { input.sections(share / 8)? };
        if sections.is_empty() {
            pieces.push((Piece { member: *index, section: None }, input.file().bytes));
        }
        pieces.extend(
            sections.into_iter().map(|(section, bytes)| (Piece { member: *index, section: Some(section) }, bytes)),
        );
    }
    let total = pieces.iter().map(|(_, bytes)| bytes).sum::<u64>() + 1;
    let mut splits = vec![Vec::<Piece>::new(); count as usize];
    let mut before = 0;
    for (piece, bytes) in pieces {
        let split = &mut splits[((before + bytes / 2) * count / total) as usize];
        before += bytes;
        match (split.last_mut(), &piece.section) {
            (Some(Piece { member, section: Some(last) }), Some(next)) if *member == piece.member => {
                last.range.end = next.range.end;
            }
            _ => split.push(piece),
        }
    }
    splits.retain(|split| !split.is_empty());
    Ok(splits)
}
