//! Plans the ALTER TABLE with which a table follows its source's columns.

use engine_contract::{Incoming, Load, Notes, Result, names};
use engine_sql::joined;

use super::fields;
use crate::catalog::{Attribute, Table};
use crate::dialect::name;
use crate::session::Session;
use crate::types::{PgType, name_for};

#[derive(Default)]
pub(super) struct Alterations {
    /// Clauses that add or widen a column, which the stage needs too.
    pub typed: Vec<String>,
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
        plan.typed = fields::definitions(session, &added)
            .await?
            .into_iter()
            .map(|definition| format!("ADD {definition}"))
            .collect();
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
            }
        }
        Ok(plan)
    }

    /// The lock blocks readers until the commit, so this runs only when all rows are staged.
    pub fn statement(&self, table: &str) -> Option<String> {
        let loosened = self.loosened.iter().map(|column| format!("ALTER {} DROP NOT NULL", name(column)));
        let clauses = joined(self.typed.iter().cloned().chain(loosened), ", ", |clause| clause);
        (!clauses.is_empty()).then(|| {
            format!("SET LOCAL lock_timeout = '30s'; ALTER TABLE {table} {clauses}; SET LOCAL lock_timeout = DEFAULT")
        })
    }
}

fn wider(column: &Incoming, attribute: &Attribute) -> Result<Option<String>> {
    let plain = |ty: &PgType| ty.parts.is_empty() && ty.has_codec();
    let Some(ty) = column.widens(attribute.ty.logical()).filter(|_| plain(&attribute.ty) && !attribute.generated)
    else {
        return Ok(None);
    };
    let own = PgType::of(&column.source)?.filter(|source| plain(source) && ty == column.source.ty);
    Ok(Some(own.map_or_else(|| name_for(ty), |source| source.name)))
}
