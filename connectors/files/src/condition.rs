//! A condition on rows, as SQL would judge it. Given only some columns, it says whether the rest can matter.

use std::cmp::Ordering;

use engine_contract::value::decimal::Digits;
use engine_contract::value::parse;
use engine_contract::{Bound, Compare, Error, Literal, Result, Value};

#[derive(Debug, Clone)]
pub enum Condition {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    Test(String, Test),
    /// True, false or NULL.
    Known(Option<bool>),
}

#[derive(Debug, Clone)]
pub enum Test {
    Compare(Compare, Literal),
    IsNull,
    Like(glob::Pattern),
}

/// The least and the most that a condition can come to, where false < NULL < true.
type Truth = (u8, u8);
const FALSE: u8 = 0;
const NULL: u8 = 1;
const TRUE: u8 = 2;

/// A column's value in the row, or `None` where it is not known.
pub type Row<'a, 'v> = &'a dyn Fn(&str) -> Option<Value<'v>>;

impl Condition {
    pub fn of_bounds(bounds: &[Bound]) -> Self {
        let each = bounds.iter().map(|Bound { column, compare, value, or_null }| {
            let tests = [Test::Compare(*compare, value.clone())].into_iter().chain(or_null.then_some(Test::IsNull));
            Self::Any(tests.map(|test| Self::Test(column.clone(), test)).collect())
        });
        Self::All(each.collect())
    }

    pub fn columns(&self) -> Vec<&str> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::columns).collect(),
            Self::Not(inner) => inner.columns(),
            Self::Test(column, _) => vec![column],
            Self::Known(_) => Vec::new(),
        }
    }

    /// Whether a row passes, or `None` if that depends on columns that are not known.
    pub fn admits(&self, row: Row<'_, '_>) -> Result<Option<bool>> {
        let (least, most) = self.truth(row)?;
        Ok((least == TRUE || most < TRUE).then_some(least == TRUE))
    }

    fn truth(&self, row: Row<'_, '_>) -> Result<Truth> {
        let fold = |parts: &[Self], start: u8, join: fn(u8, u8) -> u8| {
            parts.iter().try_fold((start, start), |(least, most), part| {
                part.truth(row).map(|truth| (join(least, truth.0), join(most, truth.1)))
            })
        };
        let known = |passes: Option<bool>| {
            let truth = passes.map_or(NULL, |passes| if passes { TRUE } else { FALSE });
            Ok((truth, truth))
        };
        match self {
            Self::Known(passes) => known(*passes),
            Self::All(parts) => fold(parts, TRUE, u8::min),
            Self::Any(parts) => fold(parts, FALSE, u8::max),
            Self::Not(inner) => inner.truth(row).map(|(least, most)| (TRUE - most, TRUE - least)),
            Self::Test(column, test) => {
                let Some(value) = row(column) else { return Ok((FALSE, TRUE)) };
                let passes = match test {
                    Test::IsNull => Some(value == Value::Null),
                    Test::Like(pattern) => (value != Value::Null).then(|| pattern.matches(&value.to_string())),
                    Test::Compare(compare, literal) => stands(column, value, *compare, literal)?,
                };
                known(passes)
            }
        }
    }
}

/// `value compare literal`, or `None` if either is NULL.
pub fn stands(column: &str, value: Value<'_>, compare: Compare, literal: &Literal) -> Result<Option<bool>> {
    if value == Value::Null || *literal == Literal::Null {
        return Ok(None);
    }
    let order = order(value, literal.value()).ok_or_else(|| {
        Error::new(format!("cannot compare {} in `{column}` with {}", value.shown(), literal.value().shown()))
            .help("compare the column with a value of its own type")
    })?;
    Ok(Some(match compare {
        Compare::Below => order.is_lt(),
        Compare::AtMost => order.is_le(),
        Compare::Equal => order.is_eq(),
        Compare::AtLeast => order.is_ge(),
        Compare::Above => order.is_gt(),
    }))
}

/// Text counts as whatever it is compared with.
pub fn order(one: Value<'_>, other: Value<'_>) -> Option<Ordering> {
    let either = |is: fn(&Value<'_>) -> bool| is(&one) || is(&other);
    let spelled = || [one, other].map(|value| value.to_string());
    match (one, other) {
        (Value::Int(one), Value::Int(other)) => Some(one.cmp(&other)),
        (Value::Text(one), Value::Text(other)) => Some(one.cmp(other)),
        _ if either(|value| matches!(value, Value::Date(_) | Value::Timestamp(_) | Value::Instant(_))) => {
            Some(one.micros()?.cmp(&other.micros()?))
        }
        _ if either(|value| matches!(value, Value::Bool(_))) => {
            let [one, other] = spelled().map(|text| parse::boolean(&text).ok());
            Some(one?.cmp(&other?))
        }
        _ if either(|value| matches!(value, Value::Float32(_) | Value::Float64(_))) => {
            let [one, other] = spelled().map(|text| text.parse::<f64>().ok());
            let (one, other) = (one?, other?);
            // As in Hive, NaN is above every number.
            Some(one.partial_cmp(&other).unwrap_or(one.is_nan().cmp(&other.is_nan())))
        }
        _ if either(|value| matches!(value, Value::Time(_) | Value::Uuid(_))) => {
            let [one, other] = spelled();
            Some(one.cmp(&other))
        }
        _ => {
            let [one, other] = spelled().map(|text| Digits::parse(&text).ok());
            let (one, other) = (one?, other?);
            let sign = |number: &Digits| i8::from(!number.digits.is_empty()) * if number.negative { -1 } else { 1 };
            let size = |number: Digits| (number.digits.len() as i64 + number.exponent, number.digits);
            Some(match (sign(&one), sign(&other)) {
                (1, 1) => size(one).cmp(&size(other)),
                (-1, -1) => size(other).cmp(&size(one)),
                (one, other) => one.cmp(&other),
            })
        }
    }
}
