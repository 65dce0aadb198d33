//! Turns text into the bytes of a file, in memory: its encoding, then its compression.

use std::borrow::Cow;
use std::io;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::Packing;
use crate::formats::compression::Compressor;

pub struct Sink {
    pub encoding: &'static Encoding,
    compressor: Compressor,
}

impl Sink {
    pub fn new(packing: &Packing) -> io::Result<Self> {
        Ok(Self { encoding: packing.encoding(), compressor: Compressor::new(packing.compression)? })
    }

    pub fn is_utf16(&self) -> bool {
        self.encoding == UTF_16LE || self.encoding == UTF_16BE
    }

    /// `None` if the bytes would not read back as this text.
    pub fn encode<'a>(&self, text: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        if self.encoding == UTF_8 {
            return Some(text.into());
        }
        let text = str::from_utf8(text).ok()?;
        if self.is_utf16() {
            // encoding_rs only reads UTF-16.
            let order = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Some(text.encode_utf16().flat_map(order).collect());
        }
        let (bytes, ..) = self.encoding.encode(text);
        let same = self.encoding.decode_without_bom_handling(&bytes).0 == text;
        same.then_some(bytes)
    }

    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.compressor.push(bytes)
    }

    pub fn end(&mut self) -> io::Result<()> {
        self.compressor.end()
    }

    /// The bytes that are ready for the file.
    pub fn ready(&mut self) -> &mut Vec<u8> {
        self.compressor.ready()
    }
}
