//! Works out from the top of a file its delimiter, its header and where its rows begin.
//!
//! A wrong choice cannot shift a column, since every row is later checked against the header. A line is taken for a
//! title only on good evidence, and is reported.

use std::cmp::Reverse;
use std::io::Read;

use engine_contract::{Error, Notes, Result, Value};

use super::numbers::Spelling;
use super::records::{Cell, Flaw, Records, Syntax, is_empty_row};
use super::{Input, Settings};
use crate::formats::text::{Body, LONGEST_ROW, Packing, at_line, unreadable};
use crate::spec::Codec;
use crate::store::Stored;

pub const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_BYTES: usize = 64 << 10;
const SAMPLE_ROWS: usize = 100;
const MOST_TITLES: usize = 12;

struct Row<'a> {
    cells: Vec<Cell<'a>>,
    start: usize,
    end: usize,
    after_blank: bool,
}

impl Row<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.text.trim().is_empty()).count()
    }

    fn has_number(&self) -> bool {
        let numeric = |text: &str| {
            text.contains(|next: char| next.is_ascii_digit())
                && text.bytes().all(|byte| b"0123456789 .,:/-".contains(&byte))
        };
        self.cells.iter().any(|cell| numeric(cell.text))
    }

    /// A space follows each delimiter, unless a quote does.
    fn is_spaced(&self) -> bool {
        let mut bare = self.cells.iter().skip(1).filter(|cell| cell.is_bare()).peekable();
        bare.peek().is_some() && bare.all(|cell| cell.text.starts_with(' '))
    }

    /// As a spreadsheet saves a title: a cell or two in any column, padded with delimiters to the table's width.
    fn is_padded(&self) -> bool {
        self.cells.last().is_some_and(|cell| cell.text.is_empty())
    }
}

/// The top of a file, as one delimiter would have it.
struct Reading<'a> {
    syntax: Syntax,
    /// Without the empty ones.
    rows: Vec<Row<'a>>,
    flaw: Option<(usize, Flaw)>,
    /// The rows above the header.
    titles: usize,
}

impl<'a> Reading<'a> {
    fn new(text: &'a str, from: usize, syntax: Syntax, find_titles: bool) -> Self {
        let mut reading = Self { syntax, rows: Vec::new(), flaw: None, titles: 0 };
        let (mut records, mut cells, mut after_blank) = (Records::new(text, syntax), Vec::new(), false);
        records.at = from;
        while reading.rows.len() < SAMPLE_ROWS && reading.flaw.is_none() {
            let start = records.at;
            match records.next(&mut cells) {
                Ok(false) => break,
                Ok(true) if is_empty_row(&cells, usize::MAX) => after_blank = true,
                Ok(true) => {
                    reading.rows.push(Row { cells: cells.clone(), start, end: records.at, after_blank });
                    after_blank = false;
                }
                Err(flaw) => reading.flaw = Some((start, flaw)),
            }
        }
        if find_titles {
            let mut counts = 1..reading.rows.len().min(MOST_TITLES + 1);
            reading.titles = counts.find(|count| reading.are_titles(*count)).unwrap_or(0);
        }
        reading
    }

    fn are_titles(&self, count: usize) -> bool {
        let (above, header, below) = (&self.rows[..count], &self.rows[count], &self.rows[count + 1..]);
        let width = header.cells.len();
        let is_title =
            |row: &Row<'_>| row.cells.len() < width || (row.is_padded() && row.filled() * 2 <= header.filled());
        let single = above.iter().all(|row| row.filled() == 1);
        let contrast = below.iter().any(Row::has_number);
        let evidence = header.after_blank || (contrast && (single || count == 1)) || (single && width > 2);
        let fitting = below.iter().filter(|row| row.cells.len() == width).count();
        header.filled() >= 2
            && !header.has_number()
            && above.iter().all(is_title)
            && evidence
            && fitting * 2 >= below.len()
    }

    fn width(&self) -> usize {
        self.rows.get(self.titles).map_or(0, |row| row.cells.len())
    }

    fn is_spaced(&self) -> bool {
        self.rows.len() > self.titles + 1 && self.rows[self.titles..].iter().all(Row::is_spaced)
    }

    fn is_all_quoted(&self) -> bool {
        self.rows[self.titles..].iter().all(|row| !row.cells.iter().any(Cell::is_bare))
    }

    fn is_even(&self) -> bool {
        self.rows.iter().skip(self.titles).all(|row| row.cells.len() == self.width())
    }

    /// One cell above a table of only text, which may as well be a column whose values hold the delimiter.
    fn may_have_title(&self) -> bool {
        let [_, header, rest @ ..] = &self.rows[..] else { return false };
        let is_like_header = |row: &Row<'_>| row.cells.len() == header.cells.len();
        header.filled() > 1 && !header.has_number() && !rest.is_empty() && rest.iter().all(is_like_header)
    }

    /// Higher is more likely.
    fn rank(&self) -> (bool, bool, Reverse<usize>, usize) {
        (self.width() > 1, self.is_even() && self.flaw.is_none(), Reverse(self.titles), self.width())
    }
}

/// `None` for a file with nothing in it.
pub fn sniff(file: Stored, codec: &Codec, notes: &Notes) -> Result<Option<Input>> {
    let settings = Settings::new(&codec.csv)?;
    let packing = match settings.page {
        Some(page) => Packing::of_page(codec.compression, page),
        None => Packing::of(&file, codec.compression, settings.encoding)?,
    };
    let (mut reader, mut bytes) = (packing.open(&file, 0)?, Vec::new());
    loop {
        let wanted = SAMPLE_BYTES.max(bytes.len());
        let read = reader.by_ref().take(wanted as u64).read_to_end(&mut bytes);
        let syntax = Syntax { delimiter: b',', quote: settings.quote, newline: newline(&bytes, settings.quote) };
        let located = |error, offset: usize| at_line(error, &file, 1 + syntax.lines(&bytes[..offset]));
        let ended = read.map_err(|error| located(unreadable(error), bytes.len()))? < wanted;
        let last_try = ended || bytes.len() >= LONGEST_ROW;
        let whole = if ended { bytes.len() } else { memchr::memrchr(syntax.newline, &bytes).map_or(0, |at| at + 1) };
        let (text, invalid) = packing.text(&bytes[..whole]);
        let text = &*text;

        let (from, announced) = preamble(text, syntax.newline, &settings);
        let find_titles = settings.header && settings.skip_rows.is_none();
        let given = settings.delimiter.or(announced);
        let delimiters = given.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref).iter();
        let delimiters = delimiters.filter(|delimiter| **delimiter != settings.quote);
        let reading = |&delimiter| Reading::new(text, from, Syntax { delimiter, ..syntax }, find_titles);
        let mut readings: Vec<Reading<'_>> = delimiters.map(reading).collect();
        for reading in readings.iter_mut().filter(|_| !last_try) {
            // The sample may end inside a quoted field.
            reading.flaw.take_if(|(_, flaw)| *flaw == Flaw::Unclosed);
        }
        // Where no delimiter is in sight, the first reading stays first.
        readings.sort_by_key(|reading| Reverse(Some(reading.rank()).filter(|(split, ..)| *split)));
        let best = &readings[0];
        // A row below the header may be a reject.
        let heading = best.rows.get(best.titles).map_or(whole, |first| if settings.header { first.end } else { 0 });
        if let Some(offset) = invalid.first().filter(|offset| **offset < heading) {
            return Err(located(packing.invalid(), *offset));
        }
        if let Some((offset, flaw)) = best.flaw.filter(|_| best.rows.is_empty()) {
            return Err(located(flaw.into(), offset));
        }
        let Some(first) = best.rows.get(best.titles) else {
            match (ended, last_try) {
                (true, _) => return Ok(None),
                (_, true) => return Err(located(Error::new("the first row has no end"), from)),
                _ => continue,
            }
        };
        if let Some(rival) = readings.get(1).filter(|rival| best.width() > 1 && rival.rank() == best.rank()) {
            let [one, other] = [best, rival].map(|reading| char::from(reading.syntax.delimiter));
            let error = Error::new(format!("the delimiter could be {one:?} or {other:?}")).help("set `csv.delimiter`");
            return Err(located(error, first.start));
        }
        let is_in_doubt = find_titles && given.is_none() && best.width() == 1 && best.is_even();
        if let Some(rival) = readings.iter().find(|rival| is_in_doubt && rival.may_have_title()) {
            let (path, delimiter) = (file.path.display(), char::from(rival.syntax.delimiter));
            notes.warn(format!(
                "`{path}`: read as one column, though {delimiter:?} splits all other lines evenly; \
                 if the first is a title, set `csv.skip_rows: 1`"
            ));
        }
        let names = names(best, first, &settings).map_err(|error| located(error, first.start))?;
        if best.titles > 0 {
            notes.warn(format!(
                "`{}`: took line {} as the header, and passed over the title {}; `csv.skip_rows` overrides this",
                file.path.display(),
                1 + syntax.lines(&bytes[..first.start]),
                Value::Text(text[best.rows[0].start..best.rows[0].end].trim()).shown(),
            ));
        }
        for doubt in doubts(best, first, codec.csv.header.is_some()) {
            notes.warn(format!("`{}`: {doubt}", file.path.display()));
        }
        let start = if settings.header { first.end } else { from };
        return Ok(Some(Input {
            options: codec.csv.clone(),
            syntax: best.syntax,
            crlf: text[..first.end].ends_with("\r\n"),
            width: first.cells.len(),
            blank_is_null: best.is_spaced() || best.is_all_quoted(),
            spellings: vec![settings.decimal.map_or(Spelling::Plain, Spelling::Marked); names.len()],
            names,
            body: Body::new(file, packing, syntax.newline, (start as u64, 1 + syntax.lines(&bytes[..start]))),
        }));
    }
}

/// What is read as it stands, and may not be what the user meant.
fn doubts(reading: &Reading<'_>, first: &Row<'_>, header_given: bool) -> impl Iterator<Item = &'static str> {
    let checks = [
        (!header_given && first.has_number(), "the header holds a number; set `csv.header` to say whether it is one"),
        (reading.is_spaced(), "a space follows each delimiter, and text columns keep it"),
    ];
    checks.into_iter().filter_map(|(found, doubt)| found.then_some(doubt))
}

/// What the first line ends in.
fn newline(bytes: &[u8], quote: u8) -> u8 {
    let mut quoted = false;
    let first = bytes.iter().position(|byte| {
        quoted ^= *byte == quote;
        !quoted && matches!(byte, b'\r' | b'\n')
    });
    let after = first.and_then(|at| bytes[at..].iter().find(|byte| **byte != b'\r'));
    if after.is_some_and(|byte| *byte != b'\n') { b'\r' } else { b'\n' }
}

/// Passes over a byte-order mark, `skip_rows` and Excel's `sep=;`. Returns the offset, and the delimiter announced.
fn preamble(text: &str, newline: u8, settings: &Settings) -> (usize, Option<u8>) {
    let mut from = text.len() - text.trim_start_matches('\u{feff}').len();
    let mut lines = text[from..].split_inclusive(char::from(newline));
    from += lines.by_ref().take(settings.skip_rows.unwrap_or(0) as usize).map(str::len).sum::<usize>();
    let line = lines.next().unwrap_or_default();
    let bare = line.trim_end_matches(['\r', '\n']);
    // Excel takes it in quotes too. It could then be a value, or the name of the only column.
    let unquoted = bare.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let is_used = |inner: &&str| {
        lines
            .next()
            .zip(inner.chars().last())
            .is_some_and(|(next, last)| next.split('"').step_by(2).any(|bare| bare.contains(last)))
    };
    let unquoted = unquoted.filter(|_| settings.header).filter(is_used);
    match unquoted.unwrap_or(bare).strip_prefix("sep=").map(str::as_bytes) {
        Some(&[delimiter]) if !delimiter.is_ascii_alphanumeric() => (from + line.len(), Some(delimiter)),
        _ => (from, None),
    }
}

fn names(reading: &Reading<'_>, first: &Row<'_>, settings: &Settings) -> Result<Vec<String>> {
    let numbered = |at: usize| format!("column_{}", at + 1);
    if !settings.header {
        return Ok((0..first.cells.len()).map(numbered).collect());
    }
    if first.cells.iter().any(|cell| cell.text.contains('\0')) {
        return Err(Error::new("the header holds NUL bytes").help("set `csv.encoding`, such as `utf-16le`"));
    }
    let table = &reading.rows[reading.titles..];
    let used = |at: &usize| table.iter().any(|row| row.cells.get(*at).is_some_and(|cell| !cell.is_void()));
    let count = (0..first.cells.len()).rfind(used).map_or(1, |last| last + 1);
    if settings.skip_rows.is_none() && first.is_padded() && first.filled() * 2 <= count {
        return Err(Error::new("the first row names few of the columns, so it may be a title")
            .help("set `csv.skip_rows` to the number of lines above the header, which may be 0"));
    }
    let name = |(at, cell): (usize, &Cell<'_>)| {
        let name = cell.content(settings.quote, &mut String::new()).to_owned();
        let name = if cell.is_bare() { name.trim() } else { &name };
        if name.is_empty() { numbered(at) } else { name.to_owned() }
    };
    Ok(first.cells[..count].iter().enumerate().map(name).collect())
}
