//! Any place that holds rows, so that one test can run against every connector.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Db, Hive, Remote, Rows, Server, Topics, python};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Postgres,
    Mariadb,
    Mysql,
    Sqlite,
    OdbcPostgres,
    OdbcMariadb,
    OdbcSqlite,
    CsvFile,
    CsvFolder,
    ParquetFile,
    ParquetFolder,
    S3File,
    S3Folder,
    HdfsFolder,
    SftpFolder,
    FtpFolder,
    FtpsFile,
    /// These two are only sources.
    DataSets,
    SecuredDataSets,
    Hive,
    /// Topics that are logs, and ones that hold the last row of each key.
    Kafka,
    KeyedKafka,
}

impl Kind {
    pub const DATABASES: [Self; 4] = [Self::Postgres, Self::Mariadb, Self::Mysql, Self::Sqlite];
    pub const FILES: [Self; 4] = [Self::CsvFile, Self::CsvFolder, Self::ParquetFile, Self::ParquetFolder];

    /// The database behind a driver, or else itself.
    pub fn database(self) -> Self {
        match self {
            Self::OdbcPostgres => Self::Postgres,
            Self::OdbcMariadb => Self::Mariadb,
            Self::OdbcSqlite => Self::Sqlite,
            other => other,
        }
    }

    pub fn format(self) -> &'static str {
        let csv = matches!(self, Self::CsvFile | Self::CsvFolder | Self::S3File | Self::SftpFolder | Self::FtpsFile);
        if csv { "csv" } else { "parquet" }
    }

    pub fn is_folder(self) -> bool {
        !matches!(self, Self::CsvFile | Self::ParquetFile | Self::S3File | Self::FtpsFile)
    }

    fn server(self) -> Option<Server> {
        match self {
            Self::S3File | Self::S3Folder => Some(Server::S3),
            Self::HdfsFolder => Some(Server::Hdfs),
            Self::SftpFolder => Some(Server::Sftp),
            Self::FtpFolder => Some(Server::Ftp),
            Self::FtpsFile => Some(Server::Ftps),
            _ => None,
        }
    }
}

pub enum Place {
    Db(Db),
    Files(Kind, TempDir),
    Remote(Kind, Remote),
    Hive(Hive),
    Topics(Kind, Topics),
}

impl Place {
    pub fn new(kind: Kind) -> Self {
        if Kind::DATABASES.contains(&kind.database()) {
            Self::Db(Db::new(kind))
        } else if kind == Kind::Hive {
            Self::Hive(Hive::on_disk())
        } else if matches!(kind, Kind::Kafka | Kind::KeyedKafka) {
            Self::Topics(kind, Topics::default())
        } else if let Some(server) = kind.server() {
            Self::Remote(kind, Remote::new(server))
        } else {
            Self::Files(kind, TempDir::new().unwrap())
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Db(db) => db.url(),
            Self::Files(_, folder) => format!("file://{}", folder.path().display()),
            Self::Remote(_, remote) => remote.url(),
            Self::Hive(hive) => hive.url(),
            Self::Topics(..) => Topics::url(),
        }
    }

    /// The keys of `from` or `to` that name the table or the files called `name`.
    pub fn at(&self, name: &str) -> String {
        match self {
            Self::Db(_) | Self::Hive(_) => format!("table: {name:?}"),
            Self::Topics(_, topics) => topics.at(name),
            Self::Files(kind, _) | Self::Remote(kind, _) if kind.is_folder() => {
                format!("path: {name:?}, format: {}", kind.format())
            }
            Self::Files(kind, _) | Self::Remote(kind, _) => format!("path: \"{name}.{}\"", kind.format()),
        }
    }

    /// The keys of `to` that leave `name` with just the rows that were read, which have an `id`.
    pub fn replacing(&self, name: &str) -> String {
        match self {
            Self::Topics(..) => format!("{}, mode: upsert, key: id, deletes: delete, allow_empty: true", self.at(name)),
            _ => format!("{}, mode: replace", self.at(name)),
        }
    }

    /// Lets `name` take rows of many megabytes.
    pub fn make_room(&self, name: &str) {
        if let Self::Topics(_, topics) = self {
            topics.create(name, 1, "'max.message.bytes': 30000000");
        }
    }

    /// The data files of `name`, as another program would find them. Remote ones may be copies.
    pub fn files(&self, name: &str) -> Vec<PathBuf> {
        let (kind, folder) = match self {
            Self::Db(_) | Self::Hive(_) | Self::Topics(..) => return Vec::new(),
            Self::Files(kind, folder) => (kind, folder.path()),
            Self::Remote(kind, remote) => (kind, remote.fetch(name)),
        };
        let path = folder.join(if kind.is_folder() { name.into() } else { format!("{name}.{}", kind.format()) });
        walk(&path)
            .into_iter()
            .filter(|file| file.extension().is_some_and(|extension| extension == kind.format()))
            .collect()
    }

    /// `None` if there is no such table or file.
    pub fn rows(&self, name: &str, columns: &[&str]) -> Option<Rows> {
        let kind = match self {
            Self::Db(db) => return db.tables().iter().any(|table| table == name).then(|| db.rows(name, columns)),
            Self::Hive(hive) => return hive.rows(name, columns),
            Self::Topics(kind, topics) => return topics.rows(name, columns, *kind == Kind::KeyedKafka),
            Self::Files(kind, _) | Self::Remote(kind, _) => kind,
        };
        let files = Some(self.files(name)).filter(|files| !files.is_empty())?;
        let read = match kind.format() {
            "csv" => {
                "read_csv(?, header = true, all_varchar = true, allow_quoted_nulls = false, delim = ',', quote = '\"', escape = '\"', max_line_size = 50000000)"
            }
            _ => "read_parquet(?)",
        };
        let cells: Vec<String> =
            columns.iter().map(|column| format!("\"{}\"::text", column.replace('"', "\"\""))).collect();
        let query = serde_json::json!(format!("select {} from {read}", cells.join(", ")));
        let code = format!("print(json.dumps(db.execute({query}, [{}]).fetchall()))", serde_json::json!(files));
        Some(Rows::new(serde_json::from_str(&python(&std::env::temp_dir(), &code)).unwrap()))
    }

    /// Drops the table or deletes the data files, as a user would by hand.
    pub fn remove(&self, name: &str) {
        match self {
            Self::Db(db) => drop(db.sql(&format!("drop table {}", db.quote(name)))),
            Self::Hive(hive) => drop(hive.sql(&format!("drop table {name}"))),
            Self::Topics(_, topics) => topics.remove(name),
            Self::Files(..) => self.files(name).into_iter().for_each(|file| fs::remove_file(file).unwrap()),
            Self::Remote(_, remote) => self.files(name).iter().for_each(|file| remote.remove(file)),
        }
    }

    /// Staging tables, or files of the engine's that are too large to be its log.
    pub fn leftovers(&self) -> Vec<String> {
        match self {
            Self::Db(db) => {
                let kept = |table: &String| {
                    ["_engine_state", "_engine_runs", "_engine_odbc_state", "_engine_odbc_runs"]
                        .contains(&table.as_str())
                };
                db.tables().into_iter().filter(|table| table.starts_with("_engine") && !kept(table)).collect()
            }
            Self::Remote(_, remote) => remote.leftovers(),
            Self::Files(_, folder) => staged(folder.path()),
            Self::Hive(hive) => staged(hive.path()),
            // An aborted record is the broker's to remove.
            Self::Topics(..) => Vec::new(),
        }
    }
}

fn staged(folder: &Path) -> Vec<String> {
    let large = walk(folder).into_iter().filter(|file| file.metadata().unwrap().len() > 8192);
    large.map(|file| file.display().to_string()).filter(|file| file.contains("/_engine")).collect()
}

/// The files at or below a path.
pub fn walk(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| walk(&entry.unwrap().path())).collect(),
        Err(_) => path.exists().then(|| path.to_owned()).into_iter().collect(),
    }
}
