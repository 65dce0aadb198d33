//! Jobs that write one target must not share a mark, nor delete each other's rows.

use std::collections::{BTreeMap, HashMap};

use engine_contract::{Error, Literal, Mode, Result};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::diagnostic::Fault;
use crate::expand::Checked;
use crate::spec::DeletePolicy;
use crate::{Graph, Job, Work};

fn removes_rows(job: &Job) -> bool {
    job.to.mode == Mode::Replace || job.to.deletes != DeletePolicy::Ignore || job.names_files()
}

/// Letter case, accents and leading zeros do not count, since they may not in the target.
fn folded(value: &Literal) -> String {
    let text: String =
        value.to_string().trim_end().to_lowercase().nfkd().filter(|letter| !is_combining_mark(*letter)).collect();
    text.parse::<i128>().map_or(text, |number| number.to_string())
}

fn have_own_scopes(first: &Job, second: &Job) -> bool {
    first.to.scope.iter().any(|(column, ours)| {
        let theirs = second.to.scope.iter().find(|(other, _)| other == column);
        theirs.is_some_and(|(_, theirs)| folded(ours) != folded(theirs))
    })
}

/// A job may empty the table for those that come after it and only add.
fn clears_the_way(first: &Job, second: &Job) -> bool {
    first.to.mode == Mode::Replace
        && first.common.window.is_none()
        && first.to.scope.is_empty()
        && !removes_rows(second)
}

const OWN_TARGET: &str = "give each job its own target, or its own `to.scope`";

fn could_delete(remover: &Job, target: &str, other: &Job) -> String {
    let verb = if remover.to.mode == Mode::Replace { "replaces" } else { "deletes from" };
    format!(
        "job `{}` {verb} `{target}`, and so could delete the rows of job `{}`",
        remover.common.name, other.common.name
    )
}

/// The jobs of one run by their targets, since only a link knows which names mean one table.
#[derive(Default)]
pub struct Rivals(HashMap<(String, String), Vec<Job>>);

impl Rivals {
    pub fn admit(&mut self, job: &Job, address: &str) -> Result<()> {
        let earlier = self.0.entry((job.to.link.clone(), address.into())).or_default();
        if earlier.iter().any(|other| other.common.name == job.common.name) {
            return Ok(());
        }
        for other in earlier.iter().filter(|other| !have_own_scopes(other, job) && !clears_the_way(other, job)) {
            if let Some((remover, loser)) = [(job, other), (other, job)].into_iter().find(|(job, _)| removes_rows(job))
            {
                return Err(Error::new(could_delete(remover, address, loser)).help(OWN_TARGET));
            }
        }
        earlier.push(job.clone());
        Ok(())
    }
}

pub(crate) fn refuse(checked: &[Checked], graph: &Graph, faults: &mut Vec<Fault>) {
    let mut writers: BTreeMap<_, Vec<(usize, &Job)>> = BTreeMap::new();
    for (number, work) in
        checked.iter().enumerate().filter_map(|(number, checked)| Some((number, checked.work.as_ref()?)))
    {
        let Some(job) = work.moving() else { continue };
        // Two patterns may give the same names to tables that are not the same. The items of one cannot.
        let family = matches!(work, Work::Tables(_)).then(|| (&checked[number].family, &checked[number].patterns));
        writers.entry((job.to.address(), family)).or_default().push((number, job));
    }
    for (((_, target), _), jobs) in writers {
        let mut refuse = |first: usize, second: usize, message: String, help: String| {
            faults.push(Fault {
                also: Some(checked[first].target_place),
                ..Fault::at(checked[second].target_place, message, help)
            });
        };
        let removers: Vec<_> = jobs.iter().filter(|(_, job)| removes_rows(job)).collect();
        let mut ids = HashMap::new();
        for (number, job) in &jobs {
            let name = &job.common.name;
            if let Some((first, other)) = ids.insert(job.common.state_id(), (*number, name)) {
                let message = format!("jobs `{other}` and `{name}` would share one mark on `{target}`");
                refuse(first, *number, message, "give each its own `state_id`".into());
            }
            let goes_first =
                |first: usize, other: &Job| clears_the_way(other, job) && graph.runs_before(first, *number);
            let told_once = |first: usize| first < *number || !removes_rows(job);
            let rival = removers
                .iter()
                .find(|(first, other)| told_once(*first) && !have_own_scopes(other, job) && !goes_first(*first, other));
            if let Some((first, other)) = rival {
                refuse(*first, *number, could_delete(other, &target, job), OWN_TARGET.into());
            }
        }
    }
}
