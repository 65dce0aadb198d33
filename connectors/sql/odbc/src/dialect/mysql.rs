//! MariaDB and MySQL. Their drivers turn zero dates into NULL and round floats, so such values are read as text.

use engine_contract::value::calendar::SECOND;
use engine_contract::{ErrorKind, JsonStorage, Type};
use engine_sql::Syntax;

use super::{Catalog, Changes, Dialect, Literals, Lock, Paging, Reading, STANDARD, Schemas, Values, Writers, Writing};
use crate::driver::Width;
use crate::types::{Created, Known, Rule, int, known, unsigned};

const LONGEST_TIME: i64 = 839 * 3600 * SECOND - 1;
const FLOAT: &str = "CAST(CAST({value} AS DOUBLE) AS CHAR)";

const fn cast(names: &'static str, ty: Type) -> Known {
    known(names, ty).read("CAST({value} AS CHAR)")
}

pub const MARIADB: Dialect = Dialect {
    name: "mariadb",
    products: &["MariaDB"],
    // A connection that came back by itself would go on without its transaction.
    options: &[("CHARSET", "utf8mb4"), ("AUTO_RECONNECT", "0")],
    width: Some(Width::Utf8),
    session: &[
        "SET sql_mode = REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), sql_select_limit = 18446744073709551615, \
         sql_safe_updates = 0, completion_type = 0, wait_timeout = 604800, net_write_timeout = 604800",
    ],
    codes: &[
        (ErrorKind::Disconnected, &[1053, 1927, 2002, 2003, 2006, 2013, 2026]),
        (ErrorKind::Passing, &[1020, 1040, 1205, 1213]),
        (ErrorKind::Refused, &[1265, 1364, 1366, 3819, 4025]),
    ],
    syntax: Syntax {
        backslash_escapes: true,
        double_quoted_strings: true,
        backticks: true,
        hash_comments: true,
        ..STANDARD.syntax
    },
    quote: Some('`'),
    schemas: Schemas::Catalogs,
    longest_name: 256,
    literals: Literals {
        backslashed: "_utf8mb4 X'{hex}'",
        instant: "(CASE WHEN {seconds} BETWEEN 0 AND 2147483647 THEN FROM_UNIXTIME({seconds}) ELSE TIMESTAMP '{value}' END)",
        text_as_time: Some(engine_sql::mysql::text_as_time),
        // The year 100, from which one can still subtract.
        earliest: -683_003,
        mend: Some(engine_sql::mysql::admit_all),
        ..STANDARD.literals
    },
    first: "{query} LIMIT {count}",
    no_table: " FROM DUAL",
    types: &[
        cast("tinyint|bool|boolean", int(8)).rule(Rule::Truth),
        cast("tinyint unsigned", unsigned(8)),
        cast("smallint", int(16)),
        cast("smallint unsigned", unsigned(16)),
        cast("mediumint|int|integer", int(32)),
        cast("mediumint unsigned|int unsigned|integer unsigned", unsigned(32)),
        cast("bigint", int(64)),
        cast("bigint unsigned", unsigned(64)),
        cast("year|year unsigned", int(16)).rule(Rule::Range(1901, 2155)),
        known("bit|bit unsigned", unsigned(64)).read("CAST({value} + 0 AS CHAR)").write("CAST(? AS UNSIGNED)"),
        known("float|float unsigned", Type::Float32).read(FLOAT),
        known("double|double unsigned|double precision|real", Type::Float64).read(FLOAT),
        cast("decimal|decimal unsigned|numeric", Type::Numeric).sizes(&[10]),
        known("char", Type::TEXT).rule(Rule::Trimmed),
        known("varchar|tinytext|text|mediumtext|longtext", Type::TEXT),
        known("enum|set", Type::TEXT).rule(Rule::Labels),
        known("binary", Type::Bytes).rule(Rule::Fixed),
        known("varbinary|tinyblob|blob|mediumblob|longblob", Type::Bytes),
        known(
            "geometry|point|linestring|polygon|multipoint|multilinestring|multipolygon|geometrycollection",
            Type::Bytes,
        ),
        cast("date", Type::Date),
        cast("time", Type::Interval { digits: 0 }).rule(Rule::Range(-LONGEST_TIME, LONGEST_TIME)),
        cast("datetime", Type::Timestamp { digits: 0 }),
        known("timestamp", Type::Instant { digits: 0 }).rule(Rule::Range(SECOND, (1 << 31) * SECOND - 1)).read(
            "IF(UNIX_TIMESTAMP({value}) > 0, CAST(TIMESTAMP '1970-01-01 00:00:00' \
             + INTERVAL UNIX_TIMESTAMP({value}) * 1000000 MICROSECOND AS CHAR), CAST({value} AS CHAR))",
        ),
        cast("uuid", Type::Uuid),
        cast("json", Type::Json).rule(Rule::Json(JsonStorage::ParsedToDoubles)),
        cast("inet4|inet6", Type::Other),
    ],
    created: Created {
        boolean: "tinyint(1)",
        integers: ["smallint", "int", "bigint"],
        floats: ["float", "double"],
        decimal: "decimal({precision},{scale})",
        most_digits: (65, 30),
        numeric: "decimal(65,30)",
        text: "varchar({size})",
        most_chars: (4000, 12_000),
        long_text: "longtext",
        key: ["varchar({size}) COLLATE utf8mb4_nopad_bin", "varbinary({size})"],
        key_chars: 750,
        bytes: "longblob",
        date: "date",
        time: "time({digits})",
        timestamp: "datetime({digits})",
        instant: "datetime({digits})",
        interval: "varchar(80)",
        uuid: "char(36)",
        ..STANDARD.created
    },
    values: Values { no_nul: false, sized: false, ..STANDARD.values },
    catalog: Catalog {
        home: "SELECT DATABASE()",
        // An account may be denied some columns of the primary key. The rest are no key: pages by them would skip rows.
        columns: "SELECT column_name, column_type, is_nullable = 'YES', \
                  CASE WHEN generation_expression <> '' THEN 'computed' WHEN extra LIKE '%auto_increment%' THEN 'identity' \
                  WHEN column_default <> 'NULL' THEN 'default' END, \
                  (SELECT seq_in_index FROM information_schema.statistics s WHERE s.table_schema = {schema} \
                  AND s.table_name = {name} AND index_name = 'PRIMARY' AND s.column_name = c.column_name \
                  AND (SELECT COUNT(*) FROM information_schema.statistics k WHERE k.table_schema = {schema} \
                  AND k.table_name = {name} AND k.index_name = 'PRIMARY') \
                  <= (SELECT COUNT(*) FROM information_schema.columns v WHERE v.table_schema = {schema} \
                  AND v.table_name = {name} AND v.column_key = 'PRI')), \
                  NULL, collation_name, CASE WHEN extra = '' AND COALESCE(column_default, 'NULL') = 'NULL' \
                  THEN CONCAT(COALESCE(CONCAT(' COLLATE ', collation_name), ''), ' COMMENT ', QUOTE(column_comment)) END \
                  FROM information_schema.columns c WHERE table_schema = {schema} AND table_name = {name} ORDER BY ordinal_position",
        identity: &[
            "SELECT table_id FROM information_schema.innodb_sys_tables WHERE name = CONCAT({schema}, '/', {name})",
            "SELECT table_id FROM information_schema.innodb_tables WHERE name = CONCAT({schema}, '/', {name})",
            // Another table may yet be made in the same second.
            "SELECT UNIX_TIMESTAMP(create_time) FROM information_schema.tables \
             WHERE table_schema = {schema} AND table_name = {name} AND create_time < NOW() - INTERVAL 1 SECOND",
        ],
        account: "SELECT CONCAT(QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', 1)), '@', QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)))",
        untransacted: "SELECT 1 FROM information_schema.tables JOIN information_schema.engines USING (engine) \
                       WHERE table_schema = {schema} AND table_name = {name} AND transactions <> 'YES'",
        system_schemas: &["information_schema", "mysql", "performance_schema", "sys"],
        ..STANDARD.catalog
    },
    reading: Reading {
        snapshot: &["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT"],
        remote: "SELECT 'the source is read-only, as a replica is' FROM DUAL \
                 WHERE @@innodb_read_only OR CONCAT(@@read_only) NOT IN ('0', 'OFF')",
        paging: Paging::ByKey,
        rereads: false,
        clock: "SELECT CAST(UTC_TIMESTAMP(6) AS CHAR), CAST(NOW(6) AS CHAR)",
        wall_clock: "CAST({instant} AS CHAR)",
        writers: Writers::Dirty(
            "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
            "SUM(CRC32(CONCAT_WS(',', {values})))",
        ),
        ..STANDARD.reading
    },
    writing: Writing {
        lock: Lock::Session("SELECT GET_LOCK({text}, 0)", "SELECT CONCAT('KILL ', IS_USED_LOCK({text}))"),
        session: &[
            "SET sql_mode = CONCAT(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''), ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')",
        ],
        utc: "SET time_zone = '+00:00'",
        script: "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
        selects_arrays: false,
        stamps: true,
        scratch: "CREATE TEMPORARY TABLE {table} ENGINE = InnoDB AS SELECT {columns} FROM {source} LIMIT 0",
        temporary: Some(""),
        lookup: "(SELECT * FROM {table} LIMIT 18446744073709551615)",
        merge: "UPDATE {table} JOIN {rows} SET {qualified} WHERE {condition}",
        differs: ["NOT ({old} <=> {new} AND CAST({old} AS BINARY) <=> CAST({new} AS BINARY))", ""],
        exact: "CAST(CONVERT({value} USING utf8mb4) AS BINARY)",
        later: "{value} + INTERVAL {micros} MICROSECOND",
        rejects: &["table_name", "state_id", "run_id", "rejected_at", "staged_as", "reason", "row_data"],
        ..STANDARD.writing
    },
    changes: Changes {
        rename: "RENAME TABLE {table} TO {new}",
        schema: "CREATE DATABASE {schema} CHARACTER SET utf8mb4",
        table_options: " ENGINE = InnoDB DEFAULT CHARSET = utf8mb4",
        retype: "ALTER TABLE {table} MODIFY {column} {type}{rest} {null}",
        loosen: "ALTER TABLE {table} MODIFY {column} {type}{rest} NULL",
        ..STANDARD.changes
    },
    ..STANDARD
};

pub const MYSQL: Dialect = Dialect {
    name: "mysql",
    products: &["MySQL"],
    created: Created { key: ["varchar({size}) COLLATE utf8mb4_0900_bin", "varbinary({size})"], ..MARIADB.created },
    ..MARIADB
};
