//! Proleptic Gregorian days. The date packages stop far short of the years that PostgreSQL stores.

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// 0001-01-01 and 9999-12-31, the range of standard SQL.
pub const FIRST_DAY: i32 = -719_162;
pub const LAST_DAY: i32 = 2_932_896;
pub const FIRST_MICROS: i64 = FIRST_DAY as i64 * DAY;
pub const LAST_MICROS: i64 = (LAST_DAY as i64 + 1) * DAY - 1;

/// This host's clock, in microseconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

/// Years are counted from March here, which puts the leap day last. 400 of them repeat exactly.
const CYCLE: i64 = 146_097;
const MARCH_OF_YEAR_ZERO: i64 = -719_468;

fn days_before_year(year_of_cycle: u32) -> u32 {
    year_of_cycle * 365 + year_of_cycle / 4 - year_of_cycle / 100
}

/// Days since 1970, or `None` for a day that does not exist. Year 0 is 1 BC.
#[inline(always)]
pub fn days(year: i32, month: u32, day: u32) -> Option<i32> {
    let length = match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => return None,
    };
    if day == 0 || day > length {
        return None;
    }
    let year = i64::from(year) - i64::from(month <= 2);
    let since_march = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    let in_cycle = days_before_year(year.rem_euclid(400) as u32) + since_march;
    i32::try_from(MARCH_OF_YEAR_ZERO + year.div_euclid(400) * CYCLE + i64::from(in_cycle)).ok()
}

/// Year, month and day.
#[inline]
pub fn civil(days: i32) -> (i32, u32, u32) {
    let shifted = i64::from(days) - MARCH_OF_YEAR_ZERO;
    let in_cycle = shifted.rem_euclid(CYCLE) as u32;
    let year = (in_cycle - in_cycle / 1460 + in_cycle / 36_524 - in_cycle / 146_096) / 365;
    let since_march = in_cycle - days_before_year(year);
    let months = (5 * since_march + 2) / 153;
    let month = (months + 2) % 12 + 1;
    let year = shifted.div_euclid(CYCLE) * 400 + i64::from(year) + i64::from(month <= 2);
    (year as i32, month, since_march - (153 * months + 2) / 5 + 1)
}
