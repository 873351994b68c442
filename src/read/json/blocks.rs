//! Cuts a stream into blocks at places that look like the start of an event.
//!
//! A string may hold the same characters, so a cut is only a guess. The scan verifies each one.

use std::io::{self, ErrorKind, Read};

/// The first `{` that follows `},`, with any white space between.
pub fn first_boundary(bytes: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'{', bytes).find(|&brace| ends_an_event(&bytes[..brace]))
}

fn last_boundary(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr_iter(b'{', bytes).find(|&brace| ends_an_event(&bytes[..brace]))
}

fn ends_an_event(before: &[u8]) -> bool {
    let before_comma = before.trim_ascii_end().strip_suffix(b",");
    before_comma.is_some_and(|rest| rest.trim_ascii_end().ends_with(b"}"))
}

#[derive(Default)]
pub struct Block {
    /// Reused from block to block, and so longer than the content.
    buffer: Vec<u8>,
    length: usize,
    /// Position in the stream.
    pub offset: u64,
}

impl Block {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }
}

pub struct Blocks<R> {
    input: R,
    block_bytes: usize,
    /// Read, but not yet part of a block.
    pending: Vec<u8>,
    offset: u64,
    exhausted: bool,
    /// What ended the stream early.
    pub error: Option<io::Error>,
}

impl<R: Read> Blocks<R> {
    pub fn new(input: R, block_bytes: usize) -> Self {
        Self { input, block_bytes, pending: Vec::new(), offset: 0, exhausted: false, error: None }
    }

    pub fn pending(&self) -> &[u8] {
        &self.pending
    }

    /// Doubles what is pending. False at the end of the stream.
    pub fn read_ahead(&mut self) -> bool {
        let mut pending = std::mem::take(&mut self.pending);
        let known = pending.len();
        pending.resize(known + known.max(self.block_bytes.min(4096)), 0);
        let count = self.fill(&mut pending[known..]);
        pending.truncate(known + count);
        self.pending = pending;
        count > 0
    }

    pub fn skip(&mut self, count: usize) {
        self.pending.drain(..count);
        self.offset += count as u64;
    }

    /// Up to `count` blocks, in the buffers of `spent` ones where there are any.
    pub fn batch(&mut self, count: usize, mut spent: Vec<Block>) -> Vec<Block> {
        (0..count).map_while(|_| self.refill(spent.pop().unwrap_or_default())).collect()
    }

    fn refill(&mut self, mut block: Block) -> Option<Block> {
        let kept = self.pending.len();
        let wanted = if self.exhausted { kept } else { self.block_bytes.max(2 * kept) };
        if block.buffer.len() < wanted {
            block.buffer = vec![0; wanted];
        }
        block.buffer[..kept].copy_from_slice(&self.pending);
        let length = kept + self.fill(&mut block.buffer[kept..wanted]);
        let content = &block.buffer[..length];
        block.length = last_boundary(content).filter(|_| !self.exhausted).unwrap_or(length);
        block.offset = self.offset;
        self.pending.clear();
        self.pending.extend_from_slice(&content[block.length..]);
        self.offset += block.length as u64;
        (length > 0).then_some(block)
    }

    fn fill(&mut self, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < buffer.len() && !self.exhausted {
            match self.input.read(&mut buffer[filled..]) {
                Ok(0) => self.exhausted = true,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => (self.exhausted, self.error) = (true, Some(error)),
            }
        }
        filled
    }
}
