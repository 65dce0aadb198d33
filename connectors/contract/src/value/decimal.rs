//! Decimal numbers as digits, so that none ever passes through a float.

use super::Refusal;

pub const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// The most digits on either side of the point that any target stores. It bounds what an exponent can expand to.
const MOST_DIGITS: i64 = 131_072;

/// The value of `[-]digits[.digits]` with at most 18 digits, as units and scale. This is nearly every number met.
#[inline]
pub fn short(text: &[u8]) -> Option<(i64, u8)> {
    let (negative, digits) = match text {
        [b'-', rest @ ..] => (true, rest),
        _ => (false, text),
    };
    if digits.len() > 18 || !digits.last()?.is_ascii_digit() {
        return None;
    }
    let (mut units, mut scale) = (0, 0);
    for (index, byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
            b'.' if scale == 0 => scale = (digits.len() - index - 1) as u8,
            _ => return None,
        }
    }
    Some((if negative { -units } else { units }, scale))
}

#[inline]
pub fn rescale(units: i128, from: u8, to: u8) -> Result<i128, Refusal> {
    if from == to || units == 0 {
        return Ok(units);
    }
    let power = POWERS.get(usize::from(from.abs_diff(to)));
    if from < to {
        return power.and_then(|power| units.checked_mul(*power)).ok_or(Refusal::OutOfRange);
    }
    power.filter(|power| units % *power == 0).map(|power| units / power).ok_or(Refusal::Rounded)
}

/// Any finite decimal: `digits` times 10 to the power of `exponent`.
#[derive(Debug, Clone)]
pub struct Digits {
    pub negative: bool,
    /// ASCII, with no zero at either end. Empty for zero.
    pub digits: Vec<u8>,
    pub exponent: i64,
    /// The digits that were written after the point, zeros included.
    pub scale: i64,
}

impl PartialEq for Digits {
    fn eq(&self, other: &Self) -> bool {
        (self.negative, &self.digits, self.exponent) == (other.negative, &other.digits, other.exponent)
    }
}

impl Digits {
    /// Takes a sign, a point and an exponent.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().map_err(|_| Refusal::Mismatch)?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = || whole.bytes().chain(fraction.bytes());
        if all().next().is_none() || !all().all(|byte| byte.is_ascii_digit()) {
            return Err(Refusal::Mismatch);
        }
        let mut digits: Vec<u8> = all().skip_while(|byte| *byte == b'0').collect();
        let zeros = digits.iter().rev().take_while(|byte| **byte == b'0').count();
        digits.truncate(digits.len() - zeros);
        let written = i64::from(exponent) - fraction.len() as i64;
        let zero = digits.is_empty();
        let exponent = if zero { 0 } else { written + zeros as i64 };
        let number = Self { negative: text.starts_with('-') && !zero, digits, exponent, scale: (-written).max(0) };
        if number.whole_digits() > MOST_DIGITS || number.scale > MOST_DIGITS {
            return Err(Refusal::OutOfRange);
        }
        Ok(number)
    }

    pub fn whole_digits(&self) -> i64 {
        (self.digits.len() as i64 + self.exponent).max(0)
    }

    /// The digits after the point that are needed.
    pub fn fraction_digits(&self) -> i64 {
        (-self.exponent).max(0)
    }

    /// The digit at 10 to the power of `place`.
    pub fn at(&self, place: i64) -> u8 {
        let index = self.digits.len() as i64 - 1 - (place - self.exponent);
        usize::try_from(index).ok().and_then(|index| self.digits.get(index)).map_or(0, |digit| digit - b'0')
    }

    pub fn units(&self, scale: u8) -> Result<i128, Refusal> {
        if self.fraction_digits() > i64::from(scale) {
            return Err(Refusal::Rounded);
        }
        let mut places = (-i64::from(scale)..self.whole_digits()).rev();
        let units = places.try_fold(0i128, |units, place| units.checked_mul(10)?.checked_add(self.at(place).into()));
        units.map(|units| if self.negative { -units } else { units }).ok_or(Refusal::OutOfRange)
    }

    /// Writes it with no exponent and `scale` digits after the point.
    pub fn write(&self, scale: i64, out: &mut Vec<u8>) {
        if self.negative {
            out.push(b'-');
        }
        for place in (-scale..self.whole_digits().max(1)).rev() {
            if place == -1 {
                out.push(b'.');
            }
            out.push(b'0' + self.at(place));
        }
    }
}
