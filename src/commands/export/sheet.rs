//! A table whose rows are made while they are written, so that none has to fit in memory.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::table::Cell;

pub type Sink<'a> = dyn FnMut(&[Cell]) -> Result<()> + 'a;
type Rows<'a> = Box<dyn FnOnce(&mut Sink<'_>) -> Result<()> + 'a>;

/// It has at least one row.
pub struct Sheet<'a> {
    /// The file or folder that the data comes from.
    pub origin: PathBuf,
    pub headers: Vec<String>,
    pub rows: Rows<'a>,
    /// Whether `--step`, `--from` and `--to` have chosen its rows.
    pub is_filtered: bool,
}

impl<'a> Sheet<'a> {
    /// `None` if there are no rows.
    pub fn new(
        origin: &Path,
        headers: Vec<String>,
        rows: impl IntoIterator<Item = Vec<Cell>, IntoIter: 'a>,
    ) -> Option<Self> {
        let mut rows = rows.into_iter().peekable();
        rows.peek()?;
        let rows: Rows = Box::new(move |sink| rows.try_for_each(|row| sink(&row)));
        Some(Self { origin: origin.to_owned(), headers, rows, is_filtered: false })
    }

    /// Puts a column of one value in front.
    pub fn with_first_column(mut self, header: &str, value: Cell) -> Self {
        self.headers.insert(0, header.to_owned());
        let (rest, mut whole) = (self.rows, vec![value]);
        self.rows = Box::new(move |sink| {
            rest(&mut |row| {
                whole.truncate(1);
                whole.extend_from_slice(row);
                sink(&whole)
            })
        });
        self
    }
}

/// Headers from a list separated by commas.
pub fn headers(list: &str) -> Vec<String> {
    list.split(',').map(str::to_owned).collect()
}
