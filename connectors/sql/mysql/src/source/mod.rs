//! Reads a table or a query under one connection's snapshot, in the server's own time zone and `sql_mode`.

mod decode;
mod describe;
mod reading;
mod split;
mod statement;
mod writers;

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::batch::BATCH_BYTES;
use engine_contract::depot::{Lasting, Moment, Need, Shared};
use engine_contract::handoff::Sender;
use engine_contract::value::calendar::SECOND;
use engine_contract::{
    Clock, Column, Error, Incremental, Literal, Notes, Read, Reader, Relation, Result, Selection, Shape, Source,
    Splits, Token, Type, Value, Wanted, Watch, Writers, ZeroDates,
};
use engine_sql::joined;
use futures_util::TryStreamExt;
use sqlx::AssertSqlSafe;

use self::decode::Decoder;
pub use self::reading::Reading;
use crate::dialect::{TIMESTAMP_RANGE, ZONE, name};
use crate::error::Failure;
use crate::pool::Pool;

pub struct MySqlSource {
    pool: Arc<Pool>,
    notes: Notes,
    reading: Option<Reading>,
    shape: Shape,
    origins: describe::Origins,
}

impl MySqlSource {
    pub fn new(pool: &Arc<Pool>, notes: Notes) -> Self {
        Self { pool: pool.clone(), notes, reading: None, shape: Shape::default(), origins: Default::default() }
    }

    fn split_column(&self, wanted: &Wanted) -> Option<Column> {
        let by = wanted.by.as_ref().or(self.shape.key.first());
        self.shape.columns.iter().find(|column| Some(&column.name) == by).cloned()
    }

    fn tokens(&self, ranges: Vec<String>, wanted: &Wanted) -> Vec<Token> {
        if wanted.explicit && !ranges.is_empty() {
            self.notes.warn(
                "MySQL cannot share a snapshot, so each split sees a different moment; \
                 for one moment's state, leave out `parallelism` and `from.split_by`",
            );
        }
        ranges.into_iter().map(Into::into).collect()
    }

    async fn take(&mut self) -> Result<Reading> {
        match self.reading.take() {
            Some(reading) => Ok(reading),
            None => self.pool.reading().await,
        }
    }

    async fn reading(&mut self) -> Result<&mut Reading> {
        let reading = self.take().await?;
        Ok(self.reading.insert(reading))
    }
}

#[async_trait]
impl Reader for MySqlSource {
    async fn extract(&mut self, read: &Read, out: &mut Sender) -> Result<()> {
        // It is put back only after the last row, so a connection in mid-result is never used again.
        let mut reading = self.take().await?;
        reading.snapshot().await?;
        let layout = &read.layout;
        let split: Option<String> = read.split.clone().map(serde_json::from_value).transpose()?;
        let expressions = joined(&layout.columns, ", ", statement::transported);
        let sql = statement::select(&reading.dialect, &expressions, &read.selection, split.as_deref())?;
        // The binary protocol: text has 6 digits of a FLOAT, and `sqlx` takes a text row of 16 MB for the end.
        let mut stream = sqlx::query(AssertSqlSafe(sql)).fetch(&mut reading.connection);
        // A row is decoded at once, while it is in the cache. That costs less than handing it to another thread.
        let mut decoder = Decoder::new(layout);
        while let Some(row) = stream.try_next().await.map_err(Failure::from)? {
            if decoder.add(row)? >= BATCH_BYTES {
                out.send(decoder.take()?).await?;
            }
        }
        out.send(decoder.take()?).await?;
        drop(stream);
        self.reading = Some(reading);
        Ok(())
    }

    async fn close(self: Box<Self>) {
        let Some(mut reading) = self.reading else { return };
        if reading.leave_snapshot().await.is_ok() {
            self.pool.readings.put(reading);
        }
    }
}

#[async_trait]
impl Source for MySqlSource {
    async fn begin(&mut self, selection: &Selection, _typed: bool) -> Result<Shape> {
        let mut reading = self.take().await?;
        self.shape = match &selection.relation {
            Relation::Table(table) => describe::table(self.reading.insert(reading), table).await?,
            _ => {
                // A source holds one connection at a time, and only the other driver can describe a query.
                let (dialect, sql_mode) = (reading.dialect, reading.sql_mode.clone());
                reading.leave_snapshot().await?;
                self.pool.readings.put(reading);
                let shape;
                (shape, self.origins) = describe::query(&self.pool, &dialect, &sql_mode, selection).await?;
                self.reading().await?.snapshot().await?;
                shape
            }
        };
        if self.pool.spec.policy.zero_dates == ZeroDates::ToNull {
            for column in &mut self.shape.columns {
                column.nullable |= matches!(column.ty, Type::Date | Type::Timestamp { .. } | Type::Instant { .. });
            }
        }
        Ok(self.shape.clone())
    }

    async fn split(&mut self, selection: &Selection, wanted: &Wanted) -> Result<Splits> {
        // Connections cannot share a snapshot, short of locking the application out.
        if !wanted.explicit {
            return Ok(Splits::default());
        }
        let Some(column) = self.split_column(wanted) else {
            self.notes
                .warn("the source has no primary key, so it is read as one split; `from.split_by` names a column");
            return Ok(Splits::default());
        };
        let ranges = split::ranges(self.reading().await?, selection, &column, wanted.count).await?;
        Ok(Splits { splits: self.tokens(ranges, wanted), ..Splits::default() })
    }

    async fn share(&mut self, _: &Selection) -> Result<Option<Shared>> {
        Ok(Some(Shared { snapshot: Token::Null, moment: Moment::Own }))
    }

    async fn lasting(&mut self, selection: &Selection, wanted: &Wanted, need: Need) -> Result<Option<Lasting>> {
        let Some(column) = self.split_column(wanted).filter(|_| wanted.explicit || need > Need::IfFree) else {
            return Ok(None);
        };
        let ranges = split::ranges(self.reading().await?, selection, &column, wanted.count).await?;
        Ok(Some(Lasting { splits: self.tokens(ranges, wanted), by: Some(column.name) }))
    }

    fn incremental(&mut self) -> Option<&mut dyn Incremental> {
        Some(self)
    }
}

#[async_trait]
impl Incremental for MySqlSource {
    async fn clock(&mut self) -> Result<Clock> {
        let sql = format!("SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)), {ZONE}");
        let clock = self.reading().await?.record(sql).await?;
        if self.pool.spec.timezone.as_ref().is_some_and(|zone| zone.has_seasons() && zone.name() != clock.get(2)) {
            self.notes.warn(
                "the server lacks the link's time zone, so SQL sees TIMESTAMP values of the other season an hour off; \
                 load its zone tables with `mysql_tzinfo_to_sql`",
            );
        }
        Ok(Clock { now: clock.number(0), offset: clock.number(1) as i32 })
    }

    async fn wall_clock(&mut self, instants: &[i64]) -> Result<Vec<i64>> {
        let reading = self.reading().await?;
        let offsets = joined(instants, ", ", |instant| {
            let seconds = instant.clamp(&TIMESTAMP_RANGE.0, &TIMESTAMP_RANGE.1) / SECOND;
            format!("TIMESTAMPDIFF(SECOND, '1970-01-01', FROM_UNIXTIME({seconds})) - {seconds}")
        });
        let offsets = reading.record(format!("SELECT {offsets}")).await?;
        Ok(instants.iter().enumerate().map(|(at, instant)| instant + offsets.number(at) * SECOND).collect())
    }

    async fn writers(&mut self, watch: Watch<'_>) -> Result<Writers> {
        if let Some(selection) = watch.selection.filter(|_| self.shape.columns.is_empty()) {
            self.begin(selection, true).await?;
        }
        let (shape, origins) = (self.shape.clone(), self.origins.clone());
        let reading = self.reading().await?;
        reading.leave_snapshot().await?;
        writers::look(reading, &shape, &origins, watch).await
    }

    async fn top(&mut self, selection: &Selection, column: &Column) -> Result<Literal> {
        let reading = self.reading().await?;
        let (key, value) = (name(&column.name), statement::expression(column));
        let sql = match column.ty {
            // MAX would compare wall-clock times, while a sort goes by the instant.
            Type::Instant { .. } => {
                format!("{} ORDER BY {key} DESC LIMIT 1", statement::select(&reading.dialect, &value, selection, None)?)
            }
            _ => statement::select(&reading.dialect, &format!("MAX({value})"), selection, None)?,
        };
        let top = reading.scalar(sql, column, |value| match value {
            Value::Text(text) if text.starts_with("0000-00-00") && !matches!(column.ty, Type::Text { .. }) => {
                Some(Literal::Null)
            }
            Value::Float32(number) => Literal::from_value(Value::Float64(number.into())),
            Value::Interval(_) | Value::Uuid(_) => Some(Literal::Text(value.to_string())),
            _ => Literal::from_value(value),
        });
        top.await?.ok_or_else(|| {
            Error::new(format!("column `{}` ({}) cannot be a cursor", column.name, column.native.name))
                .help("set `from.cursor` to a number, a date, a time or a text that grows")
        })
    }

    async fn count(&mut self, selection: &Selection) -> Result<u64> {
        self.reading().await?.count(selection).await
    }
}
