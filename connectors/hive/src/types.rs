//! Hive's types for incoming columns, and what its columns can hold.

use engine_contract::value::calendar::{FIRST_DAY, FIRST_MICROS, LAST_DAY, LAST_MICROS};
use engine_contract::{Column, Error, Field, Incoming, Limits, Native, Result, Token, Type};
use engine_files::table::hive_type;

use crate::KIND;

const LONGEST_VARCHAR: u32 = 65_535;

pub fn column((name, native): &(String, String)) -> Column {
    let ty = hive_type(native).unwrap_or(Type::TEXT);
    let native = Native { kind: KIND.name.into(), name: native.clone(), detail: Token::Null };
    Column { name: name.clone(), ty, nullable: true, native }
}

fn spell(ty: Type) -> String {
    match ty {
        Type::Bool => "boolean",
        Type::Int { bits, signed } => match bits + u8::from(!signed) {
            ..=8 => "tinyint",
            9..=16 => "smallint",
            17..=32 => "int",
            33..=64 => "bigint",
            _ => "decimal(20,0)",
        },
        Type::Float32 => "float",
        Type::Float64 => "double",
        Type::Decimal { precision, scale } if precision.max(scale) <= Type::PACKED_DIGITS => {
            return format!("decimal({},{scale})", precision.max(scale));
        }
        Type::Numeric => "decimal(38,18)",
        Type::Bytes => "binary",
        Type::Date => "date",
        Type::Timestamp { .. } | Type::Instant { .. } => "timestamp",
        _ => "string",
    }
    .into()
}

/// The name and the type of a column that the engine adds.
pub fn new_column(column: &Incoming) -> Result<(String, String)> {
    let name = column.name.to_lowercase();
    if name.contains([',', ':', ';', '.', '\0']) || name.trim() != name {
        return Err(Error::new(format!("Hive cannot name a column `{name}`"))
            .help("give it a name without `,`, `:`, `;`, `.` and outer spaces, with `to.rename`"));
    }
    let Some(declared) = &column.declared else { return Ok((name, spell(column.source.ty))) };
    let written = declared.to_lowercase().replace(' ', "");
    let native = match hive_type(if written == "text" { "string" } else { &written }) {
        Some(Type::Text { max_chars: Some(1..=LONGEST_VARCHAR) }) if written.starts_with("varchar") => written,
        Some(Type::Text { max_chars: Some(1..=255) }) => written,
        Some(Type::Decimal { precision: 39.., .. } | Type::Text { max_chars: Some(_) } | Type::Json) | None => {
            return Err(Error::new(format!("`to.types` gives `{name}` the type `{declared}`, which the engine does not write to Hive")).help(
                "use boolean, tinyint, smallint, int, bigint, float, double, decimal(p,s) with up to 38 digits, string, \
                 varchar(n), char(n), binary, date or timestamp",
            ));
        }
        Some(ty) => spell(ty),
    };
    Ok((name, native))
}

/// The type to which a column has to grow, since its source has.
pub fn wider(column: &Incoming, native: &str) -> Option<String> {
    let own = hive_type(native)?;
    // The metastore refuses to change a number into text, or a date into a time.
    let is_alike =
        |wider: &String| hive_type(wider).is_some_and(|wider| own.widened_for(wider).is_some() && own != Type::Date);
    column.widens(own).map(spell).filter(is_alike)
}

pub fn field((name, native): &(String, String), exists: bool) -> Result<Field> {
    let ty = hive_type(native).filter(|ty| *ty != Type::Json).ok_or_else(|| {
        Error::new(format!("the engine does not write Hive's type `{native}`, which column `{name}` has"))
            .help("write to another table, and fill this one from there with Hive or Spark")
    })?;
    let finite = |range| Limits { range, no_nan: true, no_infinity: true, ..Limits::default() };
    let limits = match ty {
        Type::Date => finite(Some((FIRST_DAY.into(), LAST_DAY.into()))),
        Type::Timestamp { .. } | Type::Instant { .. } => finite(Some((FIRST_MICROS, LAST_MICROS))),
        Type::Decimal { .. } => finite(None),
        _ => Limits { no_trailing_space: native.starts_with("char"), ..Limits::default() },
    };
    Ok(Field { limits, exists, ..Field::new(name, ty, native) })
}
