//! One version of a file, and reading it as it was when it was listed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use engine_contract::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::ahead::Ahead;
use super::backend::{Node, Shape};
use super::ftp::zos::{DataSet, Download};
use super::net::locked;
use super::{Store, failed, if_present, local};

/// A source opens each file several times: for its columns, its types and its rows. A small one is fetched once.
const SMALL_BYTES: u64 = 256 << 10;
/// The bytes of such files that this process may hold.
static KEPT: Semaphore = Semaphore::const_new(16 << 20);

type Kept = Arc<OnceLock<(Bytes, SemaphorePermit<'static>)>>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stored {
    /// As messages show it: on a remote store, a URL without credentials.
    pub path: PathBuf,
    pub bytes: u64,
    /// Microseconds since 1970.
    pub modified: i64,
    /// What else the store knows that changes with the file.
    pub version: String,
    /// Set if it is no file. Unless it [is a copy](Self::is_copy), `bytes` is then a guess, and it can only be downloaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_set: Option<Box<DataSet>>,
    #[serde(skip, default = "Store::bound")]
    store: Store,
    #[serde(skip)]
    kept: Kept,
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        (&self.path, self.bytes, self.modified, &self.version)
            == (&other.path, other.bytes, other.modified, &other.version)
    }
}

impl Eq for Stored {}

impl Stored {
    pub(super) fn new(store: &Store, path: PathBuf, node: Node) -> Self {
        Self {
            path,
            bytes: node.bytes,
            modified: node.modified,
            version: node.version,
            data_set: None,
            store: store.clone(),
            kept: Kept::default(),
        }
    }

    /// A remote file is not touched before its first read.
    pub fn open(&self) -> Result<Opened> {
        let content = if let Store::Local = self.store {
            let file = if_present(File::open(&self.path)).map_err(failed("read", &self.path))?;
            let file = file.ok_or_else(|| self.changed())?;
            self.expect(Some(local::node(&file.metadata().map_err(failed("read", &self.path))?)))?;
            Content::Local(file)
        } else {
            let file = self.clone();
            let ahead = Ahead::new(self.bytes, move || {
                if let Some(copy) = file.data_set.as_ref().and_then(|data_set| data_set.copy.clone()) {
                    return Ok(Box::new(copy));
                }
                let backend = file.store.backend();
                // Each request to S3 names the version that it wants.
                if !matches!(file.store, Store::S3(_)) {
                    file.expect(backend.stat(&file.path)?).map_err(io::Error::other)?;
                }
                backend.open(&file)
            });
            Content::Remote(Mutex::new(ahead), self.kept.clone())
        };
        Ok(Opened { content: content.into(), at: 0, bytes: self.bytes })
    }

    /// Its first bytes.
    pub fn head(&self, most: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open()?.take(most).read_to_end(&mut bytes).map_err(failed("read", &self.path))?;
        Ok(bytes)
    }

    /// It also changes under `cp -p`, which keeps all else of a file that it overwrites; but so it does with a link or a
    /// rename, which is why it is no part of [`Self::version`].
    pub fn strict_version(&self) -> String {
        let found = matches!(self.store, Store::Local).then(|| self.path.metadata().ok()).flatten();
        let changed_at = found.map(|found| format!(".{}.{}", found.ctime(), found.ctime_nsec()));
        self.version.clone() + &changed_at.unwrap_or_default()
    }

    /// Whether it is a data set that has been copied to the local disk.
    pub fn is_copy(&self) -> bool {
        self.data_set.as_ref().is_some_and(|data_set| data_set.copy.is_some())
    }

    /// `None` for what [`Self::open`] reads.
    pub fn download(&self) -> Result<Option<Download>> {
        let source = self.store.backend().as_ftp().zip(self.data_set.as_deref()).filter(|_| !self.is_copy());
        source.map(|(ftp, data_set)| Download::start(ftp, data_set)).transpose().map_err(failed("read", &self.path))
    }

    pub fn check_unchanged(&self) -> Result<()> {
        // A data set is read in one transfer, during which z/OS holds it.
        if self.data_set.is_some() { Ok(()) } else { self.expect(self.store.stat(&self.path)?) }
    }

    fn expect(&self, found: Option<Node>) -> Result<()> {
        let found = found.filter(|node| node.shape == Shape::File);
        let same = found.is_some_and(|node| Self::new(&self.store, self.path.clone(), node) == *self);
        if same { Ok(()) } else { Err(self.changed()) }
    }

    /// A fingerprint of its content, which a new time stamp does not change.
    pub fn digest(&self) -> Result<String> {
        if matches!(self.store, Store::S3(_)) && !self.version.is_empty() {
            return Ok(self.version.clone());
        }
        let mut file: Box<dyn Read> = match self.download()? {
            Some(download) => Box::new(download),
            None => Box::new(self.open()?),
        };
        let (mut hash, mut buffer) = (xxhash_rust::xxh3::Xxh3::new(), vec![0; 1 << 18]);
        while let length @ 1.. = file.read(&mut buffer).map_err(failed("read", &self.path))? {
            hash.update(&buffer[..length]);
        }
        self.check_unchanged().map(|()| format!("{:032x}", hash.digest128()))
    }

    fn changed(&self) -> Error {
        Error::new(format!("`{}` changed while it was being read", self.path.display()))
            .help("run the job again once the file is complete")
    }
}

enum Content {
    Local(File),
    Remote(Mutex<Ahead>, Kept),
}

/// Its calls may wait. A clone has a position of its own.
#[derive(Clone)]
pub struct Opened {
    content: Arc<Content>,
    at: u64,
    bytes: u64,
}

impl Opened {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn from(&self, start: u64) -> Self {
        Self { at: start, ..self.clone() }
    }

    /// Fails before it allocates if the file is shorter.
    pub fn range(&self, start: u64, length: usize) -> io::Result<Bytes> {
        if start.saturating_add(length as u64) > self.bytes {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = vec![0; length];
        self.from(start).read_exact(&mut bytes).map(|()| bytes.into())
    }
}

impl Read for Opened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = match &*self.content {
            Content::Local(file) => file.read_at(buffer, self.at)?,
            Content::Remote(ahead, kept) if self.bytes <= SMALL_BYTES => {
                let whole = match kept.get() {
                    Some((whole, _)) => whole.clone(),
                    None => locked(ahead).read(0, self.bytes as usize)?,
                };
                if let Ok(room) = KEPT.try_acquire_many(self.bytes as u32) {
                    // A copy, since a client's buffer can be far larger than what it holds.
                    kept.get_or_init(|| (Bytes::copy_from_slice(&whole), room));
                }
                whole.get(self.at as usize..).unwrap_or_default().read(buffer)?
            }
            Content::Remote(ahead, _) => locked(ahead).read(self.at, buffer.len())?.as_ref().read(buffer)?,
        };
        self.at += read as u64;
        Ok(read)
    }
}

impl Seek for Opened {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.bytes.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
