//! Writes nested values as JSON. Whoever writes an item puts a comma after it, and `close` takes the last one back.

use engine_contract::Value;

use super::text;

pub fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

fn string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a vector takes any string");
}

pub fn name(name: &str, out: &mut Vec<u8>) {
    string(name, out);
    out.push(b':');
}

/// Turns the JSON from `start` on into the name of a member.
pub fn into_name(start: usize, out: &mut Vec<u8>) {
    if out[start] == b'"' {
        return out.push(b':');
    }
    let key = out.split_off(start);
    name(text(&key), out);
}

pub fn scalar(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Text(text) => string(text, out),
        Value::Bool(_) | Value::Int(_) | Value::UInt(_) | Value::Decimal { .. } | Value::Number(_) => {
            value.write_text(out)
        }
        Value::Float32(number) if number.is_finite() => value.write_text(out),
        Value::Float64(number) if number.is_finite() => value.write_text(out),
        _ => {
            // The backslash of `\x` is the only character here that needs an escape.
            out.extend_from_slice(if matches!(value, Value::Bytes(_)) { b"\"\\" } else { b"\"" });
            value.write_text(out);
            out.push(b'"');
        }
    }
}
