//! What a trial may break because no other test uses it: a database server, and a small file system.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use super::run::signal;
use crate::support::{Kind, eventually};

/// PostgreSQL or MariaDB, with a database `own`.
pub struct OwnServer {
    pub kind: Kind,
    pub port: u16,
    process: Option<Child>,
    folder: TempDir,
}

/// One below those that the kernel hands out, so that no connection takes it while the server is down.
fn lasting_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || 20_000 + (std::process::id() % 100 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed) % 100) as u16;
    std::iter::repeat_with(next).take(100).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

impl OwnServer {
    pub fn new(kind: Kind) -> Self {
        let mut server = Self { kind, port: lasting_port(), process: None, folder: TempDir::new().unwrap() };
        fs::set_permissions(server.folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let mut install = server.command(match kind {
            Kind::Postgres => "initdb -D data -U postgres -A trust -E UTF8 --locale=C --no-sync",
            _ => "mariadb-install-db --no-defaults --datadir=./data --tmpdir=./ --force --skip-test-db --innodb-log-file-size=8M --auth-root-authentication-method=normal",
        });
        assert!(install.status().unwrap().success(), "{}", server.log());
        server.start();
        server.ask(false, "create database own").unwrap();
        server
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// PostgreSQL refuses to run as root.
    fn command(&self, line: &str) -> Command {
        let is_root = self.folder.path().metadata().unwrap().uid() == 0;
        let prefix = if is_root { "setpriv --reuid=nobody --regid=nogroup --clear-groups" } else { "env" };
        let mut words = prefix.split(' ').chain(line.split(' '));
        let log = File::options().create(true).append(true).open(self.folder.path().join("log")).unwrap();
        let mut command = Command::new(words.next().unwrap());
        let here = self.folder.path().to_str().unwrap();
        command.args(words.map(|word| word.replace("=./", &format!("={here}/")))).current_dir(here);
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        command
    }

    /// Only the process ever dies, so a commit that has reached the kernel is safe.
    pub fn start(&mut self) {
        let port = self.port;
        let line = match self.kind {
            Kind::Postgres => format!("postgres -D data -h 127.0.0.1 -p {port} --unix_socket_directories= -F"),
            _ => format!(
                "mariadbd --no-defaults --datadir=./data --tmpdir=./ --socket=./socket --pid-file=./pid --bind-address=127.0.0.1 --port={port} --character-set-server=utf8mb4 --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=2"
            ),
        };
        self.process = Some(self.command(&line).spawn().unwrap());
        eventually("the server answers", || {
            assert!(self.process.as_mut().unwrap().try_wait().unwrap().is_none(), "{}", self.log());
            self.ask(false, "select 1").is_ok()
        });
    }

    pub fn stop(&mut self, crashes: bool) {
        let Some(mut process) = self.process.take() else { return };
        let (crash, shutdown) = if self.kind == Kind::Postgres { ("QUIT", "INT") } else { ("KILL", "TERM") };
        signal(&mut process, if crashes { crash } else { shutdown });
        process.wait().unwrap();
    }

    fn ask(&self, in_own: bool, sql: &str) -> Result<String, String> {
        let (program, flags) = match self.kind {
            Kind::Postgres => ("psql", ["-XAqt", "-F\t", "-Pnull=NULL", "-Upostgres", "-p", "-c"]),
            _ => ("mariadb", ["--no-defaults", "-BN", "-r", "-uroot", "-P", "-e"]),
        };
        let mut client = Command::new(program);
        client.args(&flags[..5]).args([self.port.to_string().as_str(), "-h127.0.0.1", flags[5], sql]);
        let output = client.args(in_own.then_some("own")).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// Rows as lines, with tabs between cells and `NULL` for null.
    pub fn sql(&self, sql: &str) -> String {
        self.ask(true, sql).unwrap()
    }

    pub fn tables(&self) -> Vec<String> {
        let sql = "select table_name from information_schema.tables where table_schema in ('public', 'own')";
        self.sql(sql).lines().map(String::from).collect()
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        self.stop(true);
    }
}

/// A tmpfs over an empty folder.
pub struct SmallDisk(PathBuf);

impl SmallDisk {
    /// `None` where this account may not mount.
    pub fn over(folder: &Path) -> Option<Self> {
        let mounted = Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "campaign"]).arg(folder).output();
        mounted.is_ok_and(|output| output.status.success()).then(|| Self(folder.into()))
    }

    /// Leaves `room` bytes free, until the result is dropped.
    pub fn fill(&self, room: u64) -> File {
        let mut ballast = tempfile::tempfile_in(&self.0).unwrap();
        let error = ballast.write_all(&vec![0; 17 << 20]).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
        ballast.set_len(ballast.metadata().unwrap().len().saturating_sub(room)).unwrap();
        ballast
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
