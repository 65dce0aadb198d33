//! What a catalog's connector needs to read and write its tables as files.

use std::path::Path;

use engine_contract::{Result, Token};

use crate::commit::Log;
pub use crate::condition::{Condition, Test, order, stands};
pub use crate::formats::{Outlet, hive_type};
pub use crate::partition::{NULL_FOLDER, pairs};
pub use crate::pipeline::blocking;
pub use crate::source::{FileSet, Given, Member, admits};
pub use crate::spec::{Codec, HiveText};
pub use crate::store::{Store, Stored, unique};
pub use crate::target::{FileTarget, Hold, Look, PartLoader, Place, Touched, record_failure};

/// What the last publish to a folder announced, and whether it has files left to move.
pub async fn last_publish(store: &Store, folder: &Path) -> Result<(Option<Token>, bool)> {
    let log = Log::at(store, folder);
    blocking(move || log.look()).await.map(|(state, unfinished)| (state.news, unfinished))
}
