//! The comparison that `advisor -bp` adds to its report.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::sheets::{Frame, Order, Summed};
use super::side::Side;
use super::{Comparison, Snapshot, render};
use crate::analysis::Selection;
use crate::base::table::Table;
use crate::base::text::{Language, Phrase};
use crate::digest::{Inputs, Settings};
use crate::model::Warning;
use crate::output::html::SizeBudget;
use crate::output::terminal::{BOLD, paint};
use crate::output::workbook::Sheet;

const TITLE: Phrase = Phrase("Against the benchmark", "与基准的比对");

#[derive(Serialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Benchmarked {
    pub comparison: Comparison,
    /// The kernel and API tables, under the Python tool's names.
    #[serde(skip)]
    pub tables: Vec<(&'static str, Table)>,
}

/// The profile to compare with, reduced to its snapshots.
pub struct Benchmark {
    snapshots: Vec<Snapshot>,
    warnings: Vec<Warning>,
}

impl Benchmark {
    /// Its steps may have other numbers than the target's, so all of them count.
    pub fn open(path: &Path, settings: Settings) -> Result<Self> {
        let settings = Settings { steps: Selection { step: None, ..settings.steps }, ..settings };
        let Side { snapshots, warnings, .. } = Side::open(path, Inputs::find(path)?, settings)?;
        Ok(Self { snapshots, warnings })
    }

    pub fn against(&self, target: &[Snapshot], warnings: &[Warning]) -> Benchmarked {
        let sides = [&self.snapshots, target];
        let comparison = Comparison::new(sides, [&self.warnings, warnings]);
        let pair = [0, 1].map(|side| &sides[side][comparison.leading[side]]);
        let summed = Summed { totals: pair.map(|side| &side.totals), frame: &Frame::of(pair) };
        let kernels = pair.iter().all(|side| !side.totals.kernels.is_empty()).then(|| {
            (
                "Kernel compare of Target and Benchmark",
                summed.kernel_types(Order::MostTimeLostFirst),
            )
        });
        let apis = pair.iter().all(|side| !side.totals.operators.is_empty()).then(|| {
            ("Api compare of Target and Benchmark", summed.apis(Order::MostTimeLostFirst))
        });
        let tables =
            kernels.into_iter().chain(apis).map(|(name, sheet)| (name, target_first(sheet)));
        Benchmarked { tables: tables.collect(), comparison }
    }
}

impl Benchmarked {
    pub fn terminal(&self, language: Language) -> String {
        let title = paint(BOLD, TITLE.get(language));
        format!("\n{title}\n{}", render::terminal::render(&self.comparison, language))
    }

    pub fn markdown(&self, language: Language) -> String {
        render::markdown::render(&self.comparison, language) + "\n"
    }

    /// A part of a page, in which every value is escaped.
    pub fn html(&self, language: Language, budget: SizeBudget) -> Result<String> {
        render::html::body(&self.comparison, Some(TITLE), language, budget)
    }

    pub fn sheets(&self, language: Language) -> impl Iterator<Item = Sheet> {
        let tables = self.tables.iter().map(|(name, table)| Sheet::new(*name, table.clone()));
        tables.chain(render::workbook::verdict_sheets(&self.comparison, language))
    }
}

/// The advisor has no banner: the target's columns come first, and the others say whose they are.
fn target_first(Sheet { mut table, banner, .. }: Sheet) -> Table {
    let (base, both) = (banner[0].0.clone(), banner[0].0.start..banner[1].0.end);
    table.headers[base.clone()].iter_mut().for_each(|title| title.insert_str(0, "Benchmark "));
    table.headers[both.clone()].rotate_left(base.len());
    table.rows.iter_mut().for_each(|row| row[both.clone()].rotate_left(base.len()));
    table
}
