//! Writes a file in blocks, under a new schema or that of an existing file.

use std::io;

use engine_contract::file_options::Compression;
use engine_contract::{Batch, Cells, Field, Layout, Load, Notes, Refusal, Result, Type, Value};
use serde::{Deserialize, Serialize};

use super::container::{Block, Header};
use super::damaged;
use super::encode::{Slot, new_schema};
use super::schema::{Node, Schema};
use crate::formats::declared::{finite_field, in_typed_file, start_at};
use crate::formats::records::{self, inexpressible};
use crate::formats::text::WRITE_BYTES;
use crate::formats::{Writer, invert, unappendable, unfilled, unwritable};
use crate::spec::Codec;
use crate::store::{Output, Stored};

const BLOCK_BYTES: usize = 128 << 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blueprint {
    header: Header,
    compression: Compression,
    /// For each field of the schema, the incoming column that fills it.
    order: Vec<Option<usize>>,
    /// Each column whose name Avro does not allow, and the name that it gets.
    renamed: Vec<(String, String)>,
    existing: Option<Stored>,
}

fn slots(schema: &Schema) -> Vec<Slot> {
    schema.members.iter().map(|member| Slot::new(member.meant.as_ref().unwrap_or(&member.node))).collect()
}

/// A new schema for a job's columns.
pub struct Record {
    pub schema: String,
    renamed: Vec<(String, String)>,
    slots: Vec<Slot>,
    scratch: String,
}

impl Record {
    pub fn new(load: &Load) -> Result<(Self, Vec<Field>)> {
        let (schema, renamed) = new_schema(load)?;
        let parsed = Schema::parse(&schema).map_err(unwritable)?;
        let fields = parsed.columns(&[]).into_iter().zip(&load.columns).map(|(own, column)| {
            // A string holds these too, but only the field checks them.
            let ty = match in_typed_file(column)? {
                (checked @ (Type::Json | Type::Text { .. }), _) => checked,
                _ => own.ty.unwrap_or(Type::TEXT),
            };
            Ok(Field { nullable: own.nullable, ..finite_field(&column.name, ty) })
        });
        Ok((Self { schema, renamed, slots: slots(&parsed), scratch: String::new() }, fields.collect::<Result<_>>()?))
    }

    /// On failure, the column and why.
    #[inline(always)]
    pub fn write(&mut self, cells: &[Cells<'_>], row: usize, out: &mut Vec<u8>) -> Result<(), (usize, Refusal)> {
        for (column, (slot, cells)) in self.slots.iter().zip(cells).enumerate() {
            slot.write(cells.get(row), out, &mut self.scratch).map_err(|why| (column, why))?;
        }
        Ok(())
    }

    pub fn report(&self, notes: &Notes) {
        report(&self.renamed, notes);
    }
}

fn report(renamed: &[(String, String)], notes: &Notes) {
    for (column, name) in renamed {
        notes.warn(format!(
            "Avro does not allow the name `{column}`, so other programs see `{name}`; `to.rename` chooses another"
        ));
    }
}

impl Blueprint {
    pub fn new(codec: &Codec, load: &Load, existing: Option<Stored>) -> Result<(Self, Vec<Field>)> {
        if let Some(file) = existing {
            return Self::follow(codec.compression, load, file);
        }
        let (Record { schema, renamed, .. }, fields) = Record::new(load)?;
        let (header, order) = (Header::new(schema), (0..fields.len()).map(Some).collect());
        Ok((Self { header, compression: codec.compression, order, renamed, existing: None }, fields))
    }

    pub fn of_sqoop(codec: &Codec, record: &crate::formats::sqoop::Record) -> Self {
        let (header, order) = (Header::new(record.schema.to_string()), (0..record.fields.len()).map(Some).collect());
        Self { header, compression: codec.compression, order, renamed: Vec::new(), existing: None }
    }

    fn follow(compression: Compression, load: &Load, file: Stored) -> Result<(Self, Vec<Field>)> {
        let (header, shown) = (Header::read(&file)?, file.path.display().to_string());
        let schema = header.schema(&file)?;
        let plain_from = header.era(&schema, &file)?.map(|era| era.plain_from());
        let (own, slots) =
            (schema.columns(&Vec::from_iter(load.columns.iter().map(|column| &*column.name))), slots(&schema));
        let positions = load.match_columns(&shown, &Vec::from_iter(own.iter().map(|column| &*column.name)))?;
        let order = invert(&positions, own.len());
        if let Some((column, _)) = own.iter().zip(&order).find(|(column, filled)| filled.is_none() && !column.nullable)
        {
            return Err(unfilled(&shown, &column.name));
        }
        let field = |position: usize| {
            let (column, node) = (&own[position], &slots[position].node);
            let shifted = plain_from == Some(None) && matches!(node, Node::Ticks(..));
            let Some(ty) = column.ty.filter(|ty| !matches!(ty, Type::Json | Type::Interval { .. }) && !shifted) else {
                return Err(unappendable(&shown, &column.name));
            };
            let mut field = Field { nullable: column.nullable, exists: true, ..finite_field(&column.name, ty) };
            match (node, plain_from.flatten()) {
                (Node::Enum(symbols), _) => field.limits.labels = Some(symbols.to_vec()),
                (Node::Bytes(Some(size)), _) => {
                    (field.limits.min_bytes, field.limits.max_bytes) = (Some(*size as u64), Some(*size as u64))
                }
                (Node::Digits, _) => (field.limits.no_nan, field.limits.no_infinity) = (true, true),
                (Node::Date | Node::Midnight | Node::Ticks(..), Some(first)) => start_at(first, &mut field),
                _ => {}
            }
            Ok(field)
        };
        let fields = positions.into_iter().map(field).collect::<Result<_>>()?;
        Ok((Self { header, compression, order, renamed: Vec::new(), existing: Some(file) }, fields))
    }

    pub fn create(&self, mut file: Output, rewrite: bool) -> Result<AvroWriter> {
        let (header, ready) = match self.existing.as_ref().filter(|_| rewrite) {
            Some(existing) => {
                // Blocks that followed a cut one would be lost with it.
                let mut input = records::open(existing, &(self.header.length..u64::MAX))?;
                while input.limit() > 0 {
                    self.header
                        .read_block(&mut input, &mut Block::default())
                        .map_err(|error| damaged(existing, error))?;
                }
                io::copy(&mut existing.open()?, &mut file).map_err(unwritable)?;
                (self.header.clone(), Vec::new())
            }
            None => self.header.anew(self.compression),
        };
        let slots = slots(&header.parse_schema().map_err(unwritable)?).into_iter().zip(self.order.clone()).collect();
        Ok(AvroWriter { file, header, slots, renamed: self.renamed.clone(), block: Block::default(), ready })
    }
}

pub struct AvroWriter {
    file: Output,
    header: Header,
    slots: Vec<(Slot, Option<usize>)>,
    renamed: Vec<(String, String)>,
    block: Block,
    ready: Vec<u8>,
}

impl Writer for AvroWriter {
    fn encode(&mut self, batch: &Batch, layout: &Layout) -> Result<bool> {
        let (cells, mut scratch) = (batch.cells(layout)?, String::new());
        for row in 0..batch.rows {
            for (slot, column) in &self.slots {
                let value = column.map_or(Value::Null, |column| cells[column].get(row));
                slot.write(value, &mut self.block.bytes, &mut scratch)
                    .map_err(|why| inexpressible(batch, layout, row, column.unwrap_or_default(), why))?;
            }
            self.block.rows += 1;
            if self.block.bytes.len() >= BLOCK_BYTES {
                self.end()?;
            }
        }
        Ok(self.ready.len() >= WRITE_BYTES)
    }

    fn end(&mut self) -> Result<()> {
        if self.block.rows > 0 {
            self.header.write_block(&self.block, &mut self.ready).map_err(unwritable)?;
            self.block.bytes.clear();
            self.block.rows = 0;
        }
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        records::flush(&mut self.ready, &mut self.file)
    }

    fn close(self: Box<Self>, notes: &Notes) -> Result<(Output, u64)> {
        report(&self.renamed, notes);
        Ok((self.file, 0))
    }
}
