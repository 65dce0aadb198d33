//! Names and values in MySQL's words, for a session with any `sql_mode` and any time zone.

use std::fmt::Write;

use engine_contract::value::calendar::{self, DAY, SECOND};
use engine_contract::{Literal, TableName, Value};
use engine_sql::{Dialect, Syntax, joined, quoted};

/// The instants that TIMESTAMP and `FROM_UNIXTIME` take on every server.
pub const TIMESTAMP_RANGE: (i64, i64) = (SECOND, (1 << 31) * SECOND - 1);

/// Stands for "before every row" where date arithmetic may follow, which would turn year 1 into NULL.
const DISTANT_PAST: &str = "0100-01-01";

/// Gives the seconds by which the session's zone is ahead of UTC, then the zone's name.
pub const ZONE: &str =
    "TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW()), IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)";

/// Gives a session the link's `timezone`. A server without zone tables gets the offset that the zone has now.
pub fn set_zone(zone: Option<&engine_contract::Zone>) -> String {
    let Some(zone) = zone else { return String::new() };
    let minutes = zone.offset(calendar::now()) / 60;
    let offset =
        format!("'{}{:02}:{:02}'", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60);
    let name = zone.name().map_or(offset.clone(), string);
    format!("SET time_zone = IF(CONVERT_TZ(NOW(), '+00:00', {name}) IS NULL, {offset}, {name});")
}

pub fn name(name: &str) -> String {
    quoted(name, '`')
}

pub fn names<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    joined(names, ", ", |each| name(each))
}

pub fn bytes(bytes: &[u8]) -> String {
    let hex = bytes.iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    });
    format!("X'{hex}'")
}

/// A backslash means two things, by `sql_mode`, so text that holds one is written in hex.
pub fn string(text: &str) -> String {
    if text.contains(['\\', '\0']) { format!("_utf8mb4 {}", bytes(text.as_bytes())) } else { quoted(text, '\'') }
}

/// An expression for the name of the table's database.
pub fn database_of(table: &TableName) -> String {
    table.schema.as_deref().map_or("DATABASE()".into(), string)
}

/// The bytes of a text, to compare it exactly.
pub fn spelling(text: &str) -> String {
    format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)")
}

/// A zone-less literal.
pub fn datetime(micros: i64) -> String {
    format!("TIMESTAMP'{}'", Value::Timestamp(micros.clamp(calendar::FIRST_MICROS, calendar::LAST_MICROS)))
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Zone {
    /// Microseconds ahead of UTC, now.
    pub offset: i64,
    /// The offset was always the same.
    pub fixed: bool,
}

impl Zone {
    /// From the values of [`ZONE`]. A system zone can be called `+03` and still have a history.
    pub fn new(seconds: i64, name: &str) -> Self {
        Self { offset: seconds * SECOND, fixed: name == "UTC" || name.contains(':') }
    }

    /// The wall-clock time of an instant, which is what MySQL compares both DATETIME and TIMESTAMP columns with.
    ///
    /// Where clocks go back, the result stands still at the start of the repeated hour until both passes are over.
    /// So it never falls as the instant grows, and no row stamped later can lie below it.
    fn wall_clock(self, micros: i64) -> String {
        const HALF_HOUR: i64 = 1800;
        if self.fixed || !(TIMESTAMP_RANGE.0 + DAY..TIMESTAMP_RANGE.1 - DAY).contains(&micros) {
            return datetime(micros.saturating_add(self.offset));
        }
        let local = format!("FROM_UNIXTIME({}.{:06})", micros / SECOND, micros % SECOND);
        let folds = joined(-1..=2, " ", |step| {
            let change = (micros / SECOND / HALF_HOUR + step) * HALF_HOUR;
            let (before, after) = (format!("FROM_UNIXTIME({})", change - 1), format!("FROM_UNIXTIME({change})"));
            format!("WHEN {after} < {before} THEN LEAST({local}, {after} - INTERVAL 1 MICROSECOND)")
        });
        format!("(CASE {folds} ELSE {local} END)")
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct MySqlDialect {
    ansi_quotes: bool,
    no_backslash_escapes: bool,
    pub zone: Zone,
}

impl MySqlDialect {
    pub fn new(sql_mode: &str, zone: Zone) -> Self {
        let has = |mode| sql_mode.split(',').any(|each| each == mode);
        Self { ansi_quotes: has("ANSI_QUOTES"), no_backslash_escapes: has("NO_BACKSLASH_ESCAPES"), zone }
    }
}

impl Dialect for MySqlDialect {
    fn syntax(&self) -> Syntax {
        Syntax {
            backslash_escapes: !self.no_backslash_escapes,
            double_quoted_strings: !self.ansi_quotes,
            backticks: true,
            hash_comments: true,
            ..Syntax::default()
        }
    }

    fn identifier(&self, text: &str) -> String {
        name(text)
    }

    fn exact(&self, text: &str) -> String {
        spelling(text)
    }

    fn text_as_time(&self, column: &str) -> String {
        engine_sql::mysql::text_as_time(column)
    }

    fn literal(&self, value: &Literal) -> String {
        match value {
            Literal::Null | Literal::Bool(_) | Literal::Number(_) => value.to_string(),
            Literal::Text(text) => string(text),
            Literal::Date(i32::MIN) => format!("DATE'{DISTANT_PAST}'"),
            Literal::Date(_) => format!("DATE'{}'", value.finite()),
            Literal::Timestamp(i64::MIN) | Literal::Instant(i64::MIN) => format!("TIMESTAMP'{DISTANT_PAST} 00:00:00'"),
            Literal::Timestamp(micros) | Literal::Instant(micros @ i64::MAX) => datetime(*micros),
            Literal::Instant(micros) => self.zone.wall_clock(*micros),
        }
    }
}
