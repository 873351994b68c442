//! One input file, wherever it lies and however it is packed or encoded.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Error, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::limits::{Limit, MAX_EXPANSION};
use crate::base::error::{describe_io, file_error};
use crate::base::process::{Temporary, memory};
use crate::base::progress::Progress;
use crate::base::text::{Phrase, text};

pub type Stream<'a> = Box<dyn Read + Send + 'a>;

/// What to do about a file that cannot be read through.
pub const COPY_AGAIN: Phrase = Phrase(
    "copy the file again from where it was captured, or export the profile again",
    "请从采集的机器上重新拷贝该文件，或重新导出 profile",
);

#[derive(Clone, Debug)]
pub struct InputFile {
    /// For messages and discovery. A member of an archive appears below the archive's path.
    pub path: PathBuf,
    /// As stored.
    pub size: u64,
    pub(super) location: Location,
}

#[derive(Clone, Debug)]
pub(super) enum Location {
    Disk,
    /// A stretch of an archive, stored as it is or deflated.
    Member {
        archive: Arc<Path>,
        offset: u64,
        deflated: bool,
        checksum: Option<u32>,
    },
    /// A member of an archive that can only be read from its start.
    Unpacked(Arc<Temporary>),
}

/// A path that SQLite can open. A temporary one lives as long as this does.
pub enum LocalFile {
    Original(PathBuf),
    Temporary(Arc<Temporary>),
}

impl LocalFile {
    pub fn path(&self) -> &Path {
        match self {
            Self::Original(path) => path,
            Self::Temporary(path) => path,
        }
    }
}

impl InputFile {
    pub fn on_disk(path: &Path) -> Result<Self> {
        let size = path.metadata().map_err(|cause| unreadable(path, &cause))?.len();
        Ok(Self { path: path.to_owned(), size, location: Location::Disk })
    }

    /// The file's name in lower case, without an ending such as `.gz`.
    pub fn plain_name(&self) -> String {
        plain_name(&self.path)
    }

    /// About how large the content is, without reading it.
    pub fn likely_size(&self) -> u64 {
        const USUAL_EXPANSION: u64 = 20;
        let is_packed = matches!(self.location, Location::Member { deflated: true, .. })
            || self
                .path
                .file_name()
                .is_some_and(|name| !name.eq_ignore_ascii_case(self.plain_name()));
        self.size.saturating_mul(if is_packed { USUAL_EXPANSION } else { 1 })
    }

    /// The content, unpacked if it is gzip, Zstandard, xz or bzip2.
    pub fn open<'a>(&self, progress: Option<&'a Progress>) -> Result<Stream<'a>> {
        let open = || {
            let mut member = on_read(self.open_stored()?, move |count| {
                progress.inspect(|progress| progress.advance(count));
                Ok(())
            });
            if let Location::Member { deflated, checksum, .. } = self.location {
                if deflated {
                    member = Box::new(flate2::read::DeflateDecoder::new(member));
                }
                if let Some(expected) = checksum {
                    member = Box::new(Verified { input: flate2::CrcReader::new(member), expected });
                }
            }
            let mut allowance = self.size.saturating_mul(MAX_EXPANSION);
            Ok(on_read(unpack(member)?, move |count| {
                let left = allowance.checked_sub(count);
                allowance = left.ok_or_else(|| io::Error::other(Limit::Expansion))?;
                Ok(())
            }))
        };
        open().map_err(|cause| unreadable(&self.path, &cause))
    }

    /// The content, unpacked and then [decoded](decode).
    pub fn open_text<'a>(&self, progress: Option<&'a Progress>) -> Result<Stream<'a>> {
        decode(self.open(progress)?, &self.path)
    }

    /// The whole text of a small file. Bytes that are not UTF-8 are replaced.
    pub fn read_text(&self) -> Result<String> {
        let mut bytes = Vec::new();
        let read = self.open_text(None)?.read_to_end(&mut bytes);
        read.map_err(|cause| unreadable(&self.path, &cause))?;
        Ok(String::from_utf8(bytes)
            .unwrap_or_else(|e| String::from_utf8_lossy(e.as_bytes()).into()))
    }

    pub fn to_local(&self) -> Result<LocalFile> {
        let copy = |cause| unreadable(&self.path, &cause);
        let (head, _) = self.open_stored().and_then(|stored| peek(stored, 4)).map_err(copy)?;
        Ok(match &self.location {
            Location::Disk if !is_packed(&head) => LocalFile::Original(self.path.clone()),
            Location::Unpacked(path) if !is_packed(&head) => LocalFile::Temporary(path.clone()),
            _ => LocalFile::Temporary(Arc::new(spill(&mut self.open(None)?).map_err(copy)?)),
        })
    }

    fn open_stored(&self) -> io::Result<Stream<'static>> {
        memory::note_input(&self.path, self.size);
        Ok(match &self.location {
            Location::Disk => Box::new(File::open(&self.path)?),
            Location::Unpacked(path) => Box::new(File::open(path.path())?),
            Location::Member { archive, offset, .. } => {
                let mut file = File::open(archive)?;
                file.seek(SeekFrom::Start(*offset))?;
                Box::new(file.take(self.size))
            }
        })
    }
}

pub fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    [".gz", ".zst", ".xz", ".bz2"]
        .iter()
        .fold(&*name, |name, end| name.trim_end_matches(end))
        .to_owned()
}

/// The error for a failed read.
pub fn unreadable(path: &Path, cause: &io::Error) -> Error {
    let (limit, kind, cause) = (Limit::behind(cause), cause.kind(), describe_io(cause));
    match (limit, kind) {
        (Some(limit), _) => limit.refuse(path),
        (_, io::ErrorKind::IsADirectory) => file_error(
            path,
            text!("this is a folder", "这是一个目录"),
            text!("name a file in it", "请指定其中的某个文件"),
        ),
        (_, io::ErrorKind::PermissionDenied) => file_error(
            path,
            text!("{cause}", "没有读取权限：{cause}", cause),
            text!("ask its owner for read permission", "请向文件属主申请读权限"),
        ),
        (_, io::ErrorKind::StorageFull) => file_error(
            path,
            text!("{cause}", "磁盘空间不足：{cause}", cause),
            text!("set TMPDIR to a folder with free space", "请把 TMPDIR 设为有剩余空间的目录"),
        ),
        _ => file_error(
            path,
            text!("cannot be read: {cause}", "无法读取：{cause}", cause),
            COPY_AGAIN,
        ),
    }
}

/// Copies a stream to a temporary file.
pub(super) fn spill(input: &mut dyn Read) -> io::Result<Temporary> {
    let (mut file, path) = Temporary::file()?;
    io::copy(&mut BufReader::with_capacity(1 << 18, input), &mut file)?;
    Ok(path)
}

/// Up to `count` bytes from the start, and a stream of all that follows them. An error after the
/// first byte is left for the next read to meet, so that what came before it is kept.
pub fn peek(mut input: Stream<'_>, count: u64) -> io::Result<(Vec<u8>, Stream<'_>)> {
    let mut head = Vec::new();
    match input.by_ref().take(count).read_to_end(&mut head) {
        Ok(_) => Ok((head, input)),
        Err(error) if head.is_empty() => Err(error),
        Err(error) => Ok((head, Box::new(Failed(Some(error))))),
    }
}

const GZIP: [u8; 2] = [0x1f, 0x8b];
const ZSTANDARD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const XZ: [u8; 4] = *b"\xfd7zX";
const BZIP2: [u8; 3] = *b"BZh";

pub(super) fn is_packed(head: &[u8]) -> bool {
    [&GZIP[..], &ZSTANDARD, &XZ, &BZIP2].iter().any(|magic| head.starts_with(magic))
}

fn unpack(input: Stream<'_>) -> io::Result<Stream<'_>> {
    let (head, rest) = peek(input, 4)?;
    let whole = Cursor::new(head.clone()).chain(rest);
    Ok(if head.starts_with(&GZIP) {
        Box::new(flate2::read::MultiGzDecoder::new(whole))
    } else if head.starts_with(&ZSTANDARD) {
        Box::new(zstd::Decoder::new(whole)?)
    } else if head.starts_with(&XZ) {
        Box::new(lzma_rust2::XzReader::new(BufReader::new(whole), true))
    } else if head.starts_with(&BZIP2) {
        Box::new(bzip2::read::MultiBzDecoder::new(whole))
    } else {
        Box::new(whole)
    })
}

/// Text as UTF-8. A byte-order mark selects UTF-16, as PowerShell's `>` writes it. Everything else
/// passes through unchecked.
pub fn decode<'a>(input: Stream<'a>, path: &Path) -> Result<Stream<'a>> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let (head, rest) = peek(Box::new(text), 4).map_err(|cause| unreadable(path, &cause))?;
    // The readers would only say that nothing in such a file makes sense.
    if let [1..=255, 0, 1..=255, 0] | [0, 1..=255, 0, 1..=255] = head[..] {
        let cause = text!(
            "it looks like UTF-16 without a byte-order mark",
            "文件似乎是不带 BOM 的 UTF-16 编码"
        );
        return Err(file_error(path, cause, text!("save it as UTF-8", "请另存为 UTF-8")));
    }
    Ok(Box::new(Cursor::new(head).chain(rest)))
}

struct Failed(Option<io::Error>);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// Passes the size of each read to `counted`, which may make the read fail.
fn on_read<'a>(
    input: Stream<'a>,
    counted: impl FnMut(u64) -> io::Result<()> + Send + 'a,
) -> Stream<'a> {
    Box::new(OnRead(input, counted))
}

struct OnRead<'a, F>(Stream<'a>, F);

impl<F: FnMut(u64) -> io::Result<()>> Read for OnRead<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(count as u64).map(|()| count)
    }
}

struct Verified<'a> {
    input: flate2::CrcReader<Stream<'a>>,
    expected: u32,
}

impl Read for Verified<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.input.read(buffer)? {
            0 if !buffer.is_empty() && self.input.crc().sum() != self.expected => {
                Err(io::Error::other(text!(
                    "the content does not match the archive's checksum",
                    "内容与压缩包的校验和不符"
                )))
            }
            count => Ok(count),
        }
    }
}
