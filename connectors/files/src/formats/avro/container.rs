//! A file's header and its blocks.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

use engine_contract::file_options::Compression;
use engine_contract::{Error, Result};
use serde::{Deserialize, Serialize};

use super::damaged;
use super::schema::Schema;
use crate::formats::compression::{Compressor, decompress_buffered, invalid, read_exactly, unsnap};
use crate::formats::records::{self, LONGEST, Marker};
use crate::formats::scalars::{Era, Shift};
use crate::store::Stored;

const MAGIC: &[u8; 4] = b"Obj\x01";
const CODECS: [(&str, Compression); 6] = [
    ("null", Compression::None),
    ("deflate", Compression::Gzip),
    ("deflate", Compression::Deflate),
    ("snappy", Compression::Snappy),
    ("zstandard", Compression::Zstd),
    ("bzip2", Compression::Bzip2),
];
/// Values may take no bytes at all, so their count has a bound of its own.
pub const MOST_EMPTY_VALUES: usize = 1 << 20;

/// A number in zigzag form, seven bits a byte.
#[inline(always)]
pub fn long(mut next: impl FnMut() -> Option<u8>) -> Option<i64> {
    let mut bits = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = next()?;
        bits |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some((bits >> 1) as i64 ^ -((bits & 1) as i64));
        }
    }
    None
}

#[inline(always)]
pub fn write_long(number: i64, out: &mut Vec<u8>) {
    let mut bits = (number << 1 ^ number >> 63) as u64;
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}

#[inline(always)]
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

fn read_long(input: &mut impl BufRead) -> io::Result<i64> {
    let (mut byte, mut failure) = ([0], None);
    let number = long(|| input.read_exact(&mut byte).map_err(|error| failure = Some(error)).ok().map(|()| byte[0]));
    number.ok_or_else(|| failure.unwrap_or_else(|| invalid("a number has too many bytes")))
}

fn read_bytes(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (length, mut bytes) = (usize::try_from(read_long(input)?).ok(), Vec::new());
    let too_long = || invalid(format!("a block claims more than {} MiB", LONGEST >> 20));
    read_exactly(input, length.filter(|length| *length <= LONGEST).ok_or_else(too_long)?, &mut bytes).map(|()| bytes)
}

/// The rows of one block or more, decompressed.
#[derive(Default)]
pub struct Block {
    pub bytes: Vec<u8>,
    pub rows: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pairs: BTreeMap<String, String>,
    pub compression: Compression,
    pub marker: Marker,
    /// Where the first block starts.
    pub length: u64,
}

impl Header {
    pub fn new(schema: String) -> Self {
        let pairs = BTreeMap::from([("avro.schema".into(), schema)]);
        Self { pairs, compression: Compression::None, marker: Marker::default(), length: 0 }
    }

    pub fn read(file: &Stored) -> Result<Self> {
        let mut input = records::open(file, &(0..u64::MAX))?;
        let (mut pairs, mut marker) = (BTreeMap::new(), Marker::default());
        let mut read = || {
            let mut magic = [0; 4];
            input.read_exact(&mut magic)?;
            if magic != *MAGIC {
                return Err(invalid("it does not begin as such a file does"));
            }
            while let count @ (..=-1 | 1..) = read_long(&mut input)? {
                if count < 0 {
                    read_long(&mut input)?;
                }
                for _ in 0..count.unsigned_abs().min(MOST_EMPTY_VALUES as u64) {
                    let mut text = || read_bytes(&mut input).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
                    pairs.insert(text()?, text()?);
                }
            }
            input.read_exact(&mut marker)
        };
        read().map_err(|error| damaged(file, error))?;
        let codec = pairs.get("avro.codec").map_or("null", String::as_str);
        let (_, compression) = CODECS.into_iter().find(|(name, _)| *name == codec).ok_or_else(|| {
            Error::new(format!(
                "`{}` is compressed with {codec:?}, which the engine does not read",
                file.path.display()
            ))
            .help("write it with deflate, snappy, zstandard or bzip2")
        })?;
        Ok(Self { pairs, compression, marker, length: file.bytes - input.limit() })
    }

    pub fn schema(&self, file: &Stored) -> Result<Schema> {
        self.parse_schema().map_err(|why| damaged(file, format!("its schema is not valid: {why}")))
    }

    pub fn parse_schema(&self) -> Result<Schema, String> {
        Schema::parse(self.pairs.get("avro.schema").ok_or("there is none")?)
    }

    /// How its writer counted dates and timestamps.
    pub fn era(&self, schema: &Schema, file: &Stored) -> Result<Option<Era>> {
        let pair = |key: &str| self.pairs.get(key).map(String::as_str);
        if pair("org.apache.spark.version").is_some() {
            return Era::of_spark(pair, ("org.apache.spark.legacyDateTime", [3, 0]), file);
        }
        let shift = Era::zone(pair("writer.time.zone"), file)?.map_or(Shift::None, Shift::Wall);
        Ok(Era::new(pair("writer.proleptic") == Some("false") || schema.is_sqoops(), shift))
    }

    /// The header of a new file with the same schema and marks.
    pub fn anew(&self, compression: Compression) -> (Self, Vec<u8>) {
        let mut header = Self { compression, marker: records::new_marker(), ..self.clone() };
        let named = CODECS.into_iter().filter(|(_, own)| *own == compression);
        header.pairs.extend(named.map(|(name, _)| ("avro.codec".into(), name.into())));
        let mut bytes = MAGIC.to_vec();
        write_long(header.pairs.len() as i64, &mut bytes);
        header
            .pairs
            .iter()
            .flat_map(|(key, value)| [key, value])
            .for_each(|text| write_bytes(text.as_bytes(), &mut bytes));
        bytes.push(0);
        bytes.extend(header.marker);
        (header, bytes)
    }

    /// Adds the next block of `input` to `block`.
    pub fn read_block(&self, input: &mut impl BufRead, block: &mut Block) -> io::Result<()> {
        let (rows, packed, mut marker) = (read_long(input)?, read_bytes(input)?, Marker::default());
        input.read_exact(&mut marker)?;
        if marker != self.marker {
            return Err(invalid("a block does not end in the file's marker"));
        }
        let (start, out) = (block.bytes.len(), &mut block.bytes);
        let mut unpack = |plain: &mut dyn Read| plain.take(LONGEST as u64 + 1).read_to_end(out).map(drop);
        match self.compression {
            Compression::Snappy => {
                let (packed, sum) = packed.split_last_chunk().ok_or_else(|| invalid("a block has no checksum"))?;
                unsnap(packed, LONGEST, out)?;
                if crc32fast::hash(&out[start..]) != u32::from_be_bytes(*sum) {
                    return Err(invalid("a block does not match its checksum"));
                }
            }
            Compression::Gzip | Compression::Deflate => unpack(&mut flate2::bufread::DeflateDecoder::new(&*packed))?,
            other => unpack(&mut decompress_buffered(other, &*packed)?)?,
        }
        let length = block.bytes.len() - start;
        if length > LONGEST {
            return Err(invalid(format!("a block holds more than {} MiB", LONGEST >> 20)));
        }
        let rows = usize::try_from(rows).ok().filter(|rows| *rows <= length.max(MOST_EMPTY_VALUES));
        block.rows += rows.ok_or_else(|| invalid("a block has an impossible number of rows"))?;
        Ok(())
    }

    pub fn write_block(&self, block: &Block, out: &mut Vec<u8>) -> io::Result<()> {
        let packed = match self.compression {
            Compression::Snappy => {
                let mut packed = snap::raw::Encoder::new().compress_vec(&block.bytes)?;
                packed.extend(crc32fast::hash(&block.bytes).to_be_bytes());
                packed
            }
            Compression::Gzip | Compression::Deflate => {
                let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
                encoder.write_all(&block.bytes)?;
                encoder.finish()?
            }
            other => Compressor::pack(other, &block.bytes)?,
        };
        write_long(block.rows as i64, out);
        write_bytes(&packed, out);
        out.write_all(&self.marker)
    }
}
