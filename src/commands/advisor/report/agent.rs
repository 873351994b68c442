//! `--agent`: one line of JSON in the Python tool's shape, with the typed report beside it.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Brief, Report, agent_budget, job, sheets};
use crate::base::table::{Cell, Table};
use crate::base::text::Language;
use crate::checks::Finding;
use crate::output::json::to_value;

pub fn success(report: &Report, language: Language, log: &Path) -> Result<String> {
    let mut message = serde_json::Map::new();
    let mut problems = sheets::problems(report, language);
    problems.headers.truncate(sheets::PEER_PROBLEM_COLUMNS);
    problems.rows.iter_mut().for_each(|row| row.truncate(sheets::PEER_PROBLEM_COLUMNS));
    let mut overall = sheets::overall(report, language);
    for row in &mut overall.rows {
        if let [_, Cell::Number(millis), Cell::Number(share), ..] = row[..] {
            (row[1], row[2]) =
                (format!("{millis:.3}").into(), format!("{:.2}%", share * 100.0).into());
        }
    }
    for (name, table) in [(sheets::PROBLEMS, problems), (sheets::OVERALL, overall)]
        .into_iter()
        .chain(job::sheets(report))
    {
        if !table.rows.is_empty() {
            message.insert(name.get(language).to_owned(), sheet(table));
        }
    }
    for (name, table) in report.comparison.iter().flat_map(|it| &it.tables) {
        message.insert((*name).to_owned(), sheet(table.clone()));
    }
    let suggestion = report
        .partial_notice()
        .or_else(|| message.is_empty().then(|| report.no_fixes_notice()))
        .unwrap_or_default();
    let mut line = envelope(message.into(), suggestion.get(language), log);
    (line["report"], line["omitted"]) = (to_value(report, language)?, json!({}));
    let position = |own: &Finding| report.findings.iter().position(|it| std::ptr::eq(it, own));
    agent_budget::fit(&mut line, &Vec::from_iter(report.in_order().filter_map(position)));
    Ok(format!("{line}\n"))
}

/// With `--brief`, the message is the brief, and there is no report beside it.
pub fn brief(report: &Report, language: Language, log: &Path) -> Result<String> {
    let message = to_value(&Brief::of(report, language), language)?;
    Ok(format!("{}\n", envelope(message, "", log)))
}

fn envelope(message: Value, suggestion: &str, log: &Path) -> Value {
    json!({
        "status": "success",
        "code": 0,
        "message": message,
        "suggestion": suggestion,
        "log_path": log.to_string_lossy(),
    })
}

pub fn failure(error: &str, log: &Path) -> String {
    let (cause, remedy) = crate::base::error::split_help(error);
    let line = json!({"status": "error", "code": 1, "message": {"err": cause}, "suggestion": remedy, "log_path": log.to_string_lossy()});
    format!("{line}\n")
}

fn sheet(table: Table) -> Value {
    let cell = |cell: Cell| if cell == Cell::Empty { json!("") } else { json!(cell) };
    let data: Vec<Vec<Value>> =
        table.rows.into_iter().map(|row| row.into_iter().map(cell).collect()).collect();
    json!({"headers": table.headers, "data": data})
}
