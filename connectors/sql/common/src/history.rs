//! The rows of `_engine_runs`, beside the columns that name the job and the time.

use engine_contract::{Literal, PastRun, RunOutcome};

use crate::Dialect;

pub const COLUMNS: &str = "run_id, outcome, seconds, rows_read, rows_written, error";

/// For [`COLUMNS`].
pub fn values(dialect: &dyn Dialect, run: &PastRun) -> String {
    let text = |text: &str| dialect.literal(&Literal::Text(text.replace('\0', "\\0")));
    let PastRun { run_id, outcome, seconds, rows_read, rows_written, error, .. } = run;
    let (run_id, error) = (text(run_id), error.as_deref().map_or("NULL".into(), text));
    format!("{run_id}, '{}', {seconds:.3}, {rows_read}, {rows_written}, {error}", outcome.word())
}

/// From [`COLUMNS`], and then the time in microseconds.
pub fn read(cells: &[Option<String>]) -> PastRun {
    let text = |at: usize| cells.get(at).cloned().flatten();
    let number = |at: usize| text(at).and_then(|digits| digits.parse::<f64>().ok()).unwrap_or_default();
    PastRun {
        run_id: text(0).unwrap_or_default(),
        outcome: RunOutcome::of_word(&text(1).unwrap_or_default()),
        seconds: number(2),
        rows_read: number(3) as u64,
        rows_written: number(4) as u64,
        error: text(5),
        ended_at: number(6) as i64,
    }
}
