//! Reads Hive's arrays, maps, structs and unions as JSON. Each level of nesting has a separator of its own.

use engine_contract::Value;
use engine_contract::value::decimal::Digits;

use crate::formats::hive_type::HiveType;
use crate::formats::scalars::json;
use crate::spec::HiveText;

const MOST_ITEMS: usize = 16_000_000;

impl HiveText {
    fn parts<'a>(&self, field: &'a [u8], level: usize) -> Option<Vec<&'a [u8]>> {
        let mut parts = Vec::new();
        self.split(field, (self.separators().nth(level)?, MOST_ITEMS), &mut parts);
        (parts.len() <= MOST_ITEMS).then_some(parts)
    }

    /// What stands before the first separator, and all that follows it.
    fn halves<'a>(&self, field: &'a [u8], level: usize) -> Option<(&'a [u8], Option<&'a [u8]>)> {
        let first = self.parts(field, level)?[0];
        Some((first, field.get(first.len() + 1..)))
    }

    /// A column is at level 1. `None` if the field is no value of the type.
    pub(super) fn write_json(
        &self,
        ty: &HiveType,
        field: Option<&[u8]>,
        level: usize,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let Some(field) = field.filter(|field| !self.is_null(field)) else {
            json::scalar(Value::Null, out);
            return Some(());
        };
        let items = || if field.is_empty() { Some(Vec::new()) } else { self.parts(field, level) };
        match ty {
            HiveType::Plain(ty) => match self.value(*ty, field, &mut Vec::new())? {
                Value::Number(text) => Digits::parse(text).map(|number| number.write(number.scale, out)).ok()?,
                value => json::scalar(value, out),
            },
            HiveType::Array(item) => {
                out.push(b'[');
                for part in items()? {
                    self.write_json(item, Some(part), level + 1, out)?;
                    out.push(b',');
                }
                json::close(out, b']');
            }
            HiveType::Map(entry) => {
                out.push(b'{');
                for part in items()? {
                    let ((key, value), start) = (self.halves(part, level + 1)?, out.len());
                    self.write_json(&entry[0], Some(key), level + 2, out)?;
                    json::into_name(start, out);
                    self.write_json(&entry[1], value, level + 2, out)?;
                    out.push(b',');
                }
                json::close(out, b'}');
            }
            HiveType::Struct(members) => {
                let parts = self.parts(field, level).filter(|parts| parts.len() <= members.len())?;
                out.push(b'{');
                for (at, (name, member)) in members.iter().enumerate() {
                    json::name(name, out);
                    self.write_json(member, parts.get(at).copied(), level + 1, out)?;
                    out.push(b',');
                }
                json::close(out, b'}');
            }
            HiveType::Union(choices) => {
                let (tag, value) = self.halves(field, level)?;
                let choice = choices.get(str::from_utf8(tag).ok()?.parse::<usize>().ok()?)?;
                self.write_json(choice, value, level + 1, out)?;
            }
        }
        Some(())
    }
}
