//! `performance_comparison_result_<time>.xlsx`. The Python tool's sheets keep their places, so the
//! verdict's sheets follow them; the workbook opens on the verdict.

use anyhow::Result;

use super::tables::contributor_name;
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Language, Text};
use crate::base::time::Nanos;
use crate::commands::compare::Comparison;
use crate::commands::compare::waterfall::Shift;
use crate::output::workbook::{Sheet, build};

const VERDICT: &str = "Verdict";

pub fn bytes(
    comparison: &Comparison,
    mut sheets: Vec<Sheet>,
    language: Language,
) -> Result<Vec<u8>> {
    sheets.extend(verdict_sheets(comparison, language));
    let mut workbook = build(&sheets)?;
    workbook.worksheet_from_name(VERDICT)?.set_active(true);
    Ok(workbook.save_to_buffer()?)
}

pub fn verdict_sheets(comparison: &Comparison, language: Language) -> impl Iterator<Item = Sheet> {
    let all = [
        Sheet::new(VERDICT, verdict(comparison, language)),
        Sheet::new("Waterfall", waterfall(comparison, language)),
        Sheet {
            percent_columns: vec![5, 8],
            ..Sheet::new("Step Groups", groups(comparison, language))
        },
        Sheet { percent_columns: vec![5], ..Sheet::new("Step Kinds", kinds(comparison)) },
        Sheet::new("Model Changes", model(comparison)),
        Sheet::new("Findings", findings(comparison, language)),
        Sheet { percent_columns: vec![5], ..Sheet::new("Ranks", ranks(comparison)) },
    ];
    all.into_iter().filter(|sheet| !sheet.table.rows.is_empty())
}

fn millis(time: impl Into<Option<Nanos>>) -> Cell {
    time.into().map(Nanos::millis).into()
}

fn shift_cells(shift: Shift) -> Vec<Cell> {
    [shift.base, shift.new, shift.change].map(millis).into()
}

fn verdict(comparison: &Comparison, language: Language) -> Table {
    let judgement = comparison.judgement;
    let mut table = Table::new(["Item", "Value"]);
    table.rows = vec![
        row!["Verdict", judgement.verdict.label().0],
        row!["Summary", comparison.summary.get(language)],
        row!["Base", comparison.base.path.as_str()],
        row!["Comparison", comparison.comparison.path.as_str()],
        row!["Base Step(ms)", millis(judgement.base_step)],
        row!["Comparison Step(ms)", millis(judgement.step)],
        row!["Diff(ms)", millis(judgement.change)],
        row!["Margin(ms)", millis(judgement.margin)],
    ];
    let limits: Vec<Text> = comparison.limits.iter().map(|result| result.line()).collect();
    let notices: [(&str, &[Text]); 4] = [
        ("Limit", &limits),
        ("Reason", &comparison.reasons),
        ("Caution", &comparison.cautions),
        ("Note", &comparison.omissions),
    ];
    for (kind, notices) in notices {
        notices.iter().for_each(|notice| table.push(row![kind, notice.get(language)]));
    }
    for warning in &comparison.warnings {
        table.push(row!["Warning", format!("{}: {}", warning.file, warning.message.get(language))]);
    }
    table
}

fn waterfall(comparison: &Comparison, language: Language) -> Table {
    let mut table = Table::new([
        "Cause",
        "Contributor",
        "Base(ms)",
        "Comparison(ms)",
        "Diff(ms)",
        "Operator",
        "Source",
    ]);
    for cause in &comparison.waterfall {
        table.push([row![cause.cause.key(), Cell::Empty], shift_cells(cause.shift)].concat());
        for part in &cause.contributors {
            let name = row![cause.cause.key(), contributor_name(cause.cause, part).get(language)];
            table.push(
                [name, shift_cells(part.shift), row![part.operator.clone(), part.source.clone()]]
                    .concat(),
            );
        }
    }
    table
}

fn groups(comparison: &Comparison, language: Language) -> Table {
    let mut table = Table::new([
        "Steps",
        "Verdict",
        "Base Step(ms)",
        "Comparison Step(ms)",
        "Diff(ms)",
        "Diff Share",
        "Base Mean(ms)",
        "Comparison Mean(ms)",
        "Mean Diff Share",
        "Base Count",
        "Comparison Count",
    ]);
    for group in comparison.groups.iter().filter(|_| comparison.groups.len() > 1) {
        let (it, label) = (group.judgement, group.label(&comparison.comparison));
        let means =
            row![it.change_share, millis(it.base_mean), millis(it.mean), it.mean_change_share];
        let [name, counts] =
            [row![label.get(language), it.verdict.label().0], row![group.base_count, group.count]];
        table.push([name, shift_cells(it.medians()), means, counts].concat());
    }
    table
}

fn model(comparison: &Comparison) -> Table {
    let mut table = Table::new(["By", "Name", "Base(ms)", "Comparison(ms)", "Diff(ms)"]);
    let Some(model) = &comparison.model else { return table };
    let phases = model.phases.iter().map(|(it, shift)| (row!["phase", it.label().0], shift));
    let parts = model.parts.iter().map(|(it, shift)| (row!["part", it.label().0], shift));
    let layers = model.layers.iter().enumerate().map(|(it, shift)| (row!["layer", it], shift));
    for (name, shift) in phases.chain(parts).chain(layers) {
        table.push([name, shift_cells(*shift)].concat());
    }
    table
}

fn findings(comparison: &Comparison, language: Language) -> Table {
    let mut table = Table::new([
        "Check",
        "Status",
        "Predicted Saving(ms)",
        "Actual Saving(ms)",
        "Remaining Saving(ms)",
        "Finding",
    ]);
    for it in &comparison.findings {
        let [predicted, actual, remaining] = [it.predicted, it.actual, it.remaining].map(millis);
        table.push(row![
            it.check.as_str(),
            it.status.label().0,
            predicted,
            actual,
            remaining,
            it.title.get(language)
        ]);
    }
    table
}

fn ranks(comparison: &Comparison) -> Table {
    let mut table = Table::new([
        "Rank",
        "Verdict",
        "Base Step(ms)",
        "Comparison Step(ms)",
        "Diff(ms)",
        "Diff Share",
        "Margin(ms)",
        "Diff Outside Collectives(ms)",
        "Profile",
    ]);
    for pair in comparison.ranks.iter().filter(|_| comparison.ranks.len() > 1) {
        let it = pair.judgement;
        let steps = shift_cells(it.medians());
        let rest =
            row![it.change_share, millis(it.margin), millis(pair.own_change), pair.name.as_str()];
        table.push([row![pair.rank, it.verdict.label().0], steps, rest].concat());
    }
    table
}

fn kinds(comparison: &Comparison) -> Table {
    let mut table = Table::new([
        "Kind",
        "Verdict",
        "Base Step(ms)",
        "Comparison Step(ms)",
        "Diff(ms)",
        "Diff Ratio",
        "Base Steps",
        "Comparison Steps",
    ]);
    for it in &comparison.kinds {
        let (judgement, rest) =
            (it.judgement, row![it.judgement.change_share, it.base_count, it.count]);
        let first = row![it.kind.label().0, judgement.verdict.label().0];
        table.push([first, shift_cells(judgement.medians()), rest].concat());
    }
    table
}
