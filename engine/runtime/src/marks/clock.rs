//! Marks that are instants on the source's clock.
//!
//! A column of whole seconds stamps a row at 10:00:00.9 as 10:00:00. So a mark is always the last microsecond of a
//! second that is over, and no row that is stamped later can fall below it.

use std::time::{Duration, Instant};

use engine_contract::value::calendar::SECOND;
use engine_contract::{Incremental, Literal, Result};
use engine_manifest::Marks;

/// Waits, for a second at most, until the mark covers all that was written before `ready_since`.
pub(super) async fn marks(
    source: &mut dyn Incremental,
    last_run: Option<Literal>,
    ready_since: Instant,
) -> Result<Marks> {
    let waited = ready_since.elapsed().as_micros() as i64;
    let mut now = source.clock().await?.now;
    let into_second = now.rem_euclid(SECOND);
    if into_second >= waited {
        tokio::time::sleep(Duration::from_micros((SECOND - into_second + 1000) as u64)).await;
        now = source.clock().await?.now;
    }
    let last = if let Some(Literal::Instant(last)) = last_run { last } else { i64::MIN };
    // A clock that was set back must not take the mark with it.
    let this = (now - now.rem_euclid(SECOND) - 1).max(last);
    Ok(Marks { last_run: Literal::Instant(last), this_run: Literal::Instant(this) })
}
