//! A scratch database in the Hive metastore. Spark SQL is its independent client.

use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use super::{Rows, hive_port, setting, spark};

pub struct Hive {
    pub name: String,
    folder: TempDir,
}

impl Hive {
    fn at(location: impl FnOnce(&Path, &str) -> String) -> Self {
        let folder = TempDir::new().unwrap();
        let name = format!("db_{:x}", engine_contract::names::stable_hash(&[&folder.path().to_string_lossy()]));
        let hive = Self { name, folder };
        let location = location(hive.path(), &hive.name);
        spark(hive.path(), &format!("sql(\"create database {} location '{location}'\")", hive.name));
        hive
    }

    pub fn on_disk() -> Self {
        Self::at(|folder, _| format!("file:{}", folder.display()))
    }

    pub fn on_hdfs() -> Self {
        Self::at(|_, name| format!("hdfs://127.0.0.1:{}/warehouse/{name}", setting("HDFS_PORT")))
    }

    /// Where the tables lie, for one on the disk.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn url(&self) -> String {
        format!("hive://127.0.0.1:{}/{}", hive_port(), self.name)
    }

    /// As [`spark`], in this database.
    #[track_caller]
    pub fn python(&self, code: &str) -> String {
        spark(self.path(), &format!("spark.catalog.setCurrentDatabase('{}')\n{code}", self.name))
    }

    /// Runs statements, each ended by `;` and a line break, and gives the rows of the last as `a|b` lines, sorted.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.python(&format!(
            "for statement in {}.split(';\\n'): rows = sql(statement).collect()
print('\\n'.join(sorted('|'.join('NULL' if v is None else str(v) for v in row) for row in rows)))",
            json!(statements)
        ))
    }

    /// `None` if there is no such table.
    pub fn rows(&self, table: &str, columns: &[&str]) -> Option<Rows> {
        let cells =
            Vec::from_iter(columns.iter().map(|column| format!("cast(`{}` as string)", column.replace('`', "``"))));
        let code = format!(
            "exists = spark.catalog.tableExists({0})
print(json.dumps([list(row) for row in spark.table({0}).selectExpr(*{1}).collect()] if exists else None))",
            json!(table),
            json!(cells)
        );
        serde_json::from_str::<Option<_>>(&self.python(&code)).unwrap().map(Rows::new)
    }
}
