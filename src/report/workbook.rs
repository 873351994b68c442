//! `mstt_advisor_<time>.xlsx`.

use anyhow::Result;
use indexmap::IndexSet;

use super::{Report, job, sheets};
use crate::checks::{self, Priority};
use crate::output::workbook::{Sheet, build};
use crate::text::Language;

pub fn render(report: &Report, language: Language) -> Result<Vec<u8>> {
    let colour = |priority| match priority {
        Priority::High => Some(0xF4C7C3),
        Priority::Medium => Some(0xFCE8B2),
        Priority::Low => Some(0xC9E9D8),
        Priority::Info => None,
    };
    let mut all = vec![
        Sheet {
            percent_columns: vec![5, 7],
            row_colours: report.findings.iter().map(|finding| colour(finding.priority)).collect(),
            ..Sheet::new(sheets::PROBLEMS.get(language), sheets::problems(report, language))
        },
        Sheet {
            percent_columns: vec![2],
            ..Sheet::new(sheets::OVERALL.get(language), sheets::overall(report, language))
        },
    ];
    all.extend(job::sheets(report).map(|(name, table)| Sheet::new(name.get(language), table)));
    let with_evidence = report.findings.iter().filter(|finding| !finding.evidence.is_empty());
    for id in with_evidence.map(|finding| finding.check.as_str()).collect::<IndexSet<_>>() {
        let check = checks::find(id)?;
        all.push(Sheet::new(
            check.sheet.name.unwrap_or(check.category).get(language),
            sheets::evidence(report, check, language),
        ));
    }
    all.extend(report.comparison.iter().flat_map(|it| it.sheets(language)));
    all.push(Sheet::new(language.pick("Ledger", "耗时账本"), sheets::ledger(report)));
    all.push(Sheet::new(language.pick("Checks", "检查项"), sheets::checks(report, language)));
    if !report.warnings.is_empty() {
        all.push(Sheet::new(language.pick("Warnings", "告警"), sheets::warnings(report, language)));
    }
    Ok(build(&all)?.save_to_buffer()?)
}
