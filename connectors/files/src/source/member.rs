//! One file of a set, with the columns that it does not hold itself: those of its path, and those that it lacks.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use async_trait::async_trait;
use engine_contract::batch::unbuilt;
use engine_contract::{Batch, BatchBuilder, Column, Error, Field, Layout, Notes, Result, Type, Value};
use serde::{Deserialize, Serialize};

use crate::condition::Condition;
use crate::formats::{self, Input, Outlet, Section};
use crate::pipeline::blocking;
use crate::spec::Codec;
use crate::store::Stored;

/// Columns, each with the text of its one value.
pub type Given = Vec<(String, Option<String>)>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Member {
    pub input: Input,
    pub given: Given,
    /// Any column of its own, to count the rows by when only given ones are read.
    pub own: Column,
}

/// One value of a column, in the column's own type.
fn constant(column: &Column, text: Option<&str>) -> Result<(Batch, Arc<Layout>)> {
    let field = Field::new(&column.name, column.ty, &column.native.name);
    let layout = Arc::new(Layout::of(vec![column.clone()], vec![field]));
    let mut builder = BatchBuilder::new(&layout, 1);
    builder.push_rare(0, text.map_or(Value::Null, Value::Text));
    builder.end_row().map_err(|_| {
        let (name, text) = (&column.name, text.unwrap_or_default());
        Error::new(format!("the partition `{name}={text}` has no value of type {}", column.native.name))
            .help("rename the partition, or remove it")
    })?;
    Ok((builder.finish()?, layout))
}

/// A partition's value as the engine spells it, if it is one of the column's type.
pub fn respelled(column: &Column, text: &str) -> Option<String> {
    let (batch, layout) = constant(column, Some(text)).ok()?;
    Some(batch.cells(&layout).ok()?[0].get(0).to_string())
}

/// Whether rows with these values pass, or `None` if that depends on their other columns.
pub fn admits(given: &Given, columns: &[Column], condition: &Condition) -> Result<Option<bool>> {
    let named = condition.columns();
    let known = given.iter().filter(|(name, _)| named.contains(&name.as_str())).filter_map(|(name, text)| {
        Some(constant(columns.iter().find(|column| column.name == *name)?, text.as_deref()))
    });
    let known = known.collect::<Result<Vec<_>>>()?;
    let values = known.iter().map(|(batch, layout)| Ok((&*layout.columns[0].name, batch.cells(layout)?[0].get(0))));
    let values = values.collect::<Result<Vec<_>>>()?;
    condition.admits(&|name| values.iter().find(|(own, _)| *own == name).map(|(_, value)| *value))
}

impl Member {
    /// A file that is read under `columns`, where those that neither it nor `given` has are NULL. Also gives its own.
    /// `None` if it has no content.
    pub async fn under(
        columns: &[Column],
        (file, codec): (Stored, Codec),
        mut given: Given,
        notes: &Notes,
    ) -> Result<Option<(Self, Vec<Column>)>> {
        if file.bytes == 0 {
            return Ok(None);
        }
        let (own, mut inputs) = formats::describe(codec.format, vec![(file, codec)], true, notes).await?;
        inputs.iter().find_map(|input| input.flaw()).filter(|_| own.is_empty()).map_or(Ok(()), Err)?;
        let has = |name: &str| super::place_of(name, &own).is_some();
        let lacking =
            columns.iter().filter(|column| !has(&column.name) && given.iter().all(|(name, _)| *name != column.name));
        given.extend(Vec::from_iter(lacking.map(|column| (column.name.clone(), None))));
        Ok(inputs.pop().zip(own.first().cloned()).map(|(input, first)| (Self { input, given, own: first }, own)))
    }

    pub async fn read(
        &self,
        section: Option<Section>,
        layout: &Arc<Layout>,
        out: &mut dyn Outlet,
        notes: &Notes,
    ) -> Result<()> {
        let constants = (0..layout.columns.len()).map(|at| self.array(layout, at)).collect::<Result<Vec<_>>>();
        let constants =
            constants.map_err(|error| error.detail("file", self.input.file().path.display().to_string()))?;
        let own = Vec::from_iter((0..constants.len()).filter(|at| constants[*at].is_none()));
        let outcome = if own.len() == constants.len() {
            self.input.read(section, layout, out, notes).await
        } else {
            let mut narrow = layout.narrowed(&own);
            if own.is_empty() {
                narrow.fields.push(Field::new(&self.own.name, Type::Any, "any"));
                narrow.columns.push(self.own.clone());
            }
            self.input.read(section, &narrow.into(), &mut Splice { layout, constants, out }, notes).await
        };
        // A change comes first, since it would be the cause of any other error.
        let file = self.input.file().clone();
        blocking(move || file.check_unchanged()).await?;
        outcome
    }

    /// The one value of a given column, in the target's type.
    fn array(&self, layout: &Layout, at: usize) -> Result<Option<ArrayRef>> {
        let column = &layout.columns[at];
        let Some((_, text)) = self.given.iter().find(|(name, _)| *name == column.name) else { return Ok(None) };
        let ((batch, own), mut wanted) = (constant(column, text.as_deref())?, layout.only(&[at]));
        wanted.policy.set_aside = false;
        let mut builder = BatchBuilder::new(&wanted.into(), 1);
        // The column's own type may have respelled it already.
        let written = text.as_deref().filter(|_| layout.fields[at].limits.as_written);
        builder.push_rare(0, written.map_or(batch.cells(&own)?[0].get(0), Value::Text));
        builder.end_row()?;
        Ok(Some(builder.finish()?.arrow()?.column(0).clone()))
    }
}

struct Splice<'a> {
    layout: &'a Layout,
    constants: Vec<Option<ArrayRef>>,
    out: &'a mut dyn Outlet,
}

#[async_trait]
impl Outlet for Splice<'_> {
    async fn send(&mut self, batch: Batch) -> Result<()> {
        let (firsts, mut own) = (UInt32Array::from(vec![0; batch.rows]), batch.arrow()?.columns().iter().cloned());
        let arrays = self.constants.iter().filter_map(|constant| match constant {
            Some(constant) => Some(arrow_select::take::take(constant, &firsts, None).map_err(unbuilt)),
            None => own.next().map(Ok),
        });
        let whole = Batch::of_arrays(self.layout, arrays.collect::<Result<_>>()?)?;
        self.out.send(Batch { rejects: batch.rejects, ..whole }).await
    }
}
