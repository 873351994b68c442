//! A table that the reader can sort and filter.

use askama::Template;

use super::{SizeBudget, omission};
use crate::base::table::Table;
use crate::base::text::{Language, clip};
use crate::output::terminal::is_figure;

const MAX_ROWS: usize = 1024;
const CELL_LENGTH: usize = 300;

#[derive(Template)]
#[template(path = "shared/table.html")]
pub struct DataTable {
    pub title: String,
    columns: Vec<(String, Column)>,
    rows: Vec<Vec<String>>,
    /// What the table leaves out, or how to read it.
    note: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Text,
    /// Set flush right, and sorted by value.
    Figures,
    /// Percentages, each with a bar.
    Shares,
}

impl DataTable {
    /// `omitted` rows were left out of `table` already.
    pub fn new(
        title: &str,
        table: &Table,
        omitted: usize,
        language: Language,
        budget: SizeBudget,
    ) -> Self {
        let cells = |row: &Vec<_>| {
            let cell = |index| row.get(index).map(ToString::to_string).unwrap_or_default();
            (0..table.headers.len()).map(|index| clip(&cell(index), CELL_LENGTH)).collect()
        };
        let rows: Vec<Vec<String>> =
            table.rows.iter().take(budget.of(MAX_ROWS)).map(cells).collect();
        let column = |(index, title): (usize, &String)| {
            // A shape or an address starts like a number.
            let is_amount = |cell: &str| {
                is_figure(cell) && !cell.contains([',', ';']) && !cell.starts_with("0x")
            };
            let figures = rows.iter().all(|row| is_amount(&row[index]));
            (title.clone(), if figures { Column::Figures } else { Column::Text })
        };
        Self {
            title: title.to_owned(),
            columns: table.headers.iter().enumerate().map(column).collect(),
            note: omission(omitted + table.rows.len() - rows.len(), language),
            rows,
        }
    }

    /// Draws a bar behind each percentage of a column.
    pub fn with_bars(mut self, column: usize) -> Self {
        if let Some((_, kind @ Column::Figures)) = self.columns.get_mut(column) {
            *kind = Column::Shares;
        }
        self
    }

    pub fn with_note(self, note: &str) -> Self {
        Self { note: [note, &self.note].join(" ").trim().to_owned(), ..self }
    }
}
