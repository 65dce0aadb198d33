//! `--select` and `--exclude`.

use engine_contract::names;
use wildmatch::WildMatch;

use crate::diagnostic::Fault;
use crate::expand::Checked;
use crate::{Graph, Work};

/// The selectors that name only some of a pattern's tables.
#[derive(Clone, Default)]
pub(crate) struct Narrowing {
    /// Empty admits all.
    only: Vec<String>,
    except: Vec<String>,
}

impl Narrowing {
    pub fn leaves_out(&self) -> bool {
        !self.except.is_empty() || !(self.only.is_empty() || self.only.iter().any(|selector| selector == "*"))
    }

    pub fn admits(&self, job: &str) -> bool {
        let named = |selectors: &[String]| selectors.iter().any(|selector| WildMatch::new(selector).matches(job));
        (self.only.is_empty() || named(&self.only)) && !named(&self.except)
    }
}

/// Whether `name` could be one of the jobs that `pattern` becomes.
pub(crate) fn is_table_of(name: &str, pattern: &Checked) -> bool {
    pattern.patterns.is_some() && name.strip_prefix(&pattern.name).is_some_and(|rest| rest.starts_with('.'))
}

/// For each job, whether it is chosen. With no `select`, all are.
pub(crate) fn choose(
    select: &[String],
    exclude: &[String],
    jobs: &mut [Checked],
    graph: &Graph,
    faults: &mut Vec<Fault>,
) -> Vec<bool> {
    let mut chosen = vec![select.is_empty(); jobs.len()];
    let mut narrowings = vec![Narrowing::default(); jobs.len()];
    for (selectors, verdict) in [(select, true), (exclude, false)] {
        for selector in selectors {
            let matched = matching(selector, jobs, graph);
            if matched.is_empty() {
                let tags = jobs.iter().flat_map(|job| &job.tags).map(|tag| format!("tag:{tag}"));
                let known: Vec<String> = jobs.iter().map(|job| job.name.clone()).chain(tags).collect();
                let help = names::suggest(selector.trim_matches('+'), known.iter().map(String::as_str));
                faults.push(Fault::general(format!("the selector `{selector}` matches no job"), help));
            }
            for job in matched {
                let tables = Some(selector.trim_matches('+')).filter(|core| is_table_of(core, &jobs[job]));
                match (tables, verdict) {
                    (Some(tables), false) => narrowings[job].except.push(tables.into()),
                    (_, false) => chosen[job] = false,
                    (_, true) => {
                        chosen[job] = true;
                        narrowings[job].only.push(tables.unwrap_or("*").into());
                    }
                }
            }
        }
    }
    for (job, narrowing) in jobs.iter_mut().zip(narrowings) {
        if let Some(Work::Tables(pattern)) = &mut job.work {
            pattern.narrowing = narrowing;
        }
    }
    chosen
}

fn matching(selector: &str, jobs: &[Checked], graph: &Graph) -> Vec<usize> {
    let core = selector.trim_matches('+');
    let tag = core.strip_prefix("tag:");
    let pattern = WildMatch::new(tag.unwrap_or(core));
    let matches = |job: &Checked| match tag {
        Some(_) => job.tags.iter().any(|tag| pattern.matches(tag)),
        None => pattern.matches(&job.name) || pattern.matches(&job.family) || is_table_of(core, job),
    };
    let mut matched = Vec::new();
    for job in (0..jobs.len()).filter(|job| matches(&jobs[*job])) {
        matched.push(job);
        matched.extend(selector.starts_with('+').then(|| graph.upstream(job)).into_iter().flatten());
        matched.extend(selector.ends_with('+').then(|| graph.downstream(job)).into_iter().flatten());
    }
    matched
}
