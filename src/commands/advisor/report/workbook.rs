//! `mstt_advisor_<time>.xlsx`.

use anyhow::Result;
use indexmap::IndexMap;

use super::{Report, job, model_sheets, serving, sheets};
use crate::analysis::Cause;
use crate::base::table::Table;
use crate::base::text::Language;
use crate::checks::{CheckId, Priority};
use crate::output::workbook::{Sheet, StackedColumns, build};

pub fn render(report: &Report, language: Language) -> Result<Vec<u8>> {
    let problems = sheets::problems(report, language);
    let columns = |titles: [&str; 2]| titles.iter().flat_map(|it| column(&problems, it)).collect();
    let ledger = Sheet::new(language.pick("Ledger", "耗时账本"), sheets::ledger(report));
    let mut all = vec![
        Sheet {
            is_prose: true,
            percent_columns: columns(["time ratio", "income ratio"]),
            coloured_columns: columns(["category", "priority"]),
            row_colours: report.findings.iter().map(|finding| colour(finding.priority)).collect(),
            ..Sheet::new(sheets::PROBLEMS.get(language), problems)
        },
        Sheet {
            percent_columns: vec![2],
            chart: ledger_chart(report, &ledger, language),
            ..Sheet::new(sheets::OVERALL.get(language), sheets::overall(report, language))
        },
    ];
    all.extend(job::sheets(report).map(|(name, table)| Sheet::new(name.get(language), table)));
    let mut priorities: IndexMap<CheckId, Priority> = IndexMap::new();
    for finding in report.findings.iter().filter(|finding| !finding.evidence.is_empty()) {
        priorities.entry(finding.check).or_insert(finding.priority);
    }
    for (id, priority) in priorities {
        let check = id.definition();
        let name = check.sheet.name.unwrap_or(check.category).get(language);
        let evidence = Sheet::new(name, sheets::evidence(report, id, language));
        all.push(Sheet { tab_colour: colour(priority), ..evidence });
    }
    all.extend(report.comparison.iter().flat_map(|it| it.sheets(language)));
    let optional = [
        Sheet::new(language.pick("Plan", "优化计划"), sheets::plan(report, language)),
        Sheet::new(language.pick("Critical Path", "关键路径"), sheets::critical_path(report)),
        Sheet {
            percent_columns: vec![5],
            ..Sheet::new(serving::TITLE.get(language), sheets::serving(report))
        },
        Sheet::new(
            language.pick("Latency by Batch", "各 batch size 的时延"),
            sheets::latency_by_batch(report),
        ),
        Sheet::new(language.pick("Experts", "专家负载"), sheets::experts(report)),
    ];
    let optional = optional.into_iter().chain(model_sheets::all(report, language));
    all.extend(optional.filter(|sheet| !sheet.table.rows.is_empty()));
    all.push(ledger);
    all.push(Sheet::new(language.pick("Checks", "检查项"), sheets::checks(report, language)));
    if !report.warnings.is_empty() {
        all.push(Sheet::new(language.pick("Warnings", "告警"), sheets::warnings(report, language)));
    }
    Ok(build(&all)?.save_to_buffer()?)
}

fn column(table: &Table, title: &str) -> Option<usize> {
    table.headers.iter().position(|header| header == title)
}

fn colour(priority: Priority) -> Option<u32> {
    match priority {
        Priority::High => Some(0xF4C7C3),
        Priority::Medium => Some(0xFCE8B2),
        Priority::Low => Some(0xC9E9D8),
        Priority::Info => None,
    }
}

/// `None` if no step has any time.
fn ledger_chart(report: &Report, ledger: &Sheet, language: Language) -> Option<StackedColumns> {
    let steps = || report.profiles.iter().flat_map(|profile| &profile.steps);
    let series = |(cause, tone): (Cause, u32)| {
        let figures = column(&ledger.table, &sheets::ledger_header(cause))?;
        let occurs = steps().any(|step| step.ledger[cause].is_positive());
        occurs.then(|| (figures, cause.label().get(language).to_owned(), tone))
    };
    let series: Vec<_> = Cause::ALL.into_iter().zip(TONES).filter_map(series).collect();
    (!series.is_empty()).then(|| StackedColumns {
        title: language.pick("Where each step goes, in µs", "各 step 的耗时去向（µs）").to_owned(),
        source: (ledger.name.clone(), ledger.table.rows.len()),
        label_column: column(&ledger.table, "profile").unwrap_or(0),
        series,
    })
}

/// By cause, as on the page.
const TONES: [u32; Cause::ALL.len()] = [
    0x009e73, 0x0072b2, 0x56b4e9, 0x3d96d1, 0xb08a48, 0xd55e00, 0x8f3b00, 0xcc79a7, 0x8d4f86,
    0xee8252, 0xe69f00, 0xecd85a, 0x7fb5a5, 0xc2c7cd,
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_has_the_same_colour_as_on_the_page() {
        let rules = include_str!("../../../../templates/shared/tones.css");
        for (cause, tone) in Cause::ALL.into_iter().zip(TONES) {
            let rule = rules.lines().find(|rule| rule.starts_with(&format!(".{}", cause.key())));
            assert!(rule.unwrap().contains(&format!("--tone: #{tone:06x};")), "{cause:?}");
        }
    }
}
