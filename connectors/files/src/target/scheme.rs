//! All the columns of a destination for one load: those that come, those that only it has, and where each is written.

use engine_contract::file_options::Format;
use engine_contract::{Column, Error, Field, Incoming, Layout, Load, Mode, Notes, Prepared, Result, Type, names};
use serde::{Deserialize, Serialize};

use super::lore::Lore;
use super::place::{Held, Place, first_with_content, is_own_part};
use crate::formats::{self, Blueprint, declared, spell};
use crate::source::place_of;
use crate::spec::Codec;
use crate::store::Stored;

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
    /// The files gain a column or a wider type, so all are written again.
    pub grows: bool,
    pub lore: Lore,
}

fn with_codec(place: &Place, held: &Held) -> (Stored, Codec) {
    (held.file.clone(), place.codec_of(&held.file))
}

pub async fn columns_of(place: &Place, held: &Held) -> Result<Vec<Column>> {
    let files = vec![with_codec(place, held)];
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

/// What a destination is, before a load.
#[derive(Clone, Copy)]
pub struct Before<'a> {
    pub files: &'a [Held],
    pub lore: &'a Lore,
    pub table: Option<Catalogued<'a>>,
}

/// What a catalog says of a table after a load.
#[derive(Clone, Copy)]
pub struct Catalogued<'a> {
    /// They include the load's.
    pub fields: &'a [Field],
    /// A column gets a type in which not every reader takes the old files.
    pub widens: bool,
}

fn partition_columns(place: &Place, columns: &[Incoming]) -> Result<Vec<usize>> {
    let mut partition = Vec::new();
    for name in &place.partition_by {
        let at = position(name, columns).ok_or_else(|| {
            let others = names::suggest(name, columns.iter().map(|column| &*column.name));
            Error::new(format!("the target is partitioned by `{name}`, and the job has no such column"))
                .help(format!("add it with `to.add_columns`, or check `to.partition_by`: {others}"))
        })?;
        // Two spellings of a name pass the manifest's check.
        if partition.contains(&at) {
            return Err(Error::new(format!("`to.partition_by` names `{}` twice", columns[at].name))
                .help(format!("remove `{name}`")));
        }
        partition.push(at);
    }
    Ok(partition)
}

fn own_type(column: &Column) -> Type {
    formats::in_source_file(&Incoming::new(column.clone())).unwrap_or(column.ty)
}

/// Whether files with these columns lack one of the load's, or have one too narrow.
fn outgrows(load: &Load, partition: &[usize], held: &[Column]) -> bool {
    load.columns
        .iter()
        .enumerate()
        .filter(|(at, _)| !partition.contains(at))
        .any(|(_, column)| place_of(&column.name, held).is_none_or(|at| column.widens(own_type(&held[at])).is_some()))
}

/// The destination's columns, where the load has to follow them, and [`Scheme::grows`].
async fn held_columns(
    place: &Place,
    load: &Load,
    before: Before<'_>,
    partition: &[usize],
    meets: bool,
) -> Result<(Vec<Column>, bool)> {
    if let Some(table) = before.table {
        let held = table.fields.iter().map(|field| formats::column(&field.name, field.ty)).collect();
        return Ok((held, table.widens && !before.files.is_empty()));
    }
    let Some(first) = first_with_content(before.files) else { return Ok((Vec::new(), false)) };
    let is_described = (meets || place.can_grow()) && !place.codec.is_nameless();
    let held = if is_described { columns_of(place, first).await? } else { Vec::new() };
    let grows = place.can_grow() && outgrows(load, partition, &held);
    Ok((if meets || grows { held } else { Vec::new() }, grows))
}

/// The positions of the columns that files hold: first those that they have, in their order.
fn data_columns(columns: &[Incoming], partition: &[usize], held: &[Column]) -> Result<Vec<usize>> {
    let in_order = held.iter().filter_map(|column| position(&column.name, columns));
    let mut data = Vec::from_iter(in_order.filter(|at| !partition.contains(at)));
    data.extend(Vec::from_iter((0..columns.len()).filter(|at| !data.contains(at) && !partition.contains(at))));
    if data.is_empty() {
        return Err(Error::new("`to.partition_by` leaves no column for the files").help("partition by fewer"));
    }
    Ok(data)
}

/// Gives the columns the names and the types that the destination has, or with `may_widen` wider ones.
fn follow_held(columns: &mut [Incoming], held: &[Column], may_widen: bool) {
    for own in held {
        let Some(column) = position(&own.name, columns).map(|at| &mut columns[at]) else { continue };
        let ty = column.widens(own_type(own)).filter(|_| may_widen).unwrap_or(own_type(own));
        (column.name, column.declared) = (own.name.clone(), Some(spell(ty)));
    }
}

/// Readers judge a folder's escapes by all its files. The engine's own follow those that were there.
async fn codec_beside(place: &Place, files: &[Held]) -> Result<Codec> {
    let mut codec = place.codec.clone();
    let foreign = files.iter().filter(|held| codec.format == Format::HiveText && !is_own_part(&held.name));
    let foreign = Vec::from_iter(foreign.map(|held| with_codec(place, held)));
    if formats::hive_text::any_lacks_escapes(foreign).await? {
        codec.text.escape = None;
    }
    Ok(codec)
}

/// A field takes only what the catalog's own column does.
fn follow_catalog(field: &mut Field, own: &Field) {
    (field.native, field.exists) = (own.native.clone(), own.exists);
    field.limits.range = own.limits.range.or(field.limits.range);
    field.limits.no_trailing_space |= own.limits.no_trailing_space;
    field.limits.no_nan |= own.limits.no_nan;
    field.limits.no_infinity |= own.limits.no_infinity;
}

/// A field for each column of a whole batch. `written` has those of the `data` columns.
fn whole_fields(
    load: &Load,
    columns: &[Incoming],
    data: &[usize],
    written: &[Field],
    table: Option<Catalogued<'_>>,
) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    for (at, column) in columns.iter().enumerate() {
        let mut field = match data.iter().position(|own| *own == at) {
            Some(place) => written[place].clone(),
            None => partition_field(column)?,
        };
        if let Some(own) = table.and_then(|table| table.fields.iter().find(|own| own.name == column.name)) {
            follow_catalog(&mut field, own);
        }
        field.nullable &= !(load.key.contains(&at) && load.mode.is_keyed());
        fields.push(field);
    }
    Ok(fields)
}

impl Scheme {
    pub async fn new(place: &Place, load: &Load, before: Before<'_>) -> Result<(Self, Prepared)> {
        load.refuse_collisions(str::to_owned)?;
        let (files, table) = (if load.replaces_all() { &[] } else { before.files }, before.table);
        let has_twins = place.folder && !load.key.is_empty() && !load.key_is_unique;
        let meets = load.mode == Mode::Update || (load.mode != Mode::Append && !files.is_empty());
        let (mut columns, partition) = (load.columns.clone(), partition_columns(place, &load.columns)?);
        if table.is_none() {
            before.lore.follow_folders(files, &mut columns, &partition)?;
        }

        let is_nameless = table.is_none() && place.codec.is_nameless();
        let (held, grows) = held_columns(place, load, Before { files, ..before }, &partition, meets).await?;
        load.place_columns(&Vec::from_iter(held.iter().map(|column| &*column.name)))?;
        let lacking = held.iter().filter(|column| position(&column.name, &load.columns).is_none());
        columns.extend(lacking.cloned().map(Incoming::new));
        let mut data = data_columns(&columns, &partition, &held)?;
        if is_nameless && !files.is_empty() {
            before.lore.follow_order(&columns, &mut data)?;
        }
        let mut existing = first_with_content(files);
        if grows || table.is_some() {
            existing = None;
            follow_held(&mut columns, &held, table.is_none());
        }

        let in_files = Load { columns: data.iter().map(|at| columns[*at].clone()).collect(), ..load.clone() };
        let codec = codec_beside(place, files).await?;
        let existing = existing.map(|held| with_codec(place, held));
        let (blueprint, written) = Blueprint::new(&codec, &in_files, existing).await?;
        let mut fields = whole_fields(load, &columns, &data, &written, table)?;
        let lore = Lore {
            partitions: partition.iter().filter(|_| table.is_none()).map(|at| fields[*at].ty).collect(),
            names: in_files.columns.into_iter().filter(|_| is_nameless).map(|column| column.name).collect(),
            sqoop: codec.hadoop.sqoop.filter(|_| is_nameless),
        };
        let own = columns.split_off(load.columns.len()).into_iter().map(|column| column.source);
        let extras = own.zip(fields.split_off(load.columns.len())).collect();
        let wants_keys = meets && load.deletes.as_ref().is_some_and(|deletes| deletes.own_keys);
        let prepared = Prepared { wants_keys, ..Prepared::of(fields.into_iter().map(Some).collect()) };
        Ok((Self { blueprint, extras, data, partition, merges: meets || has_twins || grows, grows, lore }, prepared))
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
