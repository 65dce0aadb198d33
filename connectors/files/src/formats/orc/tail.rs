//! Reads the end of a file, and says what each of its columns means.
//!
//! The footer is decoded here as well, since `orc-rust` keeps its calendar and its attributes to itself.

use std::io::Read;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use bytes::Bytes;
use engine_contract::{Error, Result};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, CalendarKind, CompressionKind};
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::schema::RootDataType;
use prost::Message;

use super::guard::{Checked, Fault, guarded};
use crate::formats::arrow::{self, Leaf, Meaning};
use crate::formats::columns::Described;
use crate::formats::scalars::{Clock, Era};
use crate::store::{Opened, Stored};

const DEEPEST: usize = 100;
const LARGEST_FOOTER: u64 = 64 << 20;
/// Among the writers that a footer can name.
const JAVA: u32 = 0;
/// A chunk's header has 23 bits for its length.
pub const LONGEST_CHUNK: usize = (1 << 23) - 1;
const ACID_COLUMNS: [&str; 6] = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];

pub struct Tail {
    pub metadata: FileMetadata,
    pub footer: proto::Footer,
    /// The types that its columns are decoded in.
    pub fields: Fields,
}

pub fn plain(stream: Bytes, metadata: &FileMetadata, most: u64) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    orc_rust::compression::Decompressor::new(stream, metadata.compression(), Vec::new())
        .take(most + 1)
        .read_to_end(&mut plain)?;
    if plain.len() as u64 > most {
        return Err(format!("a part of it unpacks to more than {} MiB", most >> 20).into());
    }
    Ok(plain)
}

pub fn unpack<T: Message + Default>(stream: Bytes, metadata: &FileMetadata) -> Result<T, Fault> {
    Ok(T::decode(plain(stream, metadata, LARGEST_FOOTER)?.as_slice())?)
}

/// The metadata of a file with these types and no rows, since `orc-rust` builds its own only from bytes.
fn probe(script: &proto::PostScript, types: Vec<proto::Type>) -> Result<FileMetadata, Fault> {
    let footer = proto::Footer { types, ..Default::default() };
    let mut bytes = stored(footer.encode_to_vec(), script.compression() != CompressionKind::None);
    let script =
        proto::PostScript { footer_length: Some(bytes.len() as u64), metadata_length: Some(0), ..script.clone() };
    script.encode(&mut bytes)?;
    bytes.push(script.encoded_len().try_into()?);
    Ok(read_metadata(&mut Bytes::from(bytes))?)
}

/// Bytes as a stream holds them when compressing them gains nothing.
pub fn stored(plain: Vec<u8>, in_chunks: bool) -> Vec<u8> {
    if !in_chunks {
        return plain;
    }
    let chunk = |chunk: &[u8]| [&((chunk.len() as u32) << 1 | 1).to_le_bytes()[..3], chunk].concat();
    plain.chunks(LONGEST_CHUNK).flat_map(chunk).collect()
}

fn read_footer(file: &Opened) -> Result<proto::Footer, Fault> {
    let before = |end: u64, length: u64| -> Result<_, Fault> {
        let start = end.checked_sub(length).ok_or("it is too short")?;
        Ok((start, file.range(start, length as usize)?))
    };
    let (end, length) = before(file.bytes(), 1)?;
    let (end, script) = before(end, length[0].into())?;
    let script = proto::PostScript::decode(script).ok().filter(|script| script.footer_length.is_some());
    let script = script.filter(|script| script.compression_block_size() <= LONGEST_CHUNK as u64 + 1);
    let script = script.ok_or("it does not end as such a file does")?;
    let (end, footer) = before(end, script.footer_length())?;
    end.checked_sub(script.metadata_length()).ok_or("it is too short")?;
    let root = proto::Type { kind: Some(Kind::Struct.into()), ..Default::default() };
    unpack(footer, &probe(&script, vec![root])?)
}

/// Types have to be numbered as a walk of their tree meets them. Returns the number after those below `at`.
fn check_types(types: &[proto::Type], at: usize, depth: usize) -> Option<usize> {
    let below = &types.get(at).filter(|_| depth <= DEEPEST)?.subtypes;
    below
        .iter()
        .try_fold(at + 1, |next, child| (*child as usize == next).then(|| check_types(types, next, depth + 1))?)
}

/// Timestamps become decimals, the one form in which `orc-rust` gives every year and every digit.
pub fn decoded(field: &FieldRef) -> FieldRef {
    let ty = match field.data_type() {
        DataType::Timestamp(..) => DataType::Decimal128(38, 9),
        DataType::List(item) => DataType::List(decoded(item)),
        DataType::Map(entries, sorted) => DataType::Map(decoded(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(decoded).collect()),
        DataType::Union(fields, mode) => {
            DataType::Union(fields.iter().map(|(id, own)| (id, decoded(own))).collect(), *mode)
        }
        other => other.clone(),
    };
    Field::clone(field).with_data_type(ty).into()
}

impl Tail {
    pub fn read(file: &Stored) -> Result<Self> {
        let opened = file.open()?;
        let tail = guarded(file, || {
            let footer = read_footer(&opened)?;
            check_types(&footer.types, 0, 0).ok_or("its types do not form a tree")?;
            let metadata = read_metadata(&mut Checked { file: opened, replaced: None })?;
            let mut rows = metadata.stripe_metadatas().iter().map(|stripe| stripe.number_of_rows());
            if rows.try_fold(0, u64::checked_add) != Some(metadata.number_of_rows()) {
                return Err("its stripes do not hold the rows that it counts".into());
            }
            let schema = metadata.root_data_type().create_arrow_schema(&Default::default());
            Ok(Self { fields: schema.fields().iter().map(decoded).collect(), metadata, footer })
        })?;
        if tail.fields.iter().map(|field| field.name()).eq(ACID_COLUMNS) {
            return Err(Error::new(format!(
                "`{}` belongs to a transactional (ACID) table of Hive",
                file.path.display()
            ))
            .help("its files hold changes, not rows; have Hive copy the table into one that is not transactional"));
        }
        Ok(tail)
    }

    /// Java's writer counts Julian days unless the footer says otherwise.
    pub fn is_julian(&self) -> bool {
        match self.footer.calendar() {
            CalendarKind::UnknownCalendar => self.footer.writer() == JAVA,
            known => known == CalendarKind::JulianGregorian,
        }
    }

    /// The types with integers for those timestamps that may have a negative fraction, if there are any.
    pub fn in_seconds(&self) -> Result<Option<RootDataType>, Fault> {
        let mut types = self.footer.types.clone();
        for (at, ty) in types.iter_mut().enumerate().filter(|_| self.footer.writer() != JAVA) {
            let least = self.footer.statistics.get(at).and_then(|own| own.timestamp_statistics.as_ref()?.minimum_utc);
            if matches!(ty.kind(), Kind::Timestamp | Kind::TimestampInstant) && least.is_none_or(|least| least <= 0) {
                ty.set_kind(Kind::Long);
            }
        }
        if types == self.footer.types {
            return Ok(None);
        }
        Ok(Some(probe(&Default::default(), types)?.root_data_type().clone()))
    }

    /// `plain` is the era of dates and instants, and `zoned` that of timestamps.
    pub fn leaves(&self, plain: Option<Arc<Era>>, zoned: Option<Arc<Era>>) -> Vec<Leaf> {
        let leaf = |ty: &proto::Type| {
            let by_spark = ty.attributes.iter().find(|pair| pair.key() == "spark.sql.catalyst.type");
            let (meaning, era) = match (ty.kind(), by_spark.map(|pair| pair.value())) {
                (Kind::Struct | Kind::List | Kind::Map | Kind::Union, _) => return None,
                (Kind::Date, _) => (Meaning::Plain, plain.clone()),
                (Kind::Timestamp, _) => (Meaning::Seconds(Clock::Timestamp), zoned.clone()),
                (Kind::TimestampInstant, _) => (Meaning::Seconds(Clock::Instant), plain.clone()),
                (Kind::Long, Some("timestamp_ntz")) => (Meaning::Ticks(TimeUnit::Microsecond, Clock::Timestamp), None),
                (Kind::Long, Some(own)) if own.starts_with("interval ") => {
                    (Meaning::Ticks(TimeUnit::Microsecond, Clock::Duration), None)
                }
                (Kind::Long, Some(own)) if own.starts_with("time(") => {
                    (Meaning::Ticks(TimeUnit::Nanosecond, Clock::Time), None)
                }
                _ => (Meaning::Plain, None),
            };
            Some(Leaf { meaning, era })
        };
        self.footer.types.iter().filter_map(leaf).collect()
    }

    /// Hive used to call them `_col0`, `_col1` and so on, and those take the `names` of the schema by position.
    pub fn columns(&self, names: &[String], leaves: &[Leaf]) -> Vec<(Described, usize)> {
        let mut columns = arrow::columns(&self.fields, leaves);
        if columns.iter().enumerate().all(|(at, (column, _))| column.name == format!("_col{at}")) {
            columns.iter_mut().zip(names).for_each(|((column, _), name)| column.name = name.clone());
        }
        columns
    }
}
