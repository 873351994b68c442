//! The events in one run of bytes that starts between two events.

use super::blocks::first_boundary;
use super::cursor::{Cursor, Fault, Value};
use crate::read::limits::MAX_RECORD_BYTES;

/// One trace event. A field that it lacks is empty.
#[derive(Default)]
pub struct Event<'a> {
    pub phase: Value<'a>,
    pub name: Value<'a>,
    pub category: Value<'a>,
    pub pid: Value<'a>,
    pub tid: Value<'a>,
    pub ts: Value<'a>,
    pub dur: Value<'a>,
    pub id: Value<'a>,
    pub args: Vec<(&'a [u8], Value<'a>)>,
}

impl<'a> Event<'a> {
    pub fn arg(&self, key: &str) -> Option<Value<'a>> {
        self.args.iter().find(|(name, _)| *name == key.as_bytes()).map(|&(_, value)| value)
    }

    #[inline(always)]
    fn field(&mut self, key: &[u8]) -> Option<&mut Value<'a>> {
        Some(match key {
            b"ph" => &mut self.phase,
            b"name" => &mut self.name,
            b"cat" => &mut self.category,
            b"pid" => &mut self.pid,
            b"tid" => &mut self.tid,
            b"ts" => &mut self.ts,
            b"dur" => &mut self.dur,
            b"id" => &mut self.id,
            _ => return None,
        })
    }

    /// `depth` counts the containers around the event.
    #[inline(always)]
    fn parse(&mut self, cursor: &mut Cursor<'a>, depth: usize) -> Result<(), Fault> {
        let mut args = std::mem::take(&mut self.args);
        args.clear();
        *self = Self { args, ..Self::default() };
        cursor.object(|cursor, key| {
            if key == b"args" && cursor.peek()? == b'{' {
                return cursor.object(|cursor, key| {
                    self.args.push((key, cursor.value(depth + 2)?));
                    Ok(())
                });
            }
            let value = cursor.value(depth + 1)?;
            if let Some(field) = self.field(key) {
                *field = value;
            }
            Ok(())
        })
    }
}

/// Why the events ended. Positions count from the start of the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The bytes ended between two events.
    Clean,
    /// The bytes ended inside the event that starts here.
    Inside(usize),
    /// The bytes ended while looking for the next event after damage that starts here.
    Lost(usize),
    /// The array's closing bracket is here.
    Closed(usize),
    TooDeep(usize),
    TooLarge(usize),
}

pub struct Events<'a> {
    bytes: &'a [u8],
    cursor: Cursor<'a>,
    depth: usize,
    event: Event<'a>,
    pub(super) stop: Option<Stop>,
    /// Where each stretch of unreadable text starts.
    pub(super) broken: Vec<usize>,
}

impl<'a> Events<'a> {
    pub(super) fn new(bytes: &'a [u8], depth: usize) -> Self {
        let (cursor, event) = (Cursor::new(bytes), Event::default());
        Self { bytes, cursor, depth, event, stop: None, broken: Vec::new() }
    }

    /// Not an `Iterator`, because the event is lent and its storage reused.
    pub fn advance(&mut self) -> Option<&Event<'a>> {
        while self.stop.is_none() {
            let next = self.cursor.peek();
            let start = self.cursor.position;
            self.stop = match next {
                Err(Fault::Incomplete) => Some(Stop::Clean),
                // Commas are not counted, so that no state passes from one block to the next.
                Ok(b',') => {
                    self.cursor.position += 1;
                    None
                }
                Ok(b']') => Some(Stop::Closed(start)),
                _ => match self.event.parse(&mut self.cursor, self.depth) {
                    Ok(()) if self.cursor.position - start > MAX_RECORD_BYTES => {
                        Some(Stop::TooLarge(start))
                    }
                    Ok(()) => return Some(&self.event),
                    Err(Fault::Incomplete) => Some(Stop::Inside(start)),
                    Err(Fault::TooDeep) => Some(Stop::TooDeep(start)),
                    Err(Fault::Malformed) => self.skip_damage(start),
                },
            };
        }
        None
    }

    #[cold]
    fn skip_damage(&mut self, start: usize) -> Option<Stop> {
        self.broken.push(start);
        let Some(next) = first_boundary(&self.bytes[start..]) else {
            return Some(Stop::Lost(start));
        };
        self.cursor.position = start + next;
        None
    }
}
