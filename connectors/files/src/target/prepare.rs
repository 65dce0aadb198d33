//! Decides how a load's files are staged, named and swapped in.

use std::sync::Arc;

use engine_contract::depot::{Need, Terms};
use engine_contract::{Load, Prepared, Result};

use super::merge::Merge;
use super::numbered::Numbered;
use super::place::{first_with_content, generation};
use super::scheme::{Before, Scheme};
use super::stream::Staging;
use super::swap::Swap;
use super::{Catalogued, FileTarget, Lore, PartLoader, Place, Work, look};
use crate::commit::State;
use crate::pipeline::blocking;
use crate::store::{self, Store};

const MOST_OPEN: usize = 8;
const OPEN_COLUMNS: usize = 160;

impl FileTarget {
    /// Discards the job's saved work, unless `terms` resume it. Returns whether it takes them.
    async fn choose_depot(&mut self, terms: Option<Terms>) -> Result<bool> {
        let (epoch, mut found) = (self.epoch.clone(), self.epoch.depots_of(&self.state_id));
        let resumed = found.pop_if(|_| terms.is_some_and(|terms| terms.resumes));
        let new = terms.filter(|terms| terms.keeps && resumed.is_none()).map(|_| epoch.new_depot(&self.state_id));
        self.depot = resumed.or(new.clone());
        if !found.is_empty() || new.is_some() {
            blocking(move || {
                found.iter().try_for_each(|depot| epoch.give_up(depot))?;
                new.iter().try_for_each(|depot| epoch.open_depot(depot))
            })
            .await?;
        }
        Ok(terms.is_some())
    }

    /// As [`engine_contract::Target::prepare_depot`], or with no `terms` as [`engine_contract::Target::prepare`].
    pub async fn prepare_as(
        &mut self,
        load: &Load,
        table: Option<Catalogued<'_>>,
        terms: Option<Terms>,
    ) -> Result<(Prepared, bool)> {
        look::refuse_doubling(self.is_in_doubt, load)?;
        let lore = Lore::of(&self.state)?;
        let prepared = Scheme::new(&self.place, load, Before { files: &self.files, lore: &lore, table }).await;
        let (scheme, mut prepared) = self.blame(prepared).await?;
        // Each split has a file in each partition.
        let is_worth_it = |terms: &Terms| scheme.partition.is_empty() || terms.resumes || terms.need > Need::IfFree;
        let is_staged = self.place.folder && !scheme.merges;
        let in_depot = self.choose_depot(terms.filter(|terms| is_staged && is_worth_it(terms))).await?;
        let (number, witness, stage) = match &self.depot {
            Some(depot) => (depot.epoch, depot.witness.clone(), self.epoch.stage_in(depot)),
            None => (self.epoch.number, store::unique(), self.epoch.stage()),
        };
        if load.replaces_all() {
            self.state = State { runs: std::mem::take(&mut self.state.runs), ..State::default() };
            self.files.clear();
        }
        if scheme.grows {
            self.notes.warn("a column is new or wider, so every file of the target is written again");
        }
        self.state.lore = Some(serde_json::to_value(&scheme.lore)?);
        let continued = self.state.witness.clone().filter(|witness| !witness.is_empty());
        let swap = Swap {
            place: self.place.clone(),
            continues: continued.is_some(),
            witness: continued.unwrap_or(witness),
            former: self.former.clone(),
            replaces_all: load.replaces_all(),
            existing: first_with_content(&self.files).map(|held| held.file.clone()),
            partitions: scheme.partition.iter().filter_map(|at| Some(prepared.fields[*at].clone()?.name)).collect(),
        };
        let ending = format!("{}{}", swap.witness, self.place.codec.extension());
        let naming = self.place.folder.then(|| (format!("part-{number:08}"), ending));
        let rewrite = !self.place.folder && swap.existing.is_some();
        let Place { within, relocates, .. } = &*self.place;
        let afresh = if *relocates { generation(number) } else { within.clone() };
        let within = if load.replaces_all() { &afresh } else { within }.clone();
        // An open file costs memory for each column, and on a remote store a buffer or a connection.
        let is_local = matches!(self.place.store, Store::Local);
        let most_open = if is_local { (OPEN_COLUMNS / scheme.data.len()).clamp(1, MOST_OPEN) } else { 1 };
        let numbered = Numbered::new(&self.place, &self.files, scheme.merges);
        let staging = Arc::new(Staging { stage, scheme, rewrite, naming, numbered, within, afresh, most_open });
        let merge = staging.scheme.merges.then(|| Merge::new(load, &staging, &self.notes));
        if is_staged {
            prepared.staging = Some(serde_json::to_value(&*staging)?);
        }
        self.work = Some(Work { loader: PartLoader::new(staging, self.notes.clone()), merge, swap });
        Ok((prepared, in_depot))
    }
}
