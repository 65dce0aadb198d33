//! Numbers as people write them: with a decimal point or comma, and perhaps a sign between thousands.

use serde::{Deserialize, Serialize};

use crate::formats::text::types::Extent;

/// How one column of one file writes its numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spelling {
    /// As the batch builder reads them.
    Plain,
    /// With this decimal mark.
    Marked(u8),
    /// The file does not show whether `1,234` is more than a thousand.
    Unclear,
}

fn group_sign(mark: u8) -> u8 {
    if mark == b'.' { b',' } else { b'.' }
}

/// Spaces of three kinds, and the Swiss apostrophe.
const OTHER_GROUP_SIGNS: [&str; 5] = [" ", "\u{a0}", "\u{202f}", "'", "\u{2019}"];

#[inline(always)]
fn after_group_sign(bytes: &[u8], mark: u8) -> Option<&[u8]> {
    match bytes.split_first()? {
        (first, _) if *first == mark => None,
        (first, rest) if *first == group_sign(mark) => Some(rest),
        _ => OTHER_GROUP_SIGNS.iter().find_map(|sign| bytes.strip_prefix(sign.as_bytes())),
    }
}

#[inline(always)]
fn leading_digits(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// `None` for what is no number, or would not come back as written: `007`, `+49`, `-0`.
#[inline(always)]
pub fn measure(text: &str, mark: u8) -> Option<Extent> {
    let bytes = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let lead = leading_digits(bytes);
    let zero = bytes.first() == Some(&b'0');
    if zero && (lead > 1 || text == "-0") {
        return None;
    }
    let (mut whole, mut rest) = (lead - usize::from(zero), &bytes[lead..]);
    let mut extent = Extent::default();
    while let Some(group) = after_group_sign(rest, mark)
        && (1..=3).contains(&lead)
        && !zero
        && leading_digits(group) == 3
    {
        (whole, rest, extent.grouped) = (whole + 3, &group[3..], true);
    }
    let mut fraction: &[u8] = &[];
    if rest.first() == Some(&mark) {
        (fraction, rest) = rest[1..].split_at(leading_digits(&rest[1..]));
        extent.marked = true;
    }
    if fraction.is_empty() && (extent.marked || lead == 0) {
        return None;
    }
    let zeros = if whole == 0 { fraction.iter().take_while(|digit| **digit == b'0').count() } else { 0 };
    (extent.whole, extent.scale) = (whole as u32, fraction.len() as u32);
    extent.digits = (whole + fraction.len() - zeros) as u32;
    extent.beyond_int64 = whole > 18 && text.parse::<i64>().is_err();
    if rest.is_empty() { Some(extent) } else { with_exponent(extent, rest) }
}

#[cold]
fn with_exponent(mut extent: Extent, rest: &[u8]) -> Option<Extent> {
    let (letter, power) = rest.split_first().filter(|(letter, _)| letter.eq_ignore_ascii_case(&b'e'))?;
    // `12E3` is more often a code than a number.
    let scientific = extent.marked || power.starts_with(b"+") || power.starts_with(b"-") || *letter == b'e';
    let power: i16 = str::from_utf8(power).ok()?.parse().ok().filter(|power| (-324..=308).contains(power))?;
    let fits = extent.whole <= 1 && scientific && (extent.whole == 1 || extent.marked);
    extent.whole = extent.whole.saturating_add_signed(power.into());
    extent.scale = extent.scale.saturating_add_signed((-power).into());
    extent.exponent = true;
    fits.then_some(extent)
}

pub fn is_not_finite(text: &str) -> bool {
    matches!(text, "NaN" | "nan" | "Infinity" | "-Infinity" | "inf" | "-inf")
}

/// The number with a point and no groups. `None` if its signs do not fit `mark`.
#[inline]
pub fn plain<'a>(text: &'a str, mark: u8, out: &'a mut String) -> Option<&'a str> {
    let text = text.trim_ascii();
    let stays = |next: char| next.is_ascii_alphanumeric() || ['+', '-', char::from(mark)].contains(&next);
    if !text.chars().all(stays) {
        measure(text.strip_prefix('+').unwrap_or(text), mark)?;
    } else if mark == b'.' {
        return Some(text);
    }
    out.clear();
    let kept = text.chars().filter(|next| stays(*next));
    out.extend(kept.map(|next| if next == char::from(mark) { '.' } else { next }));
    Some(out)
}
