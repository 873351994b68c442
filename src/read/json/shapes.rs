//! A fast path for events that are laid out like an earlier one.
//!
//! A trace has few layouts. Between two values stands fixed text, such as `, "args": {"Task Id": `,
//! so one comparison can stand in for parsing and looking up a key. The layouts that the full
//! parser has met form a tree of such texts. An event that leaves the tree goes to the full parser.

use std::ops::Range;

use super::cursor::Cursor;
use super::event::{Event, Slot};
use crate::read::window::Window;

/// These bound the time that a trace without regular layouts wastes here.
const MAX_NODES: usize = 2048;
const MAX_BRANCHES: usize = 12;

/// Where the full parser found a value.
pub struct Found {
    pub key: Range<usize>,
    pub value: Range<usize>,
    pub slot: Slot,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Then {
    MoreText,
    /// The key starts this far before the value.
    Value {
        slot: Slot,
        key_distance: u8,
        key_length: u8,
    },
    End,
}

#[derive(Clone, Copy)]
struct Node {
    /// A longer text takes several nodes.
    text: Window,
    length: u8,
    then: Then,
    /// The first node to try after this one, and the one to try in its place.
    next: u16,
    otherwise: u16,
}

/// It is no valid position, so following it leaves the tree.
const NONE: u16 = u16::MAX;

impl Node {
    fn new(text: &[u8], then: Then) -> Self {
        let (length, text) = (text.len() as u8, Window::padded(text));
        Self { text, length, then, next: NONE, otherwise: NONE }
    }

    #[inline(always)]
    fn starts(&self, window: Window) -> bool {
        self.text.same_as(window).trailing_ones() >= u32::from(self.length)
    }
}

/// The tree starts at the first node.
#[derive(Default)]
pub struct Shapes(Vec<Node>);

impl Shapes {
    /// Fills `event` from the text at `start`, and says where that ends. `None` leaves it in part.
    #[inline(always)]
    pub fn parse<'a>(
        &self,
        bytes: &'a [u8],
        start: usize,
        depth: usize,
        event: &mut Event<'a>,
    ) -> Option<usize> {
        let (mut cursor, mut next) = (Cursor::new(bytes), 0);
        cursor.position = start;
        loop {
            let window = Window::at(bytes, cursor.position)?;
            let mut node = self.0.get(usize::from(next))?;
            while !node.starts(window) {
                node = self.0.get(usize::from(node.otherwise))?;
            }
            cursor.position += usize::from(node.length);
            match node.then {
                Then::Value { slot, key_distance, key_length } => {
                    let key = cursor.position - usize::from(key_distance);
                    let value = cursor.value(slot.depth(depth)).ok()?;
                    event.store(slot, || &bytes[key..key + usize::from(key_length)], value);
                }
                Then::MoreText => {}
                Then::End => return Some(cursor.position),
            }
            next = node.next;
        }
    }

    /// Adds the layout of the event that fills `whole`, as far as there is room.
    pub fn learn(&mut self, bytes: &[u8], whole: Range<usize>, values: &[Found]) -> Option<()> {
        let (mut from, mut last) = (whole.start, None);
        for Found { key, value, slot } in values {
            let key_distance = (value.start - key.start).try_into().ok()?;
            let then = Then::Value { slot: *slot, key_distance, key_length: key.len() as u8 };
            last = self.extend(last, &bytes[from..value.start], then)?.into();
            from = value.end;
        }
        self.extend(last, &bytes[from..whole.end], Then::End).map(drop)
    }

    fn extend(&mut self, mut last: Option<usize>, text: &[u8], then: Then) -> Option<usize> {
        let mut pieces = text.chunks(Window::BYTES).peekable();
        while let Some(piece) = pieces.next() {
            let then = if pieces.peek().is_some() { Then::MoreText } else { then };
            last = Some(self.branch(last, Node::new(piece, then))?);
        }
        last
    }

    /// The position of `wanted` among the nodes that follow `parent`, added if it is new.
    fn branch(&mut self, parent: Option<usize>, wanted: Node) -> Option<usize> {
        let (mut position, mut before) = (parent.map_or(0, |parent| self.0[parent].next), None);
        for _ in 0..MAX_BRANCHES {
            let Some(node) = self.0.get(usize::from(position)) else {
                let added = Some(self.0.len()).filter(|&count| count < MAX_NODES)?;
                self.0.push(wanted);
                match (before, parent) {
                    (Some(before), _) => self.0[usize::from(before)].otherwise = added as u16,
                    (None, Some(parent)) => self.0[parent].next = added as u16,
                    (None, None) => {}
                }
                return Some(added);
            };
            if (node.length, node.then) == (wanted.length, wanted.then) && node.starts(wanted.text)
            {
                return Some(position.into());
            }
            (before, position) = (Some::<u16>(position), node.otherwise);
        }
        None
    }
}
