//! `query`: SQL over one schema for every format.
//!
//! The query is first prepared against the empty [`tables`]. That shows its mistakes, and which
//! tables and columns it uses. Only those are then filled, and it runs on them.

mod fill;
mod functions;
mod listing;
pub mod manual;
mod mistakes;
mod named;
mod notes;
mod origins;
mod question;
pub mod render;
mod saved;
mod statement;
mod tables;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Row};

use self::fill::Filled;
pub use self::question::Question;
pub use self::render::Answer;
pub use self::saved::is_saved;
use self::statement::{Usage, guard, prepare};
use crate::base::error::{failure, usage_error};
use crate::base::table::Cell;
use crate::base::text::{Language, escape_invalid, text};
use crate::digest::Settings;
use crate::model::Warning;

fn scratch_failed(cause: impl std::fmt::Display) -> Error {
    failure(text!(
        "cannot hold the tables; set TMPDIR to a folder with free space, or read fewer ranks with --rank: {cause}",
        "没有空间存放这些表（{cause}）；请把 TMPDIR 设为有剩余空间的目录，或用 --rank 少读几个 rank"
    ))
}

pub struct Request<'a> {
    pub path: &'a Path,
    pub settings: Settings<'a>,
    /// Empty for all.
    pub ranks: &'a BTreeSet<u32>,
    /// Of the findings' text.
    pub language: Language,
}

/// The tables, filled for one question.
pub struct Tables {
    database: Connection,
    filled: Filled,
    usage: Usage,
    /// The saved file that they are read from.
    file: Option<PathBuf>,
}

pub type RowStream<'a> = dyn Iterator<Item = Result<Vec<Cell>>> + 'a;

impl Tables {
    /// `save` is where [`Self::save`] will write, and has every table filled.
    pub fn load(
        request: &Request,
        question: Option<&Question>,
        save: Option<&Path>,
    ) -> Result<Self> {
        save.map(saved::ensure_free).transpose()?;
        let mut database = empty_tables()?;
        let usage = inspect(&mut database, question)?;
        let everything = save.map(|_| Usage::everything());
        let filled = fill::fill(&database, request, everything.as_ref().unwrap_or(&usage))?;
        Ok(Self { database, filled, usage, file: None })
    }

    pub fn open_saved(path: &Path, question: Option<&Question>) -> Result<Self> {
        let (mut database, filled) = saved::open(path)?;
        functions::register(&database)?;
        let usage = inspect(&mut database, question)?;
        Ok(Self { database, filled, usage, file: Some(path.to_owned()) })
    }

    /// Those about the inputs, whatever the question.
    pub fn warnings(&self) -> Vec<Warning> {
        notes::warnings(&self.filled.notes, &Usage::default(), true)
    }

    pub fn save(&self, path: &Path) -> Result<PathBuf> {
        saved::write(&self.database, &self.filled.notes, path)
    }

    /// Hands over the answer once its first row is known, so that most failures print nothing.
    pub fn ask(
        mut self,
        question: &Question,
        take: impl FnOnce(Answer, &mut RowStream) -> Result<()>,
    ) -> Result<()> {
        guard(&mut self.database, |_, _| ())?;
        let is_empty = |table: &tables::Table| {
            let any = self.database.prepare(&format!("SELECT 1 FROM {}", table.name));
            any.and_then(|mut it| it.exists([])).is_ok_and(|exists| !exists)
        };
        if self.usage.tables().all(is_empty) {
            notes::ensure_known(&self.filled.notes, &self.usage)?;
        }
        let mut statement = prepare(&self.database, &question.sql)?;
        question.bind(&mut statement, &self.filled.origins)?;
        let columns = Vec::from_iter(statement.column_names().map(str::to_owned));
        let width = columns.len();
        let cells = |row: &Row| (0..width).map(|at| row.get_ref(at).map(cell)).collect();
        let mut rows = statement
            .raw_query()
            .mapped(cells)
            .map(|row| row.map_err(|it| self.failure(&it, question)));
        let first = rows.next().transpose()?;
        let warnings = notes::warnings(&self.filled.notes, &self.usage, first.is_some());
        take(Answer::new(columns, warnings), &mut first.map(Ok).into_iter().chain(rows))
    }

    fn failure(&self, error: &rusqlite::Error, question: &Question) -> Error {
        use ErrorCode::{CannotOpen, DatabaseCorrupt, DiskFull, OutOfMemory, SystemIoFailure};
        match (error.sqlite_error_code(), &self.file) {
            (Some(DatabaseCorrupt), Some(file)) => saved::damaged(file, error),
            (Some(CannotOpen | DiskFull | OutOfMemory | SystemIoFailure), _) => {
                scratch_failed(error)
            }
            _ => mistakes::explain(error, &self.database, &question.sql),
        }
    }
}

/// The question's SQL, with its values written in.
pub fn expanded_sql(question: &Question) -> Result<String> {
    let mut database = empty_tables()?;
    guard(&mut database, |_, _| ())?;
    let mut statement = prepare(&database, &question.sql)?;
    question.bind(&mut statement, &[])?;
    statement.expanded_sql().ok_or_else(|| {
        usage_error(
            text!("the query is too long", "查询过长"),
            text!("shorten its values", "请缩短参数值"),
        )
    })
}

/// A database without a name stays in memory while it fits the cache. Beyond that, SQLite moves it
/// to a temporary file that no other process sees, so that a large job needs no more memory.
fn empty_tables() -> Result<Connection> {
    const CACHE_KIB: u32 = 256 << 10;
    let database = Connection::open("").map_err(scratch_failed)?;
    database
        .execute_batch(&format!("PRAGMA cache_size = -{CACHE_KIB}; PRAGMA journal_mode = OFF"))?;
    database.execute_batch(&String::from_iter(tables::ALL.map(tables::Table::definition)))?;
    functions::register(&database)?;
    Ok(database)
}

fn inspect(database: &mut Connection, question: Option<&Question>) -> Result<Usage> {
    let Some(question) = question else { return Ok(Usage::default()) };
    let usage = Usage::of(database, &question.sql)?;
    question.check(&database.prepare(&question.sql)?)?;
    Ok(usage)
}

fn cell(value: ValueRef) -> Cell {
    match value {
        ValueRef::Null => Cell::Empty,
        ValueRef::Integer(value) => Cell::Integer(value),
        // Fifteen digits, as SQLite prints: a sum of times has no rounding error in those.
        ValueRef::Real(value) => format!("{value:.14e}").parse().unwrap_or(value).into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Cell::Text(escape_invalid(bytes).into()),
    }
}
