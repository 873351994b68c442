//! Tables as an XLSX workbook. Text is written as text, so a name such as `=1+1` is no formula.

use anyhow::Result;
use rust_xlsxwriter::{Color, Format, FormatAlign, Workbook, Worksheet};
use unicode_width::UnicodeWidthStr;

use crate::table::{Cell, Table};

/// Excel's limits: data rows under a header, characters in a cell, and characters in a sheet's name.
const MAX_ROWS: usize = 1_048_575;
const MAX_TEXT: usize = 32_767;
const MAX_NAME: usize = 31;

const WIDEST_COLUMN: usize = 70;

pub struct Sheet {
    pub name: String,
    pub table: Table,
    /// Columns of shares, shown as percentages.
    pub percent_columns: Vec<usize>,
    /// By row: the colour of its first cell, as `0xRRGGBB`.
    pub row_colours: Vec<Option<u32>>,
}

impl Sheet {
    pub fn new(name: impl Into<String>, table: Table) -> Self {
        Self { name: name.into(), table, percent_columns: Vec::new(), row_colours: Vec::new() }
    }
}

/// A table with more rows than a sheet holds continues on numbered sheets.
pub fn build(sheets: &[Sheet]) -> Result<Workbook> {
    let mut workbook = Workbook::new();
    for sheet in sheets {
        for part in 0..sheet.table.rows.len().div_ceil(MAX_ROWS).max(1) {
            let suffix = if part == 0 { String::new() } else { format!(" ({})", part + 1) };
            let allowed = sheet.name.chars().filter(|c| !r"[]:*?/\".contains(*c));
            let name = allowed.take(MAX_NAME - suffix.len()).collect::<String>() + &suffix;
            fill(workbook.add_worksheet().set_name(name)?, sheet, part * MAX_ROWS)?;
        }
    }
    Ok(workbook)
}

fn fill(worksheet: &mut Worksheet, sheet: &Sheet, first_row: usize) -> Result<()> {
    let Table { headers, rows } = &sheet.table;
    let rows = &rows[first_row..rows.len().min(first_row + MAX_ROWS)];
    let header = Format::new().set_bold().set_background_color(Color::RGB(0xE8ECF1));
    let plain = Format::new().set_align(FormatAlign::Top);
    let (wrapped, percent) = (plain.clone().set_text_wrap(), plain.clone().set_num_format("0.00%"));
    for (index, title) in headers.iter().enumerate() {
        let column = index as u16;
        let widths = rows
            .iter()
            .take(200)
            .filter_map(|row| row.get(index))
            .map(|cell| cell.to_string().lines().map(str::width).max().unwrap_or(0));
        // The header needs room for its filter button.
        let width = widths.fold(title.width() + 2, usize::max);
        let format = if sheet.percent_columns.contains(&index) {
            &percent
        } else if width > WIDEST_COLUMN {
            &wrapped
        } else {
            &plain
        };
        worksheet
            .set_column_width(column, (width.min(WIDEST_COLUMN) + 2) as f64)?
            .set_column_format(column, format)?;
        worksheet.write_string_with_format(0, column, title, &header)?;
    }
    for (row, line) in rows.iter().zip(1..) {
        for (cell, column) in row.iter().zip(0..) {
            match cell {
                Cell::Empty => continue,
                Cell::Integer(value) => worksheet.write_number(line, column, *value as f64)?,
                Cell::Number(value) => worksheet.write_number(line, column, *value)?,
                Cell::Text(text) if text.len() > MAX_TEXT => {
                    worksheet.write_string(line, column, shorten(text))?
                }
                Cell::Text(text) => worksheet.write_string(line, column, text)?,
            };
        }
        if let Some(&Some(colour)) = sheet.row_colours.get(first_row + line as usize - 1) {
            worksheet.set_cell_format(
                line,
                0,
                &plain.clone().set_background_color(Color::RGB(colour)),
            )?;
        }
    }
    worksheet.set_freeze_panes(1, 0)?.autofilter(
        0,
        0,
        rows.len() as u32,
        headers.len().saturating_sub(1) as u16,
    )?;
    Ok(())
}

fn shorten(text: &str) -> String {
    format!("{}…", &text[..text.floor_char_boundary(MAX_TEXT - 1)])
}
