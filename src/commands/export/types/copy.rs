//! Types that are one of the vendor's finished CSV tables.

use anyhow::Result;

use crate::base::table::Cell;
use crate::commands::export::sheet::{Sheet, Sink};
use crate::read::csv::{Column, Header, Rejected, Row};
use crate::read::sources::Sources;
use crate::read::sources::csv_tables::{for_each_row, open_any};

/// A finished table as it is, without its device column and the rows of other devices.
pub fn copy<'a>(sources: &'a Sources, table: &str, device: u32) -> Result<Option<Sheet<'a>>> {
    let files = sources.table(table);
    let Some(first) = files.first() else { return Ok(None) };
    let is_its = move |of_row: Option<u32>| of_row.is_none_or(|id| id == device);
    let mut has_rows = false;
    for_each_row(
        sources,
        files,
        &[],
        |_| (),
        |(), _, of_row| {
            has_rows |= is_its(of_row);
            Ok(())
        },
    )?;
    let header = open_any(first)?.header;
    let is_device = |title: &str| title.replace([' ', '_'], "").eq_ignore_ascii_case("deviceid");
    let titles = header.columns().map(|(title, _)| title.to_owned());
    let headers: Vec<String> = titles.filter(|title| !is_device(title)).collect();
    let wanted = headers.clone();
    let rows = move |sink: &mut Sink| {
        let locate = |header: &Header| {
            // Taken one by one, so that a repeated title finds its own column.
            let mut columns: Vec<_> = header.columns().collect();
            let mut take = |title: &String| {
                Some(columns.remove(columns.iter().position(|column| column.0 == title)?).1)
            };
            wanted.iter().map(|title| (take(title), title.ends_with(')'))).collect::<Vec<_>>()
        };
        let mut outcome = Ok(());
        for_each_row(sources, files, &[], locate, |columns, row, of_row| {
            if outcome.is_ok() && is_its(of_row) {
                let cells = columns.iter().map(|&(column, has_unit)| cell(row, column, has_unit));
                outcome = sink(&cells.collect::<Result<Vec<_>, _>>()?);
            }
            Ok(())
        })?;
        outcome
    };
    Ok(has_rows.then(|| Sheet {
        origin: first.path.clone(),
        headers,
        rows: Box::new(rows),
        is_filtered: false,
    }))
}

/// Only under a unit is `1,024` surely a number, and not a shape.
fn cell(row: &Row, column: Option<Column>, has_unit: bool) -> Result<Cell, Rejected> {
    let digits = if has_unit { row.digits(column)? } else { None };
    Ok(Cell::copied(&digits.as_deref().map_or_else(|| row.text(column), String::from_utf8_lossy)))
}
