//! `kernels_<time>.html` and `.xlsx`. The template escapes every value.

use std::path::{Path, PathBuf};

use anyhow::Result;
use askama::Template;

use super::content::{self, Entry, Section, WHY};
use crate::analysis::Pipe;
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Language, Text};
use crate::commands::kernels::Report;
use crate::commands::kernels::comparison::{Comparison, Lone};
use crate::commands::kernels::row::Identity;
use crate::output::file::{Staged, free_time};
use crate::output::html::{DataTable, Warnings, fit, headline, sentence};
use crate::output::lock::FolderLock;
use crate::output::workbook::{self, Sheet};

const IN_FULL: usize = 10;

#[derive(Template)]
#[template(path = "kernels/report.html")]
struct Page<'a> {
    report: &'a Report,
    language: Language,
    headline: [String; 2],
    warnings: Warnings,
    tables: Vec<DataTable>,
    entries: Vec<Entry>,
}

impl Page<'_> {
    fn say(&self, text: &Text) -> String {
        sentence(text, self.language)
    }
}

/// Writes the page and the workbook, both or neither, and returns their paths.
pub fn write_files(report: &Report, folder: &Path, language: Language) -> Result<Vec<PathBuf>> {
    let page = page(report, language)?;
    let workbook = workbook::build(&sheets(report, language))?.save_to_buffer()?;
    let path = |time: &str, end| folder.join(format!("kernels_{time}.{end}"));
    let _lock = FolderLock::acquire(folder)?;
    let now = jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now());
    let time = free_time(now, |time| path(time, "html"));
    let page = Staged::bytes(&path(&time, "html"), page.as_bytes())?;
    Staged::publish_all([page, Staged::bytes(&path(&time, "xlsx"), &workbook)?])
}

fn page(report: &Report, language: Language) -> Result<String> {
    let mut sections = content::sections(report, usize::MAX, language);
    sections
        .extend(report.comparison.as_ref().map(|_| content::list(report, usize::MAX, language)));
    fit(|budget| {
        let table = |it: &Section| {
            DataTable::new(it.title.get(language), &it.wide(language), it.omitted, language, budget)
        };
        let page = Page {
            report,
            language,
            headline: headline(&report.summary, language),
            warnings: Warnings::new(None, &report.warnings, language, budget),
            tables: sections.iter().map(table).collect(),
            entries: content::entries(report, budget.of(IN_FULL), language),
        };
        Ok(page.render()?)
    })
}

/// Columns are named as in the JSON, and hold plain numbers.
fn sheet(name: &str, headers: &str, rows: impl Iterator<Item = Vec<Cell>>) -> Sheet {
    let headers = Vec::from_iter(
        ["name", "type", "shapes", "data_types", "blocks"].into_iter().chain(headers.split(' ')),
    );
    let is_share = |title: &str| {
        title.ends_with("share") || title.starts_with("interval") || title == "efficiency"
    };
    let percent_columns = (0..headers.len()).filter(|&at| is_share(headers[at])).collect();
    Sheet {
        percent_columns,
        ..Sheet::new(name, Table { rows: rows.collect(), ..Table::new(headers) })
    }
}

fn line(id: &Identity, rest: Vec<Cell>) -> Vec<Cell> {
    let Identity { name, op_type, shapes, data_types, blocks, .. } = id.clone();
    [row![name, op_type, shapes, data_types, blocks], rest].concat()
}

fn sheets(report: &Report, language: Language) -> Vec<Sheet> {
    let mut summary = Table::new([language.pick("Summary", "结论")]);
    let lines = [report.summary.clone()].into_iter().chain(content::notices(report));
    let lines = lines.chain(content::chip(report)).chain(content::notes(report));
    lines.for_each(|line| summary.push(row![line.get(language)]));
    let summary = Sheet { is_prose: true, ..Sheet::new("Summary", summary) };

    let pipes = Pipe::ALL.map(Pipe::column).join(" ");
    let headers = format!(
        "calls time_us share median_us spread_share tflops gb_per_s efficiency limit target_us {pipes} source capture why advice"
    );
    let rows = report.kernels.iter().map(|it| {
        let figures = row![
            it.calls,
            it.time,
            it.share,
            it.median,
            it.spread_share,
            it.tflops,
            it.gb_per_s,
            it.efficiency,
            it.limit.label().0,
            it.target
        ];
        let pipes = Pipe::ALL.map(|pipe| Cell::from(it.pipes.get(pipe.name()).copied()));
        let advice = it.advice.iter().cloned().fold(Text::default(), Text::then);
        let words = row![
            it.source.clone(),
            it.id.capture.clone(),
            it.why.get(language),
            advice.get(language)
        ];
        line(&it.id, [figures, pipes.into(), words].concat())
    });
    let compared = report.comparison.iter().flat_map(compared);
    [summary].into_iter().chain(compared).chain([sheet("Kernels", &headers, rows)]).collect()
}

fn compared(comparison: &Comparison) -> [Sheet; 3] {
    let pairs = comparison.pairs.iter().map(|it| {
        let (change, end) = (it.change, |at: usize| it.change.interval.map(|ends| ends[at]));
        let times = row![it.base.name.as_str(), it.base_calls, it.calls, change.base, change.new];
        let rest = row![
            change.change_share,
            end(0),
            end(1),
            change.verdict.label().0,
            it.base_limit.label().0,
            it.limit.label().0
        ];
        line(&it.id, [times, rest].concat())
    });
    let headers = "base_name base_calls calls base_us new_us change_share interval_low interval_high verdict base_limit limit";
    let lone = |name, kernels: &[Lone]| {
        let rows = kernels.iter().map(|it| {
            line(&it.id, row![it.calls, it.calls_per_iteration, it.median, it.limit.label().0])
        });
        sheet(name, "calls calls_per_iteration median_us limit", rows)
    };
    [
        sheet("Pairs", headers, pairs),
        lone("Only base", &comparison.only_base),
        lone("Only new", &comparison.only_new),
    ]
}
