//! The columns that stand in the names of a source's folders.

use std::path::Path;

use engine_contract::value::parse;
use engine_contract::{Column, Error, Notes, Result, Type};

use super::member::Given;
use super::place_of;
use crate::formats::{self, Input};
use crate::partition;

/// Only a type that gives each text back as it is written.
fn infer<'a>(texts: impl Iterator<Item = &'a str> + Clone) -> Type {
    let all = |fits: fn(&str) -> bool| texts.clone().next().is_some() && texts.clone().all(fits);
    if all(|text| text.parse::<i64>().is_ok_and(|number| number.to_string() == text)) {
        Type::INT64
    } else if all(|text| text.len() == 10 && parse::plain_date(text.as_bytes()).is_some()) {
        Type::Date
    } else if all(|text| text == "true" || text == "false") {
        Type::Bool
    } else {
        Type::TEXT
    }
}

/// Adds them to `columns`, and gives their values for each file. A column that the files hold is read from those.
/// `sparse` takes the warning where a row may lack such a column.
pub fn partition_columns(
    root: &Path,
    inputs: &[Input],
    columns: &mut Vec<Column>,
    sparse: Option<&Notes>,
) -> Result<Vec<Given>> {
    let of_file = |input: &Input| {
        let path = &input.file().path;
        let folders = path.parent().and_then(|folder| folder.strip_prefix(root).ok()).unwrap_or(Path::new(""));
        if folders.iter().any(|name| name.to_str().is_none() && name.as_encoded_bytes().contains(&b'=')) {
            return Err(
                Error::new(format!("{path:?} lies in a partition whose name is not UTF-8")).help("rename the folder")
            );
        }
        let mut given = partition::pairs(folders);
        for (name, _) in given.extract_if(.., |(name, _)| place_of(name, columns).is_some()) {
            if let Some(notes) = sparse {
                notes.warn(format!(
                    "`{name}` names folders and is a key too; the key counts, so a row without it has NULL"
                ));
            }
        }
        Ok(given)
    };
    let all = inputs.iter().map(of_file).collect::<Result<Vec<Given>>>()?;
    let Some(first) = all.first() else { return Ok(all) };
    let named = |given: &Given| Vec::from_iter(given.iter().map(|(name, _)| name.clone()));
    if let Some(other) = all.iter().position(|given| named(given) != named(first)) {
        let [one, other] = [0, other].map(|at| inputs[at].file().path.display());
        return Err(Error::new(format!("`{one}` and `{other}` do not lie in folders of the same partition columns"))
            .help("narrow `from.path`, or move the file that is out of place"));
    }
    for (at, (name, _)) in first.iter().enumerate() {
        columns.push(formats::column(name, infer(all.iter().filter_map(|given| given[at].1.as_deref()))));
    }
    Ok(all)
}
