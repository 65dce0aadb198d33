//! Chooses the types of a table that the engine creates, within InnoDB's limits on keys and rows.

use std::collections::BTreeSet;

use engine_contract::{Column, Error, Incoming, Load, Result, Type};

use super::place::check_name;
use crate::session::Session;
use crate::sql_type::SqlType;

pub const KEY_BYTES: u32 = 3072;
/// The server's limit on a row, and InnoDB's on the part of it that stays in the page, less room for NULL flags.
const ROW_BYTES: u32 = 65_535 - 140;
const PAGE_BYTES: u32 = 8126 - 200;

struct Choice {
    ty: SqlType,
    /// The engine chose the size, so it may trade it for a TEXT or a BLOB.
    free: bool,
}

/// One type for each incoming column.
pub async fn types(session: &mut Session, load: &Load) -> Result<Vec<SqlType>> {
    load.columns.iter().try_for_each(|column| check_name(&column.name, "to.rename"))?;
    load.refuse_collisions(str::to_lowercase)?;
    let mariadb = session.server.mariadb;
    let mut choices = load.columns.iter().map(|column| choose(column, mariadb)).collect::<Result<Vec<_>>>()?;
    let undeclared = choices.iter().zip(&load.columns).filter(|(_, column)| column.declared.is_none());
    let inherited = undeclared.filter_map(|(choice, _)| Some((choice.ty.collation.clone()?, choice.ty.encoding())));
    let mut lacking = Vec::new();
    for (collation, encoding) in inherited.collect::<BTreeSet<_>>() {
        match session.run(&format!("DO CONVERT('' USING {encoding}) COLLATE {collation}")).await {
            Err(failure) if failure.lost => return Err(failure.into()),
            Err(_) => lacking.push(collation),
            Ok(()) => {}
        }
    }
    let exact = if mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
    for (at, Choice { ty, .. }) in choices.iter_mut().enumerate() {
        let lost = ty.collation.take_if(|collation| lacking.contains(collation));
        let was_exact = lost.is_some_and(|collation| !collation.ends_with("_ci"));
        if ty.is_text() && ty.collation.is_none() && ty.charset.is_none() && (was_exact || load.key.contains(&at)) {
            ty.collation = Some(exact.into());
        }
    }
    fit_key(&mut choices, load);
    fit_row(&mut choices, &load.key);
    Ok(choices.into_iter().map(|choice| choice.ty).collect())
}

fn choose(column: &Incoming, mariadb: bool) -> Result<Choice> {
    if let Some(text) = &column.declared {
        let ty = declared(text, mariadb).ok_or_else(|| {
            Error::new(format!("`to.types` gives `{}` the type `{text}`, which is not a MySQL type", column.name))
                .help("write just a type, such as `text`, `decimal(30,10)` or `varchar(40) collate utf8mb4_bin`")
        })?;
        return Ok(Choice { ty, free: false });
    }
    let ty = native(&column.source, mariadb).unwrap_or_else(|| holding(column.source.ty));
    Ok(Choice { free: ty.collation.is_none() && ty.base.starts_with("var"), ty })
}

/// The type for a column that has to grow to `ty`.
pub fn grown(source: &Column, ty: Type, mariadb: bool) -> SqlType {
    native(source, mariadb).filter(|own| own.logical() == ty && own.labels.is_empty()).unwrap_or_else(|| holding(ty))
}

/// The source's own type, if this server has it.
fn native(source: &Column, mariadb: bool) -> Option<SqlType> {
    let mut ty = SqlType::of_column(source)?;
    if ty.base == "geomcollection" {
        ty.base = "geometrycollection".into();
    }
    let usable = match ty.base.as_str() {
        "uuid" | "inet4" | "inet6" => mariadb,
        "json" => !mariadb,
        "decimal" => mariadb || ty.size(1) <= Some(30),
        "vector" => false,
        _ => ty.has_exact_labels() && ty.logical() != Type::Other,
    };
    usable.then_some(ty)
}

/// The type that holds the most values of a logical one.
fn holding(ty: Type) -> SqlType {
    let new = SqlType::new;
    match ty {
        Type::Bool => new("tinyint", &[1]),
        Type::Int { bits, signed } => {
            let base = match bits {
                ..=8 => "tinyint",
                9..=16 => "smallint",
                17..=32 => "int",
                _ => "bigint",
            };
            SqlType { unsigned: !signed, ..new(base, &[]) }
        }
        Type::Float32 => new("float", &[]),
        Type::Float64 => new("double", &[]),
        Type::Decimal { precision, scale } => {
            let (whole, scale) = (u32::from(precision.saturating_sub(scale)), u32::from(scale.min(30)));
            new("decimal", &[(whole + scale).min(65), scale])
        }
        Type::Numeric => new("decimal", &[65, 30]),
        Type::Text { max_chars: Some(chars @ ..=16_000) } => new("varchar", &[chars]),
        Type::Bytes => new("longblob", &[]),
        Type::Date => new("date", &[]),
        Type::Time { digits } => new("time", &[digits.into()]),
        Type::Timestamp { digits } => new("datetime", &[digits.into()]),
        Type::Instant { .. } => new("datetime", &[6]),
        // TIME has no months and ends at 838 hours.
        Type::Interval { .. } => new("varchar", &[80]),
        Type::Uuid => SqlType { charset: Some("ascii".into()), ..new("char", &[36]) },
        // MySQL's JSON would reorder keys and round numbers.
        Type::Text { .. } | Type::Json | Type::Other | Type::Any => new("longtext", &[]),
    }
}

/// A type from `to.types`, where the usual words of other databases are taken too.
pub fn declared(text: &str, mariadb: bool) -> Option<SqlType> {
    let phrases = [
        ("double precision", "double"),
        ("character varying", "varchar"),
        ("timestamp with time zone", "timestamptz"),
        ("timestamp without time zone", "datetime(6)"),
    ];
    let shortened = phrases.iter().find_map(|(phrase, word)| {
        let (head, tail) = text.trim().split_at_checked(phrase.len())?;
        head.eq_ignore_ascii_case(phrase).then(|| format!("{word}{tail}"))
    });
    let ty = SqlType::parse(shortened.as_deref().unwrap_or(text))?;
    let (base, sizes): (_, &[u32]) = match (ty.base.as_str(), ty.sizes.as_slice()) {
        ("text" | "string", _) | ("varchar", []) => ("longtext", &[]),
        ("blob" | "bytea" | "bytes", _) => ("longblob", &[]),
        ("json" | "jsonb", _) if mariadb => ("longtext", &[]),
        ("jsonb", _) => ("json", &[]),
        ("bool" | "boolean", _) => ("tinyint", &[1]),
        ("integer" | "int4", sizes) => ("int", sizes),
        ("int2", _) => ("smallint", &[]),
        ("int8", _) => ("bigint", &[]),
        ("real" | "float8", []) | ("float", [25..=53]) => ("double", &[]),
        ("float4", _) => ("float", &[]),
        ("numeric" | "decimal", []) => ("decimal", &[65, 30]),
        ("numeric" | "dec", sizes) => ("decimal", sizes),
        ("character", sizes) => ("char", sizes),
        ("timestamptz", _) => ("datetime", &[6]),
        ("uuid", _) if !mariadb => return Some(holding(Type::Uuid)),
        same => same,
    };
    let ty = SqlType { base: base.into(), sizes: sizes.into(), ..ty.clone() };
    (ty.logical() != Type::Other).then_some(ty)
}

/// The bytes of one character, or 1 for a type of bytes.
pub fn unit(ty: &SqlType) -> u32 {
    if ty.is_text() { ty.char_bytes() } else { 1 }
}

/// The most bytes that a value takes in an index or a row. `None` for a type that is stored apart.
pub fn width(ty: &SqlType) -> Option<u32> {
    match (ty.base.as_str(), ty.logical()) {
        ("char" | "varchar" | "binary" | "varbinary", _) => Some(ty.size(0).unwrap_or(1).min(1 << 16) * unit(ty)),
        (_, Type::Text { max_chars: None } | Type::Bytes | Type::Json | Type::Other) => None,
        ("enum" | "set", _) => Some(8),
        (_, Type::Int { bits, .. }) => Some(u32::from(bits) / 8),
        (_, Type::Decimal { precision, .. }) => Some(u32::from(precision) / 2 + 2),
        (_, Type::Uuid | Type::Text { .. }) => Some(16),
        _ => Some(8),
    }
}

/// Shares the bytes of an index among the key's columns of text and bytes, the narrowest first.
fn fit_key(choices: &mut [Choice], load: &Load) {
    let stretches = |at: &usize| {
        let ty = &choices[*at].ty;
        ty.capacity().is_some() || (ty.base.starts_with("var") && load.columns[*at].declared.is_none())
    };
    let (mut elastic, rigid): (Vec<usize>, Vec<usize>) = load.primary_key().into_iter().partition(stretches);
    let mut left = KEY_BYTES.saturating_sub(rigid.iter().filter_map(|at| width(&choices[*at].ty)).sum());
    elastic.sort_by_key(|at| width(&choices[*at].ty).unwrap_or(u32::MAX));
    for (done, at) in elastic.iter().enumerate() {
        let ty = &mut choices[*at].ty;
        let size = width(ty).unwrap_or(u32::MAX).min(left / (elastic.len() - done) as u32) / unit(ty);
        left -= size * unit(ty);
        (ty.base, ty.sizes) = (if ty.is_text() { "varchar" } else { "varbinary" }.into(), vec![size]);
    }
}

/// Turns the widest VARCHARs into TEXT until a row fits. InnoDB moves only columns of over 255 bytes off the page.
fn fit_row(choices: &mut [Choice], key: &[usize]) {
    let in_row = |ty: &SqlType| width(ty).map_or(12, |bytes| bytes + 2);
    let in_page = |ty: &SqlType| width(ty).filter(|bytes| *bytes <= 255).map_or(41, |bytes| bytes + 1);
    for (cost, limit) in [(in_row as fn(&SqlType) -> u32, ROW_BYTES), (in_page, PAGE_BYTES)] {
        while choices.iter().map(|choice| cost(&choice.ty)).sum::<u32>() > limit {
            let candidates = choices.iter_mut().enumerate().filter(|(at, choice)| choice.free && !key.contains(at));
            let widest = candidates.map(|(_, choice)| choice).max_by_key(|choice| cost(&choice.ty));
            let Some(Choice { ty, free }) = widest.filter(|choice| cost(&choice.ty) > 41) else { break };
            (ty.base, ty.sizes, *free) = (if ty.is_text() { "text" } else { "blob" }.into(), Vec::new(), false);
        }
    }
}
