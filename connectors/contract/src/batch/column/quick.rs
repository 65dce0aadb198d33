//! Short cuts for the values that most columns hold. Each stores just what `push` would, or gives `None` and adds nothing.

use super::{ColumnBuilder, Store};
use crate::value::decimal::{self, POWERS};
use crate::value::parse;

/// Up to here, a double that is a whole number of units is also the nearest one to that decimal.
const EXACT_UNITS: f64 = 1e15;

impl ColumnBuilder {
    #[inline(always)]
    fn within(&self, number: i128) -> bool {
        self.least <= number && number <= self.most
    }

    #[inline(always)]
    pub(in crate::batch) fn take_number(&mut self, units: i128, scale: u8) -> Option<()> {
        let units = match self.store {
            Store::Int(_) if scale == 0 => units,
            Store::Decimal(_, ours) => decimal::rescale(units, scale, ours).ok()?,
            _ => return None,
        };
        match (self.within(units), &mut self.store) {
            (true, Store::Int(values)) => values.push(units as i64),
            (true, Store::Decimal(values, _)) => values.push(units),
            _ => return None,
        }
        self.nulls.append_non_null();
        Some(())
    }

    #[inline(always)]
    pub(in crate::batch) fn take_digits(&mut self, digits: &[u8]) -> Option<()> {
        let (units, scale) = decimal::short(digits)?;
        self.take_number(units.into(), scale)
    }

    #[inline(always)]
    pub(in crate::batch) fn take_float(&mut self, number: f64) -> Option<()> {
        match &mut self.store {
            Store::Float64(values) if number.is_finite() => values.push(number),
            &mut Store::Decimal(_, scale @ ..=15) => {
                let power = POWERS[usize::from(scale)] as i64 as f64;
                let units = (number * power + 0.5f64.copysign(number)) as i64;
                let exact = (units as f64).abs() < EXACT_UNITS && units as f64 / power == number;
                return if exact { self.take_number(units.into(), scale) } else { None };
            }
            _ => return None,
        }
        self.nulls.append_non_null();
        Some(())
    }

    #[inline(always)]
    pub(in crate::batch) fn take_date(&mut self, days: i32) -> Option<()> {
        let fits = days != i32::MIN && days != i32::MAX && self.within(days.into());
        let (true, Store::Date(values)) = (fits, &mut self.store) else { return None };
        values.push(days);
        self.nulls.append_non_null();
        Some(())
    }

    #[inline(always)]
    pub(in crate::batch) fn take_moment(&mut self, micros: i64) -> Option<()> {
        let fits = micros != i64::MIN
            && micros != i64::MAX
            && self.within(micros.into())
            && (self.tick == 1 || micros % self.tick == 0);
        let (true, Store::Moment(values)) = (fits, &mut self.store) else { return None };
        values.push(micros);
        self.nulls.append_non_null();
        Some(())
    }

    /// The bytes need not be UTF-8, since only ASCII is taken.
    #[inline(always)]
    pub(in crate::batch) fn take_text(&mut self, text: &[u8]) -> Option<()> {
        match &mut self.store {
            Store::Text(heap, Some(longest)) => {
                let trimmed = self.field.limits.no_trailing_space && text.last() == Some(&b' ');
                (text.len() <= *longest && !trimmed && is_plain_ascii(text)).then_some(())?;
                heap.data.extend_from_slice(text);
                heap.close().ok()?;
            }
            Store::Int(_) | Store::Decimal(..) => {
                let doubtful = self.field.limits.as_written
                    && matches!(
                        text,
                        [b'+', ..] | [b'-', b'0'] | [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..]
                    );
                return if doubtful { None } else { self.take_digits(text) };
            }
            Store::Date(_) => return self.take_date(parse::plain_date(text)?),
            _ => return None,
        }
        self.nulls.append_non_null();
        Some(())
    }
}

/// No byte is NUL or above 127. It tests eight at a time.
#[inline(always)]
fn is_plain_ascii(text: &[u8]) -> bool {
    const ONES: u64 = u64::MAX / 255;
    let flaws = |word: &[u8; 8]| u64::from_le_bytes(*word) | u64::from_le_bytes(*word).wrapping_sub(ONES);
    match text.last_chunk() {
        Some(last) => text.as_chunks().0.iter().fold(flaws(last), |found, word| found | flaws(word)) & (ONES << 7) == 0,
        None => text.iter().all(|byte| (1..128).contains(byte)),
    }
}
