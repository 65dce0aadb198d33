//! The Spark session and the Hive metastore that `tests/setup/spark.py` keeps for the whole suite.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Once;

use serde_json::{Value, json};

use super::{eventually, setting};

/// What Python `code` prints, with `spark`, its `sql`, `json`, `os` and the folder's path `here` at hand.
/// Relative paths start at `folder`. Calls take turns, and the session's settings are put back after each.
#[track_caller]
pub fn spark(folder: &Path, code: &str) -> String {
    let socket = setting("SPARK");
    eventually("Spark listens", || Path::new(&socket).exists());
    let lost = "Spark is not running; see spark.log among the servers' files";
    let mut stream = UnixStream::connect(socket).expect(lost);
    writeln!(stream, "{}", json!({ "folder": folder, "code": code })).expect(lost);
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).expect(lost);
    let reply: Value = serde_json::from_str(&line).expect(lost);
    reply["out"].as_str().unwrap_or_else(|| panic!("{}", reply["error"].as_str().unwrap())).trim_end().into()
}

/// The metastore's port on 127.0.0.1, once it answers.
pub fn hive_port() -> String {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| drop(spark(Path::new("/"), "")));
    setting("HIVE_PORT")
}
