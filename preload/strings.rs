//! Numbers strings by their content, in memory of a fixed size. Addresses would not do as keys:
//! nothing says that msPTI never reuses one.

use super::format::{checksum, put, u32_at};

pub struct Strings<'a> {
    /// An open hash table of positions in `entries`, plus one.
    slots: &'a mut [[u8; 4]],
    /// For each string: its id (`u32`), its length (`u32`) and its text.
    entries: &'a mut [u8],
    used_bytes: usize,
    used_slots: usize,
    last_id: u32,
}

impl<'a> Strings<'a> {
    /// `memory` is zeroed, and its size is a power of two.
    pub fn new(memory: &'a mut [u8]) -> Option<Self> {
        let (slots, entries) = memory.split_at_mut_checked(memory.len() / 16)?;
        let slots = slots.as_chunks_mut().0;
        Some(Self { slots, entries, used_bytes: 0, used_slots: 0, last_id: 0 })
    }

    /// The id of `text`. A new one counts only if `define` accepts it.
    pub fn id(&mut self, text: &[u8], define: impl FnOnce(u32) -> Option<()>) -> Option<u32> {
        if text.is_empty() {
            return Some(0);
        }
        let mask = self.slots.len().checked_sub(1)?;
        let home = checksum(text) as usize & mask;
        let mut slot = home;
        while let Some(position) = u32::from_le_bytes(*self.slots.get(slot)?).checked_sub(1) {
            let entry = self.entries.get(position as usize..)?;
            if entry.get(8..8 + u32_at(entry, 4)? as usize)? == text {
                return u32_at(entry, 0);
            }
            slot = (slot + 1) & mask;
        }

        let id = self.last_id.checked_add(1)?;
        define(id)?;
        self.last_id = id;
        // Forgetting costs little: a string that comes again is defined again, under a new id.
        if self.used_slots > mask / 2 || self.used_bytes + 8 + text.len() > self.entries.len() {
            self.slots.fill([0; 4]);
            (self.used_bytes, self.used_slots, slot) = (0, 0, home);
        }
        let entry = [&id.to_le_bytes(), &(text.len() as u32).to_le_bytes(), text];
        if let Some(length) = put(self.entries.get_mut(self.used_bytes..)?, &entry) {
            *self.slots.get_mut(slot)? = (self.used_bytes as u32 + 1).to_le_bytes();
            self.used_bytes += length;
            self.used_slots += 1;
        }
        Some(id)
    }
}
