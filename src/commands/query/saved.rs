//! The file that `--save` writes: plain SQLite, with every table and the warnings that go with them.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use rusqlite::{Connection, OpenFlags, Row};

use super::fill::Filled;
use super::notes::Note;
use crate::base::error::file_error;
use crate::base::text::{Text, text};
use crate::base::time::{Timestamp, parse_micros};
use crate::model::Warning;
use crate::output::file::{Staged, ensure_apart};

/// SQLite's `user_version`. Tables and columns may be added within a version.
pub const VERSION: i32 = 1;
/// SQLite's `application_id`.
const APPLICATION: [u8; 4] = *b"MSPQ";

const WARNINGS: &str = "CREATE TABLE warnings (file TEXT, message TEXT, message_zh TEXT, \
    damage INTEGER, table_name TEXT, column_name TEXT, is_unknown INTEGER)";

/// By its header, whatever its name.
pub fn is_saved(path: &Path) -> bool {
    let mut header = [0; 72];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut it| it.read_exact(&mut header)).is_ok()
        && header.starts_with(b"SQLite format 3\0")
        && header.ends_with(&APPLICATION)
}

/// Only an earlier saved file is replaced, so that no profiler's database ever is.
pub fn ensure_free(path: &Path) -> Result<()> {
    ensure_apart(&[path], &[], "--save")?;
    match path.metadata().is_ok_and(|it| !it.is_file() || it.len() > 0) && !is_saved(path) {
        true => Err(file_error(
            path,
            text!("it exists, and --save did not write it", "文件已存在，且不是由 --save 生成的"),
            text!("choose another name", "请换一个文件名"),
        )),
        false => Ok(()),
    }
}

pub fn write(database: &Connection, notes: &[Note], path: &Path) -> Result<PathBuf> {
    let staged = Staged::bytes(path, &[])?;
    let copy = || {
        database.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION))?;
        database.pragma_update(None, "user_version", VERSION)?;
        database.execute_batch(WARNINGS)?;
        let mut insert = database.prepare("INSERT INTO warnings VALUES (?, ?, ?, ?, ?, ?, ?)")?;
        for Note { warning, table, column, is_unknown } in
            indexmap::IndexSet::<&Note>::from_iter(notes)
        {
            let Warning { file, message, damage } = warning;
            insert.execute((file, &message.en, &message.zh, damage, table, column, is_unknown))?;
        }
        let target = plain_name(staged.temporary_path());
        database.execute("VACUUM INTO CAST(? AS TEXT)", [target.as_os_str().as_encoded_bytes()])
    };
    copy().map_err(|cause| {
        file_error(
            path,
            text!("cannot write: {cause}", "无法写入：{cause}"),
            text!("choose a folder that has free space", "请选择有剩余空间的目录"),
        )
    })?;
    staged.publish()
}

pub fn open(path: &Path) -> Result<(Connection, Filled)> {
    let damaged = |cause| damaged(path, &cause);
    let database = Connection::open_with_flags(plain_name(path), OpenFlags::SQLITE_OPEN_READ_ONLY)
        .map_err(damaged)?;
    let version: i32 =
        database.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(damaged)?;
    if version > VERSION {
        let cause = text!(
            "it is of version {version}, and this release reads up to {VERSION}",
            "文件的版本为 {version}，本程序最高支持 {VERSION}"
        );
        return Err(file_error(
            path,
            cause,
            text!(
                "upgrade msprof-analyze, or save it again with this release",
                "请升级 msprof-analyze，或用当前版本重新保存"
            ),
        ));
    }
    let note = |row: &Row| {
        let message =
            Text::new(row.get::<_, String>("message")?, row.get::<_, String>("message_zh")?);
        Ok(Note {
            warning: Warning { file: row.get("file")?, message, damage: row.get("damage")? },
            table: row.get("table_name")?,
            column: row.get("column_name")?,
            is_unknown: row.get("is_unknown")?,
        })
    };
    let origin = |row: &Row| {
        Ok(row
            .get::<_, Option<String>>(0)?
            .and_then(|it| parse_micros(it.as_bytes()))
            .map(Timestamp))
    };
    let notes = all(&database, "SELECT * FROM warnings", note).map_err(damaged)?;
    let origins = all(&database, "SELECT origin_us FROM ranks", origin).map_err(damaged)?;
    Ok((database, Filled { notes, origins }))
}

pub fn damaged(path: &Path, cause: &rusqlite::Error) -> Error {
    file_error(
        path,
        text!("cannot read the saved tables: {cause}", "无法读取已保存的表：{cause}"),
        text!("write it again with --save", "请用 --save 重新生成"),
    )
}

fn all<T>(
    database: &Connection,
    sql: &str,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    database.prepare(sql)?.query_map([], read)?.collect()
}

/// SQLite takes a name that starts with `file:` for a URI.
fn plain_name(path: &Path) -> PathBuf {
    Path::new(".").join(path)
}
