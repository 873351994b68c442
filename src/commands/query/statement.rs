//! A user's SQL: what it may do, and which tables and columns it uses.

use std::collections::BTreeSet;
use std::sync::mpsc;

use anyhow::Result;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, Statement};

use super::mistakes::{explain, refusal};
use super::tables::{self, Column, Kind, Rows, Table};

/// What has to be filled for a query.
#[derive(Default)]
pub struct Usage {
    tables: BTreeSet<String>,
    /// Tables with a column that is read.
    columns: BTreeSet<(String, String)>,
    /// The query's words, in lower case.
    words: BTreeSet<String>,
    has_every_column: bool,
}

impl Usage {
    pub fn everything() -> Self {
        let tables = tables::ALL.iter().map(|it| it.name.to_owned()).collect();
        Self { tables, has_every_column: true, ..Self::default() }
    }

    /// Fails if the query is wrong, which is known before any profile is read.
    pub fn of(database: &mut Connection, sql: &str) -> Result<Self> {
        let (sender, reads) = mpsc::channel();
        guard(database, move |table, column| {
            _ = sender.send((table.to_owned(), column.to_owned()))
        })?;
        let is_explained = prepare(database, sql)?.is_explain() != 0;
        let (columns, words) = (reads.try_iter().collect(), words(sql));
        let tables = if is_explained { BTreeSet::new() } else { opened_tables(database, sql)? };
        database.authorizer(None::<fn(AuthContext) -> Authorization>)?;
        Ok(Self { tables, columns, has_every_column: words.contains("natural"), words })
    }

    pub fn tables(&self) -> impl Iterator<Item = &'static Table> {
        tables::ALL.into_iter().filter(|table| self.reads(table.name))
    }

    pub fn reads(&self, table: &str) -> bool {
        self.tables.contains(table)
    }

    /// Whether the query spells the column out, and does not just have it from `*`.
    pub fn names(&self, table: &str, column: &str) -> bool {
        self.words.contains(column) && self.columns.contains(&(table.into(), column.into()))
    }

    /// SQLite does not tell the authorizer of the columns in `USING` or of a natural join.
    pub fn has(&self, table: &Table, column: &Column) -> bool {
        self.has_every_column
            || self.words.contains("using") && self.words.contains(column.name)
            || self.columns.contains(&(table.name.into(), column.name.into()))
    }

    /// Whether any of its columns depends on when a capture starts.
    pub fn needs_origin(&self) -> bool {
        let is_timed = |it: &Column| it.kind == Kind::Moment || it.name == "origin_us";
        self.tables().any(|table| table.columns().any(|it| is_timed(it) && self.has(table, it)))
    }

    pub fn rows_for(&self, table: &'static Table) -> Rows {
        Rows::new(table, |column| self.has(table, column))
    }
}

pub fn words(sql: &str) -> BTreeSet<String> {
    sql.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_lowercase).collect()
}

/// By the query's program, since the authorizer misses a table that only `USING` joins.
fn opened_tables(database: &Connection, sql: &str) -> rusqlite::Result<BTreeSet<String>> {
    let mut program =
        database.prepare(&format!("EXPLAIN {}", sql.trim_start_matches([';', ' ', '\n'])))?;
    let mut owner = database.prepare("SELECT tbl_name FROM sqlite_schema WHERE rootpage = ?")?;
    let (mut instructions, mut tables) = (program.raw_query(), BTreeSet::new());
    while let Some(instruction) = instructions.next()? {
        if instruction.get::<_, String>("opcode")? == "OpenRead" {
            let page: i64 = instruction.get("p2")?;
            tables.extend(owner.query_map([page], |row| row.get::<_, String>(0))?.flatten());
        }
    }
    Ok(tables)
}

/// From here on, the connection can only read what it has open. `on_read` gets each table and column.
pub fn guard(
    database: &mut Connection,
    on_read: impl Fn(&str, &str) + Send + 'static,
) -> rusqlite::Result<()> {
    const LISTINGS: [&str; 3] = ["table_info", "table_list", "function_list"];
    const NATIVE_CODE: [&str; 2] = ["load_extension", "fts3_tokenizer"];
    // Otherwise a misspelt name in double quotes is taken for a string.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    database.authorizer(Some(move |context: AuthContext| {
        let is_allowed = match context.action {
            AuthAction::Read { table_name, column_name } => {
                on_read(table_name, column_name);
                true
            }
            AuthAction::Select | AuthAction::Recursive => true,
            AuthAction::Function { function_name } => !NATIVE_CODE.contains(&function_name),
            AuthAction::Pragma { pragma_name, .. } => {
                LISTINGS.iter().any(|it| it.eq_ignore_ascii_case(pragma_name))
            }
            _ => false,
        };
        if is_allowed { Authorization::Allow } else { Authorization::Deny }
    }))
}

pub fn prepare<'a>(database: &'a Connection, sql: &str) -> Result<Statement<'a>> {
    let statement = database.prepare(sql).map_err(|error| explain(&error, database, sql))?;
    // `VACUUM` asks the authorizer only once it runs.
    if statement.readonly() && statement.column_count() > 0 {
        Ok(statement)
    } else {
        Err(refusal())
    }
}
