//! Reads under one snapshot, which further readers share.

mod decode;
mod describe;
mod extract;
mod split;
mod writers;

use async_trait::async_trait;
use engine_contract::depot::{Lasting, Moment, Need, Shared};
use engine_contract::handoff::Sender;
use engine_contract::value::parse;
use engine_contract::{
    Clock, Column, Error, ErrorKind, Incremental, Literal, Read, Reader, Result, Selection, Shape, Source, Splits,
    Token, Type, Value, Wanted, Watch, Writers,
};
use engine_sql::{Dialect, joined, select};

use crate::catalog::Table;
use crate::dialect::{Pg, name, text};
use crate::session::{SNAPSHOT, Session, code, error};
pub(crate) use decode::row_length;

/// An expression for a time as microseconds since 1970.
fn micros(time: &str) -> String {
    format!("(extract(epoch FROM {time}) * 1000000)::int8")
}

pub(crate) struct PgSource {
    session: Session,
    /// `None` for a query.
    table: Option<Table>,
    in_snapshot: bool,
}

impl PgSource {
    pub fn new(session: Session) -> Self {
        Self { session, table: None, in_snapshot: false }
    }

    fn leave_snapshot(&mut self) {
        if std::mem::take(&mut self.in_snapshot) {
            // Before version 16, a transaction that is READ ONLY can still change large objects.
            self.session.queue("ROLLBACK");
        }
    }

    /// The time-out matters: a reader that queues behind an ALTER waits for the coordinator, which waits for the reader.
    pub async fn join(mut session: Session, snapshot: &Token) -> Result<Self> {
        let snapshot = text(snapshot.as_str().unwrap_or_default());
        let join = format!("{SNAPSHOT}; SET TRANSACTION SNAPSHOT {snapshot}; SET LOCAL lock_timeout = '20s'");
        session.attempt(&join).await.map_err(|cause| match code(&cause) {
            "22023" | "42704" => Error::of(ErrorKind::Disconnected, "the connection that held the snapshot was lost")
                .help("run the job again; the link's URL has to lead to one server"),
            _ => error(cause),
        })?;
        Ok(Self { in_snapshot: true, ..Self::new(session) })
    }
}

#[async_trait]
impl Reader for PgSource {
    async fn extract(&mut self, read: &Read, out: &mut Sender) -> Result<()> {
        extract::extract(&mut self.session, read, out).await
    }

    async fn close(mut self: Box<Self>) {
        self.leave_snapshot();
        // Every row is read by now, so a connection that fails here is merely not kept.
        let _ = self.session.release("").await;
    }
}

#[async_trait]
impl Source for PgSource {
    async fn begin(&mut self, selection: &Selection, _typed: bool) -> Result<Shape> {
        self.leave_snapshot();
        self.in_snapshot = true;
        let attributes;
        (self.table, attributes) = describe::begin(&mut self.session, selection).await?;
        let columns = attributes
            .iter()
            .map(|attribute| attribute.ty.column(&attribute.name, !attribute.not_null || attribute.unproven));
        let mut shape = Shape { columns: columns.collect::<Result<_>>()?, ..Shape::default() };
        if let Some(table) = &self.table {
            shape.key = if table.is_inherited() { Vec::new() } else { table.primary_key.clone() };
            shape.rows = table.rows;
            shape.bytes = split::is_stored(table).then_some(table.bytes);
        }
        Ok(shape)
    }

    async fn split(&mut self, selection: &Selection, wanted: &Wanted) -> Result<Splits> {
        split::split(&mut self.session, self.table.as_ref(), selection, wanted).await
    }

    async fn share(&mut self, _: &Selection) -> Result<Option<Shared>> {
        let snapshot = self.session.one("SELECT pg_export_snapshot()").await?.text(0).into();
        Ok(Some(Shared { snapshot, moment: Moment::Shared }))
    }

    async fn lasting(&mut self, selection: &Selection, wanted: &Wanted, need: Need) -> Result<Option<Lasting>> {
        split::lasting(&mut self.session, self.table.as_ref(), selection, wanted, need).await
    }

    fn incremental(&mut self) -> Option<&mut dyn Incremental> {
        Some(self)
    }
}

#[async_trait]
impl Incremental for PgSource {
    async fn clock(&mut self) -> Result<Clock> {
        let query = format!("SELECT {}, extract(timezone FROM now)::int FROM clock_timestamp() now", micros("now"));
        let row = self.session.one(&query).await?;
        Ok(Clock { now: row.number(0), offset: row.number(1) })
    }

    async fn wall_clock(&mut self, instants: &[i64]) -> Result<Vec<i64>> {
        let local = |instant: &i64| micros(&format!("{}::timestamp", Pg.literal(&Literal::Instant(*instant))));
        let row = self.session.one(&format!("SELECT {}", joined(instants, ", ", local))).await?;
        Ok((0..instants.len()).map(|index| row.number(index)).collect())
    }

    async fn writers(&mut self, watch: Watch<'_>) -> Result<Writers> {
        self.leave_snapshot();
        writers::look(&mut self.session, watch).await
    }

    async fn top(&mut self, selection: &Selection, column: &Column) -> Result<Literal> {
        let cursor = name(&column.name);
        let query = select(&Pg, &format!("{cursor} AS top"), selection, Some(&format!("{cursor} IS NOT NULL")))?;
        // Not every type has max(), and with an index this is as quick.
        let Some(row) =
            self.session.first(&format!("SELECT concat(top) FROM ({query} ORDER BY 1 DESC LIMIT 1) rows")).await?
        else {
            return Ok(Literal::Null);
        };
        let top = row.text(0);
        let value = match (column.ty, parse::moment(top)) {
            (Type::Text { .. }, _) => Some(Value::Text(top)),
            (Type::Date | Type::Timestamp { .. } | Type::Instant { .. }, moment) => moment.ok(),
            _ => Some(Value::Number(top)).filter(|_| top.parse::<f64>().is_ok()),
        };
        value.and_then(Literal::from_value).ok_or_else(|| {
            Error::new(format!("cursor `{}` reaches {top}, which cannot be a mark", column.name))
                .help("leave such rows out with `from.where`")
        })
    }

    async fn count(&mut self, selection: &Selection) -> Result<u64> {
        Ok(self.session.one(&select(&Pg, "count(*)", selection, None)?).await?.number(0))
    }
}
