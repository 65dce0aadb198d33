//! Streams a binary COPY into batches, decoded on the worker pool or passed on as it is.

use std::sync::Arc;

use engine_contract::batch::BATCH_BYTES;
use engine_contract::handoff::Sender;
use engine_contract::{Batch, Error, Read, Result, Token, Type, cpu};
use engine_sql::select;
use futures_util::TryStreamExt;

use super::decode::{Wire, decode};
use crate::dialect::{Pg, name};
use crate::session::{Session, code, error};
use crate::types::{PgType, oid};

const HEADER_BYTES: usize = 19;
const TRAILER: &[u8] = b"\xff\xff";
/// Room for the row that crosses the end of a batch.
const SLACK: usize = 16 << 10;

/// What to select for each column, and the form in which it then arrives.
fn columns(read: &Read) -> Result<(Vec<String>, Vec<Wire>)> {
    let each = read.layout.columns.iter().zip(&read.layout.fields).map(|(column, field)| {
        let (ty, name) = (PgType::of(column)?.unwrap_or_default(), name(&column.name));
        Ok(match ty.oid {
            _ if read.layout.native => (name, Wire::Bytes),
            oid::OID => (format!("{name}::int8"), Wire::Int8),
            oid::MONEY => (format!("{name}::numeric"), Wire::Numeric),
            _ if ty.has_codec() && (field.ty != Type::Other || column.ty == Type::Bytes) => (name, Wire::of(&ty)),
            // A cast to text is not always the type's own output, and IS NULL is true of a row of NULLs.
            _ => (format!("CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END"), Wire::Text),
        })
    });
    each.collect()
}

pub(super) async fn extract(session: &mut Session, read: &Read, out: &mut Sender) -> Result<()> {
    let (expressions, wires) = columns(read)?;
    let wires: Arc<[Wire]> = wires.into();
    let query = select(&Pg, &expressions.join(", "), &read.selection, read.split.as_ref().and_then(Token::as_str))?;
    let statement = format!("COPY ({query}) TO STDOUT (FORMAT binary)");
    let error = |cause| match code(&cause).to_owned() {
        // The server's message quotes the value.
        code if code.starts_with("22") && !read.layout.policy.hidden.is_empty() => {
            Error::new(format!("the source's SQL fails on a value (SQLSTATE {code}), which may be a hashed one"))
                .help("run the query in `psql` to see it")
        }
        _ => error(cause),
    };
    let mut messages = session.connection().await?.copy_out_raw(&statement).await.map_err(error)?;
    let (mut header, mut complete, mut ended) = (HEADER_BYTES, false, false);
    let mut decoding = None;
    while !ended {
        let (mut chunk, mut rows) = (Vec::new(), 0);
        while chunk.len() < BATCH_BYTES {
            // The server sends a message a row.
            let Some(message) = messages.try_next().await.map_err(error)? else {
                ended = true;
                break;
            };
            match message.get(std::mem::take(&mut header)..).unwrap_or_default() {
                [] => {}
                TRAILER => complete = true,
                row => {
                    if chunk.capacity() - chunk.len() < row.len() {
                        chunk.reserve_exact(row.len().max(BATCH_BYTES + SLACK));
                    }
                    chunk.extend_from_slice(row);
                    rows += 1;
                }
            }
        }
        if read.layout.native {
            out.send(Batch::native(rows, chunk)).await?;
            continue;
        }
        let (layout, wires) = (read.layout.clone(), wires.clone());
        if let Some(earlier) = decoding.replace(cpu(move || decode(&chunk, rows, &wires, &layout))) {
            out.send(earlier.await?).await?;
        }
    }
    if let Some(last) = decoding {
        out.send(last.await?).await?;
    }
    if complete { Ok(()) } else { Err(Error::new("the server ended a COPY before its last row")) }
}
