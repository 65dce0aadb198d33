//! JSON Lines. A reader surveys every file for keys and types, and then parses them in chunks.

mod objects;
mod read;
mod survey;
mod tokens;
mod write;

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::{Column, Error, Layout, Notes, Result};
use serde::{Deserialize, Serialize};

use super::text::{Body, Packing, Rows, at_line, unreadable};
use super::{Outlet, Reading, Section};
use crate::pipeline::blocking;
use crate::spec::Codec;
use crate::store::Stored;
pub use objects::Lone;
use objects::ONE_A_LINE;
pub use read::Router;
pub use survey::Keys;
pub use write::{Blueprint, Members, field};

const SAMPLE_BYTES: u64 = 64 << 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    body: Body,
    /// The column of each key that is spelled otherwise.
    renamed: Arc<HashMap<String, String>>,
}

impl Input {
    /// Refuses JSON that is not in lines, every line of which would otherwise be a reject.
    fn sniff(file: Stored, codec: &Codec) -> Result<Self> {
        let (packing, mut head) = (Packing::of(&file, codec.compression, None)?, Vec::new());
        let read = packing.open(&file, 0)?.take(SAMPLE_BYTES).read_to_end(&mut head);
        let text = String::from_utf8_lossy(&head);
        read.map_err(|error| at_line(unreadable(error), &file, 1 + text.matches('\n').count() as u64))?;
        let newline = if !text.contains('\n') && text.contains("}\r{") { b'\r' } else { b'\n' };
        let top = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
        let (first, rest) = top.split_once(char::from(newline)).unwrap_or((top, ""));
        let items = top.strip_prefix('[').map(str::trim_start);
        let (problem, fix) = if head.iter().take(2).any(|byte| *byte == 0) {
            ("begins with a NUL byte, as UTF-16 without a byte-order mark does", "save it as UTF-8".into())
        } else if items.is_some_and(|items| items.is_empty() || items.starts_with(['{', ']'])) {
            ("holds a JSON array", format!("{ONE_A_LINE}; `jq -c '.[]'` turns the array into that"))
        } else if first.starts_with('{')
            && !first.trim_end().ends_with('}')
            && rest.trim_start().starts_with(['"', '}'])
        {
            ("holds pretty-printed JSON", format!("{ONE_A_LINE}; `jq -c .` puts each on one"))
        } else {
            return Ok(Self { body: Body::new(file, packing, newline, (0, 1)), renamed: Arc::default() });
        };
        let line = 1 + text[..text.len() - top.len()].matches('\n').count() as u64;
        Err(at_line(Error::new(format!("the file {problem}")).help(fix), &file, line))
    }
}

/// The keys of all the files. There may be rows without any: `{}`, and those that are malformed.
pub async fn describe(files: Vec<(Stored, Codec)>, typed: bool) -> Result<(Vec<Column>, Vec<Input>)> {
    let mut inputs: Vec<Input> =
        blocking(move || files.into_iter().map(|(file, codec)| Input::sniff(file, &codec)).collect()).await?;
    let columns = survey::survey(&mut inputs, typed).await?;
    inputs.retain(|input| !input.body.surveyed.sections.is_empty());
    Ok((columns.iter().map(|(name, ty)| super::column(name, *ty)).collect(), inputs))
}

impl Rows for Input {
    fn body(&self) -> &Body {
        &self.body
    }

    fn whole(&self, bytes: &[u8]) -> usize {
        memchr::memrchr(self.body.newline, bytes).map_or(0, |at| at + 1)
    }

    fn endless(&self) -> Error {
        Error::new("its line has no end").help(ONE_A_LINE)
    }
}

#[async_trait]
impl Reading for Input {
    fn file(&self) -> &Stored {
        &self.body.file
    }

    fn flaw(&self) -> Option<Error> {
        self.body.surveyed.flaw.clone()
    }

    fn rough_rows(&self) -> Option<u64> {
        self.body.rough_rows()
    }

    fn sections(&self, bytes: u64) -> Result<Vec<(Section, u64)>> {
        self.divide(bytes)
    }

    async fn read(
        &self,
        section: Option<Section>,
        layout: &Arc<Layout>,
        out: &mut dyn Outlet,
        _: &Notes,
    ) -> Result<()> {
        read::read(self, section, layout, out).await
    }
}
