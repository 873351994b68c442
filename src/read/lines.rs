//! Text of any size, line by line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Error, Result};

use crate::base::error::{about, file_error, usage_error};
use crate::base::progress::Progress;
use crate::base::text::text;
use crate::read::input::{InputFile, Stream, decode};

const LONGEST_LINE: u64 = 64 << 20;

pub struct Line<'a> {
    /// Counted from 1.
    pub number: u64,
    /// Without the line end. It may be invalid UTF-8.
    pub text: &'a [u8],
    /// Only the last line can lack its line end, and then the file may have been cut short.
    pub is_ended: bool,
}

/// The text of a file, which may be compressed, or of a pipe such as `<(perf script)`.
pub fn open_text<'a>(path: &Path, progress: Option<&'a Progress>) -> Result<Stream<'a>> {
    let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
    if path.is_file() {
        return InputFile::on_disk(path)?.open_text(progress);
    }
    decode(Box::new(file), path)
}

/// A bar over the bytes of a file.
pub fn progress_over(path: &Path) -> Progress {
    Progress::new(path.metadata().map_or(0, |metadata| metadata.len()))
}

pub fn for_each_line(
    input: impl Read,
    path: &Path,
    mut visit: impl FnMut(Line) -> Result<()>,
) -> Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, input);
    let mut buffer = Vec::new();
    for number in 1.. {
        buffer.clear();
        let read = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut buffer);
        let length = read.map_err(|cause| unreadable(path, cause))?;
        let is_ended = buffer.ends_with(b"\n");
        if length == 0 {
            break;
        } else if !is_ended && length as u64 == LONGEST_LINE {
            let cause = text!(
                "line {number} is over the limit of 64 MiB",
                "第 {number} 行超过了 64 MiB 的上限"
            );
            return Err(file_error(
                path,
                cause,
                text!("check that this is the file you meant", "请确认没有选错文件"),
            ));
        }
        let mut rest = buffer.trim_ascii_end();
        // Progress bars and old editors end a line with a carriage return alone.
        while let Some(end) = memchr::memchr(b'\r', rest) {
            visit(Line { number, text: rest[..end].trim_ascii_end(), is_ended: true })?;
            rest = &rest[end + 1..];
        }
        visit(Line { number, text: rest, is_ended: is_ended || buffer.ends_with(b"\r") })?;
    }
    Ok(())
}

pub fn unreadable(path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => usage_error(
            about(path, &text!("no such file or folder", "文件或目录不存在")),
            text!("check the path", "请检查路径"),
        ),
        _ => crate::read::unreadable(path, &cause),
    }
}

/// The lines that a reader could not use: how many, and the first few.
#[derive(Debug, Default)]
pub struct BrokenLines {
    pub count: u64,
    pub first: Vec<u64>,
}

impl BrokenLines {
    pub fn note(&mut self, number: u64) {
        self.count += 1;
        if self.first.len() < 5 {
            self.first.push(number);
        }
    }

    /// The line numbers, as in `16, 17`.
    pub fn listed(&self) -> String {
        let numbers = self.first.iter().map(u64::to_string);
        let more = (self.count > self.first.len() as u64).then(|| "…".to_owned());
        numbers.chain(more).collect::<Vec<_>>().join(", ")
    }
}

/// A whole number in ASCII digits, with no sign.
pub fn parse_digits<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    text.first().filter(|first| first.is_ascii_digit())?;
    std::str::from_utf8(text).ok()?.parse().ok()
}
