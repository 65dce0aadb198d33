//! Counts of seconds to nanoseconds, as times, timestamps and durations.

use arrow_schema::TimeUnit;
use engine_contract::{Interval, Refusal, Type, Value};

use super::{Era, Scalar, nanos, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Time,
    Timestamp,
    Instant,
    Duration,
}

impl Clock {
    pub fn moment(zoned: bool) -> Self {
        if zoned { Self::Instant } else { Self::Timestamp }
    }

    /// It may have 9 digits.
    pub fn ty(self, unit: TimeUnit) -> Type {
        let digits = match unit {
            TimeUnit::Second => 0,
            TimeUnit::Millisecond => 3,
            TimeUnit::Microsecond => 6,
            TimeUnit::Nanosecond => 9,
        };
        match self {
            Self::Time => Type::Time { digits },
            Self::Timestamp => Type::Timestamp { digits },
            Self::Instant => Type::Instant { digits },
            Self::Duration => Type::Interval { digits: 6 },
        }
    }

    fn value(self, micros: i64) -> Value<'static> {
        match self {
            Self::Time => Value::Time(micros),
            Self::Timestamp => Value::Timestamp(micros),
            Self::Instant => Value::Instant(micros),
            Self::Duration => Value::Interval(Interval { micros, ..Interval::default() }),
        }
    }

    #[inline]
    pub fn ticks<'s>(self, ticks: i64, unit: TimeUnit, era: Option<&Era>, scratch: &'s mut Vec<u8>) -> Scalar<'s> {
        let nanoseconds = match unit {
            _ if ticks.unsigned_abs() == i64::MAX as u64 && matches!(self, Self::Timestamp | Self::Instant) => {
                return Ok(self.value(if ticks < 0 { i64::MIN } else { i64::MAX }));
            }
            TimeUnit::Microsecond if era.is_none() => return Ok(self.value(ticks)),
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        };
        self.nanoseconds(i128::from(ticks) * nanoseconds, era, scratch)
    }

    /// With digits below the microsecond it becomes text, which only a column that keeps them accepts.
    pub fn nanoseconds<'s>(self, total: i128, era: Option<&Era>, scratch: &'s mut Vec<u8>) -> Scalar<'s> {
        // A duration is written as a sign and a size, and a moment as a floor and what follows it.
        let backwards = matches!(self, Self::Duration) && total < 0;
        let (micros, finer) =
            if backwards { (total / 1000, -total % 1000) } else { (total.div_euclid(1000), total.rem_euclid(1000)) };
        let too_far = (Value::Decimal { units: total, scale: 9 }, Refusal::OutOfRange);
        let micros = micros.try_into().map_err(|_| too_far)?;
        let value = self.value(match (era, self) {
            (Some(era), Self::Timestamp | Self::Instant) => era.moment(micros)?,
            _ => micros,
        });
        if finer == 0 {
            return Ok(value);
        }
        nanos::write(value, finer as u32, scratch);
        if backwards && micros == 0 {
            scratch.insert(0, b'-');
        }
        Ok(Value::Text(text(scratch)))
    }
}
