//! Rows on their way from the thread that reads a profile to the database.

use rusqlite::types::ValueRef;

use super::{Column, Table};
use crate::base::table::Cell;
use crate::base::time::Timestamp;
use crate::model::{Name, Names};

/// There may be millions, and their texts repeat.
#[derive(Clone, Copy)]
enum Value {
    Null,
    Integer(i64),
    Real(f64),
    Text(Name),
    Moment(Timestamp),
}

pub struct Rows {
    pub table: &'static Table,
    pub count: usize,
    /// By column of the table's own.
    is_wanted: Vec<bool>,
    next_column: usize,
    values: Vec<Value>,
    texts: Names,
}

impl Rows {
    pub fn new(table: &'static Table, is_wanted: impl Fn(&Column) -> bool) -> Self {
        let is_wanted = table.own_columns.iter().map(is_wanted).collect();
        let (count, next_column, values, texts) = Default::default();
        Self { table, count, is_wanted, next_column, values, texts }
    }

    pub(super) fn begin_row(&mut self) {
        (self.count, self.next_column) = (self.count + 1, 0);
    }

    pub(super) fn next_cell(&mut self, cell: impl FnOnce() -> Cell) {
        if self.is_wanted[self.next_column] {
            self.push(cell());
        }
        self.next_column += 1;
    }

    fn push(&mut self, cell: Cell) {
        self.values.push(match cell {
            Cell::Empty => Value::Null,
            Cell::Integer(value) => Value::Integer(value),
            Cell::Number(value) => Value::Real(value),
            Cell::Text(text) | Cell::Decimal(text) => Value::Text(self.texts.intern(&text)),
            Cell::Time(at) => Value::Moment(at),
        });
    }

    /// Those that were filled.
    pub fn columns(&self) -> impl Iterator<Item = &'static Column> {
        self.table.own_columns.iter().zip(&self.is_wanted).filter(|it| *it.1).map(|it| it.0)
    }

    /// Those of them that are null in every row, if there are rows.
    pub fn empty_columns(&self) -> impl Iterator<Item = &'static Column> {
        let width = self.columns().count();
        let is_empty = move |position: usize| {
            self.values.iter().skip(position).step_by(width).all(|it| matches!(it, Value::Null))
        };
        self.columns().enumerate().filter(move |it| self.count > 0 && is_empty(it.0)).map(|it| it.1)
    }

    /// Each row, with its moments counted from `origin`.
    pub fn iter(
        &self,
        origin: Timestamp,
    ) -> impl Iterator<Item = impl Iterator<Item = ValueRef<'_>>> {
        let width = self.columns().count();
        let borrow = move |value: &Value| match *value {
            Value::Null => ValueRef::Null,
            Value::Integer(value) => ValueRef::Integer(value),
            Value::Real(value) => ValueRef::Real(value),
            Value::Text(name) => self.texts.text(name).into(),
            Value::Moment(at) => ValueRef::Real((at - origin).micros()),
        };
        (0..self.count).map(move |row| self.values[row * width..][..width].iter().map(borrow))
    }
}
