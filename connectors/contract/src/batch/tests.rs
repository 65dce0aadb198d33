use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::value::calendar;
use crate::*;

fn layout(fields: Vec<Field>) -> Arc<Layout> {
    let native = Native { kind: "test".into(), name: "any".into(), detail: Token::Null };
    let column =
        |field: &Field| Column { name: field.name.clone(), ty: Type::Any, nullable: true, native: native.clone() };
    let policy = Policy { link: "shop".into(), ..Policy::default() };
    Arc::new(Layout { columns: fields.iter().map(column).collect(), fields, key: vec![], native: false, policy })
}

fn stored_in(field: Field, value: Value<'_>) -> Result<String> {
    let layout = layout(vec![field]);
    let mut builder = BatchBuilder::new(&layout, 1);
    builder.push(0, value);
    builder.end_row()?;
    Ok(builder.finish()?.cells(&layout)?[0].get(0).to_string())
}

fn stored(ty: Type, value: Value<'_>) -> Result<String> {
    stored_in(Field::new("v", ty, "some type"), value)
}

const MONEY: Type = Type::Decimal { precision: 5, scale: 2 };
const WIDE: Type = Type::Decimal { precision: 65, scale: 3 };
const TIMESTAMP: Type = Type::Timestamp { digits: 6 };

#[test]
fn exact_conversions_pass() {
    for (ty, value, expected) in [
        (MONEY, Value::Text("-999.99"), "-999.99"),
        (MONEY, Value::Text("1.5000"), "1.50"),
        (MONEY, Value::Text("15e-1"), "1.50"),
        (MONEY, Value::Float64(0.1), "0.10"),
        (MONEY, Value::Number("NaN"), "NaN"),
        (WIDE, Value::Number("1e41"), "100000000000000000000000000000000000000000.000"),
        (Type::Numeric, Value::Text("-0.0100"), "-0.0100"),
        (Type::Int { bits: 64, signed: false }, Value::Text("18446744073709551615"), "18446744073709551615"),
        (Type::INT64, Value::Text("-9223372036854775808"), "-9223372036854775808"),
        (Type::INT64, Value::Float64(2f64.powi(62)), "4611686018427387904"),
        (Type::Float64, Value::Text("0.10000000000000001"), "0.1"),
        (Type::Float64, Value::Float32(0.1), "0.10000000149011612"),
        (Type::Date, Value::Text("0044-03-15 BC"), "0044-03-15 BC"),
        (Type::Date, Value::Timestamp(i64::MAX), "infinity"),
        (Type::Instant { digits: 6 }, Value::Text("2024-03-10T02:30:00.5+05:30"), "2024-03-09 21:00:00.500000+00:00"),
        (Type::Interval { digits: 0 }, Value::Text("-838:59:59"), "-838:59:59"),
        (Type::Text { max_chars: Some(2) }, Value::Text("订单"), "订单"),
    ] {
        assert_eq!(stored(ty, value).unwrap(), expected, "{value:?} into {ty:?}");
    }
}

#[test]
fn anything_that_would_change_is_refused() {
    for (ty, value) in [
        (MONEY, Value::Text("1.005")),
        (MONEY, Value::Int(1000)),
        (MONEY, Value::Number("Infinity")),
        (WIDE, Value::Number("0.0001")),
        (Type::Numeric, Value::Text("1e999999999")),
        (Type::INT64, Value::Text("abc")),
        (Type::INT64, Value::Text("")),
        (Type::INT64, Value::Float64(1.5)),
        (Type::INT64, Value::UInt(u64::MAX)),
        (Type::Int { bits: 8, signed: false }, Value::Int(-1)),
        (Type::Bool, Value::Int(5)),
        (Type::Float64, Value::Int(9_007_199_254_740_993)),
        (Type::Float64, Value::Number("0.12345678901234567890123")),
        (Type::Float64, Value::Text("1e-999")),
        (Type::Float32, Value::Int(16_777_217)),
        (Type::Float32, Value::Float64(0.123_456_789_012)),
        (Type::Date, Value::Timestamp(1)),
        (Type::Date, Value::Text("03/04/2024")),
        (Type::Date, Value::Text("2023-02-29")),
        (Type::Date, Value::Int(8766)),
        (Type::Timestamp { digits: 0 }, Value::Timestamp(1)),
        (TIMESTAMP, Value::Text("2024-01-01 00:00:00.0000001")),
        (Type::Time { digits: 6 }, Value::Text("25:00:00")),
        (Type::Text { max_chars: Some(3) }, Value::Text("abc ")),
        (Type::TEXT, Value::Bytes(b"\xff")),
        (Type::Json, Value::Text("{")),
    ] {
        assert!(stored(ty, value).is_err(), "{value:?} passed into {ty:?}");
    }
}

#[test]
fn json_that_a_parsing_target_would_change_is_refused() {
    let into = |json, text| {
        let limits = Limits { json, ..Limits::default() };
        stored_in(Field { limits, ..Field::new("v", Type::Json, "json") }, Value::Text(text)).is_ok()
    };
    assert!(into(JsonStorage::Verbatim, r#"{"a":1,"a":2}"#));
    assert!(!into(JsonStorage::Parsed, r#"{"a":1,"b":{},"\u0061" :2}"#));
    assert!(into(JsonStorage::Parsed, r#"{"a":{"a":"a"},"é\"":[{"a":0.12345678901234567890123}]}"#));
    assert!(!into(JsonStorage::ParsedToDoubles, "[0.12345678901234567890123]"));
}

#[test]
fn a_refusal_names_row_column_value_and_fix() {
    let fields = vec![Field::new("shipped_on", Type::Date, "date"), Field::new("id", Type::INT64, "bigint")];
    let mut layout = Layout { key: vec![1], ..(*layout(fields)).clone() };
    let build = |layout: &Layout| {
        let mut builder = BatchBuilder::new(&Arc::new(layout.clone()), 1);
        builder.push(0, Value::Text("0000-00-00"));
        builder.push(1, Value::Int(4711));
        builder.end_row().and_then(|()| builder.finish())
    };
    assert_eq!(
        build(&layout).unwrap_err().to_string(),
        "cannot store 0000-00-00 in column `shipped_on` (date): the target has no such date\n  row: id = 4711\n  \
         help: set `zero_dates: to_null` on link `shop` to load such dates as NULL"
    );
    layout.policy.zero_dates = ZeroDates::ToNull;
    assert_eq!(build(&layout).unwrap().cells(&layout).unwrap()[0].get(0), Value::Null);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn text_reads_back_to_the_same_value(
        days in -2_000_000..2_000_000_000i32,
        micros in -200_000_000_000_000_000..i64::MAX,
        units in any::<i128>(),
        float in any::<f64>(),
        span in (any::<i32>(), any::<i32>(), -1_000_000_000_000_000..1_000_000_000_000_000i64),
        uuid in any::<[u8; 16]>(),
    ) {
        for (ty, value) in [
            (Type::Date, Value::Date(days)),
            (TIMESTAMP, Value::Timestamp(micros)),
            (Type::Instant { digits: 6 }, Value::Instant(micros)),
            (Type::Time { digits: 6 }, Value::Time(micros.rem_euclid(calendar::DAY))),
            (Type::Decimal { precision: 38, scale: 9 }, Value::Decimal { units: units / 2, scale: 9 }),
            (Type::Float64, Value::Float64(float)),
            (Type::Interval { digits: 6 }, Value::Interval(Interval { months: span.0, days: span.1, micros: span.2 })),
            (Type::Uuid, Value::Uuid(uuid)),
        ] {
            let text = value.to_string();
            prop_assert_eq!(&stored(ty, Value::Text(&text)).unwrap(), &text);
            prop_assert_eq!(&stored(Type::Any, value).unwrap(), &text);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(11), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn a_short_cut_stores_what_the_full_conversion_stores(
        units in prop_oneof![-200_000i64..200_000, any::<i64>()],
        scale in 0u8..4,
        text in "-?[0-9]{1,6}(\\.[0-9]{0,3})?|[0-9]{4}-[01][0-9]-[0-3][0-9]|[a \u{0}é\u{7f}]{0,20}",
    ) {
        let strict = Limits { no_nul: true, no_trailing_space: true, max_char: Some('\x7f'), ..Limits::default() };
        let decimal = Value::Decimal { units: units.into(), scale };
        let float = Value::Float64(decimal.to_string().parse().unwrap());
        let types = [MONEY, Type::Decimal { precision: 38, scale: 2 }, Type::Int { bits: 16, signed: true }, Type::Float64];
        for ty in types.into_iter().chain([Type::Date, Type::Timestamp { digits: 5 }, Type::Text { max_chars: Some(12) }]) {
            let layout = layout(vec![Field { limits: strict.clone(), ..Field::new("v", ty, "some type") }]);
            let times = [Value::Date(units as i32), Value::Timestamp(units)];
            for value in [Value::Int(units), decimal, float, Value::Text(&text)].into_iter().chain(times) {
                let [quick, full] = [BatchBuilder::push, BatchBuilder::push_rare].map(|push| {
                    let mut builder = BatchBuilder::new(&layout, 1);
                    push(&mut builder, 0, value);
                    builder.end_row().ok().map(|()| builder.finish().unwrap().arrow().unwrap().clone())
                });
                prop_assert_eq!(quick, full, "{:?} into {:?}", value, ty);
            }
        }
    }
}
