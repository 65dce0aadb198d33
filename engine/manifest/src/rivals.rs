//! Jobs that write one target must not share a mark, nor delete each other's rows.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use engine_contract::file_options::FileSpec;
use engine_contract::{Destination, Error, Literal, Mode, Result};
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

/// The link and the path of a job's files.
fn place(job: &Job) -> Option<(&str, PathBuf)> {
    let Destination::Files(files) = &job.to.destination else { return None };
    Some((&job.to.link, Path::new(".").join(&files.path).components().collect()))
}

/// A folder's rows are all its files of its format, also one that is another job's target.
fn takes_file(remover: &Job, file: &Path) -> bool {
    let Destination::Files(FileSpec { format: Some(format), .. }) = &remover.to.destination else { return false };
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    removes_rows(remover) && name.split('.').skip(1).any(|ending| ending.eq_ignore_ascii_case(&format!("{format:?}")))
}

const OWN_FOLDER: &str = "put the file outside that folder";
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
pub struct Rivals {
    by_address: HashMap<(String, String), Vec<Job>>,
    /// The jobs of `from.tables`, whose paths are not known when the manifests are checked.
    by_place: BTreeMap<(String, PathBuf), Job>,
}

impl Rivals {
    pub fn admit(&mut self, job: &Job, address: &str) -> Result<()> {
        if let Some((link, path)) = place(job).filter(|_| job.from.one_of_many) {
            self.admit_place(job, link, path)?;
        }
        let earlier = self.by_address.entry((job.to.link.clone(), address.into())).or_default();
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

    fn admit_place(&mut self, job: &Job, link: &str, path: PathBuf) -> Result<()> {
        let above = path.parent().and_then(|folder| self.by_place.get(&(link.into(), folder.into())));
        let below = self.by_place.range((link.to_owned(), path.clone())..);
        let mut below = below.take_while(|((other, file), _)| other == link && file.starts_with(&path));
        let inner = below.find(|((_, file), _)| file.parent() == Some(&path) && takes_file(job, file));
        let outer = above.filter(|remover| takes_file(remover, &path));
        if let Some((remover, loser)) = outer.map(|remover| (remover, job)).or(inner.map(|(_, loser)| (job, loser))) {
            return Err(Error::new(could_delete(remover, &remover.to.address().1, loser)).help(OWN_FOLDER));
        }
        self.by_place.insert((link.into(), path), job.clone());
        Ok(())
    }
}

/// A folder may be emptied before the file is written.
fn refuse_files_in_folders(checked: &[Checked], graph: &Graph, faults: &mut Vec<Fault>) {
    let placed = Vec::from_iter(checked.iter().enumerate().filter_map(|(number, checked)| {
        let job = checked.work.as_ref()?.moving()?;
        Some((place(job)?, (number, job)))
    }));
    let removers: HashMap<_, _> = placed.iter().filter(|(_, (_, job))| removes_rows(job)).cloned().collect();
    for ((link, file), (number, job)) in &placed {
        let remover = file.parent().and_then(|folder| removers.get(&(*link, folder.to_owned())));
        if let Some((first, remover)) =
            remover.filter(|(first, remover)| takes_file(remover, file) && !graph.runs_before(*first, *number))
        {
            let fault = Fault::at(
                checked[*number].target_place,
                could_delete(remover, &remover.to.address().1, job),
                OWN_FOLDER,
            );
            faults.push(Fault { also: Some(checked[*first].target_place), ..fault });
        }
    }
}

pub(crate) fn refuse(checked: &[Checked], graph: &Graph, faults: &mut Vec<Fault>) {
    refuse_files_in_folders(checked, graph, faults);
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
