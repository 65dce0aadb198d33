//! Runs a program to its end, and keeps its output in a temporary file that has no name.

use std::ffi::OsString;
use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use engine_contract::sorter::no_scratch;
use engine_contract::{Error, ErrorKind, LinkSpec, ProgramSpec, Result, Secret};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::Protocol;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// `EX_TEMPFAIL` of sysexits.h.
const PASSING_FAULT: i32 = 75;
const LOG_BYTES: usize = 64 << 10;
const LOG_LINES: usize = 20;
/// Masking a shorter setting that is no secret would garble the log.
const SHORTEST_MASKED: usize = 4;

pub struct Program {
    pub protocol: Protocol,
    pub name: String,
    pub spec: ProgramSpec,
    path: PathBuf,
    folder: PathBuf,
}

/// Ends the program and all that it has started, however the read ends.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

impl Program {
    pub fn new(protocol: Protocol, link: LinkSpec) -> Result<Self> {
        let written = link.url.expose().split_once(':').map_or("", |(_, rest)| rest);
        let path = Path::new(written.strip_prefix("//").unwrap_or(written));
        let Some(name) = path.file_name() else {
            return Err(
                Error::new("the `url` names no program").help("write `program:./read.py` or `singer:tap-github`")
            );
        };
        Ok(Self {
            protocol,
            name: name.to_string_lossy().into(),
            spec: link.program,
            path: path.into(),
            folder: link.base,
        })
    }

    pub fn config(&self) -> &str {
        self.spec.config.as_ref().map_or("{}", Secret::expose)
    }

    /// Gives the standard output of a run that has succeeded. `flags` follow the link's `args`.
    pub async fn run(&self, flags: &[OsString], input: &str) -> Result<File> {
        let mut spool = tokio::fs::File::from_std(tempfile::tempfile().map_err(no_scratch)?);
        let mut child = self.start(flags).map_err(|error| {
            Error::new(format!("cannot start `{}`: {error}", self.path.display())).help(
                "`url` names one executable file: a name on PATH, or a path such as `./read.py`; arguments go in `args`",
            )
        })?;
        let group = child.id().and_then(|id| Pid::from_raw(id as i32)).map(Group);
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::new("the program has no pipes"));
        };
        let (mut log, idle) = (Vec::new(), self.spec.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT));
        let outcome = {
            // A program need not read its input.
            let feed = async move { drop(stdin.write_all(input.as_bytes()).await) };
            let mut beside = std::pin::pin!(async { tokio::join!(feed, keep_end(stderr, &mut log)) });
            let mut watch = std::pin::pin!(async {
                let _group = group;
                self.watch(&mut child, stdout, &mut spool, idle).await
            });
            tokio::select! {
                _ = &mut beside => watch.await,
                outcome = &mut watch => {
                    // The log's last lines may still be in the pipe.
                    let _ = timeout(Duration::from_secs(1), beside).await;
                    outcome
                }
            }
        };
        outcome.map_err(|error| self.with_log(error, &log))?;
        spool.flush().await.map_err(no_scratch)?;
        let mut file = spool.into_std().await;
        file.rewind().map_err(no_scratch)?;
        Ok(file)
    }

    fn start(&self, flags: &[OsString]) -> std::io::Result<Child> {
        let is_bare = self.path.components().count() == 1;
        let mut command =
            Command::new(if is_bare { self.path.clone() } else { std::path::absolute(self.folder.join(&self.path))? });
        command.args(&self.spec.args).args(flags).current_dir(&self.folder).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    }

    /// The output is whole once the pipe has closed and the program has exited with 0.
    async fn watch(
        &self,
        child: &mut Child,
        stdout: impl AsyncRead + Unpin,
        spool: &mut tokio::fs::File,
        idle: Duration,
    ) -> Result<()> {
        let (name, mut stdout) = (&self.name, BufReader::with_capacity(256 << 10, stdout));
        let lost = |error| Error::new(format!("cannot read from `{name}`: {error}"));
        let (mut is_open, mut is_running) = (true, true);
        while is_open || is_running {
            tokio::select! {
                biased;
                status = child.wait(), if is_running => {
                    let status = status.map_err(lost)?;
                    if !status.success() {
                        let kind = if status.code() == Some(PASSING_FAULT) { ErrorKind::Passing } else { ErrorKind::Failed };
                        return Err(Error::of(kind, format!("`{name}` failed ({status}), so none of its rows is loaded"))
                            .help("correct the program or its `config`; the next run starts from the same state"));
                    }
                    is_running = false;
                }
                bytes = stdout.fill_buf(), if is_open => {
                    let bytes = bytes.map_err(lost)?;
                    let count = bytes.len();
                    spool.write_all(bytes).await.map_err(no_scratch)?;
                    stdout.consume(count);
                    is_open = count > 0;
                }
                () = tokio::time::sleep(idle) => {
                    if !is_running {
                        let message = format!("`{name}` has ended, but a child held its output open for {idle:?}, and was killed");
                        return Err(Error::of(ErrorKind::Passing, message)
                            .help("give the child another standard output; if it writes rows, raise the link's `idle_timeout`"));
                    }
                    let message = format!("`{name}` neither sent anything nor ended for {idle:?}, so it was killed");
                    return Err(Error::of(ErrorKind::Passing, message).help("if it is only slow, raise the link's `idle_timeout`"));
                }
            }
        }
        Ok(())
    }

    fn with_log(&self, error: Error, log: &[u8]) -> Error {
        let texts = self.spec.texts.iter().filter(|text| text.expose().len() >= SHORTEST_MASKED);
        let log = masked(&String::from_utf8_lossy(log), texts.chain(&self.spec.secrets));
        let lines = Vec::from_iter(log.lines().filter(|line| !line.trim().is_empty()));
        let shown = lines[lines.len().saturating_sub(LOG_LINES)..].iter();
        let shown = shown.map(|line| String::from_iter(line.chars().filter(|letter| !letter.is_control()).take(500)));
        if lines.is_empty() { error } else { error.detail("log", Vec::from_iter(shown).join("\n")) }
    }
}

/// Hides each line of each secret, as it is and as JSON spells it.
pub fn masked<'a>(text: &str, secrets: impl Iterator<Item = &'a Secret>) -> String {
    let lines = secrets.flat_map(|secret| secret.expose().lines()).filter(|line| !line.trim().is_empty());
    let mut spellings = Vec::from_iter(lines.flat_map(|line| {
        let json = serde_json::Value::from(line).to_string();
        let json = &json[1..json.len() - 1];
        // Python's default.
        let escape = |unit: u16| {
            char::from_u32(unit.into()).filter(char::is_ascii).map_or(format!("\\u{unit:04x}"), String::from)
        };
        [line.to_owned(), json.to_owned(), json.encode_utf16().map(escape).collect()]
    }));
    spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    spellings.iter().fold(text.into(), |text: String, spelling| text.replace(spelling, "***"))
}

/// Keeps only lines that have their start, since the rest of a secret would not be recognised.
async fn keep_end(mut stderr: impl AsyncRead + Unpin, log: &mut Vec<u8>) {
    let mut is_cut = false;
    while let Ok(1..) = stderr.read_buf(log).await {
        if log.len() > 2 * LOG_BYTES {
            log.drain(..log.len() - LOG_BYTES);
            is_cut = true;
        }
        if is_cut {
            let end = log.iter().position(|byte| *byte == b'\n');
            log.drain(..end.unwrap_or(log.len()));
            is_cut = end.is_none();
        }
    }
}
