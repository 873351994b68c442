//! A recipe's table as a person reads it on a terminal: a few rows, with times in their units.

use crate::base::table::{Cell, Table};
use crate::base::text::{Language, Phrase, Text, percent, text};
use crate::base::time::Nanos;
use crate::output::terminal::{DIM, paint, table, wrap};

const ROWS: usize = 8;

/// What a column holds.
#[derive(Clone, Copy)]
pub enum Unit {
    Plain,
    Ns,
    Us,
    /// A difference in µs.
    Change,
    /// Out of 1, and out of 100.
    Share,
    Percent,
}

/// The header in the table, the unit there, and the title to show.
#[derive(Clone, Copy)]
pub struct Column(pub &'static str, pub Unit, pub Phrase);

pub const RANK: Phrase = Phrase("rank", "rank");
pub const STEP: Phrase = Phrase("step", "step");
pub const NAME: Phrase = Phrase("name", "名称");
pub const CALLS: Phrase = Phrase("calls", "次数");
pub const TOTAL: Phrase = Phrase("total", "合计");
pub const MEAN: Phrase = Phrase("mean", "平均");
pub const LONGEST: Phrase = Phrase("longest", "最长");
pub const DURATION: Phrase = Phrase("duration", "耗时");

#[derive(Default)]
pub struct Preview {
    titles: Vec<Phrase>,
    /// Each with its position in the table.
    rows: Vec<(usize, Vec<Cell>)>,
    /// By shown row: a sentence that is printed whole, below it.
    notes: Vec<Text>,
    count: usize,
}

impl Preview {
    pub fn first_rows(table: &Table, columns: &[Column]) -> Self {
        Self::of_rows(table, columns, 0..table.rows.len())
    }

    pub fn largest_rows(table: &Table, header: &str, columns: &[Column]) -> Self {
        let column = position(table, header);
        let value = |row: usize| table.rows[row][column].number().unwrap_or(f64::MIN);
        let mut order = Vec::from_iter(0..table.rows.len());
        order.sort_by(|&a, &b| value(b).total_cmp(&value(a)));
        Self::of_rows(table, columns, order.into_iter())
    }

    fn of_rows(table: &Table, columns: &[Column], order: impl Iterator<Item = usize>) -> Self {
        let cells = |row: usize| {
            let cell =
                |&Column(header, unit, _)| unit.show(&table.rows[row][position(table, header)]);
            (row, columns.iter().map(cell).collect())
        };
        Self {
            titles: columns.iter().map(|column| column.2).collect(),
            rows: order.take(ROWS).map(cells).collect(),
            notes: Vec::new(),
            count: table.rows.len(),
        }
    }

    /// `notes` has one for each row of the table.
    pub fn with_notes(self, notes: &[Text]) -> Self {
        Self { notes: self.rows.iter().map(|&(row, _)| notes[row].clone()).collect(), ..self }
    }

    pub fn render(&self, language: Language) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let mut shown = Table::new(self.titles.iter().map(|title| title.get(language)));
        shown.rows.extend(self.rows.iter().map(|(_, cells)| cells.clone()));
        let mut out = "\n".to_owned();
        for (index, line) in table(&shown, 2).split_inclusive('\n').enumerate() {
            let note = index.checked_sub(1).and_then(|row| self.notes.get(row));
            out += line;
            out.extend(note.map(|note| wrap("      ", note.get(language))));
        }
        let count = self.count;
        if count > ROWS {
            let note = text!("… {ROWS} of {count} rows", "……共 {count} 行，显示其中 {ROWS} 行");
            out += &format!("  {}\n", paint(DIM, note.get(language)));
        }
        out
    }
}

fn position(table: &Table, header: &str) -> usize {
    let found = table.headers.iter().position(|it| it == header);
    found.expect("a recipe shows columns of its own table")
}

impl Unit {
    fn show(self, cell: &Cell) -> Cell {
        let Some(value) = cell.number() else { return cell.clone() };
        let micros = Nanos::from_micros(value);
        match self {
            Self::Plain if matches!(cell, Cell::Number(_)) => format!("{value:.2}").into(),
            Self::Plain => cell.clone(),
            Self::Ns => Nanos(value.round() as i64).to_string().into(),
            Self::Us => micros.to_string().into(),
            Self::Change => signed(micros).into(),
            Self::Share => percent(value).into(),
            Self::Percent => percent(value / 100.0).into(),
        }
    }
}

pub fn signed(time: Nanos) -> String {
    format!("{}{time}", if time.is_positive() { "+" } else { "" })
}
