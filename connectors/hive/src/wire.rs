//! Thrift's values as a tree, so that a table goes back to the metastore with the fields that only that knows.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TStructIdentifier, TType,
};
use thrift::{ProtocolErrorKind, new_protocol_error};

const DEEPEST: u8 = 32;

#[derive(Debug, Clone)]
pub enum Wire {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    /// A list or a set, and the type of its items.
    Items(TType, TType, Vec<Wire>),
    Map(TType, TType, Vec<(Wire, Wire)>),
}

/// By field number.
#[derive(Debug, Clone, Default)]
pub struct Struct(pub BTreeMap<i16, Wire>);

pub type Properties = BTreeMap<String, String>;

impl From<&str> for Wire {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<Struct> for Wire {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

impl From<&Properties> for Wire {
    fn from(properties: &Properties) -> Self {
        let pairs = properties.iter().map(|(key, value)| (key.as_str().into(), value.as_str().into()));
        Self::Map(TType::String, TType::String, pairs.collect())
    }
}

impl<const N: usize> From<[(i16, Wire); N]> for Struct {
    fn from(fields: [(i16, Wire); N]) -> Self {
        Self(fields.into())
    }
}

impl Wire {
    pub fn texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> Self {
        Self::Items(TType::List, TType::String, texts.into_iter().map(|text| text.as_str().into()).collect())
    }

    pub fn structs(all: impl IntoIterator<Item = Struct>) -> Self {
        Self::Items(TType::List, TType::Struct, all.into_iter().map(Self::Struct).collect())
    }

    fn text(&self) -> String {
        if let Self::Bytes(bytes) = self { String::from_utf8_lossy(bytes).into() } else { String::new() }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::Items(kind, ..) => *kind,
            Self::Map(..) => TType::Map,
        }
    }

    /// The binary protocol ends nothing but a struct, and spells a set as it does a list.
    fn read(input: &mut dyn TInputProtocol, kind: TType, depth: u8) -> thrift::Result<Self> {
        let invalid = |why| Err(new_protocol_error(ProtocolErrorKind::InvalidData, why));
        Ok(match kind {
            _ if depth > DEEPEST => return invalid("values are nested too deeply"),
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::I8(input.read_i8()?),
            TType::I16 => Self::I16(input.read_i16()?),
            TType::I32 => Self::I32(input.read_i32()?),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => Self::Struct(Struct::read(input, depth + 1)?),
            TType::List | TType::Set => {
                let TListIdentifier { element_type, size } = input.read_list_begin()?;
                let items = (0..size).map(|_| Self::read(input, element_type, depth + 1));
                Self::Items(kind, element_type, items.collect::<Result<_, _>>()?)
            }
            TType::Map => {
                let TMapIdentifier { key_type, value_type, size } = input.read_map_begin()?;
                let [key, value] = [key_type, value_type].map(|kind| kind.unwrap_or(TType::String));
                let pairs =
                    (0..size).map(|_| Ok((Self::read(input, key, depth + 1)?, Self::read(input, value, depth + 1)?)));
                Self::Map(key, value, pairs.collect::<thrift::Result<_>>()?)
            }
            _ => return invalid("a value has an unknown type"),
        })
    }

    fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(flag) => out.write_bool(*flag),
            Self::I8(number) => out.write_i8(*number),
            Self::I16(number) => out.write_i16(*number),
            Self::I32(number) => out.write_i32(*number),
            Self::I64(number) => out.write_i64(*number),
            Self::Double(number) => out.write_double(*number),
            Self::Bytes(bytes) => out.write_bytes(bytes),
            Self::Struct(fields) => fields.write(out),
            Self::Items(_, kind, items) => {
                out.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Map(key, value, pairs) => {
                out.write_map_begin(&TMapIdentifier::new(*key, *value, pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| key.write(out).and_then(|()| value.write(out)))
            }
        }
    }
}

/// A field that is absent reads as empty.
impl Struct {
    pub fn read(input: &mut dyn TInputProtocol, depth: u8) -> thrift::Result<Self> {
        let mut fields = Self::default();
        loop {
            let TFieldIdentifier { field_type, id, .. } = input.read_field_begin()?;
            if field_type == TType::Stop {
                return Ok(fields);
            }
            fields.set(id.unwrap_or_default(), Wire::read(input, field_type, depth)?);
        }
    }

    pub fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        out.write_struct_begin(&TStructIdentifier::new(""))?;
        for (id, value) in &self.0 {
            out.write_field_begin(&TFieldIdentifier::new("", value.kind(), *id))?;
            value.write(out)?;
        }
        out.write_field_stop().and_then(|()| out.write_struct_end())
    }

    pub fn set(&mut self, id: i16, value: impl Into<Wire>) {
        self.0.insert(id, value.into());
    }

    pub fn text(&self, id: i16) -> String {
        self.0.get(&id).map(Wire::text).unwrap_or_default()
    }

    pub fn number(&self, id: i16) -> i32 {
        if let Some(Wire::I32(number)) = self.0.get(&id) { *number } else { 0 }
    }

    pub fn inner(&self, id: i16) -> Self {
        if let Some(Wire::Struct(inner)) = self.0.get(&id) { inner.clone() } else { Self::default() }
    }

    fn items(&self, id: i16) -> &[Wire] {
        if let Some(Wire::Items(.., items)) = self.0.get(&id) { items } else { &[] }
    }

    pub fn texts(&self, id: i16) -> Vec<String> {
        self.items(id).iter().map(Wire::text).collect()
    }

    pub fn structs(&self, id: i16) -> Vec<Self> {
        let inner = |item: &Wire| if let Wire::Struct(inner) = item { Some(inner.clone()) } else { None };
        self.items(id).iter().filter_map(inner).collect()
    }

    pub fn properties(&self, id: i16) -> Properties {
        let Some(Wire::Map(.., pairs)) = self.0.get(&id) else { return Properties::new() };
        pairs.iter().map(|(key, value)| (key.text(), value.text())).collect()
    }
}
