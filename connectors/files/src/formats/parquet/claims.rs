//! Checks the counts in a footer, for which the `parquet` crate would allocate or recurse before it reads what they count.

use bytes::Bytes;

use crate::formats::panics::Fault;
use crate::store::Opened;

const DEEPEST: usize = 100;
const LONGEST_FIXED: u64 = 16 << 20;
const SHORT: &str = "its footer counts more than it holds";

/// The kinds of value in Thrift's compact encoding.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;

/// Field ids, from the top of the footer: a node of the schema's length and its children.
const FIXED_LENGTH: [u64; 2] = [2, 2];
const CHILDREN: [u64; 2] = [2, 5];

/// The footer's bytes. What is no plain footer at all is left to the crate, which names the cause.
pub fn checked_footer(file: &Opened) -> Result<Option<Bytes>, Fault> {
    let Some(end) = file.bytes().checked_sub(8) else { return Ok(None) };
    let tail = file.range(end, 8)?;
    let Some((length, b"PAR1")) = tail.split_first_chunk() else { return Ok(None) };
    let length = u32::from_le_bytes(*length);
    let Some(start) = end.checked_sub(length.into()) else { return Ok(None) };
    let footer = file.range(start, length as usize)?;
    Walk { rest: &footer, path: Vec::new(), open: Vec::new(), children: 0 }.value(STRUCT)?;
    Ok(Some(footer))
}

struct Walk<'a> {
    rest: &'a [u8],
    /// The ids of the fields that the walk is in.
    path: Vec<u64>,
    /// How many children are yet to come, for each group of the schema above the walk.
    open: Vec<u64>,
    /// Of the schema's node that is being read.
    children: u64,
}

type Walked<T = ()> = Result<T, &'static str>;

impl Walk<'_> {
    fn skip(&mut self, bytes: u64) -> Walked {
        self.rest = self.rest.get(bytes as usize..).ok_or(SHORT)?;
        Ok(())
    }

    fn byte(&mut self) -> Walked<u8> {
        self.rest.split_off_first().copied().ok_or(SHORT)
    }

    fn number(&mut self) -> Walked<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 127) << shift;
            if byte < 128 {
                return Ok(number);
            }
        }
        Err("a number in its footer has no end")
    }

    fn value(&mut self, kind: u8) -> Walked {
        match kind {
            TRUE | FALSE | BYTE => self.skip(1),
            DOUBLE => self.skip(8),
            BINARY => self.number().and_then(|length| self.skip(length)),
            I16..=I64 => {
                // The lowest bit is the sign.
                let size = self.number()? >> 1;
                if self.path == CHILDREN {
                    self.children = size;
                }
                (self.path != FIXED_LENGTH || size <= LONGEST_FIXED)
                    .then_some(())
                    .ok_or("a column of fixed length is over 16 MiB")
            }
            LIST | SET => {
                let head = self.byte()?;
                let count = if head >> 4 == 15 { self.number()? } else { u64::from(head >> 4) };
                // Each item takes a byte at least, so this ends with the footer.
                (0..count).try_for_each(|_| match head & 15 {
                    LIST | SET => Err("its footer has a list of lists"),
                    kind => self.value(kind),
                })
            }
            STRUCT => self.fields(),
            _ => Err("its footer has a value of an unknown kind"),
        }
    }

    fn fields(&mut self) -> Walked {
        if self.path.len() > DEEPEST {
            return Err("its footer nests too deeply");
        }
        let mut id = 0;
        while let head @ 1.. = self.byte()? {
            id = if head >> 4 == 0 { self.number()? >> 1 } else { id + u64::from(head >> 4) };
            self.path.push(id);
            // A field's header holds its truth.
            if !matches!(head & 15, TRUE | FALSE) {
                self.value(head & 15)?;
            }
            self.path.pop();
        }
        if self.path == CHILDREN[..1] { self.end_node() } else { Ok(()) }
    }

    fn end_node(&mut self) -> Walked {
        while self.open.pop_if(|left| *left == 0).is_some() {}
        self.open.last_mut().into_iter().for_each(|left| *left -= 1);
        self.open.push(std::mem::take(&mut self.children));
        match self.open.last() {
            Some(children) if *children > self.rest.len() as u64 => Err(SHORT),
            _ if self.open.len() > 3 * DEEPEST => Err("its columns nest more than 300 levels deep"),
            _ => Ok(()),
        }
    }
}
