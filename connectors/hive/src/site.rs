//! Where a target table's files lie or will lie, and which columns it has after a load.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use engine_contract::file_options::{Format, SqoopOptions, Storage};
use engine_contract::{Error, Field, Found, Load, Outline, Result, names};
use engine_files::table::{Catalogued, Codec, Place, Store, Touched, blocking, character, split_generation, unique};

use crate::define::{Definition, alter_ddl};
use crate::metastore::Metastore;
use crate::news::{LAST_PUBLISH, News};
use crate::table::{Columns, Name, Table, locate};
use crate::types;

pub struct Site {
    pub name: Name,
    pub table: Option<Table>,
    pub location: String,
    pub place: Arc<Place>,
    /// The table that a load would create, with no columns yet.
    blank: Option<Definition>,
}

fn delimiter(storage: &Storage) -> Result<Option<char>> {
    let SqoopOptions { fields_terminated_by, hive_delims_replacement, by_position, .. } =
        *storage.sqoop.clone().unwrap_or_default();
    let known = SqoopOptions { fields_terminated_by, hive_delims_replacement, by_position, ..SqoopOptions::default() };
    let is_text = storage.format == Some(Format::HiveText) || known.fields_terminated_by.is_none();
    if !is_text || storage.sqoop.as_ref().is_some_and(|given| **given != known) {
        return Err(Error::new("`to.sqoop` has a setting that this Hive table cannot take")
            .help("keep `hive_delims_replacement` and `by_position`, and with `to.format: hive_text` also `fields_terminated_by`"));
    }
    match known.fields_terminated_by.map(|given| character("sqoop.fields_terminated_by", &given)).transpose()? {
        Some(b'\\') => Err(Error::new("a backslash cannot part the fields of a Hive table, since it is the escape")
            .help("set `to.sqoop.fields_terminated_by` to another character")),
        byte => Ok(byte.map(char::from)),
    }
}

/// With no I/O.
pub fn check(name: &Name, storage: &Storage) -> Result<()> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    if let Some(odd) =
        [&name.database, &name.table].into_iter().find(|part| part.starts_with('_') || !part.chars().all(is_plain))
    {
        return Err(Error::new(format!("Hive cannot have the name `{odd}`"))
            .help("use ASCII letters, digits and `_`, and begin with a letter or a digit"));
    }
    if storage.format.is_some_and(|format| !matches!(format, Format::Parquet | Format::HiveText)) {
        return Err(Error::new("the engine writes Hive tables only as Parquet or as text")
            .help("set `to.format` to `parquet` or `hive_text`"));
    }
    delimiter(storage).map(drop)
}

/// Refuses a table to which a part file cannot simply be added.
fn check_writable(name: &Name, table: &Table, format: Format, storage: &Storage) -> Result<()> {
    let (properties, keys) =
        (table.properties(), Vec::from_iter(table.partition_columns().into_iter().map(|(name, _)| name)));
    let wanted = Vec::from_iter(storage.partition_by.iter().map(|name| name.to_lowercase()));
    let another = "write to a new table";
    let (problem, fix) = match () {
        () if !matches!(format, Format::Parquet | Format::HiveText) => ("is neither Parquet nor text".into(), another),
        () if storage.format.is_some_and(|wanted| wanted != format) => {
            ("is not stored as `to.format` says".into(), "remove `to.format`, or drop the table")
        }
        () if !wanted.is_empty() && wanted != keys => (
            format!("is partitioned by ({})", keys.join(", ")),
            "correct or remove `to.partition_by`, or drop the table",
        ),
        () if table.storage().number(6) > 0 || properties.contains_key("spark.sql.sources.schema.numBuckets") => {
            ("has buckets, which the engine does not keep".into(), another)
        }
        () if properties.get("skip.header.line.count").is_some_and(|lines| lines != "0") => {
            ("passes over the first lines of each file".into(), another)
        }
        () => return Ok(()),
    };
    Err(Error::new(format!("`{name}` {problem}")).help(fix))
}

/// The names of all the partitions, if each is stored as the table is.
async fn writable_partitions(
    metastore: &Arc<Metastore>,
    name: &Name,
    table: &Table,
    root: &Path,
    codec: &Codec,
) -> Result<BTreeSet<String>> {
    let names = metastore.partition_names(name).await?;
    let usual = BTreeSet::from_iter(names.iter().map(|name| root.join(name)));
    for partition in metastore.partitions(name, &names).await? {
        let storage = partition.inner(6);
        let (own, location) = (table.codec(&storage, None)?, storage.text(2));
        if !usual.contains(&locate(&location)?.1) || (own.format, &own.text) != (codec.format, &codec.text) {
            let fix = format!(
                "the engine writes `{name}` only if each partition is stored as the table is, in its usual folder"
            );
            return Err(
                Error::new(format!("the partition at `{location}` has a location or a format of its own")).help(fix)
            );
        }
    }
    Ok(names.into_iter().collect())
}

impl Site {
    /// With `whole`, it also checks each partition.
    pub async fn find(metastore: &Arc<Metastore>, name: Name, storage: &Storage, whole: bool) -> Result<Self> {
        let (table, mut blank) = (metastore.table(&name).await?, None);
        let (model, mut registered) = match &table {
            Some(table) => table.check(&name).map(|()| (table.clone(), BTreeSet::from([String::new()])))?,
            None => {
                let database = metastore.database_location(&name.database).await?;
                let (columns, partition_columns) = Default::default();
                let usual = || format!("{}/{}", database.trim_end_matches('/'), name.table);
                let (location, external) = (storage.location.clone().unwrap_or_else(usual), storage.location.is_some());
                let format = storage.format.unwrap_or(Format::Parquet);
                let delimiter = delimiter(storage)?;
                let definition =
                    blank.insert(Definition { location, format, columns, partition_columns, delimiter, external });
                (definition.table(&name, &Default::default()), BTreeSet::new())
            }
        };
        let (location, mut codec) = (model.location(), model.codec(&model.storage(), storage.compression)?);
        let ((store, root), within) = (model.home()?, split_generation(&location).1);
        let mut partition_by = Vec::from_iter(storage.partition_by.iter().map(|name| name.to_lowercase()));
        if table.is_some() {
            check_writable(&name, &model, codec.format, storage)?;
            partition_by = model.partition_columns().into_iter().map(|(name, _)| name).collect();
        }
        if table.is_some() && !partition_by.is_empty() && whole {
            registered = writable_partitions(metastore, &name, &model, &root, &codec).await?;
        }
        // A local disk exchanges folders, and no call moves partitions on condition that no later run has.
        let relocates =
            table.as_ref().is_some_and(Table::owns_files) && partition_by.is_empty() && !matches!(store, Store::Local);
        let is_known = model.properties().contains_key(LAST_PUBLISH);
        // It depends on the load.
        codec.schema.clear();
        let place = blocking(move || {
            let (parent, own) = root.parent().zip(root.file_name()).ok_or_else(|| {
                Error::new(format!("a table cannot lie at `{}`", root.display())).help("give it a folder of its own")
            })?;
            let path = store.destination(parent, own.as_ref(), true)?;
            Ok(Place {
                path,
                store,
                folder: true,
                codec,
                partition_by,
                registered: Some(registered),
                within,
                relocates,
                is_known,
                is_keyed: false,
            })
        });
        Ok(Self { name, table, location, place: place.await?.into(), blank })
    }

    /// What the table adds to what its files say.
    pub fn found(&self, found: Found) -> Found {
        let outline = |table: &Table| {
            let columns = table.columns().into_iter().chain(table.partition_columns()).map(|(name, _)| name);
            Outline { columns: columns.collect(), ..Outline::default() }
        };
        let exists = self.table.is_some();
        Found {
            address: self.name.to_string(),
            exists,
            typed: exists,
            table: self.table.as_ref().map(outline),
            ..found
        }
    }

    /// The columns after a load, and the news of its publish, but for the partitions that it touches.
    pub fn plan(&self, load: &Load) -> Result<(Vec<Field>, News)> {
        load.refuse_collisions(str::to_lowercase)?;
        let mut own: Columns =
            self.table.iter().flat_map(|table| [table.columns(), table.partition_columns()]).flatten().collect();
        let places = load.place_columns(&Vec::from_iter(own.iter().map(|(name, _)| &**name)))?;
        let is_key = |name: &String| self.place.partition_by.contains(name);
        let (mut added, mut widened) = (Columns::new(), Columns::new());
        for (column, place) in load.columns.iter().zip(places) {
            let Some(own) = place.map(|at| &mut own[at]) else {
                added.push(types::new_column(column)?);
                continue;
            };
            if let Some(wider) = types::wider(column, &own.1).filter(|_| !is_key(&own.0)) {
                own.1 = wider;
                widened.push(own.clone());
            }
        }
        let fields = own.iter().map(|column| types::field(column, true));
        let mut fields: Vec<Field> =
            fields.chain(added.iter().map(|column| types::field(column, false))).collect::<Result<_>>()?;
        // The metastore's database takes names that differ only in these for one.
        fields.iter_mut().for_each(|field| field.limits.no_trailing_space |= is_key(&field.name));
        let mut news = News {
            before: self.table.as_ref().map_or(Some(unique()), |table| table.properties().remove(LAST_PUBLISH)),
            after: unique(),
            creates: None,
            created_at: self.table.as_ref().map(Table::created_at),
            added: Columns::new(),
            widened,
            touched: Touched::default(),
            makes_room: false,
        };
        if self.table.is_some() {
            news.added = added;
            return Ok((fields, news));
        }
        let partition_columns = self
            .place
            .partition_by
            .iter()
            .filter_map(|name| Some(added.remove(names::position(name, added.iter().map(|(name, _)| &**name))?)));
        let partition_columns = partition_columns.collect();
        news.creates = self.blank.clone().map(|blank| Definition { columns: added, partition_columns, ..blank });
        Ok((fields, news))
    }

    pub fn catalogued<'a>(&self, fields: &'a [Field], news: &News) -> Catalogued<'a> {
        Catalogued { fields, widens: !news.widened.is_empty() && self.place.codec.format == Format::Parquet }
    }

    pub fn ddl(&self, news: &News) -> Vec<String> {
        let created = news.creates.iter().map(|definition| definition.ddl(&self.name));
        created.chain(alter_ddl(&self.name, &news.added, &news.widened)).collect()
    }
}
