//! Says what is wrong with a query, and what was probably meant.

use anyhow::Error;
use rusqlite::{Connection, ErrorCode};

use super::named;
use super::statement::words;
use crate::base::error::{unpack, usage_error};
use crate::base::text::{Phrase, Text, clip, nearest, text};

const SUGGESTED: usize = 3;
const SCHEMA: Phrase = Phrase("--schema describes every column", "可用 --schema 查看各列的说明");

pub fn refusal() -> Error {
    usage_error(
        text!("a query can only read", "查询只能读取数据"),
        text!(
            "write one SELECT; --csv prints its rows, and --save FILE writes the tables",
            "请只写一条 SELECT；--csv 可输出查询结果，--save FILE 可保存所有表"
        ),
    )
}

pub fn explain(error: &rusqlite::Error, database: &Connection, sql: &str) -> Error {
    use rusqlite::Error::{Empty, MultipleStatement, SqlInputError};
    let (message, offset) = match error {
        MultipleStatement => {
            return usage_error(
                text!("there are several statements", "包含多条语句"),
                text!("pass one at a time", "请每次只传一条"),
            );
        }
        Empty => {
            return usage_error(
                text!("the query is empty", "查询为空"),
                text!(
                    "pass a SELECT, or a name from --list",
                    "请给出一条 SELECT，或 --list 列出的查询名"
                ),
            );
        }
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
        let near = near.join(", ");
        let remedy = text!(
            "the nearest are {near}; --list shows them all",
            "最接近的有 {near}；可用 --list 查看全部"
        );
        return usage_error(
            text!(
                "{first:?} is neither SQL nor a named query",
                "{first:?} 既不是 SQL，也不是内置查询的名称"
            ),
            remedy,
        );
    }
    let place = offset.and_then(|offset| sql.get(offset..)).filter(|rest| !rest.is_empty());
    let place = place
        .map(|rest| {
            let rest = clip(rest, 60);
            text!("\n  at: {rest}", "\n  位置：{rest}")
        })
        .unwrap_or_default();
    let (said, remedy) = (unpack(&message), remedy(&message, database, sql));
    usage_error(text!("{said}{place}", "无法执行查询：{said}{place}", said, place), remedy)
}

fn remedy(message: &str, database: &Connection, sql: &str) -> Text {
    let schema = Text::from(SCHEMA);
    let name_after = |prefix| {
        let name = message.strip_prefix(prefix)?.split(" - ").next()?;
        Some(name.rsplit('.').next()?.trim_matches('"'))
    };
    let tables =
        || listed(database, "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')");
    let joined = || message.strip_prefix("cannot join using column ")?.split(' ').next();
    if let Some(table) = name_after("no such table: ") {
        let near = nearest(table, tables().into_iter(), SUGGESTED).join(", ");
        text!("the nearest tables are {near}; {schema}", "最接近的表有 {near}；{schema}", schema)
    } else if let Some(column) = name_after("no such column: ").or_else(joined) {
        near_columns(column, &tables(), database, sql)
    } else if let Some(function) = name_after("no such function: ") {
        let functions = listed(database, "SELECT name FROM pragma_function_list");
        let near = nearest(function, functions.into_iter(), SUGGESTED).join(", ");
        text!("the nearest functions are {near}", "最接近的函数有 {near}")
    } else {
        text!(
            "the dialect is SQLite's; {schema}, and --list has examples",
            "请使用 SQLite 的语法；{schema}，用 --list 查看示例",
            schema
        )
    }
}

fn near_columns(column: &str, tables: &[String], database: &Connection, sql: &str) -> Text {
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
        (!near.is_empty()).then(|| text!("the nearest columns are {near}", "最接近的列有 {near}")),
        (!owners.is_empty()).then(|| text!("{column} is in {owners}", "{column} 列在 {owners} 中")),
        Some(SCHEMA.into()),
    ];
    Text::clauses(parts.into_iter().flatten())
}

/// A suggestion that cannot be looked up is left out.
fn listed(database: &Connection, sql: &str) -> Vec<String> {
    let list = || database.prepare(sql)?.query_map([], |row| row.get(0))?.collect();
    let names: rusqlite::Result<Vec<String>> = list();
    names.unwrap_or_default()
}
