//! What every connector must do, as tests of a real `engine` program that holds the connector.
//!
//! Implement [`Program`] and [`Subject`] in an integration test, and call [`suite!`]. The cases need:
//!
//! - Linux, and a debug build, since a release build has no fault points;
//! - `psql` and `sqlite3` on `PATH`;
//! - a scratch PostgreSQL server on 127.0.0.1, at the port in `ENGINE_TEST_POSTGRES_PORT`, which lets `postgres` in
//!   with no password. Each case makes a database there, and drops it.

pub mod cases;
mod database;
mod project;
mod rig;
mod rows;
mod subject;

use std::time::{Duration, Instant};

pub use database::{Database, Dialect, Session};
pub use project::{Outcome, Program, Project, Running};
pub use rig::{COLUMNS, Rig};
pub use rows::Rows;
pub use subject::{Quirks, Subject};

/// Declares a test for each case of a level. The expression makes a new, empty [`Subject`] for each test.
///
/// | Level | For |
/// |---|---|
/// | `every` | A connector that reads, replaces and appends |
/// | `store` | A part of those, for one more place under a connector that passes `every` |
/// | `log` | A target that only appends. It has no refresh, and racing runs may fence each other. |
/// | `keyed_log` | One that keeps the last row of each key, and so replaces through [`Subject::replacing`] |
#[macro_export]
macro_rules! suite {
    (store, $subject:expr) => {
        $crate::cases!($subject =>
            values::{a_value_that_does_not_fit_leaves_the_target_alone},
            targets::{replace_and_append_keep_their_word, odd_names_work},
            marks::{a_cursor_loads_each_row_once, a_dropped_target_loads_from_the_beginning, two_jobs_share_a_target},
            protocol::{
                a_replace_survives_a_fault_at_each_point,
                a_stalled_run_is_fenced,
                racing_runs_load_each_row_once,
                a_signal_rolls_back,
            },
        );
    };
    (every, $subject:expr) => {
        $crate::suite!(store, $subject);
        $crate::cases!($subject =>
            values::{every_source_arrives_exact, rows_of_20_mb_pass},
            targets::{any_number_of_rows_is_committed},
            marks::{state_id_and_full_refresh_govern_the_mark},
            protocol::{a_first_load_survives_a_fault_at_each_point, an_append_survives_a_fault_at_each_point},
        );
    };
    (log, $subject:expr) => {
        $crate::cases!($subject =>
            marks::{a_cursor_loads_each_row_once, a_dropped_target_loads_from_the_beginning},
            protocol::{
                a_first_load_survives_a_fault_at_each_point,
                an_append_survives_a_fault_at_each_point,
                a_stalled_run_is_fenced,
            },
        );
    };
    (keyed_log, $subject:expr) => {
        $crate::cases!($subject =>
            values::{every_source_arrives_exact, rows_of_20_mb_pass, a_value_that_does_not_fit_leaves_the_target_alone},
            targets::{any_number_of_rows_is_committed},
            protocol::{a_replace_survives_a_fault_at_each_point, a_signal_rolls_back},
        );
    };
}

/// Declares a test for each of the named [`mod@cases`].
#[macro_export]
macro_rules! cases {
    ($subject:expr => $($module:ident::{$($case:ident),* $(,)?}),* $(,)?) => {
        $($(
            #[test]
            fn $case() {
                $crate::cases::$module::$case($subject);
            }
        )*)*
    };
}

/// The value of `ENGINE_TEST_{name}`.
pub fn setting(name: &str) -> String {
    std::env::var(format!("ENGINE_TEST_{name}"))
        .unwrap_or_else(|_| panic!("ENGINE_TEST_{name} is not set: start the servers first, as tests/run does"))
}

/// Polls until `condition` holds. The limit is there to end a hang, not to measure.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(180), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is missing from:\n{text}");
    }
}

/// Sends a signal such as `TERM`, and says whether the process was there.
pub fn signal(name: &str, pid: impl std::fmt::Display) -> bool {
    std::process::Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success()
}
