//! How the conversion of a column can fail, or lose something.

use engine_contract::value::calendar::DAY;
use engine_contract::{Column, Field, JsonStorage, Kind, NulBytes, Type, ZeroDates};
use engine_manifest::OpenLink;

fn is_time(ty: Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp { .. } | Type::Instant { .. })
}

fn is_number(ty: Type) -> bool {
    matches!(ty, Type::Int { .. } | Type::Decimal { .. } | Type::Numeric | Type::Float32 | Type::Float64)
}

/// Of the two types by themselves.
fn of_types(from: Type, to: Type) -> Option<&'static str> {
    use Type::*;
    Some(match (from, to) {
        _ if from == to => return None,
        (Instant { .. }, Timestamp { .. }) if from.tick() >= to.tick() => "loses its zone: times are written in UTC",
        (Timestamp { .. } | Date, Instant { .. }) if from.tick() >= to.tick() => "has no zone: times are taken as UTC",
        (Bytes, Text { .. }) => "fails on bytes that are not UTF-8",
        (Text { .. }, Text { max_chars: Some(_) }) => return to.widened_for(from).map(|_| "fails on a longer text"),
        (Uuid | Interval { .. } | Bool | Date, Text { max_chars: Some(36..) }) => return None,
        (_, Text { max_chars: Some(_) }) => "fails on a longer text",
        (_, Text { .. } | Any) | (Text { .. } | Uuid, Bytes) | (Bool, Int { .. }) | (Float32, Float64) => return None,
        (Int { bits: ..=32, .. } | Decimal { precision: ..=15, .. }, Float64) => return None,
        (Int { .. } | Decimal { .. } | Numeric, Int { .. } | Decimal { .. } | Numeric) => {
            return to.widened_for(from).map(|_| "fails on a number with more digits");
        }
        (Float32 | Float64, Numeric) => return None,
        _ if is_number(from) && is_number(to) => "fails on a number that it cannot hold exactly",
        (Time { .. }, Time { .. } | Interval { .. }) | (Interval { .. }, Interval { .. })
            if from.tick() >= to.tick() =>
        {
            return None;
        }
        _ if is_time(from) && is_time(to) && from.tick() >= to.tick() => return None,
        _ if to.tick() > from.tick() && (is_time(from) || matches!(from, Time { .. } | Interval { .. })) => {
            "fails on a finer time"
        }
        _ => "fails on a value that is not of this type",
    })
}

pub(super) fn of(column: &Column, field: &Field, source: &OpenLink, target: &Kind) -> Vec<String> {
    let (odd, limits, ty) = (source.kind.oddities, &field.limits, column.ty);
    let mut risks = Vec::from_iter((column.nullable && !field.nullable).then_some("fails on NULL"));
    let same_kind = source.kind.name == target.name;
    if same_kind && column.native.name.eq_ignore_ascii_case(&field.native) {
        return risks.into_iter().map(String::from).collect();
    }
    risks.extend(of_types(ty, field.ty).filter(|_| !(same_kind && field.ty == Type::Other)));
    let (is_text, is_float) = (matches!(ty, Type::Text { .. }), matches!(ty, Type::Float32 | Type::Float64));
    let strips = source.policy.nul_bytes == NulBytes::Strip;
    let nulls = source.policy.zero_dates == ZeroDates::ToNull;
    let is_wide = !same_kind && odd.not_finite && !odd.mixed_types;
    let has_nan = is_float || ty == Type::Numeric || (is_wide && matches!(ty, Type::Decimal { .. }));
    let more = [
        (odd.nul_bytes && is_text && limits.no_nul, if strips { "loses NUL bytes" } else { "fails on a NUL byte" }),
        (
            odd.zero_dates && is_time(ty) && !target.oddities.zero_dates,
            if nulls { "0000-00-00 becomes NULL" } else { "fails on 0000-00-00" },
        ),
        (
            odd.not_finite && limits.no_nan && has_nan,
            if limits.no_infinity { "fails on NaN and infinity" } else { "fails on NaN" },
        ),
        (is_wide && limits.no_infinity && is_time(ty), "fails on a time outside its range"),
        (
            is_wide && matches!(ty, Type::Time { .. }) && limits.range.is_some_and(|(_, last)| last < DAY),
            "fails on 24:00",
        ),
        (
            odd.mixed_types && !target.oddities.mixed_types && !is_text,
            "fails on a value of another type than the column's",
        ),
        (limits.labels.is_some() && !same_kind, "fails on a text that is not one of its labels"),
        (limits.max_char.is_some() && is_text, "fails on a character that its character set lacks"),
        (limits.no_trailing_space && is_text, "fails on trailing spaces"),
        (
            limits.max_bytes.is_some_and(|most| most < 1 << 30)
                && matches!(ty, Type::Bytes | Type::Text { max_chars: None }),
            "fails on a longer value",
        ),
        (
            field.ty == Type::Json && limits.json != JsonStorage::Verbatim,
            "loses the document's spacing and order of keys",
        ),
    ];
    risks.extend(more.into_iter().filter(|(applies, _)| *applies).map(|(_, risk)| risk));
    risks.into_iter().map(String::from).collect()
}
