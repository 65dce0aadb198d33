//! What is particular to the remote stores. The conformance suite has the rest.

mod faults;
mod ftp;
mod hdfs;
mod listing;
mod s3;
mod sftp;

use crate::support::{Outcome, Project, Remote, Running, Server};

/// A project between its own folder `local` and a scratch folder on a server.
struct Rig {
    remote: Remote,
    project: Project,
}

impl Rig {
    fn new(server: Server) -> Self {
        let project = Project::default();
        project.write("local/t.csv", "id\n1\n");
        Self { remote: Remote::new(server), project }
    }

    /// No run sees the keys, the agent or the clusters of whoever runs the tests.
    fn start(&self, arguments: &[&str], environment: &[(&str, &str)]) -> Running {
        let names: Vec<String> = std::env::vars().map(|(name, _)| name).collect();
        let theirs =
            names.iter().filter(|name| ["AWS_", "SSH_", "HADOOP_"].iter().any(|start| name.starts_with(start)));
        let mut all: Vec<(&str, &str)> = theirs.map(|name| (name.as_str(), "")).collect();
        all.push(("HOME", self.project.path().to_str().unwrap()));
        self.project.start(arguments, &[&all, environment].concat())
    }

    fn apply(&self, environment: &[(&str, &str)]) -> Outcome {
        let outcome = self.start(&["apply", ".", "--json"], environment).wait();
        assert!(!format!("{outcome:?}").contains("s3cret"), "{outcome:?}");
        outcome
    }

    /// Declares a job from `local` to `url`.
    fn sending(&self, url: &str, from: &str, to: &str) -> &Self {
        self.project.links("url: 'file:local'", &format!("url: {url:?}")).job(&format!("path: {from:?}"), to);
        self
    }

    /// Sends one row, and checks that it arrived if the run says so.
    fn send(&self, url: &str, environment: &[(&str, &str)]) -> Outcome {
        let row = format!("id\n{}\n", std::time::UNIX_EPOCH.elapsed().unwrap().as_micros());
        self.project.write("local/t.csv", &row);
        let outcome = self.sending(url, "t.csv", "path: t.csv, mode: replace").apply(environment);
        assert!(outcome.code != 0 || self.remote.read("t.csv") == row);
        outcome
    }

    /// Declares a job from `url` to `local/got.csv`.
    fn receiving(&self, url: &str, from: &str) -> &Self {
        self.project.links(&format!("url: {url:?}"), "url: 'file:local'").job(from, "path: got.csv, mode: replace");
        self
    }

    fn receive(&self, path: &str) -> Outcome {
        self.receiving(&self.remote.url(), &format!("path: {path:?}")).apply(&[])
    }

    fn received(&self) -> String {
        std::fs::read_to_string(self.project.path().join("local/got.csv")).unwrap()
    }

    /// The rows of the CSV files below a remote folder, sorted.
    fn rows(&self, folder: &str) -> Vec<String> {
        let (names, root) = (self.remote.names(folder), self.remote.fetch(folder));
        let texts =
            names.iter().filter(|name| name.ends_with(".csv")).map(|name| std::fs::read_to_string(root.join(name)));
        let mut rows: Vec<_> =
            texts.flat_map(|text| Vec::from_iter(text.unwrap().lines().skip(1).map(String::from))).collect();
        rows.sort();
        rows
    }
}

/// One test of each function for each server.
macro_rules! on_servers {
    ($($case:ident: $($name:ident $server:ident),+;)+) => {
        $(mod $case {
            $(#[test]
            fn $name() {
                super::$case(crate::support::Server::$server);
            })+
        })+
    };
}
use on_servers;
