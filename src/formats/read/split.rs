//! Cuts a file of JSON into its conversations while it is read, so that only one is held at a time.
//!
//! The file is a list, JSON Lines, or objects one after another.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::Path;

use crate::json::scan;
use crate::{Error, Json, Result, limits};

/// A longer piece of a file on disk is measured before it is held, so that refusing it takes no memory.
const UNMEASURED: usize = 16 << 20;
/// LibreChat nests each message in the one before, so a file may be far deeper than a record.
const DEEPEST: usize = 1 << 20;

/// The text of one conversation, which may be damaged.
pub(super) struct Piece {
    /// In a file of several, the number of its line or element.
    pub(super) position: Option<(&'static str, usize)>,
    /// How many lines of the file come before it, unless its position says so.
    pub(super) lines_before: usize,
    pub(super) bytes: Result<Vec<u8>>,
}

impl Piece {
    pub(super) fn failed(error: Error) -> Self {
        Self { position: None, lines_before: 0, bytes: Err(error) }
    }

    pub(super) fn json(&self) -> Result<Json> {
        let bytes = self.bytes.as_ref().map_err(Error::clone)?;
        Json::from_wrapped(bytes, DEEPEST).map_err(|error| match error {
            Error::InvalidJson { line, column, reason } => {
                Error::InvalidJson { line: line + self.lines_before, column, reason }
            }
            other => other,
        })
    }
}

pub(super) type Emit<'a> = &'a mut dyn FnMut(Piece) -> ControlFlow<()>;

pub(super) struct Splitter<'a> {
    reader: Box<dyn BufRead + 'a>,
    path: &'a Path,
    /// Whether the bytes can be read again from `path`.
    is_on_disk: bool,
    offset: u64,
    lines: usize,
}

impl<'a> Splitter<'a> {
    pub(super) fn new(reader: impl Read + 'a, path: &'a Path, is_on_disk: bool) -> Self {
        let reader = Box::new(io::BufReader::with_capacity(1 << 17, reader));
        Self { reader, path, is_on_disk, offset: 0, lines: 0 }
    }

    /// An error that keeps the rest from being read is the last piece.
    pub(super) fn run(mut self, emit: Emit<'_>) -> ControlFlow<()> {
        self.split(emit).unwrap_or_else(|error| emit(Piece::failed(error)))
    }

    fn split(&mut self, emit: Emit<'_>) -> Result<ControlFlow<()>> {
        if self.skip(|byte| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(&byte))?
            == Some(b'[')
        {
            return self.values(emit);
        }
        // It is JSON Lines if one of its first two lines is a whole object, so a damaged first line costs no other.
        let (before, mut start, mut is_lines) = ((self.offset, self.lines), Vec::new(), false);
        for _ in 0..2 {
            let line = self.line()?;
            is_lines = line.starts_with(b"{") && Json::from_wrapped(&line, DEEPEST).is_ok();
            start = if start.is_empty() { line } else { [start, line].concat() };
            if is_lines {
                break;
            }
        }
        let rest = std::mem::replace(&mut self.reader, Box::new(io::empty()));
        self.reader = Box::new(io::Cursor::new(start).chain(rest));
        (self.offset, self.lines) = before;
        if is_lines { self.each_line(emit) } else { self.values(emit) }
    }

    fn each_line(&mut self, emit: Emit<'_>) -> Result<ControlFlow<()>> {
        while self.skip(|byte| byte.is_ascii_whitespace())?.is_some() {
            let position = Some(("line", self.lines + 1));
            if emit(Piece { position, lines_before: 0, bytes: Ok(self.line()?) }).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The values at the top of the file, and the elements of those that are lists.
    fn values(&mut self, emit: Emit<'_>) -> Result<ControlFlow<()>> {
        let (mut in_list, mut number) = (false, 0);
        while let Some(next) = self.skip(|byte| byte.is_ascii_whitespace() || byte == b',')? {
            if next == if in_list { b']' } else { b'[' } {
                in_list = !in_list;
                self.advance(1, 0);
                continue;
            }
            number += 1;
            let (mut end, lines_before) = (ValueEnd::default(), self.lines);
            let bytes = self.take(|chunk| end.find(chunk))?;
            limits::check("the depth of nested JSON", end.depth, DEEPEST)?;
            in_list &= end.is_found;
            let position = (in_list || number > 1).then_some(("record", number));
            if emit(Piece { position, lines_before, bytes: Ok(bytes) }).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        match in_list {
            true => {
                Err(Error::InvalidJson { line: self.lines + 1, column: 1, reason: "the list ends too soon" })
            }
            false => Ok(ControlFlow::Continue(())),
        }
    }

    fn line(&mut self) -> Result<Vec<u8>> {
        self.take(|chunk| memchr::memchr(b'\n', chunk).map(|at| at + 1))
    }

    /// Passes the bytes of a kind, and returns the next.
    fn skip(&mut self, is_passed: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        let start = self.offset;
        loop {
            let chunk = self.reader.fill_buf().map_err(|error| Error::io(self.path, error))?;
            let len = chunk.iter().take_while(|&&byte| is_passed(byte)).count();
            let (next, lines) = (chunk.get(len).copied(), count_lines(&chunk[..len]));
            self.advance(len, lines);
            if next.is_some() || len == 0 {
                return Ok(next);
            }
            limits::check("a stretch of blank space in bytes", (self.offset - start) as usize, UNMEASURED)?;
        }
    }

    /// The bytes up to the end that `find_end` finds in one of the chunks, or up to the end of the file.
    fn take(&mut self, mut find_end: impl FnMut(&[u8]) -> Option<usize>) -> Result<Vec<u8>> {
        let (start, mut held) = (self.offset, Some(Vec::new()));
        let (path, limit) =
            (self.path, if self.is_on_disk { limits::RECORD_BYTES } else { limits::NODE_BYTES });
        let failed = |error| Error::io(path, error);
        loop {
            let chunk = self.reader.fill_buf().map_err(failed)?;
            let end = find_end(chunk);
            let taken = &chunk[..end.unwrap_or(chunk.len())];
            held.iter_mut().for_each(|held| held.extend_from_slice(taken));
            let (len, lines) = (taken.len(), count_lines(taken));
            self.advance(len, lines);
            limits::check("the size of a conversation in bytes", (self.offset - start) as usize, limit)?;
            if end.is_some() || len == 0 {
                break;
            }
            held.take_if(|held| held.len() > UNMEASURED && self.is_on_disk);
        }
        held.map_or_else(|| read_range(path, start, self.offset - start).map_err(failed), Ok)
    }

    fn advance(&mut self, len: usize, lines: usize) {
        self.reader.consume(len);
        self.offset += len as u64;
        self.lines += lines;
    }
}

fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

fn read_range(path: &Path, start: u64, len: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, vec![0; len as usize]);
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

/// Finds where a value ends, across chunks. It follows only quotes and brackets, and checks nothing.
#[derive(Default)]
struct ValueEnd {
    depth: usize,
    in_string: bool,
    /// The last chunk ended in a backslash.
    in_escape: bool,
    is_found: bool,
    has_begun: bool,
}

impl ValueEnd {
    fn find(&mut self, chunk: &[u8]) -> Option<usize> {
        let mut at = usize::from(self.in_escape);
        while at < chunk.len() {
            if self.in_string {
                at = scan::special(chunk, at);
                match chunk.get(at) {
                    Some(b'"') => self.in_string = false,
                    Some(b'\\') => at += 1,
                    Some(_) => {}
                    None => break,
                }
            } else {
                match chunk[at] {
                    b'"' => self.in_string = true,
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' if self.depth > 1 => self.depth -= 1,
                    b',' | b']' if self.depth == 0 && (self.has_begun || at > 0) => return self.found(at),
                    b'}' | b']' => return self.found(at + 1),
                    _ => {}
                }
            }
            at += 1;
        }
        (self.in_escape, self.has_begun) = (at > chunk.len(), true);
        None
    }

    fn found(&mut self, end: usize) -> Option<usize> {
        self.is_found = true;
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives its bytes a few at a time.
    struct Trickle<'a>(&'a [u8], usize);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..self.1])
        }
    }

    #[test]
    fn pieces_are_the_same_wherever_the_chunks_end() {
        let values = [r#"{"a":"\\","b":["\"]},",{}]}"#, "17", r#""x,]""#, "[[]]", "{}"];
        let text = format!("\u{feff} [{}]\n", values.join(",\n "));
        for step in 1..text.len() {
            let mut pieces = Vec::new();
            _ = Splitter::new(Trickle(text.as_bytes(), step), Path::new(""), false).run(&mut |piece| {
                pieces.push(piece.json().unwrap().to_string());
                ControlFlow::Continue(())
            });
            assert_eq!(pieces, values, "{step} bytes at a time");
        }
    }
}
