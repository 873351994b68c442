//! A grid of coloured cells. Where there are too many values for a cell each, a cell stands for
//! several and shows the worst of them, so that one bad rank is never averaged away.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::View;
use crate::base::text::{Phrase, Text};

const LARGEST_CELL: usize = 32;
const LABELS_PER_AXIS: usize = 16;
/// The worst cells have a tooltip each. The others are drawn together, which takes far fewer bytes.
const MAX_TIPS: usize = 1024;
/// The very worst are listed, and the first of them ringed, if they are at least this hot.
const MAX_LISTED: usize = 5;
const LISTED_FROM: usize = 2;

pub struct Words {
    pub title: Phrase,
    pub caption: Text,
    /// Where each colour after the first begins.
    pub limits: [f64; 4],
}

pub struct HeatMap {
    pub title: &'static str,
    pub caption: String,
    pub legend: Vec<String>,
    /// In pixels, without the labels.
    pub width: usize,
    pub height: usize,
    pub cell: (usize, usize),
    /// The middle of a column or a row, and its label.
    pub columns: Vec<(usize, i64)>,
    pub rows: Vec<(usize, i64)>,
    /// The worst first.
    pub spots: Vec<Spot>,
    /// By heat: a path through the remaining cells.
    pub rest: [String; 5],
}

pub struct Spot {
    pub x: usize,
    pub y: usize,
    /// A position in the legend.
    pub heat: usize,
    pub tip: String,
    pub target: Target,
}

/// What a cell leads to.
pub struct Target {
    /// A position among the report's profiles, and its label.
    pub profile: usize,
    pub label: String,
    pub step: Option<i64>,
}

/// Sorted values, several to a cell if need be.
pub struct Axis {
    values: Vec<i64>,
    pub per_cell: usize,
    pitch: usize,
}

impl Axis {
    pub fn new(values: impl IntoIterator<Item = i64>, max_cells: usize, length: usize) -> Self {
        let values = Vec::from_iter(BTreeSet::from_iter(values));
        let per_cell = values.len().div_ceil(max_cells).max(1);
        let pitch = (length / values.len().div_ceil(per_cell).max(1)).min(LARGEST_CELL);
        Self { values, per_cell, pitch }
    }

    /// With cells no larger than those of another axis.
    pub fn within(self, other: &Self, factor: usize) -> Self {
        Self { pitch: self.pitch.min(factor * other.pitch), ..self }
    }

    fn offset(&self, value: i64) -> usize {
        self.values.partition_point(|&other| other < value) / self.per_cell * self.pitch
    }

    fn cells(&self) -> usize {
        self.values.len().div_ceil(self.per_cell)
    }

    fn labels(&self) -> Vec<(usize, i64)> {
        let stride = self.cells().div_ceil(LABELS_PER_AXIS).max(1);
        let shown = self.values.iter().step_by(stride * self.per_cell);
        shown.map(|&value| (self.offset(value) + self.pitch / 2, value)).collect()
    }
}

/// A column's value, a row's value, how bad it is, and what it is.
pub type Point<T> = (i64, i64, f64, T);

impl HeatMap {
    pub fn draw<T>(
        view: View,
        Words { title, caption, limits }: Words,
        [across, down]: [&Axis; 2],
        points: impl IntoIterator<Item = Point<T>>,
        describe: impl Fn(&T) -> (Text, Target),
    ) -> Self {
        let mut worst: BTreeMap<(usize, usize), (f64, T)> = BTreeMap::new();
        for (column, row, badness, subject) in points {
            let place = (across.offset(column), down.offset(row));
            if worst.get(&place).is_none_or(|known| known.0 < badness) {
                worst.insert(place, (badness, subject));
            }
        }
        let mut cells = Vec::from_iter(worst);
        cells.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
        let (width, height) = (across.pitch - 1, down.pitch - 1);
        let (mut spots, mut rest) = (Vec::new(), <[String; 5]>::default());
        for ((x, y), (badness, subject)) in cells {
            let heat = limits.partition_point(|&limit| limit <= badness);
            if spots.len() < view.budget.of(MAX_TIPS) {
                let (tip, target) = describe(&subject);
                spots.push(Spot { x, y, heat, tip: view.say(&tip), target });
            } else {
                _ = write!(rest[heat], "M{x} {y}h{width}v{height}h-{width}z");
            }
        }
        let percents = limits.map(|limit| (100.0 * limit).round());
        let between = percents.windows(2).map(|pair| format!("{}–{}%", pair[0], pair[1]));
        let (below, above) = (format!("< {}%", percents[0]), format!("≥ {}%", percents[3]));
        Self {
            title: title.get(view.language),
            caption: view.say(&caption),
            legend: [below].into_iter().chain(between).chain([above]).collect(),
            width: across.cells() * across.pitch,
            height: down.cells() * down.pitch,
            cell: (width, height),
            columns: across.labels(),
            rows: down.labels(),
            spots,
            rest,
        }
    }

    pub fn listed(&self) -> &[Spot] {
        let hot = self.spots.partition_point(|spot| spot.heat >= LISTED_FROM);
        &self.spots[..hot.min(MAX_LISTED)]
    }
}
