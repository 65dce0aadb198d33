//! A scratch folder of manifests, and runs of the binary on it.

use std::fs::{self, File};
use std::marker::PhantomData;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::{assert_mentions, eventually};

/// Names the `engine` that a test runs.
pub trait Program {
    /// Such as `env!("CARGO_BIN_EXE_engine")`.
    const PATH: &'static str;
}

pub struct Project<P>(TempDir, PhantomData<fn() -> P>);

impl<P> Default for Project<P> {
    fn default() -> Self {
        Self(TempDir::new().unwrap(), PhantomData)
    }
}

impl<P: Program> Project<P> {
    /// A project with the links `src` and `dst`. Add jobs with [`Project::job`].
    pub fn between(source_url: &str, target_url: &str) -> Self {
        let project = Self::default();
        project.links(&format!("url: {source_url:?}"), &format!("url: {target_url:?}"));
        project
    }

    /// Declares `src` and `dst` anew, each from the inside of a YAML flow map.
    pub fn links(&self, source: &str, target: &str) -> &Self {
        self.write("links.yaml", &format!("links:\n  src: {{ {source} }}\n  dst: {{ {target} }}\n"))
    }

    /// Declares the one job `copy` anew, from the insides of its `from` and `to`.
    pub fn job(&self, from: &str, to: &str) -> &Self {
        self.job_with("", from, to)
    }

    /// `keys` is one more line of the job, such as `parallelism: 4`.
    pub fn job_with(&self, keys: &str, from: &str, to: &str) -> &Self {
        self.write(
            "job.yaml",
            &format!("jobs:\n  copy:\n    from: {{ link: src, {from} }}\n    to: {{ link: dst, {to} }}\n    {keys}\n"),
        )
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub fn start(&self, arguments: &[&str], environment: &[(&str, &str)]) -> Running {
        let logs = TempDir::new().unwrap();
        let log = |name| File::create(logs.path().join(name)).unwrap();
        let mut command = Command::new(P::PATH);
        // Under GitHub Actions the output would change.
        command.env_remove("GITHUB_ACTIONS").current_dir(self.path()).args(arguments).envs(environment.iter().copied());
        Running { child: command.stdin(Stdio::null()).stdout(log("out")).stderr(log("err")).spawn().unwrap(), logs }
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.start(arguments, &[]).wait()
    }

    pub fn start_apply(&self, environment: &[(&str, &str)]) -> Running {
        self.start(&["apply", ".", "--json"], environment)
    }

    pub fn apply(&self) -> Outcome {
        self.start_apply(&[]).wait()
    }

    pub fn apply_with(&self, flags: &[&str]) -> Outcome {
        self.run(&[&["apply", ".", "--json"], flags].concat())
    }

    /// Starts an apply and waits until it has stopped itself at the fault point.
    pub fn stall_at(&self, point: &str) -> Running {
        self.start_apply(&[("ENGINE_FAULT", &format!("{point}:stop"))]).stalled()
    }
}

pub struct Running {
    child: Child,
    logs: TempDir,
}

impl Running {
    /// Waits until it has stopped itself.
    pub fn stalled(self) -> Self {
        let status = PathBuf::from(format!("/proc/{}/status", self.child.id()));
        eventually("the run stalls", || {
            let status = fs::read_to_string(&status).unwrap();
            assert!(!status.contains("(zombie)"), "the run ended before its fault point:\n{}", self.log("err"));
            status.contains("(stopped)")
        });
        self
    }

    pub fn signal(&self, name: &str) -> &Self {
        assert!(crate::signal(name, self.child.id()));
        self
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.logs.path().join(name)).unwrap()
    }

    pub fn wait(mut self) -> Outcome {
        eventually("the run ends", || self.has_ended());
        let status = self.child.wait().unwrap();
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        let outcome = Outcome { code, stdout: self.log("out"), stderr: self.log("err") };
        assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
        outcome
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn expect(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "{}{}", self.stderr, self.stdout);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not one JSON document: {self:?}"))
    }

    pub fn job(&self, name: &str) -> Value {
        self.json()["jobs"].as_array().unwrap().iter().find(|job| job["name"] == name).unwrap().clone()
    }

    /// The report of the first job, in a run that succeeded.
    #[track_caller]
    pub fn succeeded(&self) -> Value {
        self.expect(0).json()["jobs"][0].clone()
    }

    /// The rows that the first job wrote, in a run that succeeded.
    #[track_caller]
    pub fn written(&self) -> u64 {
        self.succeeded()["rows_written"].as_u64().unwrap()
    }

    /// The error of the first job, which must mention each of `words`.
    #[track_caller]
    pub fn failed(&self, words: &[&str]) -> String {
        let error = self.expect(1).json()["jobs"][0]["error"].as_str().unwrap().to_owned();
        assert_mentions(&error, words);
        error
    }
}
