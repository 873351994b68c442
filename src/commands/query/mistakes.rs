//! Says what is wrong with a query, and what was probably meant.

use anyhow::Error;
use rusqlite::{Connection, ErrorCode};

use super::named;
use super::statement::words;
use crate::base::error::usage_error;
use crate::base::text::{clip, nearest};

const SUGGESTED: usize = 3;
const SCHEMA: &str = "--schema describes every column";

pub fn refusal() -> Error {
    usage_error(
        "a query can only read",
        "write one SELECT; --csv prints its rows, and --save FILE writes the tables",
    )
}

pub fn explain(error: &rusqlite::Error, database: &Connection, sql: &str) -> Error {
    use rusqlite::Error::{Empty, MultipleStatement, SqlInputError};
    let (message, offset) = match error {
        MultipleStatement => {
            return usage_error("there are several statements", "pass one at a time");
        }
        Empty => return usage_error("the query is empty", "pass a SELECT, or a name from --list"),
        SqlInputError { msg, offset, .. } => (msg.clone(), usize::try_from(*offset).ok()),
        other => (other.to_string(), None),
    };
    let is_denied = error.sqlite_error_code() == Some(ErrorCode::AuthorizationForStatementDenied);
    if is_denied || message.starts_with("not authorized") {
        return refusal();
    }
    let first = sql.split_whitespace().next().unwrap_or_default();
    if offset == Some(0) && first == sql.trim() {
        let near = nearest(first, named::ALL.iter().map(|it| it.name.to_owned()), SUGGESTED);
        let remedy = format!("the nearest are {}; --list shows them all", near.join(", "));
        return usage_error(format_args!("{first:?} is neither SQL nor a named query"), remedy);
    }
    let place = offset.and_then(|offset| sql.get(offset..)).filter(|rest| !rest.is_empty());
    let place = place.map(|rest| format!("\n  at: {}", clip(rest, 60))).unwrap_or_default();
    usage_error(format_args!("{message}{place}"), remedy(&message, database, sql))
}

fn remedy(message: &str, database: &Connection, sql: &str) -> String {
    let name_after = |prefix| {
        let name = message.strip_prefix(prefix)?.split(" - ").next()?;
        Some(name.rsplit('.').next()?.trim_matches('"'))
    };
    let tables =
        || listed(database, "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')");
    let joined = || message.strip_prefix("cannot join using column ")?.split(' ').next();
    if let Some(table) = name_after("no such table: ") {
        let near = nearest(table, tables().into_iter(), SUGGESTED).join(", ");
        format!("the nearest tables are {near}; {SCHEMA}")
    } else if let Some(column) = name_after("no such column: ").or_else(joined) {
        near_columns(column, &tables(), database, sql)
    } else if let Some(function) = name_after("no such function: ") {
        let functions = listed(database, "SELECT name FROM pragma_function_list");
        let near = nearest(function, functions.into_iter(), SUGGESTED).join(", ");
        format!("the nearest functions are {near}")
    } else {
        format!("the dialect is SQLite's; {SCHEMA}, and --list has examples")
    }
}

fn near_columns(column: &str, tables: &[String], database: &Connection, sql: &str) -> String {
    let columns = |table: &String| {
        let table = table.replace('\'', "''");
        listed(database, &format!("SELECT name FROM pragma_table_info('{table}')"))
    };
    let words = words(sql);
    let (used, others): (Vec<_>, Vec<_>) = tables.iter().partition(|it| words.contains(*it));
    let near = nearest(column, used.iter().flat_map(|it| columns(it)), SUGGESTED).join(", ");
    let has_it = |table: &&String| columns(table).iter().any(|it| it.eq_ignore_ascii_case(column));
    let owners = Vec::from_iter(others.into_iter().filter(has_it).map(String::as_str)).join(", ");
    let parts = [
        (!near.is_empty()).then(|| format!("the nearest columns are {near}")),
        (!owners.is_empty()).then(|| format!("{column} is in {owners}")),
        Some(SCHEMA.to_owned()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("; ")
}

/// A suggestion that cannot be looked up is left out.
fn listed(database: &Connection, sql: &str) -> Vec<String> {
    let list = || database.prepare(sql)?.query_map([], |row| row.get(0))?.collect();
    let names: rusqlite::Result<Vec<String>> = list();
    names.unwrap_or_default()
}
