//! An answer as a terminal table, CSV or JSON. Rows are written as they come.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use serde::Serialize;

use crate::base::table::Cell;
use crate::base::text::Language;
use crate::model::Warning;
use crate::output::terminal::LongTable;
use crate::output::{csv, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Terminal,
    Csv,
    Json,
}

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Answer {
    pub schema_version: u32,
    /// Whether any input was damaged or missing.
    pub partial: bool,
    /// Also the reasons for tables and columns that are empty.
    pub warnings: Vec<Warning>,
    /// The file that `--save` wrote.
    pub saved: Option<String>,
    pub columns: Vec<String>,
    /// Each has a number, a text or null for each of `columns`.
    // It stays last, and empty here: `print` writes the rows in its place.
    pub rows: Vec<Vec<Cell>>,
}

impl Answer {
    pub fn new(columns: Vec<String>, warnings: Vec<Warning>) -> Self {
        let partial = warnings.iter().any(|it| it.damage);
        Self { schema_version: 1, partial, warnings, columns, ..Self::default() }
    }
}

/// A reader that has gone, as after `| head`, ends the query and is no error.
pub fn print(
    answer: &Answer,
    rows: impl Iterator<Item = Result<Vec<Cell>>>,
    format: Format,
    language: Language,
) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
    let written = match format {
        Format::Json => as_json(&mut out, answer, rows, language),
        _ if answer.columns.is_empty() => Ok(()),
        Format::Csv => csv::write(&mut out, &answer.columns, rows),
        Format::Terminal => as_table(&mut anstream::stdout(), &answer.columns, rows),
    };
    let Err(error) = written.and_then(|()| Ok(out.flush()?)) else { return Ok(()) };
    let kind = |it: &io::Error| match it
        .get_ref()
        .and_then(|it| it.downcast_ref::<::csv::Error>())
        .map(|it| it.kind())
    {
        Some(::csv::ErrorKind::Io(inner)) => inner.kind(),
        _ => it.kind(),
    };
    match error.downcast_ref().map(kind) {
        Some(io::ErrorKind::BrokenPipe) => Ok(()),
        Some(_) => Err(crate::output::console::unwritable(error)),
        None => Err(error),
    }
}

fn as_json(
    out: &mut dyn Write,
    answer: &Answer,
    rows: impl Iterator<Item = Result<Vec<Cell>>>,
    language: Language,
) -> Result<()> {
    const END: &str = "]}\n";
    write!(out, "{}", json::line(answer, language)?.trim_end_matches(END))?;
    for (position, row) in rows.enumerate() {
        let row = serde_json::to_string(&row?)?;
        write!(out, "{}\n{row}", if position > 0 { "," } else { "" })?;
    }
    Ok(write!(out, "{END}")?)
}

fn as_table(
    out: &mut dyn Write,
    columns: &[String],
    rows: impl Iterator<Item = Result<Vec<Cell>>>,
) -> Result<()> {
    // Times line up at their nanoseconds. A small ratio needs more decimals.
    let show = |cell: &Cell| match *cell {
        Cell::Number(value) if value != 0.0 && value.abs() < 0.001 => format!("{value:.2e}"),
        Cell::Number(value) => format!("{value:.3}"),
        _ => cell.to_string(),
    };
    let mut table = LongTable::new(columns);
    for row in rows {
        table.push(&row?, show).map_or(Ok(()), |text| out.write_all(text.as_bytes()))?;
    }
    Ok(out.write_all(table.take_text().as_bytes())?)
}
