//! pyarrow and DuckDB, in Python processes that the tests share, since they are slow to import.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

const SERVER: &str = "
import contextlib, io, json, os, sys, traceback
import duckdb, pyarrow as pa, pyarrow.parquet as pq
for line in sys.stdin:
    request, out = json.loads(line), io.StringIO()
    try:
        os.chdir(request['folder'])
        with contextlib.redirect_stdout(out):
            exec(request['code'], dict(duckdb=duckdb, db=duckdb.connect(), json=json, os=os, pa=pa, pq=pq))
        print(json.dumps({'out': out.getvalue()}), flush=True)
    except Exception:
        print(json.dumps({'error': traceback.format_exc()}), flush=True)
";

/// A process of one's own, for what has to outlast a call.
pub struct Python(Child, BufReader<ChildStdout>);

impl Python {
    pub fn start() -> Self {
        let mut command = Command::new(super::setting("PYTHON"));
        let mut child = command.args(["-c", SERVER]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    #[track_caller]
    pub fn run(&mut self, folder: &Path, code: &str) -> String {
        let mut line = String::new();
        writeln!(self.0.stdin.as_ref().unwrap(), "{}", json!({ "folder": folder, "code": code })).unwrap();
        self.1.read_line(&mut line).unwrap();
        let reply: Value = serde_json::from_str(&line).unwrap();
        reply["out"].as_str().unwrap_or_else(|| panic!("{}", reply["error"].as_str().unwrap())).trim_end().into()
    }
}

/// Each ends when its input is closed, with the tests.
static IDLE: Mutex<Vec<Python>> = Mutex::new(Vec::new());

/// What `code` prints, run in `folder` with `pa`, `pq`, `duckdb`, a DuckDB connection `db`, `json` and `os` at hand.
#[track_caller]
pub fn python(folder: &Path, code: &str) -> String {
    let idle = IDLE.lock().unwrap().pop();
    let mut python = idle.unwrap_or_else(Python::start);
    let printed = python.run(folder, code);
    IDLE.lock().unwrap().push(python);
    printed
}
