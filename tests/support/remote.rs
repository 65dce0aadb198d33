//! A scratch folder on a remote store, reached by an independent client or on the server's own disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use super::place::walk;
use super::{python, setting};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Server {
    S3,
    Hdfs,
    /// OpenSSH, by key.
    Sftp,
    /// AsyncSSH, by password.
    PlainSftp,
    /// pyftpdlib, with MLSD.
    Ftp,
    /// vsftpd, without MLSD.
    Ftps,
}

pub struct Remote {
    pub server: Server,
    /// The folder itself on the server's disk, or else a place for copies. Its name is the folder's.
    disk: TempDir,
}

/// The server may run as another account.
fn share(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
}

impl Remote {
    pub fn new(server: Server) -> Self {
        let root = match server {
            Server::S3 | Server::Hdfs => std::env::temp_dir(),
            Server::Sftp => setting("SFTP_ROOT").into(),
            Server::PlainSftp | Server::Ftp => setting("FTP_ROOT").into(),
            Server::Ftps => setting("VSFTPD_ROOT").into(),
        };
        let disk = tempfile::Builder::new().prefix("t").rand_bytes(12).tempdir_in(root).unwrap();
        share(disk.path());
        Self { server, disk }
    }

    pub fn name(&self) -> &str {
        self.disk.path().file_name().unwrap().to_str().unwrap()
    }

    pub fn port(&self) -> u16 {
        let name = match self.server {
            Server::S3 => "S3_PORT",
            Server::Hdfs => "HDFS_PORT",
            Server::Sftp => "SFTP_PORT",
            Server::PlainSftp => "PLAIN_SFTP_PORT",
            Server::Ftp => "FTP_PORT",
            Server::Ftps => "VSFTPD_PORT",
        };
        setting(name).parse().unwrap()
    }

    pub fn url(&self) -> String {
        self.url_at(self.port())
    }

    /// With all that it takes to log in.
    pub fn url_at(&self, port: u16) -> String {
        let (name, keys) = (self.name(), setting("SSH_KEYS"));
        let known_hosts = |key: &str| {
            let (file, key) =
                (format!("{keys}/known_hosts_{name}_{port}"), fs::read_to_string(format!("{keys}/{key}")));
            fs::write(&file, format!("[127.0.0.1]:{port} {}", key.unwrap())).map(|()| file).unwrap()
        };
        match self.server {
            Server::S3 => format!("s3://tester:s3-s3cret-key@tests/{name}?endpoint=http://127.0.0.1:{port}"),
            Server::Hdfs => format!("hdfs://127.0.0.1:{port}/{name}"),
            Server::Sftp => {
                let (user, folder, hosts) = (setting("SFTP_USER"), self.disk.path().display(), known_hosts("host.pub"));
                format!("sftp://{user}@127.0.0.1:{port}{folder}?key_file={keys}/ed25519&known_hosts={hosts}")
            }
            Server::PlainSftp => {
                let hosts = known_hosts("../plain_sftp_host.pub");
                format!("sftp://tester:ftp-s3cret@127.0.0.1:{port}/{name}?known_hosts={hosts}")
            }
            Server::Ftp => format!("ftp://tester:ftp-s3cret@127.0.0.1:{port}/{name}"),
            Server::Ftps => format!("ftps://localhost:{port}/{name}?ca_file={}", setting("FTPS_CA")),
        }
    }

    fn has_client(&self) -> bool {
        matches!(self.server, Server::S3 | Server::Hdfs)
    }

    /// What `code` prints, with `client` from `clients.py`.
    #[track_caller]
    pub fn client(&self, code: &str) -> String {
        let (here, server) = (json!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support")), self.server);
        let start = format!("import sys; sys.dont_write_bytecode = True; sys.path.append({here}); import clients");
        python(self.disk.path(), &format!("{start}\nclient = clients.{server:?}({:?})\n{code}", self.name()))
    }

    fn forget_copies(&self) {
        fs::remove_dir_all(self.disk.path()).and_then(|()| fs::create_dir(self.disk.path())).unwrap();
    }

    /// A local folder that holds the files that begin with `start`, as they are now.
    pub fn fetch(&self, start: &str) -> &Path {
        if self.has_client() {
            self.forget_copies();
            self.client(&format!("client.download({})", json!(start)));
        }
        self.disk.path()
    }

    /// The paths of the files below `folder`, sorted.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<String> = if self.has_client() {
            serde_json::from_str(&self.client(&format!("print(json.dumps(client.names({})))", json!(folder)))).unwrap()
        } else {
            let name = |file: PathBuf| file.strip_prefix(self.disk.path()).unwrap().to_str().unwrap().into();
            walk(&self.disk.path().join(folder)).into_iter().map(name).collect()
        };
        names.sort();
        names
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.fetch(path).join(path)).unwrap()
    }

    pub fn write(&self, files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>) -> &Self {
        if self.has_client() {
            self.forget_copies();
        }
        for (name, bytes) in files {
            let path = self.disk.path().join(&name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
            name.as_ref().ancestors().for_each(|inner| share(&self.disk.path().join(inner)));
        }
        if self.has_client() {
            self.client("client.upload()");
        }
        self
    }

    /// `file` lies in the folder that [`Remote::fetch`] gave.
    pub fn remove(&self, file: &Path) {
        if self.has_client() {
            self.client(&format!("client.remove({})", json!(file.strip_prefix(self.disk.path()).unwrap())));
        }
        fs::remove_file(file).unwrap();
    }

    /// What stages hold, and on S3 the open uploads.
    pub fn leftovers(&self) -> Vec<String> {
        let mut names = self.names("");
        names.retain(|name| ["/stage-", "/dead-", "_engine_moving"].iter().any(|part| name.contains(part)));
        if self.server == Server::S3 {
            names.extend(self.client("for upload in client.uploads(): print(upload['Key'])").lines().map(String::from));
        }
        names
    }
}

/// One of the keys that the tests' SSH servers use or accept.
pub fn ssh_key(name: &str) -> String {
    fs::read_to_string(format!("{}/{name}", setting("SSH_KEYS"))).unwrap()
}
