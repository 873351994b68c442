//! The report as tables, with the Python tool's sheet names and leading columns. Headers are
//! English in both languages, because programs read them.

use super::Report;
use crate::analysis::Cause;
use crate::base::stats::round_to;
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Language, Phrase};
use crate::base::time::Nanos;
use crate::checks::{CheckId, Evidence, Field, Sheet};
use crate::digest::{KindSummary, ProfileSummary, StepSummary};

pub const PROBLEMS: Phrase = Phrase("problems", "问题综述");
pub const OVERALL: Phrase = Phrase("Overall Summary", "整网耗时分析");

/// How many leading columns of [`problems`] the Python tool has.
pub const PEER_PROBLEM_COLUMNS: usize = 8;

pub fn micros(time: impl Into<Option<Nanos>>) -> Cell {
    time.into().map(Nanos::micros).into()
}

pub fn problems(report: &Report, language: Language) -> Table {
    let mut table = Table::new([
        "category",
        "description",
        "suggestion",
        "problem count",
        "total_time(us)",
        "time ratio",
        "income(us)",
        "income ratio",
        "max income(us)",
        "priority",
        "check",
        "profiles",
        "evidence rows not listed",
        "place in plan",
    ]);
    for (position, finding) in report.findings.iter().enumerate() {
        let category = finding.check.definition().category.get(language);
        let description = format!(
            "{}{}{}",
            finding.title.get(language),
            language.pick(". ", "。"),
            finding.detail.get(language)
        );
        let advice = finding
            .advice
            .iter()
            .zip(1..)
            .map(|(advice, number)| format!("{number}. {}", advice.get(language)));
        let suggestion: Vec<String> = advice.chain(finding.snippet_in(language)).collect();
        let time = Some(finding.time).filter(|time| time.is_positive());
        let step = finding.profiles.first().map(|&index| report.profiles[index].ledger.total());
        let time_share = time.zip(step).map(|(time, step)| round_to(time.share_of(step), 4));
        table.push(row![
            category,
            description,
            suggestion.join("\n"),
            Some(finding.calls).filter(|&calls| calls > 0.0),
            micros(time),
            time_share,
            micros(finding.saving),
            finding.saving_share.map(|share| round_to(share, 4)),
            micros(finding.saving_max),
            finding.priority.label().0,
            finding.check.as_str(),
            finding.whole_scope(&report.profiles),
            Some(finding.evidence_omitted).filter(|&rows| rows > 0),
            report.plan.iter().position(|entry| entry.finding == position).map(|place| place + 1),
        ]);
    }
    table
}

pub fn plan(report: &Report, language: Language) -> Table {
    let mut table = Table::new(["order", "check", "fix", "saving(us)", "step after(us)"]);
    for (entry, number) in report.plan.iter().zip(1_usize..) {
        let finding = &report.findings[entry.finding];
        let title = finding.scoped_title(&report.profiles, language);
        table.push(row![
            number,
            finding.check.as_str(),
            title,
            micros(entry.saving),
            micros(entry.step)
        ]);
    }
    table
}

pub fn critical_path(report: &Report) -> Table {
    let mut table = Table::new(["cause", "rank", "name", "source", "time(us)"]);
    for it in &report.critical_path {
        table.push(row![
            it.cause.key(),
            it.rank,
            it.name.as_str(),
            it.source.clone(),
            micros(it.time)
        ]);
    }
    table
}

/// Each profile's rows, with a last column that names the profile if there are several.
pub fn by_profile(
    report: &Report,
    headers: Vec<String>,
    rows: impl Fn(&ProfileSummary) -> Vec<Vec<Cell>>,
) -> Table {
    let several = report.profiles.len() > 1;
    let mut table = Table::new(headers.into_iter().chain(several.then(|| "profile".to_owned())));
    for profile in &report.profiles {
        let label = several.then(|| Cell::from(profile.label.clone()));
        rows(profile).into_iter().for_each(|row| table.push(row.into_iter().chain(label.clone())));
    }
    table
}

pub fn overall(report: &Report, language: Language) -> Table {
    let headers = ["Performance Index", "Duration(ms)", "Duration Ratio"].map(String::from).into();
    by_profile(report, headers, |profile| {
        let row = |(label, nested, time): (Phrase, bool, Nanos)| {
            let label = format!("{}{}", if nested { "    -- " } else { "" }, label.get(language));
            let share = time.share_of(profile.ledger.total());
            row![label, round_to(time.millis(), 3), round_to(share, 4)]
        };
        let rows = profile.overall.rows(&profile.ledger).into_iter();
        rows.filter(|_| !profile.steps.is_empty()).map(row).collect()
    })
}

pub fn ledger_header(cause: Cause) -> String {
    format!("{}(us)", cause.key())
}

pub fn ledger(report: &Report) -> Table {
    let (first, causes) =
        (["step", "duration(us)"].map(String::from), Cause::ALL.map(ledger_header));
    let has_batches = report.profiles.iter().any(|profile| profile.serving.is_some());
    let row = |step: &StepSummary| {
        let times = step.ledger.iter().map(|(_, time)| micros(time)).collect();
        let set_aside = step.set_aside.map(|why| why.label().0);
        let (kind, size) = (step.batch.kind.map(|it| it.label().0), step.batch.batch_size);
        let batch = if has_batches { row![kind, size, step.batch.tokens] } else { Vec::new() };
        [row![step.id, micros(step.duration)], times, row![set_aside], batch].concat()
    };
    let last = ["set aside", "kind", "batch size", "tokens"].map(String::from);
    let headers = [&first[..], &causes, &last[..if has_batches { 4 } else { 1 }]].concat();
    by_profile(report, headers, |profile| profile.steps.iter().map(row).collect())
}

/// A row for each kind of a server's steps.
pub fn serving(report: &Report) -> Table {
    let first = [
        "kind",
        "steps",
        "median(us)",
        "p99(us)",
        "total(us)",
        "graph share",
        "least batch",
        "most batch",
        "tokens/s",
        "costliest kernel",
        "its time(us)",
    ];
    let row = |it: &KindSummary| {
        let ([least, most], kernel) =
            ([0, 1].map(|at| it.batch_size.map(|range| range[at])), it.top_kernels.first());
        let mut cells = row![
            it.kind.map(|kind| kind.label().0),
            it.count,
            micros(it.median),
            micros(it.p99),
            micros(it.time)
        ];
        cells.extend(row![it.graph_share, least, most, it.tokens_per_s]);
        cells.extend(row![kernel.map(|it| it.name.as_str()), kernel.map(|it| it.time.micros())]);
        cells.extend(it.ledger.iter().map(|(_, time)| micros(time)));
        cells
    };
    let headers = [&first.map(String::from)[..], &Cause::ALL.map(ledger_header)].concat();
    by_profile(report, headers, |profile| {
        profile.serving.iter().flat_map(|it| &it.kinds).map(row).collect()
    })
}

pub fn latency_by_batch(report: &Report) -> Table {
    let headers = ["batch size", "runs as", "steps", "median(us)", "p99(us)"].map(String::from);
    by_profile(report, headers.into(), |profile| {
        let all = profile.serving.iter().flat_map(|it| &it.latency_by_batch);
        all.map(|it| {
            row![
                it.batch_size,
                it.graphs.map(|it| it.label().0),
                it.count,
                micros(it.median),
                micros(it.p99)
            ]
        })
        .collect()
    })
}

pub fn experts(report: &Report) -> Table {
    let headers = ["experts(us)", "tokens per call", "comm_wait(us)"].map(String::from);
    by_profile(report, headers.into(), |profile| {
        let wait = micros(profile.ledger[Cause::CommWait]);
        Vec::from_iter(profile.experts.map(|load| row![micros(load.time), load.tokens, wait]))
    })
}

pub fn checks(report: &Report, language: Language) -> Table {
    let mut table = Table::new(["check", "status", "reason", "profiles"]);
    for result in &report.checks {
        table.push(row![
            result.check.as_str(),
            result.status.label().0,
            result.reason.as_ref().map(|reason| reason.get(language)),
            result.profiles.len()
        ]);
    }
    table
}

pub fn warnings(report: &Report, language: Language) -> Table {
    let mut table = Table::new(["file", "message", "data lost"]);
    for warning in &report.warnings {
        table.push(row![
            warning.file.as_str(),
            warning.message.get(language),
            if warning.damage { "yes" } else { "no" }
        ]);
    }
    table
}

const COMMON_COLUMNS: [(&str, Field); 8] = [
    ("name", Field::Name),
    ("calls per step", Field::Calls),
    ("time per step(us)", Field::Time),
    ("saving per step(us)", Field::Saving),
    ("longest(us)", Field::Longest),
    ("timestamp(us)", Field::Timestamp),
    ("source", Field::Source),
    ("stack_info", Field::Stack),
];

/// The evidence of all of a check's findings, a row per item.
pub fn evidence(report: &Report, id: CheckId, language: Language) -> Table {
    let findings = Vec::from_iter(report.findings.iter().filter(|finding| finding.check == id));
    let items = Vec::from_iter(findings.iter().flat_map(|finding| &finding.evidence));
    let columns = columns(id.definition().sheet, &items, language);
    let several = report.profiles.len() > 1;
    let mut table = Table::new(columns.iter().map(|it| it.0).chain(several.then_some("profiles")));
    for finding in findings {
        let scope = several.then(|| Cell::from(finding.whole_scope(&report.profiles)));
        for item in &finding.evidence {
            let cells = columns.iter().map(|&(_, field)| cell(item, field, language));
            table.push(cells.chain(scope.clone()));
        }
    }
    table
}

/// The sheet's own columns, then the common ones that are in use, then the remaining facts.
fn columns<'a>(
    sheet: Sheet,
    items: &[&'a Evidence],
    language: Language,
) -> Vec<(&'a str, Field<'a>)> {
    let fact = |key: &'a str| (key, Field::Fact(key));
    let mut columns: Vec<(&str, Field<'a>)> = sheet.leading.to_vec();
    columns.extend(Sheet::TENSOR_FACTS.into_iter().filter(|_| sheet.tensors).map(fact));
    let is_used = |field| items.iter().any(|item| cell(item, field, language) != Cell::Empty);
    let common: [(&str, Field<'a>); 8] = COMMON_COLUMNS;
    let common = common.into_iter().filter(|&(_, field)| is_used(field));
    let facts = items.iter().flat_map(|item| item.facts.keys()).map(|key| fact(key.as_str()));
    for (header, field) in common.chain(facts) {
        if columns.iter().all(|column| column.1 != field) {
            columns.push((header, field));
        }
    }
    columns
}

fn cell(item: &Evidence, field: Field, language: Language) -> Cell {
    let positive = |time: Nanos| micros(Some(time).filter(|time| time.is_positive()));
    match field {
        Field::Name => item.name.get(language).into(),
        Field::Calls => Some(item.calls).filter(|&calls| calls > 0.0).into(),
        Field::Time => positive(item.time),
        Field::MeanTime => positive(item.time.scaled(crate::base::stats::ratio(1.0, item.calls))),
        Field::Longest => positive(item.longest),
        Field::Saving => micros(item.saving),
        // As a number it would lose its last digits.
        Field::Timestamp => item.at.map(|at| at.to_string()).into(),
        Field::Source => item.source.as_deref().into(),
        Field::Stack => item.stack.join(";\n").into(),
        Field::Fact(key) => item.facts.get(key).cloned().unwrap_or_default(),
        Field::Constant(text) => text.into(),
    }
}
