//! The file that holds a database, made readable without touching the original.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};

use crate::base::error::file_error;
use crate::base::process::Temporary;
use crate::base::text::text;
use crate::read::input::{COPY_AGAIN, InputFile, LocalFile, unreadable};

pub struct Storage {
    pub path: PathBuf,
    /// By how much the file falls short of the size that its header gives.
    pub missing_bytes: u64,
    /// Absent where only SQLite can read the file, as when its text is UTF-16.
    pub geometry: Option<Geometry>,
    _temporary: (LocalFile, Option<Temporary>),
}

#[derive(Clone, Copy)]
pub struct Geometry {
    pub page_bytes: usize,
    pub usable_bytes: usize,
    /// Those that are wholly there.
    pub pages: u32,
}

impl Storage {
    pub fn open(file: &InputFile) -> Result<Self> {
        let local = file.to_local()?;
        let failed = |cause| unreadable(&file.path, &cause);
        let mut header = Header::read(file, local.path())?;
        let mut path = std::path::absolute(local.path()).map_err(failed)?;
        let recovered = recover_journal(&path).map_err(failed)?;
        if let Some(folder) = &recovered {
            path = std::path::absolute(folder.path().join(COPY)).map_err(failed)?;
            header = Header::read(file, &path)?;
        }
        let (missing_bytes, geometry) = (header.missing_bytes(), header.geometry());
        Ok(Self { path, missing_bytes, geometry, _temporary: (local, recovered) })
    }

    pub fn connect(&self) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(immutable_uri(&self.path), flags)?;
        // Nothing is written. This setting makes SQLite open a file that is shorter than it should be.
        connection.execute_batch("PRAGMA writable_schema = ON; PRAGMA cache_size = 32")?;
        Ok(connection)
    }
}

struct Header {
    bytes: Vec<u8>,
    file_bytes: u64,
}

impl Header {
    fn read(file: &InputFile, local: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let opened = File::open(local).and_then(|opened| {
            (&opened).take(100).read_to_end(&mut bytes)?;
            opened.metadata()
        });
        let file_bytes = opened.map_err(|cause| unreadable(&file.path, &cause))?.len();
        let problem = match bytes.len() {
            0 => text!("the file is empty", "文件为空"),
            _ if !bytes.starts_with(b"SQLite format 3\0") => {
                text!("not a SQLite database", "不是 SQLite 数据库")
            }
            1..100 => {
                text!("the database cannot be read: it is cut off", "无法读取数据库：文件被截断")
            }
            _ => return Ok(Self { bytes, file_bytes }),
        };
        Err(file_error(&file.path, problem, COPY_AGAIN))
    }

    fn number(&self, range: std::ops::Range<usize>) -> u64 {
        self.bytes[range].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    fn page_bytes(&self) -> u64 {
        if self.number(16..18) == 1 { 1 << 16 } else { self.number(16..18) }
    }

    fn missing_bytes(&self) -> u64 {
        let count_is_current = self.bytes[24..28] == self.bytes[92..96];
        let pages = if count_is_current { self.number(28..32) } else { 0 };
        (pages * self.page_bytes()).saturating_sub(self.file_bytes)
    }

    fn geometry(&self) -> Option<Geometry> {
        let (page_bytes, is_utf8) = (self.page_bytes(), self.number(56..60) == 1);
        let usable_bytes = page_bytes.checked_sub(self.number(20..21))?;
        let pages = self.file_bytes.checked_div(page_bytes)?.try_into().ok()?;
        (is_utf8 && page_bytes.is_power_of_two() && usable_bytes >= 480).then_some(Geometry {
            page_bytes: page_bytes as usize,
            usable_bytes: usable_bytes as usize,
            pages,
        })
    }
}

const COPY: &str = "copy.db";

/// A writer that was killed leaves data in a journal. Applying it writes, so that is done to a copy.
fn recover_journal(path: &Path) -> std::io::Result<Option<Temporary>> {
    let journal = |suffix: &'static str| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        Path::new(&name).metadata().is_ok_and(|file| file.len() > 0).then_some((name, suffix))
    };
    let Some((journal, suffix)) = journal("-wal").or_else(|| journal("-journal")) else {
        return Ok(None);
    };
    let folder = Temporary::folder(tempfile::tempdir)?;
    for (from, to) in [(path, COPY.to_owned()), (Path::new(&journal), format!("{COPY}{suffix}"))] {
        std::io::copy(&mut File::open(from)?, &mut File::create(folder.path().join(to))?)?;
    }
    let apply = |connection: Connection| connection.pragma_update(None, "journal_mode", "DELETE");
    Connection::open(folder.path().join(COPY)).and_then(apply).map_err(std::io::Error::other)?;
    Ok(Some(folder))
}

/// `immutable` keeps SQLite from creating lock and journal files beside the input.
fn immutable_uri(path: &Path) -> String {
    let mut uri = "file:".to_owned();
    for &byte in path.as_os_str().as_encoded_bytes() {
        if byte.is_ascii_alphanumeric() || byte == b'/' {
            uri.push(char::from(byte));
        } else {
            let _ = write!(uri, "%{byte:02X}");
        }
    }
    uri + "?immutable=1"
}
