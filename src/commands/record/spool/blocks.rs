//! The frames of a spool file, which may still be growing, or be cut off or damaged.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::format::{
    BLOCK_HEADER_BYTES, BLOCK_MARKER, Counters, FRAME_HEADER_BYTES, HEAD_BYTES, MAGIC,
    MAX_BLOCK_BYTES, VERSION, checksum, u32_at,
};
use crate::base::error::file_error;
use crate::base::text::text;
use crate::read::unreadable;

const CHUNK_BYTES: u64 = 1 << 20;

pub struct Blocks {
    file: File,
    path: PathBuf,
    /// The start of a block whose end is not in the file yet.
    unfinished: Vec<u8>,
    /// What was skipped to get to the next sound block.
    damaged_bytes: u64,
}

impl Blocks {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| unreadable(path, &cause);
        let (mut file, mut head) = (File::open(path).map_err(failed)?, Vec::new());
        (&file).take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(failed)?;
        let (cause, remedy) = match u32_at(&head, MAGIC.len()) {
            _ if !head.iter().zip(MAGIC).all(|(&found, wanted)| found == wanted) => (
                text!("not a spool of `record`", "这不是 `record` 的 spool 文件"),
                text!("copy it again, in binary mode", "请以二进制方式重新拷贝"),
            ),
            Some(version) if version != VERSION => (
                text!(
                    "a spool of version {version}, and this program reads version {VERSION}",
                    "spool 文件的版本为 {version}，本程序只支持版本 {VERSION}"
                ),
                text!(
                    "recover it with the msprof-analyze that recorded it",
                    "请用采集时所用版本的 msprof-analyze 恢复"
                ),
            ),
            _ if head.len() < HEAD_BYTES => (
                text!("the spool is empty", "spool 文件为空"),
                text!("check that the disk had free space", "请检查采集时磁盘是否已满"),
            ),
            _ => {
                file.seek(SeekFrom::Start(HEAD_BYTES as u64)).map_err(failed)?;
                let path = path.to_owned();
                return Ok(Self { file, path, unfinished: Vec::new(), damaged_bytes: 0 });
            }
        };
        Err(file_error(path, cause, remedy))
    }

    /// The current counters. `None` if they are damaged, or are just being rewritten.
    pub fn counters(&self) -> Option<Counters> {
        let mut head = [0; HEAD_BYTES];
        self.file.read_exact_at(&mut head, 0).ok().and_then(|()| Counters::from_head(&head))
    }

    /// Bytes that are in no sound block. The last may be of a block still being written.
    pub fn lost_bytes(&self) -> u64 {
        self.damaged_bytes + self.unfinished.len() as u64
    }

    /// Visits the tag and payload of each frame that was added since the last call.
    pub fn read(&mut self, mut visit: impl FnMut(u16, &[u8]) -> Result<()>) -> Result<()> {
        let failed = |cause| unreadable(&self.path, &cause);
        // Stopping at the present end keeps a fast writer from holding us here for ever.
        let length = self.file.metadata().map_err(failed)?.len();
        let mut added = length.saturating_sub(self.file.stream_position().map_err(failed)?);
        while added > 0 {
            let mut chunk = (&self.file).take(added.min(CHUNK_BYTES));
            match chunk.read_to_end(&mut self.unfinished).map_err(failed)? {
                0 => break,
                count => added -= count as u64,
            }
            let mut rest = &self.unfinished[..];
            while let Some((length, frames)) = next_block(rest) {
                match frames {
                    Some(frames) => each_frame(frames, &mut visit)?,
                    None => self.damaged_bytes += length as u64,
                }
                rest = &rest[length..];
            }
            self.unfinished.drain(..self.unfinished.len() - rest.len());
        }
        Ok(())
    }
}

/// How many bytes to go on by, and their frames if they are a sound block. `None` asks for more.
fn next_block(bytes: &[u8]) -> Option<(usize, Option<&[u8]>)> {
    let (length, sum) = (BLOCK_HEADER_BYTES + u32_at(bytes, 4)? as usize, u32_at(bytes, 8)?);
    if bytes.starts_with(&BLOCK_MARKER) && length <= MAX_BLOCK_BYTES {
        let frames = bytes.get(BLOCK_HEADER_BYTES..length)?;
        if checksum(frames) == sum {
            return Some((length, Some(frames)));
        }
    }
    let next = memchr::memmem::find(&bytes[1..], &BLOCK_MARKER);
    Some((next.unwrap_or(bytes.len() - BLOCK_MARKER.len()) + 1, None))
}

fn each_frame(mut frames: &[u8], visit: &mut impl FnMut(u16, &[u8]) -> Result<()>) -> Result<()> {
    while let Some((header, rest)) = frames.split_first_chunk::<FRAME_HEADER_BYTES>() {
        let [tag, length] = [0, 2].map(|at| u16::from_le_bytes([header[at], header[at + 1]]));
        let Some((payload, rest)) = rest.split_at_checked(length.into()) else { break };
        visit(tag, payload)?;
        frames = rest;
    }
    Ok(())
}
