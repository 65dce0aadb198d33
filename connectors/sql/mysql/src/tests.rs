//! The parts that need no server.

use engine_contract::Literal;
use engine_sql::Dialect;

use crate::dialect::{MySqlDialect, Zone};
use crate::sql_type::SqlType;
use crate::target::create::declared;

#[test]
fn declared_types_are_written_afresh() {
    for (text, written) in [
        ("TEXT", "longtext"),
        ("Numeric( 30 , 10 )", "decimal(30,10)"),
        ("double precision", "double"),
        ("bigint unsigned", "bigint unsigned"),
        ("character varying(9) collate latin1_bin", "varchar(9) COLLATE latin1_bin"),
        (r"enum('it''s', 'a\\b', ');--')", r"enum('it''s','a\\b',');--')"),
    ] {
        assert_eq!(declared(text, true).map(|ty| ty.to_string()).as_deref(), Some(written));
    }
}

#[test]
fn a_declared_type_is_only_a_type() {
    for text in ["", "int, x int", "int) select 1", "int; select 1", "int default 1", "enum('a", "int /**/", "money"] {
        assert_eq!(declared(text, true), None, "{text}");
    }
}

#[test]
fn a_type_survives_the_trip_through_a_column() {
    let ty = SqlType::parse(r"set('a\\','b''') collate utf8mb4_bin");
    assert_eq!(ty.as_ref().and_then(|ty| SqlType::of_column(&ty.column("c", true))), ty);
}

#[test]
fn literals_do_not_depend_on_the_sql_mode() {
    let dialect = MySqlDialect::new("", Zone::new(8 * 3600, "+08:00"));
    assert_eq!(dialect.literal(&Literal::Text("it's".into())), "'it''s'");
    assert_eq!(dialect.literal(&Literal::Text("\\'".into())), "_utf8mb4 X'5c27'");
    assert_eq!(dialect.literal(&Literal::Instant(1)), "TIMESTAMP'1970-01-01 08:00:00.000001'");
}
