//! The records of the classes that Sqoop generates: for each column a byte that says NULL, and else its Java value.

use std::io;
use std::sync::Arc;

use arrow_schema::TimeUnit;
use engine_contract::value::calendar::DAY;
use engine_contract::value::decimal::Digits;
use engine_contract::{Error, Field, Layout, Notes, Refusal, Result, Type, Value};

use super::container::Container;
use super::wire::{self, array, write_sized};
use crate::formats::columns::positions;
use crate::formats::compression::invalid;
use crate::formats::declared::{finite_field, start_at};
use crate::formats::records::{Records, Rows, send_all};
use crate::formats::scalars::{self, Clock, Era, GREGORIAN_START, Scalar, nanos};
use crate::formats::{Outlet, Section};

const MILLIS_A_DAY: i64 = DAY / 1000;

/// The Java class that Sqoop gives a column.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Java {
    Boolean,
    Integer,
    Long,
    Float,
    Double,
    BigDecimal,
    String,
    Bytes,
    Date,
    Time,
    Timestamp,
}

impl Java {
    fn of(ty: Type) -> Self {
        match ty {
            Type::Bool => Self::Boolean,
            Type::Int { bits, signed } if bits + u8::from(!signed) <= 32 => Self::Integer,
            Type::Int { bits, signed } if bits + u8::from(!signed) <= 64 => Self::Long,
            Type::Int { .. } | Type::Decimal { .. } | Type::Numeric => Self::BigDecimal,
            Type::Float32 => Self::Float,
            Type::Float64 => Self::Double,
            Type::Bytes => Self::Bytes,
            Type::Date => Self::Date,
            Type::Time { .. } => Self::Time,
            Type::Timestamp { .. } | Type::Instant { .. } => Self::Timestamp,
            _ => Self::String,
        }
    }
}

/// A field, read far enough to know that it is one.
#[derive(Clone, Copy)]
enum Cell<'a> {
    Plain(Value<'a>),
    /// The digits, and the scale.
    Wide(&'a str, i64),
    Scaled(i64, i64),
    Nanos(i128, Clock),
    Time(i64),
    Days(i32),
}

fn cell<'a>(ty: Type, input: &mut &'a [u8]) -> io::Result<Cell<'a>> {
    let unfit = || invalid("a field is no value of its type");
    let flag = |input: &mut &[u8]| array(input).and_then(|[flag]| if flag < 2 { Ok(flag == 1) } else { Err(unfit()) });
    let long = |input: &mut &[u8]| array(input).map(i64::from_be_bytes);
    let int = |input: &mut &[u8]| array(input).map(i32::from_be_bytes);
    let sized =
        |input: &mut &'a [u8]| wire::short_length(input).and_then(|length| input.split_off(..length).ok_or_else(unfit));
    if flag(input)? {
        return Ok(Cell::Plain(Value::Null));
    }
    Ok(Cell::Plain(match Java::of(ty) {
        Java::Boolean => Value::Bool(flag(input)?),
        Java::Integer => Value::Int(int(input)?.into()),
        Java::Long => Value::Int(long(input)?),
        Java::Float => Value::Float32(f32::from_be_bytes(array(input)?)),
        Java::Double => Value::Float64(f64::from_be_bytes(array(input)?)),
        Java::String => sized(input).map(|bytes| str::from_utf8(bytes).map_or(Value::Bytes(bytes), Value::Text))?,
        Java::Bytes => {
            Value::Bytes(wire::length(input).and_then(|length| input.split_off(..length).ok_or_else(unfit))?)
        }
        Java::BigDecimal => match (int(input)?, flag(input)?) {
            (scale @ 0..=38, true) => Value::Decimal { units: long(input)?.into(), scale: scale as u8 },
            (scale, true) => return long(input).map(|units| Cell::Scaled(units, scale.into())),
            (scale, false) => return Ok(Cell::Wide(str::from_utf8(sized(input)?).map_err(|_| unfit())?, scale.into())),
        },
        Java::Date => {
            let millis = long(input)?;
            let days = i32::try_from(millis / MILLIS_A_DAY).ok().filter(|_| millis % MILLIS_A_DAY == 0);
            // Otherwise Sqoop ran in another zone than UTC, and a column of dates refuses this.
            return Ok(days.map_or(Cell::Nanos(i128::from(millis) * 1_000_000, Clock::Timestamp), Cell::Days));
        }
        Java::Time => return long(input).map(Cell::Time),
        Java::Timestamp => {
            // The nanoseconds repeat the milliseconds.
            let (millis, nanos) = (long(input)?, int(input)?);
            if nanos < 0 || i64::from(nanos) / 1_000_000 != millis.rem_euclid(1000) {
                return Err(unfit());
            }
            let clock = Clock::moment(matches!(ty, Type::Instant { .. }));
            return Ok(Cell::Nanos(i128::from(millis.div_euclid(1000)) * 1_000_000_000 + i128::from(nanos), clock));
        }
    }))
}

impl<'a> Cell<'a> {
    fn value(self, era: &Era, scratch: &'a mut Vec<u8>) -> Scalar<'a> {
        let (units, scale) = match self {
            Self::Plain(value) => return Ok(value),
            Self::Nanos(total, clock) => return clock.nanoseconds(total, Some(era), scratch),
            Self::Days(days) => return era.date(days).map(Value::Date),
            Self::Time(millis) => return Clock::Time.ticks(millis, TimeUnit::Millisecond, None, scratch),
            Self::Scaled(units, scale) => (units.to_string(), scale),
            Self::Wide(digits, scale) => (digits.into(), scale),
        };
        let number = Digits::parse(&format!("{units}e{}", -scale)).map_err(|why| (Value::Number("a decimal"), why))?;
        scratch.clear();
        number.write(number.scale, scratch);
        Ok(Value::Number(scalars::text(scratch)))
    }
}

/// Whether a record holds just these columns.
pub fn fits(types: &[Type], record: &[u8]) -> bool {
    split(types, record, &mut Vec::new()).is_ok()
}

/// On failure, the number of columns that fitted.
fn split<'a>(types: &[Type], mut record: &'a [u8], cells: &mut Vec<Cell<'a>>) -> Result<(), usize> {
    cells.clear();
    for ty in types {
        cells.push(cell(*ty, &mut record).map_err(|_| cells.len())?);
    }
    if record.is_empty() { Ok(()) } else { Err(cells.len()) }
}

pub async fn read(
    container: &Container,
    columns: &[(String, Type)],
    section: Option<Section>,
    layout: &Arc<Layout>,
    out: &mut dyn Outlet,
    notes: &Notes,
) -> Result<()> {
    let (names, types): (Vec<_>, Vec<_>) = columns.iter().cloned().unzip();
    let own = Vec::from_iter(names.iter().map(String::as_str));
    let positions = positions(&container.file, &own, layout.columns.iter().map(|column| &*column.name))?;
    let (layout, era) = (layout.clone(), Arc::new(Era::julian()));
    let shared = era.clone();
    let batches = container.work(section, move |chunk| {
        let (mut rows, mut cells, mut scratch) = (Rows::new(&layout, &chunk.place, chunk.rows.len()), vec![], vec![]);
        for record in chunk.rows() {
            if let Err(fitted) = split(&types, record, &mut cells) {
                let at = names
                    .get(fitted)
                    .map_or("it goes on after the last column".into(), |name| format!("at `{name}` or before it"));
                let fix = "list every column in its order, with its type in Sqoop's class: `int` for integers of up to \
                           32 bits, `bigint`, `float`, `double`, `decimal(p,s)`, `date`, `timestamp`, `string`";
                rows.malformed(Error::new(format!("a record does not match `from.schema`: {at}")).help(fix), record)?;
                continue;
            }
            for (column, position) in positions.iter().enumerate() {
                scalars::push(&mut rows.builder, column, cells[*position].value(&shared, &mut scratch));
            }
            rows.end_row()?;
        }
        rows.finish()
    });
    send_all(batches, out).await?;
    era.report(notes);
    Ok(())
}

/// What a column of a record can hold.
pub fn field(name: &str, ty: Type) -> Field {
    let mut field = finite_field(name, if let Type::Time { .. } = ty { Type::Time { digits: 3 } } else { ty });
    // `verify` reads the type back from its name.
    let native = field.native.clone();
    start_at(GREGORIAN_START, &mut field);
    Field { native, ..field }
}

pub fn write(ty: Type, value: Value<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
    out.push(matches!(value, Value::Null).into());
    let timestamp = |seconds: i64, nanos: i64, out: &mut Vec<u8>| {
        out.extend((seconds * 1000 + nanos / 1_000_000).to_be_bytes());
        out.extend((nanos as i32).to_be_bytes());
    };
    match (Java::of(ty), value) {
        (_, Value::Null) => {}
        (_, Value::Bool(flag)) => out.push(flag.into()),
        (Java::Integer, Value::Int(number)) => out.extend((number as i32).to_be_bytes()),
        (Java::Long, Value::Int(number)) => out.extend(number.to_be_bytes()),
        (_, Value::Float32(number)) => out.extend(number.to_be_bytes()),
        (_, Value::Float64(number)) => out.extend(number.to_be_bytes()),
        (_, Value::UInt(number)) => decimal(number.into(), 0, out),
        (_, Value::Decimal { units, scale }) => decimal(units, scale.into(), out),
        (_, Value::Number(digits)) => {
            let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
            let units = [whole, fraction].concat();
            match units.parse() {
                Ok(units) => decimal(units, fraction.len(), out),
                Err(_) => wide_decimal(&units, fraction.len(), out),
            }
        }
        (_, Value::Bytes(bytes)) => {
            out.extend((bytes.len() as u32).to_be_bytes());
            out.extend_from_slice(bytes);
        }
        (_, Value::Date(days)) => out.extend((i64::from(days) * MILLIS_A_DAY).to_be_bytes()),
        (_, Value::Time(micros)) => out.extend((micros / 1000).to_be_bytes()),
        (_, Value::Timestamp(micros) | Value::Instant(micros)) => {
            timestamp(micros.div_euclid(1_000_000), micros.rem_euclid(1_000_000) * 1000, out)
        }
        (Java::Timestamp, Value::Text(text)) => {
            let total = nanos::read(text, false, &mut String::new()).ok_or(Refusal::OutOfRange)?;
            timestamp(total.div_euclid(1_000_000_000), total.rem_euclid(1_000_000_000), out);
        }
        (_, Value::Text(text)) => write_sized(text.as_bytes(), out),
        (_, other) => write_sized(other.to_string().as_bytes(), out),
    }
    Ok(())
}

fn decimal(units: i128, scale: usize, out: &mut Vec<u8>) {
    if units.unsigned_abs() >= i64::MAX as u128 {
        return wide_decimal(&units.to_string(), scale, out);
    }
    out.extend((scale as u32).to_be_bytes());
    out.push(1);
    out.extend((units as i64).to_be_bytes());
}

fn wide_decimal(units: &str, scale: usize, out: &mut Vec<u8>) {
    out.extend((scale as u32).to_be_bytes());
    out.push(0);
    write_sized(units.as_bytes(), out);
}
