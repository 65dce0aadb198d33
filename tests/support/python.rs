//! pyarrow and DuckDB, in one Python process that a test's thread keeps, since they are slow to import.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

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

struct Python(Child, BufReader<ChildStdout>);

impl Python {
    fn start() -> Self {
        let mut command = Command::new(super::setting("PYTHON"));
        let mut child = command.args(["-c", SERVER]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

thread_local!(static PYTHON: RefCell<Python> = RefCell::new(Python::start()));

/// What `code` prints, run in `folder` with `pa`, `pq`, `duckdb`, a DuckDB connection `db`, `json` and `os` at hand.
#[track_caller]
pub fn python(folder: &Path, code: &str) -> String {
    let reply: Value = PYTHON.with_borrow_mut(|Python(child, output)| {
        writeln!(child.stdin.as_ref().unwrap(), "{}", json!({ "folder": folder, "code": code })).unwrap();
        let mut line = String::new();
        output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    });
    reply["out"].as_str().unwrap_or_else(|| panic!("{}", reply["error"].as_str().unwrap())).trim_end().into()
}
