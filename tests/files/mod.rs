//! What is particular to files. Inputs are written, and results read back, by pyarrow and DuckDB.

mod csv_in;
mod csv_out;
mod csv_rejects;
mod jsonl_in;
mod jsonl_out;
mod merges;
mod new_files;
mod parquet;
mod partitions;
mod paths;

use std::fs;

use crate::support::{Db, Kind, Outcome, Project, Rows, python};

/// A project that reads from its folder `in` and writes to its folder `out`.
pub struct Lake(pub Project);

impl Lake {
    pub fn new() -> Self {
        let project = Project::between("file:in", "file:out");
        for folder in ["in", "out"] {
            fs::create_dir(project.path().join(folder)).unwrap();
        }
        Self(project)
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        self.0.write(path, "");
        fs::write(self.0.path().join(path), bytes).unwrap();
        self
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.path().join(path)).unwrap()
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.path().join(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub fn python(&self, code: &str) -> String {
        python(self.0.path(), code)
    }

    /// Runs one job, in mode `replace` unless `to` has another.
    pub fn copy(&self, from: &str, to: &str) -> Outcome {
        let mode = if to.contains("mode:") { "" } else { ", mode: replace" };
        self.0.job(from, &format!("{to}{mode}")).apply()
    }

    /// Copies `in/t.csv` to `out/t.parquet`, with these `csv` settings.
    fn load(&self, text: impl AsRef<[u8]>, settings: &str) -> Outcome {
        self.write("in/t.csv", text).copy(&format!("path: t.csv, csv: {{ {settings} }}"), "path: t.parquet")
    }

    /// The types of `out/t.parquet` on one line, and then its rows.
    #[track_caller]
    fn loaded(&self) -> String {
        self.python(
            "t = pq.read_table('out/t.parquet')
print(', '.join(f'{f.name} {f.type}' for f in t.schema))
for row in t.to_pylist(): print('|'.join('NULL' if v is None else str(v) for v in row.values()))",
        )
    }
}

pub fn warnings(outcome: &Outcome) -> String {
    outcome.succeeded()["warnings"].to_string()
}

/// A project from PostgreSQL to its folder `out`.
fn from_postgres(sql: &str) -> (Db, Lake) {
    let (db, lake) = (Db::new(Kind::Postgres), Lake::new());
    db.sql(sql);
    lake.0.links(&format!("url: {:?}", db.url()), "url: 'file:out'");
    (db, lake)
}

impl Lake {
    /// What pyarrow finds in the Parquet folder `out/t`, as DuckDB spells it. `columns` is a select list.
    #[track_caller]
    fn dataset(&self, columns: &str) -> Rows {
        let query = serde_json::json!(format!("select columns(*)::text from (select {columns} from t)"));
        let code = format!(
            "import pyarrow.dataset as ds
t = ds.dataset('out/t', partitioning='hive').to_table()
print(json.dumps(db.execute({query}).fetchall()))"
        );
        Rows::new(serde_json::from_str(&self.python(&code)).unwrap())
    }

    /// The paths of all the files in `out/t`, sorted.
    fn parts(&self) -> Vec<String> {
        let code = "for p in sorted(os.path.join(d, f)[6:] for d, _, fs in os.walk('out/t') for f in fs): print(p)";
        self.python(code).lines().map(String::from).collect()
    }
}
