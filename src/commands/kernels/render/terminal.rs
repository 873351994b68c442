//! The verdict, the table with a second line for each kernel's shapes, then the reasons.

use super::content::{self, Section, WHY};
use crate::base::text::{Language, text};
use crate::commands::findings::Entry;
use crate::commands::kernels::Report;
use crate::output::terminal::{
    BOLD, DIM, WIDTH, YELLOW, paint, paint_lines, printable, table, truncate, wrap,
};

const IN_FULL: usize = 3;

/// A table has at most `rows` rows.
pub fn render(report: &Report, rows: usize, language: Language) -> String {
    let mut out = paint_lines(BOLD, &wrap("", report.summary.get(language)));
    out.extend(
        content::notices(report).iter().map(|it| paint_lines(YELLOW, &wrap("", it.get(language)))),
    );
    out.extend(content::chip(report).map(|it| paint_lines(DIM, &wrap("", it.get(language)))));
    let is_comparison = report.comparison.is_some();
    let tables = String::from_iter(
        content::sections(report, rows, language).iter().map(|it| section(it, language)),
    );
    let mut reasons = String::new();
    for (it, number) in content::entries(report, if is_comparison { 1 } else { IN_FULL }, language)
        .into_iter()
        .zip(1..)
    {
        if number == 1 {
            reasons += &format!("\n{}", paint(BOLD, WHY.get(language)));
        }
        let entry = Entry {
            priority: it.priority,
            title: it.title,
            facts: vec![it.detail],
            paragraphs: &it.paragraphs,
            evidence: None,
            advice: &it.advice,
        };
        reasons += &format!("\n{}", entry.render(number, 2, language));
    }
    out += &(tables + &reasons);
    let notes =
        String::from_iter(content::notes(report).iter().map(|it| wrap("", it.get(language))));
    if notes.is_empty() { out } else { out + "\n" + &paint_lines(DIM, &notes) }
}

fn section(section: &Section, language: Language) -> String {
    let lines = table(&section.table, 1);
    let details = [""].into_iter().chain(section.details.iter().map(String::as_str));
    let mut out = format!("\n{}\n", paint(BOLD, section.title.get(language)));
    for (line, detail) in lines.lines().zip(details) {
        out += &format!("{line}\n");
        if !detail.is_empty() {
            out += &format!("   {}\n", paint(DIM, &truncate(&printable(detail), WIDTH - 3)));
        }
    }
    let count = section.omitted;
    let more = text!("… and {count} more; --top shows them", "……另有 {count} 项，可用 --top 显示");
    out.extend((count > 0).then(|| wrap(" ", more.get(language))));
    out
}
