//! The report as a merge-request comment.

use super::content::{self, WHY};
use crate::base::text::{Language, Text};
use crate::commands::kernels::Report;
use crate::output::html::omission;
use crate::output::markdown::{escape, table};

const IN_FULL: usize = 3;

/// A table has at most `rows` rows.
pub fn render(report: &Report, rows: usize, language: Language) -> String {
    let say = |text: &Text| escape(text.get(language));
    let mut out = format!("### {}\n", say(&report.summary));
    out.extend(content::notices(report).iter().map(|it| format!("\n> {}\n", say(it))));
    for section in content::sections(report, rows, language) {
        out += &format!(
            "\n#### {}\n\n{}",
            section.title.get(language),
            table(&section.wide(language))
        );
        out.extend(
            (section.omitted > 0).then(|| format!("\n{}\n", omission(section.omitted, language))),
        );
    }
    let entries = content::entries(report, IN_FULL, language);
    out.extend(entries.first().map(|_| format!("\n#### {}\n\n", WHY.get(language))));
    for entry in entries {
        let lines =
            entry.paragraphs.iter().chain(&entry.advice).map(|it| format!("  - {}\n", say(it)));
        out += &format!(
            "- **{}** {}\n{}",
            escape(&entry.title),
            escape(&entry.detail),
            String::from_iter(lines)
        );
    }
    let notes = content::chip(report).into_iter().chain(content::notes(report));
    out.extend(notes.map(|it| format!("\n{}\n", say(&it))));
    out
}
