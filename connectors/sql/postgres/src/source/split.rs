//! Cuts a selection into ranges: of physical positions, so that a table needs no key, or of `split_by`.

use engine_contract::{Result, Selection, Splits, Wanted};
use engine_sql::{key_ranges, select};

use crate::catalog::Table;
use crate::dialect::{Pg, name, text};
use crate::session::Session;

/// Quantiles are taken from about this much of a table.
const SAMPLE_BYTES: f64 = (16 << 20) as f64;
/// Before 14, each range of positions scans the whole table.
const FIRST_WITH_RANGE_SCANS: u32 = 140_000;

pub(super) fn is_stored(table: &Table) -> bool {
    matches!(table.kind.as_str(), "r" | "m" | "p")
}

pub(super) async fn split(
    session: &mut Session,
    table: Option<&Table>,
    selection: &Selection,
    wanted: &Wanted,
) -> Result<Splits> {
    let stored = table.filter(|table| is_stored(table));
    let range_scans = session.connection().await?.server_version_num() >= Some(FIRST_WITH_RANGE_SCANS);
    let key = match (&wanted.by, stored) {
        (Some(column), _) => name(column),
        (None, Some(_)) if range_scans || wanted.explicit => "ctid".into(),
        _ => return Ok(Splits::default()),
    };
    let (count, bytes) = (wanted.count, stored.map_or(0.0, |table| table.bytes as f64));
    let cuts = match stored {
        Some(table) if wanted.by.is_none() && table.kind != "p" && bytes >= SAMPLE_BYTES => format!(
            "SELECT format('(%s,0)', {} / current_setting('block_size')::int8 * cut / {count}) FROM generate_series(1, {count} - 1) cut",
            table.bytes
        ),
        _ => {
            let sample = format!("num_nulls({key}) = 0 AND random() < {:.9}", (SAMPLE_BYTES / bytes.max(1.0)).min(1.0));
            let keys = select(&Pg, &format!("{key} AS key"), selection, Some(&sample))?;
            format!(
                "SELECT DISTINCT ON (tile) concat(key) FROM (SELECT key, ntile({count}) OVER (ORDER BY key) AS tile FROM ({keys}) keys) tiles
                 WHERE tile > 1 ORDER BY tile, key"
            )
        }
    };
    let rows = session.run(&format!("SELECT pg_export_snapshot(); {cuts}")).await?;
    // A string with no type takes the key's own, so a float's cut is exact.
    let mut cuts: Vec<String> = rows.iter().skip(1).map(|row| text(row.text(0))).collect();
    cuts.dedup();
    let splits = key_ranges(&key, &cuts).into_iter().map(Into::into).collect();
    Ok(Splits { splits, snapshot: rows.first().map(|row| row.text(0)).into() })
}
