//! Reads a remote file in few requests, whether from end to end or at several places by turns, as Parquet does.
//!
//! Each place has a window of bytes, which grows while reading goes on from its end. The windows share one budget.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;

use super::backend::Ranges;
use super::net::{is_lost, locked};

const BUDGET: usize = 8 << 20;
const SMALLEST: usize = 32 << 10;
const FIRST: usize = 256 << 10;
const LARGEST: usize = 4 << 20;
/// Before each new connection.
const PAUSES: [Duration; 2] = [Duration::ZERO, Duration::from_millis(250)];

type Open = Box<dyn Fn() -> io::Result<Box<dyn Ranges>> + Send>;

struct Origin {
    open: Open,
    file: Option<Box<dyn Ranges>>,
}

impl Origin {
    /// Servers drop a reader that pauses, and the handoff's back-pressure is such a pause.
    fn fetch(&mut self, start: u64, length: usize) -> io::Result<Bytes> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let file = self.file.take().map_or_else(&self.open, Ok);
            match file.and_then(|mut file| Ok((file.fetch(start, length)?, file))) {
                Ok((bytes, file)) if bytes.len() == length => {
                    self.file = Some(file);
                    return Ok(bytes);
                }
                Ok(_) => {
                    return Err(io::Error::new(ErrorKind::InvalidData, "it was cut short while it was being read"));
                }
                Err(error) if is_lost(&error) => std::thread::sleep(pauses.next().ok_or(error)?),
                Err(error) => return Err(error),
            }
        }
    }
}

struct Window {
    start: u64,
    bytes: Bytes,
    /// [`Ahead::fetched`] when it was last read.
    used: u64,
    /// Where in `bytes` that read began.
    place: usize,
}

impl Window {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// Keeps what is read next. A copy, since a slice would hold on to the rest.
    fn shrink(&mut self, most: usize) {
        let next = &self.bytes[self.place..];
        self.bytes = Bytes::copy_from_slice(&next[..most.min(next.len())]);
        (self.start, self.place) = (self.start + self.place as u64, 0);
    }
}

pub struct Ahead {
    origin: Arc<Mutex<Origin>>,
    size: u64,
    /// The one that was read last comes last.
    windows: Vec<Window>,
    fetched: u64,
    /// Where the next window of a long run starts, and the thread that is fetching it.
    coming: Option<(u64, JoinHandle<io::Result<Bytes>>)>,
}

impl Ahead {
    pub fn new(size: u64, open: impl Fn() -> io::Result<Box<dyn Ranges>> + Send + 'static) -> Self {
        let origin = Arc::new(Mutex::new(Origin { open: Box::new(open), file: None }));
        Self { origin, size, windows: Vec::new(), fetched: 0, coming: None }
    }

    /// Up to `wanted` bytes from `at`. None means the end of the file.
    pub fn read(&mut self, at: u64, wanted: usize) -> io::Result<Bytes> {
        if at >= self.size || wanted == 0 {
            return Ok(Bytes::new());
        }
        let window = match self.windows.iter().position(|window| (window.start..window.end()).contains(&at)) {
            Some(index) => self.windows.remove(index),
            None => self.fetch(at, wanted)?,
        };
        let place = (at - window.start) as usize;
        let bytes = window.bytes.slice(place..);
        self.windows.push(Window { used: self.fetched, place, ..window });
        Ok(bytes.slice(..wanted.min(bytes.len())))
    }

    fn fetch(&mut self, at: u64, wanted: usize) -> io::Result<Window> {
        let continued = self.windows.iter().position(|window| window.end() == at);
        let before = continued.map(|index| self.windows.remove(index).bytes.len());
        // Those of an earlier row group would make the shares of this one smaller.
        self.windows.retain(|window| self.fetched - window.used < 2 * BUDGET as u64);
        let share = (BUDGET / (self.windows.len() + 1)).max(SMALLEST);
        let length = before.map_or(FIRST, |before| (before * 4).max(FIRST)).min(share).max(wanted).min(LARGEST);
        let limit = self.windows.iter().map(|window| window.start).filter(|start| *start > at).min();
        let length = (limit.unwrap_or(self.size) - at).min(length as u64) as usize;

        let bytes = match self.coming.take() {
            Some((start, thread)) if start == at => thread.join().map_err(|_| io::Error::other("its reader failed"))?,
            _ => locked(&self.origin).fetch(at, length),
        }?;
        self.fetched += bytes.len() as u64;
        let mut held = bytes.len() + self.windows.iter().map(|window| window.bytes.len()).sum::<usize>();
        // Columns come round in turn, so the window that has waited longest is the one that is needed next.
        for window in self.windows.iter_mut().filter(|window| window.bytes.len() > share) {
            if held > BUDGET {
                held -= window.bytes.len();
                window.shrink(share * 3 / 4);
                held += window.bytes.len();
            }
        }
        while held > BUDGET {
            held -= self.windows.remove(0).bytes.len();
        }
        let window = Window { start: at, bytes, used: self.fetched, place: 0 };
        if before.is_some() && window.bytes.len() == LARGEST && window.end() < self.size && self.windows.is_empty() {
            let (origin, start) = (self.origin.clone(), window.end());
            let length = (self.size - start).min(LARGEST as u64) as usize;
            self.coming =
                Some((start, std::thread::Builder::new().spawn(move || locked(&origin).fetch(start, length))?));
        }
        Ok(window)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: u64 = 48 << 20;

    /// Records the length of each request.
    struct Counted(Bytes, Arc<Mutex<Vec<usize>>>);

    impl Ranges for Counted {
        fn fetch(&mut self, start: u64, length: usize) -> io::Result<Bytes> {
            locked(&self.1).push(length);
            Ok(self.0.slice(start as usize..start as usize + length))
        }
    }

    #[test]
    fn columns_that_are_read_by_turns_take_few_requests_and_each_byte_about_once() {
        let content = Bytes::from(Vec::from_iter(0..251).repeat(SIZE as usize / 250));
        for (columns, most) in [(1, 15), (6, 60), (96, 1000)] {
            let (requests, page) = (Arc::new(Mutex::new(Vec::new())), 8 << 10);
            let (bytes, log) = (content.clone(), requests.clone());
            let mut ahead = Ahead::new(SIZE, move || Ok(Box::new(Counted(bytes.clone(), log.clone()))));
            let chunk = SIZE / columns;
            for start in (0..chunk).step_by(page).flat_map(|row| (0..columns).map(move |column| column * chunk + row)) {
                let (mut at, end) = (start as usize, start as usize + page);
                while at < end {
                    let bytes = ahead.read(at as u64, end - at).unwrap();
                    assert!(bytes == content[at..at + bytes.len()]);
                    at += bytes.len();
                }
                assert!(ahead.windows.iter().map(|window| window.bytes.len()).sum::<usize>() <= BUDGET);
            }
            let requests = locked(&requests);
            let (count, bytes) = (requests.len(), requests.iter().sum::<usize>());
            assert!(
                count <= most && bytes as u64 <= SIZE * 3 / 2,
                "{columns} columns: {count} requests, {bytes} bytes"
            );
        }
    }
}
