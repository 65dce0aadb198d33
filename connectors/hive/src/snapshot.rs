//! The files of a table at one moment. A partition is listed only once a read may need it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use engine_contract::{Error, ErrorKind, Notes, Result, Token, names};
use engine_files::table::{
    Codec, Condition, FileSet, Given, Member, NULL_FOLDER, Store, Stored, admits, blocking, last_publish, pairs,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::metastore::Metastore;
use crate::news::News;
use crate::table::{Name, Table, locate};
use crate::types;
use crate::wire::Struct;

const AT_ONCE: usize = 16;

/// It is plain data, under [`Store::bind`].
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    name: Name,
    pub location: String,
    /// What the engine's last publish to the table announced, if it has made any.
    news: Option<Token>,
    /// The partitions that are not listed yet; the empty name for a table without any.
    unlisted: BTreeSet<String>,
    /// The files that are listed, and not yet described.
    listed: Vec<(Stored, Codec, Given)>,
    pub set: FileSet,
}

fn changed(name: &Name) -> Error {
    Error::of(ErrorKind::Passing, format!("`{name}` changed while it was being listed")).help("run the job again")
}

async fn existing(metastore: &Arc<Metastore>, name: &Name) -> Result<Table> {
    let Some(table) = metastore.table(name).await? else {
        let others = metastore.tables(&name.database).await?;
        let others = others.iter().filter(|other| other.in_default_schema).map(|other| &*other.name);
        let near = names::nearest(&name.table, others).map(|near| format!("did you mean `{near}`?"));
        return Err(Error::new(format!("the metastore has no table `{name}`"))
            .help(near.unwrap_or("check `from.table`".into())));
    };
    table.check(name).map(|()| table)
}

/// An account that may read only the table cannot see the log beside it, and has to do without.
async fn settled_news(name: &Name, table: &Table) -> Result<Option<Token>> {
    let (store, root) = table.home()?;
    let (news, unfinished) = last_publish(&store, &root).await.unwrap_or_default();
    if unfinished || News::of(news.as_ref())?.is_some_and(|news| news.is_pending(table)) {
        return Err(Error::of(ErrorKind::Passing, format!("a publish into `{name}` is unfinished"))
            .help("let the job that writes the table end, or run it again; it finishes the publish first"));
    }
    Ok(news)
}

impl Snapshot {
    pub async fn take(metastore: &Arc<Metastore>, name: Name) -> Result<Self> {
        let table = existing(metastore, &name).await?;
        let (news, keys) = (settled_news(&name, &table).await?, table.partition_columns());
        let unlisted = if keys.is_empty() { vec![String::new()] } else { metastore.partition_names(&name).await? };
        let columns = table.columns().iter().chain(&keys).map(types::column).collect();
        let set = FileSet { columns, well_typed: true, members: Vec::new() };
        Ok(Self {
            name,
            location: table.location(),
            news,
            unlisted: unlisted.into_iter().collect(),
            listed: Vec::new(),
            set,
        })
    }

    /// Of the files that are listed.
    pub fn bytes(&self) -> u64 {
        let described = self.set.members.iter().map(|member| member.input.file());
        self.listed.iter().map(|(file, ..)| file).chain(described).map(|file| file.bytes).sum()
    }

    /// Lists the partitions in which a row may pass.
    pub async fn list(&mut self, metastore: &Arc<Metastore>, condition: &Condition) -> Result<()> {
        let mut wanted = Vec::new();
        for name in &self.unlisted {
            if admits(&pairs(Path::new(name)), &self.set.columns, condition)? != Some(false) {
                wanted.push(name.clone());
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let table = existing(metastore, &self.name).await?;
        let (store, keys) = (locate(&self.location)?.0, table.partition_columns());
        let mut places = vec![(table.storage(), Given::new())];
        if !keys.is_empty() {
            let of_partition = |partition: Struct| {
                let values = partition.texts(1).into_iter().map(|value| (value != NULL_FOLDER).then_some(value));
                (partition.inner(6), keys.iter().map(|(name, _)| name.clone()).zip(values).collect())
            };
            places = metastore.partitions(&self.name, &wanted).await?.into_iter().map(of_partition).collect();
        }
        if places.len() != wanted.len() {
            return Err(changed(&self.name));
        }
        let each = places.into_iter().map(|(storage, given)| {
            Ok(files(store.clone(), self.on_own_store(&storage.text(2))?, table.codec(&storage, None)?, given))
        });
        let mut each = stream::iter(each.collect::<Result<Vec<_>>>()?).buffered(AT_ONCE);
        while let Some(mut files) = each.try_next().await? {
            self.listed.append(&mut files);
        }
        if settled_news(&self.name, &table).await? != self.news || table.location() != self.location {
            return Err(changed(&self.name));
        }
        self.unlisted = &self.unlisted - &wanted.into_iter().collect();
        Ok(())
    }

    fn on_own_store(&self, location: &str) -> Result<PathBuf> {
        let [own, table] = [location, &self.location].map(|location| locate(location).map(|(_, path)| path));
        let server = |path: &Path| {
            Vec::from_iter(path.iter().take(if path.is_absolute() { 1 } else { 2 }).map(ToOwned::to_owned))
        };
        let own = own?;
        if server(&own) != server(&table?) {
            return Err(Error::new(format!("the partition at `{location}` is not on the file system of its table"))
                .help("leave it out with `from.where`, and read its folder through a file link"));
        }
        Ok(own)
    }

    /// Makes the set hold every file in which a row may pass.
    pub async fn open(&mut self, metastore: &Arc<Metastore>, condition: &Condition, notes: &Notes) -> Result<()> {
        self.list(metastore, condition).await?;
        let (columns, mut wanted, mut others) = (&self.set.columns, Vec::new(), Vec::new());
        for (file, codec, given) in std::mem::take(&mut self.listed) {
            match admits(&given, columns, condition)? {
                Some(false) => others.push((file, codec, given)),
                _ => wanted.push(Member::under(columns, (file, codec), given, notes)),
            }
        }
        let members: Vec<_> = stream::iter(wanted).buffered(AT_ONCE).try_collect().await?;
        self.listed = others;
        self.set.members.extend(members.into_iter().flatten().map(|(member, _)| member));
        Ok(())
    }
}

async fn files(store: Store, folder: PathBuf, codec: Codec, given: Given) -> Result<Vec<(Stored, Codec, Given)>> {
    let files = blocking(move || store.list(&folder, true)).await?;
    Ok(files.into_iter().map(|file| (file.clone(), codec.of_part(&file.path), given.clone())).collect())
}
