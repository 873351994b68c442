//! How a set of durations is distributed.

use std::collections::BTreeMap;

use crate::base::stats::{quantile, ratio};
use crate::base::table::{Cell, Table, row};
use crate::base::time::Nanos;
use crate::commands::cluster::preview::{CALLS, Column, LONGEST, MEAN, Preview, TOTAL, Unit};

#[derive(Clone, Copy)]
pub struct Spread {
    pub count: usize,
    pub sum: f64,
    pub mean: f64,
    /// Of a sample, so `None` for one value.
    pub deviation: Option<f64>,
    /// The minimum, the three quartiles and the maximum.
    pub marks: [f64; 5],
}

impl Spread {
    const COLUMNS: [&str; 9] =
        ["Count", "MeanNs", "StdNs", "MinNs", "Q1Ns", "MedianNs", "Q3Ns", "MaxNs", "SumNs"];

    pub fn of(nanos: impl IntoIterator<Item = i64>) -> Self {
        let mut values: Vec<f64> = nanos.into_iter().map(|value| value as f64).collect();
        values.sort_unstable_by(f64::total_cmp);
        let (count, sum) = (values.len(), values.iter().sum());
        let mean = ratio(sum, count as f64);
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self {
            count,
            sum,
            mean,
            deviation: (count > 1).then(|| (squares / (count - 1) as f64).sqrt()),
            marks: [0.0, 0.25, 0.5, 0.75, 1.0].map(|q| quantile(&values, q)),
        }
    }

    pub fn total(&self) -> Nanos {
        Nanos(self.sum as i64)
    }
}

/// The cells before a spread, the spread, and the cells after it.
pub type Line = (Vec<Cell>, Spread, Vec<Cell>);

pub fn largest_sum_first(mut lines: Vec<Line>) -> Vec<Line> {
    lines.sort_by(|a, b| b.1.sum.total_cmp(&a.1.sum));
    lines
}

/// Durations by key and by rank.
pub type Durations<'a, const N: usize> = BTreeMap<[&'a str; N], BTreeMap<u32, Vec<i64>>>;

/// A line for each key over all ranks, and a line for each key and rank.
pub fn overall_and_by_rank<const N: usize>(by_key: Durations<N>) -> [Vec<Line>; 2] {
    let (mut overall, mut by_rank) = (Vec::new(), Vec::new());
    for (key, ranks) in by_key {
        let key = Vec::from(key.map(Cell::from));
        overall.push((key.clone(), Spread::of(ranks.values().flatten().copied()), Vec::new()));
        by_rank.extend(
            ranks.into_iter().map(|(rank, all)| (key.clone(), Spread::of(all), row![rank])),
        );
    }
    [overall, by_rank].map(largest_sum_first)
}

/// The rows of a [`table`], by the columns that name them.
pub fn preview(table: &Table, names: &[Column]) -> Preview {
    let figures = [
        Column("Count", Unit::Plain, CALLS),
        Column("SumNs", Unit::Ns, TOTAL),
        Column("MeanNs", Unit::Ns, MEAN),
        Column("MaxNs", Unit::Ns, LONGEST),
    ];
    Preview::first_rows(table, &[names, &figures].concat())
}

pub fn table(before: &[&str], after: &[&str], lines: Vec<Line>) -> Table {
    let mut table = Table::new([before, &Spread::COLUMNS, after].concat());
    for (before, Spread { count, sum, mean, deviation, marks }, after) in lines {
        let figures = row![count, mean, deviation].into_iter().chain(marks.map(Cell::from));
        table.push(before.into_iter().chain(figures).chain([sum.into()]).chain(after));
    }
    table
}
