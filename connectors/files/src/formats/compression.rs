//! Whole streams, compressed as Hadoop's codecs do it. Streams may follow one another, and a cut one is an error.

use std::io::{self, BufRead, BufReader, Read, Write};

use engine_contract::file_options::Compression;
use flate2::{Decompress, FlushDecompress, Status};

const BUFFER_BYTES: usize = 64 << 10;
/// Hadoop reads a snappy block into a buffer of 256 KiB.
const SNAPPY_BLOCK: usize = 128 << 10;
const LONGEST_SNAPPY_BLOCK: usize = 128 << 20;

/// What `packed` holds.
pub fn decompress<'a>(compression: Compression, packed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    decompress_buffered(compression, BufReader::with_capacity(BUFFER_BYTES, packed))
}

pub fn decompress_buffered<'a>(compression: Compression, packed: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match compression {
        Compression::None => Box::new(packed),
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
        Compression::Deflate => Box::new(Zlib { packed, stream: Decompress::new(true), ended: false }),
        Compression::Snappy => Box::new(Snappy { packed, owed: 0, block: io::Cursor::default() }),
    })
}

pub fn invalid(what: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.into())
}

fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it ends in the middle of a block")
}

/// Appends `length` bytes. Memory grows only with what arrives, so a damaged length costs nothing.
pub fn read_exactly(from: &mut impl Read, length: usize, out: &mut Vec<u8>) -> io::Result<()> {
    out.reserve(length.min(1 << 20));
    if from.take(length as u64).read_to_end(out)? < length { Err(cut_short()) } else { Ok(()) }
}

/// Appends what one block of raw snappy holds, which must be `most` bytes or less.
pub fn unsnap(packed: &[u8], most: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let (start, length) = (out.len(), snap::raw::decompress_len(packed)?);
    // Three bytes stand for 64 at most.
    if length > most || length / 22 > packed.len() {
        return Err(invalid("a snappy block has an impossible length"));
    }
    out.resize(start + length, 0);
    Ok(snap::raw::Decoder::new().decompress(packed, &mut out[start..]).map(drop)?)
}

/// `flate2` has no reader for several zlib streams.
struct Zlib<R> {
    packed: R,
    stream: Decompress,
    ended: bool,
}

impl<R: BufRead> Read for Zlib<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = self.packed.fill_buf()?;
            if out.is_empty() || (self.ended && input.is_empty()) {
                return Ok(0);
            }
            if self.ended {
                self.stream.reset(true);
            }
            let before = (self.stream.total_in(), self.stream.total_out());
            self.ended = self.stream.decompress(input, out, FlushDecompress::None)? == Status::StreamEnd;
            let (taken, given) = (self.stream.total_in() - before.0, self.stream.total_out() - before.1);
            self.packed.consume(taken as usize);
            match (taken, given) {
                (0, 0) if !self.ended => return Err(cut_short()),
                (_, 0) => {}
                _ => return Ok(given as usize),
            }
        }
    }
}

/// A block is its plain length, and then pieces of raw snappy, each after its own length.
struct Snappy<R> {
    packed: R,
    /// The plain bytes that the block has yet to give.
    owed: usize,
    block: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Snappy<R> {
    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.packed.read_exact(&mut bytes)?;
        let length = Some(u32::from_be_bytes(bytes) as usize).filter(|length| *length <= LONGEST_SNAPPY_BLOCK);
        length.ok_or_else(|| invalid("it is not snappy in Hadoop's blocks"))
    }
}

impl<R: BufRead> Read for Snappy<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() {
            if self.owed > 0 {
                let (length, mut piece, mut plain) = (self.length()?, Vec::new(), Vec::new());
                read_exactly(&mut self.packed, length, &mut piece)?;
                unsnap(&piece, self.owed, &mut plain)?;
                self.owed -= plain.len();
                self.block = io::Cursor::new(plain);
            } else if self.packed.fill_buf()?.is_empty() {
                break;
            } else {
                self.owed = self.length()?;
            }
        }
        self.block.read(out)
    }
}

/// Compresses in memory, so that it can run where nothing may wait.
pub enum Compressor {
    None(Vec<u8>),
    Gzip(Box<flate2::write::GzEncoder<Vec<u8>>>),
    Deflate(Box<flate2::write::ZlibEncoder<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Bzip2(Box<bzip2::write::BzEncoder<Vec<u8>>>),
    Snappy(Vec<u8>),
}

impl Compressor {
    pub fn new(compression: Compression) -> io::Result<Self> {
        let out = Vec::new();
        Ok(match compression {
            Compression::None => Self::None(out),
            Compression::Gzip => Self::Gzip(flate2::write::GzEncoder::new(out, Default::default()).into()),
            Compression::Deflate => Self::Deflate(flate2::write::ZlibEncoder::new(out, Default::default()).into()),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
            Compression::Bzip2 => Self::Bzip2(bzip2::write::BzEncoder::new(out, Default::default()).into()),
            Compression::Snappy => Self::Snappy(out),
        })
    }

    /// One whole stream.
    pub fn pack(compression: Compression, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut compressor = Self::new(compression)?;
        compressor.push(bytes)?;
        compressor.end()?;
        Ok(std::mem::take(compressor.ready()))
    }

    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::None(out) => out.write_all(bytes),
            Self::Gzip(encoder) => encoder.write_all(bytes),
            Self::Deflate(encoder) => encoder.write_all(bytes),
            Self::Zstd(encoder) => encoder.write_all(bytes),
            Self::Bzip2(encoder) => encoder.write_all(bytes),
            Self::Snappy(out) => bytes.chunks(SNAPPY_BLOCK).try_for_each(|block| {
                let packed = snap::raw::Encoder::new().compress_vec(block)?;
                out.extend([block.len(), packed.len()].into_iter().flat_map(|length| (length as u32).to_be_bytes()));
                out.write_all(&packed)
            }),
        }
    }

    pub fn end(&mut self) -> io::Result<()> {
        match self {
            Self::None(_) | Self::Snappy(_) => Ok(()),
            Self::Gzip(encoder) => encoder.try_finish(),
            Self::Deflate(encoder) => encoder.try_finish(),
            Self::Zstd(encoder) => encoder.do_finish(),
            Self::Bzip2(encoder) => encoder.try_finish(),
        }
    }

    /// The bytes that are ready for the file. The caller takes them out.
    pub fn ready(&mut self) -> &mut Vec<u8> {
        match self {
            Self::None(out) | Self::Snappy(out) => out,
            Self::Gzip(encoder) => encoder.get_mut(),
            Self::Deflate(encoder) => encoder.get_mut(),
            Self::Zstd(encoder) => encoder.get_mut(),
            Self::Bzip2(encoder) => encoder.get_mut(),
        }
    }
}
