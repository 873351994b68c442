//! Tables in an SQLite file. The work is done on a copy, so the file changes wholly or not at all.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use rusqlite::types::Value;
use rusqlite::{Connection, OpenFlags, Statement, params_from_iter};

use super::file::Staged;
use crate::base::error::file_error;
use crate::base::table::Cell;
use crate::base::text::text;

pub struct Database {
    connection: Connection,
    staged: Staged,
    path: PathBuf,
}

impl Database {
    pub fn new(path: &Path) -> Result<Self> {
        Self::open(Staged::bytes(path, &[])?, path)
    }

    /// The tables that the file already has are kept, unless they are replaced.
    pub fn update(path: &Path) -> Result<Self> {
        let staged = Staged::bytes(path, &[])?;
        if path.exists() {
            // Unlike a copy of the file, this takes in a viewer's journal and leaves out free pages.
            let target = staged.temporary_path().as_os_str().as_encoded_bytes();
            connect(path)
                .and_then(|old| old.execute("VACUUM INTO CAST(? AS TEXT)", [target]))
                .map_err(|cause| unusable(path, cause))?;
        }
        Self::open(staged, path)
    }

    /// `fill` writes a database into an empty file, which is then changed further.
    pub fn filled(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let staged = Staged::bytes(path, &[])?;
        fill(staged.temporary_path())?;
        Self::open(staged, path)
    }

    fn open(staged: Staged, path: &Path) -> Result<Self> {
        let open = || {
            let connection = connect(staged.temporary_path())?;
            connection
                .execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; BEGIN")?;
            Ok(connection)
        };
        let connection = open().map_err(|cause| unusable(path, cause))?;
        Ok(Self { connection, staged, path: path.to_owned() })
    }

    /// A number in the file's header, such as `user_version`.
    pub fn pragma(&self, name: &str) -> Result<i32> {
        let value = self.connection.pragma_query_value(None, name, |row| row.get(0));
        value.map_err(|cause| unusable(&self.path, cause))
    }

    pub fn set_pragma(&self, name: &str, value: i32) -> Result<()> {
        self.execute(&format!("PRAGMA {name} = {value}"))
    }

    pub fn remove(&self, table: &str) -> Result<()> {
        self.execute(&format!("DROP TABLE IF EXISTS {}", quoted(table)))
    }

    pub fn replace(
        &self,
        table: &str,
        columns: &[(&str, &'static str)],
        mut rows: impl Iterator<Item = Result<Vec<Cell>>>,
    ) -> Result<()> {
        self.remove(table)?;
        let mut table = self.create(table, columns)?;
        rows.try_for_each(|row| table.push(row?))
    }

    /// `columns` are names with their SQL types.
    pub fn create(&self, table: &str, columns: &[(&str, &'static str)]) -> Result<Appender<'_>> {
        let declared: Vec<String> =
            columns.iter().map(|(name, kind)| format!("{} {kind}", quoted(name))).collect();
        self.execute(&format!("CREATE TABLE {} ({})", quoted(table), declared.join(", ")))?;
        let slots = vec!["?"; columns.len()].join(", ");
        let insert = format!("INSERT INTO {} VALUES ({slots})", quoted(table));
        let insert =
            self.connection.prepare(&insert).map_err(|cause| unusable(&self.path, cause))?;
        Ok(Appender { insert, path: &self.path })
    }

    pub fn finish(self) -> Result<Staged> {
        self.execute("COMMIT")?;
        self.connection.close().map_err(|(_, cause)| unusable(&self.path, cause))?;
        Ok(self.staged)
    }

    /// Runs one statement for each row of arguments.
    pub fn execute_each(&self, sql: &str, mut rows: impl Iterator<Item = Vec<Cell>>) -> Result<()> {
        let insert = self.connection.prepare(sql).map_err(|cause| unusable(&self.path, cause))?;
        let mut statement = Appender { insert, path: &self.path };
        rows.try_for_each(|row| statement.push(row))
    }

    pub fn execute(&self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(|cause| unusable(&self.path, cause))
    }
}

/// A table that takes rows. Several may do so at once.
pub struct Appender<'a> {
    insert: Statement<'a>,
    path: &'a Path,
}

impl Appender<'_> {
    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) -> Result<()> {
        let inserted = self.insert.execute(params_from_iter(row.into_iter().map(value)));
        inserted.map(drop).map_err(|cause| unusable(self.path, cause))
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )
}

fn value(cell: Cell) -> Value {
    match cell {
        Cell::Empty => Value::Null,
        Cell::Integer(value) => Value::Integer(value),
        Cell::Number(value) => Value::Real(value),
        Cell::Text(text) => Value::Text(text),
        Cell::Decimal(_) | Cell::Time(_) => Value::Text(cell.to_string()),
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn unusable(path: &Path, cause: rusqlite::Error) -> Error {
    let remedy = text!(
        "move the file away if it is damaged, or choose another output folder",
        "如果文件已损坏，请把它移走；也可以换一个输出目录"
    );
    file_error(
        path,
        text!("cannot update the database: {cause}", "无法更新数据库：{cause}"),
        remedy,
    )
}
