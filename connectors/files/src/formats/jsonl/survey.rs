//! Reads all the files to find their keys, and the type of each.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use engine_contract::value::decimal::Digits;
use engine_contract::{Error, Result, Type};

use super::Input;
use super::objects::{self, Lone, Member, Object};
use super::tokens::{self, Kind};
use crate::formats::Section;
use crate::formats::text::types::{self, Extent, MOMENT, TIME};
use crate::formats::text::{Body, Chunk, Faults, Rows, Surveyed, at_line};
use crate::pipeline::Pipeline;

/// More keys than this are data, such as ids, and not the names of columns.
const MOST_KEYS: usize = 10_000;

const BOOL: u8 = 1;
const NUMBER: u8 = 2;
const STRING: u8 = 4;
const NESTED: u8 = 8;
/// Beside the flags of [`types`]: a string that stands for a number which JSON lacks.
const NOT_FINITE: u8 = 16;

#[derive(Debug, Clone, Copy)]
struct Evidence {
    /// The kinds of value that were met.
    kinds: u8,
    /// What every string so far could be.
    strings: u8,
    numbers: Extent,
    not_finite: bool,
}

impl Default for Evidence {
    fn default() -> Self {
        Self { kinds: 0, strings: MOMENT | TIME | NOT_FINITE, numbers: Extent::default(), not_finite: false }
    }
}

impl Evidence {
    #[inline(always)]
    fn observe(&mut self, Member { kind, text, .. }: &Member<'_>, scratch: &mut String) {
        self.kinds |= match kind {
            Kind::Null => 0,
            Kind::Bool => BOOL,
            Kind::Nested => NESTED,
            // It has no more digits than one before it, and no doubt about its range.
            Kind::Integer if text.len() <= self.numbers.whole.min(self.numbers.digits).min(18) as usize => NUMBER,
            Kind::Integer | Kind::Fraction => {
                self.numbers.merge(plain_extent(text));
                NUMBER
            }
            Kind::Scientific => {
                self.numbers.merge(scientific_extent(text));
                NUMBER
            }
            Kind::NotFinite => {
                self.not_finite = true;
                NUMBER
            }
            Kind::Plain | Kind::Escaped => {
                if self.strings != 0 {
                    let text =
                        if *kind == Kind::Plain { Some(tokens::inside(text)) } else { tokens::unescape(text, scratch) };
                    self.strings &= text.map_or(0, could_be);
                }
                STRING
            }
        };
    }

    fn merge(&mut self, other: &Self) {
        self.kinds |= other.kinds;
        self.strings &= other.strings;
        self.numbers.merge(other.numbers);
        self.not_finite |= other.not_finite;
    }

    fn ty(&self) -> Type {
        // Unlike the digits in a CSV cell, these are known to be numbers.
        let Extent { digits, marked, beyond_int64, .. } = self.numbers;
        let numbers = Extent { digits: digits.max(1), marked: marked || beyond_int64, ..self.numbers };
        match self.kinds {
            0 => Type::TEXT,
            BOOL => Type::Bool,
            NUMBER => numbers.ty(self.not_finite),
            STRING => types::timed(self.strings).unwrap_or(Type::TEXT),
            kinds if kinds == NUMBER | STRING && self.strings & NOT_FINITE != 0 => numbers.ty(true),
            _ => Type::Json,
        }
    }
}

#[inline(always)]
fn could_be(text: &str) -> u8 {
    match types::iso_moment(text) {
        0 if types::is_time(text) => TIME,
        0 if tokens::NOT_FINITE.contains(&text) => NOT_FINITE,
        moment => moment,
    }
}

#[inline(always)]
fn plain_extent(text: &str) -> Extent {
    let bytes = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let point = bytes.iter().rposition(|byte| *byte == b'.');
    let scale = point.map_or(0, |point| bytes.len() - point - 1);
    let whole = point.unwrap_or(bytes.len()) - usize::from(bytes[0] == b'0');
    let zeros = if whole == 0 { bytes.iter().skip(2).take_while(|digit| **digit == b'0').count() } else { 0 };
    Extent {
        whole: whole as u32,
        scale: scale as u32,
        digits: (whole + scale - zeros) as u32,
        marked: point.is_some(),
        beyond_int64: whole > 18 && text.parse::<i64>().is_err(),
        ..Extent::default()
    }
}

#[inline(never)]
fn scientific_extent(text: &str) -> Extent {
    let in_a_double = |number: &Digits| number.whole_digits() <= 309 && number.scale <= 340;
    let number = Digits::parse(text).ok().filter(in_a_double);
    let sizes = number.map(|number| [number.whole_digits(), number.scale, number.digits.len() as i64]);
    let [whole, scale, digits] = sizes.map_or([u32::MAX; 3], |sizes| sizes.map(|size| size as u32));
    Extent { whole, scale, digits, exponent: true, ..Extent::default() }
}

/// The same for keys that differ only in case or in the spaces around them.
fn folded(key: &str) -> String {
    key.trim().to_lowercase()
}

/// What one chunk shows.
struct Found {
    tally: Tally,
    section: Section,
    flaw: Option<Error>,
}

/// The keys of a chunk. Positions are those of [`Object::keys`].
#[derive(Default)]
struct Tally {
    evidence: Vec<Evidence>,
    met: Vec<bool>,
    /// In the order of their first appearance.
    order: Vec<(usize, String)>,
    folded: HashSet<String>,
    /// The folded keys of which one object has two spellings.
    apart: HashSet<String>,
    scratch: String,
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, object: &Object<'_, '_>, typed: bool) {
        if object.reshaped {
            self.meet(object);
        }
        if !typed {
            object.members.iter().for_each(|member| self.evidence[member.key].observe(member, &mut self.scratch));
        }
    }

    #[inline(never)]
    fn meet(&mut self, object: &Object<'_, '_>) {
        self.evidence.resize(object.keys.len(), Evidence::default());
        self.met.resize(object.keys.len(), false);
        for Member { key, .. } in object.members {
            if !std::mem::replace(&mut self.met[*key], true) {
                self.order.push((*key, object.keys[*key].clone()));
                self.folded.insert(folded(&object.keys[*key]));
            }
        }
        if self.folded.len() < self.order.len() {
            let mut own = HashSet::new();
            let all = object.members.iter().map(|member| folded(&object.keys[member.key]));
            self.apart.extend(all.filter_map(|key| own.replace(key)));
        }
    }
}

fn survey_chunk(body: &Body, chunk: &Chunk, typed: bool) -> Result<Found> {
    let (mut faults, text) = Faults::new(body, chunk, None);
    let mut tally = Tally::default();
    objects::each(body, &text, &mut faults, |object, _| {
        tally.add(&object, typed);
        Ok(())
    })?;
    Ok(Found { tally, section: chunk.section(), flaw: faults.first })
}

type Columns = Vec<(String, Type)>;

/// The keys of all the objects so far.
#[derive(Default)]
pub struct Keys {
    keys: Vec<(String, Evidence)>,
    positions: HashMap<String, usize>,
    apart: HashSet<String>,
}

impl Keys {
    fn merge(&mut self, tally: Tally) -> Result<()> {
        for (at, key) in tally.order {
            let position = *self.positions.entry(key.clone()).or_insert(self.keys.len());
            match self.keys.get_mut(position) {
                Some((_, all)) => all.merge(&tally.evidence[at]),
                None => self.keys.push((key, tally.evidence[at])),
            }
        }
        self.apart.extend(tally.apart);
        if self.keys.len() > MOST_KEYS {
            return Err(Error::new(format!("the objects have over {MOST_KEYS} different keys, and each is a column"))
                .help("put keys that are data, such as ids, into a nested object"));
        }
        Ok(())
    }

    /// Takes objects that each come by themselves, and passes over what is none.
    pub fn observe<'a>(&mut self, texts: impl Iterator<Item = &'a str>, typed: bool) -> Result<()> {
        let (mut parser, mut tally) = (Lone::default(), Tally::default());
        for text in texts {
            parser.parse(text).iter().for_each(|object| tally.add(object, typed));
        }
        self.merge(tally)
    }

    /// Spellings of a key are one column, unless an object has two of them. Also returns the keys that are not spelled
    /// as their column.
    pub fn columns(self) -> (Columns, Arc<HashMap<String, String>>) {
        let (mut columns, mut positions, mut renamed) =
            (Vec::<(String, Evidence)>::new(), HashMap::new(), HashMap::new());
        for (key, evidence) in self.keys {
            let is_apart = self.apart.contains(&folded(&key));
            let position =
                if is_apart { columns.len() } else { *positions.entry(folded(&key)).or_insert(columns.len()) };
            if position == columns.len() {
                let name = if is_apart { &key } else { key.trim() };
                let name = if name.is_empty() { format!("column_{}", position + 1) } else { name.into() };
                columns.push((name, Evidence::default()));
            }
            let (name, all) = &mut columns[position];
            all.merge(&evidence);
            if *name != key {
                renamed.insert(key, name.clone());
            }
        }
        (columns.into_iter().map(|(name, evidence)| (name, evidence.ty())).collect(), Arc::new(renamed))
    }
}

/// Returns the columns, and tells each input which of them its keys fill. With `typed`, all are text.
pub async fn survey(inputs: &mut [Input], typed: bool) -> Result<Columns> {
    let shared = Vec::from_iter(inputs.iter().cloned().map(Arc::new));
    let mut chunks = Pipeline::start(move |feed| {
        shared.iter().enumerate().try_for_each(|(at, input)| {
            input.chunks(None, |chunk| {
                let input = input.clone();
                feed.submit(chunk.bytes.len(), move || Ok((at, survey_chunk(&input.body, &chunk, typed)?)))
            })
        })
    });
    let mut keys = Keys::default();
    let mut surveyed = Vec::from_iter(inputs.iter().map(|_| Surveyed::default()));
    while let Some((at, found)) = chunks.next().await? {
        keys.merge(found.tally).map_err(|error| at_line(error, &inputs[at].body.file, found.section.first))?;
        surveyed[at].sections.push(found.section);
        surveyed[at].flaw = surveyed[at].flaw.take().or(found.flaw);
    }
    let (columns, renamed) = keys.columns();
    for (input, surveyed) in inputs.iter_mut().zip(surveyed) {
        (input.body.surveyed, input.renamed) = (Arc::new(surveyed), renamed.clone());
    }
    Ok(columns)
}
