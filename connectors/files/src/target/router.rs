//! Finds the partition folder of each row.

use std::collections::HashMap;

use engine_contract::{Batch, Cells, Error, Layout, Result, Value};

use crate::partition::{NULL_FOLDER, escape};

/// What file systems allow in one name.
const LONGEST_NAME: usize = 255;

#[derive(Default)]
pub struct Router {
    numbers: HashMap<Vec<u8>, usize>,
    /// By number, each with `/` at its end.
    pub folders: Vec<String>,
}

impl Router {
    /// The number of each row's folder. `columns` are the positions of the partition columns.
    pub fn route(&mut self, batch: &Batch, layout: &Layout, columns: &[usize]) -> Result<Vec<usize>> {
        let (cells, mut key, mut numbers) = (batch.cells(layout)?, Vec::new(), Vec::with_capacity(batch.rows));
        for row in 0..batch.rows {
            key.clear();
            for value in columns.iter().map(|at| cells[*at].get(row)) {
                // Neither byte occurs in text.
                match value {
                    Value::Null => key.push(0xfe),
                    value => value.write_text(&mut key),
                }
                key.push(0xff);
            }
            numbers.push(match self.numbers.get(&key) {
                Some(number) => *number,
                None => {
                    self.folders.push(folder(&cells, row, layout, columns)?);
                    *self.numbers.entry(key.clone()).or_insert(self.folders.len() - 1)
                }
            });
        }
        Ok(numbers)
    }
}

fn folder(cells: &[Cells<'_>], row: usize, layout: &Layout, columns: &[usize]) -> Result<String> {
    let mut path = String::new();
    for at in columns {
        let (start, name, value) = (path.len(), &layout.fields[*at].name, cells[*at].get(row));
        escape(name, &mut path);
        path.push('=');
        escape(&if value == Value::Null { NULL_FOLDER.into() } else { value.to_string() }, &mut path);
        let why = match value {
            Value::Text("" | NULL_FOLDER) => "Hive and Spark would read its folder as NULL",
            _ if path.len() - start > LONGEST_NAME => "its folder's name would be over 255 bytes",
            _ if name.starts_with('.') => "its folder would be hidden",
            _ => {
                path.push('/');
                continue;
            }
        };
        return Err(Error::new(format!("cannot store {} in partition column `{name}`: {why}", value.shown()))
            .detail("row", layout.name_row(|column| cells[column].get(row).shown()))
            .help(format!(
                "change the value in `from.query`, as with `nullif({name}, '')`, or partition by another column"
            )));
    }
    Ok(path)
}

/// The folder in which every partition column is NULL.
pub fn folder_of_nulls<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.fold(String::new(), |mut path, name| {
        escape(name, &mut path);
        path + "=" + NULL_FOLDER + "/"
    })
}
