//! A look at a path before there is a job for it, for a front end that has to choose the job's settings.

use std::path::{Path, PathBuf};

use engine_contract::file_options::{Format, SqoopOptions};
use engine_contract::{Column, Error, Incoming, Notes, Result, Secret};

use crate::commit::Log;
use crate::formats::sqoop::Record;
use crate::pipeline::blocking;
use crate::store::Store;
use crate::target::Lore;

/// A path below a link's folder.
#[derive(Clone)]
pub struct Peek {
    store: Store,
    root: PathBuf,
    path: String,
}

impl Peek {
    pub fn new(url: &str, password: Option<&str>, path: &str) -> Result<Self> {
        Store::open(url, password.map(Secret::new).as_ref(), Path::new(".")).map(|(store, root)| Self {
            store,
            root,
            path: path.into(),
        })
    }

    async fn look<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Self, &Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || look(&this, &this.root.join(&this.path))).await
    }

    pub async fn exists(&self) -> Result<bool> {
        self.look(|this, path| this.store.exists(path)).await
    }

    /// The first bytes of a file. `None` if there is no such file.
    pub async fn read(&self, most: u64) -> Result<Option<Vec<u8>>> {
        self.look(move |this, path| this.store.file(path)?.map(|file| file.head(most)).transpose()).await
    }

    /// What the first file with any content begins as. `None` if no file has any.
    pub async fn format(&self) -> Result<Option<Format>> {
        self.look(|this, path| {
            let files = this.store.find(&this.root, &this.path, Some(Format::SqoopText), &Notes::default())?;
            if files.is_empty() && !this.store.exists(path)? {
                return Err(Error::new(format!("no file matches `{}`", path.display())));
            }
            let Some(file) = files.iter().find(|file| file.bytes > 0) else { return Ok(None) };
            Ok(Some(match file.head(4)?.as_slice() {
                b"PAR1" => Format::Parquet,
                b"Obj\x01" => Format::Avro,
                b"SEQ\x06" => Format::Sequence,
                _ => Format::SqoopText,
            }))
        })
        .await
    }

    /// The columns and the settings of Sqoop text, if the engine has written it there.
    pub async fn text_settings(&self) -> Result<Option<SqoopOptions>> {
        self.look(|this, path| {
            let Lore { names, sqoop, .. } = Lore::of(&Log::at(&this.store, path).look()?.0)?;
            Ok(sqoop.map(|settings| SqoopOptions { columns: Some(names), ..*settings }))
        })
        .await
    }
}

/// The Avro schema of Sqoop's record for these columns.
pub fn sqoop_schema(options: &SqoopOptions, columns: &[Incoming]) -> Result<serde_json::Value> {
    Record::new(options, columns).map(|record| record.schema)
}

/// The type that `from.schema` gives a column of Sqoop's record.
pub fn sqoop_type(column: &Column, tinyint_is_boolean: bool) -> Result<String> {
    let options = SqoopOptions { tinyint_is_boolean: Some(tinyint_is_boolean), ..SqoopOptions::default() };
    let ty = crate::formats::sqoop::java_type(&options, &Incoming::new(column.clone()))?;
    Ok(crate::formats::spell(ty))
}
