//! `performance_comparison_result_<time>.html`: one offline file. The templates escape every value.

use anyhow::Result;
use askama::Template;

use super::tables::{self, Line, Section};
use crate::compare::Comparison;
use crate::compare::wording::signed;
use crate::output::terminal::truncate;
use crate::table::Cell;
use crate::text::{Language, Phrase};
use crate::time::Nanos;

/// The page stays small whatever the input's size; the workbook and the JSON have the rest.
const CONTRIBUTORS: usize = 5;
const MAX_WARNINGS: usize = 60;
const MAX_DOTS: usize = 200;
const LABEL_WIDTH: usize = 120;

#[derive(Template)]
#[template(path = "compare/report.html")]
struct Page<'a> {
    comparison: &'a Comparison,
    language: Language,
    body: String,
}

/// All below the headline, with its own styles, so that the advisor's page can hold it too.
#[derive(Template)]
#[template(path = "compare/body.html")]
struct Body<'a> {
    comparison: &'a Comparison,
    language: Language,
    /// Set where it is a section of another page.
    title: Option<Phrase>,
    sides: Vec<([String; 3], Strip)>,
    waterfall: Vec<(Line, Option<Bar>)>,
    sections: Vec<Section>,
}

/// Positions are in percent of the chart's width.
struct Bar {
    left: String,
    width: String,
}

/// One side's steps on an axis of time that both sides share.
struct Strip {
    median: String,
    steps: Vec<(String, Nanos)>,
}

pub fn page(comparison: &Comparison, language: Language) -> Result<String> {
    Ok(Page { comparison, language, body: body(comparison, None, language)? }.render()?)
}

pub fn section(comparison: &Comparison, title: Phrase, language: Language) -> Result<String> {
    body(comparison, Some(title), language)
}

fn body(comparison: &Comparison, title: Option<Phrase>, language: Language) -> Result<String> {
    let mut sections = tables::sections(comparison, language);
    sections.extend(tables::movers(comparison, language));
    let sides = tables::sides(comparison, language).into_iter().zip(strips(comparison)).collect();
    Ok(Body {
        comparison,
        language,
        title,
        sides,
        waterfall: waterfall(comparison, language),
        sections,
    }
    .render()?)
}

fn position(time: Nanos, whole: Nanos) -> String {
    format!("{:.2}", 100.0 * time.share_of(whole))
}

fn strips(comparison: &Comparison) -> [Strip; 2] {
    let sides = [&comparison.base, &comparison.comparison];
    let longest = sides[0].step_max.max(sides[1].step_max);
    sides.map(|side| {
        let steps = side.counted_steps().take(MAX_DOTS);
        let steps = steps.map(|step| (position(step.duration, longest), step.duration)).collect();
        Strip { median: position(side.step, longest), steps }
    })
}

/// Each cause's bar starts where the one above ends; the last bar is their sum.
fn waterfall(comparison: &Comparison, language: Language) -> Vec<(Line, Option<Bar>)> {
    let mut reached = Nanos::ZERO;
    let mut lines: Vec<(Line, Option<[Nanos; 2]>)> = Vec::new();
    for line in tables::waterfall(comparison, CONTRIBUTORS, language) {
        let ends = line.is_cause.then(|| [reached, reached + line.shift.change]);
        reached = ends.map_or(reached, |[_, to]| to);
        lines.push((line, ends));
    }
    if !lines.is_empty() {
        lines.push((tables::step_line(comparison, language), Some([Nanos::ZERO, reached])));
    }
    let all = || lines.iter().filter_map(|(_, ends)| *ends).flatten();
    let (low, high) = (all().min().unwrap_or_default(), all().max().unwrap_or_default());
    let bar = |[from, to]: [Nanos; 2]| Bar {
        left: position(from.min(to) - low, high - low),
        width: position(from.max(to) - from.min(to), high - low),
    };
    lines.into_iter().map(|(line, ends)| (line, ends.map(bar))).collect()
}

impl Body<'_> {
    fn direction(line: &Line) -> &'static str {
        if line.shift.change.is_positive() { "slower" } else { "faster" }
    }

    fn change(line: &Line) -> String {
        signed(line.shift.change)
    }

    fn shorten(text: &impl ToString) -> String {
        truncate(&text.to_string(), LABEL_WIDTH)
    }

    /// Whether a column holds figures, which are set flush right.
    fn has_figures(section: &Section, column: &usize) -> bool {
        let is_figure = |cell: &Cell| crate::output::terminal::is_figure(&cell.to_string());
        section.table.rows.iter().filter_map(|row| row.get(*column)).all(is_figure)
    }
}
