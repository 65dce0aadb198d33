//! The jobs' dependencies. Nothing here recurses, since a chain may be thousands of jobs long.

use std::collections::{HashMap, HashSet};

use petgraph::Direction;
use petgraph::algo::{has_path_connecting, kosaraju_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Bfs, Reversed, Walker};

/// Jobs are numbered as in [`crate::Project::jobs`]. An edge runs from a job to one that depends on it.
#[derive(Debug, Clone, Default)]
pub struct Graph(DiGraph<(), ()>);

impl Graph {
    pub fn new(jobs: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut graph = DiGraph::with_capacity(jobs, jobs);
        for _ in 0..jobs {
            graph.add_node(());
        }
        let mut seen = HashSet::new();
        graph.extend_with_edges(
            edges.into_iter().filter(|edge| seen.insert(*edge)).map(|(from, to)| (from as u32, to as u32)),
        );
        Self(graph)
    }

    pub fn parents(&self, job: usize) -> impl Iterator<Item = usize> {
        self.0.neighbors_directed(NodeIndex::new(job), Direction::Incoming).map(NodeIndex::index)
    }

    pub fn children(&self, job: usize) -> impl Iterator<Item = usize> {
        self.0.neighbors(NodeIndex::new(job)).map(NodeIndex::index)
    }

    /// The job, and all that depends on it.
    pub(crate) fn downstream(&self, job: usize) -> impl Iterator<Item = usize> {
        Bfs::new(&self.0, NodeIndex::new(job)).iter(&self.0).map(NodeIndex::index)
    }

    /// The job, and all that it depends on.
    pub fn upstream(&self, job: usize) -> impl Iterator<Item = usize> {
        Bfs::new(Reversed(&self.0), NodeIndex::new(job)).iter(Reversed(&self.0)).map(NodeIndex::index)
    }

    /// Parents before their children. The graph has no cycle.
    pub fn in_order(&self) -> Vec<usize> {
        toposort(&self.0, None).unwrap_or_default().into_iter().map(NodeIndex::index).collect()
    }

    pub fn runs_before(&self, first: usize, second: usize) -> bool {
        has_path_connecting(&self.0, NodeIndex::new(first), NodeIndex::new(second), None)
    }

    /// One cycle from each knot of jobs, in which each job depends on the next and the last on the first.
    pub(crate) fn cycles(&self) -> Vec<Vec<usize>> {
        let cycle_in = |knot: Vec<NodeIndex>| {
            let members: HashSet<usize> = knot.into_iter().map(NodeIndex::index).collect();
            let (mut path, mut visited) = (Vec::new(), HashMap::new());
            let mut job = *members.iter().min()?;
            while !visited.contains_key(&job) {
                visited.insert(job, path.len());
                path.push(job);
                job = self.parents(job).find(|parent| members.contains(parent))?;
            }
            Some(path.split_off(visited[&job]))
        };
        kosaraju_scc(&self.0).into_iter().filter_map(cycle_in).collect()
    }

    /// The graph of the chosen jobs, numbered anew. A parent that is not chosen counts as done.
    pub(crate) fn keep(&self, chosen: &[bool]) -> Self {
        Self(self.0.filter_map(|job, ()| chosen[job.index()].then_some(()), |_, ()| Some(())))
    }
}
