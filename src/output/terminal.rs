//! Text laid out for a terminal of 100 columns, where a Chinese character takes two.

use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use textwrap::core::Word;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::base::table::{Cell, Table};
use crate::base::text::is_han;
pub use crate::base::text::printable;
use crate::base::text::{Language, bind_units};

pub const WIDTH: usize = 100;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();

/// Styles text. The console drops the style where colour is unwanted.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

/// Styles each line, so that a pager or a CI log shows all of them styled.
pub fn paint_lines(style: Style, text: &str) -> String {
    text.lines().map(|line| paint(style, line) + "\n").collect()
}

/// The closing list of the files that a command wrote.
pub fn written(files: &[PathBuf], language: Language) -> String {
    let lines = files.iter().map(|path| format!("  {}\n", printable(&path.to_string_lossy())));
    language.pick("\nWritten:\n", "\n已生成：\n").to_owned() + &lines.collect::<String>()
}

/// Wraps a paragraph, with `first` before its first line and as many spaces before the others.
pub fn wrap(first: &str, text: &str) -> String {
    let indent = " ".repeat(textwrap::core::display_width(first));
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(&indent)
        .word_separator(textwrap::WordSeparator::Custom(clauses_and_words))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&bind_units(&printable(text)), options).replace('\u{a0}', " ") + "\n"
}

/// Chinese has no spaces between words, so its lines break at punctuation and beside Latin words.
fn clauses_and_words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let (mut ends, mut at) = (Vec::new(), 0);
    for word in textwrap::WordSeparator::UnicodeBreakProperties.find_words(line) {
        at += word.word.len() + word.whitespace.len();
        let within_chinese = line[..at].ends_with(is_han) && line[at..].starts_with(is_han);
        ends.extend((!within_chinese).then_some(at));
    }
    Box::new(
        ends.into_iter()
            .scan(0, |start, end| Some(Word::from(&line[std::mem::replace(start, end)..end]))),
    )
}

/// A shell command, with `first` before it. It breaks only between its words, so it can be copied.
pub fn command(first: &str, command: &str) -> String {
    let command = printable(command);
    let (mut lines, mut start, mut last_break) = (Vec::new(), 0, 0);
    let spaces = command.match_indices(' ').map(|(at, _)| at);
    let breaks = spaces.filter(|&at| shlex::split(&command[..at]).is_some());
    for end in breaks.chain([command.len()]) {
        if first.width() + command[start..end].width() + " \\".len() > WIDTH && last_break > start {
            lines.push(&command[start..last_break]);
            start = last_break + 1;
        }
        last_break = end;
    }
    lines.push(&command[start..]);
    format!("{first}{}\n", lines.join(&format!(" \\\n{}", " ".repeat(first.width()))))
}

/// Cuts text to `width` columns, ending in `…` if anything was cut.
pub fn truncate(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Aligned columns under a dim header, indented by `indent`. Columns of figures are set flush
/// right, and the widest text columns are cut until the table fits.
pub fn table(table: &Table, indent: usize) -> String {
    let is_filled = |index: &usize| {
        let mut cells = table.rows.iter().filter_map(|row| row.get(*index));
        table.rows.is_empty() || cells.any(|cell| !cell.to_string().is_empty())
    };
    let filled = Vec::from_iter((0..table.headers.len()).filter(is_filled));
    let headers: Vec<String> = filled.iter().map(|&at| printable(&table.headers[at])).collect();
    let show = |row: &Vec<Cell>| {
        filled.iter().filter_map(|&at| Some(printable(&row.get(at)?.to_string()))).collect()
    };
    let rows: Vec<Vec<String>> = table.rows.iter().map(show).collect();
    let cells = |index: usize| rows.iter().filter_map(move |row| row.get(index));
    let mut columns: Vec<Column> = (headers.iter().enumerate())
        .map(|(index, header)| Column {
            width: cells(index).chain([header]).map(|cell| cell.width()).max().unwrap_or(0),
            figures: cells(index).all(|cell| is_figure(cell)),
        })
        .collect();
    shrink(&mut columns, WIDTH.saturating_sub(indent));
    let cut = |cells: &[String]| -> Vec<String> {
        cells.iter().zip(&columns).map(|(cell, column)| truncate(cell, column.width)).collect()
    };
    let titles = headers.iter().any(|header| !header.is_empty()).then(|| cut(&headers));
    lines(titles, rows.iter().map(|row| cut(row)), &columns, indent)
}

/// A table that is printed batch by batch. Every cell stays whole, so that the text can be
/// searched, and the first batch sets the widths.
pub struct LongTable {
    /// Until they are printed.
    headers: Option<Vec<String>>,
    columns: Vec<Column>,
    rows: Vec<Vec<String>>,
}

impl LongTable {
    const BATCH: usize = 1000;
    /// A longer cell pushes its own row aside, not every row.
    const WIDEST: usize = 72;

    pub fn new(headers: &[String]) -> Self {
        let headers: Vec<String> = headers.iter().map(|header| printable(header)).collect();
        let columns =
            headers.iter().map(|it| Column { width: it.width(), figures: true }).collect();
        Self { headers: Some(headers), columns, rows: Vec::new() }
    }

    /// Adds a row, and gives the text of a batch when one is full.
    pub fn push(&mut self, row: &[Cell], mut show: impl FnMut(&Cell) -> String) -> Option<String> {
        let texts: Vec<String> = row.iter().map(|cell| printable(&show(cell))).collect();
        if self.headers.is_some() {
            for ((column, text), cell) in self.columns.iter_mut().zip(&texts).zip(row) {
                column.width = column.width.max(text.width().min(Self::WIDEST));
                column.figures &= !matches!(cell, Cell::Text(_));
            }
        }
        self.rows.push(texts);
        (self.rows.len() == Self::BATCH).then(|| self.take_text())
    }

    /// What was not printed yet.
    pub fn take_text(&mut self) -> String {
        lines(self.headers.take(), self.rows.drain(..), &self.columns, 0)
    }
}

const GUTTER: &str = "  ";

struct Column {
    width: usize,
    figures: bool,
}

fn lines(
    headers: Option<Vec<String>>,
    rows: impl Iterator<Item = Vec<String>>,
    columns: &[Column],
    indent: usize,
) -> String {
    let pad = |(cell, column): (String, &Column)| {
        let padding = " ".repeat(column.width.saturating_sub(cell.width()));
        if column.figures { padding + &cell } else { cell + &padding }
    };
    let line = |cells: Vec<String>| {
        let padded: Vec<String> = cells.into_iter().zip(columns).map(pad).collect();
        format!("{:indent$}{}", "", padded.join(GUTTER).trim_end())
    };
    let header = headers.map(|headers| paint(DIM, &line(headers)));
    header.into_iter().chain(rows.map(line)).map(|line| line + "\n").collect()
}

/// A number with at most a short unit: `12`, `-0.5`, `86.5 ms`, `62%`, `≤4`.
pub fn is_figure(cell: &str) -> bool {
    let cell = cell.strip_prefix(['≤', '<']).filter(|it| !it.is_empty()).unwrap_or(cell);
    let unit = cell.trim_start_matches(|c: char| c.is_ascii_digit() || "+-.".contains(c));
    cell.is_empty() || (unit.len() < cell.len() && unit.chars().count() <= 5)
}

fn shrink(columns: &mut [Column], available: usize) {
    const NARROWEST: usize = 8;
    let gutters = GUTTER.len() * columns.len().saturating_sub(1);
    columns.iter_mut().for_each(|column| column.width = column.width.min(available));
    let needed = columns.iter().map(|column| column.width).sum::<usize>() + gutters;
    for _ in available..needed {
        let shrinkable = columns.iter_mut().filter(|c| !c.figures && c.width > NARROWEST);
        let Some(widest) = shrinkable.max_by_key(|column| column.width) else { return };
        widest.width -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::table::row;

    fn plain(text: &str) -> String {
        anstream::adapter::strip_str(text).to_string()
    }

    #[test]
    fn figures_align_right_and_chinese_takes_two_columns() {
        let mut kernels = Table::new(["name", "time"]);
        kernels.push(row!["卷积", "2.21 ms"]);
        kernels.push(row!["MatMul", "148.8 ms"]);
        let expected = " name        time\n 卷积     2.21 ms\n MatMul  148.8 ms\n";
        assert_eq!(plain(&table(&kernels, 1)), expected);
    }

    #[test]
    fn a_long_command_breaks_between_its_words_and_never_inside_quotes() {
        let (path, name) = ("p".repeat(60), "'a name with spaces that goes past the end'");
        let expected = format!("$ run -d {path} \\\n  {name} x=1\n");
        assert_eq!(command("$ ", &format!("run -d {path} {name} x=1")), expected);
    }

    #[test]
    fn long_names_are_cut_to_fit_and_cannot_hold_escapes() {
        let mut kernels = Table::new(["name", "calls"]);
        kernels.push(row![format!("\x1b[2J{}", "x".repeat(300)), 12_u32]);
        let text = table(&kernels, 2);
        let line = text.lines().last().unwrap();
        assert_eq!(line.width(), WIDTH);
        assert!(line.ends_with("…     12") && !line.contains('\x1b'), "{line}");
    }
}
