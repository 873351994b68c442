//! One trace event, and the parser that takes any layout.

use super::cursor::{Cursor, Fault, Value};
use super::shapes::Found;

/// A field that it lacks is empty.
#[derive(Default)]
pub struct Event<'a> {
    fields: [Value<'a>; FIELDS.len()],
    pub args: Vec<(&'a [u8], Value<'a>)>,
}

macro_rules! fields {
    ($($index:literal $getter:ident $key:literal),*) => {
        const FIELDS: [&[u8]; 8] = [$($key),*];

        impl<'a> Event<'a> {$(
            #[inline(always)]
            pub fn $getter(&self) -> Value<'a> {
                self.fields[$index]
            }
        )*}
    };
}

fields!(
    0 phase b"ph", 1 name b"name", 2 category b"cat", 3 pid b"pid",
    4 tid b"tid", 5 ts b"ts", 6 dur b"dur", 7 id b"id"
);

/// What becomes of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Field(u8),
    Argument,
    Nothing,
}

impl Slot {
    /// The containers around the value, given those around the event.
    #[inline(always)]
    pub fn depth(self, of_event: usize) -> usize {
        of_event + 1 + usize::from(self == Self::Argument)
    }
}

impl<'a> Event<'a> {
    pub fn arg(&self, key: &str) -> Option<Value<'a>> {
        self.args.iter().find(|(name, _)| *name == key.as_bytes()).map(|&(_, value)| value)
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.fields = Default::default();
        self.args.clear();
    }

    #[inline(always)]
    pub(super) fn store(&mut self, slot: Slot, key: impl FnOnce() -> &'a [u8], value: Value<'a>) {
        match slot {
            Slot::Field(index) => self.fields[usize::from(index) % FIELDS.len()] = value,
            Slot::Argument => self.args.push((key(), value)),
            Slot::Nothing => {}
        }
    }

    /// Says where the values are, unless the same keys could mean something else in another event.
    /// `depth` counts the containers around the event.
    pub(super) fn parse(
        &mut self,
        cursor: &mut Cursor<'a>,
        depth: usize,
    ) -> Result<Option<Vec<Found>>, Fault> {
        self.clear();
        let (mut layout, mut is_regular) = (Vec::with_capacity(32), true);
        let mut member = |cursor: &mut Cursor<'a>, key: &'a [u8], slot: Slot| {
            let start = cursor.position;
            self.store(slot, || key, cursor.value(slot.depth(depth))?);
            layout.push(Found { key: cursor.range_of(key), value: start..cursor.position, slot });
            Ok(())
        };
        cursor.object(|cursor, key| {
            if key == b"args" && cursor.peek()? == b'{' {
                return cursor.object(|cursor, key| member(cursor, key, Slot::Argument));
            }
            is_regular &= key != b"args";
            let field = FIELDS.iter().position(|&field| field == key);
            member(cursor, key, field.map_or(Slot::Nothing, |index| Slot::Field(index as u8)))
        })?;
        Ok(is_regular.then_some(layout))
    }
}
