//! Lets the runtime choose among a source's files before any is read.

use async_trait::async_trait;
use engine_contract::file_options::FileSpec;
use engine_contract::{Arrival, Error, Inbox, Result};

use super::FileSource;
use crate::pipeline::blocking;
use crate::store::Stored;

impl FileSource {
    /// The path below the link, the same on every host and for `./in` as for `in`.
    pub(super) fn name_of(&self, file: &Stored) -> String {
        let below = file.path.strip_prefix(&self.root).unwrap_or(&file.path);
        below.components().collect::<std::path::PathBuf>().to_string_lossy().into()
    }
}

#[async_trait]
impl Inbox for FileSource {
    async fn list(&mut self, spec: &FileSpec) -> Result<Vec<Arrival>> {
        let files = self.find(spec).await?;
        let arrivals = Vec::from_iter(files.iter().map(|(file, _)| Arrival {
            name: self.name_of(file),
            bytes: file.bytes,
            modified: file.modified,
            version: file.version.clone(),
        }));
        self.listed = Some(files);
        Ok(arrivals)
    }

    async fn digest(&mut self, file: usize) -> Result<String> {
        let listed = self.listed.as_ref().and_then(|listed| listed.get(file));
        let (file, _) = listed.cloned().ok_or_else(|| Error::new("a file was not listed"))?;
        blocking(move || file.digest()).await
    }

    fn choose(&mut self, files: &[usize], named: bool) {
        let listed = self.listed.take().unwrap_or_default();
        (self.listed, self.named) = (Some(files.iter().filter_map(|at| listed.get(*at).cloned()).collect()), named);
    }
}
