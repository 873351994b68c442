//! The report for a terminal: the verdict, what to do, then the evidence.

use super::advice::Finding;
use super::sections::{Layout, Section};
use super::{Report, prose};
use crate::base::text::Language;
use crate::commands::findings::Entry;
use crate::output::terminal::{self, BOLD, DIM, YELLOW, paint, wrap};

/// Tables have at most `rows` rows.
pub fn render(report: &Report, language: Language, rows: usize) -> String {
    let layout = Layout { language, rows };
    let styled = |style, text: &str| paint(style, wrap("", text).trim_end()) + "\n";
    let mut out = styled(BOLD, report.verdict.summary.get(language));
    if report.kernel.is_some() {
        out += &wrap("", prose::overview(report).get(language));
    }
    if report.warnings.partial {
        out += &styled(YELLOW, prose::PARTIAL.get(language));
    }
    let tables =
        |sections: Vec<Section>| String::from_iter(sections.iter().map(|s| section(s, language)));
    if let Some(comparison) = &report.comparison {
        out += &styled(BOLD, comparison.summary.get(language));
        out += &tables(layout.changes(comparison));
    }
    for (index, found) in report.findings.iter().enumerate() {
        out += &finding(report, index + 1, found, language);
    }
    for focus in &report.details {
        out += "\n";
        out += &styled(BOLD, prose::core_heading(report, focus).get(language));
        out += &tables(layout.pipes(focus).into_iter().chain(layout.main(focus)).collect());
    }
    out += &tables(layout.overall(report));
    out += "\n";
    out.extend(prose::skipped(report).iter().map(|line| styled(DIM, line.get(language))));
    out
}

fn finding(report: &Report, number: usize, finding: &Finding, language: Language) -> String {
    let (title, price) = (finding.title.get(language), prose::price(report, finding));
    let title = match price.get(language) {
        "" => title.to_owned(),
        price => format!("{title}{}{price}", language.pick(": ", "：")),
    };
    let entry = Entry {
        priority: finding.priority,
        title,
        facts: vec![prose::cores(finding).get(language).to_owned()],
        paragraphs: &finding.evidence,
        evidence: None,
        advice: &finding.advice,
    };
    format!("\n{}", entry.render(number, 0, language))
}

fn section(section: &Section, language: Language) -> String {
    let mut out = format!("\n{}\n{}", section.title, terminal::table(&section.table, 2));
    if section.omitted > 0 {
        out += &format!("  {}\n", paint(DIM, prose::omitted(section.omitted).get(language)));
    }
    out
}
