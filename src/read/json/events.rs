//! The events in one run of bytes that starts between two events.

use super::blocks::first_boundary;
use super::cursor::{Cursor, Fault};
use super::event::Event;
use super::shapes::Shapes;
use crate::read::limits::MAX_RECORD_BYTES;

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
    shapes: Shapes,
    pub(super) stop: Option<Stop>,
    /// Where each stretch of unreadable text starts.
    pub(super) broken: Vec<usize>,
}

impl<'a> Events<'a> {
    pub(super) fn new(bytes: &'a [u8], depth: usize) -> Self {
        let (cursor, event, shapes) = (Cursor::new(bytes), Event::default(), Shapes::default());
        Self { bytes, cursor, depth, event, shapes, stop: None, broken: Vec::new() }
    }

    /// Not an `Iterator`, because the event is lent and its storage reused.
    #[inline]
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
                _ => match self.parse_event(start) {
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

    #[inline(always)]
    fn parse_event(&mut self, start: usize) -> Result<(), Fault> {
        self.event.clear();
        match self.shapes.parse(self.bytes, start, self.depth, &mut self.event) {
            Some(end) => self.cursor.position = end,
            None => self.parse_new_shape(start)?,
        }
        Ok(())
    }

    #[cold]
    fn parse_new_shape(&mut self, start: usize) -> Result<(), Fault> {
        if let Some(values) = self.event.parse(&mut self.cursor, self.depth)? {
            self.shapes.learn(self.bytes, start..self.cursor.position, &values);
        }
        Ok(())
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
