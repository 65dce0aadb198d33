//! A file's header, and its values: each in a record of its own, or many in a block.

use std::io::{self, BufRead, Read};

use engine_contract::file_options::Compression;
use engine_contract::{Error, Result};
use serde::{Deserialize, Serialize};

use super::wire::{array, bounded, length, read_sized, short_length, write_sized};
use crate::formats::Section;
use crate::formats::compression::{decompress_buffered, invalid, read_exactly};
use crate::formats::records::{self, CHUNK_BYTES, CHUNK_ROWS, Chunk, LONGEST, Marker, Place, Records};
use crate::store::Stored;

const MAGIC: [u8; 4] = *b"SEQ\x06";
pub const TEXT: &str = "org.apache.hadoop.io.Text";
pub const BYTES: &str = "org.apache.hadoop.io.BytesWritable";
pub const LONG: &str = "org.apache.hadoop.io.LongWritable";
const CODEC_PACKAGE: &str = "org.apache.hadoop.io.compress.";
const CODECS: [(&str, Compression); 6] = [
    ("DefaultCodec", Compression::Deflate),
    ("DeflateCodec", Compression::Deflate),
    ("GzipCodec", Compression::Gzip),
    ("BZip2Codec", Compression::Bzip2),
    ("SnappyCodec", Compression::Snappy),
    ("ZStandardCodec", Compression::Zstd),
];
/// Stands before the marker, where a record's length would.
const ESCAPE: [u8; 4] = [0xFF; 4];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub key_class: String,
    pub value_class: String,
    pub compression: Compression,
    pub in_blocks: bool,
    pub marker: Marker,
}

impl Header {
    /// Hive takes a row from either class.
    pub fn holds_text(&self) -> bool {
        [TEXT, BYTES].contains(&self.value_class.as_str())
    }

    pub fn sync(&self) -> Vec<u8> {
        [&ESCAPE[..], &self.marker].concat()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend(MAGIC);
        write_sized(self.key_class.as_bytes(), out);
        write_sized(self.value_class.as_bytes(), out);
        let codec = CODECS.iter().find(|(_, own)| *own == self.compression);
        out.extend([u8::from(codec.is_some()), u8::from(self.in_blocks)]);
        if let Some((name, _)) = codec {
            write_sized(format!("{CODEC_PACKAGE}{name}").as_bytes(), out);
        }
        // No pairs of metadata follow.
        out.extend([0; 4]);
        out.extend(self.marker);
    }

    /// Also returns the class of its codec.
    fn read(input: &mut impl BufRead) -> io::Result<(Self, Option<String>)> {
        if array(input)? != MAGIC {
            return Err(invalid("it does not begin as one of version 6 does"));
        }
        let text = |input: &mut _| read_sized(input).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (key_class, value_class, [compressed, blocks]) = (text(input)?, text(input)?, array(input)?);
        let codec = (compressed != 0).then(|| text(input)).transpose()?;
        (0..length(input)? * 2).try_for_each(|_| read_sized(input).map(drop))?;
        let (compression, in_blocks) = (Compression::None, blocks != 0);
        Ok((Self { key_class, value_class, compression, in_blocks, marker: array(input)? }, codec))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Container {
    pub file: Stored,
    pub header: Header,
    /// Where the header ends.
    start: u64,
}

fn damaged(file: &Stored, error: io::Error) -> Error {
    records::damaged(file, "a SequenceFile", error)
}

impl Container {
    pub fn open(file: Stored) -> Result<Self> {
        let mut input = records::open(&file, &(0..u64::MAX))?;
        let (mut header, codec) = Header::read(&mut input).map_err(|error| damaged(&file, error))?;
        if let Some(codec) = codec {
            let known = CODECS.into_iter().find(|(name, _)| codec.strip_prefix(CODEC_PACKAGE) == Some(name));
            (_, header.compression) = known.ok_or_else(|| {
                let shown = file.path.display();
                Error::new(format!("`{shown}` is compressed with {codec:?}, which the engine does not read"))
                    .help("write it with Hadoop's default codec, gzip, bzip2, snappy or zstd")
            })?;
        }
        Ok(Self { start: file.bytes - input.limit(), file, header })
    }

    pub fn sections(&self, bytes: u64) -> Result<Vec<(Section, u64)>> {
        records::sections(&self.file, self.start, bytes, &self.header.sync(), 0)
    }

    fn unpack(&self, packed: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let length = decompress_buffered(self.header.compression, packed)?.take(LONGEST as u64 + 1).read_to_end(out)?;
        bounded(length as i64).map(drop)
    }

    /// Reads up to the next record or block. Replaces `values` with its values, and `lengths` with theirs.
    fn next(
        &self,
        input: &mut io::Take<impl BufRead>,
        values: &mut Vec<u8>,
        lengths: &mut Vec<usize>,
    ) -> io::Result<()> {
        values.clear();
        lengths.clear();
        let start = array(input)?;
        let synced = start == ESCAPE;
        if (synced && array(input)? != self.header.marker) || (self.header.in_blocks && !synced) {
            return Err(invalid("the file's marker is not where it should be"));
        }
        if self.header.in_blocks {
            // A marker may end the file, or stand before another one.
            if input.fill_buf()?.first().is_none_or(|first| *first == ESCAPE[0]) {
                return Ok(());
            }
            let (count, mut sizes) = (short_length(input)?, Vec::new());
            let _keys = (read_sized(input)?, read_sized(input)?);
            self.unpack(&read_sized(input)?, &mut sizes)?;
            self.unpack(&read_sized(input)?, values)?;
            let mut sizes = sizes.as_slice();
            (0..count).try_for_each(|_| short_length(&mut sizes).map(|size| lengths.push(size)))?;
            if !sizes.is_empty() || lengths.iter().sum::<usize>() != values.len() {
                return Err(invalid("a block does not hold the rows that it counts"));
            }
        } else if !synced {
            let (record, key) = (length(&mut &start[..])?, length(input)?);
            let value = record.checked_sub(key).ok_or_else(|| invalid("a key is longer than its record"))?;
            read_exactly(input, key, values)?;
            values.clear();
            read_exactly(input, value, values)?;
            if self.header.compression != Compression::None {
                self.unpack(&std::mem::take(values), values)?;
            }
            lengths.push(values.len());
        }
        Ok(())
    }

    /// A `Text` and a `BytesWritable` repeat their length.
    fn row<'a>(&self, mut value: &'a [u8]) -> io::Result<&'a [u8]> {
        let own = match self.header.value_class.as_str() {
            TEXT => short_length(&mut value)?,
            BYTES => length(&mut value)?,
            _ => value.len(),
        };
        if own == value.len() { Ok(value) } else { Err(invalid("a value does not fill its record")) }
    }
}

impl Records for Container {
    fn chunks(&self, section: Option<Section>, take: &mut dyn FnMut(Chunk) -> Result<bool>) -> Result<()> {
        let section = section.unwrap_or(Section { range: self.start..u64::MAX, first: 1 });
        let mut input = records::open(&self.file, &section.range)?;
        let (mut chunk, mut values, mut lengths) =
            (Chunk::new(Place::new(&self.file, "row", &section)), vec![], vec![]);
        let fault = |error, chunk: &Chunk| chunk.place.locate(damaged(&self.file, error), chunk.rows.len());
        while input.limit() > 0 {
            self.next(&mut input, &mut values, &mut lengths).map_err(|error| fault(error, &chunk))?;
            let mut rest = values.as_slice();
            for length in &lengths {
                let row =
                    self.row(rest.split_off(..*length).unwrap_or_default()).map_err(|error| fault(error, &chunk))?;
                chunk.rows.push(chunk.bytes.len()..chunk.bytes.len() + row.len());
                chunk.bytes.extend_from_slice(row);
                if (chunk.bytes.len() >= CHUNK_BYTES || chunk.rows.len() >= CHUNK_ROWS) && !take(chunk.take())? {
                    return Ok(());
                }
            }
        }
        if chunk.rows.is_empty() { Ok(()) } else { take(chunk).map(drop) }
    }
}
