//! `--select` and `--exclude`.

use engine_contract::names;
use wildmatch::WildMatch;

use crate::Graph;
use crate::diagnostic::Fault;

/// What a selector can see of a job.
pub(crate) struct Label<'a> {
    pub name: &'a str,
    pub tags: &'a [String],
}

/// For each job, whether it is chosen. With no `select`, all are.
pub(crate) fn choose(
    select: &[String],
    exclude: &[String],
    jobs: &[Label<'_>],
    graph: &Graph,
    faults: &mut Vec<Fault>,
) -> Vec<bool> {
    let mut chosen = vec![select.is_empty(); jobs.len()];
    for (selectors, verdict) in [(select, true), (exclude, false)] {
        for selector in selectors {
            let matched = matching(selector, jobs, graph);
            if matched.is_empty() {
                let tags = jobs.iter().flat_map(|job| job.tags).map(|tag| format!("tag:{tag}"));
                let known: Vec<String> = jobs.iter().map(|job| job.name.into()).chain(tags).collect();
                let help = names::suggest(selector.trim_matches('+'), known.iter().map(String::as_str));
                faults.push(Fault::general(format!("the selector `{selector}` matches no job"), help));
            }
            matched.into_iter().for_each(|job| chosen[job] = verdict);
        }
    }
    chosen
}

fn matching(selector: &str, jobs: &[Label<'_>], graph: &Graph) -> Vec<usize> {
    let core = selector.trim_matches('+');
    let tag = core.strip_prefix("tag:");
    let pattern = WildMatch::new(tag.unwrap_or(core));
    let matches = |job: &Label<'_>| match tag {
        Some(_) => job.tags.iter().any(|tag| pattern.matches(tag)),
        None => pattern.matches(job.name),
    };
    let mut matched = Vec::new();
    for job in (0..jobs.len()).filter(|job| matches(&jobs[*job])) {
        matched.push(job);
        matched.extend(selector.starts_with('+').then(|| graph.upstream(job)).into_iter().flatten());
        matched.extend(selector.ends_with('+').then(|| graph.downstream(job)).into_iter().flatten());
    }
    matched
}
