//! A trial's target: its URL through a wire, and what independent clients find in it.

use std::fmt;
use std::fs;
use std::path::Path;

use super::model::Mode;
use super::own::{OwnServer, SmallDisk};
use super::wire::Wire;
use crate::support::{Db, Kind, Place, Rows, Server, hive_port};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Shared(Kind),
    /// On a server that the trial starts.
    Own(Kind),
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shared(kind) => write!(f, "{kind:?}"),
            Self::Own(kind) => write!(f, "Own{kind:?}"),
        }
    }
}

impl Target {
    pub fn all() -> Vec<Self> {
        use Kind::*;
        let others = [OdbcPostgres, OdbcMariadb, OdbcSqlite, S3File, S3Folder, HdfsFolder, SftpFolder, FtpFolder];
        let topics = [Kafka, KeyedKafka].into_iter().filter(|_| cfg!(feature = "kafka"));
        let shared = Kind::DATABASES.into_iter().chain(Kind::FILES).chain(others).chain([FtpsFile, Hive]).chain(topics);
        shared.map(Self::Shared).chain([Self::Own(Postgres), Self::Own(Mariadb)]).collect()
    }

    pub fn kind(self) -> Kind {
        let (Self::Shared(kind) | Self::Own(kind)) = self;
        kind
    }

    pub fn takes(self, mode: Mode) -> bool {
        match self.kind() {
            Kind::Kafka => mode == Mode::Append,
            Kind::KeyedKafka => matches!(mode, Mode::Upsert | Mode::Deletes),
            kind => matches!(mode, Mode::Replace | Mode::Append) || (kind.is_folder() && kind.format() == "parquet"),
        }
    }

    pub fn is_on_disk(self) -> bool {
        Kind::FILES.contains(&self.kind()) || self.kind().database() == Kind::Sqlite
    }
}

enum Home {
    Shared(Place),
    Own(OwnServer),
}

pub struct Site {
    /// None leads to a disk, or to Kafka, whose broker tells its clients where to connect.
    pub wire: Option<Wire>,
    pub url: String,
    pub disk: Option<SmallDisk>,
    home: Home,
}

/// Without TLS, so that the wire can read along.
fn plain(url: &str, kind: Kind, port: u16, wire: &Wire) -> String {
    if url.starts_with("odbc:") {
        return url.replace(&format!("Port={port};"), &format!("Port={};SSLmode=disable;", wire.port));
    }
    let option = if kind == Kind::Postgres { "sslmode=disable" } else { "ssl-mode=disabled" };
    format!("{}?{option}", url.replace(&format!(":{port}/"), &format!(":{}/", wire.port)))
}

pub fn wired(db: &Db) -> (Wire, String) {
    let wire = Wire::to(db.port());
    let url = plain(&db.url(), db.kind, db.port(), &wire);
    (wire, url)
}

/// Files and folders, at any depth.
pub fn paths_below(folder: &Path) -> Vec<String> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| paths_below(&path).into_iter().chain([path.display().to_string()])).collect()
}

impl Site {
    pub fn new(target: Target, on_small_disk: bool) -> Self {
        if let Target::Own(kind) = target {
            let server = OwnServer::new(kind);
            let (wire, user) = (Wire::to(server.port), if kind == Kind::Postgres { "postgres" } else { "root" });
            let url = format!("{kind:?}://{user}@127.0.0.1:{}/own", server.port).to_lowercase();
            let url = plain(&url, kind, server.port, &wire);
            return Self { wire: Some(wire), url, disk: None, home: Home::Own(server) };
        }
        let place = Place::new(target.kind());
        let through = |port, url: &dyn Fn(u16) -> String| {
            let wire = Wire::to(port);
            Some((url(wire.port), wire))
        };
        let (wired, folder) = match &place {
            Place::Db(db) if db.kind == Kind::Sqlite => (None, Some(db.folder.path())),
            Place::Files(_, folder) => (None, Some(folder.path())),
            Place::Db(db) => (Some(wired(db)).map(|(wire, url)| (url, wire)), None),
            Place::Remote(_, remote) => (through(remote.port(), &|port| remote.url_at(port)), None),
            Place::Hive(hive) => {
                (through(hive_port().parse().unwrap(), &|port| format!("hive://127.0.0.1:{port}/{}", hive.name)), None)
            }
            Place::Topics(..) => (None, None),
        };
        let ((url, wire), disk) = (wired.unzip(), folder.filter(|_| on_small_disk).and_then(SmallDisk::over));
        Self { wire, url: url.unwrap_or_else(|| place.url()), disk, home: Home::Shared(place) }
    }

    pub fn server(&mut self) -> &mut OwnServer {
        let Home::Own(server) = &mut self.home else { panic!("a shared server is never restarted") };
        server
    }

    pub fn is_harmed(&self) -> bool {
        self.wire.as_ref().is_some_and(Wire::is_harmed)
    }

    pub fn is_remote_store(&self) -> bool {
        matches!(self.home, Home::Shared(Place::Remote(..)))
    }

    pub fn at(&self, name: &str) -> String {
        match &self.home {
            Home::Shared(place) => place.at(name),
            Home::Own(_) => format!("table: {name}"),
        }
    }

    /// None at all if there is no such table.
    pub fn rows(&self, name: &str, columns: &[&str]) -> Rows {
        match &self.home {
            Home::Shared(place) => place.rows(name, columns).unwrap_or_default(),
            Home::Own(server) if server.tables().iter().any(|table| table == name) => {
                let text = server.sql(&format!("select {} from {name}", columns.join(", "))).replace('\t', "|");
                Rows::of(&Vec::from_iter(text.lines()))
            }
            Home::Own(_) => Rows::default(),
        }
    }

    /// Whether a remote folder tells its readers that it holds only part of its rows.
    pub fn is_moving(&self, name: &str) -> bool {
        let Home::Shared(Place::Remote(_, remote)) = &self.home else { return false };
        remote.names(name).iter().any(|file| file.contains("_engine_moving"))
    }

    pub fn leftovers(&self) -> Vec<String> {
        let mut names = match &self.home {
            Home::Own(server) => {
                let is_staging =
                    |name: &String| name.starts_with("_engine") && name != "_engine_state" && name != "_engine_runs";
                return server.tables().into_iter().filter(is_staging).collect();
            }
            Home::Shared(Place::Files(_, folder)) => paths_below(folder.path()),
            Home::Shared(Place::Hive(hive)) => paths_below(hive.path()),
            Home::Shared(Place::Remote(_, remote)) if matches!(remote.server, Server::S3 | Server::Hdfs) => {
                remote.names("")
            }
            Home::Shared(Place::Remote(_, remote)) => paths_below(remote.fetch("")),
            Home::Shared(place) => return place.leftovers(),
        };
        let signs = ["/stage-", "/dead-", "/depot-", ".staged", "_engine_moving"];
        names.retain(|name| signs.iter().any(|sign| name.contains(sign)));
        if let Home::Shared(Place::Remote(Kind::S3File | Kind::S3Folder, remote)) = &self.home {
            // An upload that was cut off before its id was written down stays, empty, as docs/stores.md says.
            let code = "for upload in client.uploads():
    s3 = clients.boto()
    try:
        if s3.list_parts(Bucket='tests', **upload).get('Parts'): print('the upload', upload['Key'])
        s3.abort_multipart_upload(Bucket='tests', **upload)
    except s3.exceptions.NoSuchUpload: pass # It is listed, and gone.";
            names.extend(remote.client(code).lines().map(String::from));
        }
        names
    }
}
