//! Opens a selection's marks wide, so that its values can tell their types.
//!
//! A job with a cursor is described before its marks are known. They stand as NULL then, and would admit no row.

use engine_contract::{Literal, Relation, Selection, Sql, SqlPart};

/// `None` if no NULL is compared with anything.
pub fn widen(selection: &Selection) -> Option<Selection> {
    let mut wide = selection.clone();
    if let Relation::Query(query) = &mut wide.relation {
        widen_sql(query);
    }
    wide.filter.iter_mut().for_each(widen_sql);
    (wide != *selection).then_some(wide)
}

fn widen_sql(Sql(parts): &mut Sql) {
    for at in 0..parts.len() {
        if parts[at] != SqlPart::Value(Literal::Null) {
            continue;
        }
        let text = |at: usize| match parts.get(at) {
            Some(SqlPart::Text(text)) => text.trim_matches(|edge: char| edge == '\'' || edge.is_whitespace()),
            _ => "",
        };
        if let Some(extreme) = extreme(&text(at.wrapping_sub(1)).to_ascii_lowercase(), text(at + 1)) {
            parts[at] = SqlPart::Value(extreme);
        }
    }
}

/// The value that lets all rows pass the comparison between `before` and `after`.
fn extreme(before: &str, after: &str) -> Option<Literal> {
    let call = before.strip_suffix('(').map(|call| call.trim_end_matches(|letter: char| letter.is_alphanumeric()));
    let operator = call.unwrap_or(before).trim_end().trim_end_matches('=');
    let is_lower_bound = match after.chars().next() {
        _ if operator.ends_with('>') || operator.ends_with("between") => true,
        _ if operator.ends_with('<') => false,
        Some('<') => true,
        Some('>') => false,
        _ if operator.ends_with("and") => false,
        _ => return None,
    };
    Some(match (call.is_some(), is_lower_bound) {
        (true, true) => Literal::Timestamp(i64::MIN),
        (true, false) => Literal::Timestamp(i64::MAX),
        (false, true) => Literal::Number("-1e300".into()),
        (false, false) => Literal::Text(char::MAX.into()),
    })
}
