//! The rows of a CSV file, split by the `csv` crate.

use std::io::{self, BufReader, Read};
use std::thread;

use anyhow::Result;
use csv::{ByteRecord, ErrorKind, Reader, ReaderBuilder};

use crate::read::input::Stream;
use crate::read::limits::{Limit, MAX_RECORD_BYTES};

const BATCH_BYTES: u64 = 1 << 19;

/// A reader that accepts rows of any length, and treats the header as one of them.
pub fn reader<R: Read>(input: R, separator: u8) -> Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).buffer_capacity(1 << 16);
    builder.from_reader(input)
}

/// A row, and whether a line end follows it.
pub type Record = (ByteRecord, bool);

/// Calls `visit` with the rows, a batch at a time. The inner result is the read error that ended
/// the rows early, if any.
///
/// Splitting takes about as long as using the cells, so another thread splits the next batch.
pub fn for_each_batch(
    input: Stream,
    separator: u8,
    mut visit: impl FnMut(&[Record]) -> Result<()>,
) -> Result<io::Result<()>> {
    let mut reader = reader(Source { input, row_bytes: 0, is_at_end: false }, separator);
    let (mut batch, mut next) = (Batch::default(), Batch::default());
    let mut visit_all = |batch: &Batch| visit(&batch.rows[..batch.len]);
    let mut has_more = batch.fill(&mut reader);
    while let Ok(true) = has_more {
        thread::scope(|scope| {
            scope.spawn(|| has_more = next.fill(&mut reader));
            visit_all(&batch)
        })?;
        std::mem::swap(&mut batch, &mut next);
    }
    visit_all(&batch)?;
    Ok(has_more.map(drop))
}

/// Only the first `len` rows are current. The others are kept for their buffers.
#[derive(Default)]
struct Batch {
    rows: Vec<Record>,
    len: usize,
}

impl Batch {
    /// Returns false at the end of the input.
    fn fill(&mut self, reader: &mut Reader<Source>) -> io::Result<bool> {
        const MOST_ROWS: usize = 2048;
        let end = reader.position().byte() + BATCH_BYTES;
        self.len = 0;
        while reader.position().byte() < end && self.len < MOST_ROWS {
            if self.len == self.rows.len() {
                self.rows.push(Default::default());
            }
            let (row, is_ended) = &mut self.rows[self.len];
            reader.get_mut().row_bytes = 0;
            match reader.read_byte_record(row).map_err(csv::Error::into_kind) {
                Ok(true) => *is_ended = !reader.get_ref().is_at_end,
                Ok(false) => return Ok(false),
                Err(ErrorKind::Io(cause)) => return Err(cause),
                Err(other) => return Err(io::Error::other(format!("{other:?}"))),
            }
            self.len += 1;
        }
        Ok(true)
    }
}

/// Limits the length of a row, and notes when the input has ended.
struct Source<'a> {
    input: Stream<'a>,
    row_bytes: usize,
    is_at_end: bool,
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes > MAX_RECORD_BYTES {
            return Err(io::Error::other(Limit::Record));
        }
        let count = self.input.read(buffer)?;
        self.row_bytes += count;
        self.is_at_end = count == 0;
        Ok(count)
    }
}

/// The line, from 1, of the row that follows a byte offset. The `csv` crate's own count is too low
/// after an empty line or a carriage return.
pub fn line_at(text: impl Read, offset: u64) -> u64 {
    let bytes = BufReader::new(text).bytes().map_while(Result::ok).zip(0..);
    let (mut line, mut previous) = (1, 0);
    for (byte, _) in bytes.take_while(|&(byte, at)| at < offset || matches!(byte, b'\r' | b'\n')) {
        line += u64::from(byte == b'\r' || (byte == b'\n' && previous != b'\r'));
        previous = byte;
    }
    line
}
