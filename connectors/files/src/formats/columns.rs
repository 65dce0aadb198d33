//! Matches the columns of files by name.

use engine_contract::{Error, Result, names};

use crate::store::Stored;

/// Where each of `wanted` stands among the columns of a file.
pub fn positions<'a>(file: &Stored, own: &[&str], wanted: impl Iterator<Item = &'a str>) -> Result<Vec<usize>> {
    let position = |name| {
        names::position(name, own.iter().copied()).ok_or_else(|| {
            Error::new(format!("`{}` has no column `{name}`, which other files have", file.path.display())).help(SAME)
        })
    };
    wanted.map(position).collect()
}

const SAME: &str = "files that are read together need the same columns, in any order; narrow `from.path`";

/// The same for all the columns of a set, which must be all that the file has.
pub fn match_set(file: &Stored, own: &[&str], set: &[&str]) -> Result<Vec<usize>> {
    let shown = file.path.display();
    let mut seen = std::collections::BTreeSet::new();
    if let Some(name) = own.iter().find(|name| !seen.insert(**name)) {
        return Err(Error::new(format!("`{shown}` has two columns named `{name}`"))
            .help("rename one; or for CSV set `csv.header: false` and `csv.skip_rows: 1`"));
    }
    let positions = positions(file, own, set.iter().copied())?;
    match (0..own.len()).find(|at| !positions.contains(at)) {
        Some(extra) => {
            Err(Error::new(format!("`{shown}` has a column `{}`, which other files lack", own[extra])).help(SAME))
        }
        None => Ok(positions),
    }
}
