//! What a plan can say only once all jobs are known.
//!
//! A job may read a table that an earlier job has yet to create. That is no fault, but its plan has to wait.

use std::collections::BTreeMap;

use engine_contract::{Destination, Mode};
use engine_manifest::{Graph, Origin, Rivals, SqlTemplate, Work};

use super::{Change, Finding, JobPlan, Visits};
use crate::Status;

fn words(text: &str) -> Vec<String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && !"_.".contains(letter));
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn last_part(name: &str) -> String {
    words(name).pop().and_then(|word| word.rsplit('.').next().map(String::from)).unwrap_or_default()
}

/// The first part of a path, or else the table's name.
fn name_of(destination: &Destination) -> String {
    match destination {
        Destination::Table(table) => last_part(&table.name),
        Destination::Files(files) => {
            files.path.trim_start_matches("./").split('/').next().unwrap_or_default().to_lowercase()
        }
    }
}

/// The names that the job creates or alters.
fn provides(work: &Work, finding: &Finding<JobPlan>) -> Vec<String> {
    let Work::Sql(job) = work else {
        let pending = finding.found.change != Change::None || finding.status != Status::Succeeded;
        return Vec::from_iter(work.moving().filter(|_| pending).map(|job| name_of(&job.to.destination)));
    };
    let words = words(&job.scripts.iter().map(SqlTemplate::text).collect::<String>().replace(['"', '`'], ""));
    let named =
        words.windows(2).filter(|pair| matches!(pair[0].as_str(), "table" | "view" | "exists" | "to" | "function"));
    named.map(|pair| last_part(&pair[1])).collect()
}

/// Whether the job may depend on something of this name.
fn uses(work: &Work, name: &str) -> bool {
    let Some(job) = work.moving() else { return false };
    let in_sql =
        job.from.templates().flat_map(|sql| words(&sql.text())).any(|word| word.split('.').any(|part| part == name));
    let is_origin = match &job.from.origin {
        Origin::Table(table) => last_part(&table.name) == name,
        Origin::Files(files) => files.path.to_lowercase().split('/').any(|part| part == name || part.contains('*')),
        Origin::Query(_) => false,
    };
    in_sql
        || is_origin
        || matches!(work, Work::Tables(_))
        || (job.to.mode == Mode::Update && name_of(&job.to.destination) == name)
}

pub(super) fn settle(graph: &Graph, visits: &mut Visits<JobPlan>) {
    // For each node: what it provides, and the job that does.
    let mut provided: Vec<BTreeMap<String, String>> = vec![BTreeMap::new(); visits.len()];
    let mut rivals = Rivals::default();
    for node in graph.in_order() {
        for (work, finding) in &mut visits[node] {
            if finding.status == Status::Failed && (matches!(work, Work::Tables(_)) || finding.found.describing) {
                let mut earlier = graph.upstream(node).skip(1).flat_map(|parent| &provided[parent]);
                if let Some((name, job)) = earlier.find(|(name, _)| uses(work, name)) {
                    finding.found.reason = Some(format!("it can be planned only once job `{job}` has made `{name}`"));
                    (finding.status, finding.error) = (Status::Skipped, None);
                }
            }
            if let Some((job, address)) = work.moving().zip(finding.found.address.as_ref())
                && let Err(error) = rivals.admit(job, address)
            {
                finding.fail(error);
            }
            provided[node].extend(provides(work, finding).into_iter().map(|name| (name, finding.name.clone())));
        }
    }
}
