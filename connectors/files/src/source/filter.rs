//! Leaves out the rows of a file that fail a condition.

use std::sync::Arc;

use arrow_array::BooleanArray;
use async_trait::async_trait;
use engine_contract::batch::unbuilt;
use engine_contract::{Batch, BatchBuilder, Error, Field, Layout, Result, names};

use super::FileSet;
use crate::condition::Condition;
use crate::formats::Outlet;

pub struct Filter<'a> {
    /// The wanted columns, and then the others that the condition names.
    pub read: Arc<Layout>,
    wanted: &'a Arc<Layout>,
    /// The rows are read in the source's own types, so that one which is left out need not fit the target.
    converts: bool,
    condition: &'a Condition,
    out: &'a mut dyn Outlet,
}

impl<'a> Filter<'a> {
    pub fn new(
        set: &FileSet,
        condition: &'a Condition,
        wanted: &'a Arc<Layout>,
        out: &'a mut dyn Outlet,
    ) -> Result<Self> {
        let mut read = (**wanted).clone();
        for name in condition.columns() {
            if read.columns.iter().all(|column| column.name != name) {
                let column = set.columns.iter().find(|column| column.name == name).ok_or_else(|| {
                    Error::new(format!("there is no column `{name}`"))
                        .help(names::suggest(name, set.columns.iter().map(|column| &*column.name)))
                })?;
                read.columns.push(column.clone());
            }
        }
        read.fields.truncate(if set.well_typed { 0 } else { wanted.fields.len() });
        let own = read.columns[read.fields.len()..].iter();
        read.fields.extend(own.map(|column| Field::new(&column.name, column.ty, &column.native.name)));
        Ok(Self { read: read.into(), wanted, converts: set.well_typed, condition, out })
    }

    fn apply(&self, batch: &Batch) -> Result<Batch> {
        let (cells, width) = (batch.cells(&self.read)?, self.wanted.fields.len());
        let tested = self.condition.columns();
        let tested = Vec::from_iter(
            self.read.columns.iter().zip(&cells).filter(|(column, _)| tested.contains(&column.name.as_str())),
        );
        let passes = |row: usize| {
            self.condition
                .admits(&|name| tested.iter().find(|(column, _)| column.name == name).map(|(_, cells)| cells.get(row)))
        };
        let kept = (0..batch.rows).map(|row| Ok(passes(row)? == Some(true))).collect::<Result<Vec<_>>>()?;
        if !self.converts {
            let kept = BooleanArray::from(kept);
            let arrays =
                batch.arrow()?.columns()[..width].iter().map(|array| arrow_select::filter::filter(array, &kept));
            return Batch::of_arrays(self.wanted, arrays.collect::<Result<_, _>>().map_err(unbuilt)?);
        }
        let mut builder = BatchBuilder::new(self.wanted, batch.rows);
        for row in (0..batch.rows).filter(|row| kept[*row]) {
            (0..width).for_each(|column| builder.push(column, cells[column].get(row)));
            builder.end_row()?;
        }
        builder.finish()
    }
}

#[async_trait]
impl Outlet for Filter<'_> {
    async fn send(&mut self, mut batch: Batch) -> Result<()> {
        let mut kept = self.apply(&batch)?;
        kept.rejects.append(&mut batch.rejects);
        self.out.send(kept).await
    }
}
