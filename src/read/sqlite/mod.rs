//! Read-only access to a SQLite file whose tables and columns vary, and which may be damaged.

mod field;
mod pages;
mod record;
mod schema;
mod storage;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use rusqlite::types::ValueRef;

pub use self::field::Field;
use self::record::Picker;
use self::schema::Table;
use self::storage::Storage;
use super::input::{COPY_AGAIN, InputFile};
use crate::base::error::{describe, failure, file_error};
use crate::base::text::{Text, counted, text};
use crate::model::Warning;

pub struct Database {
    pub path: PathBuf,
    storage: Storage,
    tables: BTreeMap<String, Table>,
    /// By table or other subject, so that the order does not depend on threads.
    damage: Mutex<BTreeMap<String, Text>>,
}

impl Database {
    pub fn open(file: &InputFile) -> Result<Self> {
        let storage = Storage::open(file)?;
        let missing_bytes = storage.missing_bytes;
        let tables = storage.connect().and_then(|it| schema::read(&it)).map_err(|cause| {
            let cause = if missing_bytes > 0 {
                text!("it is cut off", "文件被截断")
            } else {
                Text::verbatim(cause.to_string())
            };
            file_error(
                &file.path,
                text!("the database cannot be read: {cause}", "无法读取数据库：{cause}", cause),
                COPY_AGAIN,
            )
        })?;
        let database = Self { path: file.path.clone(), storage, tables, damage: Mutex::default() };
        if missing_bytes > 0 {
            let message = text!(
                "the database is cut off: {missing_bytes} bytes are missing",
                "数据库被截断：缺少 {missing_bytes} 字节"
            );
            database.note_damage("", message);
        }
        Ok(database)
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.contains_key(&table.to_lowercase())
    }

    /// Calls `visit` on each row of a table, if it exists. A column is given as its spellings,
    /// separated by `|`, and is NULL where the table has none of them. `visit` returns `None` for a
    /// row that it cannot use. Such rows, and a table that cannot be read through, count as damage.
    ///
    /// Tables can be read in parallel.
    pub fn for_each_row<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut visit: impl FnMut([Field<'_>; N]) -> Option<()>,
    ) {
        let Some(stored) = self.tables.get(&table.to_lowercase()) else { return };
        let wanted = columns.map(|spellings| stored.position(spellings));
        let mut unusable = 0;
        let visit = |fields: [Field<'_>; N]| unusable += usize::from(visit(fields).is_none());
        if let Err(error) = self.scan(table, stored, wanted, visit) {
            let cause = describe(&error);
            self.note_damage(
                table,
                text!(
                    "table {table} cannot be read in full: {cause}",
                    "表 {table} 无法完整读取：{cause}",
                    cause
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

    fn scan<const N: usize>(
        &self,
        name: &str,
        table: &Table,
        wanted: [Option<usize>; N],
        mut visit: impl FnMut([Field<'_>; N]),
    ) -> Result<()> {
        if let Some((geometry, root)) = self.storage.geometry.zip(table.root) {
            let picker = Picker::new(&table.columns, wanted);
            let row = |id, record: &[u8]| picker.pick(id, record).map(&mut visit);
            let scanned = pages::scan(File::open(&self.storage.path)?, geometry, root, row);
            return scanned
                .map_err(|page| failure(text!("page {page} is damaged", "第 {page} 页已损坏")));
        }
        let quoted = |position: usize| format!("\"{}\"", table.columns[position].name);
        let select = wanted.map(|position| position.map_or("NULL".to_owned(), quoted)).join(", ");
        self.select(&format!("SELECT {select} FROM \"{name}\" NOT INDEXED"), 0, |fields| {
            visit(std::array::from_fn(|index| fields[index]));
            Ok(())
        })?
    }

    /// The names of a table's columns, in lower case.
    pub fn columns(&self, table: &str) -> impl Iterator<Item = &str> + use<'_> {
        let columns = self.tables.get(&table.to_lowercase()).map_or(&[][..], |it| &it.columns);
        columns.iter().map(|column| column.name.as_str())
    }

    /// Calls `visit` on each row of a query, in which `?1`, if it occurs, stands for `argument`.
    pub fn query(
        &self,
        sql: &str,
        argument: i64,
        visit: impl FnMut(&[Field<'_>]) -> Result<()>,
    ) -> Result<()> {
        self.select(sql, argument, visit).map_err(|cause| {
            let cause = match cause {
                rusqlite::Error::SqlInputError { msg, .. } => msg,
                other => other.to_string(),
            };
            file_error(
                &self.path,
                text!("the database cannot be read: {cause}", "无法读取数据库：{cause}"),
                COPY_AGAIN,
            )
        })?
    }

    /// Fills an empty file with all tables, and with what a journal holds.
    pub fn copy_into(&self, target: &Path) -> Result<()> {
        let target = target.as_os_str().as_encoded_bytes();
        let copy = || self.storage.connect()?.execute("VACUUM INTO CAST(? AS TEXT)", [target]);
        copy().map(drop).map_err(|cause| {
            let again = Text::from(COPY_AGAIN);
            let remedy = text!(
                "make room in the output folder, or {again}",
                "请清理输出目录的空间；或者，{again}",
                again
            );
            file_error(
                &self.path,
                text!("the database cannot be copied: {cause}", "无法复制数据库：{cause}"),
                remedy,
            )
        })
    }

    /// The inner error is that of `visit`.
    fn select(
        &self,
        sql: &str,
        argument: i64,
        mut visit: impl FnMut(&[Field<'_>]) -> Result<()>,
    ) -> rusqlite::Result<Result<()>> {
        let connection = self.storage.connect()?;
        let mut statement = connection.prepare(sql)?;
        let (width, arguments) = (statement.column_count(), statement.parameter_count());
        let arguments = rusqlite::params_from_iter(std::iter::repeat_n(argument, arguments));
        let mut rows = statement.query(arguments)?;
        while let Some(row) = rows.next()? {
            let field = |index| Field(row.get_ref(index).unwrap_or(ValueRef::Null));
            if let Err(error) = visit(&(0..width).map(field).collect::<Vec<_>>()) {
                return Ok(Err(error));
            }
        }
        Ok(Ok(()))
    }

    pub fn note_damage(&self, table: &str, message: Text) {
        self.damage
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(table.to_owned(), message);
    }

    pub fn into_warnings(self) -> Vec<Warning> {
        let damage = self.damage.into_inner().unwrap_or_else(PoisonError::into_inner);
        // A cut explains every table that it damages.
        let reported = if damage.contains_key("") { 1 } else { damage.len() };
        damage
            .into_values()
            .take(reported)
            .map(|message| Warning::damage(&self.path, message))
            .collect()
    }
}
