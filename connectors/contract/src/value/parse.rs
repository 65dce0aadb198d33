//! Reads dates, times, intervals and UUIDs from text. Only spellings with one meaning are taken.

use super::calendar::{self, DAY, SECOND};
use super::{Interval, Refusal, Value};

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    #[inline]
    fn eat(&mut self, choices: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| choices.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<(), Refusal> {
        self.eat(&[byte]).map(drop).ok_or(Refusal::Mismatch)
    }

    #[inline]
    fn number(&mut self, fewest: usize, most: usize) -> Result<i64, Refusal> {
        let length = self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(length);
        self.0 = rest;
        let number = digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'));
        if length < fewest { Err(Refusal::Mismatch) } else { Ok(number) }
    }

    fn sixtieths(&mut self) -> Result<i64, Refusal> {
        self.number(2, 2).ok().filter(|number| *number < 60).ok_or(Refusal::Mismatch)
    }

    /// `H:MM[:SS[.fraction]]` in microseconds, with any number of hours.
    fn clock(&mut self) -> Result<i64, Refusal> {
        let hours = self.number(1, 9)?;
        self.expect(b':')?;
        let mut micros = (hours * 60 + self.sixtieths()?) * 60 * SECOND;
        if self.eat(b":").is_some() {
            micros += self.sixtieths()? * SECOND;
            if self.eat(b".").is_some() {
                let before = self.0.len();
                micros += self.number(1, 6)? * 10i64.pow((6 + self.0.len() - before) as u32);
                while let Some(digit) = self.eat(b"0123456789") {
                    if digit != b'0' {
                        return Err(Refusal::Rounded);
                    }
                }
            }
        }
        Ok(micros)
    }

    /// Microseconds ahead of UTC, if a zone follows.
    fn zone(&mut self) -> Result<Option<i64>, Refusal> {
        if self.0.is_empty() {
            return Ok(None);
        }
        self.eat(b" ");
        if matches!(self.0, b"Z" | b"z" | b"UTC") {
            self.0 = &[];
            return Ok(Some(0));
        }
        let sign = if self.eat(b"+-").ok_or(Refusal::Mismatch)? == b'-' { -1 } else { 1 };
        let mut seconds = self.number(2, 2)? * 3600;
        for unit in [60, 1] {
            if !self.0.is_empty() {
                self.eat(b":");
                seconds += self.sixtieths()? * unit;
            }
        }
        if seconds >= 24 * 3600 { Err(Refusal::Mismatch) } else { Ok(Some(sign * seconds * SECOND)) }
    }

    #[inline]
    fn finish<T>(&self, value: T) -> Result<T, Refusal> {
        if self.0.is_empty() { Ok(value) } else { Err(Refusal::Mismatch) }
    }
}

/// `YYYY-MM-DD`, then perhaps a time, a zone and `BC`. Gives a date, a timestamp or an instant, as written.
#[inline]
pub fn moment(text: &str) -> Result<Value<'static>, Refusal> {
    match text {
        "infinity" | "Infinity" => return Ok(Value::Date(i32::MAX)),
        "-infinity" | "-Infinity" => return Ok(Value::Date(i32::MIN)),
        _ => {}
    }
    let before_christ = text.strip_suffix(" BC");
    let mut scanner = Scanner(before_christ.unwrap_or(text).as_bytes());
    let year = scanner.number(4, 7)? as i32;
    scanner.expect(b'-')?;
    let month = scanner.number(1, 2)? as u32;
    scanner.expect(b'-')?;
    let day = scanner.number(1, 2)? as u32;
    if year == 0 || month == 0 || day == 0 {
        return Err(Refusal::ZeroDate);
    }
    let year = if before_christ.is_some() { 1 - year } else { year };
    let days = calendar::days(year, month, day).ok_or(Refusal::Mismatch)?;
    if scanner.eat(b" Tt").is_none() {
        return scanner.finish(Value::Date(days));
    }
    let time = scanner.clock().and_then(within_a_day)?;
    let zone = scanner.zone()?;
    let micros = i64::from(days).checked_mul(DAY).and_then(|start| start.checked_add(time - zone.unwrap_or(0)));
    let micros = micros.ok_or(Refusal::OutOfRange)?;
    scanner.finish(if zone.is_some() { Value::Instant(micros) } else { Value::Timestamp(micros) })
}

/// Days since 1970, for exactly `YYYY-MM-DD`. This is nearly every date met.
#[inline(always)]
pub fn plain_date(text: &[u8]) -> Option<i32> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text else { return None };
    let digits = [a, b, c, d, e, f, g, h].map(|byte| u32::from(byte.wrapping_sub(b'0')));
    let pair = |at: usize| digits[at] * 10 + digits[at + 1];
    let year = pair(0) * 100 + pair(2);
    calendar::days(year as i32, pair(4), pair(6)).filter(|_| year > 0 && digits.iter().all(|digit| *digit < 10))
}

pub(super) fn within_a_day(micros: i64) -> Result<i64, Refusal> {
    if (0..=DAY).contains(&micros) { Ok(micros) } else { Err(Refusal::OutOfRange) }
}

/// `[-]H:MM:SS`, perhaps after counts of years, months and days.
pub fn interval(text: &str) -> Result<Interval, Refusal> {
    let mut span = Interval::default();
    let mut words = text.split(' ');
    while let Some(word) = words.next() {
        if word.contains(':') {
            let mut scanner = Scanner(word.as_bytes());
            let sign = if scanner.eat(b"+-") == Some(b'-') { -1 } else { 1 };
            span.micros = sign * scanner.clock()?;
            return if words.next().is_some() { Err(Refusal::Mismatch) } else { scanner.finish(span) };
        }
        let count: i32 = word.parse().map_err(|_| Refusal::Mismatch)?;
        let (total, size) = match words.next().unwrap_or_default().trim_end_matches('s') {
            "year" => (&mut span.months, 12),
            "mon" | "month" => (&mut span.months, 1),
            "day" => (&mut span.days, 1),
            _ => return Err(Refusal::Mismatch),
        };
        *total = count.checked_mul(size).and_then(|count| total.checked_add(count)).ok_or(Refusal::OutOfRange)?;
    }
    Ok(span)
}

pub fn uuid(text: &str) -> Result<[u8; 16], Refusal> {
    let dashed = text.len() == 36 && [8, 13, 18, 23].iter().all(|at| text.as_bytes()[*at] == b'-');
    let digits = text.chars().filter(|digit| !dashed || *digit != '-');
    let (count, number) = digits
        .take(33)
        .try_fold((0, 0u128), |(count, number), digit| Some((count + 1, number << 4 | u128::from(digit.to_digit(16)?))))
        .ok_or(Refusal::Mismatch)?;
    if count == 32 { Ok(number.to_be_bytes()) } else { Err(Refusal::Mismatch) }
}

pub fn boolean(text: &str) -> Result<bool, Refusal> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match (among(["1", "t", "true", "y", "yes"]), among(["0", "f", "false", "n", "no"])) {
        (false, false) => Err(Refusal::Mismatch),
        (flag, _) => Ok(flag),
    }
}
