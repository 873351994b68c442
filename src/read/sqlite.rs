//! Read-only access to a SQLite file whose tables and columns vary, and which may be damaged.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

use super::input::{COPY_AGAIN, InputFile, LocalFile, unreadable};
use crate::error::file_error;
use crate::model::Warning;
use crate::text::{Text, counted, text};
use crate::time::{Span, Timestamp};

pub struct Database {
    pub path: PathBuf,
    uri: String,
    /// Lower-case column names by lower-case table name.
    tables: BTreeMap<String, Vec<String>>,
    /// By table or other subject, so that the order does not depend on threads.
    damage: Mutex<BTreeMap<String, Text>>,
    _storage: (LocalFile, Option<TempDir>),
}

impl Database {
    pub fn open(file: &InputFile) -> Result<Self> {
        let local = file.to_local()?;
        let failed = |cause| unreadable(&file.path, &cause);
        let missing_bytes = missing_bytes(file, local.path())?;
        let recovered = recover_journal(local.path()).map_err(failed)?;
        let opened =
            recovered.as_ref().map_or(local.path().to_owned(), |folder| folder.path().join(COPY));
        let mut database = Self {
            path: file.path.clone(),
            uri: immutable_uri(&std::path::absolute(opened).map_err(failed)?),
            tables: BTreeMap::new(),
            damage: Mutex::default(),
            _storage: (local, None),
        };
        let cut = missing_bytes > 0 && recovered.is_none();
        database._storage.1 = recovered;
        database.tables = database.read_schema().map_err(|cause| {
            let cause = if cut { "it is cut off".to_owned() } else { cause.to_string() };
            file_error(&file.path, format_args!("the database cannot be read: {cause}"), COPY_AGAIN)
        })?;
        if cut {
            let message = text!(
                "the database is cut off: {missing_bytes} bytes are missing",
                "数据库被截断：缺少 {missing_bytes} 字节"
            );
            database.note_damage("", message);
        }
        Ok(database)
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.uri, flags)?;
        // Nothing is written. This setting makes SQLite open a file that is shorter than it should be.
        connection.execute_batch("PRAGMA writable_schema = ON; PRAGMA cache_size = 32")?;
        Ok(connection)
    }

    fn read_schema(&self) -> rusqlite::Result<BTreeMap<String, Vec<String>>> {
        let query = "SELECT lower(t.name), lower(c.name) FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'";
        let connection = self.connect()?;
        let mut statement = connection.prepare(query)?;
        let mut tables: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for pair in statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))? {
            let (table, column) = pair?;
            tables.entry(table).or_default().push(column);
        }
        Ok(tables)
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.contains_key(&table.to_lowercase())
    }

    /// Calls `visit` on each row of a table, if it exists. A column is given as its spellings,
    /// separated by `|`, and is NULL where the table has none of them. `visit` returns `None` for a
    /// row that it cannot use. Such rows, and a table that cannot be read through, count as damage.
    ///
    /// Each call has its own connection, so tables can be read in parallel.
    pub fn for_each_row<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut visit: impl FnMut([Field<'_>; N]) -> Option<()>,
    ) {
        let Some(present) = self.tables.get(&table.to_lowercase()) else { return };
        let select = columns.map(|spellings| {
            let found = spellings.split('|').find(|name| present.contains(&name.to_lowercase()));
            found.map_or("NULL".to_owned(), |name| format!("\"{name}\""))
        });
        let mut unusable = 0;
        let mut read = || -> rusqlite::Result<()> {
            let connection = self.connect()?;
            let mut statement = connection
                .prepare(&format!("SELECT {} FROM \"{table}\" NOT INDEXED", select.join(", ")))?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                let fields = std::array::from_fn(|index| {
                    Field(row.get_ref(index).unwrap_or(ValueRef::Null))
                });
                unusable += usize::from(visit(fields).is_none());
            }
            Ok(())
        };
        if let Err(cause) = read() {
            self.note_damage(
                table,
                text!(
                    "table {table} cannot be read to its end: {cause}",
                    "表 {table} 无法完整读取：{cause}"
                ),
            );
        } else if unusable > 0 {
            let rows = counted(unusable, "row");
            self.note_damage(
                table,
                text!(
                    "table {table} has {rows} without a needed value",
                    "表 {table} 有 {unusable} 行缺少必要的值"
                ),
            );
        }
    }

    /// The names of a table's columns, in lower case.
    pub fn columns(&self, table: &str) -> &[String] {
        self.tables.get(&table.to_lowercase()).map_or(&[], Vec::as_slice)
    }

    /// Calls `visit` on each row of a query, in which `?1`, if it occurs, stands for `argument`.
    pub fn query(
        &self,
        sql: &str,
        argument: i64,
        mut visit: impl FnMut(&[Field<'_>]) -> Result<()>,
    ) -> Result<()> {
        let failed = |cause: rusqlite::Error| {
            let cause = match cause {
                rusqlite::Error::SqlInputError { msg, .. } => msg,
                other => other.to_string(),
            };
            file_error(&self.path, format_args!("the database cannot be read: {cause}"), COPY_AGAIN)
        };
        let connection = self.connect().map_err(failed)?;
        let mut statement = connection.prepare(sql).map_err(failed)?;
        let (width, arguments) = (statement.column_count(), statement.parameter_count());
        let arguments = rusqlite::params_from_iter(std::iter::repeat_n(argument, arguments));
        let mut rows = statement.query(arguments).map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)? {
            let field = |index| Field(row.get_ref(index).unwrap_or(ValueRef::Null));
            visit(&(0..width).map(field).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    pub fn note_damage(&self, table: &str, message: Text) {
        self.damage
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(table.to_owned(), message);
    }

    pub fn into_warnings(self) -> Vec<Warning> {
        let recorded = self.recorded_warnings();
        let damage = self.damage.into_inner().unwrap_or_else(PoisonError::into_inner);
        // A cut explains every table that it damages.
        let worth_telling = if damage.contains_key("") { 1 } else { damage.len() };
        damage
            .into_values()
            .take(worth_telling)
            .map(|message| Warning::damage(&self.path, message))
            .chain(recorded)
            .collect()
    }

    /// What `record` lost before there was a database.
    fn recorded_warnings(&self) -> Vec<Warning> {
        let mut warnings: Vec<Warning> = Vec::new();
        self.for_each_row("META_DATA", ["name", "value"], |[name, value]| {
            if name.text() == "MSPTI_WARNINGS" {
                warnings = serde_json::from_str(&value.text()).ok()?;
            }
            Some(())
        });
        warnings.iter_mut().for_each(|warning| warning.file = self.path.display().to_string());
        warnings
    }
}

/// A cell. Exporters store numbers as text and text as numbers, so each getter takes either.
#[derive(Clone, Copy)]
pub struct Field<'a>(pub ValueRef<'a>);

impl Field<'_> {
    #[inline]
    pub fn integer(self) -> Option<i64> {
        match self.0 {
            ValueRef::Integer(value) => Some(value),
            ValueRef::Text(text) => {
                std::str::from_utf8(text).ok()?.parse().ok().or_else(|| Some(self.number()? as i64))
            }
            _ => Some(self.number()? as i64),
        }
    }

    /// An id, of which -1 and 4294967295 mean "none".
    #[inline]
    pub fn id(self) -> Option<u32> {
        u32::try_from(self.integer()?).ok().filter(|&id| id != u32::MAX)
    }

    #[inline]
    pub fn number(self) -> Option<f64> {
        match self.0 {
            ValueRef::Integer(value) => Some(value as f64),
            ValueRef::Real(value) => Some(value),
            ValueRef::Text(text) => std::str::from_utf8(text).ok()?.trim().parse().ok(),
            _ => None,
        }
        .filter(|value| value.is_finite())
    }

    #[inline]
    pub fn time(self) -> Option<Timestamp> {
        self.integer().filter(|&nanos| nanos > 0).map(Timestamp)
    }

    /// From this cell's time to that of `end`.
    #[inline]
    pub fn until(self, end: Self) -> Option<Span> {
        Some(Span::new(self.time()?, end.time()?))
    }

    /// Empty if NULL.
    pub fn text(self) -> String {
        match self.0 {
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
            ValueRef::Integer(value) => value.to_string(),
            ValueRef::Real(value) => value.to_string(),
            ValueRef::Null => String::new(),
        }
    }
}

/// Checks the file's header, and says by how much the file falls short of the size given there.
fn missing_bytes(file: &InputFile, local: &Path) -> Result<u64> {
    let mut header = Vec::new();
    let opened = File::open(local).and_then(|opened| {
        (&opened).take(100).read_to_end(&mut header)?;
        opened.metadata()
    });
    let length = opened.map_err(|cause| unreadable(&file.path, &cause))?.len();
    let problem = match header.len() {
        0 => "the file is empty",
        _ if !header.starts_with(b"SQLite format 3\0") => "not a SQLite database",
        1..100 => "the database cannot be read: it is cut off",
        _ => {
            let number = |range: std::ops::Range<usize>| {
                header[range].iter().fold(0, |n, &byte| n << 8 | u64::from(byte))
            };
            let page_size = if number(16..18) == 1 { 1 << 16 } else { number(16..18) };
            let count_is_current = header[24..28] == header[92..96];
            return Ok(if count_is_current {
                (number(28..32) * page_size).saturating_sub(length)
            } else {
                0
            });
        }
    };
    Err(file_error(&file.path, problem, COPY_AGAIN))
}

const COPY: &str = "copy.db";

/// A writer that was killed leaves data in a journal. Applying it writes, so that is done to a copy.
fn recover_journal(path: &Path) -> std::io::Result<Option<TempDir>> {
    let journal = |suffix: &'static str| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        Path::new(&name).metadata().is_ok_and(|file| file.len() > 0).then_some((name, suffix))
    };
    let Some((journal, suffix)) = journal("-wal").or_else(|| journal("-journal")) else {
        return Ok(None);
    };
    let folder = tempfile::tempdir()?;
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

/// What a database's `opState` says of a kernel's shapes, if anything.
pub fn is_dynamic(state: &str) -> Option<bool> {
    (!state.is_empty()).then_some(!matches!(state, "static" | "0"))
}
