//! Describes files that arrive over time, and so need not have the same columns, or any.

use std::collections::BTreeSet;

use engine_contract::file_options::Format;
use engine_contract::{Column, Notes, Result};

use super::place_of;
use crate::formats::{self, Input, columns};
use crate::pipeline::blocking;
use crate::spec::Codec;
use crate::store::Stored;

type Files = Vec<(Stored, Codec)>;

/// The columns of all the files, and each file that has any content, with the names of those that it lacks.
type Union = (Vec<Column>, Vec<(Input, Vec<String>)>);

pub fn alike((columns, inputs): (Vec<Column>, Vec<Input>)) -> Union {
    (columns, inputs.into_iter().map(|input| (input, Vec::new())).collect())
}

pub async fn describe(format: Format, files: Files, typed: bool, notes: &Notes) -> Result<Union> {
    let error = match formats::describe(format, files.clone(), typed, notes).await {
        Ok(described) => return Ok(alike(described)),
        Err(error) if format == Format::Jsonl => return Err(error),
        Err(error) if matches!(format, Format::HiveText | Format::SqoopText) => {
            let hollow =
                blocking(move || Ok(files.iter().all(|(file, codec)| columns::is_hollow(file, codec)))).await?;
            return if hollow { Ok(Union::default()) } else { Err(error) };
        }
        Err(error) => error,
    };
    let mut groups: Vec<(BTreeSet<String>, Files)> = Vec::new();
    for file in files {
        let (own, _) = formats::describe(format, vec![file.clone()], true, notes).await?;
        let own = BTreeSet::from_iter(own.into_iter().map(|column| column.name));
        match groups.iter_mut().find(|(names, _)| *names == own) {
            Some((_, group)) => group.push(file),
            None if own.is_empty() => {}
            None => groups.push((own, vec![file])),
        }
    }
    let (mut all, mut described) = (Vec::<Column>::new(), Vec::new());
    for (_, files) in groups {
        let (own, inputs) = formats::describe(format, files, typed, notes).await?;
        // Such a file is of another table, or has lost its header.
        if !all.is_empty() && own.iter().all(|column| place_of(&column.name, &all).is_none()) {
            return Err(error);
        }
        let known = all.len();
        for column in &own {
            match place_of(&column.name, &all[..known])
                .filter(|at| place_of(&all[*at].name, &own) == place_of(&column.name, &own))
            {
                Some(at) => all[at] = columns::holding_both(&all[at], column)?,
                None => all.push(column.clone()),
            }
        }
        described.push((own, inputs));
    }
    let mut members = Vec::new();
    for (own, inputs) in described {
        let mut lacking = Vec::new();
        for column in all.iter_mut().filter(|column| place_of(&column.name, &own).is_none()) {
            column.nullable = true;
            lacking.push(column.name.clone());
        }
        if let Some(first) = inputs.first().filter(|_| !lacking.is_empty()) {
            let more = if inputs.len() > 1 { format!(" and {} more", inputs.len() - 1) } else { String::new() };
            notes.warn(format!(
                "`{}`{more}: no column `{}`, which other files have, so it is NULL in those rows",
                first.file().path.display(),
                lacking.join("`, `")
            ));
        }
        members.extend(inputs.into_iter().map(|input| (input, lacking.clone())));
    }
    members.sort_by(|(one, _), (other, _)| one.file().path.cmp(&other.file().path));
    Ok((all, members))
}
