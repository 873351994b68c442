//! The report as one HTML page that needs no network.

use anyhow::Result;
use askama::Template;

use super::sections::{Layout, Section};
use super::{Focus, Report, prose};
use crate::table::Cell;
use crate::text::Language;

pub const FILE_NAME: &str = "simulator_insight.html";
const LEAST_ROWS: usize = 20;

#[derive(Template)]
#[template(path = "simulator.html")]
struct Page<'a> {
    language: Language,
    report: &'a Report,
    changes: Vec<Section>,
    cores: Vec<CorePart>,
    overall: Vec<Section>,
}

struct CorePart {
    heading: String,
    chart: String,
    coarse: bool,
    sections: Vec<Section>,
}

pub fn render(report: &Report, language: Language, rows: usize) -> Result<String> {
    let layout = Layout { language, rows: rows.max(LEAST_ROWS) };
    let part = |focus: &Focus| {
        let sections = layout.pipes(focus).into_iter().chain(layout.main(focus));
        Ok(CorePart {
            heading: prose::core_heading(report, focus).get(language).to_owned(),
            chart: serde_json::to_string(&focus.chart)?,
            coarse: focus.chart.coarse,
            sections: sections.chain(layout.further(focus)).collect(),
        })
    };
    let page = Page {
        language,
        report,
        changes: report.comparison.iter().flat_map(|changes| layout.changes(changes)).collect(),
        cores: report.details.iter().map(part).collect::<Result<_>>()?,
        overall: Layout { rows: layout.rows.max(report.cores.len()), ..layout }.overall(report),
    };
    Ok(page.render()?)
}

impl Section {
    /// The class of a column's cells: figures are set flush right.
    fn class(&self, column: usize) -> &'static str {
        let is_figure = |cell: &Cell| match cell {
            Cell::Text(text) => text.trim_end_matches('%').parse::<f64>().is_ok(),
            _ => true,
        };
        if self.table.rows.iter().all(|row| is_figure(&row[column])) { "figure" } else { "text" }
    }
}
