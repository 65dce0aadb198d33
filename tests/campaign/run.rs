//! One `engine apply`, which a trial can watch, signal and limit.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use crate::support::Outcome;

/// Says whether the process was still there.
pub fn signal(process: &mut Child, name: &str) -> bool {
    process.try_wait().unwrap().is_none() && crate::support::signal(name, process.id())
}

#[derive(Default)]
pub struct Launch {
    /// `ENGINE_FAULT`
    pub fault: String,
    /// Each has a `TMPDIR`, so runs on two share no lock on a remote store.
    pub machine: usize,
    /// The size past which no file grows.
    pub file_limit: Option<usize>,
}

pub struct Run {
    process: Child,
    pub began: Instant,
    /// The source's changes until then.
    pub since: usize,
}

impl Run {
    pub fn start(project: &Path, scratch: &Path, launch: &Launch, resumes: bool, flaw: &str, since: usize) -> Self {
        let engine = env!("CARGO_BIN_EXE_engine");
        let mut command = Command::new(if launch.file_limit.is_some() { "sh" } else { engine });
        if let Some(limit) = launch.file_limit {
            // With the signal ignored, the write fails as it does on a full disk.
            command.args(["-c", "trap '' XFSZ; exec prlimit \"$@\"", "sh", &format!("--fsize={limit}"), engine]);
        }
        let machine = scratch.join(launch.machine.to_string());
        std::fs::create_dir_all(&machine).unwrap();
        command.args(["apply", ".", "--json"]).args(resumes.then_some("--resume")).current_dir(project);
        command.env_remove("GITHUB_ACTIONS").env("TMPDIR", machine);
        command.envs([("ENGINE_FAULT", launch.fault.as_str()), ("ENGINE_FLAW", flaw)]);
        // Pipes, since the limit would hold for files too.
        let process = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { process, began: Instant::now(), since }
    }

    pub fn signal(&mut self, name: &str) -> bool {
        signal(&mut self.process, name)
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }

    pub fn is_stopped(&self) -> bool {
        std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).is_ok_and(|it| it.contains("(stopped)"))
    }

    pub fn outcome(mut self) -> Outcome {
        let status = self.process.wait().unwrap();
        let (mut stdout, mut stderr) = (String::new(), String::new());
        self.process.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
        self.process.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        Outcome { code: status.code().or(status.signal().map(|signal| 128 + signal)).unwrap(), stdout, stderr }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
