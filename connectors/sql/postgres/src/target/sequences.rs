//! Moves sequences past the loaded ids, so that the application's next insert does not collide.

use engine_contract::{Notes, Result};
use engine_sql::joined;

use crate::dialect::{name, text};
use crate::session::Session;

/// The rows are in `filled`, which is `table` or its twin.
pub(super) async fn advance(
    session: &mut Session,
    table: &str,
    filled: &str,
    columns: &[String],
    notes: &Notes,
) -> Result<()> {
    if columns.is_empty() {
        return Ok(());
    }
    let sequences = format!(
        "SELECT attname::text, seqrelid::regclass::text, seqincrement > 0, seqmin, seqmax,
           has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT')
         FROM pg_attribute, LATERAL (
           SELECT objid FROM pg_depend WHERE refobjid = attrelid AND refobjsubid = attnum AND deptype = 'i' AND classid = 'pg_class'::regclass
           UNION SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON classid = d.tableoid AND objid = d.oid WHERE adrelid = attrelid AND adnum = attnum
         ) used (seqrelid) JOIN pg_sequence USING (seqrelid)
         WHERE attrelid = {}::regclass AND attname IN ({}) AND (SELECT typcategory FROM pg_type WHERE oid = atttypid) = 'N'",
        text(table),
        joined(columns, ", ", |column| text(column))
    );
    for row in session.run(&sequences).await? {
        let (column, sequence) = (row.text(0), row.text(1));
        if !row.flag(5) {
            notes.warn(format!("sequence {sequence} may give `{column}` a value that was just loaded; grant SELECT and UPDATE on it, so that it can be moved"));
            continue;
        }
        let (furthest, past) = if row.flag(2) { ("max", ">=") } else { ("min", "<=") };
        session
            .run(&format!(
                "SELECT setval({}, least(greatest(furthest, {}), {})::int8) FROM (SELECT {furthest}({}) AS furthest FROM {filled}) loaded, {sequence}
                 WHERE furthest {past} last_value AND NOT (furthest = last_value AND is_called)",
                text(sequence),
                row.text(3),
                row.text(4),
                name(column)
            ))
            .await?;
    }
    Ok(())
}
