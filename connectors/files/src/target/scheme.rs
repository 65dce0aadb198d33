//! All the columns of a destination for one load: those that come, those that only it has, and where each is written.

use std::path::Path;

use engine_contract::{Column, Error, Field, Incoming, Layout, Load, Mode, Notes, Prepared, Result, Type, names};
use serde::{Deserialize, Serialize};

use super::place::{Held, Place};
use crate::formats::{self, Blueprint, declared, spell};
use crate::partition;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scheme {
    pub blueprint: Blueprint,
    /// The columns that the job lacks. In a *whole* batch they follow its own.
    pub extras: Vec<(Column, Field)>,
    /// Positions in a whole batch: the columns that the files hold, and those that name their folders.
    pub data: Vec<usize>,
    pub partition: Vec<usize>,
    /// The rows have to meet the destination's, or each other, before they are written.
    pub merges: bool,
    /// The files gain a column, so all are written again.
    pub grows: bool,
}

pub async fn columns_of(place: &Place, held: &Held) -> Result<Vec<Column>> {
    let files = vec![(held.file.clone(), place.codec_of(&held.file))];
    Ok(formats::describe(place.codec.format, files, true, &Notes::default()).await?.0)
}

fn position(name: &str, columns: &[Incoming]) -> Option<usize> {
    names::position(name, columns.iter().map(|column| &*column.name))
}

fn partition_field(column: &Incoming) -> Result<Field> {
    let ty = match declared(column)?.unwrap_or(column.source.ty) {
        Type::Bytes => {
            return Err(Error::new(format!("`{}` holds bytes, which cannot name a folder", column.name))
                .help("choose another column in `to.partition_by`"));
        }
        Type::Any | Type::Other | Type::Json | Type::Interval { .. } => Type::TEXT,
        Type::Time { digits: 7.. } | Type::Timestamp { digits: 7.. } | Type::Instant { digits: 7.. } => Type::TEXT,
        ty => ty,
    };
    Ok(Field::new(&column.name, ty, spell(ty)))
}

/// Files in folders of other columns would be left out of a merge, and would confuse every reader.
fn check_folders(place: &Place, files: &[Held], wanted: &[&str]) -> Result<()> {
    let named = |held: &Held| {
        let pairs = Path::new(&held.name).parent().map(partition::pairs).unwrap_or_default();
        Vec::from_iter(pairs.into_iter().map(|(name, _)| name))
    };
    let Some(other) = files.iter().find(|held| place.registered.is_none() && named(held) != wanted) else {
        return Ok(());
    };
    Err(Error::new(format!("`{}` is not partitioned as `to.partition_by` says", other.file.path.display()))
        .help(format!("set `to.partition_by: [{}]`, or run once with `--full-refresh`", named(other).join(", "))))
}

impl Scheme {
    /// `files` are the destination's. `table` holds the columns that a catalog gives it, which include the load's.
    pub async fn new(place: &Place, load: &Load, files: &[Held], table: Option<&[Field]>) -> Result<(Self, Prepared)> {
        load.refuse_collisions(str::to_owned)?;
        let files = if load.replaces_all() { &[] } else { files };
        let mut existing = files.iter().find(|held| held.file.bytes > 0 && table.is_none());
        let has_twins = place.folder && !load.key.is_empty() && !load.key_is_unique;
        let meets = load.mode == Mode::Update || (load.mode != Mode::Append && !files.is_empty());
        let mut columns = load.columns.clone();
        let partition = place.partition_by.iter().map(|name| {
            position(name, &columns).ok_or_else(|| {
                Error::new(format!("the target is partitioned by `{name}`, and the job has no such column")).help(
                    format!(
                        "add it with `to.add_columns`, or check `to.partition_by`: {}",
                        names::suggest(name, columns.iter().map(|column| &*column.name))
                    ),
                )
            })
        });
        let partition = partition.collect::<Result<Vec<_>>>()?;
        check_folders(place, files, &Vec::from_iter(partition.iter().map(|at| &*columns[*at].name)))?;

        let held = match (table, existing) {
            (Some(table), _) => table.iter().map(|field| formats::column(&field.name, field.ty)).collect(),
            (None, Some(first)) if meets => columns_of(place, first).await?,
            _ => Vec::new(),
        };
        load.place_columns(&Vec::from_iter(held.iter().map(|column| &*column.name)))?;
        let lacking = held.iter().filter(|column| position(&column.name, &load.columns).is_none());
        columns.extend(lacking.cloned().map(Incoming::new));
        let in_order = held.iter().filter_map(|column| position(&column.name, &columns));
        let mut data = Vec::from_iter(in_order.filter(|at| !partition.contains(at)));
        let new = Vec::from_iter((0..columns.len()).filter(|at| !data.contains(at) && !partition.contains(at)));
        let grows = load.mode.is_keyed() && existing.is_some() && !new.is_empty();
        data.extend(new);
        if data.is_empty() {
            return Err(Error::new("`to.partition_by` leaves no column for the files").help("partition by fewer"));
        }
        if grows || table.is_some() {
            existing = None;
            for own in &held {
                let Some(at) = position(&own.name, &columns) else { continue };
                let ty = formats::in_source_file(&Incoming::new(own.clone())).unwrap_or(own.ty);
                (columns[at].name, columns[at].declared) = (own.name.clone(), Some(spell(ty)));
            }
        }

        let in_files = Load { columns: data.iter().map(|at| columns[*at].clone()).collect(), ..load.clone() };
        let existing = existing.map(|held| (held.file.clone(), place.codec_of(&held.file)));
        let (blueprint, written) = Blueprint::new(&place.codec, &in_files, existing).await?;
        let mut fields = Vec::new();
        for (at, column) in columns.iter().enumerate() {
            let mut field = match data.iter().position(|own| *own == at) {
                Some(place) => written[place].clone(),
                None => partition_field(column)?,
            };
            if let Some(own) = table.into_iter().flatten().find(|own| own.name == column.name) {
                (field.native, field.exists) = (own.native.clone(), own.exists);
                field.limits.range = own.limits.range.or(field.limits.range);
                field.limits.no_trailing_space |= own.limits.no_trailing_space;
                field.limits.no_nan |= own.limits.no_nan;
                field.limits.no_infinity |= own.limits.no_infinity;
            }
            field.nullable &= !(load.key.contains(&at) && load.mode.is_keyed());
            fields.push(field);
        }
        let own = columns.split_off(load.columns.len()).into_iter().map(|column| column.source);
        let extras = own.zip(fields.split_off(load.columns.len())).collect();
        let wants_keys = meets && load.deletes.as_ref().is_some_and(|deletes| deletes.own_keys);
        let prepared = Prepared { wants_keys, ..Prepared::of(fields.into_iter().map(Some).collect()) };
        Ok((Self { blueprint, extras, data, partition, merges: meets || has_twins, grows }, prepared))
    }

    /// The layout of a whole batch.
    pub fn whole(&self, incoming: &Layout) -> Layout {
        let mut whole = incoming.clone();
        for (column, field) in self.extras.iter().cloned() {
            whole.columns.push(column);
            whole.fields.push(field);
        }
        whole
    }
}
