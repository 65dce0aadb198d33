//! Cuts time into windows. They are numbered from 0, and times are microseconds since 1970.

use engine_contract::value::calendar::{self, DAY, SECOND};
use engine_contract::value::parse;
use engine_contract::{Value, Zone};

use crate::Span;

#[derive(Debug, Clone)]
pub struct Window {
    /// `None` for a `sql` job.
    pub column: Option<String>,
    pub every: Span,
    /// What the zone's clocks show when the first window starts.
    pub(crate) first: i64,
    pub zone: Zone,
    pub delay: i64,
}

/// What the zone's clocks show at a time that a user wrote, in years 1 to 9999.
pub(crate) fn wall(text: &str, zone: &Zone) -> Option<i64> {
    let wall = match parse::moment(text.trim()).ok()? {
        Value::Instant(instant) => zone.wall(instant),
        other => other.micros()?,
    };
    (calendar::FIRST_MICROS..calendar::LAST_MICROS).contains(&wall).then_some(wall)
}

impl Window {
    /// The instant at which a window starts, and the one before it ends.
    pub fn edge(&self, number: i64) -> i64 {
        match self.every {
            Span::Micros(length) => self.zone.instant(self.first) + number * length,
            Span::Days(days) => self.zone.instant(self.first + number * days * DAY),
            Span::Months(months) => {
                // Counting from the first keeps the 31st from becoming the 28th for good.
                let (year, month, day) = calendar::civil(self.first.div_euclid(DAY) as i32);
                let months = i64::from(year) * 12 + i64::from(month) - 1 + number * months;
                let (year, month) = (months.div_euclid(12) as i32, months.rem_euclid(12) as u32 + 1);
                let date = (1..=day).rev().find_map(|day| calendar::days(year, month, day)).unwrap_or_default();
                self.zone.instant(i64::from(date) * DAY + self.first.rem_euclid(DAY))
            }
        }
    }

    /// The number of the window that holds an instant. It is negative before the first.
    pub fn holding(&self, instant: i64) -> i64 {
        let mut number = (instant - self.edge(0)).div_euclid(self.every.micros());
        while self.edge(number) > instant {
            number -= 1;
        }
        while self.edge(number + 1) <= instant {
            number += 1;
        }
        number
    }

    pub fn has_whole_days(&self) -> bool {
        !matches!(self.every, Span::Micros(_))
    }

    /// `2024-01-31`, or for shorter windows `2024-01-31T09`, with minutes and seconds if they need them. The second pass
    /// of an hour that repeats gets a `b`. Labels sort in the order of their windows.
    pub fn label(&self, number: i64) -> String {
        let start = self.edge(number);
        let wall = self.zone.wall(start);
        let (date, seconds) = (Value::Date(wall.div_euclid(DAY) as i32), wall.rem_euclid(DAY) / SECOND);
        let Span::Micros(length) = self.every else { return date.to_string() };
        let again = if self.zone.instant(wall) == start { "" } else { "b" };
        let rest = match [3600, 60].map(|unit| length % (unit * SECOND) == 0) {
            [true, _] => String::new(),
            [_, true] => format!("{:02}", seconds / 60 % 60),
            _ => format!("{:02}{:02}", seconds / 60 % 60, seconds % 60),
        };
        format!("{date}T{:02}{again}{rest}", seconds / 3600)
    }

    /// An instant as the zone's clocks show it.
    pub fn shown(&self, instant: i64) -> String {
        Value::Timestamp(self.zone.wall(instant)).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(every: &str, first: &str, zone: &str) -> Window {
        let zone = Zone::parse(zone).unwrap();
        Window { column: None, every: Span::parse(every).unwrap(), first: wall(first, &zone).unwrap(), zone, delay: 0 }
    }

    #[test]
    fn days_follow_the_clocks() {
        let hours = |first| {
            let days = window("1d", first, "Europe/Berlin");
            (days.edge(1) - days.edge(0)) / 3600 / SECOND
        };
        assert_eq!(["2024-03-30 09:00", "2024-06-01", "2024-10-26 09:00"].map(hours), [23, 24, 25]);
    }

    #[test]
    fn months_keep_their_day() {
        let months = window("1mo", "2024-01-31", "+08:00");
        assert_eq!(
            [0, 1, 2, 13].map(|number| months.label(number)),
            ["2024-01-31", "2024-02-29", "2024-03-31", "2025-02-28"]
        );
    }

    #[test]
    fn every_window_holds_its_own_edges_and_has_its_own_label() {
        for every in ["30min", "1h", "1d", "2w", "1mo"] {
            let windows = window(every, "2024-11-02 01:30", "America/New_York");
            for number in 0..400 {
                assert_eq!(
                    [windows.edge(number), windows.edge(number + 1) - 1].map(|time| windows.holding(time)),
                    [number; 2]
                );
                assert!(windows.label(number) < windows.label(number + 1), "{every} {}", windows.label(number));
            }
        }
    }
}
