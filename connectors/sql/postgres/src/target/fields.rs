//! Chooses how each column travels into a table: undecoded, in the binary form, or as text.

use engine_contract::{Error, Field, Incoming, Load, Result, Type};
use engine_sql::joined;

use super::BEGIN;
use super::copy::{Copy, Statements};
use super::state::{CREATION_LOCK, refuse_long};
use crate::catalog::Attribute;
use crate::dialect::{name, text};
use crate::session::Session;
use crate::types::{PgType, name_for};
use crate::user_types::{self, UserType};

pub(super) struct Fields {
    pub each: Vec<Option<Field>>,
    pub native: bool,
    /// For each incoming column, whether the target has its type.
    pub same_types: Vec<bool>,
    pub copy: Copy,
}

/// `matched` holds the target's column for each incoming one. Those in `key` may not be NULL.
pub(super) fn choose(load: &Load, matched: &[&Attribute], key: &[usize], exists: bool) -> Result<Fields> {
    let mut fields = Fields { each: Vec::new(), native: true, same_types: Vec::new(), copy: Copy::default() };
    for (index, (incoming, attribute)) in load.columns.iter().zip(matched).enumerate() {
        let (ty, source) = (&attribute.ty, PgType::of(&incoming.source)?);
        let same = source.as_ref().is_some_and(|source| ty.is_same(source));
        fields.same_types.push(same);
        if attribute.generated {
            fields.each.push(None);
            continue;
        }
        let field =
            Field { nullable: !attribute.not_null && !key.contains(&index), exists, ..ty.field(&attribute.name) };
        if !same && ty.rounds_unseen(source.as_ref()) {
            return Err(Error::new(format!(
                "column {field} could round values of type {} unseen",
                incoming.source.native.name
            ))
            .help("cast the column to the target's type in `from.query`, or give the target the source's type"));
        }
        // A staging table would take a NULL key, so then the rows have to be looked at.
        let needs_a_look = key.contains(&index) && incoming.source.nullable;
        fields.native &= same && !needs_a_look && source.is_some_and(|source| source.portable) && ty.portable;
        fields.copy.text |= !ty.has_codec();
        if !same && (field.ty == Type::Other || ty.parts.iter().any(|part| part.is_checked())) {
            fields.copy.statements = Statements::EachBatch;
        }
        fields.copy.oids.push(ty.oid);
        fields.each.push(Some(field));
    }
    // A batch has less range than PostgreSQL for these, and their text has all of it.
    let same = fields.each.iter_mut().zip(&fields.same_types).filter(|(_, same)| **same);
    let same: Vec<&mut Field> = same.filter_map(|(field, _)| field.as_mut()).collect();
    fields.copy.text |= same.iter().any(|field| matches!(field.ty, Type::Interval { .. }));
    for field in same {
        if fields.copy.text && matches!(field.ty, Type::Interval { .. } | Type::Timestamp { .. } | Type::Instant { .. })
        {
            field.ty = Type::Other;
        }
    }
    Ok(fields)
}

impl Fields {
    pub fn names(&self) -> String {
        joined(self.each.iter().flatten(), ", ", |field| name(&field.name))
    }
}

/// Columns as DDL, each NOT NULL if its flag says so.
pub(super) fn definitions(columns: &[(&Incoming, bool)]) -> Result<Vec<String>> {
    let definition = |(column, required): &(&Incoming, bool)| {
        refuse_long(&column.name, "to.rename")?;
        Ok(format!("{} {}{}", name(&column.name), type_name(column)?, if *required { " NOT NULL" } else { "" }))
    };
    columns.iter().map(definition).collect()
}

pub(super) fn type_name(column: &Incoming) -> Result<String> {
    Ok(match (&column.declared, PgType::of(&column.source)?) {
        (Some(declared), _) if !is_type_name(declared) => {
            return Err(Error::new(format!("`to.types` gives `{}` something that is not a type", column.name))
                .help("write one such as `numeric(12,2)`"));
        }
        (Some(declared), _) => declared.clone(),
        (None, Some(source)) if !matches!(source.name.as_str(), "record" | "record[]" | "void" | "unknown") => {
            source.name
        }
        (None, _) => name_for(column.source.ty),
    })
}

/// The user's types that these columns bring from their source.
pub(super) fn user_types(columns: &[&Incoming]) -> Result<Vec<UserType>> {
    let mut types = Vec::new();
    for column in columns.iter().filter(|column| column.declared.is_none()) {
        types.extend(PgType::of(&column.source)?.into_iter().flat_map(|ty| ty.parts));
    }
    Ok(types)
}

/// Has the server check the types that the user wrote.
pub(super) async fn check_declared(session: &mut Session, columns: &[&Incoming]) -> Result<()> {
    let declared = columns.iter().filter_map(|column| column.declared.as_ref());
    let checks = joined(declared, "", |declared| format!("SELECT WHERE {}::regtype IS NULL;", text(declared)));
    if !checks.is_empty() {
        let help = "write a PostgreSQL type, such as `numeric(12,2)`";
        session.run(&checks).await.map_err(|error| error.context("in `to.types`").help(help))?;
    }
    Ok(())
}

/// Makes sure that the types of new columns exist. Creating one ends the transaction, and opens another.
pub(super) async fn provide_types(session: &mut Session, columns: &[&Incoming]) -> Result<()> {
    let types = user_types(columns)?;
    if !types.is_empty() {
        user_types::create_missing(session, &types, CREATION_LOCK).await?;
        session.queue(BEGIN);
    }
    check_declared(session, columns).await
}

/// Whether it can stand in a column's definition without ending it.
fn is_type_name(declared: &str) -> bool {
    let mut depth = 0;
    let mut outside_quotes = declared.split('"').step_by(2).flat_map(str::chars);
    let plain = outside_quotes.all(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth >= 0 && (letter.is_alphanumeric() || " _.()[]".contains(letter) || (depth > 0 && letter == ','))
    });
    plain && depth == 0 && declared.matches('"').count().is_multiple_of(2)
}
