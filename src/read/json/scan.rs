//! Parses blocks in parallel on the guess that each starts at an event, then joins the results in
//! order. A block's result is used only if the text before it ended between two events; otherwise
//! the block is parsed again behind what was left over. So no result depends on the cuts.

use std::io::{self, Read};

use rayon::prelude::*;
use serde_json::{Map, Value as Json};

use super::blocks::{Block, Blocks, first_boundary};
use super::cursor::{Cursor, Fault};
use super::events::{Events, Stop};
use crate::read::limits::MAX_RECORD_BYTES;

#[derive(Clone, Copy)]
pub struct Chunking {
    pub block_bytes: usize,
    /// Two batches of blocks are in memory at a time.
    pub batch_blocks: usize,
}

impl Default for Chunking {
    fn default() -> Self {
        Self { block_bytes: 256 << 10, batch_blocks: (8 * rayon::current_num_threads()).min(128) }
    }
}

/// What a scan found beside the events.
#[derive(Debug, Default)]
pub struct Scanned {
    /// The other members of the object around `traceEvents`, if there is one.
    pub members: Map<String, Json>,
    pub flaws: Vec<Flaw>,
    /// What ended the stream early.
    pub read_error: Option<io::Error>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Flaw {
    Unreadable { places: usize, first_offset: u64 },
    CutOff { offset: u64 },
}

#[derive(Debug)]
pub enum ScanError {
    Empty,
    NotATrace,
    Read(io::Error),
    TooDeep { offset: u64 },
    TooLarge { offset: u64 },
}

/// Calls `parse` on runs of events, from any thread and perhaps twice for one run, and `absorb` on
/// the results that count, in file order.
pub fn scan<T: Send>(
    input: impl Read + Send,
    chunking: Chunking,
    parse: impl Fn(&mut Events<'_>) -> T + Sync,
    absorb: impl FnMut(T) + Send,
) -> Result<Scanned, ScanError> {
    let mut blocks = Blocks::new(input, chunking.block_bytes);
    let opening = read_opening(&mut blocks)?;
    let depth = 1 + usize::from(opening.wrapped);
    let parse = |bytes: &[u8]| {
        let mut events = Events::new(bytes, depth);
        let result = parse(&mut events);
        while events.advance().is_some() {}
        Piece { result, stop: events.stop.unwrap_or(Stop::Clean), broken: events.broken }
    };
    let mut joiner = Joiner::new(&parse, absorb, opening.wrapped);
    let mut unparsed = blocks.batch(chunking.batch_blocks, Vec::new());
    let mut parsed: Vec<(Piece<T>, Block)> = Vec::new();
    while !unparsed.is_empty() || !parsed.is_empty() {
        let join_and_read = || {
            let spent = parsed.into_iter().map(|(piece, block)| joiner.join(piece, block));
            Ok(blocks.batch(chunking.batch_blocks, spent.collect::<Result<_, _>>()?))
        };
        let guess = |block: Block| (parse(block.bytes()), block);
        let parse_batch = || unparsed.into_par_iter().with_max_len(1).map(guess).collect();
        let (next, done) = rayon::join(join_and_read, parse_batch);
        (unparsed, parsed) = (next?, done);
    }
    Ok(Scanned { read_error: blocks.error, ..joiner.finish(opening.members) })
}

struct Opening {
    wrapped: bool,
    members: Map<String, Json>,
    length: usize,
}

/// Consumes everything up to and including the bracket that opens the events.
fn read_opening(blocks: &mut Blocks<impl Read>) -> Result<Opening, ScanError> {
    loop {
        match parse_opening(blocks.pending()) {
            Ok(opening) => {
                blocks.skip(opening.length);
                return Ok(opening);
            }
            Err(Fault::TooDeep) => return Err(ScanError::TooDeep { offset: 0 }),
            Err(Fault::Malformed) => return Err(ScanError::NotATrace),
            Err(Fault::Incomplete) if blocks.pending().len() > MAX_RECORD_BYTES => {
                return Err(ScanError::TooLarge { offset: 0 });
            }
            Err(Fault::Incomplete) if blocks.read_ahead() => {}
            Err(Fault::Incomplete) => {
                let blank = blocks.pending().trim_ascii().is_empty();
                let otherwise = if blank { ScanError::Empty } else { ScanError::NotATrace };
                return Err(blocks.error.take().map_or(otherwise, ScanError::Read));
            }
        }
    }
}

fn parse_opening(bytes: &[u8]) -> Result<Opening, Fault> {
    let mut cursor = Cursor::new(bytes);
    let mut members = Map::new();
    let wrapped = cursor.peek()? == b'{';
    if wrapped {
        cursor.expect(b'{')?;
        loop {
            match cursor.key()? {
                b"traceEvents" => break,
                key => read_member(&mut cursor, key, &mut members)?,
            }
            cursor.expect(b',')?;
        }
    }
    cursor.expect(b'[')?;
    Ok(Opening { wrapped, members, length: cursor.position })
}

/// Reads what follows the events of a wrapped trace, up to the end of the file.
fn parse_closing(bytes: &[u8], members: &mut Map<String, Json>) -> Result<(), Fault> {
    let mut cursor = Cursor::new(bytes);
    while cursor.continues(b'}')? {
        let key = cursor.key()?;
        read_member(&mut cursor, key, members)?;
    }
    if is_padding(&bytes[cursor.position..]) { Ok(()) } else { Err(Fault::Malformed) }
}

fn read_member(
    cursor: &mut Cursor,
    key: &[u8],
    members: &mut Map<String, Json>,
) -> Result<(), Fault> {
    let value = cursor.value(1)?;
    let parsed = (!value.quoted).then(|| serde_json::from_slice(value.raw).ok()).flatten();
    members
        .insert(String::from_utf8_lossy(key).into(), parsed.unwrap_or_else(|| value.text().into()));
    Ok(())
}

/// White space, or the end-of-file mark of DOS editors.
fn is_padding(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte.is_ascii_whitespace() || byte == 0x1a)
}

struct Piece<T> {
    result: T,
    stop: Stop,
    broken: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    InEvents,
    /// Looking for an event after damage.
    Seeking,
    /// Past the closing bracket, which `leftover` starts with.
    Closed,
}

struct Joiner<'a, P, A> {
    parse: &'a P,
    absorb: A,
    wrapped: bool,
    state: State,
    /// Text that is not yet accounted for, and its position in the stream.
    leftover: Vec<u8>,
    offset: u64,
    broken_places: usize,
    first_broken: Option<u64>,
}

impl<'a, T, P: Fn(&[u8]) -> Piece<T>, A: FnMut(T)> Joiner<'a, P, A> {
    /// Enough of a fruitless search to hold the start of a boundary.
    const SEEK_OVERLAP: usize = 256;

    fn new(parse: &'a P, absorb: A, wrapped: bool) -> Self {
        let (state, leftover) = (State::InEvents, Vec::new());
        Self {
            parse,
            absorb,
            wrapped,
            state,
            leftover,
            offset: 0,
            broken_places: 0,
            first_broken: None,
        }
    }

    /// Gives the block back for reuse.
    fn join(&mut self, guess: Piece<T>, block: Block) -> Result<Block, ScanError> {
        if self.state == State::InEvents && self.leftover.is_empty() {
            self.offset = block.offset;
            let used = self.accept(guess, block.bytes().len())?;
            self.leftover.extend_from_slice(&block.bytes()[used..]);
        } else {
            self.leftover.extend_from_slice(block.bytes());
            if self.state == State::InEvents {
                self.parse_leftover()?;
            }
        }
        while self.resumes() {
            self.parse_leftover()?;
        }
        if self.leftover.len() > MAX_RECORD_BYTES {
            return Err(ScanError::TooLarge { offset: self.offset });
        }
        Ok(block)
    }

    fn parse_leftover(&mut self) -> Result<(), ScanError> {
        let used = self.accept((self.parse)(&self.leftover), self.leftover.len())?;
        self.leftover.drain(..used);
        Ok(())
    }

    /// Takes the result for `length` bytes at `self.offset`, and says how many it accounts for.
    fn accept(&mut self, piece: Piece<T>, length: usize) -> Result<usize, ScanError> {
        (self.absorb)(piece.result);
        piece.broken.iter().for_each(|&position| self.note_damage(position));
        let offset = |position: usize| self.offset + position as u64;
        let (used, state) = match piece.stop {
            Stop::Clean => (length, State::InEvents),
            Stop::Inside(start) => (start, State::InEvents),
            Stop::Lost(start) => (start, State::Seeking),
            Stop::Closed(bracket) => (bracket, State::Closed),
            Stop::TooDeep(start) => return Err(ScanError::TooDeep { offset: offset(start) }),
            Stop::TooLarge(start) => return Err(ScanError::TooLarge { offset: offset(start) }),
        };
        (self.offset, self.state) = (offset(used), state);
        Ok(used)
    }

    /// Moves to the next event after damage, if the leftover has one.
    fn resumes(&mut self) -> bool {
        if self.state == State::Closed && self.bracket_is_stray() {
            self.note_damage(0);
            self.state = State::Seeking;
        }
        if self.state != State::Seeking {
            return false;
        }
        let boundary = first_boundary(&self.leftover);
        let skipped = boundary.unwrap_or(self.leftover.len().saturating_sub(Self::SEEK_OVERLAP));
        self.leftover.drain(..skipped);
        self.offset += skipped as u64;
        boundary.is_some()
    }

    /// After damage, a bracket inside an event can pass for the end of the events.
    fn bracket_is_stray(&self) -> bool {
        let rest = &self.leftover[1..];
        if self.wrapped {
            parse_closing(rest, &mut Map::new()).is_err_and(|fault| fault != Fault::Incomplete)
        } else {
            !is_padding(rest)
        }
    }

    fn note_damage(&mut self, position: usize) {
        self.broken_places += 1;
        self.first_broken.get_or_insert(self.offset + position as u64);
    }

    fn finish(self, mut members: Map<String, Json>) -> Scanned {
        let places = self.broken_places;
        let unreadable =
            self.first_broken.map(|first_offset| Flaw::Unreadable { places, first_offset });
        let whole = match self.state {
            State::Closed => {
                !self.wrapped || parse_closing(&self.leftover[1..], &mut members).is_ok()
            }
            State::Seeking => true,
            State::InEvents => false,
        };
        let cut =
            (!whole).then_some(Flaw::CutOff { offset: self.offset + self.leftover.len() as u64 });
        Scanned { members, flaws: unreadable.into_iter().chain(cut).collect(), read_error: None }
    }
}
