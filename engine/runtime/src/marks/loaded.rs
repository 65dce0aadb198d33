//! The files that a job has loaded, as its mark keeps them. Later versions must read this format.

use std::collections::BTreeMap;
use std::fmt::Write;

use engine_contract::value::calendar::SECOND;
use engine_contract::{Arrival, names};
use serde::{Deserialize, Serialize};

const ENTRY: usize = 49;

/// By the hash of each name. A file that is gone stays, since it may come back.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct Loaded(BTreeMap<u64, Entry>);

#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    /// A hash of its size, time and version. While that holds, it need not be read.
    pub stamp: u64,
    pub content: u64,
    /// Its rows have its name in the target.
    pub named: bool,
}

pub(super) fn stamp(file: &Arrival) -> u64 {
    names::stable_hash(&[&file.bytes.to_string(), &file.modified.to_string(), &file.version])
}

/// The stamp to remember. Some stores count whole seconds, so a file that was just written could change again and keep
/// its stamp. It gets none, and the next run reads it.
pub(super) fn settled_stamp(file: &Arrival, listed_at: i64) -> u64 {
    if listed_at.saturating_sub(file.modified) < 2 * SECOND { 0 } else { stamp(file) }
}

impl Loaded {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, file: &Arrival) -> Option<Entry> {
        self.0.get(&names::stable_hash(&[&file.name])).copied()
    }

    pub fn set(&mut self, file: &Arrival, entry: Entry) {
        self.0.insert(names::stable_hash(&[&file.name]), entry);
    }

    pub fn contents(&self) -> impl Iterator<Item = u64> {
        self.0.values().map(|entry| entry.content)
    }
}

impl From<Loaded> for String {
    fn from(loaded: Loaded) -> Self {
        loaded.0.into_iter().fold(Self::new(), |mut text, (name, Entry { stamp, content, named })| {
            _ = write!(text, "{name:016x}{stamp:016x}{content:016x}{}", if named { '+' } else { '-' });
            text
        })
    }
}

impl TryFrom<String> for Loaded {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let entry = |bytes: &[u8]| {
            let word = |at: usize| u64::from_str_radix(str::from_utf8(bytes.get(at..at + 16)?).ok()?, 16).ok();
            Some((word(0)?, Entry { stamp: word(16)?, content: word(32)?, named: *bytes.get(48)? == b'+' }))
        };
        text.as_bytes().chunks(ENTRY).map(entry).collect::<Option<_>>().map(Self).ok_or("its list of files is cut")
    }
}
