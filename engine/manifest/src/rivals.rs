//! Jobs that write one target must not share a mark, nor delete each other's rows.

use std::collections::{BTreeMap, HashMap};

use engine_contract::Mode;

use crate::diagnostic::Fault;
use crate::expand::Checked;
use crate::spec::DeletePolicy;
use crate::{Graph, Job, Work};

fn removes_rows(job: &Job) -> bool {
    job.to.mode == Mode::Replace || job.to.deletes != DeletePolicy::Ignore
}

/// Letter case does not count, since it may not in the target.
fn have_own_scopes(first: &Job, second: &Job) -> bool {
    first.to.scope.iter().any(|(column, ours)| {
        let theirs = second.to.scope.iter().find(|(other, _)| other == column);
        theirs.is_some_and(|(_, theirs)| {
            ours.to_string().trim_end().to_lowercase() != theirs.to_string().trim_end().to_lowercase()
        })
    })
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
            // A job may empty the table for those that come after it and only add.
            let clears_the_way = |first: usize, other: &Job| {
                other.to.mode == Mode::Replace
                    && other.common.window.is_none()
                    && other.to.scope.is_empty()
                    && !removes_rows(job)
                    && graph.runs_before(first, *number)
            };
            let told_once = |first: usize| first < *number || !removes_rows(job);
            let rival = removers.iter().find(|(first, other)| {
                told_once(*first) && !have_own_scopes(other, job) && !clears_the_way(*first, other)
            });
            if let Some((first, other)) = rival {
                let (other, verb) =
                    (&other.common.name, if other.to.mode == Mode::Replace { "replaces" } else { "deletes from" });
                let message = format!("job `{other}` {verb} `{target}`, and so could delete the rows of job `{name}`");
                refuse(*first, *number, message, "give each job its own target, or its own `to.scope`".into());
            }
        }
    }
}
