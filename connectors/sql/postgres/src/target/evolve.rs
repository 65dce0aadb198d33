//! Plans the ALTER TABLE with which a table follows its source's columns.

use engine_contract::{Incoming, Load, Notes, Result, names};
use engine_sql::joined;

use super::fields;
use crate::catalog::{Attribute, Table};
use crate::dialect::{name, text};
use crate::session::Session;
use crate::types::{PgType, name_for};

#[derive(Default)]
pub(super) struct Alterations {
    /// Clauses that add or widen a column, which the stage needs too.
    pub typed: Vec<String>,
    /// The columns that grow, and their types.
    pub widened: Vec<(String, String)>,
    /// The columns that lose their NOT NULL.
    pub loosened: Vec<String>,
}

impl Alterations {
    /// `matched` holds the table's column for each incoming one that it has.
    pub async fn plan(
        session: &mut Session,
        table: &Table,
        load: &Load,
        matched: &[Option<&Attribute>],
        notes: &Notes,
    ) -> Result<Self> {
        let (mut added, mut widened, mut plan) = (Vec::new(), Vec::new(), Self::default());
        let can_loosen = |attribute: &Attribute| attribute.not_null && !table.primary_key.contains(&attribute.name);
        for (column, attribute) in load.columns.iter().zip(matched) {
            let Some(attribute) = attribute else {
                added.push((column, false));
                continue;
            };
            widened.extend(wider(column, attribute)?.map(|ty| (*attribute, ty)));
            plan.loosened.extend((column.loosened && can_loosen(attribute)).then(|| attribute.name.clone()));
        }
        let own = || table.attributes.iter().map(|attribute| attribute.name.as_str());
        let dropped: Vec<&Attribute> =
            load.dropped.iter().filter_map(|name| Some(&table.attributes[names::position(name, own())?])).collect();
        plan.loosened
            .extend(dropped.into_iter().filter(|old| can_loosen(old) && !old.has_default).map(|old| old.name.clone()));
        plan.typed = fields::definitions(&added)?.into_iter().map(|definition| format!("ADD {definition}")).collect();
        for (attribute, ty) in widened {
            let fixed = format!(
                "SELECT FROM pg_depend WHERE refobjid = {0} AND refobjsubid = {1} AND classid = 'pg_rewrite'::regclass
                 UNION SELECT FROM pg_class WHERE oid = {0} AND NOT pg_has_role(relowner, 'USAGE')",
                table.oid, attribute.number
            );
            let Attribute { name: column, ty: PgType { name: old, .. }, .. } = attribute;
            if session.first(&fixed).await?.is_some() {
                notes.warn(format!("column `{column}` ({old}) needs to be {ty} now; alter it by hand, since a view uses it or another account owns it"));
            } else {
                notes.warn(format!("column `{column}` is widened from {old} to {ty}"));
                plan.typed.push(format!("ALTER {} TYPE {ty}", name(column)));
                plan.widened.push((column.clone(), ty));
            }
        }
        Ok(plan)
    }

    /// Its lock blocks readers until the commit, so it runs only when all rows are staged.
    pub fn statement(&self, table: &str) -> Option<String> {
        let loosened = self.loosened.iter().map(|column| format!("ALTER {} DROP NOT NULL", name(column)));
        let clauses = joined(self.typed.iter().cloned().chain(loosened), ", ", |clause| clause);
        (!clauses.is_empty()).then(|| format!("ALTER TABLE {table} {clauses}"))
    }
}

/// The statements that give the table's enums the labels which the source's have gained. `table` gets them at once.
pub(super) async fn new_labels(
    session: &mut Session,
    table: &mut Table,
    load: &Load,
    notes: &Notes,
) -> Result<Vec<String>> {
    let mut statements = Vec::new();
    for column in load.columns.iter().filter(|column| column.was.is_some()) {
        let at = names::position(&column.name, table.attributes.iter().map(|attribute| attribute.name.as_str()));
        let (Some(at), Some(PgType { name: ty, labels: Some(theirs), parts, .. })) = (at, PgType::of(&column.source)?)
        else {
            continue;
        };
        let own = &mut table.attributes[at].ty;
        let Some(ours) = own
            .labels
            .as_mut()
            .filter(|ours| own.name == ty && parts.len() == 1 && ours.iter().all(|label| theirs.contains(label)))
        else {
            continue;
        };
        let owned = format!("SELECT FROM pg_type WHERE oid = {} AND pg_has_role(typowner, 'USAGE')", own.oid);
        if *ours == theirs || session.first(&owned).await?.is_none() {
            continue;
        }
        for (at, label) in theirs.iter().enumerate().rev().filter(|(_, label)| !ours.contains(label)) {
            let place = theirs.get(at + 1).map(|next| format!("BEFORE {}", text(next))).unwrap_or_default();
            statements.push(format!("ALTER TYPE {ty} ADD VALUE IF NOT EXISTS {} {place}", text(label)));
            notes.warn(format!("type {ty} gains the label `{label}`"));
        }
        *ours = theirs;
    }
    Ok(statements)
}

/// Whether every value of one type of array or of bits is a value of the other.
fn holds_more(new: &str, old: &str) -> bool {
    let sized = |name: &str| {
        let (head, rest) = name.split_once('(').unwrap_or((name, ""));
        let (size, tail) = rest.split_once(')').unwrap_or_default();
        (format!("{head}{tail}").replace("character varying", "text"), size.parse().unwrap_or(u32::MAX))
    };
    let rank = |name: &str| ["smallint[]", "integer[]", "bigint[]", "numeric[]"].iter().position(|ty| *ty == name);
    let ((new_base, new_size), (old_base, old_size)) = (sized(new), sized(old));
    rank(old).is_some_and(|old| rank(new) > Some(old))
        || (new_base == old_base && matches!(old_base.as_str(), "text[]" | "bit varying") && new_size > old_size)
}

fn wider(column: &Incoming, attribute: &Attribute) -> Result<Option<String>> {
    let (new, old) = (&column.source.native.name, &attribute.ty.name);
    if column.was.as_ref() == Some(old) && holds_more(new, old) && !attribute.generated {
        return Ok(Some(new.clone()));
    }
    let plain = |ty: &PgType| ty.parts.is_empty() && ty.has_codec();
    let Some(ty) = column.widens(attribute.ty.logical()).filter(|_| plain(&attribute.ty) && !attribute.generated)
    else {
        return Ok(None);
    };
    let own = PgType::of(&column.source)?.filter(|source| plain(source) && ty == column.source.ty);
    Ok(Some(own.map_or_else(|| name_for(ty), |source| source.name)))
}
