//! Walks a table's b-tree in the file itself (<https://sqlite.org/fileformat2.html>).
//!
//! The readers only ever scan whole tables, and SQLite's virtual machine takes several times as
//! long over that. It also gives up at the first bad page, where this goes on to the next.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use super::record::varint;
use super::storage::Geometry;

const INTERIOR: u8 = 5;
const LEAF: u8 = 13;
/// SQLite's own limit.
const MAX_DEPTH: usize = 20;
/// Neighbouring pages are fetched in one read of up to this size.
const RUN_BYTES: usize = 128 << 10;

/// Calls `visit` with the id and the record of each row, in order. `visit` returns `None` for a
/// record that is malformed. The error is the first page that could not be used in full.
pub fn scan(
    file: File,
    geometry: Geometry,
    root: u32,
    visit: impl FnMut(i64, &[u8]) -> Option<()>,
) -> Result<(), u32> {
    let seen = vec![false; geometry.pages as usize + 1];
    let mut walk = Walk { file, geometry, visit, seen, spilled: Vec::new(), damaged: None };
    walk.descend(&[root], &mut vec![Vec::new(); MAX_DEPTH]);
    walk.damaged.map_or(Ok(()), Err)
}

struct Walk<V> {
    file: File,
    geometry: Geometry,
    visit: V,
    /// By page. A damaged tree may have cycles.
    seen: Vec<bool>,
    /// A record that is too long for its page, put together.
    spilled: Vec<u8>,
    damaged: Option<u32>,
}

impl<V: FnMut(i64, &[u8]) -> Option<()>> Walk<V> {
    /// There is a buffer for each level that is left.
    fn descend(&mut self, pages: &[u32], buffers: &mut [Vec<u8>]) {
        let Geometry { page_bytes, usable_bytes, pages: last } = self.geometry;
        let runs = pages.chunk_by(|&page, &next| next <= last && page.checked_add(1) == Some(next));
        for run in runs.flat_map(|run| run.chunks(RUN_BYTES / page_bytes)) {
            let fetched = buffers.split_first_mut().and_then(|(buffer, deeper)| {
                Some((self.fetch(run[0], run.len(), buffer)?, deeper))
            });
            let Some((content, deeper)) = fetched else {
                self.damaged.get_or_insert(run[0]);
                continue;
            };
            for (&number, page) in run.iter().zip(content.chunks_exact(page_bytes)) {
                if self.page(number, &page[..usable_bytes], deeper).is_none() {
                    self.damaged.get_or_insert(number);
                }
            }
        }
    }

    fn fetch<'b>(&mut self, first: u32, count: usize, buffer: &'b mut Vec<u8>) -> Option<&'b [u8]> {
        let length = count * self.geometry.page_bytes;
        buffer.resize(buffer.len().max(length), 0);
        let offset = u64::from(first.checked_sub(1)?) * self.geometry.page_bytes as u64;
        self.file.seek(SeekFrom::Start(offset)).ok()?;
        self.file.read_exact(&mut buffer[..length]).ok()?;
        Some(&buffer[..length])
    }

    fn first_visit(&mut self, page: u32) -> Option<()> {
        (!std::mem::replace(self.seen.get_mut(page as usize)?, true)).then_some(())
    }

    fn page(&mut self, number: u32, page: &[u8], deeper: &mut [Vec<u8>]) -> Option<()> {
        self.first_visit(number)?;
        let count = usize::from(u16::from_be_bytes([page[3], page[4]]));
        let cells = |header_bytes: usize| {
            let pointers = page[header_bytes..].get(..2 * count)?.as_chunks().0.iter();
            Some(pointers.map(|&pointer| page.get(usize::from(u16::from_be_bytes(pointer))..)))
        };
        match page[0] {
            LEAF => cells(8)?.try_for_each(|cell| self.row(cell?)),
            INTERIOR => {
                let starts = cells(12)?.chain([Some(&page[8..])]);
                let children: Option<Vec<u32>> = starts.map(|cell| page_number(cell?)).collect();
                self.descend(&children?, deeper);
                Some(())
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn row(&mut self, mut cell: &[u8]) -> Option<()> {
        let length = usize::try_from(varint(&mut cell)?).ok()?;
        let id = varint(&mut cell)? as i64;
        if length <= self.geometry.usable_bytes - 35 {
            return (self.visit)(id, cell.get(..length)?);
        }
        self.gather(cell, length)?;
        (self.visit)(id, &self.spilled)
    }

    /// The start of a long record is in its cell, and the rest in a chain of pages.
    #[cold]
    fn gather(&mut self, cell: &[u8], length: usize) -> Option<()> {
        let usable = self.geometry.usable_bytes;
        let least = (usable - 12) * 32 / 255 - 23;
        let filling_whole_pages = least + (length - least) % (usable - 4);
        let local = if filling_whole_pages <= usable - 35 { filling_whole_pages } else { least };
        let (start, link) = cell.split_at_checked(local)?;
        start.clone_into(&mut self.spilled);
        let (mut next, mut buffer) = (page_number(link)?, Vec::new());
        while self.spilled.len() < length {
            self.first_visit(next)?;
            let page = self.fetch(next, 1, &mut buffer)?;
            let count = (length - self.spilled.len()).min(usable - 4);
            self.spilled.extend_from_slice(&page[4..][..count]);
            next = page_number(page)?;
        }
        Some(())
    }
}

fn page_number(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_be_bytes)
}
