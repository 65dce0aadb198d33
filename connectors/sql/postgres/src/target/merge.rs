//! Merges rows into a table by key: for `upsert`, and for `replace` where a DELETE would cascade.

use engine_contract::handoff::Receiver;
use engine_contract::{Error, ErrorKind, Layout, Load, Order, Receipt, Result, Token, Value};
use engine_sql::{Dialect, SeenKeys, equated_keys, joined, repeated_key};

use super::fields::Fields;
use super::inbound::Inbound;
use crate::catalog::Attribute;
use crate::dialect::{Pg, name, text};
use crate::session::{Row, Session, code, error};

/// In its statements the target is `old` and the incoming rows are `new`.
pub(super) struct Merge {
    table: String,
    /// Names as they are, with types that have no modifier.
    columns: Vec<(String, String)>,
    /// Positions in `columns`.
    key: Vec<usize>,
    /// With the expression that sorts it.
    cursor: Option<(usize, String)>,
    order: Order,
    /// The source enforces the key, and on the same types.
    distinct: bool,
    /// Columns of the key in which the table ignores letter case, and the source does not.
    lenient: Vec<usize>,
    /// Under `scd2`: the column that ends the primary key.
    version: Option<String>,
    pub on_conflict: bool,
    /// Under `replace`: rows that did not come are deleted, unless one of these refers to them.
    pub prune: Option<Vec<Inbound>>,
    pub refers_to_itself: bool,
}

impl Merge {
    pub fn new(table: &str, load: &Load, matched: &[&Attribute], key: &[usize], fields: &Fields) -> Self {
        let loaded: Vec<usize> = (0..matched.len()).filter(|at| !matched[*at].generated).collect();
        let position = |incoming: &usize| loaded.iter().position(|at| at == incoming);
        let unique = load.key_is_unique && key == load.key;
        Self {
            table: table.into(),
            columns: loaded.iter().map(|at| (matched[*at].name.clone(), matched[*at].ty.plain.clone())).collect(),
            key: key.iter().filter_map(position).collect(),
            // Keys that differ in the source and are equal here are different rows, and neither may win.
            cursor: load.cursor.filter(|_| !unique).and_then(|at| {
                Some((position(&at)?, Pg.ordered(&name(&matched[at].name), matched[at].ty.logical(), load.order)))
            }),
            order: load.order,
            distinct: unique && key.iter().all(|at| fields.same_types[*at] || load.columns[*at].supplied),
            lenient: key
                .iter()
                .filter(|at| load.mode.is_keyed() && load.has_exact_key() && matched[**at].ty.plain.ends_with("citext"))
                .filter_map(position)
                .collect(),
            version: load.history.map(|history| name(&matched[history.from].name)),
            on_conflict: false,
            prune: None,
            refers_to_itself: false,
        }
    }

    /// The column numbers of each unique index that ON CONFLICT can use.
    pub fn arbiters(table: u32) -> String {
        format!(
            "SELECT 'arbiter', (SELECT json_agg(number ORDER BY number)::text FROM unnest(indkey[:indnkeyatts - 1]) number) FROM pg_index
             WHERE indrelid = {table} AND indisunique AND NOT indisexclusion AND indisvalid AND indpred IS NULL
               AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = {table} AND NOT indimmediate);"
        )
    }

    /// `pattern` for each column, with its quoted name in place of `#`.
    fn each(&self, columns: impl IntoIterator<Item = usize>, pattern: &str, separator: &str) -> String {
        joined(columns, separator, |at| pattern.replace('#', &name(&self.columns[at].0)))
    }

    fn keys(&self, pattern: &str, separator: &str) -> String {
        self.each(self.key.iter().copied(), pattern, separator)
    }

    fn shown_key(&self, row: &Row) -> String {
        joined(self.key.iter().enumerate(), ", ", |(index, at)| {
            format!("{} = {}", self.columns[*at].0, row.text(index))
        })
    }

    /// Refuses to take over a row whose key only the table's type makes the same.
    pub async fn refuse_respelling(&self, session: &mut Session, stage: &str) -> Result<()> {
        if self.lenient.is_empty() {
            return Ok(());
        }
        let (shown, same) = (self.keys("concat(new.#)", ", "), self.keys("old.# = new.#", " AND "));
        let differs = self.each(self.lenient.iter().copied(), "old.#::text <> new.#::text", " OR ");
        let clash =
            format!("SELECT {shown} FROM {stage} new JOIN {} old ON {same} WHERE {differs} LIMIT 1", self.table);
        session.first(&clash).await?.map_or(Ok(()), |row| Err(equated_keys(&self.shown_key(&row), "the type `text`")))
    }

    /// Leaves one row a key in `rows`, and returns how many it removed.
    pub async fn settle(&self, session: &mut Session, rows: &str) -> Result<u64> {
        let (key, shown) = (self.keys("#", ", "), self.keys("concat(#)", ", "));
        let repeated = |rows: &str, count: &str| {
            format!("SELECT {shown} FROM {rows} GROUP BY {key} HAVING count({count}) > 1 LIMIT 1")
        };
        let twice = if self.distinct { None } else { session.first(&repeated(rows, "*")).await? };
        let Some(twice) = twice else { return Ok(0) };
        let Some((_, cursor)) = &self.cursor else { return Err(repeated_key(&self.shown_key(&twice), false)) };
        let order = format!("OVER (PARTITION BY {key} ORDER BY {cursor} DESC NULLS LAST)");
        let latest = format!(
            "(SELECT * FROM (SELECT {key}, ROW(new.*)::text AS _engine_row, rank() {order} AS _engine_rank FROM {rows} new) ranked WHERE _engine_rank = 1) latest"
        );
        if let Some(tie) = session.first(&repeated(&latest, "DISTINCT _engine_row")).await? {
            return Err(repeated_key(&self.shown_key(&tie), true));
        }
        let losers =
            format!("SELECT ctid FROM (SELECT ctid, row_number() {order} AS place FROM {rows}) ranked WHERE place > 1");
        let removed = format!(
            "WITH removed AS (DELETE FROM {rows} WHERE ctid IN ({losers}) RETURNING 1) SELECT count(*) FROM removed"
        );
        Ok(session.one(&removed).await?.number(0))
    }

    /// Gives a new table its key, and returns how many repeated rows that removed.
    pub async fn add_primary_key(&self, session: &mut Session) -> Result<u64> {
        let version = self.version.as_ref().map(|column| format!(", {column}")).unwrap_or_default();
        let add = format!("ALTER TABLE {} ADD PRIMARY KEY ({}{version})", self.table, self.keys("#", ", "));
        if self.version.is_none() {
            // Building the index finds a repeated key for nothing, and most loads have none.
            session.flush().await?;
            match session.attempt(&format!("SAVEPOINT _engine_key; {add}; RELEASE _engine_key")).await {
                Err(cause) if code(&cause) == "23505" => session.queue("ROLLBACK TO _engine_key"),
                outcome => return outcome.map(|_| 0).map_err(error),
            }
        }
        let removed = self.settle(session, &self.table).await?;
        session.run(&add).await.map(|_| removed)
    }

    /// `touch` also writes the rows that have not changed.
    fn write(&self, rows: &str, touch: bool) -> String {
        let (table, all) = (&self.table, self.each(0..self.columns.len(), "#", ", "));
        let rest = || {
            (0..self.columns.len())
                .filter(|at| !self.key.contains(at) || (touch && self.key.len() == self.columns.len()))
        };
        let insert = format!("INSERT INTO {table} ({all}) OVERRIDING SYSTEM VALUE SELECT {all} FROM {rows} new");
        let (changes, same_key) = (rest().next().is_some(), self.keys("old.# = new.#", " AND "));
        if self.on_conflict {
            let action = if changes {
                format!("UPDATE SET {}", self.each(rest(), "# = excluded.#", ", "))
            } else {
                "NOTHING".into()
            };
            return format!("{insert} ON CONFLICT ({}) DO {action};", self.keys("#", ", "));
        }
        // `*<>` compares stored bytes, so it works on every type and misses no change.
        let differs = format!(
            " AND ROW({})::record *<> ROW({})::record",
            self.each(rest(), "old.#", ", "),
            self.each(rest(), "new.#", ", ")
        );
        let set = self.each(rest(), "# = new.#", ", ");
        let update = format!(
            "UPDATE {table} old SET {set} FROM {rows} new WHERE {same_key}{}",
            if touch { "" } else { &differs }
        );
        let insert = format!("{insert} WHERE NOT EXISTS (SELECT FROM {table} old WHERE {same_key})");
        match (changes, self.refers_to_itself) {
            (false, _) => format!("{insert};"),
            // Its foreign key is checked at the end of the statement, when both halves are done.
            (_, true) => format!("WITH updated AS ({update}) {insert};"),
            _ => format!("{update}; {insert};"),
        }
    }

    /// For an account that may create nothing.
    pub async fn load_unstaged(&self, session: &mut Session, layout: &Layout, input: &mut Receiver) -> Result<Receipt> {
        let mut seen = SeenKeys::new(self.key.clone(), self.cursor.as_ref().map(|(at, _)| *at)).in_order(self.order);
        while let Some(parcel) = input.next().await? {
            let (winners, cells) = (seen.winners(&parcel.batch, layout)?, parcel.batch.cells(layout)?);
            let row = |row: &usize| {
                joined(cells.iter().zip(&self.columns), ", ", |(cells, (_, ty))| match cells.get(*row) {
                    Value::Null => format!("NULL::{ty}"),
                    value => format!("{}::{ty}", text(&value.to_string())),
                })
            };
            if !winners.is_empty() {
                let rows = format!(
                    "(SELECT * FROM (VALUES ({})) rows ({}))",
                    joined(&winners, "), (", row),
                    self.each(0..cells.len(), "#", ", ")
                );
                session.run(&self.write(&rows, self.prune.is_some())).await?;
            }
        }
        Ok(Receipt { rows: seen.count(), output: Token::Null })
    }

    /// Returns how many staged rows lost to a later one.
    pub async fn finish(&self, session: &mut Session, stage: Option<&str>) -> Result<u64> {
        let Some(stage) = stage else {
            // Each row that came was written by this transaction.
            return self
                .delete(session, |_| "old.xmin::text::int8 <> txid_current() % 4294967296".into())
                .await
                .map(|()| 0);
        };
        self.refuse_respelling(session, stage).await?;
        if self.on_conflict && self.key.len() < self.columns.len() {
            // The server refuses to update a row twice, which finds a repeated key for nothing.
            session.flush().await?;
            let merge = format!(
                "SAVEPOINT _engine_merge; {} DROP TABLE {stage}; RELEASE _engine_merge",
                self.write(stage, false)
            );
            match session.attempt(&merge).await {
                // A row that a later one beats may be what broke a constraint.
                Err(cause) if !self.distinct && code(&cause).starts_with('2') => {
                    session.queue("ROLLBACK TO _engine_merge")
                }
                outcome => return outcome.map(|_| 0).map_err(error),
            }
        }
        let removed = self.settle(session, stage).await?;
        if !self.on_conflict {
            session.queue(&format!("ANALYZE {stage} ({})", self.keys("#", ", ")));
        }
        let absent = |also: &[String]| {
            let columns =
                (0..self.columns.len()).filter(|at| self.key.contains(at) || also.contains(&self.columns[*at].0));
            format!("NOT EXISTS (SELECT FROM {stage} new WHERE {})", self.each(columns, "old.# = new.#", " AND "))
        };
        // Deleting first frees unique values for new rows, but could cascade to rows that are about to move on.
        if self.refers_to_itself {
            self.refuse_orphans(session, absent).await?;
            session.queue(&self.write(stage, false));
            self.delete(session, absent).await?;
        } else {
            self.delete(session, absent).await?;
            session.queue(&self.write(stage, false));
        }
        session.run(&format!("DROP TABLE {stage}")).await.map(|_| removed)
    }

    /// `absent` makes the condition that a row did not come, with the same values in these columns too.
    async fn delete(&self, session: &mut Session, absent: impl Fn(&[String]) -> String + Copy) -> Result<()> {
        if self.prune.is_some() {
            self.refuse_orphans(session, absent).await?;
            session.run(&format!("DELETE FROM {} old WHERE {}", self.table, absent(&[]))).await?;
        }
        Ok(())
    }

    async fn refuse_orphans(&self, session: &mut Session, absent: impl Fn(&[String]) -> String) -> Result<()> {
        for key in self.prune.iter().flatten().filter(|key| key.acts) {
            let leaving = format!(
                "SELECT {} FROM {} old WHERE {}",
                self.keys("concat(old.#)", ", "),
                self.table,
                absent(&key.referenced)
            );
            // The child is read only if it has to be, since the account may have no right to.
            if session.first(&format!("{leaving} LIMIT 1")).await?.is_none() {
                continue;
            }
            let refers = joined(key.columns.iter().zip(&key.referenced), " AND ", |(own, theirs)| {
                format!("child.{} = old.{}", name(own), name(theirs))
            });
            if let Some(row) = session
                .first(&format!("{leaving} AND EXISTS (SELECT FROM {} child WHERE {refers}) LIMIT 1", key.child))
                .await?
            {
                return Err(Error::of(
                    ErrorKind::Referenced,
                    format!(
                        "`replace` would remove a row to which {} still refers, through constraint `{}`",
                        key.child, key.constraint
                    ),
                )
                .detail("row", self.shown_key(&row))
                .help("remove the rows that refer to it first, or use `mode: upsert`, which deletes nothing"));
            }
        }
        Ok(())
    }
}
